"""The state machine: walks through prose, and decides what each marker means where it stands."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from .._events import Event
from .._formats import channels, turns
from .._formats.catalog import ANY_CLOSER, END_TOKEN, LINE_CHANNELS, Catalog, Stop
from .._formats.channels import Channel
from .._formats.leads import Entry
from .._formats.record import Marking
from .._grammars.base import NotACall
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern, shared
from .._text.templates import pattern_of
from .frame import Frame
from .ledger import Ledger
from .place import LINE_END, Fence, Place
from .previews import Previews
from .quoting import Line
from .reply import Hold, Reply

_VISIBLE = re.compile("[^ \t\r\n\ufeff]").search
_MAY_START_CALL = re.compile(r"\s*(?:\ufeff|~|analysis|commentary|[^\s(]*\()").match
_FENCE_OPENER = Pattern(r"(`{3,64}|~{3,64})(?:[\w+#.-]{1,32}[ :][^\n`<\[]{0,128}| ?[\w+#.-]{0,32}[ \t\r]{0,64})\n")
_FENCE_CLOSER = Pattern(rf"(`{{3,64}}|~{{3,64}})(?={LINE_END.source}|<|(?<=\n```) )")
_QUOTE_MARKS = Pattern(r"(?:>[ \t]{0,8}){1,8}")
_IN_SENTENCE = re.compile(r"[\w,] \Z").search
_TAG_NAME = re.compile(r"\w+")
_STRIPPED_ROLE = Pattern(pattern_of(channels.STRIPPED_ROLE), first="a")


class _PromptOpenedReasoning(Exception):
    """A closer with no opener: all that came before it must be read again, as reasoning."""


class Scanner:
    flow: Callable[[str], list[Event]] | None = None
    """While the scanner sleeps in prose: passes on a chunk that does not wake it."""
    holds_verdicts = False
    """Calls wait for the end of the reply, since the server's own come first."""
    _base = channels.PLAIN
    _is_stripped = False
    _calls_are_over = False
    _has_calls = False
    _user_has_spoken = False
    _text_start = 0
    _unclosed: frozenset[object] = frozenset()
    _line = Line(-1, "")
    _place: Place

    def __init__(self, buffer: Buffer, catalog: Catalog, ledger: Ledger, in_reasoning: bool | None) -> None:
        self.buffer, self.in_reasoning = buffer, in_reasoning
        self.reply = Reply(ledger)
        self.previews = None if ledger.events is None else Previews(buffer, ledger)
        self._catalog, self._ledger, self._toolset = catalog, ledger, ledger.toolset

    def keep_to_reasoning(self) -> None:
        """The text is a server's reasoning field, so no closer ends it."""
        self._base, self.in_reasoning, self.holds_verdicts = channels.PROMPTED, True, True

    def scan(self) -> Reader[None]:
        try:
            yield from self._scan()
        except _PromptOpenedReasoning:
            self._ledger.waiting.clear()
            self.reply = Reply(self._ledger)
            self.reply.reasoning.is_muted = True  # a stream has shown it already, as text
            self.in_reasoning, self._text_start, self._calls_are_over = True, 0, False
            self._has_calls = self._user_has_spoken = False
            self.buffer.seek(0)
            yield from self._scan()

    def _scan(self) -> Reader[None]:
        buffer = self.buffer
        self._enter(channels.PROMPTED if self.in_reasoning else channels.PLAIN)
        if buffer.final and self._is_plain_prose(buffer.text):
            self.reply.lane.write(buffer.text)
            return
        yield from self._start_line(is_first=True)
        stops = self._catalog.stripped_stops if self._is_stripped else self._catalog.stops
        while not buffer.is_spent:
            if not (match := buffer.search(stops)):
                if not buffer.final:
                    yield from self._sleep(stops)
            elif (stop := stops.pick(match)) is Stop.NEWLINE:
                yield from self._start_line()
            elif (yield from self._read_marker(stop, buffer.offset + match.end())):
                yield from self._start_line(after_markup=True)
        self._flush()

    def _is_plain_prose(self, text: str) -> bool:
        """Every marker has one of a few characters, and so has every call that does not start the reply."""
        if "<" in text or "[" in text or "{" in text or "`" in text or "✿" in text or "◁" in text:
            return False
        return not self.buffer.hit_length and not _MAY_START_CALL(text)

    def _sleep(self, stops: Pattern) -> Reader[None]:
        self._flush()
        buffer, lane = self.buffer, self.reply.lane
        fence = self._place.fence
        if self.reply.held or (fence and not fence.has_text) or not lane.is_started or lane.is_muted:
            yield None  # the next text changes the state, so it must pass through here
        else:
            self.flow = lane.flow
            yield from buffer.sleep(stops.gate)
            self.flow, self._text_start = None, buffer.at

    def _flush(self) -> None:
        """Hand over the text that was passed."""
        end, fence = self.buffer.at, self._place.fence
        if end > self._text_start:
            text = self.buffer.slice(self._text_start, end)
            if fence and not text.isspace():
                fence.has_text = True
            if not self._text_start and text[0] == "\ufeff":
                self.reply.lane.write_blank(text[0])
                text = text[1:]
            if text:
                self.reply.text(text)
            self._text_start = end

    def _take(self, end: int) -> str:
        """Move past the markup that starts here."""
        self._flush()
        text = self.buffer.slice(self.buffer.at, end)
        self.buffer.seek(end)
        self._text_start = end
        return text

    # Lines

    def _start_line(self, *, is_first: bool = False, after_markup: bool = False) -> Reader[None]:
        """Try the forms that count only at the start of a line. Markup starts a line too."""
        buffer = self.buffer
        self._place.in_quote &= after_markup
        while True:
            entered = buffer.at
            while not (visible := _VISIBLE(buffer.text, buffer.pos)):
                buffer.pos = len(buffer.text)
                if buffer.final:
                    return
                self._flush()
                yield None
            if self._place.in_quote and "\n" in buffer.slice(entered, buffer.offset + visible.start()):
                self._place.in_quote = after_markup = False
            buffer.pos, char = visible.start(), visible[0]
            self._line = Line(buffer.at, char)
            if is_first and char in "ac":
                yield from self._detect_stripped()
            if not (yield from self._read_line_start(char, is_first or after_markup)):
                return
            is_first, after_markup = False, True

    def _read_line_start(self, char: str, after_markup: bool) -> Reader[bool]:
        buffer, catalog, names = self.buffer, self._catalog, self._toolset and self._toolset._names
        if char == ">" and not self._place.fence and self._starts_line():
            marks = yield from buffer.match(_QUOTE_MARKS)
            assert marks
            self.reply.hold(Hold.FENCE, self._take(buffer.offset + marks.end()))
            self._place.in_quote = True
            return False
        if char in turns.SPEAKER_STARTS and (speaker := (yield from buffer.match(turns.SPEAKER))):
            if self._user_has_spoken if speaker["model"] else self._has_calls and not speaker["user"]:
                self._end_calls()
            self._user_has_spoken |= bool(speaker["user"]) and not (
                self._place.fence or self._place.channel.is_reasoning
            )
        if char == "~":
            return (yield from self._read_fence())
        if char in "<[" and (marker := (yield from buffer.match(catalog.stops))):
            return (yield from self._read_marker(catalog.stops.pick(marker), buffer.offset + marker.end()))
        if char == "t" and not self._place.fence and (opener := (yield from buffer.match(LINE_CHANNELS))):
            return (yield from self._open(LINE_CHANNELS.pick(opener), buffer.offset + opener.end()))
        if char in catalog.line_starts and (yield from self._read_calls(catalog.on_line)):
            return True
        if self._is_stripped and after_markup and self._place.channel is channels.PLAIN:
            for channel in channels.STRIPPED_CHANNELS:
                if opener := (yield from buffer.match(shared(channel.opener))):
                    return (yield from self._open(channel, buffer.offset + opener.end()))
        if names and char in names.first_characters and (yield from buffer.match(names.ahead)):
            return (yield from self._read_calls(catalog.after_name))
        return False

    def _starts_line(self) -> bool:
        before = self.buffer.slice(max(self.buffer.at - 16, 0), self.buffer.at).rstrip(" \t")
        return not before or before.endswith("\n")

    def _detect_stripped(self) -> Reader[None]:
        buffer, start = self.buffer, self.buffer.at
        if header := (yield from buffer.match(channels.STRIPPED_START)):
            self._is_stripped = bool(header[1] or (yield from buffer.find(_STRIPPED_ROLE)))
            buffer.seek(start)

    # Markers

    def _read_marker(self, stop: Entry | Channel | Stop, end: int) -> Reader[bool]:
        """Read the marker that ends at `end`. False if it was only text."""
        buffer, place, start = self.buffer, self._place, self.buffer.at
        if stop is Stop.BACKTICKS:
            if end - start >= 3 and (yield from self._read_fence()):
                return True
            self._line.note_ticks(end - start)
        elif self._line.may_quote and (yield from self._line.quotes(buffer)):
            pass
        elif place.channel.closers and (closer := (yield from buffer.match(place.channel.closer))):
            self._take(buffer.offset + closer.end())
            self.reply.markup()
            self._enter(self._base)
            return True
        elif isinstance(stop, Entry):
            if (yield from self._read_calls(stop)):
                return True
            if buffer.at == start and (token := (yield from buffer.match(END_TOKEN))):
                return self._drop_token(buffer.offset + token.end())
        elif isinstance(stop, Channel):
            if not place.fence and (yield from self._open(stop, end)):
                return True
        elif stop is Stop.TURN:
            if not _IN_SENTENCE(buffer.slice(max(start - 2, 0), start)):
                self._end_calls()
            if token := (yield from buffer.match(END_TOKEN)):
                return self._drop_token(buffer.offset + token.end())
        elif stop in (Stop.RESULT_TAG, Stop.DRAFT_TAG):
            yield from self._read_tag(stop, end)
        elif stop is Stop.DRAFT_CLOSER:
            if place.draft and (yield from buffer.match(place.draft)):
                tag = self._take(end)
                self.reply.hold(Hold.TEXT, tag) if self.reply.held else self.reply.text(tag)
                place.draft = place.fence = None
                self.reply.in_draft = place.calls_are_over = False
        elif stop is not Stop.REASONING_CLOSER:
            return self._drop_token(end, only_last=stop is Stop.LAST_TOKEN)
        elif not place.fence and not place.channel.is_reasoning:
            if self.in_reasoning is None:
                raise _PromptOpenedReasoning
            self._flush()
            if not self.reply.content.is_started:
                return self._drop_token(end)
        buffer.seek(max(end, buffer.at))
        return False

    def _read_tag(self, stop: Stop, end: int) -> Reader[None]:
        """Note the start of a result or a draft. The tag stays text."""
        buffer, place, start = self.buffer, self._place, self.buffer.at
        closer = _closer_of(_TAG_NAME.findall(buffer.slice(start, end))[0])
        if stop is Stop.DRAFT_TAG and (place.fence or place.draft or place.channel.is_reasoning):
            return
        if _IN_SENTENCE(buffer.slice(max(start - 2, 0), start)):  # it may be only mentioned
            self._flush()
            is_closed = closer not in self._unclosed and (yield from buffer.find(closer))
            buffer.seek(start)
            if not is_closed:
                self._unclosed |= {closer}
                return
        if stop is Stop.RESULT_TAG:
            self._end_calls()
        else:
            self.reply.text(self._take(end))
            place.draft, self.reply.in_draft = closer, True

    def _end_calls(self) -> None:
        """Someone else's words begin. In a fence, a draft or reasoning, they are only imagined until it ends."""
        place = self._place
        if place.fence:
            place.fence.calls_are_over = True
        elif place.draft or place.channel.is_reasoning:
            place.calls_are_over = True
        else:
            self._calls_are_over = True

    def _drop_token(self, end: int, *, only_last: bool = False) -> bool:
        token = self._take(end)
        if only_last or self._place.fence or self._place.channel.is_reasoning:
            self.reply.hold(Hold.TOKEN, token)
            return False
        self.reply.markup()
        return True

    def _open(self, channel: Channel, end: int) -> Reader[bool]:
        buffer, start = self.buffer, self.buffer.at
        self._flush()
        if channel.is_reasoning and self._place.channel.is_reasoning and self.reply.reasoning.is_started:
            return False
        if channel.is_reasoning and start != self._line.start:  # in mid-sentence it may be only mentioned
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
        reply.lane = reply.reasoning if channel.is_reasoning or self._base.is_reasoning else reply.content
        self._place, reply.in_draft = Place(reply, channel), False

    def _read_fence(self) -> Reader[bool]:
        buffer, reply, start = self.buffer, self.reply, self.buffer.at
        if fence := self._place.fence:
            closer = yield from buffer.match(_FENCE_CLOSER)
            if not closer or not closer[1].startswith(fence.mark):
                return False
            text, self._place.fence = self._take(buffer.offset + closer.end()), None
            if not fence.has_calls:
                reply.text(text)
            elif not fence.is_dropped:
                reply.hold(Hold.TEXT if fence.has_text else Hold.FENCE, text)
            return True
        if (yield from self._read_calls(self._catalog.in_fence)):
            return True
        if buffer.at != start or not (opener := (yield from buffer.match(_FENCE_OPENER))):
            return False
        reply.hold(Hold.FENCE, self._take(buffer.offset + opener.end()))
        self._place.fence = Fence(opener[1])
        return True

    # Calls

    def _read_calls(self, entry: Entry) -> Reader[bool]:
        """Read a frame here. If there is none, stay here."""
        buffer, place, start = self.buffer, self._place, self.buffer.at
        if self._calls_are_over or place.calls_are_over or (place.fence and place.fence.calls_are_over):
            return False
        if not entry.formats or (self._toolset and not self._toolset._tools):
            return False
        if not place.channel.holds_calls and all(format.marking is not Marking.ADDRESS for format in entry.formats):
            return False
        self._flush()
        frame = Frame(buffer, self._catalog, self._toolset, self.previews, place.is_tentative)
        try:
            yield from frame.read(entry)
            yield from place.check(frame)
        except NotACall:
            frame.hide()
            buffer.reread(start)
            return False
        self._text_start = buffer.at
        self._deliver(frame)
        if not buffer.is_spent:
            yield from self._read_aftermath(frame)
        return True

    def _deliver(self, frame: Frame) -> None:
        reply, fence = self.reply, self._place.fence
        if not frame.attempts:
            return reply.markup()
        self._has_calls = True
        is_tentative = self._place.is_tentative(frame)
        if fence:
            fence.has_calls, fence.is_dropped = True, fence.is_dropped or not (is_tentative or fence.has_text)
        if is_tentative:
            return reply.hold(Hold.CALLS, self.buffer.slice(frame.start, self.buffer.at), frame.attempts, frame.prose)
        reply.accept(frame.attempts, frame.prose)
        if self.in_reasoning is not None and not self.holds_verdicts:
            self._ledger.settle()

    def _read_aftermath(self, frame: Frame) -> Reader[None]:
        """Drop repeated closers, and notice a result that the model invents for its own call."""
        buffer, reply, end = self.buffer, self.reply, self.buffer.at
        while (char := (yield from buffer.peek())) == "<" and (closer := (yield from buffer.match(ANY_CLOSER))):
            text, end = self._take(buffer.offset + closer.end()), buffer.at
            if reply.held:
                reply.hold(Hold.FENCE, text)
        sequel = char and reply.lane is reply.content and frame.format.sequel
        if sequel and (yield from buffer.match(shared(pattern_of(sequel)))):
            reply.confirm()
            self._calls_are_over = True
        elif char and frame.attempts and (yield from buffer.match(turns.RESULT_AFTER_CALL)):
            self._end_calls()
        buffer.seek(end)


@cache
def _closer_of(tag: str) -> Pattern:
    return Pattern(f"(?i:</{tag}>)", first="<")
