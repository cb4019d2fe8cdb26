"""The blocks, other than fences, in which a marked call is only shown.

These are a block quote, an indented block, a table's row, `<pre>` and an HTML comment. Nothing is looked at until a
call is met, so prose without one costs nothing here.
"""

from __future__ import annotations

import re

from .._text.buffer import Buffer
from .._text.patterns import Pattern, literally

# Not `<pre>` in inline code, or in "the <pre> tag".
_HTML_OPENER = re.compile(r"(?i)(?<!`)(?:<!--|(?<![a-z,] )<pre[\s>]|<pre[\s>](?! [a-z]))")
_HTML_CLOSERS = {"<!": literally("-->"), "<p": Pattern("(?i:</pre>)", ["</"])}
_MARKED_LINE = re.compile(r"\ufeff?[ \t]*[>|]")
_INDENTED_LINE = re.compile(r" {4}| {0,3}\t")
# Below a list's item or a tag, indentation only shows what belongs to it.
_HAS_CHILDREN = re.compile(r"(?:^|\n)[ \t]*(?:[-*+]|\d+[.)]) .*\Z|>\Z")
_MAX_INDENT = 64


class Blocks:
    html_closer: Pattern | None = None
    """That of the `<pre>` or comment that is open."""

    def __init__(self, start: int) -> None:
        self._counted_to = self._line_start = start

    def count(self, buffer: Buffer) -> None:
        """Follow the prose up to the buffer's position."""
        text = buffer.slice(self._counted_to, buffer.at)
        if "\n" in text:
            self._line_start = self._counted_to + text.rindex("\n") + 1
        self._counted_to = buffer.at
        position = 0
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
