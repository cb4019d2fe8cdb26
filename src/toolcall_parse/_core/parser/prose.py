"""The text between markers, on its way to the output.

The scanner only moves a position. The prose behind it is handed over in one slice when a marker needs to know what came
before, or when a stream is about to wait.
"""

from __future__ import annotations

import re
from functools import cache

from ..buffer import Buffer, Reader
from ..formats.catalog import MAX_INDENT
from ..formats.markers import PLAIN, Channel
from ..patterns import Pattern, literally
from ..results import Flow
from .output import Output
from .places import Place, Surroundings, Zone
from .search import Hints
from .words import REACH, has_prose

# What surrounds a marker: inline code, a string, a block such as a quote, or a sentence that only mentions it. Nothing
# here is worked out until a marker is met, so prose without one costs nothing.

# Inline code, and strings on a line of JSON

_TICKS = re.compile("`{1,64}")
_TICKS_OR_LINE_END = Pattern(r"`{1,64}|\n", "`\n")
_QUOTE_OR_ESCAPE = re.compile(r'\\.|"')
_JSON_DATA = re.compile(r'(?=[\[{"])[\[{\s]*"')
_BLANKS = " \t\r\ufeff"


class Line:
    """What is open on the current line. Markup starts a new one."""

    is_blank = True
    """Nothing visible stands before the position."""
    _is_json = False
    is_in_string = False
    _ticks: tuple[int, ...] = ()
    """The lengths of the runs of backticks that are open."""
    _code_until = 0
    _no_code_until = -1

    def __init__(self, start: int) -> None:
        self._counted_to = start

    def up_to(self, buffer: Buffer) -> Line:
        """The line that the buffer's position is on, counted that far."""
        if buffer.at <= self._counted_to:
            return self
        _, line_break, text = buffer.slice(self._counted_to, buffer.at).rpartition("\n")
        line = Line(buffer.at) if line_break else self
        line.count(text, buffer.at)
        return line

    def count(self, text: str, end: int) -> None:
        self._counted_to = end
        if self.is_blank:
            text = text.lstrip(_BLANKS)
            self.is_blank = not text
            self._is_json = bool(_JSON_DATA.match(text))
        if self._is_json and _QUOTE_OR_ESCAPE.findall(text).count('"') % 2:
            self.is_in_string = not self.is_in_string
        for size in map(len, _TICKS.findall(text)):
            self._ticks = self._ticks[: self._ticks.index(size)] if size in self._ticks else (*self._ticks, size)

    @property
    def may_quote(self) -> bool:
        return self.is_in_string or bool(self._ticks)

    def quotes(self, buffer: Buffer) -> Reader[bool]:
        """Whether the position is in a string or in inline code."""
        here = buffer.at
        if self.is_in_string or here < self._code_until:
            return True
        if here <= self._no_code_until:
            return False
        # Inline code closes on its own line, so look that far ahead.
        while True:
            found = yield from buffer.find(_TICKS_OR_LINE_END)
            if not found or found[0] == "\n":
                self._no_code_until = buffer.at
                break
            if len(found[0]) in self._ticks:
                self._code_until = buffer.at
                break
            buffer.skip(len(found[0]))
        buffer.seek(here)
        return here < self._code_until


# Blocks other than fences: a quote, an indented block, a table's row, `<pre>` and an HTML comment

# Not `<pre>` in inline code, or in "the <pre> tag".
_HTML_OPENER = re.compile(r"(?i)(?<!`)(?:<!--|(?<![a-z,] )<pre[\s>]|<pre[\s>](?! [a-z]))")
_HTML_LOOKBEHIND = 2
_HTML_CLOSERS = {"<!": literally("-->"), "<p": Pattern("(?i:</pre>)", ["</"])}
_MARKED_LINE = re.compile(r"\ufeff?[ \t]*[>|]")
_INDENTED_LINE = re.compile(r" {4}| {0,3}\t")
# Below a list's item or a tag, indentation only shows what belongs to it.
_HAS_CHILDREN = re.compile(r"(?:^|\n)[ \t]*(?:[-*+]|\d+[.)]) .*\Z|>\Z")
_MAX_INDENT = 64


