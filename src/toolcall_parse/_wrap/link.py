"""Carries out an exchange's steps over an HTTP client. Only the I/O is written twice."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from types import ModuleType
from typing import Any

from .._chat.exchange import Exchange
from .._chat.settings import Json
from .._chat.steps import Answer, AskProps, Head, ReadAll, ReadMore, Send, Step

_log = logging.getLogger("toolcall_parse")
_FAILURE = "toolcall_parse.failure"
_PROPS_SECONDS = 5
_BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding", "content-type")


class _Link:
    """It is also the body of a streamed response."""

    _library: ModuleType
    _response: Any = None
    """The one that is being read."""
    _primary: Any = None
    """The one that the caller's is made from."""
    _body: Any = None

    def __init__(self, client: Any, request: Any, options: Json, exchange: Exchange) -> None:
        self._client, self._request, self._options = client, request, options
        self._steps, self._began = exchange.run(), time.monotonic()

    def _advance(self, answer: object) -> Step | None:
        try:
            return self._steps.send(answer)
        except StopIteration:
            return None

    def _request_for(self, step: Send) -> Any:
        request = self._request
        if step.body is None:
            return request
        headers = [*_other_headers(request), ("content-type", "application/json")]
        content = json.dumps(step.body).encode()
        return self._library.Request(
            "POST", request.url, headers=headers, content=content, extensions=request.extensions
        )

    def _props_request(self) -> Any:
        """`None` where the URL shows that this is no llama-server."""
        url = self._request.url
        base = url.path.removesuffix("/chat/completions")
        if (base and not base.endswith("/v1")) or url.host == "api.openai.com":
            return None
        return self._library.Request(
            "GET",
            url.copy_with(path=f"{base.removesuffix('/v1')}/props"),
            headers=_other_headers(self._request),
            extensions={**self._request.extensions, "timeout": self._library.Timeout(_PROPS_SECONDS).as_dict()},
        )

    def _props_after(self, error: Exception) -> bytes | None:
        """Asking must never fail the caller's request, not even in a hook of theirs that expects only chat.

        A server that is not up yet is asked again next time.
        """
        _log.debug("could not ask for /props: %s", type(error).__name__)
        return None if isinstance(error, self._library.ConnectError | self._library.ConnectTimeout) else b""

    def _took(self, step: Send, response: Any) -> Head:
        self._response, self._body = response, None
        self._primary = self._primary if step.is_retry else response
        return Head(response.status_code, response.headers.get("content-type", ""))

    def _response_for(self, answer: Answer) -> Any:
        primary = self._primary
        if answer.body is None:
            return primary
        headers = [*_other_headers(primary), ("content-type", answer.content_type)]
        body = {"stream": self} if answer.continues else {"content": answer.body}
        status = primary.status_code if primary.is_success else 200
        extensions = {key: value for key, value in primary.extensions.items() if key != "reason_phrase"}
        response = self._library.Response(status, headers=headers, request=self._request, extensions=extensions, **body)
        response.elapsed = timedelta(seconds=time.monotonic() - self._began)
        return response

    def _failure(self, error: Exception) -> Any:
        """A response that raises `error` when used: the SDK would take it for a lost connection if `send` did."""

        def fail(*args: object, **kwargs: object) -> None:
            raise error

        body = {"error": {"message": str(error), "type": type(error).__name__}}
        response = self._library.Response(422, json=body, request=self._request, extensions={_FAILURE: error})
        response.raise_for_status = response.json = fail
        return response


class SyncLink(_Link):
    def respond(self) -> Any:
        answer: object = None
        try:
            while True:
                try:
                    step = self._advance(answer)
                except Exception as error:
                    self.close()
                    return self._failure(error)
                if isinstance(step, Answer):
                    return self._response_for(step)
                answer = self._perform(step)
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[bytes]:
        answer: object = None
        try:
            while (step := self._advance(answer)) is not None:
                answer = (yield step) if isinstance(step, bytes) else self._perform(step)
        finally:
            self.close()

    def close(self) -> None:
        if self._response is not None:
            self._response.close()

    def _perform(self, step: Step | None) -> object:
        if isinstance(step, Send):
            self.close()
            return self._took(step, self._client.send(self._request_for(step), stream=True, **self._options))
        if isinstance(step, ReadAll):
            return self._response.read()
        if isinstance(step, ReadMore):
            self._body = self._body or self._response.iter_bytes()
            return next(self._body, None)
        assert isinstance(step, AskProps)
        try:
            return _props_in(self._client.send(request, **self._options)) if (request := self._props_request()) else b""
        except Exception as error:
            return self._props_after(error)


class AsyncLink(_Link):
    async def respond(self) -> Any:
        answer: object = None
        try:
            while True:
                try:
                    step = self._advance(answer)
                except Exception as error:
                    await self.aclose()
                    return self._failure(error)
                if isinstance(step, Answer):
                    return self._response_for(step)
                answer = await self._perform(step)
        except BaseException:
            await self.aclose()
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        answer: object = None
        try:
            while (step := self._advance(answer)) is not None:
                answer = (yield step) if isinstance(step, bytes) else await self._perform(step)
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        if self._response is not None:
            await self._response.aclose()

    async def _perform(self, step: Step | None) -> object:
        if isinstance(step, Send):
            await self.aclose()
            return self._took(step, await self._client.send(self._request_for(step), stream=True, **self._options))
        if isinstance(step, ReadAll):
            return await self._response.aread()
        if isinstance(step, ReadMore):
            self._body = self._body or self._response.aiter_bytes()
            return await anext(self._body, None)
        assert isinstance(step, AskProps)
        try:
            request = self._props_request()
            return _props_in(await self._client.send(request, **self._options)) if request else b""
        except Exception as error:
            return self._props_after(error)


def raise_failure(response: Any) -> Any:
    """Return the response, unless it stands for an error. For callers who have no SDK in between."""
    if _FAILURE in response.extensions:
        raise response.extensions[_FAILURE]
    return response


def _props_in(response: Any) -> bytes | None:
    """llama-server answers 503 while it loads the model, and must then be asked again."""
    return None if response.status_code in (401, 503) else response.content


def _other_headers(message: Any) -> list[tuple[Any, Any]]:
    return [(name, value) for name, value in message.headers.raw if name.decode().lower() not in _BODY_HEADERS]
