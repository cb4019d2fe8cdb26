"""Tagged keys and values: `<parameter=k>v</parameter>`. It is not XML: values are raw text."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from .._text.buffer import Reader
from .._text.patterns import GAP, Pattern, either
from .._text.templates import fill, pattern_of
from .base import MAX_DEPTH, Attempt, Call, Frame, Grammar, NotACall, Untyped, absent_parameters, excerpt
from .markup import Markup, stray_closing_tag, unpaired
from .value_end import ValueEnd, ValueMarkers, call_ends_here, skip_blanks

_CDATA = Pattern(re.escape("<![CDATA["))
_LEADING_NEWLINE = re.compile(r"[ \t]{0,64}(\r?\n)")
_DOUBLED_BRACKET = re.compile(r">\r?\n")
_SPECIAL_TOKEN = re.compile(r"<[|｜]\w")
_PUNCTUATION = "{}[]()/\\:,. "
_TAIL = 256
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

    @cached_property
    def _repeated_closers(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.markers.plain_closer}\s*)+\Z")

    @property
    def start(self) -> str:
        return rf"(?:\\n)?{self.markers.opener.source}" + (r"[ \t]{0,64}\r?\n" if self.newlines == "frame" else "")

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
        if not attempt.fault and not self.markers.key_is_tag and (yield from frame.buffer.match(frame.call_start())):
            attempt.repair("missing_closer")
        if attempt.fault == "malformed" and not (yield from frame.buffer.find(frame.call_end())):
            attempt.cut()
        if not attempt.fault:
            self._check_nothing_swallowed(frame, attempt)

    def render(self, calls: list[Call]) -> str:
        return "".join(self._element(key, value) + self.after for key, value in calls[0].arguments.items())

    def check_values(self, markup: Markup, calls: list[Call]) -> None:
        """Raise `ValueError` for a value that would be read as a slip."""
        for value in (value for call in calls for value in call.arguments.values()):
            content = value if self.nests else self._content(value)
            is_raw = not (self.cdata and content.startswith("<![CDATA["))
            if is_raw and self.has_slip(markup, content if isinstance(content, str) else json.dumps(content)):
                raise ValueError("a value cannot have an unpaired marker at its edge, or next to another")

    def _take_opener(self, frame: Frame, attempt: Attempt) -> Reader[re.Match[str] | None]:
        buffer, (usual, *broken) = frame.buffer, self.markers.openers
        if (yield from buffer.peek()) == "\\":
            yield from skip_blanks(buffer)
        if (opening := (yield from buffer.take(usual))) or not broken:
            return opening
        if opening := (yield from buffer.take(broken[0])):
            attempt.repair("broken_tag")
            declared = frame.parameters(attempt.name)
            # Without its tag's end, the key may have run into the value, or the value's indentation into the gap.
            if (declared and self._key_of(opening) not in declared) or opening[0].endswith((" ", "\t")):
                attempt.fail("a broken tag can be read in two ways")
        return opening

    def _key_of(self, opening: re.Match[str]) -> str:
        key = opening["key"].strip()
        return key.replace("&quot;", '"').replace("&amp;", "&") if self.escapes_keys else key

    def _read_value(self, frame: Frame, attempt: Attempt, opening: re.Match[str], depth: int) -> Reader[Any]:
        buffer, start = frame.buffer, frame.buffer.at
        if self.nests:
            yield from buffer.peek()
            if (yield from buffer.match(self.markers.openers[0])):
                return (yield from self._read_elements(frame, attempt, opening["key"], depth + 1))
            buffer.seek(start)
        if self.cdata and (yield from buffer.take(_CDATA)):
            start = buffer.at
            end = yield from buffer.find(self._cdata_end)
            text = buffer.slice(start, buffer.at)
            buffer.pos = end.end() if end else buffer.pos
            return Untyped(text)

        end_at, closed = yield from ValueEnd(frame, attempt, self.markers, opening["key"]).find(nested=depth > 1)
        text = self._account_for(frame, attempt, buffer.slice(start, end_at), opening, closed)
        stated = opening.groupdict().get("type")
        if stated == (self.types[0] if self.types else "string"):
            return text
        return Untyped(text, is_json=stated is not None)

    def _account_for(self, frame: Frame, attempt: Attempt, text: str, opening: re.Match[str], closed: bool) -> str:
        """The value in `text`, which is all that stands between its tags. Any other markup there fails the call."""
        key, markup = self._key_of(opening), frame.markup()
        names = self._names(frame, attempt, key)
        is_mended = not closed or opening.re is not self.markers.openers[0].exact
        if not closed and not text.strip():
            attempt.fail(f"the value of {excerpt(key)} is missing")
        if not closed and (tag := stray_closing_tag(text)):
            if not re.search(f"param|arg|value|{re.escape(key)}", tag[1]):
                attempt.fail(f"{excerpt(tag[0].strip())} may or may not be part of a value")
            text, closed = text[: tag.start()], True
        if "<" in text and not is_mended:
            text = self._without_repeats(attempt, text, key)
        # With one of its own tags missing, any marker in the value may be what is left of that tag.
        has_remains = is_mended and "<" in text and unpaired(markup.markers(text, [key])) + markup.markers(text, names)
        if has_remains or (not closed and _SPECIAL_TOKEN.search(text)) or self.has_slip(markup, text, names):
            attempt.fail(f"the tags around {excerpt(key)} can be read in two ways")
        return self._between_newlines(attempt, text, closed)

    def _without_repeats(self, attempt: Attempt, text: str, key: str) -> str:
        """Drop the value's own opener or closer where it was written twice."""
        again = self.markers.openers[0].exact.match(text, len(text) - len(text.lstrip()))
        if again and self._key_of(again) == key and not self.markers.closer.exact.search(text):
            attempt.repair("broken_tag")
            text = text[again.end() :]
        closers = self._repeated_closers.search(text, max(len(text) - _TAIL, 0))
        if not closers or (self.markers.key_is_tag and closers[0].split() != [f"</{key}>"] * closers[0].count("<")):
            return text
        rest = text[: closers.start()]
        # After a word and a space, after another tag, or alone, the closer may as well be the value's last word.
        is_doubtful = not rest.strip() or re.search(r"\S[ \t]+\Z|>\s*\Z", rest[-_TAIL:])
        if is_doubtful or self.markers.opener.exact.search(rest) or _has_opener_of(closers[0], rest):
            return text
        attempt.repair("extra_closer")
        return rest

    def _between_newlines(self, attempt: Attempt, text: str, closed: bool) -> str:
        if closed and self.newlines == "data":
            return text
        leading = _LEADING_NEWLINE.match(text)
        newline = leading[1] if leading else "\n"
        trailing = text.endswith(newline)
        framed = self.newlines == "frame" or (self.newlines == "frame if both" and leading and trailing)
        start = leading.end() if leading and framed else 0
        end = len(text) - len(newline) if trailing and (framed or not closed) else len(text)
        value = text[start:end]
        if not closed and trailing and _has_doubtful_end(value, framed=bool(leading and framed)):
            attempt.fail("a value lacks its closing tag, so its last line break can be read in two ways")
        return value

    def _read_elements(self, frame: Frame, attempt: Attempt, name: str, depth: int) -> Reader[Any]:
        if depth > MAX_DEPTH:
            attempt.fail_too_deep()
        pairs = []
        while not attempt.fault and (opening := (yield from self._take_opener(frame, attempt))):
            pairs.append((self._key_of(opening), (yield from self._read_value(frame, attempt, opening, depth))))
        is_open = not attempt.fault and not (yield from frame.buffer.match(frame.call_end()))
        closer = is_open and (yield from frame.buffer.take(self.markers.closer))
        if is_open and not (closer and closer["key"] == name):
            attempt.fail("an element is not closed")
        elif not is_open:
            attempt.repair("missing_closer")
        if all(key == "item" for key, _ in pairs):
            return [value for _, value in pairs]
        members: dict[str, Any] = {}
        for key, value in pairs:
            attempt.put(members, key, value)
        return members

    def _check_nothing_swallowed(self, frame: Frame, attempt: Attempt) -> None:
        """A parameter that is absent, but whose tag shows in another value or key, may be a lost argument."""
        absent = absent_parameters(frame, attempt)
        is_unknown = frame.parameters(attempt.name) is None and not self.markers.key_is_tag
        for key, value in (attempt.arguments or {}).items() if absent or is_unknown else ():
            text = value.text if isinstance(value, Untyped) else value
            lost = key.strip(_PUNCTUATION) if key.strip(_PUNCTUATION) in absent else None
            if isinstance(text, str) and "<" in text and not lost:
                lost = frame.markup().swallowed(
                    text, key, None if is_unknown else absent, self._names(frame, attempt, key)
                )
            if lost:
                attempt.fail(f"the tags around {excerpt(lost)} can be read in two ways")

    def _names(self, frame: Frame, attempt: Attempt, key: str) -> list[str]:
        """The tags that are markers because they are named after the tool, which comes first, or a key."""
        if not self.markers.key_is_tag or self.nests:
            return []
        return [attempt.name or "", key, *sorted(frame.parameters(attempt.name) or ())]

    def has_slip(self, markup: Markup, text: str, names: Collection[str] = ()) -> bool:
        """Whether markup stands in a value where it cannot be data."""
        if self.nests:  # the token before each of its tags is never text
            return self.closer.partition("</")[0] in text
        if self.newlines != "data" and _DOUBLED_BRACKET.match(text):
            return True
        if self.cdata and "CDATA" in text and (text.rstrip().endswith("]]>") or "CDATA" in text[:16]):
            return True
        return "<" in text and markup.has_slip(text, names)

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
        if self.newlines == "frame" or (self.newlines == "frame if both" and _LEADING_NEWLINE.match(text)):
            return f"\n{text}\n"
        return text


def _has_opener_of(closer: str, text: str) -> bool:
    """Whether `<parameter>` in the text pairs up with this `</parameter>`, though it opens no parameter."""
    return closer.strip().replace("</", "<").removesuffix(">") in text


def _has_doubtful_end(value: str, *, framed: bool) -> bool:
    """Whether the line break before a missing closer may be the value's own, or the value's last one the frame's."""
    if value.lstrip()[:1] in ("{", "[") and value.rstrip()[-1:] in ("}", "]"):
        return False
    if framed:
        return value.endswith("\n") and "\n" not in value.rstrip()
    return "\n" in value
