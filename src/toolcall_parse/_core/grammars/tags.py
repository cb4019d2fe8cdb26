"""Tagged keys and values: `<parameter=k>v</parameter>`.

It is not XML: values are raw text, and only the schema gives them a type.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from ..buffer import Buffer, Reader
from ..patterns import BLANKS, GAP, NEVER, Alternatives, Pattern, compiled, literally
from ..templates import fill
from . import CallMarkers, CallToRender, Context, Grammar, NotACall
from .builder import (
    MAX_DEPTH,
    NO_FLOW,
    CallBuilder,
    Notes,
    Spelling,
    Untyped,
    WellFormedBody,
    before_blanks,
    excerpt,
    verbatim,
)
from .markup import LEADING_NEWLINE, Markup, TagSyntax, stray_closing_tag, unpaired
from .values import LONG_VALUE, ends_past_limit

# Where a tagged value ends. It is raw text, so any marker may also be part of it. A value ends at its closer when
# another parameter or the call's end follows. A whole call quoted inside it is passed over. Only when the reply has no
# such closer do the fallbacks apply: a line that opens another declared parameter, or else the call's last closer.

_LITERAL_NEWLINE = literally("\\n")
# Anything but more of a sentence.
_MARKUP_OR_END = Pattern(rf"""{GAP}(?:(?u:[^\w\s.,:;!?'"`(){{}}*+=/\\|&#>-])|(?!.))""")
_MORE_OF_THE_LINE = Pattern(r"""["'`)\\]| [a-z"'|]""")


class _InValue(Enum):
    USUAL_END = auto()
    """The value's closer, with the next tag after it."""
    CLOSER = auto()
    CALL_START = auto()
    OPENER = auto()
    CALL_END = auto()


@lru_cache(maxsize=256)
def value_stops(syntax: TagSyntax, markers: CallMarkers) -> Alternatives[_InValue]:
    closer = syntax.any_closer
    opener = syntax.any_opener
    options = [
        (f"{closer.source}(?={GAP}(?:{opener.source}|{markers.call_end.source}))", _InValue.USUAL_END),
        (closer.source, _InValue.CLOSER),
        (NEVER if syntax.key_is_tag else markers.call_start.source, _InValue.CALL_START),
        (opener.source, _InValue.OPENER),
        (markers.call_end.source, _InValue.CALL_END),
    ]
    # A word, or "/>", is too common in values to be taken for a marker of the call.
    around = markers.call_start.prefixes | markers.call_end.prefixes
    distinct = {prefix for prefix in around if not prefix[0].isalpha() and prefix[0] != "/"}
    return Alternatives(options, closer.prefixes | opener.prefixes | distinct)


@lru_cache(maxsize=256)
def _next_call_end(markers: CallMarkers) -> Pattern:
    return Pattern(GAP + markers.call_end.source)


def skip_blanks(buffer: Buffer) -> Reader[None]:
    """Pass what stands between two tags. GLM sometimes writes a backslash and an n there."""
    while (yield from buffer.peek()) == "\\" and (yield from buffer.take(_LITERAL_NEWLINE)):
        pass


def call_ends_here(context: Context, syntax: TagSyntax) -> Reader[bool]:
    buffer, markers = context.buffer, context.markers
    if (yield from buffer.match(markers.call_end)):
        return True
    if not syntax.key_is_tag and (yield from buffer.match(markers.call_start)):
        return True
    closer_has_begun = buffer.ends_within(markers.call_end) and not buffer.ends_within(syntax.any_opener)
    return closer_has_begun and not buffer.is_cut_short


class ValueEnd:
    """The search for the end of one value."""

    _quoted = 0
    """How many quoted calls, or elements named like this one, are open."""
    _has_passed_markers = False
    _has_stray_closer = False
    _next_parameter: int | None = None
    _call_end: int | None = None
    _call_follows = False
    _last_call_start = 0
    """Where the markers that began the last call ended."""
    _before_other_closer: tuple[int, int] | None = None
    """The span of the only closer so far, if another format's closer follows it."""

    def __init__(self, context: Context, call: CallBuilder, syntax: TagSyntax, key: str) -> None:
        self._context = context
        self._buffer = context.buffer
        self._call = call
        self._syntax = syntax
        self._key = key
        self._start = context.buffer.at

    def find(self, spelling: Spelling | None) -> Reader[tuple[int, bool]]:
        """Move to what follows the value. Return where it ends, and whether its closer was there.

        A value inside another has no `spelling`: it is not previewed, and its first closer ends it.
        """
        buffer, call, markers = self._buffer, self._call, self._context.markers
        stops = value_stops(self._syntax, markers)
        flow = call.preview.text(buffer, spelling) if spelling else NO_FLOW
        while True:
            match = yield from buffer.find(stops, on_wait=flow.advance)
            if not match:
                return self._end_without_closer()
            if call.count_piece() == LONG_VALUE:
                if (yield from ends_past_limit(buffer, call, call.start, markers.call_end)):
                    return self._start, False
                continue
            at = buffer.at
            stop = self._identify(stops.pick(match))
            if stop in (_InValue.USUAL_END, _InValue.CLOSER) and not self._quoted:
                buffer.skip(len(match[0]))
                if not spelling or (yield from self._ends_value(stop)):
                    flow.end(at)
                    return (at, True) if self._next_parameter is None else self._fall_back()
                yield from self._pass_stray_closer(at)
            else:
                yield from self._pass(stop, at + len(match[0]))
            if self._call_follows and self._syntax in buffer.dead_ends:
                return self._fall_back()
            self._has_passed_markers = True

    def _identify(self, stop: _InValue) -> _InValue | None:
        """Where tags are named after keys, only the value's own closer is one."""
        if stop in (_InValue.USUAL_END, _InValue.CLOSER) and self._syntax.key_is_tag:
            closing = self._buffer.match_now(self._syntax.named_closer.exact)
            if closing and closing["key"] != self._key:
                return _InValue.CALL_END if self._buffer.match_now(self._context.markers.call_end.exact) else None
        return stop

    def _pass(self, stop: _InValue | None, end: int) -> Reader[None]:
        """Move past a marker that does not end the value."""
        buffer = self._buffer
        at = buffer.at
        if stop is _InValue.CALL_START:
            # These markers may end in the call's closer, which must be seen too. They also hold
            # the start of the same call without its wrapper, which must not count again.
            buffer.skip(1)
            if end != self._last_call_start:
                self._open_quoted()
            self._last_call_start = end
            return
        if stop is _InValue.OPENER:
            self._pass_opener()
        buffer.seek(end)
        if stop is _InValue.CALL_END:
            yield from self._pass_call_end(at)
        elif stop in (_InValue.USUAL_END, _InValue.CLOSER) and self._syntax.key_is_tag:
            self._quoted -= 1

    def _open_quoted(self) -> None:
        self._quoted += 1
        self._call_follows = self._call_end is not None

    def _pass_opener(self) -> None:
        openings = (self._buffer.match_now(opener.exact) for opener in self._syntax.openers)
        key = next(filter(None, openings))["key"].strip()
        if self._takes_next_closer(key):
            self._open_quoted()
        elif self._begins_next_parameter(key):
            self._next_parameter = self._buffer.at

    def _takes_next_closer(self, key: str) -> bool:
        """Whether the opener is a namesake of the value's, or part of a later call."""
        is_later = self._call_end is not None and not self._quoted
        if self._syntax.key_is_tag:
            return key == self._key or (is_later and key == self._call.name)
        return is_later

    def _begins_next_parameter(self, key: str) -> bool:
        """Whether the opener is the first to start a line and name a parameter that the call still lacks."""
        if self._quoted or self._next_parameter or self._call_end or not self._buffer.starts_line(self._buffer.at):
            return False
        declared = self._context.parameters(self._call.name)
        is_new = key != self._key and key not in (self._call.arguments or ())
        return is_new and (declared is None or key in declared)

    def _ends_value(self, stop: _InValue) -> Reader[bool]:
        """For the closer just passed. In `s = '</parameter></function>'` the line goes on, so it is data."""
        buffer = self._buffer
        after = buffer.at
        if stop is not _InValue.USUAL_END:
            return (yield from self._is_followed_by_structure())
        while (yield from buffer.take(self._context.markers.call_end)):
            pass
        is_in_mid_text = buffer.at > after and (yield from buffer.match(_MORE_OF_THE_LINE))
        buffer.seek(after)
        return not is_in_mid_text

    def _is_followed_by_structure(self) -> Reader[bool]:
        buffer = self._buffer
        after = buffer.at
        yield from skip_blanks(buffer)
        opener = yield from buffer.match(self._syntax.any_opener)
        is_followed = bool(opener) or (yield from call_ends_here(self._context, self._syntax))
        buffer.seek(after)
        return is_followed

    def _pass_stray_closer(self, at: int) -> Reader[None]:
        buffer = self._buffer
        after = buffer.at
        yield from buffer.peek()
        is_closed = not self._has_passed_markers and (yield from buffer.match(self._context.any_closer))
        self._before_other_closer = (at, after) if is_closed else None
        self._has_stray_closer = True
        self._next_parameter = None
        buffer.seek(after)

    def _pass_call_end(self, at: int) -> Reader[None]:
        buffer = self._buffer
        closers = 1
        while (yield from buffer.take(_next_call_end(self._context.markers))):
            closers += 1
        # One closer in the middle of a sentence is only mentioned.
        is_meant = closers > 1 or buffer.starts_line(at) or (yield from buffer.match(_MARKUP_OR_END))
        if self._quoted:
            self._quoted -= 1
        elif is_meant and not self._call_follows:
            self._call_end = at

    def _end_without_closer(self) -> tuple[int, bool]:
        buffer = self._buffer
        # In a reply that was cut short, a closer that was passed may well have been part of the value.
        if self._before_other_closer and not buffer.is_cut_short and buffer.reread(self._before_other_closer[1]):
            return self._before_other_closer[0], True
        if self._call_end is None or buffer.is_cut_short:
            self._call.cut()
            return self._start, False
        if self._call_follows and not self._has_stray_closer:  # so a later value need not look that far again
            buffer.note_dead_end(self._syntax)
        return self._fall_back()

    def _fall_back(self) -> tuple[int, bool]:
        end = self._next_parameter or self._call_end or self._start
        self._call.repair("missing_closer")
        if not self._buffer.reread(end):
            self._call.cut()
        elif self._has_stray_closer:
            self._call.fail("a value's closing tag is followed by other text")
        return end, False


# From all that stands between a value's tags to the value. Any other markup there fails the call.

_DOUBLED_BRACKET = re.compile(r">\r?\n")
_SPECIAL_TOKEN = re.compile(r"<[|｜]\w")
_TAIL = 256


class ValueText:
    def __init__(self, syntax: TagSyntax, markup: Markup, notes: Notes, key: str, tag_names: Sequence[str]) -> None:
        self._syntax = syntax
        self._markup = markup
        self._notes = notes
        self._key = key
        self._tag_names = tag_names

    def read(self, text: str, has_whole_opener: bool, is_closed: bool) -> str:
        is_mended = not (has_whole_opener and is_closed)
        if not is_closed:
            text, is_closed = self._without_misspelt_closer(text)
        if not is_mended and self._markup.may_be_in(text):
            text = self._without_repeated_closer(self._without_repeated_opener(text))
        has_remains = is_mended and self._has_remains(text, is_closed)
        if has_remains or has_slip(self._syntax, self._markup, text, self._tag_names):
            self._notes.fail(f"the tags around {excerpt(self._key)} can be read in two ways")
        return without_padding(self._syntax, text) if is_closed else self._without_line_end(text)

    def _without_misspelt_closer(self, text: str) -> tuple[str, bool]:
        """The text, and whether such a closer ended it."""
        if not text.strip():
            self._notes.fail(f"the value of {excerpt(self._key)} is missing")
        tag = stray_closing_tag(text)
        if not tag:
            if self._syntax.closer_remains.search(text, max(len(text) - _TAIL, 0)):
                self._notes.fail(f"the closing tag of {excerpt(self._key)} is broken")
            return text, False
        if not re.search(f"param|arg|value|{re.escape(self._key)}", tag[1]):
            self._notes.fail(f"{excerpt(tag[0].strip())} may or may not be part of a value")
        return text[: tag.start()], True

    def _has_remains(self, text: str, is_closed: bool) -> bool:
        """With one of its own tags missing, any marker in the value may be what is left of that tag."""
        if not is_closed and _SPECIAL_TOKEN.search(text):
            return True
        return bool(self._markup.markers(text, self._tag_names) or unpaired(self._markup.markers(text, [self._key])))

    def _without_repeated_opener(self, text: str) -> str:
        syntax = self._syntax
        again = syntax.openers[0].exact.match(text, len(text) - len(text.lstrip()))
        if not again or syntax.key_of(again) != self._key or syntax.any_closer.exact.search(text):
            return text
        self._notes.repair("broken_tag")
        return text[again.end() :]

    def _without_repeated_closer(self, text: str) -> str:
        syntax = self._syntax
        closer = re.escape(f"</{self._key}>") if syntax.key_is_tag else syntax.any_closer.source
        closers = re.compile(rf"(?:{closer}\s*)+\Z").search(text, max(len(text) - _TAIL, 0))
        if not closers:
            return text
        rest = text[: closers.start()]
        # After a word and a space, after another tag, or alone, the closer may as well be the value's last word.
        may_be_data = not rest.strip() or re.search(r"\S[ \t]+\Z|>\s*\Z", rest[-_TAIL:])
        # "<parameter>" opens no parameter, but pairs up with "</parameter>".
        has_partner = syntax.any_opener.exact.search(rest) or closers[0].strip().replace("</", "<")[:-1] in rest
        if may_be_data or has_partner:
            return text
        self._notes.repair("extra_closer")
        return rest

    def _without_line_end(self, text: str) -> str:
        """The value, where the next tag follows it with no closer in between."""
        if self._syntax.padding:
            return without_padding(self._syntax, text.removesuffix("\n"))
        leading = LEADING_NEWLINE.match(text)
        newline = leading[1] if leading else "\n"
        if not text.endswith(newline):
            return without_padding(self._syntax, text)
        is_padded = leading and self._syntax.newlines != "data"
        value = text[leading.end() if leading and is_padded else 0 : -len(newline)]
        if _has_doubtful_end(value, is_padded=bool(is_padded)):
            self._notes.fail("a value lacks its closing tag, so its last line break can be read in two ways")
        return value


def without_padding(syntax: TagSyntax, text: str) -> str:
    before = syntax.padding_before
    if before is None:
        return text
    leading = before.match(text)
    start = leading.end() if leading else 0
    if syntax.padding:
        trailing = syntax.padding_after.search(text, max(start, len(text) - _TAIL))
        return text[start : trailing.start() if trailing else None]
    newline = leading[1] if leading else "\n"
    has_trailing = text.endswith(newline)
    if syntax.newlines == "padding if both" and not (leading and has_trailing):
        return text
    return text[start : -len(newline) if has_trailing else None]


def has_slip(syntax: TagSyntax, markup: Markup, text: str, tag_names: Sequence[str] = ()) -> bool:
    """Whether markup stands in a value where it cannot be data."""
    if syntax.nests:  # the token before each of its tags is never text
        return syntax.closer.partition("</")[0] in text
    if syntax.newlines != "data" and _DOUBLED_BRACKET.match(text):
        return True
    if syntax.cdata and "CDATA" in text and (text.rstrip().endswith("]]>") or "CDATA" in text[:16]):
        return True
    return markup.may_be_in(text) and markup.has_slip(text, tag_names)


def _has_doubtful_end(value: str, *, is_padded: bool) -> bool:
    """Whether the line break before a missing closer may be the value's own, or the value's last one be padding."""
    if value.lstrip()[:1] in ("{", "[") and value.rstrip()[-1:] in ("}", "]"):
        return False
    if is_padded:
        return value.endswith("\n") and "\n" not in value.rstrip()
    return "\n" in value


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
