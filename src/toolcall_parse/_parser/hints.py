"""Where the scanner stops in prose: at what could be a marker, a line that could begin a call, or an offered name."""

from __future__ import annotations

import re

from .._formats.catalog import MAX_INDENT
from .._text.patterns import NEVER, Gate, compiled
from .._tools.names import Names

_SPAN = compiled(".+")
_NOWHERE = compiled(rf"\0{NEVER}")  # `re` skips ahead quickly only to a literal


class Hints:
    """A hint that reaches the end of the text may be the start of something, which only more text can tell."""

    _text = ""
    _searched_from = 0
    _marker: re.Match[str] | None = None
    """The next one in `_text`. Searching for it again after each name before it would be quadratic."""

    def __init__(self, markers: Gate, names: Names | None = None, *, in_mid_line: bool = False) -> None:
        """`markers` also finds the lines. Unless `in_mid_line`, a name must begin its line."""
        self.markers = markers
        self.words = names.hint if names else _NOWHERE
        self._names = names
        self._in_mid_line = in_mid_line

    def search(self, text: str, position: int) -> re.Match[str] | None:
        marker = self._next_marker(text, position)
        if self._names is None:
            return marker
        end = marker.start() if marker else len(text)
        for word in self.words.finditer(text, position, end):
            start = word.start()
            name, may_go_on = self._names.look_up(text, start)
            stop = self._stop_for(text, position, start) if name or may_go_on else None
            if stop is not None:
                return _SPAN.match(text, stop, len(text) if may_go_on else stop + 1)
        return marker

    def _next_marker(self, text: str, position: int) -> re.Match[str] | None:
        is_passed = self._marker is not None and self._marker.start() < position
        if text is not self._text or is_passed or position < self._searched_from:
            self._text = text
            self._searched_from = position
            self._marker = self.markers.search(text, position)
        return self._marker

    def _stop_for(self, text: str, position: int, name_start: int) -> int | None:
        """The line break, if the name begins a line."""
        before = text[max(position, name_start - MAX_INDENT - 1) : name_start]
        line_end = before.rstrip(" \t\r")
        if line_end.endswith("\n"):
            return name_start - (len(before) - len(line_end)) - 1
        return name_start if self._in_mid_line else None
