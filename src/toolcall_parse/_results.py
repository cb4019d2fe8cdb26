"""What the caller gets back."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ._finish import with_calls
from ._protocols import dialect_named
from ._protocols.base import Call, Delivery
from ._reply import Address, Origin

Reason = Literal["truncated", "malformed", "unknown_tool", "invalid_arguments"]
NO_ANSWER = "(no answer)"
"""Stands in the history for a reply that the server discarded. Some refuse an empty turn."""


class Function(BaseModel):
    name: str
    arguments: str


class ToolCall(BaseModel):
    """A call in OpenAI's shape. `format`, `repairs`, `span` and `args` stay out of the dump."""

    # A server's own fields on a call, such as Gemini's thought signature, must go back to it.
    model_config = ConfigDict(extra="allow")

    id: str
    type: Literal["function"] = "function"
    function: Function
    format: str | None = Field(default=None, exclude=True)
    """The format that it was written in, or `None` where the server had already parsed it."""
    repairs: tuple[str, ...] = Field(default=(), exclude=True)
    span: tuple[int, int] | None = Field(default=None, exclude=True)
    """Where it stands in the text that it was found in."""

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def args(self) -> dict[str, Any]:
        # The cache keeps the text that it was made from, since a copy inherits it and may have other arguments.
        text = self.function.arguments
        cached: tuple[str, dict[str, Any]] | None = self.__dict__.get("_args")
        if cached is None or cached[0] != text:
            cached = self.__dict__["_args"] = (text, json.loads(text))
        return cached[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolCall) and self.model_dump() == other.model_dump()

    __hash__ = None  # type: ignore[assignment]


@dataclass(slots=True)
class RejectedCall:
    """An attempt at a call that must not be executed. `call` is set when it parsed."""

    reason: Reason
    name: str | None
    raw: str
    message: str
    call: ToolCall | None = None
    _span: tuple[int, int] | None = field(default=None, repr=False, compare=False)
    _is_in_content: bool = field(default=False, repr=False, compare=False)
    _server_fields: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    _format: str | None = field(default=None, repr=False, compare=False)


Verdict = ToolCall | RejectedCall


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
        problems = "\n".join(dict.fromkeys(rejection.message for rejection in self.rejected))
        others = " Your other calls were accepted; do not repeat them." if self.tool_calls else ""
        return [{"role": "user", "content": f"{problems}\nWhat was rejected did not run.{others}"}]


class ToolCallError(Exception):
    """Under `strict=True`, a call stayed rejected. `result` is the reply's `Extraction`."""

    def __init__(self, result: Extraction) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return " ".join(rejection.message for rejection in self.result.rejected)


def call_in(verdict: Verdict) -> ToolCall | None:
    """The call, valid or not, if it parsed."""
    return verdict.call if isinstance(verdict, RejectedCall) else verdict


def span_of(verdict: Verdict) -> tuple[int, int] | None:
    """Where it stands in the text. `None` if the server had parsed it."""
    return verdict.span if isinstance(verdict, ToolCall) else verdict._span


def format_of(verdict: Verdict) -> str | None:
    """`None` if the server had parsed it."""
    return verdict.format if isinstance(verdict, ToolCall) else verdict._format


def text_of_attempt(rejection: RejectedCall) -> str:
    """The attempt as the model should see it again. Of a server's call, `raw` is only the arguments."""
    is_as_written = rejection._span or not (rejection.name or rejection.raw)
    return rejection.raw if is_as_written else f"{rejection.name or ''}({rejection.raw})"


def server_fields_of(verdict: Verdict) -> dict[str, Any]:
    """The server's own fields on a call that it parsed. Changing them changes the verdict."""
    call = call_in(verdict)
    if call is None and isinstance(verdict, RejectedCall):
        return verdict._server_fields
    assert call
    assert call.model_extra is not None
    return call.model_extra


def taken_from_content(result: Extraction) -> list[RejectedCall]:
    """The rejections whose text is no longer in the content."""
    return [rejection for rejection in result.rejected if not rejection._is_in_content]


def content_with_rejected(result: Extraction) -> str:
    return "\n".join(filter(None, [result.content, *map(text_of_attempt, taken_from_content(result))]))


def verdicts_of(result: Extraction) -> Sequence[Verdict]:
    """The calls and the rejections together, in order."""
    return result._verdicts


def origin_of(result: Extraction) -> Origin:
    return result._origin or Origin()


def call_to_write(call: ToolCall, result: Extraction, api: str) -> Call:
    origin = origin_of(result)
    address = origin.addresses.get(call.function.name) or Address(call.function.name)
    return Call(call.id, address, call.function.arguments, dict(call.model_extra or {}) if origin.api == api else {})


def delivery_of(result: Extraction, calls: Sequence[ToolCall], unparsed: Sequence[RejectedCall], api: str) -> Delivery:
    """For the protocol named `api`, with these calls, and with the text of the `unparsed` after the content."""
    origin = origin_of(result)
    attempts = "\n".join(filter(None, map(text_of_attempt, unparsed)))
    return Delivery(
        text=result.content or "",
        unparsed=f"\n{attempts}" if attempts and result.content else attempts,
        reasoning=result.reasoning or "",
        calls=[call_to_write(call, result, api) for call in calls],
        rejections=[rejection.reason for rejection in result.rejected],
        finish_reason=with_calls(result.finish_reason) if calls else result.finish_reason,
        extras=(result._extras or {}) if origin.api == api else {},
        items=origin.items if origin.api == api else (),
    )


def as_attempt(result: Extraction, calls: Sequence[ToolCall], api: str) -> Delivery:
    """For the history. With no call, the rejected text stays in it, so that the model sees what it tried."""
    delivery = delivery_of(result, calls, () if calls else taken_from_content(result), api)._replace(reasoning="")
    return delivery._replace(text=NO_ANSWER) if result.rejected and not (calls or delivery.content) else delivery


def with_verdicts(result: Extraction, verdicts: Sequence[Verdict], finish_reason: str) -> Extraction:
    return extraction_of(verdicts, result.content, result.reasoning, finish_reason, result._extras, result._origin)


def extraction_of(
    verdicts: Sequence[Verdict],
    content: str | None,
    reasoning: str | None,
    finish_reason: str | None,
    extras: dict[str, Any] | None,
    origin: Origin | None,
) -> Extraction:
    calls = []
    rejected = []
    for verdict in verdicts:
        if isinstance(verdict, RejectedCall):
            rejected.append(verdict)
            finish_reason = "length" if verdict.reason == "truncated" else finish_reason
        else:
            calls.append(verdict)
    if calls:
        finish_reason = with_calls(finish_reason) if finish_reason else "tool_calls"
    elif not finish_reason or finish_reason in ("tool_calls", "function_call"):
        finish_reason = "stop"
    return Extraction(calls, rejected, content, reasoning, finish_reason, extras, verdicts, origin)
