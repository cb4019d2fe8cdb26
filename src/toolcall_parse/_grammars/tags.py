"""Tagged keys and values: `<parameter=k>v</parameter>`.

It is not XML: values are raw text, and only the schema gives them a type. `tag_values.py` finds where each one ends.
"""

from __future__ import annotations

import html
import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from .._text.buffer import Reader
from .._text.patterns import BLANKS, GAP, NEVER, Pattern, compiled, literally
from .._text.templates import fill
from .base import CallMarkers, CallToRender, Context, Grammar, NotACall
from .builder import MAX_DEPTH, Spelling, Untyped, WellFormedBody, before_blanks, excerpt, verbatim
from .markup import LEADING_NEWLINE, Markup, TagSyntax
from .tag_values import ValueEnd, ValueText, call_ends_here, has_slip, skip_blanks, value_stops, without_padding

# Reads the tagged parameters of one call.

_CDATA_START = literally("<![CDATA[")
_CDATA = Spelling(verbatim, is_untyped=True)
_PUNCTUATION = "{}[]()/\\:,. "
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")


def _without_entities(text: str) -> str:
    """A bare `&` or `<` shows that the text was not escaped, as in `test -f a && echo '&amp;'`."""
    is_escaped = "<" not in text and "&" not in _ENTITY.sub("", text)
    return html.unescape(text) if is_escaped else text


class _BeforeEntities:
    """Only the whole value shows what an entity means, so a preview stops at the first."""

    _has_stopped = False

    def __call__(self, text: str) -> tuple[str, str]:
        if self._has_stopped:
            return "", ""
        plain, ampersand, _ = text.partition("&")
        self._has_stopped = bool(ampersand)
        return before_blanks(plain)


@lru_cache(maxsize=64)
def cdata_end(syntax: TagSyntax) -> Pattern:
    return Pattern(rf"\]\]>{GAP}{syntax.any_closer.source}", ["]]>"])


