"""Gathers the events of each stream in a log into one reply."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

from .._protocols import protocol_of
from .._protocols.values import SHAPE_ERRORS
from .._reply import Json, Reply
from .._turn.assembly import assembled
from .._turn.errors import message_in
from .values import END_OF_STREAM, Unreadable, Value


class Streamed(NamedTuple):
    line: int
    reply: Reply
    model: object


class _Stream:
    model: object = None
    has_finished = False
    is_broken = False
    """An event was lost, so what is left could be another call than the model wrote."""

    def __init__(self, line: int, first: Json) -> None:
        self.line = line
        self.protocol = protocol_of(first)
        self._reader = self.protocol.event_reader()
        self._pieces: list[Reply] = []
        self._ids: Counter[object] = Counter()
        self._last_id: object = None

    def add(self, event: Json) -> None:
        if event.get("error"):
            raise ValueError(f"the server sent an error: {message_in(event)}")
        self._pieces.append(self._reader.read(event))
        self.has_finished |= self.protocol.name == "chat" and bool(self._pieces[-1].finish_reason)
        if event.get("id"):
            self._count(event["id"])
        whole = event.get("response") or event.get("message") or {}
        self.model = self.model or event.get("model") or whole.get("model")

    def is_followed_by(self, event: Json) -> bool:
        """Whether the event begins another stream, though this one has not said that it is over."""
        if not event.get("choices"):
            return self.protocol.place_in_stream(event) == "first"
        # Some servers give each chunk an id of its own.
        if self._ids[self._last_id] > 1 and event.get("id") not in (self._last_id, None, ""):
            return True
        if not self.has_finished:
            return False
        piece = self._reader.read(event)
        return bool(piece.text or piece.reasoning or piece.calls)

    def _count(self, chunk_id: object) -> None:
        if chunk_id != self._last_id and chunk_id in self._ids and not self.is_broken:
            raise ValueError("the chunks of several streams are mixed")
        self._ids[chunk_id] += 1
        self._last_id = chunk_id

    def end(self, *, is_whole: bool) -> Iterator[Streamed]:
        if not self.is_broken:
            yield Streamed(self.line, assembled(self._pieces, is_whole=is_whole), self.model)


def gather(values: Iterable[Value | Unreadable]) -> Iterator[Value | Streamed | Unreadable]:
    """Values that are no events pass."""
    stream: _Stream | None = None
    for value in values:
        if isinstance(value, Unreadable):
            if stream and not stream.has_finished:
                stream.is_broken = True
            yield value
        elif value.data is END_OF_STREAM or not _is_event(value, stream):
            if stream:
                yield from stream.end(is_whole=value.data is END_OF_STREAM)
            stream = None
            if value.data is not END_OF_STREAM:
                yield value
        else:
            stream = yield from _take(value, stream)
    if stream:
        yield from stream.end(is_whole=False)


def _is_event(value: Value, stream: _Stream | None) -> bool:
    if not isinstance(value.data, dict):
        return False
    protocol = protocol_of(value.data)
    place = protocol.place_in_stream(value.data)
    if place == "last" and protocol.name == "ollama":  # a whole reply has the same shape
        return bool(stream and stream.protocol is protocol)
    return value.is_event or place is not None or bool(stream and value.data.get("error"))


def _take(value: Value, stream: _Stream | None) -> Generator[Streamed | Unreadable, None, _Stream | None]:
    """Returns the stream that is open after this event."""
    event = value.data
    protocol = protocol_of(event)
    is_placed = protocol.place_in_stream(event) is not None
    try:
        if stream and is_placed and (protocol is not stream.protocol or stream.is_followed_by(event)):
            yield from stream.end(is_whole=False)
            stream = None
        stream = stream or _Stream(value.line, event)
        stream.add(event)
    except SHAPE_ERRORS as error:
        if stream:
            stream.is_broken = True
        yield Unreadable(value.line, str(error))
    if stream and stream.protocol.place_in_stream(event) == "last":
        yield from stream.end(is_whole=True)
        return None
    return stream
