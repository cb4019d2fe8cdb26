"""Reads the tagged parameters of one call."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from .._text.buffer import Reader
from .._text.patterns import GAP, Pattern, literally
from .base import Context, NotACall
from .notes import MAX_DEPTH, excerpt
from .preview import Spelling, before_blanks, verbatim
from .sink import Untyped
from .tag_syntax import TagSyntax
from .value_end import ValueEnd, call_ends_here, skip_blanks
from .value_text import ValueText

_CDATA_START = literally("<![CDATA[")
_CDATA = Spelling(verbatim, is_untyped=True)
_PUNCTUATION = "{}[]()/\\:,. "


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
        spelling = Spelling(before_blanks, syntax.padding_before, isinstance(kind, Untyped), is_json)
        search = ValueEnd(self._context, call, syntax, opening["key"])
        end, is_closed = yield from search.find(spelling if depth == 1 else None)
        key = syntax.key_of(opening)
        value = ValueText(syntax, self._context.markers.markup, call, key, self._tag_names(key))
        has_whole_opener = opening.re is syntax.openers[0].exact
        return syntax.typed(value.read(buffer.slice(start, end), has_whole_opener, is_closed), opening)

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
