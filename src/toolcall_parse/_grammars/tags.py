"""Tagged keys and values: `<parameter=k>v</parameter>`. It is not XML: values are raw text."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from .._text.buffer import Reader
from .._text.patterns import GAP, NEVER, Pattern, either
from .._text.templates import fill, pattern_of
from .base import MAX_DEPTH, Attempt, Call, Frame, Grammar, NotACall, Untyped, absent_parameters, excerpt
from .value_end import ValueEnd, ValueMarkers, call_ends_here, skip_blanks

_CDATA = Pattern(re.escape("<![CDATA["))
_TYPE_NAMES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}


@dataclass(frozen=True)
class Tags(Grammar):
    kind = "tagged values"

    opener: str
    closer: str
    newlines: Literal["data", "frame", "frame if both"] = "data"
    """What a newline at the edge of a value is."""
    after: str = "\n"
    """What is rendered after each value's closer."""
    broken_opener: str | None = None
    types: tuple[str, str] | None = None
    """How the opener's `{type}` spells a string and anything else, if not by JSON's type names."""
    cdata: bool = False
    nests: bool = False
    escapes_keys: bool = False

    @cached_property
    def markers(self) -> ValueMarkers:
        openers = [self.opener, *filter(None, [self.broken_opener])]
        return ValueMarkers(
            openers=[Pattern(pattern_of(opener, capture=True)) for opener in openers],
            opener=Pattern(either(map(pattern_of, openers))),
            closer=Pattern(pattern_of(self.closer, capture=True)),
            plain_closer=pattern_of(self.closer),
            key_is_tag="{tag}" in self.closer,
        )

    @cached_property
    def _cdata_end(self) -> Pattern:
        return Pattern(rf"\]\]>{GAP}{self.markers.plain_closer}", first="]")

    @property
    def start(self) -> str:
        return rf"(?:\\n)?{self.markers.opener.source}" + (r"\r?\n" if self.newlines == "frame" else "")

    def read(self, frame: Frame) -> Reader[None]:
        attempt = frame.attempts[-1]
        attempt.arguments, attempt.untyped = {}, True
        frame.show(attempt)
        while not attempt.fault and (opening := (yield from self._take_opener(frame, attempt))):
            key = self._key_of(opening)
            declared = frame.parameters(attempt.name)
            if not (frame.is_enclosed or attempt.arguments) and declared and key not in declared:
                raise NotACall
            attempt.put(attempt.arguments, key, (yield from self._read_value(frame, attempt, opening, 1)))
        frame.hide()
        ends = attempt.fault or (yield from call_ends_here(frame, self.markers))
        if not ends and (self.nests or not (yield from frame.buffer.match(frame.other_closers()))):
            attempt.fail("other text stands between its parameters")
        if attempt.fault == "malformed" and not (yield from frame.buffer.find(frame.call_end())):
            attempt.cut()
        if attempt.holds_tags and not attempt.fault:
            self._check_nothing_swallowed(frame, attempt)

    def render(self, calls: list[Call]) -> str:
        return "".join(self._element(key, value) + self.after for key, value in calls[0].arguments.items())

    def _take_opener(self, frame: Frame, attempt: Attempt) -> Reader[re.Match[str] | None]:
        buffer, (usual, *broken) = frame.buffer, self.markers.openers
        if (yield from buffer.peek()) == "\\":
            yield from skip_blanks(buffer)
        if (opening := (yield from buffer.take(usual))) or not broken:
            return opening
        if opening := (yield from buffer.take(broken[0])):
            attempt.repair("broken_tag")
        return opening

    def _key_of(self, opening: re.Match[str]) -> str:
        key = opening["key"].strip()
        return key.replace("&quot;", '"').replace("&amp;", "&") if self.escapes_keys else key

    def _read_value(self, frame: Frame, attempt: Attempt, opening: re.Match[str], depth: int) -> Reader[Any]:
        buffer, start = frame.buffer, frame.buffer.at
        if self.nests:
            yield from buffer.peek()
            if (yield from buffer.match(self.markers.openers[0])):
                return (yield from self._read_elements(frame, attempt, depth + 1))
            buffer.seek(start)
        if self.cdata and (yield from buffer.take(_CDATA)):
            start = buffer.at
            end = yield from buffer.find(self._cdata_end)
            text = buffer.slice(start, buffer.at)
            buffer.pos = end.end() if end else buffer.pos
            return Untyped(text)

        end_at, closed = yield from ValueEnd(frame, attempt, self.markers, opening["key"]).find(nested=depth > 1)
        text = self._between_newlines(frame, start, end_at, closed)
        stated = opening.groupdict().get("type")
        if stated == (self.types[0] if self.types else "string"):
            return text
        return Untyped(text, is_json=stated is not None)

    def _between_newlines(self, frame: Frame, start: int, end: int, closed: bool) -> str:
        """Slice once: a value may be megabytes long."""
        piece = frame.buffer.slice
        if closed and self.newlines == "data":
            return piece(start, end)
        newline = "\r\n" if piece(start, start + 2) == "\r\n" else "\n"
        size = len(newline)
        leading = end - start >= size and piece(start, start + size) == newline
        trailing = end - start >= size and piece(end - size, end) == newline
        framed = self.newlines == "frame" or (self.newlines == "frame if both" and leading and trailing)
        if trailing and (framed or not closed):
            end -= size
        return piece(min(start + size, end) if framed and leading else start, end)

    def _read_elements(self, frame: Frame, attempt: Attempt, depth: int) -> Reader[Any]:
        if depth > MAX_DEPTH:
            attempt.fail_too_deep()
        pairs = []
        while not attempt.fault and (opening := (yield from self._take_opener(frame, attempt))):
            pairs.append((self._key_of(opening), (yield from self._read_value(frame, attempt, opening, depth))))
        is_open = not attempt.fault and not (yield from frame.buffer.match(frame.call_end()))
        if is_open and not (yield from frame.buffer.take(self.markers.closer)):
            attempt.fail("an element is not closed")
        if all(key == "item" for key, _ in pairs):
            return [value for _, value in pairs]
        members: dict[str, Any] = {}
        for key, value in pairs:
            attempt.put(members, key, value)
        return members

    def _check_nothing_swallowed(self, frame: Frame, attempt: Attempt) -> None:
        """A parameter that is absent, but whose tag shows inside another value, may be a lost argument."""
        arguments = attempt.arguments or {}
        absent = either(map(re.escape, absent_parameters(frame, attempt)))
        after_closer = rf"""{self.markers.plain_closer}.{{0,48}}?(?<![\w-])(?P<key>{absent})["']?(?:[<>]| \w+=)"""
        glued = rf"(?<![ `\"']){pattern_of(self.opener.replace('{key}', '{tag}'), capture=True)}"
        for value in arguments.values():
            text = value.text if isinstance(value, Untyped) else value
            for pattern in (after_closer, NEVER if self.markers.key_is_tag else glued) if isinstance(text, str) else ():
                for match in re.finditer(pattern, text, re.DOTALL):
                    if re.fullmatch(absent, match["key"]):
                        attempt.fail(f"the tags around {excerpt(match['key'])} can be read in two ways")

    def _element(self, key: str, value: Any) -> str:
        written = key.replace("&", "&amp;") if self.escapes_keys else key
        is_text = isinstance(value, str)
        stated = self.types[not is_text] if self.types else _TYPE_NAMES.get(type(value), "number")
        opener = fill(self.opener, key=written, tag=written, type=stated)
        opening = self.markers.openers[0].exact.fullmatch(opener)
        if not opening or self._key_of(opening) != key:
            raise ValueError(f"{key!r} cannot be written in a tag")
        return opener + self._content(value) + fill(self.closer, tag=written)

    def _content(self, value: Any) -> str:
        if self.nests and value and isinstance(value, dict | list):
            if isinstance(value, dict) and list(value) == ["item"]:
                raise ValueError('an object whose only key is "item" reads as a list')
            pairs = value.items() if isinstance(value, dict) else (("item", item) for item in value)
            return "".join(self._element(key, item) for key, item in pairs)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if (
            self.cdata
            and isinstance(value, str)
            and re.search("[<&\n]", text)
            and not self._cdata_end.exact.search(text)
        ):
            return f"<![CDATA[{text}]]>"
        if self.markers.is_ambiguous(text) or (self.cdata and "]]>" in text and "<" in text):
            raise ValueError("a value cannot hold tags that would end it or begin another")
        if self.newlines == "frame" or (self.newlines == "frame if both" and text.lstrip("\r")[:1] == "\n"):
            return f"\n{text}\n"
        return text
