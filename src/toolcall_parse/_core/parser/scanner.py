"""Walks through prose, and decides what each marker means where it stands.

Prose is crossed by one search, which stops only at what could be a marker, or at a line that could
begin a call. Each `_read` method here returns whether it took markup; a line starts anew after that.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cache

from ..buffer import Buffer, Reader
from ..formats import markers
from ..formats.catalog import DECORATION_STARTS, Catalog, Meaning, Opener, Stop
from ..formats.markers import NEXT_HEADER, Channel
from ..patterns import Alternatives, Pattern, literally
from ..results import Event
from ..schemas import ToolIndex
from ..schemas.names import Names
from ..templates import any_of
from .call_reader import LINE_END, CallReader
from .output import CallList, Held, Output
from .places import Fence, Zone
from .previews import Previews
from .prose import GOES_ON, NAMES_IT, Line, Prose, closes_tag, is_list_item, is_mentioned, is_subject
from .search import Hints
from .words import LOOKBACK, ends_in_sentence

_VISIBLE = re.compile("[^ \t\r\n\ufeff]")
_BACKTICKS = Pattern("`{1,64}")
_FENCE = literally("```")
_RECIPIENT = "to="
_QUOTES = "`'\""
_TOKENS = (Stop.END_TOKEN, Stop.LAST_TOKEN, Stop.TURN)
_STRIPPED_ROLE = any_of([markers.STRIPPED_ROLE])
_STRIPPED_OPENERS = {channel: literally(channel.opener) for channel in markers.STRIPPED_CHANNELS}


class _PromptOpenedReasoning(Exception):
    """A closer with no opener: all that came before it must be read again, as reasoning."""


class Start(Enum):
    """Where the reply begins."""

    UNKNOWN = auto()
    """A closer with no opener may yet show that all before it was reasoning."""
    IN_REASONING = auto()
    IN_CONTENT = auto()


_STARTS = {None: Start.UNKNOWN, True: Start.IN_REASONING, False: Start.IN_CONTENT}


class Scanner:
    _is_stripped = False
    """The reply is Harmony without its special tokens: "analysisHm.assistantfinalHello"."""
    _user_has_spoken = False
    _lone_closer_at = 0
    """All before it is reasoning, whatever other closers stand there."""

    def __init__(
        self,
        buffer: Buffer,
        catalog: Catalog,
        tools: ToolIndex | None,
        calls: CallList,
        previews: Previews | None,
        events: list[Event] | None,
        in_reasoning: bool | None,
    ) -> None:
        self.buffer = buffer
        self.prose = Prose(self.buffer, Output(calls, events))
        self._catalog = catalog
        self._tools = tools
        self._calls = calls
        self._events = events
        self._start = _STARTS[in_reasoning]
        self._call_reader = CallReader(self.buffer, catalog, tools, calls, previews)
        self._line = Line(0)
        self._names = tools.names if tools else None
        self._verdicts_wait = previews is None  # with no events, nothing is gained by judging early

    @property
    def has_read_calls(self) -> bool:
        return self._call_reader.has_read_calls

    def hold_verdicts(self) -> None:
        """Calls wait for the end of the reply, since the server's own come first."""
        self._verdicts_wait = True

    def keep_to_reasoning(self) -> None:
        """The text is a server's reasoning field, so no closer ends it."""
        self.prose.base_channel = markers.PROMPTED
        self._start = Start.IN_REASONING
        self.hold_verdicts()

    def start_outside_reasoning(self) -> None:
        if not self.buffer.end:
            self._start = Start.IN_CONTENT

    def scan(self) -> Reader[None]:
        buffer = self.buffer
        self.prose.enter(markers.PROMPTED if self._start is Start.IN_REASONING else markers.PLAIN)
        try:
            yield from self._read_line_starts(after_markup=True, is_first=True)
            if not buffer.is_spent:
                yield from self._cross_prose()
            self.prose.hand_over(buffer.at)
            self._call_reader.close()
        except _PromptOpenedReasoning:
            self._start_again_as_reasoning()
            yield from self.scan()

    def _start_again_as_reasoning(self) -> None:
        self._calls.forget()
        self.prose.output.forget()
        was_shown = self.prose.output.content.is_started
        self._call_reader.start_again()
        self.prose = Prose(self.buffer, Output(self._calls, self._events))
        if was_shown:
            self.prose.mute_to(self.buffer.at)
        self._start = Start.IN_REASONING
        self._lone_closer_at = self.buffer.at
        self._user_has_spoken = False
        self._line = Line(0)
        self.buffer.seek(0)

    def _cross_prose(self) -> Reader[None]:
        buffer, catalog = self.buffer, self._catalog
        stops = catalog.stripped_stops if self._is_stripped else catalog.stops
        fixed = catalog.stripped_hint if self._is_stripped else catalog.prose_hint
        hints_by_zone = {
            Zone.PROSE: Hints(fixed, self._names, in_mid_line=catalog.improvises),
            Zone.BLOCK: Hints(fixed, self._names),
        }
        while True:
            zone = self.prose.around.zone
            if zone not in hints_by_zone:
                hints_by_zone[zone] = Hints(catalog.program_hint if zone is Zone.PROGRAM else catalog.message_hint)
            hint = buffer.skip_to(hints_by_zone[zone])
            if not hint:
                if buffer.is_final:
                    return
                yield from self.prose.sleep(hints_by_zone[zone])
                continue
            if not buffer.is_final:  # what comes next may have to wait, and the prose before it must not
                self.prose.hand_over(buffer.at)
                if buffer.end_of(hint) == buffer.end:
                    yield None
                    continue
            if hint[0][0] == "\n":
                if self._is_stripped or not self.prose.has_become_program():
                    yield from self._read_line_starts(after_markup=False)
                continue
            if hint[0].startswith("```"):
                is_markup = yield from self._read_backticks()
            else:
                is_markup = yield from self._read_hinted_marker(stops)
            if is_markup:
                yield from self._read_line_starts(after_markup=True)

    def _read_backticks(self) -> Reader[bool]:
        fence = self.prose.around.fence
        if not (yield from self._read_fence()):
            yield from self.buffer.take(_BACKTICKS)
            return False
        # After a block that is only text, the search through prose is enough for the next line.
        closed_plain_block = fence and not fence.has_calls and self.buffer.char == "\n"
        return self._is_stripped or not closed_plain_block

    def _read_hinted_marker(self, stops: Alternatives[Meaning]) -> Reader[bool]:
        buffer, start = self.buffer, self.buffer.at
        char = buffer.char
        if char == _RECIPIENT[0] and (yield from close_at_header(buffer, self.prose)):
            return True
        may_be_marker = self._is_stripped or char in self._catalog.alphabet
        marker = may_be_marker and (yield from buffer.match(stops, by_words=True))
        if marker:
            return (yield from self._read_marker(stops.pick(marker), buffer.end_of(marker)))
        if may_be_marker and self._call_reader.read_cut_opener(self.prose):
            return True
        names = self._names
        may_be_name = names and buffer.match_now(names.hint) and not ends_in_sentence(self.prose.recent(LOOKBACK))
        if names and may_be_name and (yield from names.at(buffer)) and (yield from self._read_improvised()):
            return True
        buffer.seek(max(start + 1, buffer.at))
        return False

    def _read_improvised(self) -> Reader[bool]:
        return self._call_reader.read_improvised(self.prose)

    # Lines

    def _read_line_starts(self, after_markup: bool, is_first: bool = False) -> Reader[None]:
        """Try the forms that count only at the start of a line."""
        buffer = self.buffer
        names = self._names
        while True:
            while not buffer.skip_to(_VISIBLE):
                if buffer.is_final:
                    return
                self.prose.hand_over(buffer.at)
                yield None
            self._line = Line(buffer.at)
            char = buffer.char
            if is_first and char in markers.STRIPPED_INITIALS:
                yield from self._detect_stripped()
            is_inline_quote = char in _QUOTES and self.prose.is_at_start()  # as in `run(cmd="ls")` between backticks
            hint = buffer.match_now(self._catalog.line_start) or (names and buffer.match_now(names.hint))
            if hint and buffer.end_of(hint) == buffer.end and not buffer.is_final:  # "f" may be `f(` or `functools[`
                self.prose.hand_over(buffer.at)
                yield None
                continue
            if not (hint or self._is_stripped or is_inline_quote):
                return
            marker = char in self._catalog.line_markers and (yield from buffer.match(self._catalog.stops, True))
            if marker:
                is_markup = yield from self._read_marker(self._catalog.stops.pick(marker), buffer.end_of(marker))
            else:
                is_markup = yield from self._read_line_start(char, after_markup)
            if not is_markup:
                return
            after_markup = True
            is_first = False

    def _read_line_start(self, char: str, after_markup: bool) -> Reader[bool]:
        """Each reader here gives `None` if the line is not its kind."""
        if char == "~":
            return (yield from self._read_fence())
        if char in markers.SPEAKER_STARTS:
            yield from self._note_speaker()
        is_markup = yield from self._read_line_channel(char)
        if is_markup is not None:
            return is_markup
        if char in self._catalog.line_starts and (yield from self._read_calls(self._catalog.at_line_start)):
            return True
        if self._is_stripped and after_markup:
            is_markup = yield from self._read_stripped_channel()
        if is_markup is None and self._names:
            is_markup = yield from self._read_name_at_line_start(self._names)
        if is_markup is not None:
            return is_markup
        is_quote = char in _QUOTES and not (yield from self.buffer.match(_FENCE))
        return (is_quote or char in DECORATION_STARTS) and (yield from self._read_improvised())

    def _read_line_channel(self, char: str) -> Reader[bool | None]:
        """One that opens with a word, as `to=self<|message|>` does."""
        channels = self._catalog.line_channels
        if char != _RECIPIENT[0]:
            return None
        yield from close_at_header(self.buffer, self.prose)
        if self.prose.around.fence:
            return None
        opener = yield from self.buffer.match(channels)
        if not opener:
            return None
        return (yield from self._read_channel(channels.pick(opener), self.buffer.end_of(opener)))

    def _read_stripped_channel(self) -> Reader[bool | None]:
        """As the `final` of "assistantfinalHello"."""
        if self.prose.around.channel is markers.PLAIN:
            for channel, word in _STRIPPED_OPENERS.items():
                if (yield from self.buffer.match(word)):
                    return (yield from self._read_channel(channel, self.buffer.at + len(channel.opener)))
        return None

    def _read_name_at_line_start(self, names: Names) -> Reader[bool | None]:
        start = self.buffer.at
        is_exact = yield from names.is_ahead(self.buffer)
        if is_exact and (yield from self._read_calls(self._catalog.at_name)):
            return True
        if self.buffer.at > start:
            return False
        if not self.prose.around.fence:  # there, the search through prose finds an improvised call
            return None
        if is_exact or (self._catalog.improvises and (yield from names.at(self.buffer))):
            return (yield from self._read_improvised())
        return None

    def _detect_stripped(self) -> Reader[None]:
        start = self.buffer.at
        header = yield from self.buffer.match(markers.STRIPPED_START)
        if header:
            self._is_stripped = bool(header[1] or (yield from self.buffer.find(_STRIPPED_ROLE)))
            self.buffer.seek(start)

    def _note_speaker(self) -> Reader[None]:
        speaker = yield from self.buffer.match(markers.SPEAKER)
        around = self.prose.around
        if not speaker:
            return
        if speaker["user"]:  # alone, that could be a line of a report
            self._user_has_spoken |= not (around.fence or around.channel.is_reasoning)
            return
        is_invented_reply = speaker["model"] and self._user_has_spoken  # "User: …", then "Assistant: …"
        is_invented_result = not speaker["model"] and self._call_reader.has_read_calls  # "Observation: …"
        if is_invented_reply or is_invented_result:
            self._call_reader.end_calls(self.prose, self.buffer.end_of(speaker))

    # Markers

    def _read_marker(self, meaning: Meaning, end: int) -> Reader[bool]:
        """Read the marker that ends at `end`. If it is only text, move past it."""
        buffer = self.buffer
        may_close = self.prose.around.channel.closers and buffer.at >= self._lone_closer_at
        self._line = self._line.up_to(buffer)
        if self._line.may_quote and (yield from self._line.quotes(buffer)):
            is_markup = yield from self._read_quoted(meaning)
        elif may_close and (yield from close_channel(buffer, self.prose, self._catalog)):
            is_markup = True
        elif (yield from self._is_mentioned(meaning, end)):
            is_markup = False
        elif isinstance(meaning, Opener):
            start = buffer.at
            is_markup = yield from self._read_calls(meaning)
            if not is_markup and buffer.at == start:  # <|message_model|> also begins a message with no call
                is_markup = yield from self._read_end_token()
        elif isinstance(meaning, Channel):
            is_markup = not self.prose.around.fence and (yield from self._read_channel(meaning, end))
        else:
            is_markup = yield from self._read_token(meaning, end)
        if not is_markup:
            buffer.seek(max(end, buffer.at))
        return is_markup

    def _read_quoted(self, meaning: Meaning) -> Reader[bool]:
        if self._line.is_in_string or not isinstance(meaning, Opener):
            return False
        return (yield from self._call_reader.read_in_inline_code(meaning, self.prose))

    def _is_mentioned(self, meaning: Meaning, end: int) -> Reader[bool]:
        """For an opener, only its whole block shows that."""
        if isinstance(meaning, Opener) or meaning is Stop.DRAFT_CLOSER:
            return False
        if meaning in _TOKENS and is_list_item(self.buffer):
            return True
        if meaning is Stop.LAST_TOKEN and closes_tag(self.buffer.slice(self.buffer.at, end), self.prose.text_before()):
            return True
        if meaning is Stop.END_TOKEN and (yield from is_subject(self.buffer, end)):
            return True
        is_opening_tag = isinstance(meaning, Channel) or meaning in (Stop.DRAFT_TAG, Stop.RESULT_TAG)
        return (yield from is_mentioned(self.buffer, end, NAMES_IT if is_opening_tag else GOES_ON))

    def _read_token(self, stop: Stop, end: int) -> Reader[bool]:
        if stop is Stop.TURN:
            if not self.prose.is_in_sentence():
                self._call_reader.end_calls(self.prose, end)
            return (yield from self._read_end_token())
        if stop is Stop.REASONING_CLOSER:
            return self._read_lone_closer(end)
        if stop in (Stop.END_TOKEN, Stop.LAST_TOKEN):
            return self._drop_token(end, only_if_last=stop is Stop.LAST_TOKEN)
        if stop is Stop.DRAFT_CLOSER:
            close_draft(self.buffer, self.prose, end)
        elif stop is Stop.DRAFT_TAG:
            yield from open_draft(self.buffer, self.prose, end)
        elif not (yield from is_only_mentioned(self.buffer, self.prose, end)):  # an invented result begins
            self._call_reader.end_calls(self.prose, end)
        return False

    def _read_channel(self, channel: Channel, end: int) -> Reader[bool]:
        is_opened = yield from open_channel(self.buffer, self.prose, self._line, channel, end)
        if is_opened and self._start is Start.UNKNOWN:
            self._start = Start.IN_CONTENT
        return is_opened

    def _read_lone_closer(self, end: int) -> bool:
        around = self.prose.around
        if around.fence or around.channel.is_reasoning:
            return False
        self.prose.hand_over(self.buffer.at)
        if self._start is Start.UNKNOWN:
            raise _PromptOpenedReasoning
        return not self.prose.output.content.is_started and self._drop_token(end)

    def _read_end_token(self) -> Reader[bool]:
        token = yield from self.buffer.match(self._catalog.end_token)
        if not token:
            return False
        end = self.buffer.end_of(token)
        return not (yield from is_mentioned(self.buffer, end, GOES_ON)) and self._drop_token(end)

    def _drop_token(self, end: int, *, only_if_last: bool = False) -> bool:
        token = self.prose.take_markup(end)
        around = self.prose.around
        if only_if_last or around.fence or around.channel.is_reasoning:  # there it may be data, as `</s>` is in HTML
            self.prose.output.hold(Held.TOKEN, token)
            return False
        self.prose.output.note_markup()
        return True

    def _read_calls(self, opener: Opener) -> Reader[bool]:
        verdicts_wait = self._verdicts_wait or self._start is Start.UNKNOWN  # a later closer would make them drafts
        return self._call_reader.read(opener, self.prose, None if verdicts_wait else self._calls)

    def _read_fence(self) -> Reader[bool]:
        buffer, prose = self.buffer, self.prose
        start = buffer.at
        if prose.around.fence:
            return (yield from close_fence(buffer, prose, prose.around.fence))
        if (yield from self._read_calls(self._catalog.at_fence)):
            return True
        return buffer.at == start and (yield from open_fence(buffer, prose))


