"""One frame: from an opening marker, through one or more calls, to the last closer.

The frame lets the format's grammar read each body, and answers its questions about the markers around it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from .._formats.catalog import ANY_CLOSER, ANY_PARAMETER, Catalog
from .._formats.leads import Entry, unit_of
from .._formats.record import Format, Marking
from .._grammars.base import Attempt, NotACall, absent_parameters
from .._grammars.markup import Markup
from .._grammars.sequence import OUTSIDE, OVERFLOW
from .._grammars.values import skip_rest
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern, either, shared
from .._tools.toolset import Toolset
from .closers import CLOSER_REACH, Closer, Closers, closers_for, find_closer
from .opening import NoBody, read_opening
from .previews import Previews


class Frame:
    explicit = False
    is_enclosed = False
    is_closed = False
    prose = ""
    format: Format
    marking = Marking.NONE
    _closers: Closers
    _outer: tuple[Entry, ...] = ()
    _shown: Attempt | None = None

    def __init__(
        self,
        buffer: Buffer,
        catalog: Catalog,
        toolset: Toolset | None,
        previews: Previews | None,
        is_tentative: Callable[[Frame], bool],
    ) -> None:
        self.buffer, self.catalog, self._toolset = buffer, catalog, toolset
        self._previews, self._is_tentative = previews, is_tentative
        self.attempts: list[Attempt] = []
        self.start = buffer.at
        self._unit_start: int | None = self.start

    def read(self, entry: Entry) -> Reader[None]:
        """Read the calls that begin here, or raise `NotACall`."""
        buffer = self.buffer
        format, self._outer, no_body = yield from read_opening(buffer, self.catalog, entry, self._toolset)
        self.format, self.marking = format, Marking.RESERVED if self._outer else format.marking
        if no_body:
            return self._note_no_body(no_body)
        self.explicit = self.marking >= Marking.ADDRESS
        self.is_enclosed = bool(self.marking or format.open)
        yield from self._read_unit(format)
        while not (yield from self._read_closers()) and format.head and (yield from self._read_next_unit()):
            pass
        if format.no_call:
            self.attempts = [attempt for attempt in self.attempts if attempt.name != format.no_call]
        if self.attempts:
            self.attempts[0].start, self.attempts[-1].end = self.start, buffer.at

    def _read_unit(self, format: Format) -> Reader[None]:
        buffer, earlier = self.buffer, len(self.attempts)
        unit = unit_of(format).exact.match(buffer.text, buffer.pos)
        assert unit
        buffer.pos = unit.start("body")
        self.format = format
        if format.body.names_calls:
            self._closers = closers_for(format, self._outer, "")
            yield from format.body.read(self)
        else:
            attempt = self.begin()
            attempt.name, attempt.id = unit["name"], unit.groupdict().get("id")
            if not self.marking and not self.offers(unit["name"]):
                raise NotACall
            self._closers = closers_for(format, self._outer, unit["name"] if "{name}" in format.tail else "")
            if (yield from buffer.match(self._closers.own)):
                attempt.arguments = {}
            elif self.marking or shared(format.body.start).exact.match(buffer.text, buffer.pos):
                yield from format.body.read(self)
            else:
                raise NotACall
            attempt.end = buffer.at
        for attempt in self.attempts[earlier:] if format.repair or self._outer else ():
            attempt.repair(format.repair or "mixed_dialect")

    def _read_next_unit(self) -> Reader[bool]:
        buffer, end = self.buffer, self.buffer.at
        units = self.catalog.next_units(self.format)
        char = yield from buffer.peek()
        self._unit_start = buffer.at
        # An unmarked call on a line of its own is judged on its own.
        if char and (self.marking or "\n" not in buffer.slice(end, buffer.at)):
            if lead := (yield from buffer.match(units)):
                yield from self._read_unit(units.pick(lead))
                return True
            if self.explicit and char in "<[]✿" and buffer.ends_within(units):
                buffer.pos = len(buffer.text)
                self._note_no_body(NoBody.CUT)
                return False
        buffer.seek(end)
        return False

    def _read_closers(self) -> Reader[bool]:
        """Pass the closers and debris after a body. True if the frame's last closer was among them."""
        buffer, closers, end = self.buffer, self._closers, self.buffer.at
        attempt = self.attempts[-1] if self.attempts else Attempt()
        attempt.is_open = "missing_closer" in attempt.repairs
        may_skip = True
        while char := (yield from buffer.peek()):
            if closer := (yield from buffer.take(closers.expected)):
                self.is_closed, may_skip, attempt.is_open = True, False, False
                if closers.expected.pick(closer) is Closer.LAST:
                    attempt.end = buffer.at
                    return True
            elif buffer.ends_within(closers.own) and not (self.is_closed and len(buffer.text) - buffer.pos == 1):
                buffer.pos, self.is_closed = len(buffer.text), True
            elif self._may_be_debris(char, end) and (yield from buffer.take(closers.debris)):
                attempt.repair("extra_closer")
            elif char == "<" and (yield from buffer.match(ANY_PARAMETER)):
                attempt.fail(OUTSIDE)
                yield from buffer.find(closers.own)
            elif may_skip and (yield from self._skip_damage(attempt, end)):
                may_skip = False
            else:
                break
            end = buffer.at
        buffer.seek(end)
        attempt.end = end
        return False

    def _may_be_debris(self, char: str, end: int) -> bool:
        """After an unmarked call in mid-reply, a bracket on a later line closes a document that it is part of."""
        if char in "]})" and not self.marking and self._is_tentative(self):
            return "\n" not in self.buffer.slice(end, self.buffer.at)
        return char in "<[]})\"'>;,"

    def _skip_damage(self, attempt: Attempt, end: int) -> Reader[bool]:
        """Move past what still belongs to a call whose body ended too early."""
        buffer = self.buffer
        # After an unmarked call in mid-reply, a quote on a later line is more of the code that it stands in.
        continuations = ",\"'{" if self.explicit else "," if self._is_tentative(self) else ",\"'"
        goes_on = "\n" not in buffer.slice(end, buffer.at) or buffer.text[buffer.pos] in continuations
        if goes_on and (yield from buffer.match(OVERFLOW)):
            attempt.fail(OUTSIDE)
            yield from skip_rest(self, 1)
            end = buffer.at
        elif self.explicit and (yield from self._names_absent_parameter(attempt)):
            attempt.fail(OUTSIDE)
        if attempt.fault != "malformed":
            return False
        reach = None if self.marking is Marking.ADDRESS else CLOSER_REACH
        is_found = self.explicit and (yield from find_closer(buffer, self._closers.own, self.catalog, reach))
        if reach and not is_found:  # a message with a recipient has nothing but its call in it
            buffer.seek(end)
        return True

    def _names_absent_parameter(self, attempt: Attempt) -> Reader[bool]:
        if not (absent := absent_parameters(self, attempt)):
            return False
        return bool((yield from self.buffer.match(shared(f"{either(map(re.escape, absent))} ?[:=]"))))

    def _note_no_body(self, no_body: NoBody) -> None:
        if no_body is not NoBody.EMPTY:
            attempt = self.begin()
            attempt.end = self.buffer.at
            attempt.fail("no call can be read between its markers")
            if no_body is NoBody.CUT:
                attempt.cut()

    # What the grammars ask.

    def begin(self) -> Attempt:
        attempt = Attempt(self.buffer, self.buffer.at if self._unit_start is None else self._unit_start)
        attempt.format = (self._outer[0].formats[0] if self._outer and not self.format.marking else self.format).name
        self._unit_start = None
        self.attempts.append(attempt)
        return attempt

    def show(self, attempt: Attempt) -> None:
        if not self._previews:
            return
        self._shown, attempt.shown = attempt, (self.buffer.at, self.buffer.at)
        is_call = attempt.name and (self.explicit or self.offers(attempt.name)) and not self._is_tentative(self)
        if is_call and attempt.index is None:
            self._previews.start(attempt)

    def hide(self) -> None:
        if self._previews and self._shown:
            self._shown.shown = (self._shown.shown[0], self.buffer.at)
            self._previews.stop()

    def offers(self, name: str) -> bool:
        return bool(self._toolset and self._toolset._names.resolve(name, any_namespace=bool(self.marking)))

    def parameters(self, name: str | None) -> Collection[str] | None:
        if self._toolset and name and (resolved := self._toolset._names.resolve(name)):
            return self._toolset._tools[resolved].shape.properties
        return None

    def call_end(self) -> Pattern:
        return self._closers.own

    def call_start(self) -> Pattern:
        return self._closers.call_start

    def markup(self) -> Markup:
        return self.format.markup

    def other_closers(self) -> Pattern:
        return ANY_CLOSER

    def at_edge(self, char: str) -> Reader[bool]:
        if char not in "<[`✿":
            return False
        buffer = self.buffer
        if not char or (yield from buffer.match(self._closers.own)):
            return True
        if char == "[" and not (yield from buffer.match(shared(r"\[[A-Z/e]"))):  # most are just lists
            return False
        return bool((yield from buffer.match(self.catalog.edges))) or buffer.ends_within(self.catalog.edges)

    def is_closing(self) -> Reader[bool]:
        buffer = self.buffer
        if buffer.pos == len(buffer.text):
            return False
        if (yield from buffer.match(self._closers.own)) or (yield from buffer.match(self._closers.debris)):
            return True
        has_begun = len(buffer.text) - buffer.pos > 1 and buffer.ends_within(self._closers.own)
        return has_begun and not buffer.hit_length
