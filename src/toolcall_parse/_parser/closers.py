"""What may follow a body: its own closers, and the debris that models leave there."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cached_property, lru_cache

from .._formats.catalog import ANY_CLOSER, MARKER_STARTS, Catalog
from .._formats.leads import Entry, closer_pattern, closers_of, lead_of
from .._formats.record import Format
from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, Choice, Pattern, either
from .._text.templates import pattern_of, variants

CLOSER_REACH = 256
"""How far a closer may be from a marker with no readable body, for the two to be a malformed call."""
_CLOSER_STARTS = "<[]`/"
_DEBRIS = rf"""[}}\])](?!<\]minimax)|["'>;,](?={GAP}</)|<\\/\w{{1,32}}>"""


class Closer(Enum):
    LAST = auto()
    OWN = auto()


class Closers:
    def __init__(self, format: Format, outer: tuple[Entry, ...], name: str) -> None:
        def source(template: str) -> str:
            return re.escape(template.replace("{name}", name)) if "{name}" in template else closer_pattern(template)

        self._format = format
        self._own = [source(closer) for closer in closers_of(format) if variants(closer)]
        self._outer = [source(closer) for entry in outer for closer in entry.closers]

    @cached_property
    def own(self) -> Pattern:
        return Pattern(either([*self._own, *self._outer]), first=_CLOSER_STARTS)

    @cached_property
    def call_start(self) -> Pattern:
        between = pattern_of(self._format.between)
        return Pattern(f"(?:{between}{GAP})?{lead_of(self._format)}" if between else lead_of(self._format))

    @cached_property
    def expected(self) -> Choice[Closer]:
        last = self._outer or self._own[-1:]
        return Choice([(either(last), Closer.LAST), (either(self._own), Closer.OWN)])

    @cached_property
    def debris(self) -> Pattern:
        return Pattern(either([ANY_CLOSER.source, _DEBRIS]))


@lru_cache(maxsize=512)
def closers_for(format: Format, outer: tuple[Entry, ...], name: str) -> Closers:
    return Closers(format, outer, name)


def find_closer(
    buffer: Buffer, closer: Pattern, catalog: Catalog, reach: int | None = CLOSER_REACH
) -> Reader[re.Match[str] | None]:
    """Move to the closer, if it comes within reach and before another opener."""
    found = yield from buffer.find(_closer_or_opener(closer, catalog), reach and buffer.at + reach)
    return found if found and found[1] else None


@lru_cache(maxsize=512)
def _closer_or_opener(closer: Pattern, catalog: Catalog) -> Pattern:
    return Pattern(f"({closer.source})|{catalog.openers.source}", first=_CLOSER_STARTS + MARKER_STARTS)
