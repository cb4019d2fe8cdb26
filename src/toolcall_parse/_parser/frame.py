"""One frame: from an opening marker, through one or more calls, to the last closer.

The frame lets the format's grammar read each body, and is that grammar's context.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

from .._formats.catalog import Catalog
from .._formats.closers import Closer, Closers, closers_for
from .._formats.record import Marking, Record
from .._grammars.base import NotACall
from .._grammars.preview import NO_PREVIEW
from .._grammars.sequence import OUTSIDE, OVERFLOW
from .._grammars.sink import Sink
from .._grammars.tokens import skip_rest
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern, either
from .._tools.toolset import ToolIndex
from .opening import CLOSER_REACH, NoBody, Opening, begins_call, find_closer
from .previews import Previews


class Frame:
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
        """A frame that `is_held` may yet turn out to be text, so it is not previewed."""
        self.buffer = buffer
        self.start = start
        self.record = opening.record
        self.marking = opening.marking
        self.is_announced = self.marking >= Marking.ADDRESS
        self.is_enclosed = bool(self.marking or opening.record.open)
        self.calls: list[Sink] = []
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
        first = self.record
        record: Record | None = first
        while record:
            earlier = len(self.calls)
            opening = self._take_opening(record)
            if (yield from self._begin_body(opening)):
                yield from record.body.read(self)
            if not record.body.names_calls:
                self.calls[-1].end = self.buffer.at
            self._note_oddities(opening, earlier)
            if self.buffer.take_now(self.markers.all_in_order):
                self._note_closer()
                break
            body_end = self.buffer.at
            has_last_closer = yield from self._read_closers()
            closers = self.buffer.slice(body_end, self.buffer.at)
            calls = self.calls[earlier:]
            record = None if has_last_closer or not first.head else (yield from self._find_next_call())
            if calls:
                is_last_call = record is None and calls[-1] is self.calls[-1]  # one that was cut may follow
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

    def _take_opening(self, record: Record) -> re.Match[str]:
        """Move past the opening that is known to be here."""
        buffer = self.buffer
        opening = buffer.match_now(record.opening.exact) or buffer.match_now(record.head_alone.exact)
        assert opening
        buffer.skip(opening.start("body") - opening.start())
        self.record = record
        return opening

    def _note_oddities(self, opening: re.Match[str], earlier: int) -> None:
        """Name how the calls after the `earlier` ones stray from their format."""
        record = self.record
        for number, call in enumerate(self.calls[earlier:]):
            if record.repair or self._outer:
                call.repair(record.repair or "mixed_dialect")
            needs_wrapper = record.open and (record.repeats or earlier + number == 0)
            has_wrapper = number == 0 and opening["wrapper"]
            if needs_wrapper and not has_wrapper:
                call.repair("missing_marker")

    def _begin_body(self, opening: re.Match[str]) -> Reader[bool]:
        """False if no body follows the opening."""
        buffer, record = self.buffer, self.record
        if record.body.names_calls:
            self.markers = closers_for(record, self._outer, "")
            return True
        call = self.begin_call()
        call.name = opening["name"]
        call.id = opening["id"] if "id" in opening.re.groupindex else None
        self.markers = closers_for(record, self._outer, opening["name"] if "{name}" in record.tail else "")
        if not self.marking and not (self.offers(opening["name"]) and self._has_body_or_closer()):
            raise NotACall
        if (yield from buffer.match(self.markers.call_end)):  # an outer closer is no part of the opening
            call.arguments = {}
        return call.arguments is None

    def _has_body_or_closer(self) -> bool:
        patterns = (self.record.body_start, self.markers.call_end)
        return any(self.buffer.match_now(pattern.exact) for pattern in patterns)

    def _find_next_call(self) -> Reader[Record | None]:
        """Move to another call inside the same wrapper, if there is one."""
        buffer = self.buffer
        end = buffer.at
        char = yield from buffer.peek()
        self._next_start = buffer.at
        # An unmarked call on a line of its own is judged on its own.
        if char and (self.marking or not buffer.has_line_break(end)):
            openings = self._catalog.next_calls(self.record)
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
        """Pass the closers and debris after a body. True if the frame's last closer was among them."""
        buffer = self.buffer
        call = self.calls[-1] if self.calls else Sink(None, 0)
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

    def _pass_debris(self, call: Sink) -> Reader[bool]:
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

    def _pass_overflow(self, call: Sink) -> Reader[bool]:
        """Move past what still belongs to a call whose body ended too early."""
        buffer = self.buffer
        end = call.end
        goes_on = not buffer.has_line_break(end) or buffer.char in self._continuations()
        if goes_on and (yield from buffer.match(OVERFLOW)):
            call.fail(OUTSIDE)
            yield from skip_rest(self, Sink(None, 0))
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

    def begin_call(self) -> Sink:
        # An unmarked body inside another format's markers is reported as that format.
        record = self._outer[0].records[0] if self._outer and not self.record.marking else self.record
        call = Sink(record.name, self.buffer.at if self._next_start is None else self._next_start)
        self._next_start = None
        self.calls.append(call)
        return call

    def begin_envelope(self) -> None:
        self.calls.pop()
        self.is_announced = True

    def begin_arguments(self, call: Sink) -> None:
        call.arguments_span = (self.buffer.at, self.buffer.at)
        if self._previews and call.name and call.number is None and (self.is_announced or self.offers(call.name)):
            self._previews.begin(call, self.buffer)

    def end_arguments(self, call: Sink) -> None:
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
