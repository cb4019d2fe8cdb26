"""Asking again for a call that was rejected, and what then stands as the reply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._finish import is_stopped
from .._ids import new_id
from .._protocols.base import Request
from .._protocols.prompt import MUST_CALL
from .._reply import Json
from .._results import (
    NO_ANSWER,
    Extraction,
    ToolCall,
    Verdict,
    as_attempt,
    as_sent,
    feedback_text,
    origin_of,
    sent_finish_of,
    taken_from_content,
    up_to_first_rejection,
    verdicts_of,
    with_verdicts,
)
from .._text.exact_json import canonical
from .._tools.toolset import ToolIndex
from .delivery import is_answer


def is_worth_asking(tries: Sequence[Extraction], best: Extraction) -> bool:
    """A rejected call is asked for until the model answers in words, and an unconfirmed one once."""
    last = tries[-1]
    _, rest = up_to_first_rejection(best)
    if not rest or is_stopped(sent_finish_of(last)):
        return False
    if len(tries) == 1:
        return True
    return not (_is_words(last) or (is_answer(tries[0]) and is_answer(last)))


def ask_again(request: Request, result: Extraction) -> Request:
    """The history, the attempt as plain text, and why it failed.

    The question is restated, since small models otherwise lose it: told that `city` is missing, they invent one.
    """
    problem = feedback_text(result, holds_back=True) if result.rejected else MUST_CALL
    feedback = f"{problem}\n\nMy request was: {request.question}" if request.question else problem
    attempt = as_attempt(result, (), origin_of(result).api)
    return request.followed_by(attempt if attempt.content else attempt._replace(text=NO_ANSWER), feedback)


def tool_to_force(result: Extraction, tools: ToolIndex) -> list[str] | None:
    """The tool that a retry is sure to be for. A forced call is one call, and must be one that the model meant."""
    _, rest = up_to_first_rejection(result)
    if len(rest) != 1 or not taken_from_content(result):
        return None
    name = tools.names.resolve(rest[0].name or "")
    return [name] if name else None


def best_of(tries: Sequence[Extraction], tools: ToolIndex) -> Extraction:
    first, *retries = tries
    best = first
    for retry in retries:
        best = _with_retry(best, retry, tools)
    calls, _ = up_to_first_rejection(best)
    return first if is_answer(first) and not calls else best


def _with_retry(result: Extraction, retry: Extraction, tools: ToolIndex) -> Extraction:
    """The calls before the first rejected one stand, and the retry's take the place of the rest."""
    calls, rest = up_to_first_rejection(result)
    accepted = set(map(_identity, calls))
    offers = [verdict for verdict in verdicts_of(retry) if _identity(verdict) not in accepted]
    if is_answer(retry) and retry.content and not calls:
        return replace(with_verdicts(result, offers), content=retry.content, finish_reason=retry.finish_reason)
    if is_answer(retry) or not _is_about(rest, offers, tools):
        return result
    _inherit(offers, calls, rest)
    return with_verdicts(result, [*calls, *offers])


def _is_words(result: Extraction) -> bool:
    return bool(result.content) and not verdicts_of(result)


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


def add_usage(total: Json | None, more: object) -> Json | None:
    if not total or not isinstance(more, dict):
        return total
    added = dict(total)
    for key, value in total.items():
        if isinstance(value, dict):
            added[key] = add_usage(value, more.get(key))
        elif isinstance(value, int) and isinstance(more.get(key), int):
            added[key] = value + more[key]
    return added
