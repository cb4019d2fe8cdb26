"""What the caller gets back, and the questions that other layers ask of it.

A verdict is a `ToolCall` or a `RejectedCall`. An `Extraction` lists the two kinds apart, and also keeps them in their
order, since a rejected call holds back those after it.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._core.parser.words import announces_step
from ._core.reply import Address, Origin, is_clean, is_stopped, speaks_of_calls, with_calls
from ._core.results import RejectedCall, ToolCall, Verdict, is_copy, is_unconfirmed, save_edits
from ._wire import dialect_named, values
from ._wire.base import Delivery, OutgoingCall

NO_ANSWER = "(no answer)"
"""Stands in the history for a reply that the server discarded. Some refuse an empty turn."""
_NOTHING_CAME = "The reply has no call and no answer."


@dataclass(slots=True)
class Extraction:
    """One reply, taken apart."""

    tool_calls: list[ToolCall]
    rejected: list[RejectedCall]
    content: str | None
    reasoning: str | None
    finish_reason: str
    _extras: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    _verdicts: Sequence[Verdict] = field(default=(), repr=False, compare=False)
    _origin: Origin | None = field(default=None, repr=False, compare=False)
    _sent_finish: str | None = field(default=None, repr=False, compare=False)
    _interrupted_run: Mapping[str, tuple[str, bool]] | None = field(default=None, repr=False, compare=False)
    """For each call's id, what the model is to be told, and whether that is an error."""

    @property
    def stalled(self) -> bool:
        """Whether the model finished with no call and no answer: it wrote nothing, or only announced a step."""
        if self.tool_calls or self.rejected or is_explained(self):
            return False
        text = self.content or ""
        return not text.strip() or announces_step(text)

    def to_dict(self) -> dict[str, Any]:
        """All of it as JSON values, for a log or a data set."""
        return {
            "tool_calls": list(map(_call_as_dict, self.tool_calls)),
            "rejected": list(map(_rejection_as_dict, self.rejected)),
            "content": self.content,
            "reasoning": self.reasoning,
            "finish_reason": self.finish_reason,
        }

    def to_message(self) -> dict[str, Any]:
        """The assistant's turn for the history. With no valid call, the rejected text stays in it."""
        message = {"role": "assistant", "content": self.content, **(self._extras or {})}
        if self.tool_calls:
            message["tool_calls"] = [call.model_dump() for call in self.tool_calls]
        else:
            message["content"] = content_with_rejected(self)
        return message

    def to_history(self, api: str | None = None) -> list[Any]:
        """The same as a list of turns or items, in the protocol that the reply came in, or else in the one named.

        `api` is "chat", "responses", "messages", "ollama", or "transformers" for its chat templates.
        """
        dialect = dialect_named(api or origin_of(self).api)
        return copy.deepcopy(dialect.history(as_attempt(self, self.tool_calls, dialect.name)))

    def feedback(self) -> list[dict[str, Any]]:
        """One user message that tells the model why its calls were rejected, or `[]` if none was."""
        if not self.rejected:
            return []
        return [{"role": "user", "content": feedback_text(self, holds_back=False)}]


class ToolCallError(Exception):
    """The reply has no call and no answer to deliver. `result` is its `Extraction`, with any rejected calls."""

    def __init__(self, result: Extraction) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return " ".join(rejection.message for rejection in self.result.rejected) or _NOTHING_CAME


class ToolError(Exception):
    """For a tool to raise. The model gets its message."""


def _call_as_dict(call: ToolCall) -> dict[str, Any]:
    span = list(call.span) if call.span else None
    return {**call.model_dump(mode="json"), "format": call.format, "repairs": list(call.repairs), "span": span}


def _rejection_as_dict(rejection: RejectedCall) -> dict[str, Any]:
    return {
        "reason": rejection.reason,
        "name": rejection.name,
        "raw": rejection.raw,
        "message": rejection.message,
        "span": list(rejection.span) if rejection.span else None,
        "call": _call_as_dict(rejection.call) if rejection.call else None,
    }


def sent_finish_of(result: Extraction) -> str | None:
    """The server's own reason. `finish_reason` is also "length" where the model left a call unfinished by itself."""
    return result._sent_finish


def is_explained(result: Extraction) -> bool:
    """Whether it has a reason to lack calls and words: an unusual finish, or such output as a hosted tool's call."""
    finish = result._sent_finish
    if not (is_clean(finish) or speaks_of_calls(finish)):
        return True
    return has_other_output(result)


def up_to_first_rejection(result: Extraction) -> tuple[list[ToolCall], list[Verdict]]:
    """The calls that may run, and the rest. A delete may depend on the backup before it, and 1 0 0 1 is not 1 0 1."""
    verdicts = list(verdicts_of(result))
    calls: list[ToolCall] = []
    for verdict in verdicts:
        if isinstance(verdict, RejectedCall):
            break
        calls.append(verdict)
    return calls, verdicts[len(calls) :]


def has_other_output(result: Extraction) -> bool:
    """Such as a refusal, or the call of a hosted tool."""
    return values.has_other_output(result._extras or {}, origin_of(result).items)


