"""What all grammars share: the attempt they fill in, and what they may ask of the frame around them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Literal, NamedTuple, Protocol

from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern
from .markup import Markup

MAX_DEPTH = 128


class NotACall(Exception):
    """What looked like the start of a call is ordinary text."""


class Untyped(NamedTuple):
    """A tag's text. Only the schema can tell whether `1.10` is a number or a string."""

    text: str
    is_json: bool = False


class Call(NamedTuple):
    """A call to render."""

    name: str
    arguments: dict[str, Any]
    id: str


class Attempt:
    """One try at a call, as written: not yet checked against the tools."""

    name: str | None = None
    id: str | None = None
    arguments: dict[str, Any] | None = None
    source: str | None = None
    """The arguments' own text, where that is valid JSON."""
    untyped = False
    """The arguments hold `Untyped` values."""
    is_open = False
    """Its own end was not written, so the model may have abandoned it."""
    pieces = 0
    """How many tokens or tags of it have been read one by one."""
    beside: tuple[str, ...] = ()
    """The keys that stood beside the arguments, and could have been meant as some."""
    repairs: tuple[str, ...] = ()
    fault: Literal["truncated", "malformed"] | None = None
    problem = ""
    format: str | None = None
    """`None` where the server had already parsed the call."""
    extras: dict[str, Any] | None = None
    """The server's own fields on such a call."""
    end = 0
    shown = (0, 0)
    """Where the arguments stand, for previews."""
    index: int | None = None
    _too_deep = False

    def __init__(self, buffer: Buffer | None = None, start: int = 0) -> None:
        self._buffer = buffer
        self.start = start

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def span(self) -> tuple[int, int] | None:
        return (self.start, self.end) if self.format else None

    def raw(self) -> str:
        return self._buffer.slice(self.start, self.end) if self._buffer else ""

    def arguments_text(self) -> str:
        return self._buffer.slice(*self.shown) if self._buffer else ""

    def repair(self, name: str) -> None:
        if name not in self.repairs:
            self.repairs += (name,)

    def fail(self, problem: str) -> None:
        if not self.fault:
            self.fault, self.problem = "malformed", problem

    def fail_too_deep(self) -> None:
        self.fail(f"it nests deeper than the limit of {MAX_DEPTH} levels")
        self._too_deep = True

    def cut(self) -> None:
        """The text ran out, which explains any fault seen on the way."""
        if not self._too_deep:
            self.fault, self.problem = "truncated", "it was cut off before its end"

    def put(self, members: dict[str, Any], key: str, value: Any) -> None:
        if key not in members:
            members[key] = value
        elif repr(members[key]) == repr(value):  # == would take true for 1
            self.repair("duplicate_key")
        else:
            self.fail(f"{excerpt(key)} is given twice with different values")


class Enclosure(Protocol):
    """Whatever bounds a value that may lack its own end."""

    buffer: Buffer

    def at_edge(self, char: str) -> Reader[bool]:
        """Whether a marker, or the end of the text, is at `char`."""

    def is_closing(self) -> Reader[bool]:
        """Whether the edge that was reached closes the call, so that nothing of it is lost."""


class Frame(Enclosure, Protocol):
    """The markers around one or more calls."""

    attempts: list[Attempt]
    explicit: bool
    """A call was announced. If not, whatever lacks the shape of one is text."""
    is_enclosed: bool
    """A marker or a fence opened the frame."""
    prose: str
    """Text for the user that was written inside the frame."""

    def begin(self) -> Attempt: ...
    def show(self, attempt: Attempt) -> None:
        """Preview the text from here on as the attempt's arguments."""

    def hide(self) -> None: ...
    def offers(self, name: str) -> bool: ...
    def parameters(self, name: str | None) -> Collection[str] | None:
        """The tool's declared parameters, if they are known."""

    def call_end(self) -> Pattern:
        """The markers that end the current call."""

    def call_start(self) -> Pattern:
        """The start of another call in the current format."""

    def markup(self) -> Markup:
        """The markers of the current format."""

    def other_closers(self) -> Pattern:
        """The closers of all formats."""


class Grammar(ABC):
    kind: str
    names_calls = False
    """The body holds whole calls. If not, it holds the arguments for a name in the format's head."""

    @property
    @abstractmethod
    def start(self) -> str:
        """A pattern for how the body begins."""

    @abstractmethod
    def read(self, frame: Frame) -> Reader[None]:
        """Read the body into `frame.attempts`."""

    @abstractmethod
    def render(self, calls: list[Call]) -> str:
        """Write one body. Raise `ValueError` for what it cannot represent."""


def absent_parameters(frame: Frame, attempt: Attempt) -> list[str]:
    """Those that the tool declares and the call has not given."""
    return sorted(key for key in frame.parameters(attempt.name) or () if key not in (attempt.arguments or ()))


def excerpt(text: str, limit: int = 40) -> str:
    """Model text, made short and printable for a message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}…")
