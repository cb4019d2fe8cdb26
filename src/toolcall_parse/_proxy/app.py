"""The proxy's routes."""

from __future__ import annotations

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
from typing import Any

import httpx
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .._logs.writer import write_turn
from .._reply import Json
from .._turn.record import TurnRecord
from .._turn.settings import Settings
from .http import WHERE, ProxyError
from .relay import Relay, log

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
