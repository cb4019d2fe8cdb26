"""The tokens of JSON and Python, with the comments between them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern, literally
from .base import Bounds
from .literals import MAX_DIGITS, NOTHING, literal
from .notes import Notes, excerpt
from .strings import STRING_START, read_string

_COMMENT_STARTS = ("/", "#", "\\")
_COMMENT = Pattern(r"//|#|/\*|\\[nrt]")
_COMMENT_END = literally("*/")
_LINE_END = literally("\r", "\n")
_AFTER_STRING = re.compile(r"""(["'])([\s,:}\])]*)\Z""")
_SIGNIFICANT = r"""[{(]{1,4096}|\[{2,4096}|[\[\])}]|(?<!\\)"|(?<![\w\\])'|\\\""""


def next_token(buffer: Buffer, notes: Notes) -> Reader[str]:
    """The next character that is not whitespace or a comment."""
    while True:
        char = yield from buffer.peek()
        opener = char in _COMMENT_STARTS and (yield from buffer.take(_COMMENT))
        if not opener:
            return char
        if char == "\\":  # a line break that was escaped with all the rest
            notes.repair("escaped_json")
        else:
            notes.repair("comment")
            yield from _pass_comment(buffer, notes, opener[0])


def read_scalar(bounds: Bounds, notes: Notes, *, is_key: bool = False, python: bool = False) -> Reader[Any]:
    buffer = bounds.buffer
    if buffer.char == '"' or (yield from buffer.match(STRING_START)):
        return (yield from read_string(buffer, notes, python=python, is_value=not is_key))
    match = yield from buffer.take(_word(bounds.edge_starts))
    word = match[0] if match else ""
    if is_key and word:
        notes.repair("bare_key")
        return word
    value = literal(word, python=True)
    if len(word) > MAX_DIGITS and value is NOTHING:
        notes.fail(f"a number is longer than the limit of {MAX_DIGITS} digits")
    elif value is NOTHING:
        notes.fail(f"{excerpt(word or buffer.char)} is not a value")
    elif not python and literal(word) is NOTHING:
        notes.repair("python_literal")
    return value


def skip_rest(bounds: Bounds, notes: Notes, depth: int = 1) -> Reader[None]:
    """Pass over what is left of `depth` open brackets, in a call that has failed."""
    buffer = bounds.buffer
    significant = _significant(bounds.edge_starts)
    while depth > 0:
        match = yield from buffer.find(significant)
        token = match[0] if match else ""
        if (yield from bounds.at_edge(token[:1])):
            if not (yield from bounds.is_closing()):
                notes.cut()
            return
        if token[-1] in "\"'":
            yield from read_string(buffer, Notes(), is_value=False)
            continue
        buffer.skip(len(token))
        if token[0] in "{[(":
            depth += len(token)
        elif token in "}])":
            depth -= 1


def _pass_comment(buffer: Buffer, notes: Notes, opener: str) -> Reader[None]:
    """A comment is one only where it cannot be more of a string, as it can in "echo "// hi" > a.js"."""
    start = buffer.at - len(opener)
    string_end = _AFTER_STRING.search(buffer.before(start, 64))
    closer = yield from buffer.find(_COMMENT_END if opener == "/*" else _LINE_END)
    if closer:
        buffer.skip(len(closer[0]))
    if not string_end:
        return
    quote, gap = string_end.groups()
    later_end = re.search(rf"(?<!\\){quote}\s*(?:[,}}\])]|\Z)", buffer.slice(start, buffer.at))
    if later_end or not gap:
        notes.fail("what looks like a comment could be more of the string before it")
        buffer.reread(start + (later_end.start() + 1 if later_end else len(opener)))


@lru_cache(maxsize=64)
def _word(edge_starts: str) -> Pattern:
    """A bare key, a number or a constant. It is a little longer than any number, so that too long a one shows."""
    return Pattern(rf"""[^\s,:{{}}\[\]()"'<`/#\\{re.escape(edge_starts)}]{{1,{MAX_DIGITS + 100}}}""")


@lru_cache(maxsize=64)
def _significant(edge_starts: str) -> Pattern:
    edges = "".join(f"|{re.escape(char)}" for char in edge_starts)
    return Pattern(_SIGNIFICANT + edges, "{}[]()\"'\\" + edge_starts)
