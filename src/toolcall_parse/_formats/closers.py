"""The markers that follow a body, worked out once for each format."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cached_property, lru_cache

from .._grammars.markup import Markup
from .._text.patterns import BLANKS, GAP, NEVER, Choice, Pattern, compiled, either
from .._text.templates import THEN, escape, fill, pattern_of, prefixes_of, variants
from .channels import END_TOKENS
from .openers import Opener
from .record import Record, closer_source


class Closer(Enum):
    LAST = auto()
    INNER = auto()


class Closers:
    def __init__(self, record: Record, outer: tuple[Opener, ...], name: str) -> None:
        """`outer` are the openers of other formats that stand around the call."""
        self._record = record
        self._own = [closer.replace("{name}", escape(name)) for closer in record.closers if variants(closer)]
        self._outer = [closer.replace("{name}", "{word}") for opener in outer for closer in opener.closers]

    @cached_property
    def call_end(self) -> Pattern:
        templates = [*self._own, *self._outer]
        return Pattern(either(map(closer_source, templates)), prefixes_of(templates))

    @cached_property
    def call_start(self) -> Pattern:
        """The start of another call in the same format."""
        record = self._record
        between = f"(?:{pattern_of(record.between)}{GAP})?" if record.between.strip() else ""
        return Pattern(between + record.opening_source(), prefixes_of([record.between, record.open, record.head]))

    @cached_property
    def markup(self) -> Markup:
        return self._record.markup

    @cached_property
    def each(self) -> Choice[Closer]:
        last = either(map(closer_source, self._outer or self._own[-1:]))
        return Choice([(last, Closer.LAST), (either(map(closer_source, self._own)), Closer.INNER)])

    def lacks_one(self, written: str, *, is_last_call: bool) -> bool:
        """Whether a closer that must follow a body is not in the text `written` after it."""
        record = self._record
        is_wrapper_due = is_last_call or record.repeats
        due = record.closers if is_wrapper_due else record.tail.split(THEN)
        return not all(_is_met(closer.replace("{name}", "{word}")).search(written) for closer in due)

    @cached_property
    def all_in_order(self) -> re.Pattern[str]:
        if self._outer or not self._own:
            return compiled(NEVER)
        return compiled("".join(BLANKS + closer_source(closer) for closer in self._own))


@lru_cache(maxsize=512)
def _is_met(closer: str) -> re.Pattern[str]:
    """Servers drop the token that ends a turn, so any text meets such a closer."""
    return compiled("" if fill(closer) in END_TOKENS else pattern_of(closer))


@lru_cache(maxsize=512)
def closers_for(record: Record, outer: tuple[Opener, ...], name: str) -> Closers:
    return Closers(record, outer, name)
