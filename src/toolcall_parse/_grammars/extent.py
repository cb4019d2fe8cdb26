"""The limit on a call's size, and a quick look at whether a long value will pass it.

Reading token by token costs microseconds for each, so a damaged value of many megabytes would take
a minute to reach the limit. This only counts brackets, a block at a time.
"""

from __future__ import annotations

import re
from itertools import accumulate

from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern
from .notes import Notes
from .strings import read_delimited, read_string

MAX_CALL_SIZE = 16 * 1024 * 1024
TOO_LONG = f"it is longer than the limit of {MAX_CALL_SIZE >> 20} MiB"
LONG_VALUE = 10_000
"""After this many pieces of one call, a reader looks ahead."""

_SHORT_STRING = r""""[^"\\]{0,256}"|'[^'\\]{0,256}'|<\|"\|>[^<]{0,256}<\|"\|>|<escape>[^<]{0,256}<escape>"""
_ESCAPED_STRING = r'"(?:[^"\\]|\\.){0,256}"'
_STRINGS = re.compile(f"{_SHORT_STRING}|{_ESCAPED_STRING}", re.DOTALL)
_BLOCK = re.compile(rf"""(?:[^"'<`]{{1,256}}|{_STRINGS.pattern}){{0,1024}}""", re.DOTALL)
_TOKEN = re.compile(rf"{_STRINGS.pattern}|[{{}}\[\]()]", re.DOTALL)
_NOT_BRACKETS = re.compile(r"[^{}\[\]()]+")
_STEPS = {"{": 1, "[": 1, "(": 1, "}": -1, "]": -1, ")": -1}
_MARKER = Pattern(r"<[/|｜\w]|```")


def passes_limit(buffer: Buffer, notes: Notes, start: int, depth: int) -> Reader[bool]:
    """Whether `depth` open brackets stay open past the limit, counted from `start`. If so, fail and pass them."""
    here = buffer.at
    yield from _skip_brackets(buffer, depth)
    return _refuse_or_go_back(buffer, notes, start, here)


def ends_past_limit(buffer: Buffer, notes: Notes, start: int, end: Pattern) -> Reader[bool]:
    """The same for a call that has no brackets, only a marker at its `end`."""
    here = buffer.at
    yield from buffer.find(end)
    return _refuse_or_go_back(buffer, notes, start, here)


def _refuse_or_go_back(buffer: Buffer, notes: Notes, start: int, here: int) -> bool:
    if buffer.at - start > MAX_CALL_SIZE:
        notes.fail(TOO_LONG)
        return True
    buffer.seek(here)
    return False


def _skip_brackets(buffer: Buffer, depth: int) -> Reader[None]:
    """Move past the last of `depth` closers, or to a marker."""
    while (yield from buffer.peek()):
        block = buffer.match_now(_BLOCK)
        assert block
        if block[0]:
            brackets = _NOT_BRACKETS.sub("", _STRINGS.sub("", block[0]))
            depths = list(accumulate(map(_STEPS.__getitem__, brackets), initial=depth))
            if 0 in depths:
                ends = [token.end() for token in _TOKEN.finditer(block[0]) if token[0] in _STEPS]
                buffer.skip(ends[depths.index(0) - 1])
                return
            depth = depths[-1]
            buffer.skip(len(block[0]))
        elif buffer.char in "\"'":
            yield from read_string(buffer, Notes(), is_value=False)
        elif (yield from read_delimited(buffer, Notes())) is None:
            if (yield from buffer.match(_MARKER)):
                return
            buffer.skip(1)
