"""Where a grammar writes one call, and the immutable attempt that comes of it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from .._text.buffer import Buffer
from .notes import Fault, Notes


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


class Sink(Notes):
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
