"""What a marker opens: a format, another dialect inside it, a call with no body, or nothing."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple

from .._formats.catalog import END_TOKEN, Catalog
from .._formats.leads import Entry
from .._formats.record import Format, Marking
from .._grammars.base import NotACall
from .._text.buffer import Buffer, Reader
from .._tools.toolset import Toolset
from .closers import CLOSER_REACH, closers_for, find_closer

_MAX_NESTED_MARKERS = 2
_WORD_IN_PROSE = re.compile(r"\s+([^\s<{\[(]+)\s*")


class NoBody(Enum):
    CUT = auto()
    UNREADABLE = auto()
    EMPTY = auto()
    """Markup with no attempt at a call in it."""


class Opening(NamedTuple):
    format: Format
    outer: tuple[Entry, ...] = ()
    """The markers of other formats that were passed on the way."""
    no_body: NoBody | None = None
    """If set, the whole frame has been passed."""


def read_opening(buffer: Buffer, catalog: Catalog, entry: Entry, toolset: Toolset | None) -> Reader[Opening]:
    """Move to where a format's lead begins, or raise `NotACall`."""
    outer: tuple[Entry, ...] = ()
    start = after_marker = buffer.at
    while True:
        if lead := (yield from buffer.match(entry.leads, by_words=bool(entry.marking))):
            return Opening(entry.leads.pick(lead), outer)
        if entry.marking and (lead := (yield from buffer.match(entry.mixed_leads))):
            return Opening(entry.mixed_leads.pick(lead), outer)
        is_cut = buffer.ends_within(entry.leads)
        if entry.marking < Marking.RESERVED:
            break
        start, outer = buffer.at, (*outer, entry)
        yield from buffer.take(entry.marker)
        after_marker = buffer.at
        yield from buffer.peek()
        if is_cut or len(outer) > _MAX_NESTED_MARKERS or not (inner := (yield from buffer.match(catalog.openers))):
            if not is_cut and (lead := (yield from buffer.match(catalog.loose))):
                return Opening(catalog.loose.pick(lead), outer)
            is_cut = is_cut or buffer.ends_within(catalog.loose)
            break
        entry = catalog.openers.pick(inner)
    if not outer:
        return _cut_header(buffer, entry, is_cut)
    buffer.seek(after_marker)
    no_body = yield from _read_without_body(buffer, catalog, outer, start, toolset, is_cut)
    return Opening(outer[0].formats[0], outer, no_body)


def _read_without_body(
    buffer: Buffer, catalog: Catalog, outer: tuple[Entry, ...], start: int, toolset: Toolset | None, is_cut: bool
) -> Reader[NoBody]:
    after_marker, entry = buffer.at, outer[-1]
    if is_cut:
        buffer.pos = len(buffer.text)
    elif closer := (yield from find_closer(buffer, closers_for(entry.formats[0], outer, "").own, catalog)):
        is_section = all(format.open and format.head for format in entry.formats)
        is_empty = is_section and not buffer.slice(after_marker, buffer.at).strip()
        buffer.pos = closer.end()
        return NoBody.EMPTY if is_empty else NoBody.UNREADABLE
    else:  # an end token cuts a lead short as surely as the end of the text does
        buffer.seek(after_marker)
        token = yield from buffer.find(END_TOKEN, after_marker + CLOSER_REACH)
        if not token or not entry.leads.probe.match(buffer.slice(start, buffer.at), partial=True):
            raise NotACall
    word = _WORD_IN_PROSE.fullmatch(buffer.slice(after_marker, buffer.at))
    if word and not (is_cut and buffer.hit_length) and not (toolset and toolset._names.begins_one(word[1])):
        raise NotACall
    return NoBody.CUT


def _cut_header(buffer: Buffer, entry: Entry, is_cut: bool) -> Opening:
    """Where the reply ends in a message's header, that is markup whether or not it has a recipient yet."""
    addressed = [format for format in entry.formats if format.marking is Marking.ADDRESS] if is_cut else []
    rest = buffer.slice(buffer.at, buffer.end).strip() if addressed else ""
    is_recipient = buffer.hit_length and any(format.cue and rest.startswith(format.cue) for format in addressed)
    if not addressed or not (entry.marking or is_recipient):
        raise NotACall
    buffer.pos = len(buffer.text)
    is_call = not entry.marker.exact.fullmatch(rest) and any(format.cue in rest for format in addressed)
    return Opening(addressed[0], (), NoBody.CUT if is_call else NoBody.EMPTY)