class TagReader:
    def __init__(self, syntax: TagSyntax, context: Context) -> None:
        self._syntax = syntax
        self._context = context
        self._buffer = context.buffer
        self._call = context.calls[-1]
        self._declared = context.parameters(self._call.name)

    def read(self) -> Reader[None]:
        context, call = self._context, self._call
        context.begin_arguments(call)
        call.begin_members(is_untyped=True)
        while not call.fault:
            opening = yield from self._take_opener()
            if not opening:
                break
            key = self._syntax.key_of(opening)
            is_first_sign = not (context.is_enclosed or call.arguments)
            if is_first_sign and self._declared and key not in self._declared:
                raise NotACall
            if self._syntax.needs_declared and key not in (self._declared or ()):
                call.fail(f"the tag {excerpt(key)} is not one of its parameters")
                break
            call.key(key)
            call.value((yield from self._read_value(opening, 1)))
        context.end_arguments(call)
        yield from self._reach_call_end()
        if not call.fault:
            self._check_nothing_swallowed()

    def _reach_call_end(self) -> Reader[None]:
        context, buffer, call = self._context, self._buffer, self._call
        if buffer.match_now(context.markers.call_end.exact):
            return
        if not call.fault and not (yield from call_ends_here(context, self._syntax)):
            is_closed = not self._syntax.nests and (yield from buffer.match(context.any_closer))
            if not is_closed:
                call.fail("other text stands between its parameters")
        if not call.fault and not self._syntax.key_is_tag and (yield from buffer.match(context.markers.call_start)):
            call.repair("missing_closer")
        if call.fault == "malformed" and not (yield from buffer.find(context.markers.call_end)):
            call.cut()

    def _take_opener(self) -> Reader[re.Match[str] | None]:
        usual, *broken = self._syntax.openers
        yield from skip_blanks(self._buffer)
        opening = yield from self._buffer.take(usual, by_words=True)
        if opening or not broken:
            return opening
        opening = yield from self._buffer.take(broken[0])
        if opening:
            self._call.repair("broken_tag")
            # Without its tag's end, the key may have run into the value, or the value's indentation into the gap.
            is_unknown = self._declared and self._syntax.key_of(opening) not in self._declared
            if is_unknown or opening[0].endswith((" ", "\t")):
                self._call.fail("a broken tag can be read in two ways")
        return opening

    def _read_value(self, opening: re.Match[str], depth: int) -> Reader[Any]:
        syntax, buffer, call = self._syntax, self._buffer, self._call
        start = buffer.at
        if syntax.nests:
            yield from buffer.peek()
            if (yield from buffer.match(syntax.openers[0])):
                return (yield from self._read_elements(opening["key"], depth + 1))
            buffer.seek(start)
        if syntax.cdata and (yield from buffer.take(_CDATA_START)):
            return (yield from self._read_cdata())

        kind = syntax.typed("", opening)
        is_json = isinstance(kind, Untyped) and kind.is_json
        decode = _BeforeEntities() if syntax.has_entities else before_blanks
        spelling = Spelling(decode, syntax.padding_before, isinstance(kind, Untyped), is_json)
        search = ValueEnd(self._context, call, syntax, opening["key"])
        end, is_closed = yield from search.find(spelling if depth == 1 else None)
        key = syntax.key_of(opening)
        value = ValueText(syntax, self._context.markers.markup, call, key, self._tag_names(key))
        has_whole_opener = opening.re is syntax.openers[0].exact
        text = value.read(buffer.slice(start, end), has_whole_opener, is_closed)
        return syntax.typed(_without_entities(text) if syntax.has_entities else text, opening)

    def _read_cdata(self) -> Reader[Untyped]:
        buffer = self._buffer
        start = buffer.at
        flow = self._call.preview.text(buffer, _CDATA)
        closer = yield from buffer.find(cdata_end(self._syntax), on_wait=flow.advance)
        text = buffer.slice(start, buffer.at)
        if closer:
            buffer.skip(len(closer[0]))
        else:
            self._call.cut()
        return Untyped(text)

    def _read_elements(self, name: str, depth: int) -> Reader[Any]:
        """An object or a list that is written as elements."""
        buffer, call = self._buffer, self._call
        if depth > MAX_DEPTH:
            call.fail_too_deep()
        pairs = []
        while not call.fault:
            opening = yield from self._take_opener()
            if not opening:
                break
            pairs.append((self._syntax.key_of(opening), (yield from self._read_value(opening, depth))))
        if call.fault or (yield from buffer.match(self._context.markers.call_end)):
            call.repair("missing_closer")
        else:
            closer = yield from buffer.take(self._syntax.named_closer)
            if not closer or closer["key"] != name:
                call.fail("an element is not closed")
        if all(key == "item" for key, _ in pairs):
            return [value for _, value in pairs]
        members: dict[str, Any] = {}
        for key, value in pairs:
            call.put(members, key, value)
        return members

    def _check_nothing_swallowed(self) -> None:
        """A parameter that the call lacks, but whose tag shows in another value or key, may be a lost argument."""
        lacking = self._call.lacking(self._declared)
        could_be_any = self._declared is None and not self._syntax.key_is_tag
        markup = self._context.markers.markup
        for key, value in (self._call.arguments or {}).items() if lacking or could_be_any else ():
            text = value.text if isinstance(value, Untyped) else value
            lost = None
            if key.strip(_PUNCTUATION) in lacking:
                lost = key.strip(_PUNCTUATION)
            elif isinstance(text, str) and markup.may_be_in(text):
                lost = markup.swallowed(text, key, None if could_be_any else lacking, self._tag_names(key))
            if lost:
                self._call.fail(f"the tags around {excerpt(lost)} can be read in two ways")

    def _tag_names(self, key: str) -> list[str]:
        """The tags that are markers because they are named after the tool, which comes first, or a key."""
        if not self._syntax.key_is_tag or self._syntax.nests:
            return []
        return [self._call.name or "", key, *sorted(self._declared or ())]


# The grammar

_TYPE_NAMES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}


