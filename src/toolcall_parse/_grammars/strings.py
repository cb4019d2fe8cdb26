"""Quoted strings, in JSON's spelling and Python's. A string is never closed and never altered."""

from __future__ import annotations

import re
from functools import cache

from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, Pattern, either
from .base import Attempt
from .escapes import unescape

STRING_START = Pattern(r'''([rRuU]?)("""|\'\'\'|"|'|\\")''')

# An unescaped quote belongs to the value only where it cannot be the string's end: it stands like
# an opening quote, and neither JSON's punctuation nor an operator follows. Such quotes come in
# pairs, except for an inch mark or an apostrophe.
_INNER_QUOTE = Pattern(
    r"""(?P<lone>(?<=\d") [a-z]|(?<=\w')\w)"""
    r"""|(?:(?<![\w.!?].)|(?<=\W[rfb].)|(?<=\\[nt].))(?:(?<=[(=].) )?"""
    r"""(?![\s,:+)\]}]|//|/\*|<[/|｜]|```|\.\w{1,32}\().""",
)
_NEXT_MEMBER = Pattern(rf"""{GAP},{GAP}(?:["'][\w-]{{1,64}}["']{GAP}:|\w{{1,64}}=["'])""")

# In f(a="</b>"[g(b="x"), the quote that would close the pair opens the first value of another call.
_CALL_HEAD = re.compile(r"\w\(\w+=(?:[^()]*[=\[{])?\Z")
_KEY_END = Pattern(rf"{GAP}:")

_DELIMITERS = {text: Pattern(re.escape(text), first="<") for text in ('<|"|>', "<escape>")}
DELIMITER = Pattern(either(map(re.escape, _DELIMITERS)))


def read_string(buffer: Buffer, attempt: Attempt, *, python: bool = False, lenient: bool = True) -> Reader[str]:
    """Read the string that starts here. `lenient` lets unescaped quotes be part of it."""
    opening = yield from buffer.take(STRING_START)
    assert opening
    prefix, quote = opening.groups()
    if quote == '\\"':
        attempt.repair("escaped_json")
    elif not python and opening[0] != '"':
        attempt.repair("single_quotes" if opening[0] == "'" else "python_literal")

    start, in_pair, has_inner = buffer.at, False, False
    while (yield from _reach(buffer, quote)):
        end = buffer.at
        buffer.pos += len(quote)
        may_be_inner = lenient and len(quote) == 1 and not buffer.text.startswith((",", "}"), buffer.pos)
        if in_pair:
            in_pair = False
            opens_value = _CALL_HEAD.search(buffer.slice(max(start, end - 160), end))
            is_json = buffer.slice(start, start + 1) in "{["
            if opens_value or (not is_json and (yield from buffer.match(_NEXT_MEMBER))):
                attempt.fail("its unescaped quotes can be read in two ways")
                return ""
        elif may_be_inner and (inner := (yield from buffer.match(_INNER_QUOTE))):
            attempt.repair("unescaped_quotes")
            in_pair, has_inner = inner["lone"] is None, True
        elif has_inner and (yield from buffer.match(_KEY_END)):  # ["a"f{"key": holds the start of another call
            attempt.fail("its unescaped quotes can be read in two ways")
            return ""
        elif prefix in ("r", "R"):
            return buffer.slice(start, end)
        else:
            text = buffer.slice(start, end)
            if quote == '\\"':
                text = re.sub(r'\\(["\\])', r"\1", text)
            return unescape(text, attempt, python=python or quote[0] == "'")
    attempt.cut()
    return ""


def _reach(buffer: Buffer, quote: str) -> Reader[bool]:
    """Move to the next closing quote, if there is one."""
    cross, gate = _crossing(quote)
    while True:
        text, start = buffer.text, buffer.pos
        buffer.pos = position = cross.match(text, start).end()  # type: ignore[union-attr]
        if text.startswith(quote, position):
            return True
        if position > start and position < len(text):
            continue
        if buffer.final:
            buffer.pos = len(text)
            return False
        yield gate.search if position == len(text) else None


@cache
def _crossing(quote: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A pattern that crosses a string's inside in bounded strides, and the gate for its end."""
    mark = quote[-1]
    if quote == '\\"':  # escaped twice, so a backslash of the value is four
        return re.compile(r'(?:[^\\]+|\\\\\\.|\\\\[^\\]|\\[^\\"]){0,1024}', re.DOTALL), re.compile(mark)
    short_runs = f"|{mark}{{1,2}}(?=[^{mark}])" if len(quote) == 3 else ""
    inside = re.compile(rf"(?:[^\\{mark}]+|\\.{short_runs}){{0,1024}}", re.DOTALL)
    return inside, re.compile(rf"{mark}(?<![^\\]\\{mark})")


def read_delimited(buffer: Buffer) -> Reader[str | None]:
    """Read the raw string that starts here between two of Gemma's delimiters, if one does."""
    if not (opening := (yield from buffer.take(DELIMITER))):
        return None
    start = buffer.at
    closing = yield from buffer.find(_DELIMITERS[opening[0]])
    text = buffer.slice(start, buffer.at)
    if closing:
        buffer.pos = closing.end()
    return text