class TextBlocks:
    html_closer: Pattern | None = None
    """That of the `<pre>` or comment that is open."""

    def __init__(self, start: int) -> None:
        self._counted_to = self._line_start = start

    def count(self, buffer: Buffer) -> None:
        """Follow the prose up to the buffer's position."""
        start = max(self._counted_to - _HTML_LOOKBEHIND, 0)
        text = buffer.slice(start, buffer.at)
        position = self._counted_to - start
        if (line_break := text.rfind("\n", position)) >= 0:
            self._line_start = start + line_break + 1
        self._counted_to = buffer.at
        while tag := (self.html_closer.exact if self.html_closer else _HTML_OPENER).search(text, position):
            self.html_closer = None if self.html_closer else _HTML_CLOSERS[tag[0][:2].lower()]
            position = tag.end()

    def pass_calls(self, end: int) -> None:
        """Their values open and close nothing."""
        self._counted_to = end

    def is_on_marked_line(self, buffer: Buffer) -> bool:
        """Whether this is a line of a block quote or a table."""
        return bool(_MARKED_LINE.match(self._line_head(buffer)))

    def split(self, buffer: Buffer, text_before: str, follows_call: bool) -> tuple[str, str] | None:
        """The text before the block that the position is in, and that inside it. `None` outside of any."""
        if self.html_closer:
            start = max((opener.start() for opener in _HTML_OPENER.finditer(text_before)), default=0)
            return text_before[:start], text_before[start:]
        if self.is_on_marked_line(buffer):
            return _split_off_lines(text_before, _MARKED_LINE)
        if not _INDENTED_LINE.match(self._line_head(buffer)):
            return None
        outside, inside = _split_off_lines(text_before, _INDENTED_LINE)
        is_nested = _HAS_CHILDREN.search(outside.rstrip()) or (follows_call and not text_before.strip())
        return None if is_nested else (outside, inside)

    def _line_head(self, buffer: Buffer) -> str:
        return buffer.slice(self._line_start, min(self._line_start + _MAX_INDENT, self._counted_to))


def _split_off_lines(text: str, mark: re.Pattern[str]) -> tuple[str, str]:
    """The last line goes inside, and those before it that are blank or have the `mark`."""
    lines = text.split("\n")
    first = len(lines) - 1
    while first and (mark.match(lines[first - 1]) or not lines[first - 1].strip()):
        first -= 1
    return "\n".join(lines[:first]), "\n".join(lines[first:])


# Whether a sentence only mentions a marker, as in "strip everything up to the </think> tag". It is prose then.

_LEADS_UP = re.compile(r"""(?:[\w,:] |["'(“]|[\u4e00-\u9fff]|\.\.\.|…)\Z""").search
_BEGINS_SENTENCE = re.compile(r"(?:\A|\n|[.!?] )\Z").search
_BEGINS_ITEM = re.compile(r"(?m)^[ \t]*(?:[-+*•]|\d+[.)]) \Z").search
_NAMES_IT = (
    r""" (?:and|or|tags?|tokens?|markers?|blocks?|elements?)\b|["')”]?[.,;:!?](?:\s|(?!.))|["')”]\s|\.\.\.|…"""
    "| ?(?:标[签记]|[和与或之，。])"
)
NAMES_IT = Pattern(_NAMES_IT)
"""What follows a marker only where it is mentioned."""
GOES_ON = Pattern(f"{_NAMES_IT}| [a-z(]")
"""Any more of the sentence. After an opening tag, that could as well be the text inside it."""
_WORD = Pattern(" [a-z]")


def is_in_sentence(buffer: Buffer) -> bool:
    return bool(_LEADS_UP(buffer.before(buffer.at, 3)))


