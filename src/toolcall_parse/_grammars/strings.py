"""Quoted strings, in JSON's spelling and Python's. A string is never closed and never altered."""

from __future__ import annotations

import json
import re
from functools import cache

from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, Pattern
from .base import Attempt

STRING_START = Pattern(r'''([rRuU]?)("""|\'\'\'|"|'|\\")''')

# An unescaped quote belongs to the value only where it cannot be the string's end: it stands like
# an opening quote, and neither JSON's punctuation nor an operator follows. Such quotes come in
# pairs, except for an inch mark or an apostrophe.
_INNER_QUOTE = Pattern(
    r"""(?P<lone>(?<=\d")(?: [a-z]|"[,}])|(?<=\w')\w)"""
    r"""|(?:(?<![\w.!?].)|(?<=\W[rfb].)|(?<=\\[nt].))(?:(?<=[(=].) )?"""
    r"""(?![\s,:+)\]}]|//|/\*|<[/|｜]|```|\.\w{1,32}\().""",
)
_NEXT_MEMBER = Pattern(rf"""{GAP},{GAP}(?:["'][\w-]{{1,64}}["']{GAP}:|\w{{1,64}}=["'])""")

_JSON_ESCAPE = r'["\\/bfnrt]|u[0-9a-fA-F]{4}'
_PYTHON_ESCAPE = r"""["'\\abfnrtv\n]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}"""
_LETTERS = dict(zip("abfnrtv\n", [*"\a\b\f\n\r\t\v", ""], strict=True))
_JSON = json.JSONDecoder()


def read_string(buffer: Buffer, attempt: Attempt, *, python: bool = False, lenient: bool = True) -> Reader[str]:
    """Read the string that starts here. `lenient` lets unescaped quotes be part of it."""
    opening = yield from buffer.take(STRING_START)
    assert opening
    prefix, quote = opening.groups()
    if quote == '\\"':
        attempt.repair("escaped_json")
    elif not python and opening[0] != '"':
        attempt.repair("single_quotes" if opening[0] == "'" else "python_literal")

    start, in_pair = buffer.at, False
    while (yield from _reach(buffer, quote)):
        end = buffer.at
        buffer.pos += len(quote)
        may_be_inner = lenient and len(quote) == 1 and not buffer.text.startswith((",", "}"), buffer.pos)
        if in_pair:
            in_pair = False
            if buffer.slice(start, start + 1) not in "{[" and (yield from buffer.match(_NEXT_MEMBER)):
                attempt.fail("its unescaped quotes can be read in two ways")
                return ""
        elif may_be_inner and (inner := (yield from buffer.match(_INNER_QUOTE))):
            attempt.repair("unescaped_quotes")
            in_pair = inner["lone"] is None
        elif prefix in ("r", "R"):
            return buffer.slice(start, end)
        else:
            text = buffer.slice(start, end)
            if quote == '\\"':
                text = re.sub(r'\\(["\\])', r"\1", text)
            return _unescape(text, quote[-1], attempt, python=python or quote[0] == "'")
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


def _unescape(text: str, quote: str, attempt: Attempt, *, python: bool) -> str:
    if not python:
        try:
            decoded: str = _JSON.decode(f'"{text}"')
            return decoded
        except ValueError:
            if re.search(r"[\x00-\x1f]", text):
                attempt.repair("raw_control_character")
    escape = re.compile(rf"\\({_PYTHON_ESCAPE if python else _JSON_ESCAPE})")
    if "\\" in escape.sub("", text):
        # One invalid escape shows that the writer did not escape at all: C:\Users\new has no newline.
        attempt.repair("invalid_escape")
        return re.sub(r"\\(.)", lambda match: quote if match[1] == quote else match[0], text)
    decoded = escape.sub(_character, text)
    return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _character(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "xuU":
        return chr(int(code[1:], 16))
    return chr(int(code, 8)) if code.isdigit() else _LETTERS.get(code, code)