def feedback_text(result: Extraction, *, holds_back: bool, has_failure: bool = False) -> str:
    """With `holds_back`, the calls after the first rejected one were not run. With `has_failure`, one needs redoing."""
    lines = list(dict.fromkeys(rejection.message for rejection in result.rejected))
    earlier, rest = up_to_first_rejection(result)
    if has_failure:
        lines.append("What was rejected did not run.")
    elif holds_back and any(isinstance(verdict, ToolCall) for verdict in rest):
        accepted = " The calls before it were accepted; do not repeat them." if earlier else ""
        lines.append(f"What was rejected did not run, and neither did the calls after it.{accepted}")
    elif result.tool_calls:
        lines.append("What was rejected did not run. Your other calls were accepted; do not repeat them.")
    elif not all(map(is_unconfirmed, result.rejected)):
        lines.append("What was rejected did not run.")
    return "\n".join(lines)


def taken_from_content(result: Extraction) -> list[RejectedCall]:
    """The rejections whose text is no longer in the content, less the copies."""
    return [rejection for rejection in result.rejected if not (rejection._is_in_content or is_copy(rejection))]


def attempts_for_history(result: Extraction) -> str:
    """The rejected attempts that left the content, as the model should see them again."""
    return "\n".join(filter(None, map(_text_for_history, taken_from_content(result))))


def _text_for_history(rejection: RejectedCall) -> str:
    """A history has no finish reason, so a cut call must not look whole in it. In a fence after a hedge, it is talk."""
    is_from_server = rejection.span is None
    text = f"{rejection.name}({rejection.raw})" if is_from_server and rejection.name else rejection.raw
    may_look_valid = rejection.reason == "truncated" or (is_from_server and rejection.reason == "malformed")
    if not (text and may_look_valid):
        return text
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
    return f"\nThis call was not run, since it is not whole:\n{fence}\n{text}\n{fence}"


def content_with_rejected(result: Extraction) -> str:
    attempts = attempts_for_history(result)
    return f"{result.content}\n{attempts}" if result.content and attempts else result.content or attempts.lstrip("\n")


def verdicts_of(result: Extraction) -> Sequence[Verdict]:
    """The calls and the rejections together, in order."""
    return result._verdicts


def origin_of(result: Extraction) -> Origin:
    return result._origin or Origin()


def call_to_write(call: ToolCall, result: Extraction, api: str) -> OutgoingCall:
    save_edits(call)
    origin = origin_of(result)
    address = origin.addresses.get(call.function.name) or Address(call.function.name)
    return OutgoingCall(
        call.id, address, call.function.arguments, dict(call.model_extra or {}) if origin.api == api else {}
    )


def delivery_of(result: Extraction, calls: Sequence[ToolCall], api: str) -> Delivery:
    """For the protocol named `api`, with these calls."""
    origin = origin_of(result)
    without_calls = "stop" if result.finish_reason == "tool_calls" else result.finish_reason
    if result._sent_finish == "tool_calls" and not result.rejected and has_other_output(result):
        without_calls = "tool_calls"  # it speaks of a call of another kind
    return Delivery(
        text=result.content or "",
        unparsed="",
        reasoning=result.reasoning or "",
        calls=[call_to_write(call, result, api) for call in calls],
        rejections=[rejection.reason for rejection in result.rejected],
        finish_reason=with_calls(result._sent_finish) if calls else without_calls,
        extras=(result._extras or {}) if origin.api == api else {},
        items=origin.items if origin.api == api else (),
    )


def as_attempt(result: Extraction, calls: Sequence[ToolCall], api: str) -> Delivery:
    """For the history. With no call, the rejected text stays in it, so that the model sees what it tried."""
    delivery = delivery_of(result, calls, api)._replace(reasoning="")
    if calls or not result.rejected:
        return delivery
    return delivery._replace(text=content_with_rejected(result) or NO_ANSWER)


def with_verdicts(result: Extraction, verdicts: Sequence[Verdict], finish_reason: str | None = None) -> Extraction:
    finish_reason = finish_reason or result._sent_finish
    return extraction_of(verdicts, result.content, result.reasoning, finish_reason, result._extras, result._origin)


def extraction_of(
    verdicts: Sequence[Verdict],
    content: str | None,
    reasoning: str | None,
    finish_reason: str | None,
    extras: dict[str, Any] | None,
    origin: Origin | None,
) -> Extraction:
    sent_finish = finish_reason
    calls = []
    rejected = []
    for verdict in verdicts:
        if isinstance(verdict, RejectedCall):
            rejected.append(verdict)
            if verdict.reason == "truncated" and not is_stopped(finish_reason):
                finish_reason = "length"
        else:
            calls.append(verdict)
    if calls:
        finish_reason = with_calls(finish_reason) if finish_reason else "tool_calls"
    elif not finish_reason or finish_reason in ("tool_calls", "function_call"):
        finish_reason = "stop"
    return Extraction(calls, rejected, content, reasoning, finish_reason, extras, verdicts, origin, sent_finish)
