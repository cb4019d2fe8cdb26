"""`toolcall-parse serve`: `wrap`, as an HTTP proxy. First the relay, then its routes."""

from __future__ import annotations

import asyncio
import gc
import json
import logging
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Any, NamedTuple

import httpx
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .._agent.memory import Memory
from .._agent.plans import Settings
from .._agent.record import TurnRecord
from .._agent.turn import Incoming, OnTurn, Turn, turn_for
from .._agent.wrap import AsyncDriver, in_thread, raise_failure, subclass
from .._core.reply import Json, loads
from .._wire import protocol_at
from .._wire.framing import NDJSON, SSE
from .http_rules import (
    WHERE,
    ProxyError,
    encodings_of,
    error_for,
    proxy_location,
    read_body,
    relayed,
    tokens,
    unpack,
    upstream_url,
)
from .logs import write_turn

# Relays one request to the upstream, as a turn if it is one of ours, and its response back as it arrives.

log = logging.getLogger("uvicorn.error")
_Driver = subclass(AsyncDriver, httpx.AsyncByteStream, httpx)


class Clients(NamedTuple):
    """A server may close a connection just as it is used again, as llama-server does after each stream.

    The caller did not take that risk, so only a request that we would send again may get such a connection.
    """

    pooled: httpx.AsyncClient
    single_use: httpx.AsyncClient


class Relay:
    def __init__(self, clients: Clients, upstream: str, settings: Settings, on_turn: OnTurn) -> None:
        self._on_turn = on_turn
        self._settings = settings
        self._memory = Memory()
        self._clients = clients
        self._upstream = upstream
        # What httpx can decode depends on the packages that are installed, and it offers just that.
        self._decodable = frozenset(tokens(clients.pooled.headers, "accept-encoding"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = await self._upstream_request(Request(scope, receive))
        except ProxyError as error:
            return await error.response(scope["path"])(scope, receive, send)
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
        url = upstream_url(self._upstream, request.scope["raw_path"], request.scope["query_string"])
        headers = httpx.Headers(request.headers.raw)
        body = await read_body(request)
        is_read = _is_read(request.method, url)
        encodings = encodings_of(headers)
        is_unpacked = is_read and bool(encodings)
        if is_unpacked:
            body = await in_thread(partial(unpack, body, encodings))
        return httpx.Request(
            request.method,
            url,
            headers=relayed(headers, is_unpacked=is_unpacked),
            content=body,
            extensions={"timeout": self._clients.pooled.timeout.as_dict()},
        )

    async def _send(self, request: httpx.Request) -> httpx.Response:
        turn = await in_thread(partial(self._turn, request)) if _is_read(request.method, request.url) else None
        client = self._clients.pooled if turn and turn.survives_a_drop else self._clients.single_use
        if turn is None:
            return await client.send(request, stream=True)
        response: httpx.Response = raise_failure(await _Driver(client, request, {}, turn, None).respond())
        return response

    def _turn(self, request: httpx.Request) -> Turn | None:
        body = loads(request.content)
        if not isinstance(body, dict):
            raise ProxyError(400, "invalid_json", "The request's body is not a JSON object.")
        return turn_for(Incoming(str(request.url), body, request.headers), self._settings, self._memory, self._on_turn)

    async def _relay(self, request: httpx.Request, scope: Scope, receive: Receive, send: Send) -> None:
        response = None
        has_begun = False
        last = b""
        try:
            response = await self._send(request)
            pieces = self._pieces(response)
            # Other bodies have no place for an error, so their status waits for their first bytes.
            first = b"" if self._takes_error_event(response) else await anext(pieces, b"")
            headers = self._response_headers(request, response)
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            has_begun = True
            await send({"type": "http.response.body", "body": first, "more_body": True})
            async for piece in pieces:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        except Exception as cause:
            error = cause if isinstance(cause, ProxyError) else error_for(cause, has_begun=has_begun)
            log.warning("answered with %s (%s)", error.code, type(cause).__name__)
            if response is None or not has_begun:
                return await error.response(scope["path"])(scope, receive, send)
            if not self._takes_error_event(response):
                return None  # uvicorn drops the connection of an unfinished response, so it cannot look whole
            is_lines = NDJSON.content_type in response.headers["content-type"]
            last = (b"" if is_lines else b"\n\n") + error.event(scope["path"])  # a blank line ends a broken event
        finally:
            if response is not None:
                await response.aclose()
        await send({"type": "http.response.body", "body": last})

    def _stays_packed(self, response: httpx.Response) -> bool:
        return not self._decodable.issuperset(encodings_of(response.headers))

    def _takes_error_event(self, response: httpx.Response) -> bool:
        content_type = response.headers.get("content-type", "")
        # Lines that only pass through may break off in the middle of one, where there is no place for another.
        has_whole_lines = NDJSON.content_type in content_type and isinstance(response.stream, AsyncDriver)
        return (SSE.content_type in content_type or has_whole_lines) and not self._stays_packed(response)

    def _pieces(self, response: httpx.Response) -> AsyncIterator[bytes]:
        # Of `gzip, br`, httpx would undo the layer that it knows, though that is the inner one.
        if self._stays_packed(response) and not response.is_stream_consumed:
            return response.aiter_raw()
        return response.aiter_bytes()

    def _response_headers(self, request: httpx.Request, response: httpx.Response) -> list[tuple[bytes, bytes]]:
        is_unpacked = bool(encodings_of(response.headers)) and not self._stays_packed(response)
        headers = []
        for name, value in relayed(response.headers, is_unpacked=is_unpacked):
            if name in (b"location", b"content-location"):
                value = proxy_location(self._upstream, request.url, value)
            headers.append((name, value))
        # Only by its length can an HTTP/1.0 caller, such as nginx, tell that a body broke off.
        length_may_change = is_unpacked or self._takes_error_event(response)
        if _has_length(response) and not length_may_change:
            headers.append((b"content-length", response.headers["content-length"].encode()))
        return headers


def _is_read(method: str, url: httpx.URL) -> bool:
    """Whether we look into this request's body. Any other body goes on byte for byte."""
    return method == "POST" and protocol_at(url.path) is not None


def _has_length(response: httpx.Response) -> bool:
    is_overruled = "transfer-encoding" in response.headers or response.status_code in (204, 304)
    return "content-length" in response.headers and not is_overruled


CONFIG_VARIABLE = "_TOOLCALL_PARSE_PROXY"
_CONNECT_SECONDS = 10
_KEPT_OPEN = 20
_SWITCH_SECONDS = 0.001
"""Beside a busy thread, the event loop waits this long after each of its system calls."""


@dataclass(frozen=True)
class Config:
    upstream: str
    host: str
    origins: list[str]
    timeout: float
    options: Json
    """Those of `wrap`."""
    log: str | None = None


def _client_for(config: Config, kept_open: int) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        timeout=httpx.Timeout(config.timeout, connect=min(config.timeout, _CONNECT_SECONDS)),
        # A transport of its own keeps HTTP_PROXY and the like from sending requests elsewhere.
        transport=httpx.AsyncHTTPTransport(
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=kept_open)
        ),
    )


