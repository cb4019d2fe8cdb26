"""`wrap`: a copy of the caller's SDK client, with an HTTP client of ours under it.

That one makes a turn of each request that offers tools, and passes all others on. So no SDK's class is patched.
"""

from __future__ import annotations

import asyncio
import copy
import hashlib
import json
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from types import ModuleType
from typing import Any, TypeVar

from .._core.exact_json import dumps
from .._core.formats.selection import Formats
from .._core.reply import Json, loads
from .._results import Extraction
from .._tools.toolset import describe_again
from .._wire import protocol_at
from . import LONG_WORK, READ_ALL, READ_MORE, Answer, Head, Probe, Send, Step
from .memory import Memory
from .plans import Emulate, Settings
from .turn import Incoming, Turn, turn_for

# Carries out a turn's steps over an HTTP client. Only the I/O is written twice.

T = TypeVar("T")
Signer = Callable[[Any], Any]
"""The SDK's hook that signs a request. It is a coroutine function if the client is async."""

_FAILURE = "toolcall_parse.failure"
_BODY_HEADERS = (
    *("content-length", "content-encoding", "transfer-encoding", "content-type"),
    *("content-md5", "content-digest", "digest"),
)
_IDEMPOTENCY_HEADERS = ("idempotency-key", "x-idempotency-key")
_BODY_SIGNATURE = "AWS4-"
_NOT_LOCAL = (404, b"")
"""The answer to a probe of a host that wants requests signed. It is no llama-server."""
_LARGE_REQUEST = 256 * 1024
_BEAT_SECONDS = 0.9
# Threads start as they are needed. With only a few, that many slow requests would stall all the others.
_threads = ThreadPoolExecutor(max_workers=256, thread_name_prefix="turn")


class _Driver:
    """It is also the body of a streamed response."""

    _library: ModuleType
    _response: Any = None
    """The one that is being read."""
    _body: Any = None

    def __init__(self, client: Any, request: Any, options: Json, turn: Turn, signer: Signer | None) -> None:
        self._client = client
        self._request = request
        self._options = options
        self._turn = turn
        self._is_signed = request.headers.get("authorization", "").startswith(_BODY_SIGNATURE)
        self._signer = signer if self._is_signed else None
        self._steps = turn.run()
        self._began = time.monotonic()

    def _advance(self, answer: object) -> Step | None:
        try:
            return self._steps.throw(answer) if isinstance(answer, Exception) else self._steps.send(answer)
        except StopIteration:
            return None

    def _rewritten(self, body: Json) -> Any:
        original = self._request
        content = dumps(body).encode()
        headers = self._library.Headers([*_other_headers(original), ("content-type", "application/json")])
        # Another body is another request, but the same one each time that the SDK repeats the original.
        for name in filter(headers.get, _IDEMPOTENCY_HEADERS):
            headers[name] = hashlib.sha256(headers[name].encode() + content).hexdigest()[:32]
        if self._signer:
            del headers["authorization"]
        return self._library.Request(
            "POST", original.url, headers=headers, content=content, extensions=original.extensions
        )

    def _question(self, step: Probe) -> Any:
        headers = [
            pair for pair in _other_headers(self._request) if pair[0].decode().lower() not in _IDEMPOTENCY_HEADERS
        ]
        extensions = dict(self._request.extensions)
        if step.seconds:
            extensions["timeout"] = self._library.Timeout(step.seconds).as_dict()
        url = self._library.URL(step.url).copy_merge_params(self._request.url.params)
        method = "POST" if step.body else "GET"
        return self._library.Request(method, url, headers=headers, json=step.body, extensions=extensions)

    def _took(self, response: Any) -> Head:
        self._response = response
        self._body = None
        return Head(response.status_code, response.headers.get("content-type", ""), response)

    @property
    def _is_packed(self) -> bool:
        """If not, its stream is read as it is. `iter_bytes` would add a tenth to what the SDK spends on a chunk."""
        return "content-encoding" in self._response.headers or self._response.is_stream_consumed

    def _response_for(self, answer: Answer) -> Any:
        status, _, own = answer.head
        if answer.body is None:
            own.status_code = status
            if answer.is_final:
                own.headers["x-should-retry"] = "false"
            return own
        headers = [*_other_headers(own), ("content-type", answer.content_type)]
        body = {"stream": self} if answer.continues else {"content": answer.body}
        extensions = {key: value for key, value in own.extensions.items() if key != "reason_phrase"}
        response = self._library.Response(status, headers=headers, request=self._request, extensions=extensions, **body)
        response.elapsed = timedelta(seconds=time.monotonic() - self._began)
        return response

    def _failure(self, error: Exception) -> Any:
        body = {"error": {"message": str(error), "type": type(error).__name__}}
        failed = subclass(_Failed, self._library.Response, self._library)
        return failed(422, json=body, request=self._request, extensions={_FAILURE: error})