def is_list_item(buffer: Buffer) -> bool:
    """As in a list of stop words: "- <|im_end|>"."""
    return bool(_BEGINS_ITEM(buffer.before(buffer.at, _MAX_INDENT)))


def closes_tag(closer: str, text_before: str) -> bool:
    """As `</s>` does in "Old price: <s>$10</s>"."""
    return text_before.rfind(closer.replace("</", "<")) > text_before.rfind(closer)


def is_mentioned(buffer: Buffer, end: int, text_after: Pattern) -> Reader[bool]:
    """For the marker that starts here and ends at `end`."""
    return is_in_sentence(buffer) and (yield from _is_followed_by(buffer, end, text_after))


def is_subject(buffer: Buffer, end: int) -> Reader[bool]:
    """Whether it begins a sentence, as in "<|im_end|> ends a turn"."""
    return bool(_BEGINS_SENTENCE(buffer.before(buffer.at, 2))) and (yield from _is_followed_by(buffer, end, _WORD))


def _is_followed_by(buffer: Buffer, end: int, text_after: Pattern) -> Reader[bool]:
    start = buffer.at
    buffer.seek(end)
    found = yield from buffer.match(text_after)
    buffer.seek(start)
    return bool(found)


def is_mention_in(text: str, start: int, end: int) -> bool:
    """For a marker in a text that is all there. Either side may show it."""
    before = text[max(start - 3, 0) : start]
    is_led_up_to = _LEADS_UP(before) and not before[-1].isalpha()  # Chinese has no space that would show it
    return bool(is_led_up_to or GOES_ON.exact.match(text, end))


_ENDS_IN_WORD = re.compile(r"[\w,] ").fullmatch
_BYTE_ORDER_MARK = "\ufeff"
_CODE_BLOCK = "(a block)\n\n"
"""Stands for a code block in the text before a call: it is prose, but has no say."""
_fence_closer = cache(literally)