def create_app(config: Config) -> Starlette:
    pooled = _client_for(config, _KEPT_OPEN)
    has_costly_handshake = httpx.URL(config.upstream).scheme == "https"
    clients = Clients(pooled, pooled if has_costly_handshake else _client_for(config, 0))
    relay = Relay(clients, config.upstream, Settings(**config.options, is_relayed=True), partial(_report, config.log))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        gc.freeze()  # a full collection holds up every thread, so spare it all that is there to stay
        yield
        for client in clients:
            await client.aclose()

    cors: Json = {"allow_methods": ["*"], "allow_headers": ["*"], "expose_headers": ["*"]}
    return Starlette(
        routes=[
            Route("/health", _health),
            Route("/v1/{path:path}", relay),
            Route("/api/{path:path}", relay),
            Route("/", relay, methods=["HEAD"]),
        ],
        middleware=[
            Middleware(Guard, host=config.host, origins=config.origins),
            Middleware(CORSMiddleware, allow_origins=config.origins, **cors),
        ],
        exception_handlers={HTTPException: _no_route},
        lifespan=lifespan,
    )


def from_environment() -> Starlette:
    logging.getLogger("toolcall_parse").disabled = True  # the proxy prints one line for a turn, and no more
    sys.setswitchinterval(_SWITCH_SECONDS)
    return create_app(Config(**json.loads(os.environ[CONFIG_VARIABLE])))


async def _health(request: Request) -> JSONResponse:
    return JSONResponse({"status": "ok"})


async def _no_route(request: Request, error: Any) -> JSONResponse:
    return ProxyError(error.status_code, "not_found", f"{error.detail}. {WHERE}").response(request.url.path)


def _report(log_path: str | None, record: TurnRecord) -> None:
    if record.summary:
        log.log(logging.WARNING if record.summary.outcome == "gave_up" else logging.INFO, "%s", str(record))
    if log_path:
        write_turn(log_path, record)


# Keeps web pages out. Any page can send requests to loopback, directly or by rebinding its own name.


class Guard:
    def __init__(self, app: ASGIApp, host: str, origins: list[str]) -> None:
        self._app, self._origins, self._is_on_loopback = app, origins, _is_loopback(host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal.response(scope["path"]) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> ProxyError | None:
        if self._is_on_loopback and not _is_loopback(re.sub(r":\d+$", "", headers.get("host", ""))):
            return ProxyError(403, "foreign_host", "On loopback, the Host header must be localhost or its address.")
        # A page's plain GET has no Origin, but browsers say that it crosses sites.
        origin = headers.get("origin") or ("null" if headers.get("sec-fetch-site") == "cross-site" else None)
        if origin and origin not in self._origins and "*" not in self._origins:
            return ProxyError(403, "foreign_origin", "This origin is not allowed; name it with --cors-origin.")
        return None


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