class _Failed:
    """A response that raises its error when used: the SDK would take it for a lost connection if `send` did."""

    def raise_for_status(self) -> Any:
        return raise_failure(self)

    def json(self, **options: object) -> Any:
        return raise_failure(self)

    @property
    def text(self) -> Any:
        return raise_failure(self)


class SyncDriver(_Driver):
    def respond(self) -> Any:
        answer: object = None
        try:
            while not isinstance(step := self._advance(answer), Answer):
                answer = self._try(step)
        except BaseException as error:
            self.close()
            if error is answer or not isinstance(error, Exception):
                raise
            return self._failure(error)
        return self._response_for(step)

    def __iter__(self) -> Iterator[bytes]:
        answer: object = None
        try:
            while (step := self._advance(answer)) is not None:
                answer = (yield step) if isinstance(step, bytes) else self._try(step)
        finally:
            self.close()

    def close(self) -> None:
        if self._response is not None:
            self._response.close()

    def _try(self, step: Step | None) -> object:
        try:
            if step is READ_MORE:
                if self._body is None:
                    self._body = self._response.iter_bytes() if self._is_packed else iter(self._response.stream)
                return next(self._body, None)
            if step is READ_ALL:
                return self._response.read()
            if isinstance(step, Send):
                return self._send(step)
            return self._ask(step) if isinstance(step, Probe) else None
        except Exception as error:
            return error

    def _send(self, step: Send) -> Head:
        self.close()
        request = self._request if step.body is None else self._rewritten(step.body)
        if self._signer and step.body is not None:
            self._signer(request)
        return self._took(self._client.send(request, stream=True, **self._options))

    def _ask(self, step: Probe) -> tuple[int, bytes]:
        if self._is_signed:
            return _NOT_LOCAL
        response = self._client.send(self._question(step), **self._options)
        return response.status_code, response.content


class AsyncDriver(_Driver):
    """A relayed turn is one of many, so it does any long work in a thread. Only then does it need asyncio."""

    _last_step: Step | None = None

    async def respond(self) -> Any:
        answer: object = None
        self._last_step = LONG_WORK if len(self._request.content) > _LARGE_REQUEST else None
        try:
            while not isinstance(step := await self._next(answer), Answer):
                answer = await self._try(step)
        except BaseException as error:
            await self.aclose()
            if error is answer or not isinstance(error, Exception):
                raise
            return self._failure(error)
        return self._response_for(step)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        answer: object = None
        try:
            while (step := await self._next(answer)) is not None:
                if isinstance(step, bytes):
                    answer = yield step
                elif self._turn.is_relayed and self._turn.is_retrying:
                    # This wait is of our making. In any other, the caller must be able to notice a silent server.
                    waiting = asyncio.ensure_future(self._try(step))
                    try:
                        while not (await asyncio.wait([waiting], timeout=_BEAT_SECONDS))[0]:
                            yield self._turn.output.beat()
                    finally:
                        waiting.cancel()
                    answer = waiting.result()
                else:
                    answer = await self._try(step)
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        if self._response is not None:
            await self._response.aclose()

    async def _next(self, answer: object) -> Step | None:
        """A trip to a thread costs more than a chunk's work. But a schema can take seconds to compile or to check."""
        may_take_long = self._last_step in (LONG_WORK, READ_ALL) or isinstance(self._last_step, Probe)
        if may_take_long and self._turn.is_relayed:
            self._last_step = await in_thread(partial(self._advance, answer))
        else:
            self._last_step = self._advance(answer)
        return self._last_step

    async def _try(self, step: Step | None) -> object:
        try:
            if step is READ_MORE:
                if self._body is None:
                    self._body = self._response.aiter_bytes() if self._is_packed else aiter(self._response.stream)
                return await anext(self._body, None)
            if step is READ_ALL:
                return await self._response.aread()
            if isinstance(step, Send):
                return await self._send(step)
            return await self._ask(step) if isinstance(step, Probe) else None
        except Exception as error:
            return error

    async def _send(self, step: Send) -> Head:
        await self.aclose()
        request = self._request if step.body is None else self._rewritten(step.body)
        if self._signer and step.body is not None:
            await self._signer(request)
        return self._took(await self._client.send(request, stream=True, **self._options))

    async def _ask(self, step: Probe) -> tuple[int, bytes]:
        if self._is_signed:
            return _NOT_LOCAL
        response = await self._client.send(self._question(step), **self._options)
        return response.status_code, response.content


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