# Where the parts of a reply that are not its own voice open and close: reasoning, channels, drafts and code fences.
# Each function starts at a marker. `end` is where that marker ends.

_TAG_NAME = re.compile(r"\w+")


def open_channel(buffer: Buffer, prose: Prose, line: Line, channel: Channel, end: int) -> Reader[bool]:
    prose.hand_over(buffer.at)
    if channel.is_reasoning:
        if prose.around.channel.is_reasoning and prose.output.reasoning.is_started:
            return False
        if not line.is_blank and not (yield from prose.is_closed_later(channel.closer)):
            return False  # in mid-sentence it is only mentioned
    prose.take_markup(end)
    prose.output.note_markup()
    prose.enter(channel)
    return True


def close_channel(buffer: Buffer, prose: Prose, catalog: Catalog) -> Reader[bool]:
    closer = yield from buffer.match(prose.around.channel.closer)
    if not closer:
        return False
    end = buffer.end_of(closer)
    may_be_mention = yield from is_mentioned(buffer, end, GOES_ON)
    if may_be_mention and (yield from prose.is_closed_later(prose.around.channel.closer, end)):
        return False
    prose.take_markup(end)
    prose.output.note_markup()
    prose.enter(prose.base_channel)
    stray = prose.output.run and (yield from buffer.match(catalog.any_closer))
    if stray:  # the reasoning was closed inside the last call's markers
        prose.output.extend_run(prose.take_markup(buffer.end_of(stray)))
    return True


