"""Python calls with keyword arguments: `[f(k="v"), g()]`. They are parsed, never evaluated."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from .._text.buffer import Reader
from .._text.patterns import GAP, Pattern
from .base import Attempt, Call, Frame, Grammar
from .sequence import read_sequence
from .values import next_token, read_value, skip_rest

_LETTER = r"[^\x00-,./:-@\[-^`{-\x7f]"  # ASCII punctuation is out, apart from - and _
_NAME = rf"{_LETTER}(?:{_LETTER}|\.){{0,127}}"
_KEY = rf"{_LETTER}{{1,128}}"
_PRINT = rf"print\((?={_NAME}\()"
_CALL_START = rf"(?:{_PRINT})?{_NAME}\({GAP}(?:\)|{_KEY}{GAP}=(?!=))"
_CALL = Pattern(_CALL_START)
_HEAD = Pattern(rf"({_PRINT})?({_NAME})\(")
_KEYWORD = Pattern(rf"({_KEY}){GAP}=(?!=)")
_CLOSING = Pattern(rf"{GAP}\)")


@dataclass(frozen=True)
class Python(Grammar):
    kind = "Python calls"
    names_calls = True

    separator: str | None = None
    """What joins calls that are not in a list."""
    suffix: str = ""

    @property
    def start(self) -> str:
        return _CALL_START if self.separator else rf"\[{GAP}{_CALL_START}"

    def read(self, frame: Frame) -> Reader[None]:
        return read_sequence(frame, _CALL, _read_call)

    def render(self, calls: list[Call]) -> str:
        for key in (key for call in calls for key in call.arguments):
            if not re.fullmatch(_KEY, key):
                raise ValueError(f"{key!r} cannot be a Python keyword argument")
        texts = [f"{call.name}{self.suffix}({_keywords(call.arguments)})" for call in calls]
        return self.separator.join(texts) if self.separator else f"[{', '.join(texts)}]"


def _read_call(frame: Frame) -> Reader[None]:
    buffer, attempt = frame.buffer, frame.begin()
    if head := (yield from buffer.take(_HEAD)):
        name = head[2]
        attempt.name = name if frame.offers(name) else name.removeprefix("default_api.").removesuffix(".call")
        frame.show(attempt)
        yield from _read_keywords(frame, attempt)
        if head[1]:
            yield from buffer.take(_CLOSING)
    else:
        attempt.fail("it is not a Python call")
        yield from read_value(frame, attempt)
    attempt.end = buffer.at


def _read_keywords(frame: Frame, attempt: Attempt) -> Reader[None]:
    buffer, separated = frame.buffer, True
    attempt.arguments = {}
    while (char := (yield from next_token(buffer, attempt))) != ")":
        if char == "," and not separated:
            buffer.pos += 1
            separated = True
        elif (yield from frame.at_edge(char)) or char == "]":
            attempt.repair("missing_closer")
            if char != "]" and not (yield from frame.is_closing()):
                attempt.cut()
            return frame.hide()
        elif keyword := (yield from buffer.take(_KEYWORD)):
            if not separated:
                attempt.repair("missing_comma")
            attempt.put(attempt.arguments, keyword[1], (yield from read_value(frame, attempt, python=True)))
            separated = False
        else:
            attempt.fail("its arguments are not all of the form name=literal")
            if not (yield from skip_rest(frame, 1)):
                attempt.cut()
            return frame.hide()
    frame.hide()
    buffer.pos += 1
    return None


def _keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{key}={_literal(value)}" for key, value in arguments.items())


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
