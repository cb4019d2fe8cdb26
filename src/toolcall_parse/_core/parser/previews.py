"""What a stream says of its calls: their previews while they are written, and then their verdicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..buffer import Buffer
from ..exact_json import dumps
from ..grammars.builder import NO_FLOW, Attempt, CallBuilder, Notes, Preview, Spelling, TextFlow, Untyped
from ..grammars.values import TextBounds, read_value
from ..patterns import Gate
from ..results import (
    ArgumentsDelta,
    CallDropped,
    CallReady,
    CallRejected,
    CallStarted,
    Event,
    Flow,
    RejectedCall,
    Verdict,
    blank_event,
)
from ..schemas import ToolIndex
from ..schemas.alignment import stays_text, type_tagged
from ..schemas.shapes import UNKNOWN, Shape
from .judge import sendable

# Writes the JSON preview of one call, from what its grammar tells of it. The text so far is always the start of a JSON
# object. So whatever is told out of place, as it can be in a damaged call, is left out.

_TELLING_LENGTH = len("false")


@dataclass
class _Container:
    closer: str
    shape: Shape
    size: int = 0
    key: str | None = None
    """The key whose value comes next."""


class JsonWriter(Preview):
    _has_begun = False
    _skipped_depth = 0
    """How many containers are open that are left out."""
    _string_length: int | None = None
    """How much of an open string has been written."""

    def __init__(self, show: Callable[[str], None], shape: Shape) -> None:
        self._show = show
        self._shape = shape
        self._containers: list[_Container] = []

    @property
    def depth(self) -> int:
        return len(self._containers)

    def open(self, bracket: str) -> None:
        if bracket == "{" and not (self._has_begun or self._skipped_depth):
            self._has_begun = True
            shape: Shape | None = self._shape
        else:
            shape = self._begin_value()
        if shape is None:
            self._skipped_depth += 1
        else:
            self._containers.append(_Container("}" if bracket == "{" else "]", shape))
            self._show(bracket)

    def close(self) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
        else:
            self.close_to(max(self.depth - 1, 1))  # the last brace waits until the call is known to be whole

    def close_to(self, depth: int) -> None:
        self._end_string()
        self._skipped_depth = 0
        while self.depth > depth:
            self._show(self._containers.pop().closer)

    def key(self, key: str) -> None:
        self._end_string()
        if self._containers and not self._skipped_depth:
            self._containers[-1].key = key

    def text(self, buffer: Buffer, spelling: Spelling) -> TextFlow:
        if not (self._has_begun or self._skipped_depth):  # the arguments are encoded as a string
            return _Text(self, buffer, spelling, None)
        shape = self._next_shape()
        return NO_FLOW if shape is None else _Text(self, buffer, spelling, shape)

    def more_text(self, piece: str) -> None:
        if self._string_length is None:
            if self._begin_value() is None:
                return
            self._string_length = 0
            self._show('"')
        self._string_length += len(piece)
        self._show(_encode(piece)[1:-1])

    def value(self, value: Any) -> None:
        if self._string_length is not None:
            text = value.text if isinstance(value, Untyped) else str(value)
            self.more_text(text[self._string_length :])
            self._end_string()
            return
        shape = self._begin_value()
        if shape is not None:
            self._show(_encode(type_tagged(value, shape, Notes())))

    def finish(self, arguments: dict[str, Any]) -> None:
        """The call is whole."""
        if self._has_begun:
            self.close_to(0)
        else:
            self._show(_encode(type_tagged(arguments, self._shape, Notes())))

    def _next_shape(self) -> Shape | None:
        """`None` where no value can stand."""
        if not self._containers or self._skipped_depth:
            return None
        container = self._containers[-1]
        if container.closer == "]":
            return container.shape.member(container.size)
        return None if container.key is None else container.shape.member(container.key)

    def _begin_value(self) -> Shape | None:
        self._end_string()
        shape = self._next_shape()
        if shape is not None:
            container = self._containers[-1]
            separator = ", " if container.size else ""
            self._show(separator if container.closer == "]" else f"{separator}{_encode(container.key)}: ")
            container.size += 1
            container.key = None
        return shape

    def _end_string(self) -> None:
        if self._string_length is not None:
            self._string_length = None
            self._show('"')


class JsonText:
    """JSON that arrives as text, such as a server's arguments, read into a writer."""

    def __init__(self, writer: JsonWriter) -> None:
        self._writer = writer
        self._depth = max(writer.depth, 1)
        self._buffer = Buffer()
        notes = Notes()
        notes.preview = writer
        self._reader = read_value(TextBounds(self._buffer, is_closed=False), notes)

    def feed(self, text: str) -> None:
        self._buffer.extend("", text)
        next(self._reader, None)

    def close(self) -> None:
        self._buffer.finish(is_cut_short=False)
        next(self._reader, None)
        if self._depth > 1 or self._writer.depth > 1:
            self._writer.close_to(self._depth)


