"""One block of calls: from an opening marker, through one or more bodies, to the last closer.

The block lets the format's grammar read each body, and is that grammar's context. Then it passes whatever closers and
debris follow, and names each as a repair or a fault.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ..buffer import Buffer, Reader
from ..formats import FormatSpec, Marking
from ..formats.catalog import Catalog, Closer, Closers, Opener, closers_for
from ..grammars import NotACall
from ..grammars.builder import NO_PREVIEW, CallBuilder
from ..grammars.sequence import OUTSIDE, OVERFLOW
from ..grammars.values import skip_rest
from ..patterns import Pattern, either
from ..schemas import ToolIndex
from .previews import Previews

# What an opener leads to, where none of its own formats follows: another dialect, a call with no body, or nothing.

CLOSER_REACH = 256
"""How far a closer may be from a marker with no readable body, for the two to be a malformed call."""
_MAX_NESTED_MARKERS = 2
_WORDS_IN_PROSE = re.compile(r"\s+([^\s<{\[(]+)(?:\s[^<{\[(]*)?")


class NoBody(Enum):
    CUT = auto()
    UNREADABLE = auto()
    EMPTY = auto()
    """Markup with no attempt at a call in it."""


class Opening(NamedTuple):
    spec: FormatSpec
    outer: tuple[Opener, ...] = ()
    """The markers of other formats that were passed on the way."""
    no_body: NoBody | None = None
    """If set, all of the markup has been passed."""

    @property
    def marking(self) -> Marking:
        return Marking.RESERVED if self.outer else self.spec.marking


def read_unusual_opening(
    buffer: Buffer, catalog: Catalog, opener: Opener, tools: ToolIndex | None
) -> Reader[Opening | None]:
    """Move to where a spec's opening begins."""
    outer: tuple[Opener, ...] = ()
    start = after_marker = buffer.at
    while True:
        mixed = opener.marking and (yield from buffer.match(opener.mixed_openings))
        if mixed:
            return Opening(opener.mixed_openings.pick(mixed), outer)
        if opener.marking < Marking.RESERVED and not outer:
            return _cut_header(buffer, opener) or _cut_weak_opening(buffer, opener, tools)
        is_cut = buffer.ends_within(opener.openings)
        if opener.marking < Marking.RESERVED:
            break
        start = buffer.at
        outer += (opener,)
        yield from buffer.take(opener.marker)
        after_marker = buffer.at
        yield from buffer.peek()
        if is_cut:
            break
        inner = len(outer) <= _MAX_NESTED_MARKERS and (yield from buffer.match(catalog.any_opener))
        openings = catalog.any_opener.pick(inner).openings if inner else catalog.unmarked
        found = yield from buffer.match(openings)
        if found:
            return Opening(openings.pick(found), outer)
        if not inner:
            is_cut = buffer.ends_within(openings)
            break
        opener = catalog.any_opener.pick(buffer.match_now(catalog.any_opener.exact) or inner)
    buffer.seek(after_marker)
    no_body = yield from _read_without_body(buffer, catalog, outer, start, tools, is_cut)
    return no_body and Opening(outer[0].specs[0], outer, no_body)


def begins_call(buffer: Buffer, catalog: Catalog) -> Reader[bool]:
    """For a closer that is known to be here. `<|python_end|>` closes one format's call, and opens another's."""
    opener = buffer.match_now(catalog.any_opener.exact)
    return bool(opener and (yield from buffer.match(catalog.any_opener.pick(opener).openings)))


def find_closer(buffer: Buffer, closer: Pattern, catalog: Catalog, reach: int | None) -> Reader[re.Match[str] | None]:
    """Move to the closer, if it comes within reach and before another opener."""
    found = yield from buffer.find(_closer_or_opener(closer, catalog), reach and buffer.at + reach)
    return found if found and found[1] else None


@lru_cache(maxsize=512)
def _closer_or_opener(closer: Pattern, catalog: Catalog) -> Pattern:
    return Pattern(f"({closer.source})|{catalog.any_opener.source}", closer.prefixes | catalog.any_opener.prefixes)


def _pass_long_attempt(
    buffer: Buffer, catalog: Catalog, outer: tuple[Opener, ...], start: int, tools: ToolIndex
) -> Reader[bool]:
    """A marker that begins a line and holds an offered name is an attempt, however far its closer is."""
    if buffer.before(start, 1) not in ("", "\n"):
        return False
    closer = yield from find_closer(buffer, closers_for(outer[-1].specs[0], outer, "").call_end, catalog, None)
    if not (closer and tools.names.starts_in(buffer.slice(start, buffer.at))):
        return False
    buffer.skip(len(closer[0]))
    return True


