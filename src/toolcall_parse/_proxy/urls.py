"""Maps the proxy's /v1 to the upstream's base URL, and back. Ollama's routes lie beside it."""

from __future__ import annotations

from urllib.parse import quote, unquote

import httpx

from .errors import ProxyError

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
