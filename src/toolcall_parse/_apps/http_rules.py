"""The proxy's rules for HTTP: its own errors, the headers and paths that cross it, and the bodies that it takes."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from collections.abc import Callable
from urllib.parse import quote, unquote

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse

from .._core.reply import SHAPE_ERRORS
from .._results import ToolCallError
from .._wire import protocol_at
from .._wire.base import Protocol
from .._wire.chat import CHAT
from .._wire.messages import MESSAGES
from .._wire.ollama import OLLAMA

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
