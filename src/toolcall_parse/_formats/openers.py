"""The records that begin alike. The scanner stops at their first marker, and their openings pick one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._grammars.tags import Tags
from .._text.patterns import Choice, Pattern
from .._text.templates import any_of
from .record import Marking, Record
from .tag_formats import foreign_bodies


def openings_of(records: Iterable[Record], *, with_wrapper: bool = True) -> Choice[Record]:
    exact = [record.as_judged for record in dict.fromkeys(records)]
    lenient = [record.with_other_body for record in exact if record.with_other_body]
    return Choice((record.opening_source(with_wrapper=with_wrapper), record) for record in [*exact, *lenient])


@dataclass(eq=False)
class Opener:
    templates: list[str] = field(default_factory=list)
    """The ways in which its first marker is written."""
    records: list[Record] = field(default_factory=list)
    marking: Marking = Marking.NONE
    """How surely that marker alone announces a call."""

    @cached_property
    def marker(self) -> Pattern:
        return any_of(self.templates)

    @cached_property
    def openings(self) -> Choice[Record]:
        return openings_of(self.records)

    @cached_property
    def mixed_openings(self) -> Choice[Record]:
        """Its heads with the parameters of another dialect."""
        tagged = (record for record in reversed(self.records) if isinstance(record.body, Tags) and not record.repair)
        heads = {record.head: record for record in tagged}.values()
        mixed = (replace(head, body=body, repair="mixed_dialect") for head in heads for body in foreign_bodies(head))
        return openings_of(mixed)

    @cached_property
    def addressed(self) -> list[Record]:
        """Its records whose calls are messages with a recipient."""
        return [record for record in self.records if record.marking is Marking.ADDRESS]

    @cached_property
    def closers(self) -> list[str]:
        closers = (closer for record in self.records for closer in record.closers)
        return [closer for closer in dict.fromkeys(closers) if "`" not in closer]
