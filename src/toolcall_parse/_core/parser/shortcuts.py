"""An ordinary whole reply, read without the scanner: reasoning, prose and well-formed calls, any of which may lack.

At the first thing out of the ordinary, each function here gives `None`, and the scanner reads the reply.
"""

from __future__ import annotations

import re

from ..buffer import Buffer
from ..formats import FormatSpec, Marking
from ..formats.catalog import Catalog, Opener, closers_for
from ..formats.markers import USER_LABEL
from ..grammars.builder import Attempt
from ..grammars.values import decode_object
from ..patterns import compiled
from ..reply import Origin, Reply, ServerCall, is_clean, speaks_of_calls, standard
from ..results import Parsed
from ..schemas import ToolIndex
from .judge import Judge
from .search import FENCE, searches_for

_THINK, _END_OF_THINKING = "<think>", "</think>"
# A marker after this is not quoted, and not in a block or a sentence.
_PLAIN_LAST_LINE = re.compile(r'(?:[^\s>|"`\[{][^"`]*(?:(?<!\.)[.!?。！？：] ?|:))?').fullmatch
_OPENS_BLOCK = re.compile(r"(?i)<!--|<pre").search
_QUOTES_USER = compiled(rf"\n[ \t\r]*{USER_LABEL}").search

_Parts = tuple[str | None, str | None, list[Attempt]]
"""A reply's content, its reasoning, and its calls."""


def read_ordinary(
    text: str,
    reply: Reply | None,
    catalog: Catalog,
    tools: ToolIndex | None,
    in_reasoning: bool | None,
    repair: bool,
    finish_reason: str | None,
) -> Parsed | None:
    """`reply` is the server's message, if the text came in one."""
    extras = origin = None
    if finish_reason:
        finish_reason = standard(finish_reason)
    if reply:
        parts = _parts_of_reply(reply, catalog, tools, in_reasoning, finish_reason)
        extras = dict(reply.extras) or None
        origin = reply.origin
    else:
        parts = _parts_of_text(text, catalog, tools, in_reasoning)
    if parts is None:
        return None
    content, reasoning, attempts = parts
    if not attempts and (speaks_of_calls(finish_reason) or not is_clean(finish_reason)):  # a call may have been lost
        return None
    if tools and tools.addresses:
        origin = (origin or Origin()).with_addresses(tools.addresses)
    verdicts = Judge(tools, repair).decide_all(attempts) if attempts else []
    return Parsed(verdicts, content, reasoning, finish_reason, extras, origin)


def _parts_of_reply(
    reply: Reply, catalog: Catalog, tools: ToolIndex | None, in_reasoning: bool | None, finish_reason: str | None
) -> _Parts | None:
    if reply.reasoning and not _is_only_thought(reply.reasoning, catalog, tools, is_before_call=bool(reply.calls)):
        return None
    parts = _parts_of_text(reply.text, catalog, tools, False if reply.reasoning else in_reasoning)
    if parts is None:
        return None
    content, reasoning, attempts = parts
    if reply.calls and (attempts or not is_clean(finish_reason)):
        return None
    for call in reply.calls:
        attempt = _well_formed(call, tools)
        if attempt is None:
            return None
        attempts.append(attempt)
    return content, reply.reasoning + (reasoning or "") or None, attempts


def _well_formed(call: ServerCall, tools: ToolIndex | None) -> Attempt | None:
    text = call.arguments
    arguments, end = decode_object(text, 0)
    if arguments is None or end < len(text) or call.form != "json" or not (tools and call.name in tools.by_name):
        return None
    return Attempt(
        call.name, arguments, text, False, None, Buffer(text, True), (0, end), id=call.id, extras=call.extras
    )


def _parts_of_text(text: str, catalog: Catalog, tools: ToolIndex | None, in_reasoning: bool | None) -> _Parts | None:
    if not text:
        return None, None, []
    may_be_bare = not (in_reasoning or text[0].isspace())  # an indented call may be a block of code
    if may_be_bare and (attempts := read_last_calls(text, 0, catalog, tools, only_marked=False)):
        return None, None, attempts

    reasoning, prose_start = _reasoning_in(text, in_reasoning)
    if prose_start is None:
        return None
    searches = searches_for(catalog)
    calls_start = searches.first_marker(text, prose_start)
    prose = text[prose_start:calls_start]
    has_calls = calls_start < len(text)
    if prose and not prose.isspace():
        sentences = searches.without_code(prose, tools.names if tools else None)
        if searches.may_show_call(sentences, tools) or (has_calls and _may_hold_call(sentences)):
            return None
    attempts = read_last_calls(text, calls_start, catalog, tools, only_marked=True)
    if has_calls and not (attempts and _PLAIN_LAST_LINE(prose.rpartition("\n")[2])):
        return None
    # Otherwise `</think>` may stand in a string of a call, which goes on in what looks like prose.
    is_surely_reasoning = text.startswith(_THINK) or bool(in_reasoning and not text[0].isspace())
    is_before_call = has_calls and is_surely_reasoning and not prose.strip()
    if reasoning and not _is_only_thought(reasoning, catalog, tools, is_before_call=is_before_call):
        return None
    if prose_start:
        prose = prose.strip()
    return (prose.rstrip() if has_calls else prose) or None, reasoning or None, attempts


def _reasoning_in(text: str, in_reasoning: bool | None) -> tuple[str, int | None]:
    """That in the usual tags, and where the rest begins. The prompt may have had the first tag."""
    end = text.find(_END_OF_THINKING)
    if end < 0:
        return "", None if in_reasoning else 0
    rest = end + len(_END_OF_THINKING)
    is_opened = text.startswith(_THINK)
    reasoning = text[len(_THINK) if is_opened else 0 : end]
    may_be_in_block = not is_opened and _has_fence(reasoning)
    is_closed = _PLAIN_LAST_LINE(reasoning.rpartition("\n")[2]) and not may_be_in_block
    if not is_closed or (in_reasoning is False and not is_opened) or text[rest : rest + 1] not in "\n<":
        return "", None
    return reasoning.strip() if is_opened else reasoning.rstrip(), rest


def _is_only_thought(text: str, catalog: Catalog, tools: ToolIndex | None, *, is_before_call: bool) -> bool:
    """Before a call, whatever it shows is only a draft."""
    if text.startswith("\ufeff"):  # the scanner takes it for a blank
        return False
    searches = searches_for(catalog)
    return searches.first_marker(text) == len(text) and (is_before_call or not searches.may_show_call(text, tools))


def _may_hold_call(prose: str) -> bool:
    """Whether a call after it may stand in a block, or in someone else's turn."""
    return _has_fence(prose) or bool(("<" in prose and _OPENS_BLOCK(prose)) or _QUOTES_USER(f"\n{prose}"))


def _has_fence(text: str) -> bool:
    return FENCE in text or "~~~" in text


# The well-formed calls that end a whole reply, read in a few steps. Most replies end so, and then no rule has anything
# to decide. This uses the same specs as the readers that can wait and mend, and gives way to them at the first thing
# out of the ordinary. A property checks that the two always agree.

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
