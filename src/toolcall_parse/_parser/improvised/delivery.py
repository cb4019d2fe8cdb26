"""Hands a run of improvised attempts to the output, as the place where it stands demands."""

from __future__ import annotations

from ..._formats.catalog import Catalog
from ..._formats.improvised import IMPROVISED
from ..._grammars.base import NotACall
from ..._text.buffer import Buffer, Reader
from ..._tools.toolset import ToolIndex
from ..calls import CallList
from ..fences import is_explained_call
from ..output import Held
from ..places import Kind, Ruling
from ..prose import Prose
from .dress import is_dress
from .reader import LOOKBACK, ImprovisedReader, read_remains


def take_run(
    buffer: Buffer, catalog: Catalog, tools: ToolIndex, calls: CallList, prose: Prose, is_marked: bool
) -> Reader[bool]:
    """Read and deliver the run that begins here, or else stay here."""
    around, output, start = prose.around, prose.output, buffer.at
    prose.hand_over(start)
    earlier = output.section.text_if_within(LOOKBACK)
    opens_reply = earlier is not None and is_dress(earlier)
    if opens_reply and around.fence:
        around.fence.has_text = False
    ruling = around.ruling(Kind.MARKED if is_marked else Kind.IMPROVISED, not opens_reply, in_quote=False)
    is_example = around.fence and not (opens_reply or is_marked) and is_explained_call(buffer)
    if ruling is Ruling.TEXT or is_example:
        return False
    try:
        if (yield from buffer.match(catalog.any_parameter)):
            run = yield from read_remains(buffer, catalog)
        else:
            reader = ImprovisedReader(buffer, catalog, tools, bool(around.fence))
            run = yield from reader.read(prose.recent(LOOKBACK), opens_reply, is_marked)
    except NotACall:
        buffer.reread(start)
        return False
    prose.resume()

    for call in run.calls:
        call.repair(IMPROVISED)
    attempts = [call.attempt(buffer) for call in run.calls]
    text = buffer.slice(start, buffer.at)
    stays = not (is_marked or all(map(calls.would_accept, attempts)))
    counts_now = run.is_settled and (ruling is Ruling.ACCEPT or not (around.is_aside or around.is_reasoning))
    if stays:  # it may never have been meant as a call
        output.keep_dress()
        in_content = [attempt._replace(is_in_content=True) for attempt in attempts]
        if counts_now and run.begins_program:  # the calls held before it are lines of that program too
            output.accept(in_content, text)
        else:
            output.hold(Held.CALLS, text, in_content, text)
    else:
        output.hold(Held.CALLS, text, attempts)

    if around.fence:
        around.fence.has_calls = True
        around.fence.has_text |= stays
        around.fence.is_dropped |= counts_now and not stays
    if counts_now:
        output.confirm()
    if counts_now and run.is_explained:
        calls.expect_echoes(attempts)
    return True
