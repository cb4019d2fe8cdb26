"""A try as a value, and what several of them add up to.

The valid calls of an earlier try stand. A later one can only take the place of what was rejected.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._ids import new_id
from .._reply import Json, Reply
from .._results import (
    Extraction,
    ToolCall,
    Verdict,
    as_sent,
    sent_finish_of,
    up_to_first_rejection,
    verdicts_of,
    with_verdicts,
)
from .._text.exact_json import canonical
from .._tools.index import ToolIndex
from .delivery import is_answer, is_blank
from .faults import ServerError
from .plans import Plan
from .reader import assembled
from .steps import Head

REPEATED_CALL = "repeated_call"


@dataclass(frozen=True)
class Try:
    """One request, and what came of it. With no result and no failure, its response is not ours to read."""

    plan: Plan
    head: Head | None = None
    result: Extraction | None = None
    error: ServerError | None = None
    """Beside a result, the error that it was read from."""
    exception: Exception | None = None
    usage: Json | None = None
    whole: Json | None = None
    """The response, unless it was streamed."""
    is_as_sent: bool = False
    """That is the server's own, with nothing restored or made up."""
    pieces: Sequence[Reply] = ()
    """The reply before it was mended."""
    has_shown: bool = False
    """The caller has seen some of its text or reasoning."""
    index: int = 0
    """Of its choice, where the request asked for several."""
    other_choices: Sequence[Try] = ()

    @property
    def reply(self) -> Reply:
        return self.pieces[0] if self.whole else assembled(self.pieces, is_whole=True)

    @property
    def has_failed(self) -> bool:
        return self.result is None and bool(self.error or self.exception)


def calls_of(result: Extraction) -> list[ToolCall]:
    return up_to_first_rejection(result)[0]


def is_words(result: Extraction) -> bool:
    """Whether it could stand as the model's answer."""
    return is_answer(result) and not is_blank(result)


def standings(tries: Sequence[Try], tools: ToolIndex) -> list[Extraction]:
    """The reply as it stood after each try that had a result."""
    found: list[Extraction] = []
    for each in tries:
        if each.result is None:
            continue
        if not found or is_blank(found[-1]):
            found.append(each.result)
        elif not is_blank(each.result):
            # Told that it repeats itself, the model makes its calls again if it still wants them.
            earlier = with_verdicts(found[-1], []) if each.plan.fault == REPEATED_CALL else found[-1]
            found.append(_with_retry(earlier, each.result, tools))
    return found


def best_of(tries: Sequence[Try], tools: ToolIndex) -> Extraction | None:
    """The latest calls, or else the first answer, since a later one answers us. `None` if the last failure stands."""
    found = standings(tries, tools)
    if not found or (is_blank(found[-1]) and tries[-1].has_failed):
        return None
    if calls_of(found[-1]):
        return found[-1]
    return next(filter(is_words, found), None) or next(filter(calls_of, found), found[-1])


def _with_retry(result: Extraction, retry: Extraction, tools: ToolIndex) -> Extraction:
    """The calls before the first rejected one stand, and the retry's take the place of the rest."""
    calls, rest = up_to_first_rejection(result)
    accepted = set(map(_identity, calls))
    offers = [verdict for verdict in verdicts_of(retry) if _identity(verdict) not in accepted]
    if is_answer(retry) and retry.content and not calls:
        return replace(retry, reasoning=result.reasoning)
    if is_answer(retry) or not _is_about(rest, offers, tools):
        return result
    _inherit(offers, calls, rest)
    return with_verdicts(result, [*calls, *offers], sent_finish_of(retry))


def _identity(verdict: Verdict) -> str | None:
    return canonical([verdict.name, verdict.args]) if isinstance(verdict, ToolCall) else None


def _is_about(rest: Sequence[Verdict], offers: Sequence[Verdict], tools: ToolIndex) -> bool:
    """Told that a call failed, a small model may call any other tool. That is no answer, if we know which it meant."""
    meant = set().union(*(_tools_meant_by(verdict, tools) for verdict in rest))
    return bool(offers) and (not meant or any(meant & _tools_meant_by(offer, tools) for offer in offers))


def _tools_meant_by(verdict: Verdict, tools: ToolIndex) -> set[str]:
    if isinstance(verdict, ToolCall):
        return {verdict.name}
    if not verdict.name:
        return {name for name in tools.by_name if name in verdict.raw}
    if verdict.name in tools.by_name and verdict.reason == "unknown_tool":  # `tool_choice` wanted another
        return set()
    return set(filter(None, [tools.names.resolve(verdict.name) or tools.names.nearest(verdict.name)]))


def _inherit(offers: Sequence[Verdict], calls: Sequence[ToolCall], rest: Sequence[Verdict]) -> None:
    for call in filter(None, map(as_sent, offers)):
        if any(call.id == earlier.id for earlier in calls):
            call.id = new_id()  # some servers number the calls of every reply from 0
    # Gemini signs only a reply's first call, and wants that signature back.
    old, new = as_sent(rest[0]) if rest else None, as_sent(offers[0])
    if old and new and new.model_extra is not None:
        new.model_extra.update({**(old.model_extra or {}), **new.model_extra})


def total_usage(tries: Sequence[Try]) -> Json | None:
    total = None
    for each in tries:
        total = _added(total, each.usage) if total else each.usage
    return total


def _added(total: Json, more: object) -> Json:
    if not isinstance(more, dict):
        return total
    added = dict(total)
    for key, value in total.items():
        if isinstance(value, dict):
            added[key] = _added(value, more.get(key))
        elif isinstance(value, int) and isinstance(more.get(key), int):
            added[key] = value + more[key]
    return added
