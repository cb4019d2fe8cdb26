"""`normalize` and `normalize_stream`: the reply's part of `wrap`, for responses that the caller already holds."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, TypeVar, overload

from pydantic import ValidationError

from .._api import extract
from .._formats import Formats
from .._protocols.chat import as_dict
from .._tools.toolset import Tools, toolset_of
from .chunks import ChunkRewriter
from .delivery import choices_of, reply_of, rewrite_choice
from .settings import Json, Settings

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
    data, toolset = _wire(completion), toolset_of(tools)
    settings = Settings(in_reasoning=in_reasoning, formats=formats, repair=repair)
    if not (sent := choices_of(data)) and data.get("choices") != []:
        raise TypeError("expected a chat completion, whose choices each have a message")
    choices = [rewrite_choice(c, extract(reply_of(c), toolset, **settings.parsing), strict=strict) for c in sent]
    return completion if choices == sent else _like(completion, {**data, "choices": choices})


@overload
def normalize_stream(
    chunks: AsyncIterable[T],
    tools: Tools,
    *,
    strict: bool = False,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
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
) -> Iterator[T]: ...
def normalize_stream(
    chunks: Iterable[T] | AsyncIterable[T],
    tools: Tools,
    *,
    strict: bool = False,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
) -> Iterator[T] | AsyncIterator[T]:
    """The same for a stream of chat chunks, sync or async. Prose flows at once; calls come whole, at the end."""
    settings = Settings(strict=strict, in_reasoning=in_reasoning, formats=formats, repair=repair)
    stream = _TypedStream(ChunkRewriter(toolset_of(tools), settings))
    return stream.over_async(chunks) if isinstance(chunks, AsyncIterable) else stream.over(chunks)


class _TypedStream:
    _sample: Any = None

    def __init__(self, rewriter: ChunkRewriter) -> None:
        self._rewriter = rewriter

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
        return [_like(chunk, data) for data in self._rewriter.feed(_wire(chunk))]

    def _end(self) -> Iterator[Any]:
        yield from (_like(self._sample, data) for data in self._rewriter.close(is_whole=False))
        yield from (_like(self._sample, data) for data in self._rewriter.finish(is_whole=False))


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
