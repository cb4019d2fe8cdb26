"""An HTTP client that is the caller's own in all but `send` and `close`.

It sits below the SDK's retry loop and above the caller's hooks, so every way to call the SDK passes through it.
httpx and httpx2 have the same interface, so the class is made for whichever the caller uses.
"""

from __future__ import annotations

import sys
from functools import cache
from types import ModuleType
from typing import Any

from .._chat.exchange import Emulated, Exchange, offers_tools
from .._chat.server_errors import loads
from .._chat.settings import Settings
from .link import AsyncLink, SyncLink, raise_failure


class _Shim:
    _library: ModuleType

    def __init__(self, inner: Any, settings: Settings) -> None:
        self._inner, self._settings, self._is_closed = inner, settings, False
        self._emulated: Emulated = {}

    def __getattr__(self, name: str) -> Any:
        if name == "_inner":  # while it is being copied
            raise AttributeError(name)
        return getattr(self._inner, name)

    @property
    def is_closed(self) -> bool:
        return self._is_closed or self._inner.is_closed

    def build_request(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.build_request(*args, **kwargs)

    def _is_chat(self, request: Any) -> bool:
        if self._is_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        return bool(request.method == "POST" and request.url.path.endswith("/chat/completions"))

    def _exchange(self, request: Any) -> Exchange | None:
        body = loads(request.content)
        return Exchange(str(request.url), body, self._settings, self._emulated) if offers_tools(body) else None


class _SyncShim(_Shim):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        if not (self._is_chat(request) and request.read() and (exchange := self._exchange(request))):
            return self._inner.send(request, stream=stream, **options)
        link = _subclass(SyncLink, self._library.SyncByteStream, self._library)
        response = link(self._inner, request, options, exchange).respond()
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
        if not (self._is_chat(request) and await request.aread() and (exchange := self._exchange(request))):
            return await self._inner.send(request, stream=stream, **options)
        link = _subclass(AsyncLink, self._library.AsyncByteStream, self._library)
        response = await link(self._inner, request, options, exchange).respond()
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


def shim_for(client: Any, settings: Settings) -> Any:
    inner = client._inner if isinstance(client, _Shim) else client  # wrapping again replaces the options
    for library in filter(None, map(sys.modules.get, ("httpx", "httpx2"))):
        for shim, base in ((_SyncShim, library.Client), (_AsyncShim, library.AsyncClient)):
            if isinstance(inner, base):
                return _subclass(shim, base, library)(inner, settings)
    raise TypeError(f"wrap() takes an OpenAI SDK client, or an httpx or httpx2 client, not {type(client).__name__}")


@cache
def _subclass(ours: type, base: type, library: ModuleType) -> type:
    return type(base.__name__, (ours, base), {"_library": library})
