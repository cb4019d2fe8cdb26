"""`normalize` and `normalize_stream`: the reply's part of `wrap`, for responses that the caller already holds."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar, get_args, overload

from pydantic import ValidationError

from .._api import extract
from .._core.formats.selection import Formats
from .._core.reply import Json
from .._core.schemas import ToolIndex, lenient_index
from .._tools.toolset import Tools, index_of
from .._wire import protocol_of
from .._wire.values import as_dict, is_langchains
from .plans import Settings
from .reading import ReplyReader, deliver, raise_if_all_failed, without_doubts
from .record import record_for_caller
from .rewriter import Rewriter

T = TypeVar("T")


def normalize(
    completion: T,
    tools: Tools,
    *,
    strict: bool = True,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
) -> T:
    """The response as a server with working tools would have sent it, in its protocol and type. It is not changed.

    Raises `ToolCallError` if a rejected call leaves no call and no answer. With `strict=False` it does not, and the
    server's own invalid calls pass. The other options are those of `extract`.
    """
    whole = _wire(completion)
    index = _index_for(tools)
    parsing = Settings(in_reasoning=in_reasoning, formats=formats, repair=repair).parsing
    protocol = protocol_of(whole)
    replies = protocol.read(whole)
    if not replies and whole.get("choices") != []:
        raise TypeError("expected a whole response, such as a chat completion whose choices each have a message")
    results = [without_doubts(extract(reply, index, **parsing)) for reply in replies]
    if strict:
        raise_if_all_failed(results)
    patched = protocol.patch(whole, [deliver(result, only_valid=strict) for result in results])
    if record := record_for_caller(results, protocol.usage_in(whole)):
        patched = protocol.with_record(patched, record)
    return completion if patched == whole else as_sdk_type(completion, patched)


@overload
def normalize_stream(
    chunks: AsyncIterable[T],
    tools: Tools,
    *,
    strict: bool = True,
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
    strict: bool = True,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> Iterator[T]: ...
def normalize_stream(
    chunks: Iterable[T] | AsyncIterable[T],
    tools: Tools,
    *,
    strict: bool = True,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> Iterator[T] | AsyncIterator[T]:
    """The same for a stream's events, sync or async. Prose flows at once; calls come whole, at the end.

    With `stream_arguments`, their arguments flow too, and only the last brace waits for the verdict.
    """
    settings = Settings(
        strict=strict, in_reasoning=in_reasoning, formats=formats, repair=repair, stream_arguments=stream_arguments
    )
    stream = _TypedStream(_index_for(tools), settings)
    if not isinstance(chunks, AsyncIterable):
        return stream.over(chunks)
    return _EitherStream(stream, chunks) if isinstance(chunks, Iterable) else stream.over_async(chunks)


def _index_for(tools: Tools) -> ToolIndex | None:
    """The server has taken them, so a list that only we cannot use is no error."""
    if isinstance(tools, list) and all(map(_is_plain, tools)):
        return lenient_index(tools)
    return index_of(tools)


def _is_plain(tool: object) -> bool:
    """Not one of `openai.pydantic_function_tool`, whose model checks calls too."""
    return isinstance(tool, dict) and not hasattr(tool.get("function"), "model")


class _TypedStream:
    _first: Any = None
    _sample: Any = None
    _rewriter: Rewriter | None = None

    def __init__(self, index: ToolIndex | None, settings: Settings) -> None:
        self._reader = ReplyReader(index, settings.parsing)
        self._settings = settings

    def over(self, chunks: Iterable[T]) -> Generator[T, None, None]:
        try:
            for chunk in chunks:
                yield from self._feed(chunk)
        finally:
            if close := getattr(chunks, "close", None):
                close()
        yield from self._end()

    async def over_async(self, chunks: AsyncIterable[T]) -> AsyncGenerator[T, None]:
        try:
            async for chunk in chunks:
                for rewritten in self._feed(chunk):
                    yield rewritten
        finally:
            if close := getattr(chunks, "aclose", None) or getattr(chunks, "close", None):
                closing = close()
                if inspect.isawaitable(closing):
                    await closing
        for rewritten in self._end():
            yield rewritten

    def _feed(self, chunk: T) -> list[T]:
        self._sample = chunk
        if self._first is None:
            self._first = chunk
        event = _wire(chunk)
        self._rewriter = self._rewriter or Rewriter(protocol_of(event), None, self._reader, self._settings)
        sent = self._rewriter.feed(event)
        return [chunk if data is event else as_sdk_type(chunk, data, self._first) for data in sent]

    def _end(self) -> Iterator[Any]:
        if self._rewriter:
            yield from (as_sdk_type(self._sample, data, self._first) for data in self._last_events(self._rewriter))

    def _last_events(self, rewriter: Rewriter) -> Iterator[Json]:
        yield from rewriter.close()
        results = {index: without_doubts(result) for index, result in rewriter.results.items()}
        if self._settings.strict:
            raise_if_all_failed(results.values())
        yield from rewriter.finish(results, record_for_caller(results.values(), rewriter.stream.usage))


class _EitherStream:
    """Over a stream that can be iterated both ways, as LiteLLM's can. Only its reader knows which one works."""

    def __init__(self, stream: _TypedStream, chunks: Any) -> None:
        self._sync = stream.over(chunks)
        self._async = stream.over_async(chunks)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._sync)

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._async)

    def close(self) -> None:
        self._sync.close()

    async def aclose(self) -> None:
        await self._async.aclose()


def _wire(response: object) -> Json:
    if (data := as_dict(response)) is None:
        raise TypeError(f"expected a dict or an SDK object, not {type(response).__name__}")
    if is_langchains(data):
        raise TypeError("pass LangChain's messages to extract or StreamParser, or wrap its HTTP client")
    return dict(data)


# Gives mended data the type that the caller's own object had, without importing its library.


def as_sdk_type(sample: Any, data: Json, first: Any = None) -> Any:
    """`first` is the first event of the sample's stream."""
    if hasattr(sample, "parse_obj_as_instance"):  # huggingface_hub's types, which are dicts too
        return sample.parse_obj_as_instance(data)
    if not hasattr(sample, "model_validate"):
        return data
    # Where each event has a class of its own, the first is never one that a stream helper has replaced.
    kind = _event_classes(type(first).__module__).get(data.get("type"), type(sample)) if first else type(sample)
    try:
        made = kind.model_validate(data)
    except ValidationError:  # the SDK, too, builds its objects from whatever the server sent
        made = kind.model_construct(**data)
    if request_id := getattr(sample, "_request_id", None):
        made._request_id = request_id
    return made


@cache
def _event_classes(module: str) -> dict[object, Any]:
    """Those in the module or its package, by their `type`."""
    classes = {}
    for holder in filter(None, map(sys.modules.get, (module.rpartition(".")[0], module))):
        for name in dir(holder):
            fields = getattr(getattr(holder, name), "model_fields", None) if name.endswith("Event") else None
            if isinstance(fields, dict) and "type" in fields:
                classes.update(dict.fromkeys(get_args(fields["type"].annotation), getattr(holder, name)))
    return classes
