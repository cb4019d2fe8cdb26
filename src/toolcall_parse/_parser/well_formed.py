"""The well-formed calls that end a whole reply, read in a few steps.

Most replies end so, and then no rule has anything to decide. This uses the same specs as the readers that can wait and
mend, and gives way to them at the first thing out of the ordinary. A property checks that the two always agree.
"""

from __future__ import annotations

import re

from .._formats.catalog import Catalog, Opener, closers_for
from .._formats.spec import FormatSpec, Marking
from .._grammars.builder import Attempt
from .._text.buffer import Buffer
from .._tools.index import ToolIndex

# The next visible character, with the tag or the token that it begins.
_NEXT = re.compile(r"<[^>]{1,40}>|\[[A-Z_]{1,40}\]|[^ \t\r\n]")


def read_last_calls(
    text: str, position: int, catalog: Catalog, tools: ToolIndex | None, *, only_marked: bool
) -> list[Attempt]:
    """The calls from `position` on, if nothing else stands there."""
    attempts: list[Attempt] = []
    while found := _NEXT.search(text, position):
        start = found.start()
        opener = catalog.by_first_marker.get(found[0]) or _opener_at(text, start, catalog)
        if opener is None:
            return []
        end = _read_block(text, start, opener, tools, attempts)
        if end is None:
            return []
        if opener is catalog.at_line_start:  # then the lines around it have a say, unless it is the whole reply
            is_whole_reply = position == 0 and not _NEXT.search(text, end)
            return attempts if is_whole_reply and not only_marked else []
        position = end
    return attempts


def _opener_at(text: str, start: int, catalog: Catalog) -> Opener | None:
    marker = text[start] in catalog.alphabet and catalog.stops.exact.match(text, start)
    if marker:
        meaning = catalog.stops.pick(marker)
        return meaning if isinstance(meaning, Opener) else None
    return catalog.at_line_start if text[start] in catalog.line_starts else None


def _read_block(text: str, start: int, opener: Opener, tools: ToolIndex | None, attempts: list[Attempt]) -> int | None:
    """Add the block's calls to `attempts`, and return where it ends."""
    spec = opener.specs[0]  # the commonest, which spares compiling the others
    opening = spec.opening.exact.match(text, start)
    if not opening:
        found = opener.openings.exact.match(text, start)
        if not found:
            return None
        spec = opener.openings.pick(found)
        opening = spec.opening.exact.match(text, start)
    if not (opening and spec.is_plain) or (spec.open and not opening["wrapper"]):
        return None
    return _read_calls(spec, opening, tools, attempts)


def _read_calls(
    spec: FormatSpec, opening: re.Match[str], tools: ToolIndex | None, attempts: list[Attempt]
) -> int | None:
    markers = closers_for(spec, (), "")
    body = spec.body.read_well_formed(opening, markers)
    if not body:
        return None
    calls, end = body
    if spec.repeats and len(calls) > 1:  # each should have had its own markers
        return None
    if spec.closers:
        closers = markers.all_in_order.match(opening.string, end)
        if not closers:
            return None
        end = closers.end()

    buffer = Buffer(opening.string, True)
    for call in calls:
        name, arguments, source, is_untyped, call_start, call_end = call
        if tools is None:
            is_known = spec.marking >= Marking.ADDRESS
        else:  # an undeclared key may be a slip
            is_known = name in tools.by_name and tools.by_name[name].shape.properties.issuperset(arguments)
        if not is_known:
            return None
        span = (opening.start() if call is calls[0] else call_start, end if call is calls[-1] else call_end)
        attempts.append(Attempt(name, arguments, source, is_untyped, spec.name, buffer, span))
    return end
