"""What a stream says of its calls: their previews while they are written, and then their verdicts."""

from __future__ import annotations

from .._events import ArgumentsDelta, CallDropped, CallReady, CallRejected, CallStarted, Event, Flow, blank_event
from .._grammars.sink import Attempt, Sink
from .._results import RejectedCall, Verdict
from .._text.buffer import Buffer
from .._text.patterns import Gate
from .._tools.shapes import UNKNOWN
from .._tools.toolset import ToolIndex
from .json_writer import JsonText, JsonWriter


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

    def begin(self, call: Sink, buffer: Buffer) -> None:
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

    def begin(self, call: Sink, buffer: Buffer) -> None:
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
