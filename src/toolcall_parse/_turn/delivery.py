"""From an extraction to what the caller gets: valid calls, or the model's answer, or an error."""

from __future__ import annotations

import logging

from .._finish import is_clean, is_stopped
from .._protocols import dialect_named
from .._protocols.base import Delivery
from .._protocols.values import loads
from .._results import (
    Extraction,
    RejectedCall,
    ToolCall,
    ToolCallError,
    Verdict,
    as_sent,
    delivery_of,
    is_copy,
    is_explained,
    is_unconfirmed,
    origin_of,
    sent_finish_of,
    taken_from_content,
    up_to_first_rejection,
    verdicts_of,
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
    """Whether no call and no answer is left. A reply that the server cut short says so by its finish reason."""
    calls, _ = up_to_first_rejection(result)
    return not (calls or is_answer(result) or is_stopped(sent_finish_of(result)))


def deliver(result: Extraction, *, strict: bool, only_valid: bool = False) -> Delivery:
    """Unless `strict` or `only_valid`, the server's own invalid calls pass, for the caller's validation."""
    for rejection in result.rejected:
        _log.warning("rejected a tool call as %s", rejection.reason)
    if strict and has_failed(result):
        raise ToolCallError(result)
    calls, rest = up_to_first_rejection(result)
    for verdict in () if strict or only_valid else rest:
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
