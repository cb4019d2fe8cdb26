"""What an opener leads to, where none of its own formats follows: another dialect, a call with no body, or nothing."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from .._formats.catalog import Catalog
from .._formats.closers import closers_for
from .._formats.openers import Opener
from .._formats.record import Marking, Record
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern
from .._tools.toolset import ToolIndex

CLOSER_REACH = 256
"""How far a closer may be from a marker with no readable body, for the two to be a malformed call."""
_MAX_NESTED_MARKERS = 2
_WORD_IN_PROSE = re.compile(r"\s+([^\s<{\[(]+)\s*")


class NoBody(Enum):
    CUT = auto()
    UNREADABLE = auto()
    EMPTY = auto()
    """Markup with no attempt at a call in it."""


class Opening(NamedTuple):
    record: Record
    outer: tuple[Opener, ...] = ()
    """The markers of other formats that were passed on the way."""
    no_body: NoBody | None = None
    """If set, all of the markup has been passed."""

    @property
    def marking(self) -> Marking:
        return Marking.RESERVED if self.outer else self.record.marking


def read_unusual_opening(
    buffer: Buffer, catalog: Catalog, opener: Opener, tools: ToolIndex | None
) -> Reader[Opening | None]:
    """Move to where a record's opening begins."""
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
    return no_body and Opening(outer[0].records[0], outer, no_body)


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
    closer = yield from find_closer(buffer, closers_for(outer[-1].records[0], outer, "").call_end, catalog, None)
    if not (closer and tools.names.may_be_called_in(buffer.slice(start, buffer.at))):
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
        closer = yield from find_closer(
            buffer, closers_for(opener.records[0], outer, "").call_end, catalog, CLOSER_REACH
        )
        if closer:
            is_section = all(record.open and record.head for record in opener.records)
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
    # "Wrap it in <tool_call> tags" ends in what could have been a name.
    word = _WORD_IN_PROSE.fullmatch(buffer.slice(after_marker, buffer.at))
    if word and not (is_cut and buffer.is_cut_short) and not (tools and tools.names.begins_one(word[1])):
        return None
    return NoBody.CUT


def _cut_weak_opening(buffer: Buffer, opener: Opener, tools: ToolIndex | None) -> Opening | None:
    """A marker that is also ordinary text was a call's if it names a tool, as in `<function name="ping"></func`."""
    if not (opener.marking and tools and buffer.ends_within(opener.openings)):
        return None
    if not tools.names.may_be_called_in(buffer.slice(buffer.at, buffer.end)):
        return None
    buffer.skip_to_end()
    return Opening(opener.records[0], (opener,), NoBody.CUT)


def _cut_header(buffer: Buffer, opener: Opener) -> Opening | None:
    """Where the reply ends in a message's header, that is markup whether or not it has a recipient yet."""
    could_be_header = opener.addressed and (opener.marking or buffer.is_cut_short)
    if not could_be_header or not buffer.ends_within(opener.openings):
        return None
    rest = buffer.slice(buffer.at, buffer.end).strip()
    if not opener.marking and not any(record.cue and rest.startswith(record.cue) for record in opener.addressed):
        return None
    buffer.skip_to_end()
    is_call = not opener.marker.exact.fullmatch(rest) and any(record.cue in rest for record in opener.addressed)
    return Opening(opener.addressed[0], (), NoBody.CUT if is_call else NoBody.EMPTY)
