"""Where the scanner stops in prose: at what could be a marker, a line that could begin a call, or an offered name.

For a stream, one pattern holds all three, and sees each chunk. It takes milliseconds to compile for a new set of tools,
and a log may have new tools on every line. So in a whole text the names are found apart, with no pattern.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

from .._formats.catalog import MAX_INDENT, Catalog
from .._text.patterns import Gate, compiled
from .._tools.names import KNOWN_NAMESPACE, MCP_START, Names, is_name_start

_LONGEST_HINT = MAX_INDENT + 32
_BEFORE_NAME_ON_ITS_LINE = compiled(rf"\n[ \t\r]{{0,{MAX_INDENT}}}(?:<|print\()?(?:{KNOWN_NAMESPACE})?")
_ANY_CHARACTER = compiled(".")


class StreamHints:
    def __init__(self, catalog: Catalog, names: Names | None, is_stripped: bool) -> None:
        self._catalog = catalog
        self._is_stripped = is_stripped
        self._exact = names.ahead.prefixes if names else frozenset()
        self._spellings = names.whole.prefixes if names and catalog.improvises else frozenset()

    @cached_property
    def in_prose(self) -> Gate:
        return self._catalog.prose_hint(self._exact, self._spellings, self._is_stripped)

    @cached_property
    def in_code(self) -> Gate:
        """There, a name must begin its line."""
        return self._catalog.prose_hint(self._exact | self._spellings, frozenset(), self._is_stripped)


class WholeTextHints:
    def __init__(self, shared: Gate, names: Names, improvises: bool) -> None:
        self.in_prose = _WithNames(shared, names, anywhere=improvises)
        self.in_code = _WithNames(shared, names, anywhere=False)


class _WithNames:
    """Searches as the shared pattern does, and also stops at a name, or at the line break before one."""

    _text = ""

    def __init__(self, shared: Gate, names: Names, *, anywhere: bool) -> None:
        self._shared = shared
        self._names = names
        self._anywhere = anywhere
        self._stops: list[int] = []

    def search(self, text: str, position: int) -> re.Match[str] | None:
        if text is not self._text:
            self._text = text
            self._stops = self._stops_in(text)
        index = bisect_left(self._stops, position)
        if index == len(self._stops):
            return self._shared.search(text, position)
        stop = self._stops[index]
        found = self._shared.search(text, position, stop + _LONGEST_HINT)  # any further would be quadratic
        return found if found and found.start() <= stop else _ANY_CHARACTER.match(text, stop)

    def _stops_in(self, text: str) -> list[int]:
        starts = [start for start, _ in self._names.spans_in(text)]
        if starts:
            starts += [found.start() for found in re.finditer(MCP_START, text)]
        stops = {start for start in starts if self._anywhere and is_name_start(text, start)}
        for start in starts:
            line_break = text.rfind("\n", max(start - _LONGEST_HINT, 0), start)
            if line_break >= 0 and _BEFORE_NAME_ON_ITS_LINE.fullmatch(text, line_break, start):
                stops.add(line_break)
        return sorted(stops)


_hints_by_names: WeakKeyDictionary[Names, dict[tuple[Catalog, bool], StreamHints]] = WeakKeyDictionary()
"""They last as long as their tools do."""


@lru_cache(maxsize=128)
def _shared_hints(catalog: Catalog, is_stripped: bool) -> StreamHints:
    return StreamHints(catalog, None, is_stripped)


def hints_for(
    catalog: Catalog, names: Names | None, is_stripped: bool, *, is_whole: bool
) -> StreamHints | WholeTextHints:
    if not names:
        return _shared_hints(catalog, is_stripped)
    if is_whole:
        return WholeTextHints(_shared_hints(catalog, is_stripped).in_prose, names, catalog.improvises)
    known = _hints_by_names.setdefault(names, {})
    if (catalog, is_stripped) not in known:
        known[catalog, is_stripped] = StreamHints(catalog, names, is_stripped)
    return known[catalog, is_stripped]
