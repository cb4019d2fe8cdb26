"""Whether what a frame holds was meant as calls. The less it is marked, the more it must look like them."""

from __future__ import annotations

from functools import lru_cache

from .._formats.catalog import Catalog
from .._formats.channels import STRIPPED_ROLE
from .._formats.record import Marking
from .._text.buffer import Reader
from .._text.patterns import Pattern
from .._text.templates import pattern_of
from .frame import Frame
from .places import Surroundings

LINE_END = Pattern(r"[ \t\r]{0,64}(?:\n|(?!.))")


def is_unfinished_draft(frame: Frame, around: Surroundings) -> bool:
    """Whether a draft was left unfinished, so that reading it ran on past the end of the reasoning."""
    closer = around.channel.closer if around.channel.is_reasoning else around.draft_closer
    if not closer or not any(call.fault for call in frame.calls):
        return False
    return bool(closer.exact.search(frame.buffer.slice(frame.start, frame.buffer.at)))


def looks_like_calls(frame: Frame, around: Surroundings, catalog: Catalog) -> Reader[bool]:
    """For a frame that no marker announced."""
    buffer, calls = frame.buffer, frame.calls
    is_offered = any(call.name and frame.offers(call.name) for call in calls)
    if frame.marking is Marking.WEAK:
        if not calls:
            return False
        is_cut = buffer.is_cut_short and buffer.is_spent and calls[-1].fault == "truncated"
        return is_offered or is_cut or not any(call.fault for call in calls)
    says_no_call = frame.record.no_call and not calls
    if not (is_offered or frame.is_announced or says_no_call):
        return False
    return buffer.is_spent or (yield from _stands_alone(frame, around, catalog))


def _stands_alone(frame: Frame, around: Surroundings, catalog: Catalog) -> Reader[bool]:
    """Whether nothing but markup follows it on its line, or in its fence."""
    buffer = frame.buffer
    end = buffer.at
    if not (yield from buffer.match(LINE_END)):
        marker = _marker_after_blanks(catalog)
        if not (yield from buffer.match(marker)) and not buffer.ends_within(marker):
            return False
    if around.fence or (frame.record.close and not frame.is_closed):
        if (yield from buffer.peek()) not in ("", "<", "`", "~"):
            return False
        buffer.seek(end)
    return True


@lru_cache(maxsize=64)
def _marker_after_blanks(catalog: Catalog) -> Pattern:
    return Pattern(rf"[ \t]{{0,64}}{catalog.edges.source}|{pattern_of(STRIPPED_ROLE)}")
