"""`normalize` and `normalize_stream`: the reply's part of `wrap`, for responses that the caller already holds."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, TypeVar, overload

from pydantic import ValidationError

from .._api import extract
from .._formats import Formats
from .._protocols import protocol_of
from .._protocols.values import as_dict
from .._reply import Json
from .._tools.toolset import Tools, Toolset, toolset_of
from .delivery import deliver
from .rewriter import Rewriter
from .settings import Settings

T = TypeVar("T")


def normalize(
    completion: T,
    tools: Tools,
    *,
    strict: bool = False,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
) -> T:
    """The chat completion as OpenAI would have sent it, in the type that it came in. The original is not changed.

    With `strict`, a rejected call raises `ToolCallError`. The other options are those of `extract`.
    """
    whole = _wire(completion)
    toolset = toolset_of(tools)
    parsing = Settings(in_reasoning=in_reasoning, formats=formats, repair=repair).parsing
    protocol = protocol_of(whole)
    replies = protocol.read(whole)
    if not replies and whole.get("choices") != []:
        raise TypeError("expected a chat completion, whose choices each have a message")
    patched = protocol.patch(whole, [deliver(extract(reply, toolset, **parsing), strict=strict) for reply in replies])
    return completion if patched == whole else _like(completion, patched)


@overload
def normalize_stream(
    chunks: AsyncIterable[T],
    tools: Tools,
    *,
    strict: bool = False,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> AsyncIterator[T]: ...
@overload
def normalize_stream(
    chunks: Iterable[T],
    tools: Tools,
    *,
    strict: bool = False,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> Iterator[T]: ...
def normalize_stream(
    chunks: Iterable[T] | AsyncIterable[T],
    tools: Tools,
    *,
    strict: bool = False,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> Iterator[T] | AsyncIterator[T]:
    """The same for a stream of chat chunks, sync or async. Prose flows at once; calls come whole, at the end.

    With `stream_arguments`, their arguments flow too, and only the last brace waits for the verdict.
    """
    settings = Settings(
        strict=strict, in_reasoning=in_reasoning, formats=formats, repair=repair, stream_arguments=stream_arguments
    )
    stream = _TypedStream(toolset_of(tools), settings)
    return stream.over_async(chunks) if isinstance(chunks, AsyncIterable) else stream.over(chunks)


class _TypedStream:
    _sample: Any = None
    _rewriter: Rewriter | None = None

    def __init__(self, toolset: Toolset | None, settings: Settings) -> None:
        self._toolset = toolset
        self._settings = settings

    def over(self, chunks: Iterable[T]) -> Iterator[T]:
        try:
            for chunk in chunks:
                yield from self._feed(chunk)
        finally:
            if close := getattr(chunks, "close", None):
                close()
        yield from self._end()

    async def over_async(self, chunks: AsyncIterable[T]) -> AsyncIterator[T]:
        try:
            async for chunk in chunks:
                for rewritten in self._feed(chunk):
                    yield rewritten
        finally:
            if close := getattr(chunks, "aclose", None) or getattr(chunks, "close", None):
                await close()
        for rewritten in self._end():
            yield rewritten

    def _feed(self, chunk: T) -> list[T]:
        self._sample = chunk
        event = _wire(chunk)
        self._rewriter = self._rewriter or Rewriter(protocol_of(event), None, self._toolset, self._settings)
        return [_like(chunk, data) for data in self._rewriter.feed(event)]

    def _end(self) -> Iterator[Any]:
        if self._rewriter:
            yield from (_like(self._sample, data) for data in self._rewriter.close())
            yield from (_like(self._sample, data) for data in self._rewriter.finish())


def _wire(response: object) -> Json:
    if (data := as_dict(response)) is None:
        raise TypeError(f"expected a dict or an SDK object, not {type(response).__name__}")
    return dict(data)


def _like(sample: Any, data: Json) -> Any:
    if not hasattr(sample, "model_validate"):
        return data
    try:
        made = sample.model_validate(data)
    except ValidationError:  # the SDK, too, builds its objects from whatever the server sent
        made = sample.model_construct(**data)
    if request_id := getattr(sample, "_request_id", None):
        made._request_id = request_id
    return made
