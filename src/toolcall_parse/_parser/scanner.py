"""The state machine: walks through prose, and decides what each marker means where it stands."""

from __future__ import annotations

import re
from collections.abc import Callable

from .._events import ArgumentsDelta, Event
from .._formats import channels
from .._formats.catalog import ANY_CLOSER, LINE_CHANNELS, Catalog, Entry, Stop
from .._formats.channels import Channel
from .._formats.record import Marking
from .._grammars.base import Attempt, NotACall
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern, either, shared
from .._text.templates import pattern_of
from .frame import Frame
from .ledger import Ledger
from .quoting import Line
from .reply import Hold, Reply

_INDENT = re.compile("[ \t\r\ufeff]*")
_BLANK = re.compile("[ \t\r\n\ufeff]*")
_LINE_END = r"[ \t\r]{0,64}(?:\n|(?!.))"
_FENCE_OPENER = Pattern(r"(`{3,64}|~{3,64})[ \t]?[\w+#.-]{0,32}[ \t\r]{0,64}\n")
_FENCE_CLOSER = Pattern(rf"(`{{3,64}}|~{{3,64}})(?={_LINE_END}|<)")
_END_TOKEN = Pattern(either(map(pattern_of, channels.END_TOKENS)))
_STRIPPED_ROLE = Pattern(pattern_of(channels.STRIPPED_ROLE))


class _PromptOpenedReasoning(Exception):
    """A closer with no opener: all that came before it must be read again, as reasoning."""


class _Fence:
    has_calls = False

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.has_text = False
        self.is_dropped = False


