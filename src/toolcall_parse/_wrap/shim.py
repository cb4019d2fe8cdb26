"""An HTTP client that is the caller's own in all but `send` and `close`.

It sits below the SDK's retry loop and above the caller's hooks, so every way to call the SDK passes through it.
"""

from __future__ import annotations

import copy
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from .._protocols import protocol_at
from .._protocols.values import loads
from .._reply import Json
from .._turn.loop import Turn, turn_for
from .._turn.memory import Memory
from .._turn.settings import Settings
from .link import AsyncLink, Signer, SyncLink, raise_failure, subclass


class _Shim:
    _library: ModuleType

    def __init__(self, original: Any, settings: Settings, signer: Signer | None) -> None:
        self._original = self._inner = original
        self._settings = settings
        self._signer = signer
        self._memory = Memory()
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        if name == "_inner":  # while it is being copied
            raise AttributeError(name)
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        """An option such as `timeout` is set on a copy of the original, which shares its connections."""
        if name.startswith("_") or not hasattr(self._inner, name):
            super().__setattr__(name, value)
            return
        if self._inner is self._original:
            self._inner = copy.copy(self._original)
        setattr(self._inner, name, value)

    @property
    def is_closed(self) -> bool:
        return self._is_closed or self._original.is_closed

    def with_schemas(self, schemas: dict[str, Json]) -> _Shim:
        """The same client, with what it has learnt, for one request."""
        shim = type(self)(self._original, replace(self._settings, schemas=schemas), self._signer)
        shim._inner = self._inner
        shim._memory = self._memory
        shim._is_closed = self._is_closed
        return shim

    def build_request(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.build_request(*args, **kwargs)

    def _may_be_ours(self, request: Any) -> bool:
        if self.is_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        return bool(request.method == "POST" and protocol_at(request.url.path))

    def _turn(self, request: Any, body: bytes) -> Turn | None:
        return turn_for(str(request.url), loads(body), self._settings, self._memory)


class _SyncShim(_Shim):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        turn = self._may_be_ours(request) and self._turn(request, request.read())
        if not turn:
            return self._inner.send(request, stream=stream, **options)
        link = subclass(SyncLink, self._library.SyncByteStream, self._library)
        response = link(self._inner, request, options, turn, self._signer).respond()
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
        turn = self._may_be_ours(request) and self._turn(request, await request.aread())
        if not turn:
            return await self._inner.send(request, stream=stream, **options)
        link = subclass(AsyncLink, self._library.AsyncByteStream, self._library)
        response = await link(self._inner, request, options, turn, self._signer).respond()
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


def is_http_client(client: object) -> bool:
    return _library_of(client) is not None


def shim_for(client: Any, settings: Settings, signer: Signer | None = None) -> Any:
    inner = client._inner if isinstance(client, _Shim) else client  # wrapping again replaces the options
    library = _library_of(inner)
    assert library
    shim, base = (_SyncShim, library.Client) if isinstance(inner, library.Client) else (_AsyncShim, library.AsyncClient)
    return subclass(shim, base, library)(inner, settings, signer)


def _library_of(client: object) -> ModuleType | None:
    libraries = filter(None, map(sys.modules.get, ("httpx", "httpx2")))
    return next((library for library in libraries if isinstance(client, library.Client | library.AsyncClient)), None)