class _Text(TextFlow):
    """A value's text. Its first characters, and its shape, show whether it is a string, JSON, or neither."""

    _write: Callable[[str], None] | None = None
    _json: JsonText | None = None

    def __init__(self, writer: JsonWriter, buffer: Buffer, spelling: Spelling, shape: Shape | None) -> None:
        self._writer = writer
        self._buffer = buffer
        self._spelling = spelling
        self._shape = shape
        self._read_to = buffer.at
        self._undecoded = ""
        self._start = ""

    def advance(self) -> None:
        self._read(self._buffer.at)

    def end(self, position: int) -> None:
        """The rest of a string comes with the value itself, but JSON must be read to its end."""
        if self._json:
            self._read(position)
            self._json.close()

    def _read(self, position: int) -> None:
        if position <= self._read_to:
            return
        piece, self._undecoded = self._spelling.decode(self._undecoded + self._buffer.slice(self._read_to, position))
        self._read_to = position
        if self._write is None:
            self._start += piece
            piece = self._choose()
        if self._write and piece:
            self._write(piece)

    def _choose(self) -> str:
        """Decide where the text goes, once enough of it is here. Return the part that goes there first."""
        spelling, shape = self._spelling, self._shape
        padding = spelling.padding and spelling.padding.match(self._start)
        text = self._start[padding.end() :] if padding else self._start
        visible = text.lstrip()
        if shape and not spelling.is_untyped and (visible or not spelling.padding):
            self._write = self._writer.more_text
        elif not visible and len(text) < 1024:
            return ""
        elif shape is None or (visible.startswith(("{", "[")) and "string" not in shape.types):
            self._json = JsonText(self._writer)
            self._write = self._json.feed
        elif len(shape.types) > 1 and len(visible) < _TELLING_LENGTH:
            return ""
        elif stays_text(Untyped(text, spelling.is_json), shape):
            self._write = self._writer.more_text
        else:
            self._write = _ignore  # it is shown once it is whole and has its type
        return text


def _ignore(text: str) -> None:
    pass


def _encode(value: Any) -> str:
    return sendable(dumps(value, ensure_ascii=False))


# The events


class Previews:
    """Shows arguments as the model wrote them."""

    is_showing = False
    needs_every_chunk = False
    _count = 0
    _number = 0
    _shown_to = 0

    def __init__(self, tools: ToolIndex | None, events: list[Event]) -> None:
        self._tools = tools
        self._events = events

    def announce(self, name: str | None) -> int:
        """Number an attempt, and show its name."""
        number = self._count
        self._count += 1
        if name:
            self._events.append(CallStarted(number, (self._tools and self._tools.names.resolve(name)) or name))
        return number

    def begin(self, call: CallBuilder, buffer: Buffer) -> None:
        """Show the arguments that start here, as they are read."""
        self._number = call.number = self.announce(call.name)
        self._shown_to = buffer.at
        self.is_showing = True

    def open_flow(self, gate: Gate) -> Flow:
        """A way to show the chunks that do not pass the gate."""
        search = gate.search
        number = self._number
        previous = ""

        def flow(chunk: str) -> list[Event] | None:
            nonlocal previous
            # Only the chunk before shows whether a quote at the start of this one is escaped.
            if search(chunk) and search(previous + chunk, len(previous)):
                return None
            previous = chunk
            event = blank_event(ArgumentsDelta)
            event.index = number
            event.text = chunk
            return [event]

        return flow

    def skip(self, size: int) -> None:
        """That much has flowed."""
        self._shown_to += size

    def catch_up(self, buffer: Buffer) -> None:
        """Show what was read since the last time."""
        if self.is_showing and buffer.at > self._shown_to:
            self._show(self._number, buffer.slice(self._shown_to, buffer.at))
            self._shown_to = buffer.at

    def end(self, buffer: Buffer) -> None:
        self.catch_up(buffer)
        self.is_showing = False

    def complete(self, attempt: Attempt) -> Attempt:
        """The attempt counts. Show it now, if it could not be shown while it was read."""
        if attempt.number is not None:
            return attempt
        number = self.announce(attempt.name)
        if attempt.name:
            self._show(number, attempt.buffer.slice(*attempt.arguments_span))
        return attempt._replace(number=number)

    def show_from_server(self, number: int, text: str) -> None:
        self._show(number, text)

    def complete_from_server(self, attempt: Attempt) -> None:
        """All of the server's pieces have been shown."""

    def report(self, attempt: Attempt, verdict: Verdict) -> None:
        assert attempt.number is not None
        if isinstance(verdict, RejectedCall):
            self._events.append(CallRejected(attempt.number, verdict))
        else:
            self._events.append(CallReady(attempt.number, verdict))

    def drop(self, number: int | None) -> None:
        """What was previewed gets no verdict."""

    def _show(self, number: int, text: str) -> None:
        if text:
            self._events.append(ArgumentsDelta(number, text))


class JsonPreviews(Previews):
    """Shows arguments as JSON, whatever their format."""

    needs_every_chunk = True

    def __init__(self, tools: ToolIndex | None, events: list[Event]) -> None:
        super().__init__(tools, events)
        self._writers: dict[int, JsonWriter] = {}
        self._server_texts: dict[int, JsonText] = {}

    def announce(self, name: str | None) -> int:
        number = super().announce(name)
        tool = self._tools and name and self._tools.find(name)
        self._writers[number] = JsonWriter(lambda text: self._show(number, text), tool.shape if tool else UNKNOWN)
        return number

    def begin(self, call: CallBuilder, buffer: Buffer) -> None:
        call.number = self.announce(call.name)
        call.preview = self._writers[call.number]

    def complete(self, attempt: Attempt) -> Attempt:
        number = self.announce(attempt.name) if attempt.number is None else attempt.number
        if attempt.name and not attempt.fault:
            self._writers[number].finish(attempt.arguments)
        return attempt._replace(number=number)

    def show_from_server(self, number: int, text: str) -> None:
        if number not in self._server_texts:
            self._server_texts[number] = JsonText(self._writers[number])
        self._server_texts[number].feed(text)

    def complete_from_server(self, attempt: Attempt) -> None:
        if attempt.number in self._server_texts:
            self._server_texts[attempt.number].close()
        self.complete(attempt)

    def drop(self, number: int | None) -> None:
        if number is not None:
            self._events.append(CallDropped(number))

    def _show(self, number: int, text: str) -> None:
        """What one chunk gives of a call is one event."""
        last = self._events[-1] if self._events else None
        if isinstance(last, ArgumentsDelta) and last.index == number:
            last.text += text
        else:
            super()._show(number, text)
