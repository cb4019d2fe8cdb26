"""From an extraction to the choice that OpenAI would have sent."""

from __future__ import annotations

import logging
from typing import NamedTuple

from .._finish import with_calls
from .._protocols.chat import REASONING_FIELDS, is_assistants
from .._results import Extraction, ToolCallError, call_in, taken_from_content, text_of_attempt, verdicts_of
from .settings import Json

_log = logging.getLogger("toolcall_parse")


class Delivery(NamedTuple):
    calls: list[Json]
    unparsed: str
    """The text of the attempts that did not parse, to follow the content."""
    finish_reason: str


def deliver(result: Extraction, *, strict: bool) -> Delivery:
    """As with OpenAI, a call that parsed goes to the caller's own validation, even if it failed ours."""
    for rejection in result.rejected:
        _log.warning("rejected a tool call as %s: %s", rejection.reason, rejection.message)
    if strict and result.rejected:
        raise ToolCallError(result)
    calls = [call.model_dump() for call in map(call_in, verdicts_of(result)) if call]
    unparsed = "\n".join(text_of_attempt(rejection) for rejection in taken_from_content(result) if not rejection.call)
    finish_reason = with_calls(result.finish_reason) if calls else result.finish_reason
    return Delivery(calls, f"\n{unparsed}" if unparsed and result.content else unparsed, finish_reason)


def rewrite_choice(choice: Json, result: Extraction, *, strict: bool) -> Json:
    """The choice itself, if it needs nothing."""
    message, delivery = choice["message"], deliver(result, strict=strict)
    content = (result.content or "") + delivery.unparsed
    sent = [
        {key: value for key, value in call.items() if key != "index" and value is not None}
        for call in message.get("tool_calls") or ()
    ]
    is_same = delivery.calls == sent and (not isinstance(message.get("content"), str) or content == message["content"])
    if is_same and delivery.finish_reason == (choice.get("finish_reason") or "stop"):
        return choice
    message = {key: value for key, value in message.items() if key not in ("tool_calls", "function_call")}
    message["content"] = content or (None if delivery.calls else "")
    if delivery.calls:
        message["tool_calls"] = delivery.calls
    if result.reasoning:
        fields = [field for field in REASONING_FIELDS if message.get(field)] or REASONING_FIELDS[:1]
        message.update(dict.fromkeys(fields, result.reasoning))
    return {**choice, "message": message, "finish_reason": delivery.finish_reason}


def choices_of(completion: object) -> list[Json]:
    """Its choices, or none if it is not a chat completion."""
    choices = completion.get("choices") if isinstance(completion, dict) else None
    return choices if isinstance(choices, list) and all(map(_has_message, choices)) else []


def _has_message(choice: object) -> bool:
    message = choice.get("message") if isinstance(choice, dict) else None
    return isinstance(message, dict) and is_assistants(message)


def reply_of(choice: Json) -> Json:
    return {"choices": [choice]}
