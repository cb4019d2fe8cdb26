"""`toolcall-parse serve`: `wrap`, as an HTTP proxy. First its rules for HTTP, then the relay, then its routes."""

from __future__ import annotations

import asyncio
import gc
import gzip
import io
import json
import logging
import os
import re
import sys
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, unquote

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
from .._agent.response import TurnRecord
from .._agent.turn import Incoming, OnTurn, Turn, turn_for
from .._agent.wrap import AsyncDriver, in_thread, raise_failure, subclass
from .._core.reply import SHAPE_ERRORS, Json, loads
from .._results import ToolCallError
from .._wire import protocol_at
from .._wire.base import Protocol
from .._wire.chat import CHAT
from .._wire.framing import NDJSON, SSE
from .._wire.messages import MESSAGES
from .._wire.ollama import OLLAMA
from .logs import write_turn

# The proxy's own errors, in the shape of the protocol that was asked in.


class ProxyError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def event(self, path: str) -> bytes:
        protocol = _protocol_near(path)
        return protocol.framing.encode(protocol.error_event(self.status, self.code, str(self)))

    def response(self, path: str) -> JSONResponse:
        return JSONResponse(_protocol_near(path).error(self.status, self.code, str(self)), self.status)


def _protocol_near(path: str) -> Protocol:
    if path.startswith("/api/"):
        return OLLAMA
    return MESSAGES if path.startswith("/v1/messages") else protocol_at(path) or CHAT


def error_for(error: Exception, *, has_begun: bool) -> ProxyError:
    """httpx's own messages are left out, since they can name the upstream's address."""
    if isinstance(error, ToolCallError):  # not a 5xx, which SDKs would send again
        return ProxyError(422, "tool_call_rejected", str(error))
    if isinstance(error, httpx.TimeoutException):
        return ProxyError(504, "upstream_timeout", "The upstream server did not answer in time.")
    if isinstance(error, httpx.ConnectError):
        return ProxyError(502, "upstream_unreachable", "The upstream server cannot be reached.")
    if isinstance(error, httpx.HTTPError | ConnectionError):
        return ProxyError(502, "upstream_broke_off", "The upstream server broke off its reply.")
    is_about_data = isinstance(error, SHAPE_ERRORS)
    if is_about_data and has_begun:
        return ProxyError(502, "upstream_unreadable", "The upstream server sent an event that cannot be read.")
    if is_about_data:
        return ProxyError(400, "invalid_request", f"The request cannot be used: {error}")
    return ProxyError(500, "internal_error", f"The proxy failed with {type(error).__name__}.")


# Which headers cross the proxy. The same rules hold in both directions.

