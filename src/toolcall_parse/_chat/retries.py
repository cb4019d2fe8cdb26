"""Asking again for a call that was rejected."""

from __future__ import annotations

from .._parser.judge import new_id
from .._protocols.chat import text_of
from .._results import Extraction, RejectedCall, ToolCall, call_in, content_with_rejected, verdicts_of, with_verdicts
from .._tools.toolset import ToolIndex
from .emulation import MUST_CALL
from .settings import Json


def ask_again(messages: list[Json], result: Extraction) -> list[Json]:
    """The history, the attempt as plain text, and why it failed.

    The request is restated, since small models otherwise lose it: told that `city` is missing, they invent one.
    """
    problem = result.feedback()[0]["content"] if result.rejected else MUST_CALL
    request = next((text_of(m.get("content")) for m in reversed(messages) if m.get("role") == "user"), "")
    return [
        *messages,
        {"role": "assistant", "content": content_with_rejected(result) or "(no answer)"},
        {"role": "user", "content": f"{problem}\n\nMy request was: {request}" if request else problem},
    ]


def merge(result: Extraction, retry: Extraction, tools: ToolIndex) -> Extraction:
    """Put the retry's calls in the place of the rejected ones that they mend, and discard its others."""
    verdicts = list(verdicts_of(result)) or list(verdicts_of(retry))
    kept = [(call.function.name, call.args) for call in result.tool_calls]
    offers: list[ToolCall | RejectedCall] = [c for c in retry.tool_calls if (c.function.name, c.args) not in kept]
    offers += retry.rejected
    for position, verdict in enumerate(verdicts_of(result)):
        if isinstance(verdict, RejectedCall):
            related = (offer for offer in offers if _mends(offer, verdict, tools))
            if (offer := next(related, None)) is not None:
                offers = [other for other in offers if other is not offer]
                verdicts[position] = _with_own_id(offer, result)
    is_mended = any(isinstance(verdict, ToolCall) and verdict not in result.tool_calls for verdict in verdicts)
    finish_reason = retry.finish_reason if is_mended else result.finish_reason
    return with_verdicts(result, verdicts, finish_reason)


def _mends(offer: ToolCall | RejectedCall, rejection: RejectedCall, tools: ToolIndex) -> bool:
    name = offer.function.name if isinstance(offer, ToolCall) else offer.name
    if rejection.name is None:
        named = [known for known in tools.by_name if known in rejection.raw]
        return name in named or (not named and isinstance(offer, ToolCall))
    if rejection.name in tools.by_name and rejection.reason == "unknown_tool":  # `tool_choice` wanted another
        return isinstance(offer, ToolCall)
    return name is not None and name == (tools.names.resolve(rejection.name) or tools.names.nearest(rejection.name))


def _with_own_id(offer: ToolCall | RejectedCall, result: Extraction) -> ToolCall | RejectedCall:
    """Some servers number the calls of every reply from 0."""
    call = call_in(offer)
    if call and any(other and other.id == call.id for other in map(call_in, verdicts_of(result))):
        call.id = new_id()
    return offer


def add_usage(total: Json | None, more: object) -> Json | None:
    if not total or not isinstance(more, dict):
        return total
    counts = {
        key: value + more[key]
        for key, value in total.items()
        if isinstance(value, int) and isinstance(more.get(key), int)
    }
    return {**total, **counts}
