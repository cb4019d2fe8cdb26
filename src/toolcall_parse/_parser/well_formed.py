"""The well-formed calls that end a whole reply, read in a few steps.

Most replies end so, and then no rule has anything to decide. This uses the same specs as the
readers that can wait and mend, and gives way to them at the first thing out of the ordinary. A
stream's calls go to those readers, so every test that compares the two checks this as well.
"""

from __future__ import annotations

import re

from .._formats.catalog import Catalog, Opener, closers_for
from .._formats.spec import Marking
from .._grammars.builder import Attempt
from .._text.buffer import Buffer
from .._tools.index import ToolIndex

_VISIBLE = re.compile(r"[^ \t\r\n]")


def read_last_calls(buffer: Buffer, catalog: Catalog, tools: ToolIndex | None, *, only_marked: bool) -> list[Attempt]:
    """The calls from the buffer's position on, if nothing else stands there."""
    text = buffer.slice(0, buffer.end)
    stops = catalog.stops
    attempts: list[Attempt] = []
    position: int | None = buffer.at
    while position is not None:
        visible = _VISIBLE.search(text, position)
        if not visible:
            return attempts
        start = visible.start()
        marker = stops.exact.match(text, start)
        if marker:
            opener = stops.pick(marker)
            position = _read_block(buffer, text, start, opener, tools, attempts) if isinstance(opener, Opener) else None
        elif position == 0 and not only_marked and visible[0] in catalog.line_starts:
            # Whether an unmarked call counts depends on the lines around it, unless it is the whole reply.
            position = _read_block(buffer, text, start, catalog.at_line_start, tools, attempts)
            if position and _VISIBLE.search(text, position):
                break
        else:
            break
    return []


def _read_block(
    buffer: Buffer, text: str, start: int, opener: Opener, tools: ToolIndex | None, attempts: list[Attempt]
) -> int | None:
    """Add the block's calls to `attempts`, and return where it ends."""
    found = opener.openings.exact.match(text, start)
    if not found:
        return None
    spec = opener.openings.pick(found)
    opening = spec.opening.exact.match(text, start)
    if not opening or not spec.is_plain or (spec.open and not opening["wrapper"]):
        return None
    markers = closers_for(spec, (), "")
    body = spec.body.read_well_formed(opening, markers)
    if not body:
        return None
    calls, end = body
    if spec.repeats and len(calls) > 1:  # each should have had its own markers
        return None
    closers = markers.all_in_order.match(text, end)
    if closers:
        end = closers.end()
    elif spec.closers:
        return None

    for call in calls:
        name, arguments, source, is_untyped, call_start, call_end = call
        tool = tools.by_name.get(name) if tools else None
        if tool is None:
            if tools or spec.marking < Marking.ADDRESS:
                return None
        elif not tool.shape.properties.issuperset(arguments):  # an undeclared key may be a slip
            return None
        span = (start if call is calls[0] else call_start, end if call is calls[-1] else call_end)
        attempts.append(Attempt(name, arguments, source, is_untyped, spec.name, buffer, span))
    return end
