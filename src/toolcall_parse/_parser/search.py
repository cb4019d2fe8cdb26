"""Search first: most replies are only prose, and a few searches show it.

The scanner follows fences, quotes and sentences to decide where a call counts. None of that matters in a text with no
marker, no line that opens an unmarked call, and no offered name outside a sentence. In any doubt the answer here is
"not only prose", and the scanner decides. A property checks that it would have found nothing in the rest.
"""

from __future__ import annotations

import re
import string
from functools import lru_cache

from .._formats.catalog import TOKEN, Catalog, stem_of
from .._text.patterns import compiled, hint_for
from .._text.templates import prefixes_of
from .._tools.index import ToolIndex
from .._tools.names import Names, is_name_start
from .decoration import ARGUMENTS_FIRST, LOOKBACK, ends_in_sentence

_FENCE = "```"
_TOKEN_STARTS = {"[/", "✿", *(f"[{letter}" for letter in string.ascii_uppercase + "_")}
_HARMONY_WORDS = {"analysis", "commentary", "assistant"}
_SHORTEST_CUT_MARKER = 6
_LONGEST_CUT_MARKER = 48
_MAX_LOOKS = 200
"""Past so many false alarms, the scanner is no slower."""
_is_glued_to_body = re.compile(r"\(|\s?\{|[<\[]\w").match  # as in `Let me lookrun_job{`


def is_only_prose(text: str, catalog: Catalog, tools: ToolIndex | None) -> bool:
    if "\ufeff" in text:  # a line begins anew after it
        return False
    searches = _searches_for(catalog)
    if searches.finds_marker(text) or searches.finds_line_of_call(text) or searches.finds_fence_of_call(text):
        return False
    return tools is None or not _may_name_tool(text, tools.names)


class _Searches:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        groups: dict[str, list[str]] = {}
        for prefix in {*catalog.stops.prefixes, *catalog.any_parameter.prefixes, *_TOKEN_STARTS}:
            groups.setdefault(prefix[0], []).append(prefix)
        # One search for each first character, since `re` skips ahead quickly only to a literal.
        self._hints = [(_shared_start(prefixes), compiled(hint_for(prefixes))) for prefixes in groups.values()]
        line_starts = {*prefixes_of(catalog.at_line_start.templates), *catalog.line_channels.prefixes, *_HARMONY_WORDS}
        self._line_start = compiled(rf"\n[ \t\r]*({hint_for(line_starts)})")

    def finds_marker(self, text: str) -> bool:
        for start, hint in self._hints:
            if start in text:
                for looks, found in enumerate(hint.finditer(text)):
                    if looks == _MAX_LOOKS or self._is_marker(text, found.start()):
                        return True
        return False

    def finds_line_of_call(self, text: str) -> bool:
        lines = f"\n{text}"
        for found in self._line_start.finditer(lines):
            is_bracket = found[1][0] in "{["  # which begins any JSON, and a link
            if not is_bracket or self._catalog.at_line_start.openings.exact.match(lines, found.start(1)):
                return True
        return "{" in text and bool(ARGUMENTS_FIRST.exact.search(text))

    def finds_fence_of_call(self, text: str) -> bool:
        start = text.find(_FENCE)
        while start >= 0:
            if self._catalog.at_fence.openings.exact.match(text, start):
                return True
            start = text.find(_FENCE, start + 1)
        return False

    def _is_marker(self, text: str, start: int) -> bool:
        catalog = self._catalog
        if len(text) - start < _LONGEST_CUT_MARKER:
            return True
        if catalog.stops.exact.match(text, start) or catalog.any_parameter.exact.match(text, start):
            return True
        token = TOKEN.match(text, start)
        return token is not None and stem_of(token[0]) in catalog.token_stems


_searches_for = lru_cache(maxsize=64)(_Searches)


def _shared_start(prefixes: list[str]) -> str:
    start = prefixes[0][:_SHORTEST_CUT_MARKER]
    while not all(prefix.startswith(start) for prefix in prefixes):
        start = start[:-1]
    return start


def _may_name_tool(text: str, names: Names) -> bool:
    spans = names.spans_in(text)
    if spans and "\\_" in text:  # then a span is only a name's first word
        return True
    return not all(_is_only_mentioned(text, start, end) for start, end in spans)


def _is_only_mentioned(text: str, start: int, end: int) -> bool:
    """As in "def run(", "x = run(", "the `run` tool" and "rerun it"."""
    if is_name_start(text, start):
        return ends_in_sentence(text[max(start - LOOKBACK, 0) : start])
    return text[start - 1] in " `" or not _is_glued_to_body(text, end)
