"""What a stream reports as it goes. `index` counts attempts, whether they end up ready or rejected."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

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
