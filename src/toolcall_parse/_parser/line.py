"""Whether a marker is only being quoted: in inline code, or in a string on a line of JSON.

Nothing is counted until a marker is met, so prose without one costs nothing here.
"""

from __future__ import annotations

import re

from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern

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
