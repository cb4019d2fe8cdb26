"""Numbers and constants, and values so regular that one step reads them."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from .._text.buffer import Buffer
from .._text.exact_json import number as exact_number
from .builder import MAX_DEPTH, Notes

NOTHING: Any = object()
"""No value, since `None` is one."""
MAX_DIGITS = 4300
"""What Python itself converts."""

_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_DIGITS = r"[0-9](?:_?[0-9])*"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
_PYTHON_INTEGER = re.compile(
    r"[+-]?(?:[1-9](?:_?[0-9])*|0(?:_?0)*|0[xX](?:_?[0-9a-fA-F])+|0[oO](?:_?[0-7])+|0[bB](?:_?[01])+)"
)
_PYTHON_FLOAT = re.compile(rf"[+-]?(?:(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS})(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT})")
_TOO_LARGE = 10**MAX_DIGITS
# A short scalar with no escapes. What follows it shows that it has ended.
_PLAIN_SCALAR = re.compile(
    r"""(?:"(?P<double>[^"\\\x00-\x1f]{0,256})"|'(?P<single>[^'\\\x00-\x1f]{0,256})'"""
    r"|(?P<integer>-?(?:0|[1-9][0-9]{0,17}))|(?P<word>[\w.+-]{1,32}))(?=[,)}]|\n|\](?!<))",
    re.ASCII,
)
_SHORT_VALUE = 2048


def literal(word: str, *, python: bool = False) -> Any:
    """The constant or finite number that `word` spells, or `NOTHING`."""
    if word in _CONSTANTS:
        return _CONSTANTS[word] if python or word.islower() else NOTHING
    if _is_too_long(word):
        return NOTHING
    try:
        number = _NUMBER.fullmatch(word)
        if number:
            return _finite(word) if number.lastindex else int(word)
        return _python_number(word) if python else NOTHING
    except ValueError:
        return NOTHING


def _python_number(word: str) -> Any:
    if _PYTHON_FLOAT.fullmatch(word):
        return _finite(_as_json(word))
    if not _PYTHON_INTEGER.fullmatch(word):
        return NOTHING
    number = int(word, 0)
    # Hexadecimal can spell a number that has too many digits to be written as JSON.
    return number if abs(number) < _TOO_LARGE else NOTHING


def _as_json(python_float: str) -> str:
    """`+.5` as `0.5`, `1_000.` as `1000.0`."""
    mantissa, letter, exponent = python_float.replace("_", "").lower().partition("e")
    whole, _, fraction = mantissa.lstrip("+-").partition(".")
    sign = "-" if mantissa.startswith("-") else ""
    return f"{sign}{whole.lstrip('0') or 0}.{fraction or 0}{letter}{exponent}"


def take_regular_value(buffer: Buffer, notes: Notes, python: bool) -> Any:
    """Move past the value that starts here if nothing in it needs a closer look, or else return `NOTHING`."""
    if buffer.char not in ("{", "["):
        return _take_scalar(buffer, notes, python)
    if not buffer.is_final:
        return NOTHING
    value = NOTHING if python or buffer.match_now(_SINGLE_QUOTED) else take_json(buffer)
    return _take_unescaped(buffer, notes, python) if value is NOTHING else value


def take_json(buffer: Buffer) -> Any:
    """Move past the object or array that starts here if it is valid JSON, or else return `NOTHING`."""
    start = buffer.at
    value = buffer.take_json(_DECODER)
    if value is None or (buffer.at - start > 2 * MAX_DEPTH and is_too_deep(value)):
        buffer.seek(start)
        return NOTHING
    return value


def decode_object(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """The valid JSON object that starts there, if one does, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start
    is_usable = type(value) is dict and not (end - start > 2 * MAX_DEPTH and is_too_deep(value))
    return (value if is_usable else None), end


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = [node.values() if isinstance(node, dict) else node for node in level]
        level = [item for items in members for item in items if isinstance(item, (dict, list))]
        if not level:
            return False
    return True


def python_value_at(text: str, start: int) -> tuple[Any, int]:
    """The regular value that starts there in a whole text, or `NOTHING`, and where it ends."""
    scalar = _PLAIN_SCALAR.match(text, start)
    if scalar:
        return _value_of(scalar, python=True), scalar.end()
    buffer = Buffer(text, is_final=True)
    buffer.seek(start)
    return take_regular_value(buffer, Notes(), python=True), buffer.at


def _take_scalar(buffer: Buffer, notes: Notes, python: bool) -> Any:
    scalar = buffer.match_now(_PLAIN_SCALAR)
    value = _value_of(scalar, python) if scalar else NOTHING
    if not scalar or value is NOTHING:
        return NOTHING
    if scalar.lastgroup == "single" and not python:
        notes.repair("single_quotes")
    buffer.skip(len(scalar[0]))
    return value


def _value_of(scalar: re.Match[str], python: bool) -> Any:
    kind = scalar.lastgroup
    if kind == "integer":
        return int(scalar[0])
    return literal(scalar[0], python=python) if kind == "word" else scalar[0][1:-1]


def _take_unescaped(buffer: Buffer, notes: Notes, python: bool) -> Any:
    """With no backslash and one kind of quote, Python's lists and dicts are JSON's but for that quote."""
    text = buffer.slice(buffer.at, buffer.at + _SHORT_VALUE)
    try:
        value, size = _DECODER.raw_decode(text.replace("'", '"'))
    except (ValueError, RecursionError):
        return NOTHING
    text = text[:size]
    if "\\" in text or ('"' in text and "'" in text) or (size > 2 * MAX_DEPTH and is_too_deep(value)):
        return NOTHING
    if "'" in text and not python:
        notes.repair("single_quotes")
    buffer.skip(size)
    return value


def _is_too_long(number: str) -> bool:
    return len(number) > MAX_DIGITS + number.startswith("-")


def _finite(text: str) -> float:
    number = exact_number(text)
    if _is_too_long(text) or not math.isfinite(number):
        raise ValueError(text)
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("duplicate key")
    return members


_SINGLE_QUOTED = re.compile(".'")
_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)
