"""One JSON or Python value: valid JSON in a single stride, anything else token by token."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from .._text.buffer import Buffer, Reader, run
from .._text.patterns import Pattern
from .base import MAX_DEPTH, Attempt, Enclosure, Frame, excerpt
from .extent import LONG_VALUE, passes_limit
from .skeleton import Skeleton
from .strings import STRING_START, read_string

_WORD = Pattern(r"""[^\s,:{}\[\]()"'<`/#\\]{1,4400}""")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_PYTHON_NUMBER = re.compile(r"\+[1-9][0-9]*|[+-]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_COMMENT = Pattern(r"//|#|/\*|\\[nrt]")
_STRING_END = re.compile(r"""(["'])([\s,:}\])]*)\Z""")
_LINE_END = Pattern("[\r\n]", first="\r\n")
_COMMENT_END = Pattern(r"\*/", first="*")
_SIGNIFICANT = Pattern(r"""[{(]{1,4096}|\[{2,4096}|[\[\])}<`✿]|(?<!\\)"|(?<![\w\\])'|\\\"""", first="{}[]()<`✿\"'\\")
# A failed decode counts lines from the start of the text, so failures must stay few.
_MAX_SHORTCUT_MISSES = 8

MAX_DIGITS = 4300
"""What Python itself converts."""

NOTHING: Any = object()


def read_value(enclosure: Enclosure, attempt: Attempt, *, python: bool = False) -> Reader[Any]:
    """Read to the value's end, even when it is past mending and the attempt has failed."""
    buffer = enclosure.buffer
    if buffer.final and not python and (value := decode_here(buffer)) is not NOTHING:
        return value
    sound = Attempt() if attempt.fault else attempt  # an earlier fault must not end this value early
    skeleton = Skeleton(sound)
    while not sound.fault:
        attempt.pieces += 1
        if attempt.pieces == LONG_VALUE and (yield from passes_limit(buffer, attempt, len(skeleton.stack) or 1)):
            return None
        char = yield from next_token(buffer, sound)
        if (yield from enclosure.at_edge(char)):
            if not (yield from enclosure.is_closing()):
                sound.cut()
            elif not skeleton.stack:
                sound.fail("a value is missing at its end")
            break
        if char in "}])" and skeleton.can_close(char):
            skeleton.close(char)
        elif char == "]" and skeleton.stack:
            sound.repair("extra_closer")
        elif char in "})" and skeleton.stack:
            break
        elif char in "{[(":
            if char == "(" and not python:
                sound.repair("python_literal")
            skeleton.open(char)
        elif char in ",:" and skeleton.stack:
            skeleton.punctuate(char)
        else:
            if python and skeleton.lacks_comma and not skeleton.wants_key:
                sound.fail("a comma or an operator is missing between two values")
            skeleton.add((yield from read_scalar(buffer, sound, key=skeleton.wants_key, python=python)))
            char = ""
        buffer.pos += len(char)
        if not skeleton.stack:
            break
    if sound.fault == "malformed" and not (yield from skip_rest(enclosure, len(skeleton.stack))):
        sound.cut()
    if sound.fault == "truncated":
        attempt.cut()
    return skeleton.build()


def next_token(buffer: Buffer, attempt: Attempt) -> Reader[str]:
    """The next character that is not whitespace or a comment."""
    while (char := (yield from buffer.peek())) in ("/", "#", "\\") and (start := (yield from buffer.take(_COMMENT))):
        attempt.repair("escaped_json" if char == "\\" else "comment")
        if char != "\\":
            yield from _pass_comment(buffer, attempt, start[0])
    return char


def _pass_comment(buffer: Buffer, attempt: Attempt, opener: str) -> Reader[None]:
    """A comment is one only where it cannot be more of a string, as it can in "echo "// hi" > a.js"."""
    start = buffer.at - len(opener)
    string_end = _STRING_END.search(buffer.slice(max(start - 64, 0), start))
    if end := (yield from buffer.find(_COMMENT_END if opener == "/*" else _LINE_END)):
        buffer.pos = end.end()
    if not string_end:
        return
    quote, gap = string_end.groups()
    later_end = re.search(rf"(?<!\\){quote}\s*(?:[,}}\])]|\Z)", buffer.slice(start, buffer.at))
    if later_end or not gap:
        attempt.fail("what looks like a comment could be more of the string before it")
        buffer.reread(start + (later_end.start() + 1 if later_end else len(opener)))


def read_scalar(buffer: Buffer, attempt: Attempt, *, key: bool = False, python: bool = False) -> Reader[Any]:
    if buffer.text.startswith('"', buffer.pos) or (yield from buffer.match(STRING_START)):
        return (yield from read_string(buffer, attempt, python=python, lenient=not key))
    match = yield from buffer.take(_WORD)
    word = match[0] if match else ""
    if key and word:
        attempt.repair("bare_key")
        return word
    value = literal(word, python=True)
    if value is NOTHING:
        if len(word) > MAX_DIGITS:
            attempt.fail(f"a number is longer than the limit of {MAX_DIGITS} digits")
        attempt.fail(f"{excerpt(word or buffer.text[buffer.pos : buffer.pos + 1])} is not a value")
    elif not python and literal(word) is NOTHING:
        attempt.repair("python_literal")
    return value


def literal(word: str, *, python: bool = False) -> Any:
    """The constant or finite number that `word` spells, or `NOTHING`."""
    if word in CONSTANTS:
        return CONSTANTS[word] if python or word.islower() else NOTHING
    if len(word) > MAX_DIGITS + word.startswith("-"):
        return NOTHING
    if match := _NUMBER.fullmatch(word) or (python and _PYTHON_NUMBER.fullmatch(word)):
        try:
            return _finite(word) if match.lastindex else int(word)
        except ValueError:  # infinite, or more digits than Python converts
            pass
    return NOTHING


def skip_rest(enclosure: Enclosure, depth: int) -> Reader[bool]:
    """Pass over what is left of `depth` open brackets. False if it was cut off."""
    buffer, ignored = enclosure.buffer, Attempt()
    while depth > 0:
        match = yield from buffer.find(_SIGNIFICANT)
        token = match[0] if match else ""
        if (yield from enclosure.at_edge(token[:1])):
            return (yield from enclosure.is_closing())
        if token[-1] in "\"'":
            yield from read_string(buffer, ignored, lenient=False)
            continue
        buffer.pos += len(token)
        depth += len(token) if token[0] in "{[(" else -(token in "}])")
    return True


def decode_here(buffer: Buffer) -> Any:
    """The valid JSON object or array that starts here, or `NOTHING`."""
    text, start = buffer.text, buffer.pos
    if buffer.shortcut_misses > _MAX_SHORTCUT_MISSES or not text.startswith(("{", "["), start):
        return NOTHING
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        buffer.shortcut_misses += 1
        return NOTHING
    if end - start > 2 * MAX_DEPTH and is_too_deep(value):
        return NOTHING
    buffer.pos = end
    return value


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = [node.values() if isinstance(node, dict) else node for node in level]
        level = [item for items in members for item in items if isinstance(item, (dict, list))]
        if not level:
            return False
    return True


def decode(text: str, attempt: Attempt, *, closed: bool = False, python: bool = False) -> Any:
    """The one value that is all of `text`. `closed` says that nothing was cut from its end."""
    whole = _WholeText(text, closed)
    run(whole.buffer.peek())
    value = decode_here(whole.buffer)
    if value is NOTHING:
        value = run(read_value(whole, attempt, python=python))
    if rest := text[whole.buffer.pos :].strip():
        attempt.repair("extra_closer")
        if rest.strip("}] \t\r\n"):
            attempt.fail(f"{excerpt(rest)} follows the value")
    return value


def set_arguments(attempt: Attempt, value: Any) -> None:
    """Take `value` as the arguments, through any layers of encoding as a string."""
    layers = 0
    while isinstance(value, str) and value.strip() and not attempt.fault:
        layers += 1
        value = decode(value, attempt) if layers <= 3 else NOTHING
    if layers > 1:
        attempt.repair("encoded_arguments")
    if value is None or value == [] or isinstance(value, str):
        value = {}
    if not isinstance(value, dict):
        attempt.fail("its arguments are not an object")
    elif attempt.arguments is None or repr(attempt.arguments) == repr(value):
        attempt.arguments = value
    else:
        attempt.fail("its arguments are given twice")


def read_arguments(frame: Frame, attempt: Attempt, *, encoded: bool = False) -> Reader[None]:
    """Read the arguments that start here. `encoded` says that a string is their usual form."""
    buffer, earlier, start = frame.buffer, attempt.repairs, frame.buffer.at
    attempt.repairs = ()
    frame.show(attempt)
    value = yield from read_value(frame, attempt)
    frame.hide()
    if isinstance(value, dict) and not attempt.repairs:
        attempt.source = buffer.slice(start, buffer.at)
    elif isinstance(value, str) and not encoded:
        attempt.repair("encoded_arguments")
    if earlier:
        attempt.repairs = tuple(dict.fromkeys(earlier + attempt.repairs))
    set_arguments(attempt, value)


class _WholeText:
    def __init__(self, text: str, closed: bool) -> None:
        self.buffer = Buffer(text, final=True)
        self._closed = closed

    def at_edge(self, char: str) -> Reader[bool]:
        yield from ()
        return not char

    def is_closing(self) -> Reader[bool]:
        yield from ()
        return self._closed


def _finite(text: str) -> float:
    if len(text) > MAX_DIGITS + text.startswith("-") or not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)
