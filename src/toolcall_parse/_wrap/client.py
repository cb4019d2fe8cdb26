"""`wrap`: a copy of the caller's SDK client, with an HTTP client of ours under it.

That one makes a turn of each request that offers tools, and passes all others on. So no SDK's class is patched.
"""

from __future__ import annotations

import copy
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any, TypeVar

from .._formats import Formats
from .._protocols import protocol_at
from .._reply import Json, loads
from .._results import Extraction
from .._tools.toolset import describe_again
from .._turn.loop import Incoming, Turn, turn_for
from .._turn.memory import Memory
from .._turn.settings import Emulate, Settings
from .driver import AsyncDriver, Signer, SyncDriver, raise_failure, subclass

C = TypeVar("C")
_CLIENTS = "a client of the OpenAI, Anthropic or Ollama SDK, or an httpx or httpx2 client"


def wrap(
    client: C,
    *,
    retries: int | None = None,
    strict: bool = True,
    emulate: Emulate = "auto",
    on_result: Callable[[Extraction], object] | None = None,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> C:
    """A client of the same type, through which any server's tool calls work as OpenAI's do.

    Args:
        client: A client of the OpenAI, Anthropic or Ollama SDK, or of httpx or httpx2. It is left as it was.
        retries: How often the model is asked again in a turn: 2 by default, or 0 with `stream_arguments`.
        strict: Raise `ToolCallError` if no call and no answer is left. `False` lets the server's invalid calls pass.
        emulate: When to describe the tools in the prompt. With "auto", when the server has no tool support.
        on_result: Receives every `Extraction`.
        stream_arguments: In a stream, send a call's arguments while they arrive. Only the last brace waits.

    The other options are those of `extract`.
    """

    settings = Settings(
        retries=retries,
        strict=strict,
        emulate=emulate,
        on_result=on_result,
        in_reasoning=in_reasoning,
        formats=formats,
        repair=repair,
        stream_arguments=stream_arguments,
    )
    given: Any = client
    http_client = getattr(given, "_client", None)
    ollama = sys.modules.get("ollama")
    if is_http_client(given):
        given = shim_for(given, settings, Memory())
    elif ollama and isinstance(given, ollama.Client | ollama.AsyncClient):
        given = wrap_ollama(given, shim_for(http_client, settings, Memory()))
    elif is_http_client(http_client) and hasattr(given, "with_options"):
        given = wrap_sdk(given, shim_for(http_client, settings, Memory()))
    else:
        raise TypeError(f"wrap() takes {_CLIENTS}, not {type(client).__name__}")
    wrapped: C = given
    return wrapped


def wrap_sdk(client: Any, shim: _Shim, **options: Any) -> Any:
    """A copy of an OpenAI or Anthropic client over the shim. Copies of that are wrapped too."""
    wrapped = type(client).copy(client, http_client=shim, **options)
    shim._signer = getattr(wrapped, "_prepare_request", None)

    def with_options(*, http_client: Any = None, **options: Any) -> Any:
        http_client = http_client or wrapped._client
        if isinstance(http_client, _Shim):
            next_shim = copy.copy(http_client)  # the copy may have other credentials to sign with
        else:
            next_shim = shim_for(http_client, shim._settings, shim._memory)
        return wrap_sdk(wrapped, next_shim, **options)

    wrapped.copy = wrapped.with_options = with_options
    return wrapped


# Ollama's SDK keeps only a parameter's type, items and enum. Calls are checked by the schemas that it was given.


def wrap_ollama(client: Any, shim: Any) -> Any:
    wrapped = copy.copy(client)  # its own `copy` copies a model
    wrapped._client = shim
    wrapped.chat = _chat_of(wrapped)
    return wrapped


def _chat_of(client: Any) -> Callable[..., Any]:
    def chat(*arguments: Any, tools: Any = None, **options: Any) -> Any:
        # A stream sends its request only when it is read, so each call needs a client of its own.
        tools = tools and list(tools)
        for_this_call = copy.copy(client)
        for_this_call._client = client._client.with_schemas(_schemas_of(tools or ()))
        return type(client).chat(for_this_call, *arguments, tools=tools, **options)

    return chat


def _schemas_of(tools: Any) -> dict[str, Json]:
    """A tool that we cannot describe is checked as the SDK sends it."""
    schemas = {}
    for tool in tools:
        with suppress(TypeError, ValueError, LookupError):
            if isinstance(tool, Mapping) or callable(tool):
                function = describe_again(tool).definition["function"]
                schemas[function["name"]] = json.loads(json.dumps(function["parameters"]))
    return schemas


# An HTTP client that is the caller's own in all but `send` and `close`. It sits below the SDK's retry loop and above
# the caller's hooks, so every way to call the SDK passes through it.


class _Shim:
    _library: ModuleType

    def __init__(self, original: Any, settings: Settings, memory: Memory) -> None:
        self._original = self._inner = original
        self._settings = settings
        self._memory = memory
        self._signer: Signer | None = None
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
        shim = copy.copy(self)
        shim._settings = replace(self._settings, schemas=schemas)
        return shim

    def build_request(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.build_request(*args, **kwargs)

    def _may_be_ours(self, request: Any) -> bool:
        if self.is_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        return bool(request.method == "POST" and protocol_at(request.url.path))

    def _turn(self, request: Any, body: bytes) -> Turn | None:
        return turn_for(Incoming(str(request.url), loads(body), request.headers), self._settings, self._memory)


class _SyncShim(_Shim):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        turn = self._may_be_ours(request) and self._turn(request, request.read())
        if not turn:
            return self._inner.send(request, stream=stream, **options)
        driver = subclass(SyncDriver, self._library.SyncByteStream, self._library)
        response = driver(self._inner, request, options, turn, self._signer).respond()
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
        driver = subclass(AsyncDriver, self._library.AsyncByteStream, self._library)
        response = await driver(self._inner, request, options, turn, self._signer).respond()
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


def shim_for(client: Any, settings: Settings, memory: Memory) -> Any:
    inner = client._inner if isinstance(client, _Shim) else client  # wrapping again replaces the options
    library = _library_of(inner)
    if library is None:
        raise TypeError(f"http_client must be an httpx or httpx2 client, not {type(client).__name__}")
    shim, base = (_SyncShim, library.Client) if isinstance(inner, library.Client) else (_AsyncShim, library.AsyncClient)
    return subclass(shim, base, library)(inner, settings, memory)


def _library_of(client: object) -> ModuleType | None:
    libraries = filter(None, map(sys.modules.get, ("httpx", "httpx2")))
    return next((library for library in libraries if isinstance(client, library.Client | library.AsyncClient)), None)
