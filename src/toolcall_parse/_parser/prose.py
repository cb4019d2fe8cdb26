"""The text between markers, on its way to the output."""

from __future__ import annotations

import re

from .._events import Flow
from .._formats.catalog import MAX_INDENT
from .._formats.channels import PLAIN, Channel
from .._text.buffer import Buffer, Reader
from .._text.patterns import Gate, Pattern
from .output import Output
from .places import Surroundings

_ENDS_IN_WORD = re.compile(r"[\w,] ").fullmatch
_BYTE_ORDER_MARK = "\ufeff"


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
    _never_closed: frozenset[Pattern] = frozenset()

    def __init__(self, buffer: Buffer, output: Output) -> None:
        self._buffer = buffer
        self.output = output

    def mute_to(self, position: int) -> None:
        """The text before `position` is being read again. A stream has shown it already, as content."""
        self._shown_to = position
        self.output.content.is_muted = self.output.reasoning.is_muted = True

    def enter(self, channel: Channel) -> None:
        is_reasoning = channel.is_reasoning or self.base_channel.is_reasoning
        if not channel.is_reasoning:
            self.output.reasoning.is_muted = False
        self.output.enter(is_reasoning)
        self.around = Surroundings(channel, is_reasoning)

    def hand_over(self, end: int) -> None:
        """All the text before `end` is prose."""
        if end <= self._handed_to:
            return
        if self._shown_to is not None and end > self._shown_to:
            self.hand_over(self._shown_to)
            self._unmute()
        text = self._buffer.slice(self._handed_to, end)
        if self.around.fence and not text.isspace():
            self.around.fence.has_text = True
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
        text = buffer.slice(buffer.at, end)
        buffer.seek(end)
        self._handed_to = self._markup_end = end
        if self._shown_to is not None and end > self._shown_to:
            self._unmute()
        return text

    def _unmute(self) -> None:
        self._shown_to = None
        self.output.content.is_muted = False

    def resume(self) -> None:
        """What was read since the last hand-over was markup."""
        self._handed_to = self._markup_end = self._buffer.at

    def note_block_end(self) -> None:
        """A code block ends here. It stays text, but is no part of the prose that follows."""
        self._markup_end = self._buffer.at

    def is_in_sentence(self) -> bool:
        return bool(_ENDS_IN_WORD(self._buffer.before(self._buffer.at, 2)))

    def is_closed_later(self, closer: Pattern) -> Reader[bool]:
        """Look ahead for it, and stay here. A miss is remembered, so that many openers cost one search."""
        if closer in self._never_closed:
            return False
        start = self._buffer.at
        self.hand_over(start)
        found = yield from self._buffer.find(closer)
        self._buffer.seek(start)
        if not found:
            self._never_closed |= {closer}
        return bool(found)

    def recent(self, size: int) -> str:
        """Up to `size` characters of the prose before the position, back to the last markup."""
        return self._buffer.slice(max(self._markup_end, self._buffer.at - size), self._buffer.at)

    def sleep(self, gate: Gate) -> Reader[None]:
        """Wait for a chunk that passes the gate, and let the others flow."""
        buffer, fence = self._buffer, self.around.fence
        self.hand_over(buffer.at)
        # After held calls, or as the first in a fence, text changes what the next marker means.
        if not (self.output.is_holding or (fence and not fence.has_text)):
            self.flow = self.output.section.open_flow(gate)
        if self.flow:
            yield from buffer.sleep(gate)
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
