"""Keeps web pages out. Any page can send requests to loopback, directly or by rebinding its own name."""

from __future__ import annotations

import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import ProxyError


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