@dataclass(frozen=True, eq=False)
class Tags(TagSyntax, Grammar):
    kind = "tagged values"

    @property
    def start(self) -> str:
        line_end = r"[ \t]{0,64}\r?\n" if self.newlines == "padding" else ""
        return rf"(?:\\n)?{self.any_opener.source}{line_end}"

    def read(self, context: Context) -> Reader[None]:
        return TagReader(self, context).read()

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        start = end = opening.start("body")
        plain_parameter = _plain_parameter(self, markers)
        arguments: dict[str, Any] = {}
        while True:
            parameter = plain_parameter.match(opening.string, end)
            if not parameter:
                return [(opening["name"], arguments, None, True, start, end)], end
            key = self.key_of(parameter)
            if key in arguments:
                return None
            arguments[key] = self.typed(without_padding(self, parameter["value"]), parameter)
            end = parameter.end()

    def render(self, calls: list[CallToRender]) -> str:
        texts = [value for value in calls[0].arguments.values() if isinstance(value, str)]
        if self.newlines == "padding if both" and any(map(LEADING_NEWLINE.match, texts)):
            # One padded value makes the call look like Qwen's, where each value's last line break is padding.
            return replace(self, newlines="padding").render(calls)
        return "".join(self._element(key, value) + self.after for key, value in calls[0].arguments.items())

    def check_values(self, markup: Markup, calls: list[CallToRender]) -> None:
        """Raise `ValueError` for a value that would be read as a slip."""
        for value in (value for call in calls for value in call.arguments.values()):
            text = json.dumps(value, ensure_ascii=False) if self.nests else self._content(value)
            is_raw = not (self.cdata and text.startswith("<![CDATA["))
            if is_raw and has_slip(self, markup, text):
                raise ValueError("a value cannot have an unpaired marker at its edge, or next to another")

    def _element(self, key: str, value: Any) -> str:
        written = key.replace("&", "&amp;") if self.escapes_keys else key
        is_text = isinstance(value, str)
        stated = self.types[not is_text] if self.types else _TYPE_NAMES.get(type(value), "number")
        opener = fill(self.opener, key=written, tag=written, type=stated)
        opening = self.openers[0].exact.fullmatch(opener)
        if not opening or self.key_of(opening) != key:
            raise ValueError(f"{key!r} cannot be written in a tag")
        return opener + self._content(value) + fill(self.closer, tag=written)

    def _content(self, value: Any) -> str:
        if self.nests and value and isinstance(value, dict | list):
            return self._nested_elements(value)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        needs_cdata = self.cdata and isinstance(value, str) and re.search("[<&\n]", text)
        if needs_cdata and not cdata_end(self).exact.search(text):
            return f"<![CDATA[{text}]]>"
        if self._would_end_early(text):
            raise ValueError("a value cannot hold tags that would end it or begin another")
        if self.padding:
            return text.join(self.padding)
        if self.newlines == "padding":
            return f"\n{text}\n"
        return text

    def _nested_elements(self, value: dict[str, Any] | list[Any]) -> str:
        if isinstance(value, list):
            return "".join(self._element("item", item) for item in value)
        if list(value) == ["item"]:
            raise ValueError('an object whose only key is "item" reads as a list')
        return "".join(self._element(key, item) for key, item in value.items())

    def _would_end_early(self, text: str) -> bool:
        if self.any_opener.exact.search(text) or (self.cdata and "]]>" in text and "<" in text):
            return True
        # A closer is harmless before words, but not before what could be the next tag.
        before_tag = "" if self.key_is_tag else r"(?:\s|\\n)*(?:[<\]/]|\Z)"
        return bool(re.search(self.any_closer.source + before_tag, text))


@lru_cache(maxsize=256)
def _plain_parameter(syntax: TagSyntax, markers: CallMarkers) -> re.Pattern[str]:
    """A whole parameter with nothing in its value that a marker could begin with."""
    if syntax.nests or syntax.key_is_tag:
        return compiled(NEVER)
    marker_starts = re.escape("".join({prefix[0] for prefix in value_stops(syntax, markers).prefixes}))
    if syntax.has_entities:
        marker_starts += "&"
    # The lookahead and its group keep the opener from being matched in a second way.
    opener = f"(?=(?P<opener>{syntax.openers[0].source}))(?P=opener)"
    cdata = "(?!.{0,16}CDATA)" if syntax.cdata else ""
    value = rf"(?!>){cdata}(?=(?P<value>[^{marker_starts}]*))(?P=value)(?<!\]\]>)"
    return compiled(f"{BLANKS}{opener}{value}{syntax.any_closer.source}")
