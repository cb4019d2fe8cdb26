"""One frame: from an opening marker, through one or more calls, to the last closer.

The frame picks the format, lets its grammar read each body, and answers the grammar's questions
about the markers around it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from .._formats.catalog import ANY_PARAMETER, Catalog, Entry, unit_of
from .._formats.record import Format, Marking
from .._grammars.base import Attempt, NotACall
from .._grammars.sequence import OUTSIDE, OVERFLOW
from .._grammars.values import skip_rest
from .._text.buffer import Buffer, Reader
from .._text.patterns import Choice, Pattern, shared
from .._tools.toolset import Toolset
from .closers import Closer, Closers, closer_or_opener, closers_for
from .previews import Previews

CLOSER_REACH = 256
"""How far a closer may be from a marker with no readable body, for the two to be a malformed call."""
_MAX_NESTED_MARKERS = 2
_ENDS_WORD = re.compile(r"\W").search
_WORD_IN_PROSE = re.compile(r"\s+([^\s<{\[(]+)\s*")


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
        if lead := (yield from buffer.match(entry.leads, _ENDS_WORD if entry.marking else None)):
            format = entry.leads.pick(lead)
        elif nested := (yield from self._find_nested(entry)):
            format = nested
        else:
            return
        self.marking = Marking.RESERVED if self._outer else format.marking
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
                self._cut_rest()
                return False
        buffer.seek(end)
        return False

    def _read_closers(self) -> Reader[bool]:
        """Pass the closers and debris after a body. True if the frame's last closer was among them."""
        buffer, closers, end = self.buffer, self._closers, self.buffer.at
        attempt = self.attempts[-1] if self.attempts else Attempt()
        may_skip = True
        while char := (yield from buffer.peek()):
            if closer := (yield from buffer.take(closers.expected)):
                self.is_closed, may_skip = True, False
                if closers.expected.pick(closer) is Closer.LAST:
                    attempt.end = buffer.at
                    return True
            elif buffer.ends_within(closers.own) and not (self.is_closed and len(buffer.text) - buffer.pos == 1):
                buffer.pos, self.is_closed = len(buffer.text), True
            elif char in "<[]})\"'>;," and (yield from buffer.take(closers.debris)):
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

    def _skip_damage(self, attempt: Attempt, end: int) -> Reader[bool]:
        """Move past what still belongs to a call whose body ended too early."""
        buffer = self.buffer
        on_same_line = "\n" not in buffer.slice(end, buffer.at)
        if (on_same_line or buffer.text[buffer.pos] in ",\"'") and (yield from buffer.match(OVERFLOW)):
            attempt.fail(OUTSIDE)
            yield from skip_rest(self, 1)
            end = buffer.at
        if attempt.fault != "malformed":
            return False
        reach = None if self.marking is Marking.ADDRESS else CLOSER_REACH
        if not (self.explicit and ((yield from self._find_closer(self._closers.own, reach)) or not reach)):
            buffer.seek(end)
        return True

    def _find_closer(self, closer: Pattern, reach: int | None) -> Reader[re.Match[str] | None]:
        """Move to the closer, if it comes within reach and before another opener."""
        limit = None if reach is None else self.buffer.at + reach
        found = yield from self.buffer.find(closer_or_opener(closer, self.catalog.openers), limit)
        return found if found and found[1] else None

    def _find_nested(self, entry: Entry) -> Reader[Format | None]:
        """No format of the entry fits. Look for another dialect inside its marker, or else settle what it is."""
        buffer, catalog = self.buffer, self.catalog
        is_cut = buffer.ends_within(entry.leads)
        if entry.marking < Marking.RESERVED or not (yield from buffer.take(entry.marker)):
            if not is_cut:
                raise NotACall
            self._end_in_header(entry)
            return None
        self._outer += (entry,)
        after_marker = buffer.at
        yield from buffer.peek()
        choices: Choice[Format] = catalog.loose
        may_nest = not is_cut and len(self._outer) <= _MAX_NESTED_MARKERS
        if may_nest and (inner := (yield from buffer.match(catalog.openers))):
            choices = (nested := catalog.openers.pick(inner)).leads
            if not (yield from buffer.match(choices)) and nested.marking is Marking.RESERVED:
                return (yield from self._find_nested(nested))
        if not is_cut and (lead := (yield from buffer.match(choices))):
            return choices.pick(lead)
        is_cut = is_cut or buffer.ends_within(choices)
        buffer.seek(after_marker)
        yield from self._read_without_body(is_cut)
        return None

    def _read_without_body(self, is_cut: bool) -> Reader[None]:
        buffer, start = self.buffer, self.buffer.at
        self.format, self.marking = self._outer[0].formats[0], Marking.RESERVED
        if is_cut:
            word = _WORD_IN_PROSE.fullmatch(buffer.slice(start, buffer.end))
            if word and not buffer.hit_length and not (self._toolset and self._toolset._names.begins_one(word[1])):
                raise NotACall
            self._cut_rest()
        elif closer := (yield from self._find_closer(closers_for(self.format, self._outer, "").own, CLOSER_REACH)):
            is_section = all(format.open and format.head for format in self._outer[-1].formats)
            is_empty = is_section and not buffer.slice(start, buffer.at).strip()
            buffer.pos = closer.end()
            if not is_empty:  # a section with no call in it is no attempt
                attempt = self.begin()
                attempt.fail("no call can be read between its markers")
                attempt.end = buffer.at
        else:
            raise NotACall

    def _end_in_header(self, entry: Entry) -> None:
        """The reply ends in a message's header, which is markup whether or not it has a recipient yet."""
        buffer = self.buffer
        rest = buffer.slice(self.start, buffer.end).strip()
        addressed = [format for format in entry.formats if format.marking is Marking.ADDRESS]
        is_recipient = buffer.hit_length and any(format.cue and rest.startswith(format.cue) for format in addressed)
        if not addressed or not (entry.marking or is_recipient):
            raise NotACall
        self.format, self.marking = addressed[0], Marking.ADDRESS
        if not entry.marker.exact.fullmatch(rest) and any(format.cue in rest for format in addressed):
            self._cut_rest()
        buffer.pos = len(buffer.text)

    def _cut_rest(self) -> None:
        attempt = self.begin()
        attempt.cut()
        self.buffer.pos = len(self.buffer.text)
        attempt.end = self.buffer.at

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
