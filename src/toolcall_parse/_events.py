"""What a stream reports as it goes. `index` counts attempts, whether they end up ready or rejected."""

from __future__ import annotations

from dataclasses import dataclass

from ._results import RejectedCall, ToolCall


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
    """A preview to display, never to execute: more of the arguments, as the model wrote them."""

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


Event = TextDelta | ReasoningDelta | CallStarted | ArgumentsDelta | CallReady | CallRejected
