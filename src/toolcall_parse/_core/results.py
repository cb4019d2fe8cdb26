"""What the parser gives: a verdict on each call, and a stream's events.

An event's `index` counts attempts, whether they end up ready or rejected.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, field_serializer
from pydantic_core import to_jsonable_python

from . import exact_json
from .reply import Origin, identity

Reason = Literal["truncated", "malformed", "unknown_tool", "invalid_arguments", "unconfirmed", "repeated"]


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
        """The arguments. An edit to them counts in `Toolset.run`, in the history and in a dump."""
        # The cache keeps the text that it was made from, since a copy inherits it and may have other arguments.
        text = self.function.arguments
        cached: tuple[str, dict[str, Any]] | None = self.__dict__.get("_args")
        if cached is None or cached[0] != text:
            cached = self.__dict__["_args"] = (text, json.loads(text))
        return cached[1]

    @field_serializer("function", mode="wrap")
    def _with_edits(self, function: Function, serialize: SerializerFunctionWrapHandler) -> Any:
        save_edits(self)
        return serialize(self.function)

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
    span: tuple[int, int] | None = field(default=None, repr=False, compare=False)
    """Where it stands in the text. `None` if the server had parsed it."""
    _is_in_content: bool = field(default=False, repr=False, compare=False)
    _as_sent: ToolCall | None = field(default=None, repr=False, compare=False)
    _format: str | None = field(default=None, repr=False, compare=False)
    _doubted_keys: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """Undeclared keys that the schema allows, where they are its only fault."""


Verdict = ToolCall | RejectedCall
Doubt = tuple[str | None, str]
"""A tool, and an undeclared key that its schema allows."""


class Parsed(NamedTuple):
    """What the parser makes of one reply."""

    verdicts: Sequence[Verdict]
    content: str | None
    reasoning: str | None
    finish_reason: str | None
    extras: dict[str, Any] | None
    origin: Origin | None


def save_edits(call: ToolCall) -> None:
    """Write any edit to `call.args` into the call's text."""
    text, edited = call.__dict__.get("_args", (None, None))
    if text != call.function.arguments or repr(edited) == repr(json.loads(text)):
        return
    arguments = _with_written_numbers(edited, exact_json.loads(text))
    text = exact_json.dumps(arguments, ensure_ascii=False, allow_nan=False, default=to_jsonable_python)
    call.function = Function(name=call.function.name, arguments=text)
    call.__dict__["_args"] = (text, edited)


def _with_written_numbers(edited: Any, written: Any) -> Any:
    """A float that was left alone keeps its digits, for a `Decimal` parameter."""
    if isinstance(edited, dict) and isinstance(written, dict):
        return {key: _with_written_numbers(value, written.get(key)) for key, value in edited.items()}
    if isinstance(edited, list) and isinstance(written, list) and len(edited) == len(written):
        return list(map(_with_written_numbers, edited, written))
    is_same_float = isinstance(edited, float) and isinstance(written, float) and edited == written
    return written if is_same_float else edited


def call_in(verdict: Verdict) -> ToolCall | None:
    """The call, valid or not, if it parsed."""
    return verdict.call if isinstance(verdict, RejectedCall) else verdict


def identity_of(verdict: Verdict) -> str | None:
    call = call_in(verdict)
    return identity(call.function.name, exact_json.loads(call.function.arguments)) if call else None


def format_of(verdict: Verdict) -> str | None:
    """`None` if the server had parsed it."""
    return verdict.format if isinstance(verdict, ToolCall) else verdict._format


def as_sent(verdict: Verdict) -> ToolCall | None:
    """A rejected call that the server parsed, with its name and its arguments untouched."""
    return verdict if isinstance(verdict, ToolCall) else verdict._as_sent


def is_copy(verdict: Verdict) -> bool:
    return isinstance(verdict, RejectedCall) and verdict.reason == "repeated"


def is_unconfirmed(verdict: Verdict) -> bool:
    return isinstance(verdict, RejectedCall) and verdict.reason == "unconfirmed"


def doubts_about(verdict: Verdict) -> set[Doubt]:
    """None, unless they are all that is wrong with it."""
    return {(verdict.name, key) for key in verdict._doubted_keys} if isinstance(verdict, RejectedCall) else set()


@dataclass(slots=True)
class TextDelta:
    """More of the content."""

    text: str


@dataclass(slots=True)
class ReasoningDelta:
    """More of the reasoning."""

    text: str


@dataclass(slots=True)
class CallStarted:
    """A preview to display, never to execute: the model has begun a call."""

    index: int
    name: str


@dataclass(slots=True)
class ArgumentsDelta:
    """A preview to display, never to execute: more of the arguments, as the model wrote them or as JSON."""

    index: int
    text: str


@dataclass(slots=True)
class CallReady:
    """A whole, valid call that nothing later in the reply can take back."""

    index: int
    call: ToolCall


@dataclass(slots=True)
class CallRejected:
    """An attempt that must not be executed."""

    index: int
    rejection: RejectedCall


@dataclass(slots=True)
class CallDropped:
    """With `previews="json"`: what was previewed gets no verdict, since it was a draft, a duplicate or only text."""

    index: int


Event = TextDelta | ReasoningDelta | CallStarted | ArgumentsDelta | CallReady | CallRejected | CallDropped
PreviewMode = Literal["raw", "json"]
Flow = Callable[[str], list[Event] | None]
"""Gives the events for a chunk that the parser can sleep through, and `None` for one that must wake it."""

blank_event = object.__new__
"""Makes an event whose fields are then set. On the path of every chunk, that takes half as long as `__init__`."""


def always_wake(chunk: str) -> None:
    """The flow of a parser that must see every chunk."""
