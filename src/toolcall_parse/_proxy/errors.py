"""The proxy's own errors, in the shape of the protocol that was asked in."""

from __future__ import annotations

import httpx
from starlette.responses import JSONResponse

from .._protocols import protocol_at
from .._protocols.base import Protocol
from .._protocols.chat import CHAT
from .._protocols.messages import MESSAGES
from .._protocols.ollama import OLLAMA
from .._protocols.values import SHAPE_ERRORS
from .._results import ToolCallError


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
