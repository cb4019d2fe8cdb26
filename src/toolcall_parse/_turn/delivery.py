"""From an extraction to what the caller gets: valid calls, or the model's answer, or an error."""

from __future__ import annotations

import logging
from collections.abc import Collection, Set

from .._events import (
    Doubt,
    RejectedCall,
    ToolCall,
    Verdict,
    as_sent,
    call_in,
    doubts_about,
    format_of,
    is_copy,
    is_unconfirmed,
)
from .._finish import is_clean, is_stopped
from .._protocols import dialect_named
from .._protocols.base import Delivery
from .._reply import loads
from .._results import (
    Extraction,
    ToolCallError,
    delivery_of,
    has_other_output,
    is_explained,
    origin_of,
    sent_finish_of,
    taken_from_content,
    up_to_first_rejection,
    verdicts_of,
    with_verdicts,
)

_log = logging.getLogger("toolcall_parse")


def is_answer(result: Extraction) -> bool:
    """Whether it has no attempt at a call, apart from any that it may only show."""
    return all(is_unconfirmed(verdict) or is_copy(verdict) for verdict in verdicts_of(result))


def is_lost(verdict: Verdict) -> bool:
    """Whether it stands for a call that the server discarded."""
    return isinstance(verdict, RejectedCall) and not (verdict.name or verdict.raw)


def is_blank(result: Extraction) -> bool:
    """Whether the model finished and nothing came, or only reasoning."""
    if (result.content or "").strip() or not all(map(is_lost, verdicts_of(result))):
        return False
    return not is_explained(result)


def has_failed(result: Extraction) -> bool:
    """Whether no call, no answer and no other output is left. A cut reply says so by its finish reason."""
    calls, _ = up_to_first_rejection(result)
    return not (calls or is_answer(result) or is_stopped(sent_finish_of(result)) or has_other_output(result))


def raise_if_all_failed(results: Collection[Extraction]) -> None:
    """Of several choices, a bad one costs no good one."""
    if results and all(map(has_failed, results)):
        raise ToolCallError(next(iter(results)))


def with_doubts_allowed(result: Extraction, allowed: Set[Doubt]) -> Extraction:
    """With each call accepted that has no other fault than those."""

    def accepted(verdict: Verdict) -> Verdict:
        doubts = doubts_about(verdict)
        return (call_in(verdict) or verdict) if doubts and doubts <= allowed else verdict

    return with_verdicts(result, list(map(accepted, verdicts_of(result)))) if allowed else result


def without_doubts(result: Extraction) -> Extraction:
    """Where the model could not be asked, a doubt about the server's own call is no reason to hold it back."""
    if not result.rejected:
        return result
    doubts = (doubts_about(rejection) for rejection in result.rejected if format_of(rejection) is None)
    return with_doubts_allowed(result, set().union(*doubts))


def beyond(text: str, later: str) -> str:
    """What a later try's words add to the text. A model often begins with the same ones again."""
    if later.startswith(text):
        return later[len(text) :]
    return "" if later in text else f"\n\n{later}"


def deliver(result: Extraction, *, only_valid: bool) -> Delivery:
    """Unless `only_valid`, the server's own invalid calls pass, for the caller's validation."""
    for rejection in result.rejected:
        _log.warning("rejected a tool call as %s", rejection.reason)
    calls, rest = up_to_first_rejection(result)
    for verdict in () if only_valid else rest:
        call = _as_the_server_sent(verdict, result)
        if call is None:
            break
        calls.append(call)
    delivery = delivery_of(result, calls, origin_of(result).api)
    if calls:
        return delivery
    # What the model wrote as text is text again. A server's call never was text.
    attempts = "\n".join(rejection.raw for rejection in taken_from_content(result) if rejection.span)
    return delivery._replace(unparsed=f"\n{attempts}" if attempts and delivery.text else attempts)


def _as_the_server_sent(verdict: Verdict, result: Extraction) -> ToolCall | None:
    """`None` for a call that we found in text, one that was cut, and one that its protocol cannot hold."""
    call = as_sent(verdict)
    if call is None or call.format is not None:
        return None
    if isinstance(verdict, RejectedCall) and verdict.reason == "truncated" and not is_clean(sent_finish_of(result)):
        return None
    has_text_arguments = dialect_named(origin_of(result).api).has_text_arguments
    return call if has_text_arguments or isinstance(loads(call.function.arguments), dict) else None
