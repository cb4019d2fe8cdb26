"""Relays one request to the upstream, through a wrapped HTTP client."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable
from urllib.parse import quote

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from .._chat import sse
from .._chat.server_errors import loads
from .._wrap.link import raise_failure
from .errors import ProxyError, error_for

MAX_BODY = 32 * 1024 * 1024

log = logging.getLogger("uvicorn.error")
# Those of one connection or one encoding, and those by which the proxy and a browser deal with each other.
_NOT_RELAYED = (
    *(b"host", b"connection", b"keep-alive", b"transfer-encoding", b"upgrade", b"te", b"trailer", b"expect", b"proxy-"),
    *(b"content-length", b"content-encoding", b"accept-encoding", b"date", b"server"),
    *(b"origin", b"access-control-", b"cookie", b"set-cookie"),
)


class Relay:
    def __init__(self, client: httpx.AsyncClient, upstream: str) -> None:
        self._client, self._upstream = client, upstream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = await self._upstream_request(Request(scope, receive))
        except ProxyError as error:
            return await error.response()(scope, receive, send)
        except ClientDisconnect:
            return None
        # Once the body is read, the next thing received is the caller's disconnect.
        tasks = [asyncio.ensure_future(self._relay(request, scope, receive, send)), asyncio.ensure_future(receive())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _upstream_request(self, request: Request) -> httpx.Request:
        path = request.path_params["path"]
        if {".", ".."} & set(path.replace("\\", "/").split("/")):
            raise ProxyError(404, "not_found", "A path cannot leave /v1.")
        body = await _read_body(request)
        if request.method == "POST" and path == "chat/completions" and not isinstance(loads(body), dict):
            raise ProxyError(400, "invalid_json", "The request's body is not a JSON object.")
        try:
            url = httpx.URL(f"{self._upstream}/{quote(path)}", query=request.scope["query_string"] or None)
        except (httpx.InvalidURL, UnicodeError):
            raise ProxyError(400, "invalid_request", "The request's URL cannot be used.") from None
        headers, timeout = _relayed(request.headers.raw), self._client.timeout.as_dict()
        return httpx.Request(request.method, url, headers=headers, content=body, extensions={"timeout": timeout})

    async def _relay(self, request: httpx.Request, scope: Scope, receive: Receive, send: Send) -> None:
        response, is_streaming = None, False
        try:
            response = raise_failure(await self._client.send(request, stream=True))
            is_stream = "text/event-stream" in response.headers.get("content-type", "")
            last = b"" if is_stream else await response.aread()
            headers = _relayed(response.headers.raw)
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            if is_streaming := is_stream:
                async for piece in response.aiter_bytes():
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
        except Exception as cause:
            error = error_for(cause)
            log.warning("answered with %s (%s)", error.code, type(cause).__name__)
            if not is_streaming:
                return await error.response()(scope, receive, send)
            last = b"\n\n" + sse.encode(error.body())
        finally:
            if response is not None:
                await response.aclose()
        await send({"type": "http.response.body", "body": last})


async def _read_body(request: Request) -> bytes:
    too_large = ProxyError(413, "request_too_large", f"The request's body is over the limit of {MAX_BODY >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY:
            raise too_large
    return bytes(body)


def _relayed(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    def is_dropped(name: bytes) -> bool:
        return any(name.startswith(other) if other.endswith(b"-") else name == other for other in _NOT_RELAYED)

    return [(name.lower(), value) for name, value in headers if not is_dropped(name.lower())]