class Scanner:
    flow: Callable[[str], list[Event]] | None = None
    """While the scanner sleeps: what to do with a chunk that does not wake it."""
    holds_verdicts = False
    _channel = _base = channels.PLAIN
    _fence: _Fence | None = None
    _is_stripped = False
    _is_drafting = False
    _calls_are_over = False
    _text_start = 0
    _previewed: Attempt | None = None
    _previewed_to = 0
    _unclosed: frozenset[Channel] = frozenset()
    _line = Line(-1, "")

    def __init__(self, buffer: Buffer, catalog: Catalog, ledger: Ledger, in_reasoning: bool | None) -> None:
        self.buffer, self.in_reasoning = buffer, in_reasoning
        self.reply = Reply(ledger)
        self._catalog, self._ledger, self._toolset = catalog, ledger, ledger.toolset

    def keep_to_reasoning(self) -> None:
        """The text is a server's reasoning field, so no closer ends it."""
        self._base, self.in_reasoning = channels.PROMPTED, True

    def scan(self) -> Reader[None]:
        try:
            yield from self._scan()
        except _PromptOpenedReasoning:
            self._ledger.waiting.clear()
            self.reply = Reply(self._ledger)
            self.reply.reasoning.is_muted = True  # a stream has shown it already, as text
            self.in_reasoning, self._text_start, self._calls_are_over = True, 0, False
            self.buffer.seek(0)
            yield from self._scan()

    def _scan(self) -> Reader[None]:
        buffer = self.buffer
        self._enter(channels.PROMPTED if self.in_reasoning else channels.PLAIN)
        yield from self._start_line(is_first=True)
        if buffer.final and not self._is_stripped and not _may_hold_markup(buffer.text):
            buffer.pos = len(buffer.text)
            return self._flush()
        stops = self._catalog.stripped_stops if self._is_stripped else self._catalog.stops
        while True:
            while not (match := buffer.search(stops)):
                self._flush()
                if buffer.final:
                    return None
                yield from self._sleep(stops)
            stop = stops.pick(match)
            if stop is Stop.NEWLINE:
                buffer.pos += 1
                yield from self._start_line()
            elif (yield from self._read_marker(stop, buffer.offset + match.end())):
                yield from self._start_line(after_markup=True)

    def _sleep(self, stops: Pattern) -> Reader[None]:
        buffer, lane = self.buffer, self.reply.lane
        if self.reply.held or not lane.is_started or lane.is_muted or buffer.pos < len(buffer.text) or not stops.gate:
            yield None
            return
        self.flow = lane.flow
        yield from buffer.sleep(stops.gate)
        self.flow, self._text_start = None, buffer.at

    def _flush(self, end: int | None = None) -> None:
        """Hand over the text that was passed."""
        end = self.buffer.at if end is None else end
        if end > self._text_start:
            text = self.buffer.slice(self._text_start, end)
            if self._fence and not text.isspace():
                self._fence.has_text = True
            if self._text_start == 0 and text.startswith("\ufeff"):
                self.reply.hold(Hold.FENCE, "\ufeff")
                text = text[1:]
            if text:
                self.reply.text(text)
            self._text_start = end

    def _take(self, end: int) -> str:
        """Move past markup that starts here."""
        self._flush()
        text = self.buffer.slice(self.buffer.at, end)
        self.buffer.seek(end)
        self._text_start = end
        return text

    # Lines

    def _start_line(self, *, is_first: bool = False, after_markup: bool = False) -> Reader[None]:
        """Try the forms that count only at the start of a line. Markup starts a line too."""
        buffer, catalog = self.buffer, self._catalog
        while True:
            while (position := _BLANK.match(buffer.text, buffer.pos).end()) == len(buffer.text):  # type: ignore[union-attr]
                buffer.pos = position
                self._flush()
                if buffer.final:
                    return
                yield None
            buffer.pos, char = position, buffer.text[position]
            self._line = Line(buffer.at, char)
            if is_first and char in "ac":
                yield from self._detect_stripped()
            if char.isalpha() or char in "{[<~_" or char.isdigit():
                found = yield from self._read_line_start(char, catalog, is_first or after_markup)
                if found:
                    is_first, after_markup = False, True
                    continue
            return

    def _read_line_start(self, char: str, catalog: Catalog, after_markup: bool) -> Reader[bool]:
        buffer, toolset = self.buffer, self._toolset
        if char == "~":
            return (yield from self._read_fence())
        if char == "t" and not self._fence and (opener := (yield from buffer.match(LINE_CHANNELS))):
            return (yield from self._open(LINE_CHANNELS.pick(opener), buffer.offset + opener.end()))
        if char in "<[" and (yield from buffer.match(catalog.stops)):
            return False
        if char in catalog.line_starts and (yield from self._read_calls(catalog.on_line)):
            return True
        if self._is_stripped and after_markup and self._channel is channels.PLAIN:
            for channel in channels.STRIPPED_CHANNELS:
                if opener := (yield from buffer.match(shared(channel.opener))):
                    return (yield from self._open(channel, buffer.offset + opener.end()))
        if toolset and char in toolset._names.first_characters and (yield from buffer.match(toolset._names.ahead)):
            return (yield from self._read_calls(catalog.after_name))
        return False

    def _detect_stripped(self) -> Reader[None]:
        buffer, start = self.buffer, self.buffer.at
        if (yield from buffer.match(channels.STRIPPED_START)):
            self._is_stripped = bool((yield from buffer.find(_STRIPPED_ROLE)))
            buffer.seek(start)

    # Markers

    def _read_marker(self, stop: Entry | Channel | Stop, end: int) -> Reader[bool]:
        """Read the marker that ends at `end`. False if it was only text."""
        buffer, start = self.buffer, self.buffer.at
        if self._line.may_quote and stop is not Stop.BACKTICKS and (yield from self._line.quotes(buffer)):
            pass
        elif stop is Stop.BACKTICKS:
            if end - start >= 3 and (yield from self._read_fence()):
                return True
            self._line.note_ticks(end - start)
        elif self._channel.closers and (closer := (yield from buffer.match(self._channel.closer))):
            self._take(buffer.offset + closer.end())
            self.reply.markup()
            self._enter(self._base)
            return True
        elif isinstance(stop, Entry):
            if (yield from self._read_calls(stop)):
                return True
            if buffer.at == start and (token := (yield from buffer.match(_END_TOKEN))):
                return self._drop_token(buffer.offset + token.end())
        elif isinstance(stop, Channel):
            if not self._fence and (yield from self._open(stop, end)):
                return True
        elif stop is not Stop.REASONING_CLOSER:
            return self._drop_token(end, only_last=stop is Stop.LAST_TOKEN)
        elif not self._fence and not self._channel.is_reasoning:
            if self.in_reasoning is None:
                raise _PromptOpenedReasoning
            self._flush()
            if not self.reply.content.is_started:
                return self._drop_token(end)
        buffer.seek(max(end, buffer.at))
        return False

    def _drop_token(self, end: int, *, only_last: bool = False) -> bool:
        token = self._take(end)
        if only_last or self._fence or self._channel.is_reasoning:
            self.reply.hold(Hold.TOKEN, token)
            return False
        self.reply.markup()
        return True

    def _open(self, channel: Channel, end: int) -> Reader[bool]:
        buffer, start = self.buffer, self.buffer.at
        self._flush()
        if self._channel.is_reasoning and self.reply.reasoning.is_started and channel.is_reasoning:
            return False
        if start != self._line.start and channel.is_reasoning:  # in mid-sentence it may be only mentioned
            is_closed = channel not in self._unclosed and (yield from buffer.find(channel.closer))
            buffer.seek(start)
            if not is_closed:
                self._unclosed |= {channel}
                return False
        self._take(end)
        self.reply.markup()
        self.in_reasoning = bool(self.in_reasoning)
        self._enter(channel)
        return True

    def _enter(self, channel: Channel) -> None:
        reply = self.reply
        if not channel.is_reasoning:
            reply.reasoning.is_muted = False
        self._channel, self._fence = channel, None
        reply.lane = reply.reasoning if channel.is_reasoning or self._base.is_reasoning else reply.content

    def _read_fence(self) -> Reader[bool]:
        buffer, fence, reply = self.buffer, self._fence, self.reply
        if fence:
            closer = yield from buffer.match(_FENCE_CLOSER)
            if not closer or not closer[1].startswith(fence.mark):
                return False
            text, self._fence = self._take(buffer.offset + closer.end()), None
            if not fence.has_calls or (fence.has_text and not fence.is_dropped and not reply.held):
                reply.text(text)
            elif not fence.is_dropped:
                reply.hold(Hold.TEXT if fence.has_text else Hold.FENCE, text)
            return True
        start = buffer.at
        if (yield from self._read_calls(self._catalog.in_fence)):
            return True
        if buffer.at != start or not (opener := (yield from buffer.match(_FENCE_OPENER))):
            return False
        reply.hold(Hold.FENCE, self._take(buffer.offset + opener.end()))
        self._fence = _Fence(opener[1])
        return True

    # Calls

    def _read_calls(self, entry: Entry) -> Reader[bool]:
        """Read a frame here. If there is none, stay here."""
        buffer, reply, start = self.buffer, self.reply, self.buffer.at
        if self._calls_are_over or not entry.formats or (self._toolset and not self._toolset._tools):
            return False
        if not self._channel.holds_calls and not any(f.marking is Marking.ADDRESS for f in entry.formats):
            return False
        self._flush()
        frame = Frame(buffer, self._catalog, self._toolset, None if self._ledger.events is None else self)
        try:
            yield from frame.read(entry)
            yield from self._check_place(frame)
        except NotACall:
            self._previewed = self.flow = None
            buffer.reread(start)
            return False
        end = self._text_start = buffer.at
        if self._fence and frame.attempts:
            self._fence.has_calls = True
        if not frame.attempts:
            reply.markup()
        elif not self._is_tentative(frame):
            if self._fence and not self._fence.has_text:
                self._fence.is_dropped = True
            reply.accept(frame.attempts, frame.prose)
        else:
            reply.hold(Hold.CALLS, buffer.slice(start, end), frame.attempts, frame.prose)
        if self.in_reasoning is not None and not self.holds_verdicts:
            self._ledger.settle()
        yield from self._read_aftermath(frame)
        return True

    def _is_tentative(self, frame: Frame) -> bool:
        if self.reply.lane is self.reply.reasoning or frame.format.alone and not frame.marking:
            return True
        return (not frame.marking or self._fence is not None) and self.reply.content.is_started

    def _check_place(self, frame: Frame) -> Reader[None]:
        """Raise `NotACall` where what was read cannot count as a call."""
        buffer, attempts = self.buffer, frame.attempts
        if not self._channel.holds_calls and frame.marking is not Marking.ADDRESS:
            raise NotACall
        is_faulty = any(attempt.fault for attempt in attempts)
        if self._channel.is_reasoning and is_faulty:
            if self._channel.closer.exact.search(buffer.slice(frame.start, buffer.at)):
                raise NotACall  # a draft that was left unfinished
        if frame.marking >= Marking.ADDRESS:
            return
        is_named = any(attempt.name and frame.offers(attempt.name) for attempt in attempts)
        is_cut = bool(attempts) and attempts[-1].fault == "truncated"
        if frame.marking:
            if not attempts or (is_faulty and not is_named and not (is_cut and buffer.hit_length)):
                raise NotACall
            return
        if not (is_named or frame.explicit or (frame.format.no_call and not attempts)):
            raise NotACall
        if (self._fence and (self._fence.has_text or frame.format.alone)) or (frame.format.alone and self.reply.lane.is_started):
            raise NotACall
        if frame.format.close and not frame.is_closed and not is_cut:
            end = buffer.at
            if (yield from buffer.peek()) not in ("", "<"):
                raise NotACall
            buffer.seek(end)
        ends = [_LINE_END, rf"[ \t]{{0,64}}{self._catalog.edges.source}", _STRIPPED_ROLE.source]
        if not (yield from buffer.match(shared(_LINE_END))) and not (yield from buffer.match(shared(either(ends)))):
            raise NotACall

    def _read_aftermath(self, frame: Frame) -> Reader[None]:
        """Drop repeated closers, and notice a result that the model invents for its own call."""
        buffer, end = self.buffer, self.buffer.at
        while (char := (yield from buffer.peek())) == "<" and (closer := (yield from buffer.match(ANY_CLOSER))):
            self.reply.hold(Hold.FENCE, self._take(buffer.offset + closer.end())) if self.reply.held else self._take(buffer.offset + closer.end())
            end = buffer.at
        sequel = frame.format.sequel
        if char and sequel and self.reply.lane is self.reply.content and (yield from buffer.match(shared(pattern_of(sequel)))):
            self.reply.confirm()
            self._calls_are_over = True
        buffer.seek(end)

    # Previews

    def show(self, frame: Frame, attempt: Attempt) -> None:
        if attempt.name and attempt.index is None and not self._is_tentative(frame):
            if frame.explicit or frame.offers(attempt.name):
                attempt.index = self._ledger.announce(attempt.name)
                self._previewed, self._previewed_to, self.flow = attempt, self.buffer.at, self._flow_arguments

    def hide(self) -> None:
        self.catch_up()
        self._previewed = self.flow = None

    def catch_up(self) -> None:
        """Preview the arguments that were read since the last time."""
        if self._previewed and (at := self.buffer.at) > self._previewed_to:
            self._ledger.preview(self._previewed.index or 0, self.buffer.slice(self._previewed_to, at))
            self._previewed_to = at

    def _flow_arguments(self, text: str) -> list[Event]:
        self._previewed_to += len(text)
        return [ArgumentsDelta(self._previewed.index, text)]  # type: ignore[union-attr,arg-type]


def _may_hold_markup(text: str) -> bool:
    """Every marker, and every call that is not the whole reply, has one of these characters."""
    return "<" in text or "[" in text or "{" in text or "`" in text or "✿" in text or "◁" in text
