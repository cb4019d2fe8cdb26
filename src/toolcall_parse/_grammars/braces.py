"""Gemma's braces: bare keys, and raw strings between two delimiters: `{k:<|"|>v<|"|>,n:2}`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from .._text.buffer import Reader
from .._text.patterns import GAP, Pattern
from .base import MAX_DEPTH, Attempt, Call, Frame, Grammar, NotACall, Untyped, absent_parameters
from .extent import LONG_VALUE, passes_limit
from .strings import DELIMITER, read_delimited, read_string
from .values import NOTHING, literal

_QUOTE = rf"""(?:{DELIMITER.source}|["'])?"""
_KEY_TEXT = r"""[^\s:=,{}\[\]()<>"'][^\n:=,{}\[\]()<>"']{0,127}"""
_KEY = Pattern(rf"{_QUOTE}({_KEY_TEXT}){_QUOTE}{GAP}[:=]")
_CLOSER_OF = {"{": "}", "(": ")", "[": "]"}
# A bare word in an object runs on through commas, up to one that a key follows.
_NEXT_KEY = rf",{GAP}(?:{_QUOTE}[\w-]{{1,128}}{_QUOTE}[:=]|[}})])"
_BARE_ENDS = {
    "}": Pattern(rf"[}}<]|{_NEXT_KEY}", first="},<"),
    ")": Pattern(rf"[)<]|{_NEXT_KEY}", first="),<"),
    "]": Pattern(r"[\]},<]", first="]},<"),
}
_LITERAL = Pattern(rf"(?:true|false|null|-?\d[\d.eE+-]{{0,64}})(?={GAP},{GAP}{_KEY_TEXT}:)")
_MEMBER = re.compile(r"[\w-]+:(?!//)")
_ANGLE = Pattern("<", first="<")


class _Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Braces(Grammar):
    kind = "Gemma braces"

    delimiter: str

    @property
    def start(self) -> str:
        return r"[{(]" if self.delimiter else r"\{"

    def read(self, frame: Frame) -> Reader[None]:
        attempt = frame.attempts[-1]
        attempt.untyped = True
        if frame.buffer.text[frame.buffer.pos] == "(":
            attempt.repair("round_brackets")
        frame.show(attempt)
        try:
            attempt.arguments = yield from _read_container(frame, attempt, 1)
        except _Unreadable:
            if not attempt.fault and not frame.explicit:
                raise NotACall from None
            attempt.fail("its arguments are not all of the form key:value")
            yield from _skip_to_edge(frame, attempt)
        frame.hide()

    def render(self, calls: list[Call]) -> str:
        return self._write(calls[0].arguments)

    def _write(self, value: Any) -> str:
        if isinstance(value, dict):
            for key in value:
                if not re.fullmatch(_KEY_TEXT if self.delimiter else r"[\w-]+", key, re.ASCII) or key != key.strip():
                    raise ValueError(f"{key!r} cannot be a bare key")
            return f"{{{','.join(f'{key}:{self._write(item)}' for key, item in value.items())}}}"
        if isinstance(value, list):
            return f"[{','.join(map(self._write, value))}]"
        if not isinstance(value, str):
            return json.dumps(value)
        if self.delimiter and self.delimiter in value + self.delimiter[:-1]:
            raise ValueError("a string cannot hold its own delimiter")
        if not self.delimiter and (not value or value != value.strip() or re.search(r"""[,{}\[\]<]|^["']""", value)):
            raise ValueError("a string without delimiters cannot be empty or hold brackets, commas or outer spaces")
        return f"{self.delimiter}{value}{self.delimiter}"


def _read_container(frame: Frame, attempt: Attempt, depth: int) -> Reader[Any]:
    buffer = frame.buffer
    closer = _CLOSER_OF[buffer.text[buffer.pos]]
    buffer.pos += 1
    if depth > MAX_DEPTH:
        attempt.fail_too_deep()
        raise _Unreadable
    members: dict[str, Any] = {}
    items: list[Any] = []
    separated = True
    while (char := (yield from buffer.peek())) != closer:
        attempt.pieces += 1
        if attempt.pieces == LONG_VALUE and (yield from passes_limit(buffer, attempt, depth)):
            raise _Unreadable
        if char == "," and not separated:
            buffer.pos += 1
            separated = True
            continue
        if char == "<" and buffer.ends_within(DELIMITER):  # not the start of the closer, though it looks like it
            attempt.cut()
            raise _Unreadable
        if (yield from frame.at_edge(char)) or (char == "}" and closer == "]"):
            attempt.repair("missing_closer")
            if char != "}" and not (yield from frame.is_closing()):
                attempt.cut()
            elif not items:
                attempt.fail("a value is missing at its end")
            break
        if not separated:
            attempt.repair("missing_comma")
        key = None if closer == "]" else (yield from buffer.take(_KEY))
        if not key and closer != "]":
            if buffer.ends_within(_KEY):
                attempt.cut()
            raise _Unreadable
        if key and depth == 1 and items and _may_run_on(items[-1], key[1], frame.parameters(attempt.name)):
            attempt.fail("a string without delimiters can be read in two ways")
        items.append((yield from _read_item(frame, attempt, closer, depth)))
        if key:
            attempt.put(members, key[1].strip(), items[-1])
        separated = False
    else:
        buffer.pos += 1
    return items if closer == "]" else members


def _may_run_on(previous: Any, key: str, declared: Any) -> bool:
    """Whether what looks like the next key could as well be more of the bare text before it."""
    is_text = isinstance(previous, Untyped) and literal(previous.text, python=True) is NOTHING
    return is_text and bool(declared) and key.strip() not in declared


def _read_item(frame: Frame, attempt: Attempt, closer: str, depth: int) -> Reader[Any]:
    buffer = frame.buffer
    char = yield from buffer.peek()
    if char in ("{", "["):
        return (yield from _read_container(frame, attempt, depth + 1))
    if char in ('"', "'"):
        attempt.repair("plain_quotes")
        return (yield from read_string(buffer, attempt, python=char == "'"))
    if char == "<" and (text := (yield from read_delimited(buffer))) is not None:
        return text
    if frame.explicit and (word := (yield from buffer.take(_LITERAL))):
        return Untyped(word[0], is_json=True)
    start = buffer.at
    while (end := (yield from buffer.find(_BARE_ENDS[closer]))) and end[0] == "<":
        if (yield from buffer.match(DELIMITER)) or buffer.ends_within(DELIMITER):
            raise _Unreadable
        if (yield from frame.at_edge("<")):
            break
        buffer.pos += 1
    text = buffer.slice(start, buffer.at).strip()
    if not text and (frame.explicit or closer == "]"):
        raise _Unreadable
    if "{" in text or (closer == ")" and "(" in text) or _holds_key(text, closer, frame, attempt):
        attempt.fail("a string without delimiters can be read in two ways")
    return Untyped(text, is_json=frame.explicit)


def _holds_key(text: str, closer: str, frame: Frame, attempt: Attempt) -> bool:
    """Whether a bare string has swallowed a member, as `dry_run:true` has in a list that lacks its bracket."""
    if closer == "]" and frame.explicit and _MEMBER.match(text):
        return True
    return any(f"{key}:" in text for key in absent_parameters(frame, attempt) if closer == "]" or frame.explicit)


def _skip_to_edge(frame: Frame, attempt: Attempt) -> Reader[None]:
    buffer = frame.buffer
    while (yield from buffer.find(_ANGLE)) and not (yield from frame.at_edge("<")):
        if (yield from read_delimited(buffer)) is None:
            buffer.pos += 1
    if buffer.ends_within(DELIMITER) or not (yield from frame.is_closing()):
        buffer.pos = len(buffer.text) if buffer.ends_within(DELIMITER) else buffer.pos
        attempt.cut()
