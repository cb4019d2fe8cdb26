"""The two ordinary whole replies, read without the scanner: nothing but well-formed calls, and nothing but prose."""

from __future__ import annotations

from .._finish import is_clean, speaks_of_calls, standard
from .._formats.catalog import Catalog
from .._reply import Origin, Reply
from .._results import Extraction, extraction_of
from .._tools.index import ToolIndex
from .judge import Judge
from .search import is_only_prose
from .well_formed import read_last_calls


def read_ordinary(
    text: str, reply: Reply | None, catalog: Catalog, tools: ToolIndex | None, repair: bool, finish_reason: str | None
) -> Extraction | None:
    """`None` for any other reply. `reply` is the server's message, if the text came in one."""
    extras = origin = None
    if reply:
        if reply.calls or reply.reasoning:
            return None
        extras = dict(reply.extras) or None
        origin = reply.origin
    if tools and tools.addresses:
        origin = (origin or Origin()).with_addresses(tools.addresses)
    if finish_reason:
        finish_reason = standard(finish_reason)

    is_indented = text[:1].isspace()  # so it may be a block of code
    attempts = [] if is_indented else read_last_calls(text, 0, catalog, tools, only_marked=False)
    if attempts:
        return extraction_of(Judge(tools, repair).decide_all(attempts), None, None, finish_reason, extras, origin)
    may_have_lost_call = speaks_of_calls(finish_reason) or not is_clean(finish_reason)
    if may_have_lost_call or not is_only_prose(text, catalog, tools):
        return None
    return extraction_of([], text or None, None, finish_reason, extras, origin)