def _read_without_body(
    buffer: Buffer, catalog: Catalog, outer: tuple[Opener, ...], start: int, tools: ToolIndex | None, is_cut: bool
) -> Reader[NoBody | None]:
    after_marker = buffer.at
    opener = outer[-1]
    if is_cut:
        buffer.skip_to_end()
    else:
        closer = yield from find_closer(buffer, closers_for(opener.specs[0], outer, "").call_end, catalog, CLOSER_REACH)
        if closer:
            is_section = all(spec.open and spec.head for spec in opener.specs)
            is_empty = is_section and not buffer.slice(after_marker, buffer.at).strip()
            buffer.skip(len(closer[0]))
            return NoBody.EMPTY if is_empty else NoBody.UNREADABLE
        buffer.seek(after_marker)
        if tools and catalog.improvises and (yield from _pass_long_attempt(buffer, catalog, outer, start, tools)):
            return NoBody.UNREADABLE
        # An end token cuts an opening short as surely as the end of the text does.
        buffer.seek(after_marker)
        token = yield from buffer.find(catalog.end_token, after_marker + CLOSER_REACH)
        if not token or not opener.openings.probe.match(buffer.slice(start, buffer.at), partial=True):
            return None
    is_stopped = is_cut and buffer.is_cut_short
    return None if _is_mention(buffer.slice(after_marker, buffer.at), tools) and not is_stopped else NoBody.CUT


def _is_mention(after_marker: str, tools: ToolIndex | None) -> bool:
    """As in "Wrap it in <tool_call> tags", whose next word could have been a name."""
    word = _WORDS_IN_PROSE.fullmatch(after_marker)
    return word is not None and not (tools and tools.names.begins_one(word[1]))


def _cut_weak_opening(buffer: Buffer, opener: Opener, tools: ToolIndex | None) -> Opening | None:
    """A marker that is also ordinary text was a call's if it names a tool, as in `<function name="ping"></func`."""
    if not (opener.marking and tools and buffer.ends_within(opener.openings)):
        return None
    if not tools.names.starts_in(buffer.slice(buffer.at, buffer.end)):
        return None
    buffer.skip_to_end()
    return Opening(opener.specs[0], (opener,), NoBody.CUT)


def _cut_header(buffer: Buffer, opener: Opener) -> Opening | None:
    """Where the reply ends in a message's header, that is markup whether or not it has a recipient yet."""
    could_be_header = opener.addressed and (opener.marking or buffer.is_cut_short)
    if not could_be_header or not buffer.ends_within(opener.openings):
        return None
    rest = buffer.slice(buffer.at, buffer.end).strip()
    if not opener.marking and not any(spec.cue and rest.startswith(spec.cue) for spec in opener.addressed):
        return None
    buffer.skip_to_end()
    is_call = not opener.marker.exact.fullmatch(rest) and any(spec.cue in rest for spec in opener.addressed)
    return Opening(opener.addressed[0], (), NoBody.CUT if is_call else NoBody.EMPTY)


# The block