_NOT_RELAYED = frozenset(
    {
        # Those of one connection.
        *("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "te", "trailer", "expect"),
        # Those that the proxy's own client and server decide.
        *("content-length", "accept-encoding", "date", "server"),
        # Those by which the proxy and a browser deal with each other.
        *("origin", "cookie", "set-cookie"),
    }
)
_NOT_RELAYED_PREFIXES = ("proxy-", "access-control-")
_OF_PACKED_BYTES = frozenset({"content-encoding", "content-md5", "content-digest", "repr-digest", "digest"})


def relayed(headers: httpx.Headers, *, is_unpacked: bool) -> list[tuple[bytes, bytes]]:
    """`is_unpacked` says that the body arrived with a Content-Encoding, and goes on without."""
    dropped = _NOT_RELAYED.union(tokens(headers, "connection"))
    if is_unpacked:
        dropped |= _OF_PACKED_BYTES
    kept = []
    for raw_name, value in headers.raw:
        name = raw_name.decode("latin-1").lower()
        if name not in dropped and not name.startswith(_NOT_RELAYED_PREFIXES):
            kept.append((raw_name.lower(), value))
    return kept


def tokens(headers: httpx.Headers, name: str) -> list[str]:
    """The items of a header that is a list, such as `Connection: close, X-Hop`."""
    return [item.lower() for item in headers.get_list(name, split_commas=True) if item]


def encodings_of(headers: httpx.Headers) -> list[str]:
    return [encoding for encoding in tokens(headers, "content-encoding") if encoding != "identity"]


# Maps the proxy's /v1 to the upstream's base URL, and back. Ollama's routes lie beside it.

WHERE = "The API is under /v1, and Ollama's under /api."
_BASE = b"/v1"
# With "%", so that escapes stay as sent: `org%2Fmodel` is one segment. Without "#", at which a path would end.
_KEPT_IN_PATHS = "%/:@!$&'()*+,;=[]"


def upstream_url(upstream: str, raw_path: bytes, query: bytes) -> httpx.URL:
    if raw_path.startswith(b"/api/") or raw_path == b"/":  # its command line asks at `/` whether it is up
        upstream = upstream.removesuffix("/v1")
    elif not raw_path.startswith(_BASE + b"/"):  # the router takes `/v1%2Fmodels` for `/v1/models`
        raise ProxyError(404, "not_found", f"Not Found. {WHERE}")
    path = quote(raw_path.removeprefix(_BASE), safe=_KEPT_IN_PATHS)
    if _has_dot_segment(path):
        raise ProxyError(404, "not_found", "A path cannot leave /v1 or /api.")
    try:
        return httpx.URL(upstream + path, query=query or None)
    except (httpx.InvalidURL, UnicodeError):
        raise ProxyError(400, "invalid_request", "The request's URL cannot be used.") from None


def proxy_location(upstream: str, asked: httpx.URL, location: bytes) -> bytes:
    """A location under the upstream's base becomes a path, which is right by whatever name the proxy was reached."""
    base = httpx.URL(upstream)
    try:
        target = asked.join(location.decode())
    except (httpx.InvalidURL, ValueError):
        return location
    base_path = base.raw_path.rstrip(b"/")
    rest = target.raw_path.removeprefix(base_path)
    is_same_server = (target.scheme, target.netloc) == (base.scheme, base.netloc)
    is_under_base = target.raw_path.startswith(base_path) and rest[:1] in (b"", b"/", b"?")  # `/v1beta` is not
    if not (is_same_server and is_under_base):
        return location
    _, mark, fragment = location.partition(b"#")
    return _BASE + rest + mark + fragment


def _has_dot_segment(path: str) -> bool:
    """As any upstream might read it: some unescape first, some take `\\` for `/`, and some take `..;x` for `..`."""
    segments = unquote(path).replace("\\", "/").split("/")
    return any(segment.partition(";")[0] in (".", "..") for segment in segments)


# Reads a request's body and unpacks it. One limit holds both for what arrives and for what it unpacks to.

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY = 32 * 1024 * 1024


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for piece in request.stream():
        body += piece
        _check_size(len(body))
    return bytes(body)


def unpack(body: bytes, encodings: list[str]) -> bytes:
    # Layers are refused, since each would be allowed the whole limit's work again.
    if len(encodings) != 1 or encodings[0] not in _UNPACKERS:
        raise ProxyError(415, "unsupported_encoding", "Content-Encoding must be one of gzip, deflate and zstd.")
    (encoding,) = encodings
    try:
        # One byte over the limit shows a bomb for what it is, and the rest stays packed.
        unpacked = _UNPACKERS[encoding](body, MAX_BODY + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError):
        raise ProxyError(400, "invalid_encoding", f"The request's body is not valid {encoding}.") from None
    _check_size(len(unpacked))
    return unpacked


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise ProxyError(413, "request_too_large", f"The request's body is over the limit of {MAX_BODY >> 20} MiB.")


def _unpack_gzip(body: bytes, limit: int) -> bytes:
    with gzip.open(io.BytesIO(body)) as file:
        return file.read(limit)


def _unpack_zstd(body: bytes, limit: int) -> bytes:
    with zstd.open(io.BytesIO(body)) as file:
        return file.read(limit)


def _unpack_deflate(body: bytes, limit: int) -> bytes:
    decompressor = zlib.decompressobj()
    unpacked = decompressor.decompress(body, limit)
    is_cut_short = len(unpacked) < limit and not decompressor.eof
    if is_cut_short or decompressor.unused_data:
        raise zlib.error("the data and the body do not end together")
    return unpacked


_UNPACKERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _unpack_gzip,
    "x-gzip": _unpack_gzip,
    "deflate": _unpack_deflate,
    "zstd": _unpack_zstd,
}


# Relays one request to the upstream, as a turn if it is one of ours, and its response back as it arrives.

log = logging.getLogger("uvicorn.error")
_Driver = subclass(AsyncDriver, httpx.AsyncByteStream, httpx)


class Relay:
    def __init__(self, client: httpx.AsyncClient, upstream: str, settings: Settings, on_turn: OnTurn) -> None:
        self._on_turn = on_turn
        self._settings = settings
        self._memory = Memory()
        self._client = client
        self._upstream = upstream
        # What httpx can decode depends on the packages that are installed, and it offers just that.
        self._decodable = frozenset(tokens(client.headers, "accept-encoding"))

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
            extensions={"timeout": self._client.timeout.as_dict()},
        )

    async def _send(self, request: httpx.Request) -> httpx.Response:
        turn = await in_thread(partial(self._turn, request)) if _is_read(request.method, request.url) else None
        if turn is None:
            return await self._client.send(request, stream=True)
        response: httpx.Response = raise_failure(await _Driver(self._client, request, {}, turn, None).respond())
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


def create_app(config: Config) -> Starlette:
    client = httpx.AsyncClient(
        timeout=httpx.Timeout(config.timeout, connect=min(config.timeout, _CONNECT_SECONDS)),
        # A transport of its own keeps HTTP_PROXY and the like from sending requests elsewhere.
        transport=httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None, max_keepalive_connections=20)),
    )
    relay = Relay(client, config.upstream, Settings(**config.options, is_relayed=True), partial(_report, config.log))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        gc.freeze()  # a full collection holds up every thread, so spare it all that is there to stay
        async with client:
            yield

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
