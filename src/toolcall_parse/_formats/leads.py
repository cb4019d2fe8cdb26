"""A format's *lead* is its markers up to the first character of its body. Leads tell all formats apart.

Formats that share a first marker form an *entry*: the scanner stops at that marker, and the entry's
leads pick the format. Everything compiles on first use, so a program pays only for the formats that it meets.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from .._grammars.header import Header
from .._grammars.objects import Objects
from .._grammars.tags import Tags
from .._text.patterns import GAP, Choice, Pattern, either
from .._text.templates import pattern_of, variants
from .record import Format, Marking
from .tag_formats import COMMON_TAGS


@cache
def closers_of(format: Format) -> list[str]:
    """The templates that may follow a body, in order."""
    return [piece for piece in f"{format.tail}‖{format.close}".split("‖") if piece]


@cache
def closer_pattern(closer: str) -> str:
    return either(map(pattern_of, variants(closer)))


@cache
def unit_of(format: Format) -> Pattern:
    """Reads the name and the id from a lead, and marks where the body begins."""
    return Pattern(lead_of(format, capture=True))


def lead_of(format: Format, *, capture: bool = False, opens: bool = True) -> str:
    body = format.body.start
    if not format.body.names_calls and format.tail:  # a call with no arguments
        closers = (closer.replace("{name}", "{word}") for closer in closers_of(format) if "`" not in closer)
        body = either([body, *map(closer_pattern, closers)])
    mark = "(?P<body>)" if capture else ""
    opening = f"{pattern_of(format.open)}{GAP}" if format.open and opens else ""
    if not format.head:
        return f"{opening}{mark}{body}"
    head = pattern_of(format.head, capture=capture)
    if format.marking is Marking.ADDRESS and "to=" in opening:  # without its recipient, it is no message of its own
        return f"{opening}{head}{GAP}{mark}{body}"
    return f"(?:{opening})?{head}{GAP}{mark}{body}"


@cache
def _lenient(format: Format) -> Format | None:
    """The format with another body that models also put between its markers."""
    if format.marking < Marking.ADDRESS or format.repair:
        return None
    if isinstance(format.body, Objects):
        return replace(format, body=replace(format.body, begins=rf"(?:\[{GAP})?[{{\]]"))
    if format.marking is Marking.ADDRESS and isinstance(format.body, Header):
        return replace(format, body=Header(begins=""))
    return replace(format, body=Header()) if isinstance(format.body, Tags) else None


def leads_of(formats: Iterable[Format], *, opens: bool = True) -> Choice[Format]:
    exact = list(dict.fromkeys(formats))
    return Choice((lead_of(format, opens=opens), format) for format in [*exact, *filter(None, map(_lenient, exact))])


@dataclass(eq=False)
class Entry:
    markers: list[str] = field(default_factory=list)
    formats: list[Format] = field(default_factory=list)
    marking: Marking = Marking.NONE
    """How surely the marker alone announces a call."""

    @cached_property
    def source(self) -> str:
        return either(map(pattern_of, self.markers))

    @cached_property
    def marker(self) -> Pattern:
        return Pattern(self.source)

    @cached_property
    def leads(self) -> Choice[Format]:
        return leads_of(self.formats)

    @cached_property
    def mixed_leads(self) -> Choice[Format]:
        """Its heads with the parameters of another dialect."""
        heads = {f.head: f for f in reversed(self.formats) if isinstance(f.body, Tags) and not f.repair}
        mixed = [replace(f, body=body, repair="mixed_dialect") for f in heads.values() for body in COMMON_TAGS]
        return leads_of(mixed)

    @cached_property
    def closers(self) -> list[str]:
        closers = (closer for format in self.formats for closer in closers_of(format))
        return [closer for closer in dict.fromkeys(closers) if "`" not in closer]