class CallBlock:
    is_closed = False
    """A closer of its own was written."""
    prose = ""
    markers: Closers

    def __init__(
        self,
        buffer: Buffer,
        catalog: Catalog,
        tools: ToolIndex | None,
        previews: Previews | None,
        opening: Opening,
        start: int,
        is_held: bool,
    ) -> None:
        """A block that `is_held` may yet turn out to be text, so it is not previewed."""
        self.buffer = buffer
        self.start = start
        self.spec = opening.spec
        self.marking = opening.marking
        self.is_announced = self.marking >= Marking.ADDRESS
        self.is_enclosed = bool(self.marking or opening.spec.open)
        self.calls: list[CallBuilder] = []
        self._catalog = catalog
        self._tools = tools
        self._previews = None if is_held else previews
        self._outer = opening.outer
        self._is_held = is_held
        self._next_start: int | None = start

    @property
    def text(self) -> str:
        """What has been read of it."""
        return self.buffer.slice(self.start, self.buffer.at)

    def read(self) -> Reader[None]:
        """Read the calls that begin here, or raise `NotACall`."""
        first = self.spec
        spec: FormatSpec | None = first
        while spec:
            earlier = len(self.calls)
            opening = self._take_opening(spec)
            if (yield from self._begin_body(opening)):
                yield from spec.body.read(self)
            if not spec.body.names_calls:
                self.calls[-1].end = self.buffer.at
            self._note_oddities(opening, earlier)
            if self.buffer.take_now(self.markers.all_in_order):
                self._note_closer()
                break
            body_end = self.buffer.at
            has_last_closer = yield from self._read_closers()
            closers = self.buffer.slice(body_end, self.buffer.at)
            calls = self.calls[earlier:]
            spec = None if has_last_closer or not first.head else (yield from self._find_next_call(first))
            if calls:
                is_last_call = spec is None and calls[-1] is self.calls[-1]  # one that was cut may follow
                if self.markers.lacks_one(closers, is_last_call=is_last_call):
                    calls[-1].repair("missing_marker")
        if first.no_call:
            self.calls = [call for call in self.calls if call.name != first.no_call]
        if self.calls:
            self.calls[0].start = self.start
            self.calls[-1].end = self.buffer.at

    def note_no_body(self, no_body: NoBody) -> None:
        if no_body is not NoBody.EMPTY:
            call = self.begin_call()
            call.end = self.buffer.at
            call.fail("no call can be read between its markers")
            if no_body is NoBody.CUT:
                call.cut()

    def abandon(self) -> None:
        """It is only text after all."""
        if self._previews:
            self._previews.end(self.buffer)
            for call in self.calls:
                self._previews.drop(call.number)

    def _take_opening(self, spec: FormatSpec) -> re.Match[str]:
        """Move past the opening that is known to be here."""
        buffer = self.buffer
        opening = buffer.match_now(spec.opening.exact) or buffer.match_now(spec.head_alone.exact)
        assert opening
        buffer.skip(opening.start("body") - opening.start())
        self.spec = spec
        return opening

    def _note_oddities(self, opening: re.Match[str], earlier: int) -> None:
        """Name how the calls after the `earlier` ones stray from their format."""
        spec = self.spec
        for number, call in enumerate(self.calls[earlier:]):
            if spec.repair or self._outer:
                call.repair(spec.repair or "mixed_dialect")
            needs_wrapper = spec.open and (spec.repeats or earlier + number == 0)
            has_wrapper = number == 0 and opening["wrapper"]
            if needs_wrapper and not has_wrapper:
                call.repair("missing_marker")

    def _begin_body(self, opening: re.Match[str]) -> Reader[bool]:
        """False if no body follows the opening."""
        buffer, spec = self.buffer, self.spec
        if spec.body.names_calls:
            self.markers = closers_for(spec, self._outer, "")
            return True
        call = self.begin_call()
        call.name = opening["name"]
        call.id = opening["id"] if "id" in opening.re.groupindex else None
        self.markers = closers_for(spec, self._outer, opening["name"] if "{name}" in spec.tail else "")
        if not self.marking and not (self.offers(opening["name"]) and self._has_body_or_closer()):
            raise NotACall
        if (yield from buffer.match(self.markers.call_end)):  # an outer closer is no part of the opening
            call.arguments = {}
        return call.arguments is None

    def _has_body_or_closer(self) -> bool:
        patterns = (self.spec.body_start, self.markers.call_end)
        return any(self.buffer.match_now(pattern.exact) for pattern in patterns)

    def _find_next_call(self, first: FormatSpec) -> Reader[FormatSpec | None]:
        """Move to another call inside the wrapper that the `first` opened, if there is one."""
        buffer = self.buffer
        end = buffer.at
        char = yield from buffer.peek()
        self._next_start = buffer.at
        # An unmarked call on a line of its own is judged on its own.
        if char and (self.marking or not buffer.has_line_break(end)):
            openings = self._catalog.next_calls(first)
            found = yield from buffer.match(openings)
            if found:
                return openings.pick(found)
            could_be_marker = char in self._catalog.line_markers
            if self.is_announced and could_be_marker and buffer.ends_within(openings):
                buffer.skip_to_end()
                self.note_no_body(NoBody.CUT)
                return None
        buffer.seek(end)
        return None

    # After a body

    def _read_closers(self) -> Reader[bool]:
        """Pass the closers and debris after a body. True if the block's last closer was among them."""
        buffer = self.buffer
        call = self.calls[-1] if self.calls else CallBuilder(None, 0)
        call.is_open = "missing_closer" in call.repairs
        may_overflow = True
        call.end = buffer.at
        while (yield from buffer.peek()):
            closer = yield from buffer.take(self.markers.each)
            if closer:
                self._note_closer()
                may_overflow = False
            elif not (yield from self._pass_debris(call)):
                if not (may_overflow and (yield from self._pass_overflow(call))):
                    break
                may_overflow = False
            call.end = buffer.at
            if closer and self.markers.each.pick(closer) is Closer.LAST:
                return True
        buffer.seek(call.end)
        return False

    def _note_closer(self) -> None:
        self.is_closed = True
        if self.calls:
            self.calls[-1].is_open = False

    def _pass_debris(self, call: CallBuilder) -> Reader[bool]:
        """Move past a closer that is cut off, another format's closer, or a parameter that came too late."""
        buffer, catalog = self.buffer, self._catalog
        # After a closer, one character is no sign of another.
        if buffer.ends_within(self.markers.call_end) and not (self.is_closed and buffer.end - buffer.at == 1):
            buffer.skip_to_end()
            self.is_closed = True
            return True
        # After an unmarked call in mid-reply, a bracket on a later line closes a document that it is part of.
        ends_document = buffer.char in "]})" and self._is_held and not self.marking and buffer.has_line_break(call.end)
        debris = not ends_document and (yield from buffer.match(catalog.debris))
        if debris and not (yield from begins_call(buffer, catalog)):
            buffer.skip(len(debris[0]))
            call.repair("extra_closer")
            return True
        if (yield from buffer.match(catalog.any_parameter)):
            call.fail(OUTSIDE)
            yield from buffer.find(self.markers.call_end)
            return True
        return False

    def _pass_overflow(self, call: CallBuilder) -> Reader[bool]:
        """Move past what still belongs to a call whose body ended too early."""
        buffer = self.buffer
        end = call.end
        goes_on = not buffer.has_line_break(end) or buffer.char in self._continuations()
        if goes_on and (yield from buffer.match(OVERFLOW)):
            call.fail(OUTSIDE)
            yield from skip_rest(self, CallBuilder(None, 0))
            end = buffer.at
        elif self.is_announced:
            lacking = tuple(call.lacking(self.parameters(call.name)))
            if lacking and (yield from buffer.match(_assignment_to(lacking))):
                call.fail(OUTSIDE)
        if call.fault != "malformed":
            return False
        if self.marking is Marking.ADDRESS:  # a message with a recipient has nothing but its call in it
            yield from find_closer(buffer, self.markers.call_end, self._catalog, None)
        elif not (
            self.is_announced and (yield from find_closer(buffer, self.markers.call_end, self._catalog, CLOSER_REACH))
        ):
            buffer.seek(end)
        return True

    def _continuations(self) -> str:
        """What more of a call may begin with on a later line."""
        if self.is_announced:
            return ",\"'{"
        # After an unmarked call in mid-reply, a quote there is more of the code that it stands in.
        return "," if self._is_held else ",\"'"

    # What a grammar asks

    @property
    def edge_starts(self) -> str:
        return self._catalog.edge_starts

    @property
    def any_closer(self) -> Pattern:
        return self._catalog.any_closer

    def begin_call(self) -> CallBuilder:
        # An unmarked body inside another format's markers is reported as that format.
        spec = self._outer[0].specs[0] if self._outer and not self.spec.marking else self.spec
        call = CallBuilder(spec.name, self.buffer.at if self._next_start is None else self._next_start)
        self._next_start = None
        self.calls.append(call)
        return call

    def begin_envelope(self) -> None:
        self.calls.pop()
        self.is_announced = True

    def begin_arguments(self, call: CallBuilder) -> None:
        call.arguments_span = (self.buffer.at, self.buffer.at)
        if self._previews and call.name and call.number is None and (self.is_announced or self.offers(call.name)):
            self._previews.begin(call, self.buffer)

    def end_arguments(self, call: CallBuilder) -> None:
        call.arguments_span = (call.arguments_span[0], self.buffer.at)
        if self._previews:
            call.preview = NO_PREVIEW
            self._previews.end(self.buffer)

    def add_prose(self, text: str) -> None:
        self.prose += text

    def offers(self, name: str) -> bool:
        return bool(self._tools and self._tools.names.resolve(name, any_namespace=bool(self.marking)))

    def parameters(self, name: str | None) -> Collection[str] | None:
        tool = self._tools and name and self._tools.find(name)
        return tool.shape.properties if tool else None

    def at_edge(self, char: str) -> Reader[bool]:
        if char not in self._catalog.edge_starts:
            return False
        buffer, edges = self.buffer, self._catalog.edges
        if not char or (yield from buffer.match(self.markers.call_end)):
            return True
        if (yield from buffer.match(edges)):
            return True
        is_last_bracket = char == "[" and buffer.end - buffer.at == 1  # more likely a list than a marker
        return buffer.ends_within(edges) and not is_last_bracket

    def is_closing(self) -> Reader[bool]:
        buffer = self.buffer
        if buffer.at == buffer.end:
            return False
        if (yield from buffer.match(self.markers.call_end)) or (yield from buffer.match(self._catalog.debris)):
            return True
        has_begun = buffer.end - buffer.at > 1 and buffer.ends_within(self.markers.call_end)
        return has_begun and not buffer.is_cut_short


@lru_cache(maxsize=256)
def _assignment_to(keys: tuple[str, ...]) -> Pattern:
    return Pattern(f"{either(map(re.escape, keys))} ?[:=]")
