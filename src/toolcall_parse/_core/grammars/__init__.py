"""The five ways in which a call's body is written. Here: what a grammar is, and what it may ask of its markers."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple, Protocol

from ..buffer import Buffer, Reader
from ..patterns import Pattern
from .builder import CallBuilder, WellFormedBody
from .markup import Markup


class NotACall(Exception):
    """What looked like the start of a call is ordinary text."""


class CallToRender(NamedTuple):
    """A call to render."""

    name: str
    arguments: dict[str, Any]
    id: str


class Bounds(Protocol):
    """Whatever stops a value that may lack its own end: a marker, or the end of the text. Either is an edge."""

    buffer: Buffer

    @property
    def edge_starts(self) -> str:
        """The characters that such a marker can begin with."""

    def at_edge(self, char: str) -> Reader[bool]:
        """Whether an edge is here, where `char` stands."""

    def is_closing(self) -> Reader[bool]:
        """Whether the edge that was reached closes the call, so that nothing of it is lost."""


class CallMarkers(Hashable, Protocol):
    """The markers around a call in one format."""

    @property
    def call_end(self) -> Pattern: ...

    @property
    def call_start(self) -> Pattern: ...

    @property
    def markup(self) -> Markup: ...


class Context(Bounds, Protocol):
    """The text around one or more calls."""

    calls: list[CallBuilder]
    is_announced: bool
    """A marker said that a call follows. If not, whatever lacks the shape of one is text."""
    is_enclosed: bool
    """A marker or a fence stands before the call."""

    @property
    def markers(self) -> CallMarkers: ...

    @property
    def any_closer(self) -> Pattern:
        """The closers of all formats."""

    def begin_call(self) -> CallBuilder: ...

    def begin_envelope(self) -> None:
        """What began as a call holds calls."""

    def begin_arguments(self, call: CallBuilder) -> None: ...

    def end_arguments(self, call: CallBuilder) -> None: ...

    def add_prose(self, text: str) -> None:
        """Take text for the user that was written among the calls."""

    def offers(self, name: str) -> bool: ...

    def parameters(self, name: str | None) -> Collection[str] | None:
        """The tool's declared parameters, if they are known."""


class Grammar(ABC):
    kind: str
    names_calls = False
    """The body holds whole calls. If not, it holds the arguments for a name in the format's head."""

    @property
    @abstractmethod
    def start(self) -> str:
        """A pattern for how the body begins."""

    @abstractmethod
    def read(self, context: Context) -> Reader[None]:
        """Read the body into `context.calls`."""

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        """Read the body after `opening`, in a whole text, if it is written in the usual way."""
        return None

    @abstractmethod
    def render(self, calls: list[CallToRender]) -> str:
        """Write one body. Raise `ValueError` for what it cannot represent."""
