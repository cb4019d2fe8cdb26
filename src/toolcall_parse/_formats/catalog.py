"""All the markers that are looked for, compiled into the few patterns that the scanner needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cache, cached_property, lru_cache

from .._grammars.tags import Tags
from .._text.patterns import Choice, Pattern, either
from .._text.templates import pattern_of, variants
from . import RECORDS
from .channels import CHANNELS, END_TOKENS, LAST_TOKENS, REASONING_CLOSERS, STRIPPED_ROLE, Channel
from .leads import Entry, closers_of, leads_of
from .record import Format, Marking
from .turns import DRAFT_TAGS, RESULT_TAGS, TURN_TOKENS, spellings

# Up to the first ">" or slot, except where all of a format's markers start with the same token.
_FIRST_MARKER = re.compile(r"\]<\]minimax\[>\[<\w+|<\|open\|>\w+|.*?(?:>|\n|(?=\{(?:name|id|word)\})|$)", re.DOTALL)
_ANYWHERE = ("<", "[", "]", "✿", "◁", "{apart}functools")
# A chunk that could start a marker. Of the word "functools", only a real beginning counts.
_GATE = r"[\n`<\[\]✿◁f](?:(?<!f)|(?<![a-zA-Z]f)(?:unc|u?n?$))"
MARKER_STARTS = "".join(start.removeprefix("{apart}")[0] for start in _ANYWHERE)
_NAME_FIRST = ("{name}", "{word}", "<{name}")


class Stop(Enum):
    """What the scanner stops at, besides entries and channels."""

    NEWLINE = auto()
    BACKTICKS = auto()
    END_TOKEN = auto()
    LAST_TOKEN = auto()
    REASONING_CLOSER = auto()
    TURN = auto()
    RESULT_TAG = auto()
    DRAFT_TAG = auto()
    DRAFT_CLOSER = auto()


def _beginnings(format: Format) -> list[str]:
    """How a call may begin: with the wrapper, or with the head where the wrapper is lost."""
    needs_wrapper = format.repair or (format.marking is Marking.ADDRESS and "to=" in format.open)
    heads = [] if format.open and needs_wrapper else variants(format.head)
    return [*variants(format.open), *heads]


class Catalog:
    def __init__(self, names: frozenset[str] | None, knows_tools: bool) -> None:
        self._records = [record for record in RECORDS if names is None or record.name in names]
        entries: dict[str, Entry] = {}
        self.on_line, self.after_name, self.in_fence = Entry(), Entry(), Entry()
        for format in self._records:
            if format.marking or knows_tools or getattr(format.body, "envelope", False):
                for beginning in _beginnings(format) or ["{name}" if format.alone else "{", "["]:
                    entry, marker = self._entry_for(format, beginning, entries)
                    entry.markers.append(marker)
                    entry.formats.append(format)
        # A marker with a slot in it must not hide one that is spelt out.
        self._entries = sorted(entries.values(), key=lambda entry: "{suffix}" in entry.markers[0])
        self.line_starts = frozenset(marker[0] for marker in self.on_line.markers)

    def _entry_for(self, format: Format, beginning: str, entries: dict[str, Entry]) -> tuple[Entry, str]:
        if beginning.startswith(_NAME_FIRST):
            return self.after_name, beginning
        if beginning.startswith("`"):
            return self.in_fence, beginning
        if not (format.marking and beginning.startswith(_ANYWHERE)):
            return self.on_line, beginning
        marker = _FIRST_MARKER.match(beginning)[0].strip()  # type: ignore[index]
        key = re.sub(r'[\s"]', "", marker).replace("▁", "_").replace("｜", "|")
        entry = entries.setdefault(key, Entry())
        entry.marking = max(entry.marking, format.marking)
        return entry, marker

    @cached_property
    def stops(self) -> Choice[Entry | Channel | Stop]:
        return Choice(self._stops(), first=f"\n`{MARKER_STARTS}", gate=_GATE, branch=3)

    @cached_property
    def stripped_stops(self) -> Choice[Entry | Channel | Stop]:
        return Choice([*self._stops(), (pattern_of(STRIPPED_ROLE), Stop.END_TOKEN)], first=f"\n`a{MARKER_STARTS}")

    def _stops(self) -> Iterator[tuple[str, Entry | Channel | Stop]]:
        yield "\n", Stop.NEWLINE
        yield "`{1,64}", Stop.BACKTICKS
        yield from ((pattern_of(channel.opener), channel) for channel in CHANNELS if channel.opener[0] in _ANYWHERE)
        yield from ((pattern_of(marker), entry) for entry in self._entries for marker in dict.fromkeys(entry.markers))
        yield from ((pattern_of(token), Stop.TURN) for token in TURN_TOKENS)
        for tag in RESULT_TAGS:
            yield from ((f"<{name}(?:>| \\w{{1,32}}=)", Stop.RESULT_TAG) for name in variants(spellings(tag)))
        for tag in DRAFT_TAGS:
            yield from ((f"<{name}(?:>| \\w{{1,32}}=)", Stop.DRAFT_TAG) for name in variants(spellings(tag)))
            yield from ((f"</{name}>", Stop.DRAFT_CLOSER) for name in variants(spellings(tag)))
        yield from ((pattern_of(token), Stop.END_TOKEN) for token in END_TOKENS)
        yield from ((pattern_of(token), Stop.LAST_TOKEN) for token in LAST_TOKENS)
        yield from ((pattern_of(closer), Stop.REASONING_CLOSER) for closer in REASONING_CLOSERS)

    @cached_property
    def openers(self) -> Choice[Entry]:
        return Choice((entry.source, entry) for entry in self._entries)

    @cached_property
    def loose(self) -> Choice[Format]:
        """The bodies that may stand inside any other format's markers."""
        return leads_of(record for record in self._records if not record.marking and "<" not in record.head)

    @cached_property
    def edges(self) -> Pattern:
        """Every marker that a value's brackets cannot run on past."""
        tokens = [*END_TOKENS, *LAST_TOKENS, *REASONING_CLOSERS]
        return Pattern(either([ANY_CLOSER.source, *map(pattern_of, tokens), *(e.source for e in self._entries), "```"]))

    @cache  # noqa: B019  a catalog lives as long as its cache entry
    def next_units(self, format: Format) -> Choice[Format]:
        """How another call may begin inside the same wrapper."""
        opens = set(variants(format.open))
        kin = (
            other
            for other in self._records
            if other.head and (other.head == format.head or opens.intersection(variants(other.open)))
        )
        return leads_of(sorted(kin, key=lambda other: other.name != format.name), opens=False)


@lru_cache(maxsize=64)
def catalog_of(names: frozenset[str] | None, knows_tools: bool) -> Catalog:
    return Catalog(names, knows_tools)


def _any_of(templates: Callable[[], Iterable[str]], first: str = "") -> Pattern:
    return Pattern(lambda: either(map(pattern_of, templates())), first=first)


def _foreign_closers() -> Iterator[str]:
    for format in RECORDS:
        value_closers = [format.body.closer] if isinstance(format.body, Tags) else []
        for closer in (variant for piece in [*closers_of(format), *value_closers] for variant in variants(piece)):
            is_generic = "{name}" in closer or "{tag}" in closer
            if closer[0] in "<[]" and not is_generic and closer not in (*END_TOKENS, *REASONING_CLOSERS):
                yield closer


ANY_CLOSER = _any_of(_foreign_closers)
ANY_PARAMETER = _any_of(
    lambda: (r.body.opener for r in RECORDS if isinstance(r.body, Tags) and "{key}" in r.body.opener)
)
END_TOKEN = _any_of(lambda: [*END_TOKENS, *LAST_TOKENS], first="<[")
LINE_CHANNELS = Choice((pattern_of(channel.opener), channel) for channel in CHANNELS if channel.opener[0].isalpha())
