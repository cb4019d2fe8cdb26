"""Asking again for a call that was rejected."""

from __future__ import annotations

from .._ids import new_id
from .._protocols.base import Request
from .._protocols.prompt import MUST_CALL
from .._reply import Json
from .._results import (
    NO_ANSWER,
    Extraction,
    RejectedCall,
    ToolCall,
    Verdict,
    as_attempt,
    call_in,
    origin_of,
    server_fields_of,
    taken_from_content,
    verdicts_of,
    with_verdicts,
)
from .._tools.toolset import ToolIndex


def ask_again(request: Request, result: Extraction) -> Request:
    """The history, the attempt as plain text, and why it failed.

    The question is restated, since small models otherwise lose it: told that `city` is missing, they invent one.
    """
    problem = result.feedback()[0]["content"] if result.rejected else MUST_CALL
    feedback = f"{problem}\n\nMy request was: {request.question}" if request.question else problem
    attempt = as_attempt(result, (), origin_of(result).api)
    return request.followed_by(attempt if attempt.content else attempt._replace(text=NO_ANSWER), feedback)


def tool_to_force(result: Extraction, tools: ToolIndex) -> list[str] | None:
    """The tool that a retry is sure to be for. A forced call is one call, and must be one that the model meant."""
    if len(result.rejected) != 1 or not taken_from_content(result):
        return None
    name = tools.names.resolve(result.rejected[0].name or "")
    return [name] if name else None


def merge(result: Extraction, retry: Extraction, tools: ToolIndex) -> Extraction:
    """Put the retry's calls in the place of the rejected ones that they mend, and discard its others."""
    verdicts = list(verdicts_of(result)) or list(verdicts_of(retry))
    kept = [(call.function.name, call.args) for call in result.tool_calls]
    offers: list[Verdict] = [call for call in retry.tool_calls if (call.function.name, call.args) not in kept]
    offers += retry.rejected
    for position, verdict in enumerate(verdicts_of(result)):
        if not isinstance(verdict, RejectedCall):
            continue
        offer = next((offer for offer in offers if _mends(offer, verdict, tools)), None)
        if offer is not None:
            offers = [other for other in offers if other is not offer]
            verdicts[position] = _in_place_of(verdict, offer, result)
    is_mended = any(isinstance(verdict, ToolCall) and verdict not in result.tool_calls for verdict in verdicts)
    finish_reason = retry.finish_reason if is_mended else result.finish_reason
    return with_verdicts(result, verdicts, finish_reason)


def _mends(offer: Verdict, rejection: RejectedCall, tools: ToolIndex) -> bool:
    name = offer.function.name if isinstance(offer, ToolCall) else offer.name
    if not rejection.name:
        named = [known for known in tools.by_name if known in rejection.raw]
        return name in named or (not named and isinstance(offer, ToolCall))
    if rejection.name in tools.by_name and rejection.reason == "unknown_tool":  # `tool_choice` wanted another
        return isinstance(offer, ToolCall)
    return name is not None and name == (tools.names.resolve(rejection.name) or tools.names.nearest(rejection.name))


def _in_place_of(rejection: RejectedCall, offer: Verdict, result: Extraction) -> Verdict:
    call = call_in(offer)
    if call and any(other and other.id == call.id for other in map(call_in, verdicts_of(result))):
        call.id = new_id()  # some servers number the calls of every reply from 0
    # Gemini signs only a reply's first call, and wants that signature back.
    inherited = server_fields_of(offer)
    for key, value in server_fields_of(rejection).items():
        inherited.setdefault(key, value)
    return offer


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