def close_at_header(buffer: Buffer, prose: Prose) -> Reader[bool]:
    """As in `to=self<|message|>Need the hour. to=clock<|message|>`. The header is left to be read."""
    if not (prose.around.channel.ends_at_header and (yield from buffer.match(NEXT_HEADER))):
        return False
    prose.take_markup(buffer.at)
    prose.enter(prose.base_channel)
    return True


def is_only_mentioned(buffer: Buffer, prose: Prose, end: int) -> Reader[bool]:
    """Whether the tag of a draft or a result stands in a sentence, and is never closed."""
    if not prose.is_in_sentence():
        return False
    return not (yield from prose.is_closed_later(_closer_of_tag(buffer, end)))


def open_draft(buffer: Buffer, prose: Prose, end: int) -> Reader[None]:
    """The tag stays text."""
    if prose.around.is_aside or (yield from is_only_mentioned(buffer, prose, end)):
        return
    closer = _closer_of_tag(buffer, end)
    prose.output.write(prose.take_markup(end))
    prose.around.draft_closer = closer


def close_draft(buffer: Buffer, prose: Prose, end: int) -> None:
    around, output = prose.around, prose.output
    if not (around.draft_closer and buffer.match_now(around.draft_closer.exact)):
        return
    tag = prose.take_markup(end)
    if output.run:  # a call before it still ends the reply
        output.hold(Held.TEXT, tag)
    else:
        output.write(tag)
    around.end_draft()
    prose.start_anew()


