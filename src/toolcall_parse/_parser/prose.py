"""The text between markers, on its way to the output.

The scanner only moves a position. The prose behind it is handed over in one slice when a marker needs to know what came
before, or when a stream is about to wait.
"""

from __future__ import annotations

import re
from functools import cache

from .._events import Flow
from .._formats.catalog import MAX_INDENT
from .._formats.markers import PLAIN, Channel
from .._formats.words import REACH
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern, literally
from .context import TextBlocks, is_in_sentence
from .decoration import has_prose
from .hints import Hints
from .output import Output
from .places import Place, Surroundings, Zone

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
