"""Whether a marker is only being quoted: in inline code, or in a string on a line of JSON data."""

from __future__ import annotations

import re

from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern

_TICKS_OR_LINE_END = Pattern(r"`{1,64}|\n", first="`\n")
_QUOTE_OR_ESCAPE = re.compile(r'\\.|"')


class Line:
    """What is open on the current line."""

    _ticks: tuple[int, ...] = ()
    _code_until = 0
    _no_code_until = -1
    _counted_to: int | None = None
    _in_string = False

    def __init__(self, start: int, first: str) -> None:
        self.start = start
        """Where its first visible character is."""
        if first and first in '{["':
            self._counted_to = start

    def note_ticks(self, size: int) -> None:
        ticks = self._ticks
        self._ticks = ticks[: ticks.index(size)] if size in ticks else (*ticks, size)

    @property
    def may_quote(self) -> bool:
        return bool(self._ticks) or self._counted_to is not None

    def quotes(self, buffer: Buffer) -> Reader[bool]:
        here = buffer.at
        if self._counted_to is not None and here > self._counted_to:
            text = buffer.slice(self._counted_to, here)
            if self._counted_to == self.start and not re.match(r'[\[{\s]*"', text):
                self._counted_to = None
            else:
                self._in_string ^= _QUOTE_OR_ESCAPE.findall(text).count('"') % 2 == 1
                self._counted_to = here
        if self._in_string or here < self._code_until:
            return True
        if not self._ticks or here <= self._no_code_until:
            return False
        # Inline code closes on its own line, so look that far ahead.
        while (found := (yield from buffer.find(_TICKS_OR_LINE_END))) and found[0] != "\n":
            if len(found[0]) in self._ticks:
                self._code_until = buffer.at
                break
            buffer.pos = found.end()
        else:
            self._no_code_until = buffer.at
        buffer.seek(here)
        return here < self._code_until
