"""From an extraction to what the caller gets, as a server with working tools would have given it."""

from __future__ import annotations

import logging

from .._protocols.base import Choice, Delivery
from .._results import (
    Extraction,
    RejectedCall,
    ToolCall,
    ToolCallError,
    Verdict,
    call_in,
    delivery_of,
    origin_of,
    taken_from_content,
    verdicts_of,
    with_verdicts,
)

_log = logging.getLogger("toolcall_parse")


def restrict(result: Extraction, choice: Choice) -> Extraction:
    """Hold the calls that we recovered to `tool_choice` and `parallel_tool_calls`. The server's own are its affair."""
    if choice.names is None and not choice.is_single:
        return result
    verdicts = [_allowed(verdict, choice) for verdict in verdicts_of(result)]
    if choice.is_single and len(verdicts) > 1:
        own = [verdict for verdict in verdicts if _is_the_servers(verdict)]
        kept = own or [min(verdicts, key=lambda verdict: isinstance(verdict, RejectedCall))]
        if len(kept) < len(verdicts):
            _log.warning("left out %d of the model's calls, since the request allows one", len(verdicts) - len(kept))
        verdicts = kept
    return with_verdicts(result, verdicts, result.finish_reason)


def _is_the_servers(verdict: Verdict) -> bool:
    call = call_in(verdict)
    return call is not None and call.format is None


def _allowed(verdict: Verdict, choice: Choice) -> Verdict:
    call = call_in(verdict)
    if call is None or choice.names is None or call.function.name in choice.names or _is_the_servers(call):
        return verdict
    message = f"Only {' or '.join(map(repr, choice.names))} may be called now."
    return RejectedCall("unknown_tool", call.function.name, call.function.arguments, message)


def deliver(result: Extraction, *, strict: bool, only_valid: bool = False) -> Delivery:
    """As with OpenAI, a call that parsed goes to the caller's own validation, even if it failed ours."""
    for rejection in result.rejected:
        _log.warning("rejected a tool call as %s: %s", rejection.reason, rejection.message)
    if strict and result.rejected:
        raise ToolCallError(result)
    addresses = origin_of(result).addresses

    def is_delivered(verdict: Verdict) -> bool:
        if isinstance(verdict, ToolCall):
            return True
        if verdict.call is None or only_valid:
            return False
        address = addresses.get(verdict.call.function.name)
        return not (address and address.is_custom)  # such a call has room for nothing but its one text

    calls = [call for call in map(call_in, filter(is_delivered, verdicts_of(result))) if call]
    unparsed = [rejection for rejection in taken_from_content(result) if not is_delivered(rejection)]
    return delivery_of(result, calls, unparsed, origin_of(result).api)
