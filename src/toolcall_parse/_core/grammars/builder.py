"""What a grammar writes a call to, while it reads it.

A grammar tells a builder each key and value, each repair and the first fault. The builder passes values on to a
stream's preview, and ends as an immutable `Attempt`, which knows nothing yet of the tools.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from ..buffer import Buffer

# What a grammar tells whoever shows arguments while they arrive. These base classes show nothing.


class Spelling(NamedTuple):
    """How a value's text is written."""

    decode: Callable[[str], tuple[str, str]]
    """From written text to what it surely means, and the rest, which more text could change."""
    padding: re.Pattern[str] | None = None
    """What may stand before the value without being part of it."""
    is_untyped: bool = False
    is_json: bool = False


class TextFlow:
    """The text of one value, on its way to a preview."""

    def advance(self) -> None:
        """All before the buffer's position belongs to the value."""

    def end(self, position: int) -> None:
        """The value's text ends there."""


class Preview:
    def open(self, bracket: str) -> None:
        """An object or an array begins."""

    def close(self) -> None:
        """It ends."""

    def key(self, key: str) -> None:
        """A member begins."""

    def text(self, buffer: Buffer, spelling: Spelling) -> TextFlow:
        """A value's text begins at the buffer's position."""
        return NO_FLOW

    def value(self, value: Any) -> None:
        """A member or an item is whole, however much of it has been told already."""


NO_PREVIEW = Preview()
NO_FLOW = TextFlow()


def verbatim(text: str) -> tuple[str, str]:
    return text, ""


def before_blanks(text: str) -> tuple[str, str]:
    """Whitespace at the end may turn out to stand after the value."""
    size = max(len(text.rstrip()), len(text) - 80)
    return text[:size], text[size:]


# What was noticed while reading: the repairs that were made, and the fault that ends a call.

MAX_DEPTH = 128
IMPROVISED = "improvised"
"""The format of a call that no format lists, and the repair of any that is written in a form of the model's own."""

Fault = Literal["truncated", "malformed"]


class Notes:
    repairs: tuple[str, ...] = ()
    fault: Fault | None = None
    problem = ""
    preview: Preview = NO_PREVIEW
    """Is told of each value as it is read."""
    _is_too_deep = False
    _pieces = 0

    def repair(self, name: str) -> None:
        if name not in self.repairs:
            self.repairs += (name,)

    def fail(self, problem: str) -> None:
        """The first fault stands."""
        if not self.fault:
            self.fault = "malformed"
            self.problem = problem

    def fail_too_deep(self) -> None:
        self.fail(f"it nests deeper than the limit of {MAX_DEPTH} levels")
        self._is_too_deep = True

    def cut(self) -> None:
        """The text ran out, which explains any fault seen on the way."""
        if not self._is_too_deep:
            self.fault = "truncated"
            self.problem = "it was cut off before its end"

    def count_piece(self) -> int:
        """One more token or tag was read by itself."""
        self._pieces += 1
        return self._pieces

    def put(self, members: dict[str, Any], key: str, value: Any) -> None:
        if key not in members:
            members[key] = value
        elif repr(members[key]) == repr(value):  # == would take true for 1
            self.repair("duplicate_key")
        else:
            self.fail(f"{excerpt(key)} is given twice with different values")


def excerpt(text: str, limit: int = 40) -> str:
    """Model text, made short and printable for a message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}…")


# Where a grammar writes one call, and the immutable attempt that comes of it.


class Untyped(NamedTuple):
    """A tag's text. Only the schema can tell whether `1.10` is a number or a string."""

    text: str
    is_json: bool = False


class Attempt(NamedTuple):
    """One try at a call, as written: not yet checked against the tools."""

    name: str | None
    arguments: dict[str, Any]
    source: str | None
    """The arguments' own text, where that is valid JSON."""
    is_untyped: bool
    """The arguments hold `Untyped` values."""
    format: str | None
    """`None` where the server had already parsed the call."""
    buffer: Buffer
    span: tuple[int, int]
    arguments_span: tuple[int, int] = (0, 0)
    id: str | None = None
    repairs: tuple[str, ...] = ()
    fault: Fault | None = None
    problem: str = ""
    is_open: bool = False
    """Its own end was not written, so the model may have abandoned it."""
    number: int | None = None
    """Its index in a stream's events, if it has been announced."""
    extras: dict[str, Any] | None = None
    """The server's own fields on a call that it parsed."""
    is_unconfirmed: bool = False
    """It may not have been meant as a call, so its text was left where it stood."""
    stays_in_content: bool = False
    """Its text was left there for another reason."""

    @property
    def raw(self) -> str:
        return self.buffer.slice(*self.span)

    def with_repair(self, name: str) -> Attempt:
        return self._replace(repairs=(*self.repairs, name))


WellFormed = tuple[str, dict[str, Any], str | None, bool, int, int]
"""A call that needed no repair: its name, arguments, source and `is_untyped` as in `Attempt`, its start and its end."""
WellFormedBody = tuple[list[WellFormed], int]
"""The calls in a body, and where it ends."""


class CallBuilder(Notes):
    name: str | None = None
    id: str | None = None
    arguments: dict[str, Any] | None = None
    source: str | None = None
    is_untyped = False
    is_open = False
    end = 0
    arguments_span = (0, 0)
    number: int | None = None
    _key = ""

    def __init__(self, format: str | None, start: int) -> None:
        self.format = format
        self.start = start

    def begin_members(self, is_untyped: bool) -> None:
        """The arguments come as keys and values."""
        self.arguments = {}
        self.is_untyped = is_untyped
        self.preview.open("{")

    def key(self, key: str) -> None:
        self._key = key
        self.preview.key(key)

    def value(self, value: Any) -> None:
        assert self.arguments is not None
        self.put(self.arguments, self._key, value)
        if not self.fault:
            self.preview.value(value)

    def lacking(self, declared: Collection[str] | None) -> list[str]:
        """The declared keys that it has not been given."""
        given = self.arguments or ()
        return sorted([key for key in declared or () if key not in given])

    def attempt(self, buffer: Buffer) -> Attempt:
        return Attempt(
            self.name,
            self.arguments or {},
            self.source,
            self.is_untyped,
            self.format,
            buffer,
            (self.start, self.end),
            self.arguments_span,
            self.id,
            self.repairs,
            self.fault,
            self.problem,
            self.is_open,
            self.number,
        )
