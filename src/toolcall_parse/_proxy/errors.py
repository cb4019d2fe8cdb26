"""The proxy's own errors, in OpenAI's shape."""

from __future__ import annotations

import httpx
from starlette.responses import JSONResponse

from .._chat.settings import Json
from .._results import ToolCallError


class ProxyError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def body(self) -> Json:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status)


def error_for(error: Exception) -> ProxyError:
    """httpx's own messages are left out, since they can name the upstream's address."""
    if isinstance(error, ToolCallError):  # not a 5xx, which SDKs would send again
        return ProxyError(422, "tool_call_rejected", str(error))
    if isinstance(error, httpx.TimeoutException):
        return ProxyError(504, "upstream_timeout", "The upstream server did not answer in time.")
    if isinstance(error, httpx.ConnectError):
        return ProxyError(502, "upstream_unreachable", "The upstream server cannot be reached.")
    if isinstance(error, httpx.HTTPError | ConnectionError):
        return ProxyError(502, "upstream_broke_off", "The upstream server broke off its reply.")
    if isinstance(error, ValueError | TypeError | LookupError):
        return ProxyError(400, "invalid_request", f"The request cannot be used: {error}")
    return ProxyError(500, "internal_error", f"The proxy failed with {type(error).__name__}.")