def _closer_of_tag(buffer: Buffer, end: int) -> Pattern:
    name = _TAG_NAME.findall(buffer.slice(buffer.at, end))[0]
    return _closing_tag(name.lower())


@cache
def _closing_tag(name: str) -> Pattern:
    return Pattern(f"(?i:</{name}>)", ["</"])


# Markdown's code blocks: where they open and close.

_OPENER = Pattern(r"(`{3,64}|~{3,64})(?:[\w+#.-]{1,32}[ :][^\n`<\[]{0,128}| ?[\w+#.-]{0,32}[ \t\r]{0,64})\n")
_CLOSER = Pattern(rf"(`{{3,64}}|~{{3,64}})(?={LINE_END.source}|<)")
_LANGUAGE = re.compile(r"[`~ ]*([\w+#.-]*)")


def open_fence(buffer: Buffer, prose: Prose) -> Reader[bool]:
    opener = yield from buffer.match(_OPENER, by_words=True)
    if opener:
        prose.output.hold(Held.DECORATION, prose.take_markup(buffer.end_of(opener)))
        language = _LANGUAGE.findall(opener[0])[0]
        zone = Zone.BLOCK if prose.output.section.is_started else Zone.PROSE
        prose.around.fence = Fence(opener[1], language, prose.text_before(), zone)
        prose.start_anew()
    return bool(opener)


def close_fence(buffer: Buffer, prose: Prose, fence: Fence) -> Reader[bool]:
    closer = yield from buffer.match(_CLOSER)
    if not closer or not closer[1].startswith(fence.mark):
        return False
    text = prose.take_markup(buffer.end_of(closer))
    prose.around.fence = None
    if fence.has_calls and prose.output.run and not prose.output.run.after:
        prose.output.extend_run(text)
    else:
        prose.output.write(text)
        prose.note_block_end()
    return True
