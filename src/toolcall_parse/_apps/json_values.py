"""The JSON values in a file of any size, one at a time.

What stands between values is skipped, so JSON Lines, indented values, an array and server-sent events all read alike.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from .._wire.framing import DONE

MAX_VALUE = 32 * 2**20
END_OF_STREAM = object()
_BLOCK = 2**16
_LONGEST_TOKEN = 16
_BETWEEN = re.compile(r'(?:[\s\ufeff,\]]+|\[(?!DONE\])|(?<!")(?:event|id|retry|):.*)*')
_DATA = re.compile("data: *")
_INDENT = re.compile("[ \t]*")
_OPENS_BLOCK = re.compile(r"\{[ \t]*\n")
_UNDECODED = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


class Value(NamedTuple):
    line: int
    data: Any
    is_event: bool = False


class Unreadable(NamedTuple):
    line: int
    problem: str


class _Window:
    """The part of the file that is being read."""

    text = ""
    position = 0
    line = 1

    def __init__(self, file: TextIO) -> None:
        self._file = file

    @property
    def unread(self) -> int:
        return len(self.text) - self.position

    def advance(self, end: int) -> None:
        self.line += self.text.count("\n", self.position, end)
        self.position = end

    def skip(self, pattern: re.Pattern[str]) -> bool:
        match = pattern.match(self.text, self.position)
        if match:
            self.advance(match.end())
        return bool(match)

    def grow(self) -> bool:
        """By as much as it holds, so that a long value is not tried once for each line. False at the file's end."""
        pieces = [self.text[self.position :]]
        added = 0
        while added <= self.unread and (piece := self._file.readline(_BLOCK)):
            pieces.append(piece)
            added += len(piece)
        self.text = "".join(pieces)
        self.position = 0
        return added > 0

    def skip_line(self) -> None:
        while (end := self.text.find("\n", self.position)) < 0:
            self.advance(len(self.text))
            if not self.grow():
                return
        self.advance(end + 1)

    def indent(self) -> int:
        start = self.text.rfind("\n", 0, self.position) + 1
        return _INDENT.match(self.text, start).end() - start  # type: ignore[union-attr]


def read_values(file: TextIO) -> Iterator[Value | Unreadable]:
    """`file` must decode with "surrogateescape", so that a bad byte costs only its own line."""
    window = _Window(file)
    while window.unread or window.grow():
        window.skip(_BETWEEN)
        is_event = window.skip(_DATA)
        if window.text.startswith(DONE, window.position):
            window.advance(window.position + len(DONE))
            yield Value(window.line, END_OF_STREAM, is_event=True)
        elif window.unread and window.text[window.position] != "\n":
            yield _read_value(window, is_event)


def _read_value(window: _Window, is_event: bool) -> Value | Unreadable:
    line = window.line
    indent = window.indent()
    try:
        data, end = _decode_next(window)
    except (ValueError, RecursionError) as error:
        problem = _problem_in(window, error)
        _skip_broken(window, indent)
        return Unreadable(line, problem)
    is_undecoded = not window.text.isascii() and _UNDECODED.search(window.text, window.position, end)
    window.advance(end)
    if is_undecoded:
        return Unreadable(line, "not UTF-8 text")
    if not isinstance(data, dict | str):  # such as the date that begins a line of another log
        window.skip_line()
        return Unreadable(line, f"expected text or a JSON object, not {type(data).__name__}")
    return Value(line, data, is_event)


def _decode_next(window: _Window) -> tuple[Any, int]:
    while True:
        try:
            return _decode(window.text, window.position)
        except json.JSONDecodeError as error:
            is_in_last_line = window.text.find("\n", error.pos) < 0
            is_at_end = error.msg.startswith("Unterminated") or len(window.text) - error.pos < _LONGEST_TOKEN
            if not (is_in_last_line and is_at_end and window.unread < MAX_VALUE and window.grow()):
                raise


def _problem_in(window: _Window, error: Exception) -> str:
    if window.unread >= MAX_VALUE:
        return f"longer than the limit of {MAX_VALUE >> 20} MiB"
    if _UNDECODED.search(window.text, window.position, window.position + _LONGEST_TOKEN):
        return "not UTF-8 text"
    return "nested too deeply" if isinstance(error, RecursionError) else "not JSON"


def _skip_broken(window: _Window, indent: int) -> None:
    """Its line, and the deeper ones if it is indented. A string in those would pass for a reply."""
    is_block = _OPENS_BLOCK.match(window.text, window.position)
    window.skip_line()
    while is_block and (window.unread or window.grow()):
        closes = window.text.startswith("}", window.position + indent)
        if window.indent() <= indent and not closes:
            return
        window.skip_line()