class Prose:
    """The scanner passes prose without touching it. This hands it over, and knows what surrounds it."""

    flow: Flow | None = None
    """While the scanner sleeps in prose: passes on a chunk that does not wake it."""
    around: Surroundings
    base_channel = PLAIN
    """Where a channel's closer leads back to."""
    _handed_to = 0
    _markup_end = 0
    _shown_to: int | None = None
    _blocks: TextBlocks

    def __init__(self, buffer: Buffer, output: Output) -> None:
        self._buffer = buffer
        self.output = output
        self._earlier = {output.content: "", output.reasoning: ""}
        """For each section, the end of its prose from the last call up to the last markup."""
        self._closers: dict[Pattern, int | None] = {}
        """Where each was last found, or `None` if it is nowhere ahead."""

    def mute_to(self, position: int) -> None:
        """The text before `position` is being read again. A stream has shown it already, as content."""
        self._shown_to = position
        self.output.is_muted = True

    def enter(self, channel: Channel) -> None:
        is_reasoning = channel.is_reasoning or self.base_channel.is_reasoning
        self.output.enter(is_reasoning)
        self.around = Surroundings(channel, is_reasoning)
        self._blocks = TextBlocks(self._buffer.at)

    def hand_over(self, end: int) -> None:
        """All the text before `end` is prose."""
        if end <= self._handed_to:
            return
        if self._shown_to is not None and end > self._shown_to:
            self.hand_over(self._shown_to)
            self._unmute()
        text = self._buffer.slice(self._handed_to, end)
        if not self._handed_to and text[0] == _BYTE_ORDER_MARK:
            self.output.section.write_blank(text[0])
            text = text[1:]
        if text:
            self.output.write(text)
        self._handed_to = end

    def take_markup(self, end: int) -> str:
        """Move past the markup that starts here, and return it."""
        buffer = self._buffer
        self.hand_over(buffer.at)
        self._earlier[self.output.section] = self.text_before()
        text = buffer.slice(buffer.at, end)
        buffer.seek(end)
        self._handed_to = self._markup_end = end
        if self._shown_to is not None and end > self._shown_to:
            self._unmute()
        return text

    def _unmute(self) -> None:
        self._shown_to = None
        self.output.is_muted = False

    def resume(self) -> None:
        """What was read since the last hand-over was calls."""
        self._handed_to = self._buffer.at
        self._blocks.pass_calls(self._buffer.at)
        if self.around.fence and self.around.fence.zone is Zone.PROGRAM:
            self.around.fence.zone = Zone.BLOCK
        self.start_anew()

    def has_become_program(self) -> bool:
        """At a line break in a block: whether code stands above it. Tildes close a block only at a line's start."""
        fence = self.around.fence
        if not (fence and self.around.zone is Zone.BLOCK and fence.mark[0] == "`" and has_prose(self.text_before())):
            return False
        fence.zone = Zone.PROGRAM
        return True

    def start_anew(self, text_before: str = "") -> None:
        """The prose so far has no say in a later call."""
        self._markup_end = self._buffer.at
        self._earlier[self.output.section] = text_before

    def note_block_end(self) -> None:
        self.start_anew(_CODE_BLOCK)

    def text_before(self) -> str:
        """The end of this section's prose since the last call, less any markup."""
        return (self._earlier[self.output.section] + self.recent(REACH))[-REACH:].removeprefix(_BYTE_ORDER_MARK)

    def place(self) -> Place:
        """That of a call which begins here."""
        buffer, around, blocks = self._buffer, self.around, self._blocks
        self.hand_over(buffer.at)
        blocks.count(buffer)
        text = self.text_before()
        place = Place(text, around.is_draft, is_in_sentence(buffer), is_quote=blocks.is_on_marked_line(buffer))
        if around.fence:
            place = place._replace(text_before=around.fence.text_before, text_in_block=text, fence=around.fence)
            may_be_stray = place.is_among_text or around.fence.has_text
            return place._replace(block_closer=_fence_closer(around.fence.mark)) if may_be_stray else place
        parts = blocks.split(buffer, text, self.output.follows_made_call)
        if parts:
            return place._replace(text_before=parts[0], text_in_block=parts[1], block_closer=blocks.html_closer)
        return place

    def is_at_start(self) -> bool:
        """Whether the section has no visible text before the position."""
        self.hand_over(self._buffer.at)
        return not self.output.section.is_started

    def is_in_sentence(self) -> bool:
        return bool(_ENDS_IN_WORD(self._buffer.before(self._buffer.at, 2)))

    def is_closed_later(self, closer: Pattern, after: int | None = None) -> Reader[bool]:
        """Look ahead for it, and stay here. The answer is remembered, so that many openers cost one search."""
        buffer, start = self._buffer, self._buffer.at
        after = after or start
        known = self._closers.get(closer, -1)
        if known is not None and known < after:
            self.hand_over(start)
            buffer.seek(after)
            found = yield from buffer.find(closer)
            self._closers[closer] = buffer.at if found else None
            buffer.seek(start)
        return self._closers[closer] is not None

    def recent(self, size: int) -> str:
        """Up to `size` characters of the prose before the position, back to the last markup."""
        return self._buffer.slice(max(self._markup_end, self._buffer.at - size), self._buffer.at)

    def sleep(self, hints: Hints) -> Reader[None]:
        """Wait for a chunk that has a hint, and let the others flow."""
        buffer = self._buffer
        self.hand_over(buffer.at)
        if not (self.output.is_holding or self.output.is_muted):
            self.flow = self.output.section.open_flow(hints)
        if self.flow:
            yield from buffer.sleep(hints.markers)
            self.flow = None
            buffer.seek(buffer.at - self.output.section.close_flow())
            self._handed_to = buffer.at
        else:
            yield None
        # A line that has begun with nothing but indentation could still begin a call.
        before = buffer.slice(max(buffer.at - MAX_INDENT - 1, 0), buffer.at)
        line_end = before.rstrip(" \t\r")
        if line_end.endswith("\n"):
            buffer.seek(buffer.at - (len(before) - len(line_end)) - 1)
