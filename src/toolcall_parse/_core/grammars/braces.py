"""Gemma's braces: bare keys, and raw strings between two delimiters: `{k:<|"|>v<|"|>,n:2}`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ..buffer import Reader
from ..patterns import GAP, Pattern, literally
from . import CallToRender, Context, Grammar, NotACall
from .builder import MAX_DEPTH, CallBuilder, Notes, Spelling, Untyped, before_blanks
from .strings import DELIMITER, read_delimited, read_string, unescape
from .values import LONG_VALUE, NOTHING, literal, passes_limit

_QUOTE = rf"""(?:{DELIMITER.source}|["'])?"""
_KEY_TEXT = r"""[^\s:=,{}\[\]()<>"'][^\n:=,{}\[\]()<>"']{0,127}"""
_KEY = Pattern(rf"{_QUOTE}({_KEY_TEXT}){_QUOTE}{GAP}[:=]")
# Between a pair of delimiters or quotes, a key may hold what would end a bare one, as "fired:at" does.
_ENCLOSED_KEY = Pattern(
    rf"(?:(?P<delimiter>{DELIMITER.source})(?P<raw>(?:(?!{DELIMITER.source})[^\n]){{1,128}})(?P=delimiter)"
    r"""|"(?P<double>(?:[^"\\\n]|\\.){1,128})"|'(?P<single>(?:[^'\\\n]|\\.){1,128})')"""
    rf"{GAP}[:=]"
)
_CLOSER_OF = {"{": "}", "(": ")", "[": "]"}
# A bare word in an object runs on through commas, up to one that a key follows.
_NEXT_KEY = rf",{GAP}(?:{_QUOTE}[\w-]{{1,128}}{_QUOTE}[:=]|[}})])"
_BARE_ENDS = {
    "}": Pattern(rf"[}}<]|{_NEXT_KEY}", "},<"),
    ")": Pattern(rf"[)<]|{_NEXT_KEY}", "),<"),
    "]": literally(*"]},<"),
}
_LITERAL = Pattern(rf"(?:true|false|null|-?\d[\d.eE+-]{{0,64}})(?={GAP},{GAP}(?:{_KEY_TEXT}:|{_ENCLOSED_KEY.source}))")
_MEMBER = re.compile(r"[\w-]+:(?!//)")
_ANGLE = literally("<")
_BARE = Spelling(before_blanks, is_untyped=True)
_TWO_READINGS = "a string without delimiters can be read in two ways"


class _UnreadableError(Exception):
    pass


@dataclass(frozen=True)
class Braces(Grammar):
    kind = "Gemma braces"

    delimiter: str

    @property
    def start(self) -> str:
        return r"[{(]" if self.delimiter else r"\{"

    def read(self, context: Context) -> Reader[None]:
        return _BracesReader(context, context.calls[-1]).read()

    def render(self, calls: list[CallToRender]) -> str:
        return self._write(calls[0].arguments)

    def _write(self, value: Any) -> str:
        if isinstance(value, dict):
            for key in value:
                if not re.fullmatch(_KEY_TEXT if self.delimiter else r"[\w-]+", key, re.ASCII) or key != key.strip():
                    raise ValueError(f"{key!r} cannot be a bare key")
            return f"{{{','.join(f'{key}:{self._write(item)}' for key, item in value.items())}}}"
        if isinstance(value, list):
            return f"[{','.join(map(self._write, value))}]"
        return self._write_string(value) if isinstance(value, str) else json.dumps(value)

    def _write_string(self, text: str) -> str:
        if self.delimiter and self.delimiter in text + self.delimiter[:-1]:
            raise ValueError("a string cannot hold its own delimiter")
        if not self.delimiter and (not text or text != text.strip() or re.search(r"""[,{}\[\]<]|^["']""", text)):
            raise ValueError("a string without delimiters cannot be empty or hold brackets, commas or outer spaces")
        return f"{self.delimiter}{text}{self.delimiter}"


class _BracesReader:
    def __init__(self, context: Context, call: CallBuilder) -> None:
        self._context = context
        self._buffer = context.buffer
        self._call = call

    def read(self) -> Reader[None]:
        context, call = self._context, self._call
        call.is_untyped = True
        if self._buffer.char == "(":
            call.repair("round_brackets")
        context.begin_arguments(call)
        try:
            call.arguments = yield from self._read_container(1)
        except _UnreadableError:
            if not call.fault and not context.is_announced:
                raise NotACall from None
            call.fail("its arguments are not all of the form key:value")
            yield from self._skip_to_edge()
        context.end_arguments(call)

    def _read_container(self, depth: int) -> Reader[Any]:
        buffer, call = self._buffer, self._call
        closer = _CLOSER_OF[buffer.char]
        buffer.skip(1)
        if depth > MAX_DEPTH:
            call.fail_too_deep()
            raise _UnreadableError
        call.preview.open("[" if closer == "]" else "{")
        members: dict[str, Any] = {}
        items: list[Any] = []
        while (yield from self._reach_item(closer, depth, is_first=not items)):
            key = None if closer == "]" else (yield from self._read_key())
            if key is not None and depth == 1 and items and self._may_run_on(items[-1], key):
                call.fail(_TWO_READINGS)
            items.append((yield from self._read_item(closer, depth)))
            if key is not None:
                call.put(members, key, items[-1])
        if not call.fault:
            call.preview.close()
        return items if closer == "]" else members

    def _reach_item(self, closer: str, depth: int, *, is_first: bool) -> Reader[bool]:
        """Move to the next item, or else past the container's end."""
        context, buffer, call = self._context, self._buffer, self._call
        if call.count_piece() == LONG_VALUE and (yield from passes_limit(buffer, call, call.start, depth)):
            raise _UnreadableError
        char = yield from buffer.peek()
        is_separated = is_first or char == ","
        if char == "," and not is_first:
            buffer.skip(1)
            char = yield from buffer.peek()
        if char == closer:
            buffer.skip(1)
            return False
        if char == "<" and not (yield from buffer.match(DELIMITER)) and buffer.ends_within(DELIMITER):
            call.cut()  # it is not the start of the call's closer, though it looks like it
            raise _UnreadableError
        if (yield from context.at_edge(char)) or (char == "}" and closer == "]"):
            yield from self._end_without_closer(char, is_empty=is_first)
            return False
        if not is_separated:
            call.repair("missing_comma")
        return True

    def _end_without_closer(self, char: str, *, is_empty: bool) -> Reader[None]:
        self._call.repair("missing_closer")
        if char != "}" and not (yield from self._context.is_closing()):
            self._call.cut()
        elif is_empty:
            self._call.fail("a value is missing at its end")

    def _read_key(self) -> Reader[str]:
        key = yield from self._read_enclosed_key()
        if key is None:
            key = yield from self._read_bare_key()
        self._call.preview.key(key)
        return key

    def _read_enclosed_key(self) -> Reader[str | None]:
        if self._buffer.char not in ("<", '"', "'"):
            return None
        key = yield from self._buffer.take(_ENCLOSED_KEY)
        if not key:
            return None
        if key["raw"]:
            return key["raw"]
        return unescape(key["double"] or key["single"], self._call, python=bool(key["single"]))

    def _read_bare_key(self) -> Reader[str]:
        """It may have a quote or a delimiter on one side."""
        key = yield from self._buffer.take(_KEY)
        if not key:
            if self._buffer.ends_within(_KEY) or self._buffer.ends_within(_ENCLOSED_KEY):
                self._call.cut()
            raise _UnreadableError
        return key[1].strip()

    def _may_run_on(self, previous: Any, key: str) -> bool:
        """Whether what looks like the next key could as well be more of the bare text before it."""
        is_text = isinstance(previous, Untyped) and literal(previous.text, python=True) is NOTHING
        declared = self._context.parameters(self._call.name)
        return is_text and bool(declared) and key not in (declared or ())

    def _read_item(self, closer: str, depth: int) -> Reader[Any]:
        buffer, call = self._buffer, self._call
        char = yield from buffer.peek()
        if char in ("{", "["):
            return (yield from self._read_container(depth + 1))
        value: str | Untyped | None = None
        if char in ('"', "'"):
            call.repair("plain_quotes")
            value = yield from read_string(buffer, call, python=char == "'")
        elif char == "<":
            value = yield from read_delimited(buffer, call)
        if value is None:
            value = yield from self._read_bare(closer)
        if not buffer.is_spent:
            call.preview.value(value)
        return value

    def _read_bare(self, closer: str) -> Reader[Untyped]:
        context, buffer, call = self._context, self._buffer, self._call
        word = context.is_announced and (yield from buffer.take(_LITERAL))
        if word:
            return Untyped(word[0], is_json=True)
        start = buffer.at
        yield from self._pass_bare(closer)
        text = buffer.slice(start, buffer.at).strip()
        if not text and (context.is_announced or closer == "]"):
            raise _UnreadableError
        if "{" in text or (closer == ")" and "(" in text) or self._holds_member(text, in_list=closer == "]"):
            call.fail(_TWO_READINGS)
        return Untyped(text, is_json=context.is_announced)

    def _pass_bare(self, closer: str) -> Reader[None]:
        """A "<" in a bare word is part of it, as in `a<b`, unless it begins a marker."""
        buffer = self._buffer
        flow = self._call.preview.text(buffer, _BARE)
        while True:
            end = yield from buffer.find(_BARE_ENDS[closer], on_wait=flow.advance)
            if not end or end[0] != "<":
                return
            if (yield from buffer.match(DELIMITER)) or buffer.ends_within(DELIMITER):
                raise _UnreadableError
            if (yield from self._context.at_edge("<")):
                return
            buffer.skip(1)

    def _holds_member(self, text: str, *, in_list: bool) -> bool:
        """Whether a bare string has swallowed a member, as `dry_run:true` has in a list that lacks its bracket."""
        has_delimiters = self._context.is_announced
        if in_list and has_delimiters and _MEMBER.match(text):
            return True
        declared = self._context.parameters(self._call.name) or ()
        return (in_list or has_delimiters) and any(f"{key}:" in text for key in declared)

    def _skip_to_edge(self) -> Reader[None]:
        context, buffer = self._context, self._buffer
        while (yield from buffer.find(_ANGLE)) and not (yield from context.at_edge("<")):
            if (yield from read_delimited(buffer, Notes())) is None:
                buffer.skip(1)
        if buffer.ends_within(DELIMITER):
            buffer.skip_to_end()
            self._call.cut()
        elif not (yield from context.is_closing()):
            self._call.cut()