def raise_failure(response: Any) -> Any:
    """Return the response, unless it stands for an error. For callers who have no SDK in between."""
    if _FAILURE in response.extensions:
        raise response.extensions[_FAILURE]
    return response


@cache
def subclass(ours: type, base: type, library: ModuleType) -> type:
    """httpx and httpx2 have the same interface, so our classes are made for whichever the caller uses."""
    return type(base.__name__, (ours, base), {"_library": library})


def _other_headers(message: Any) -> list[tuple[Any, Any]]:
    return [(name, value) for name, value in message.headers.raw if name.decode().lower() not in _BODY_HEADERS]


C = TypeVar("C")
_CLIENTS = "a client of the OpenAI, Anthropic or Ollama SDK, or an httpx or httpx2 client"


def wrap(
    client: C,
    *,
    retries: int | None = None,
    strict: bool = True,
    emulate: Emulate = "auto",
    on_result: Callable[[Extraction], object] | None = None,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> C:
    """A client of the same type, through which any server's tool calls work as OpenAI's do.

    Args:
        client: A client of the OpenAI, Anthropic or Ollama SDK, or of httpx or httpx2. It is left as it was.
        retries: How often the model is asked again in a turn: 2 by default, or 0 with `stream_arguments`.
        strict: Raise `ToolCallError` if no call and no answer is left. `False` lets the server's invalid calls pass.
        emulate: When to describe the tools in the prompt. With "auto", when the server has no tool support.
        on_result: Receives every `Extraction`.
        stream_arguments: In a stream, send a call's arguments while they arrive. Only the last brace waits.

    The other options are those of `extract`.
    """

    settings = Settings(
        retries=retries,
        strict=strict,
        emulate=emulate,
        on_result=on_result,
        in_reasoning=in_reasoning,
        formats=formats,
        repair=repair,
        stream_arguments=stream_arguments,
    )
    given: Any = client
    http_client = getattr(given, "_client", None)
    ollama = sys.modules.get("ollama")
    if is_http_client(given):
        given = shim_for(given, settings, Memory())
    elif ollama and isinstance(given, ollama.Client | ollama.AsyncClient):
        given = wrap_ollama(given, shim_for(http_client, settings, Memory()))
    elif is_http_client(http_client) and hasattr(given, "with_options"):
        given = wrap_sdk(given, shim_for(http_client, settings, Memory()))
    else:
        raise TypeError(f"wrap() takes {_CLIENTS}, not {type(client).__name__}")
    wrapped: C = given
    return wrapped


def wrap_sdk(client: Any, shim: _Shim, **options: Any) -> Any:
    """A copy of an OpenAI or Anthropic client over the shim. Copies of that are wrapped too."""
    wrapped = type(client).copy(client, http_client=shim, **options)
    shim._signer = getattr(wrapped, "_prepare_request", None)

    def with_options(*, http_client: Any = None, **options: Any) -> Any:
        http_client = http_client or wrapped._client
        if isinstance(http_client, _Shim):
            next_shim = copy.copy(http_client)  # the copy may have other credentials to sign with
        else:
            next_shim = shim_for(http_client, shim._settings, shim._memory)
        return wrap_sdk(wrapped, next_shim, **options)

    wrapped.copy = wrapped.with_options = with_options
    return wrapped


# Ollama's SDK keeps only a parameter's type, items and enum. Calls are checked by the schemas that it was given.


def wrap_ollama(client: Any, shim: Any) -> Any:
    wrapped = copy.copy(client)  # its own `copy` copies a model
    wrapped._client = shim
    wrapped.chat = _chat_of(wrapped)
    return wrapped


def _chat_of(client: Any) -> Callable[..., Any]:
    def chat(*arguments: Any, tools: Any = None, **options: Any) -> Any:
        # A stream sends its request only when it is read, so each call needs a client of its own.
        tools = tools and list(tools)
        for_this_call = copy.copy(client)
        for_this_call._client = client._client.with_schemas(_schemas_of(tools or ()))
        return type(client).chat(for_this_call, *arguments, tools=tools, **options)

    return chat


def _schemas_of(tools: Any) -> dict[str, Json]:
    """A tool that we cannot describe is checked as the SDK sends it."""
    schemas = {}
    for tool in tools:
        with suppress(TypeError, ValueError, LookupError):
            if isinstance(tool, Mapping) or callable(tool):
                function = describe_again(tool).definition["function"]
                schemas[function["name"]] = json.loads(json.dumps(function["parameters"]))
    return schemas


# An HTTP client that is the caller's own in all but `send` and `close`. It sits below the SDK's retry loop and above
# the caller's hooks, so every way to call the SDK passes through it.


class _Shim:
    _library: ModuleType

    def __init__(self, original: Any, settings: Settings, memory: Memory) -> None:
        self._original = self._inner = original
        self._settings = settings
        self._memory = memory
        self._signer: Signer | None = None
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        if name == "_inner":  # while it is being copied
            raise AttributeError(name)
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        """An option such as `timeout` is set on a copy of the original, which shares its connections."""
        if name.startswith("_") or not hasattr(self._inner, name):
            super().__setattr__(name, value)
            return
        if self._inner is self._original:
            self._inner = copy.copy(self._original)
        setattr(self._inner, name, value)

    @property
    def is_closed(self) -> bool:
        return self._is_closed or self._original.is_closed

    def with_schemas(self, schemas: dict[str, Json]) -> _Shim:
        """The same client, with what it has learnt, for one request."""
        shim = copy.copy(self)
        shim._settings = replace(self._settings, schemas=schemas)
        return shim

    def build_request(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.build_request(*args, **kwargs)

    def _may_be_ours(self, request: Any) -> bool:
        if self.is_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        return bool(request.method == "POST" and protocol_at(request.url.path))

    def _turn(self, request: Any, body: bytes) -> Turn | None:
        return turn_for(Incoming(str(request.url), loads(body), request.headers), self._settings, self._memory)


class _SyncShim(_Shim):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        turn = self._may_be_ours(request) and self._turn(request, request.read())
        if not turn:
            return self._inner.send(request, stream=stream, **options)
        driver = subclass(SyncDriver, self._library.SyncByteStream, self._library)
        response = driver(self._inner, request, options, turn, self._signer).respond()
        if not stream:
            response.read()
        return response

    def request(self, *args: Any, **kwargs: Any) -> Any:
        return raise_failure(self._library.Client.request(self, *args, **kwargs))

    def close(self) -> None:
        """The connections belong to the original, which stays open."""
        self._is_closed = True

    def __enter__(self) -> _SyncShim:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _AsyncShim(_Shim):
    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        turn = self._may_be_ours(request) and self._turn(request, await request.aread())
        if not turn:
            return await self._inner.send(request, stream=stream, **options)
        driver = subclass(AsyncDriver, self._library.AsyncByteStream, self._library)
        response = await driver(self._inner, request, options, turn, self._signer).respond()
        if not stream:
            await response.aread()
        return response

    async def request(self, *args: Any, **kwargs: Any) -> Any:
        return raise_failure(await self._library.AsyncClient.request(self, *args, **kwargs))

    async def aclose(self) -> None:
        self._is_closed = True

    async def __aenter__(self) -> _AsyncShim:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def is_http_client(client: object) -> bool:
    return _library_of(client) is not None


def shim_for(client: Any, settings: Settings, memory: Memory) -> Any:
    inner = client._inner if isinstance(client, _Shim) else client  # wrapping again replaces the options
    library = _library_of(inner)
    if library is None:
        raise TypeError(f"http_client must be an httpx or httpx2 client, not {type(client).__name__}")
    shim, base = (_SyncShim, library.Client) if isinstance(inner, library.Client) else (_AsyncShim, library.AsyncClient)
    return subclass(shim, base, library)(inner, settings, memory)


def _library_of(client: object) -> ModuleType | None:
    libraries = filter(None, map(sys.modules.get, ("httpx", "httpx2")))
    return next((library for library in libraries if isinstance(client, library.Client | library.AsyncClient)), None)
