"""The searches that cross prose, so that no other code has to look at it."""

from __future__ import annotations

import re
import string
from functools import lru_cache

from ..formats.catalog import MAX_INDENT, TOKEN, Catalog, stem_of
from ..patterns import NEVER, Gate, compiled, hint_for
from ..schemas import ToolIndex
from ..schemas.names import Names
from ..templates import prefixes_of
from .words import ARGUMENTS_FIRST, LOOKBACK, begins_with_prose, ends_in_sentence

# Where the scanner stops in prose: at what could be a marker, a line that could begin a call, or an offered name.

_SPAN = compiled(".+")
_NOWHERE = compiled(rf"\0{NEVER}")  # `re` skips ahead quickly only to a literal


class Hints:
    """A hint that reaches the end of the text may be the start of something, which only more text can tell."""

    _text = ""
    _searched_from = 0
    _marker: re.Match[str] | None = None
    """The next one in `_text`. Searching for it again after each name before it would be quadratic."""

    def __init__(self, markers: Gate, names: Names | None = None, *, in_mid_line: bool = False) -> None:
        """`markers` also finds the lines. Unless `in_mid_line`, a name must begin its line."""
        self.markers = markers
        self.words = names.hint if names else _NOWHERE
        self._names = names
        self._in_mid_line = in_mid_line

    def search(self, text: str, position: int) -> re.Match[str] | None:
        marker = self._next_marker(text, position)
        if self._names is None:
            return marker
        end = marker.start() if marker else len(text)
        for word in self.words.finditer(text, position, end):
            start = word.start()
            name, may_go_on = self._names.look_up(text, start)
            stop = self._stop_for(text, position, start) if name or may_go_on else None
            if stop is not None:
                return _SPAN.match(text, stop, len(text) if may_go_on else stop + 1)
        return marker

    def _next_marker(self, text: str, position: int) -> re.Match[str] | None:
        is_passed = self._marker is not None and self._marker.start() < position
        if text is not self._text or is_passed or position < self._searched_from:
            self._text = text
            self._searched_from = position
            self._marker = self.markers.search(text, position)
        return self._marker

    def _stop_for(self, text: str, position: int, name_start: int) -> int | None:
        """The line break, if the name begins a line."""
        before = text[max(position, name_start - MAX_INDENT - 1) : name_start]
        line_end = before.rstrip(" \t\r")
        if line_end.endswith("\n"):
            return name_start - (len(before) - len(line_end)) - 1
        return name_start if self._in_mid_line else None


# Search first: most text is only prose, and a few searches show it. The scanner follows fences, quotes and sentences to
# decide where a call counts. None of that matters in a text with no marker, no line that opens an unmarked call, and no
# offered name outside a sentence. In any doubt the answer here is "not only prose", and the scanner decides. A property
# checks that it would have found nothing in the rest.

FENCE = "```"
_TOKEN_STARTS = {"[/", "✿", *(f"[{letter}" for letter in string.ascii_uppercase + "_")}
_HARMONY_WORDS = {"analysis", "commentary", "assistant"}
_SHORTEST_CUT_MARKER = 6
_LONGEST_CUT_MARKER = 48
_MAX_LOOKS = 200
"""Past so many false alarms, the scanner is no slower."""
_BLOCK_OPENER = compiled(r"```\w{0,32}\r?\n([A-Za-z#][^\n]*)\n")
_BLOCK_CLOSER = compiled(r"(?<=\n)```(?=\r?\n|\Z)")
_BODY = re.compile(r"\(|\s?\{|[<\[]\w")
_OBJECT_START = re.compile(r'\{\s{0,64}"name":\s{0,64}"\Z')
_AFTER_PROSE = re.compile(r"""[^\s\0_`'"(\[{=/:>-]""")  # not as in dry_run(…)


class Searches:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        groups: dict[str, list[str]] = {"<": []}
        for prefix in {*catalog.stops.prefixes, *catalog.any_parameter.prefixes, *_TOKEN_STARTS}:
            groups.setdefault(prefix[0], []).append(prefix)
        # One search for each first character, since `re` skips ahead quickly only to a literal.
        self._hints = [(_shared_start(prefixes), compiled(hint_for(prefixes))) for prefixes in groups.values()]
        line_starts = {*prefixes_of(catalog.at_line_start.templates), *catalog.line_channels.prefixes, *_HARMONY_WORDS}
        self._line_start = compiled(rf"\n[ \t\r]*({hint_for(line_starts)})")

    def first_marker(self, text: str, position: int = 0) -> int:
        """Where the prose from `position` on ends, as far as markers go."""
        first = len(text)
        before = text
        for start, hint in self._hints:
            if start not in before:
                continue
            for looks, found in enumerate(hint.finditer(text, position, first + _LONGEST_CUT_MARKER)):
                if found.start() >= first:
                    break
                if looks == _MAX_LOOKS or self._is_marker(text, found.start()):
                    first = found.start()
                    before = text[: first + _SHORTEST_CUT_MARKER]
        return first

    def _is_marker(self, text: str, start: int) -> bool:
        catalog = self._catalog
        if len(text) - start < _LONGEST_CUT_MARKER:
            return True
        if catalog.stops.exact.match(text, start) or catalog.any_parameter.exact.match(text, start):
            return True
        token = TOKEN.match(text, start)
        return token is not None and stem_of(token[0]) in catalog.token_stems

    def without_code(self, text: str, names: Names | None) -> str:
        """Less the blocks whose first line is plainly code. Below that, a call with no marker is only more code."""
        if FENCE not in text or "~~~" in text:
            return text
        parts = []
        position = 0
        while (start := text.find(FENCE, position)) > 0:
            opener = _BLOCK_OPENER.match(text, start)
            closer = opener and _BLOCK_CLOSER.match(text, max(text.find(FENCE, opener.start(1)), 0))
            if not (opener and closer and text[start - 1] == "\n" and self._is_code(opener, names)):
                break
            parts.append(text[position:start])
            position = closer.end()
        is_after_prose = bool(parts) and not parts[0].isspace()
        return "(a block)".join([*parts, text[position:]]) if is_after_prose else text

    def _is_code(self, opener: re.Match[str], names: Names | None) -> bool:
        text, line = opener.string, opener[1]
        if self._catalog.line_start.match(line) or self._catalog.at_fence.openings.exact.match(text, opener.start()):
            return False
        return not (names and names.look_up(line, 0)[0]) and begins_with_prose(line)

    def may_show_call(self, text: str, tools: ToolIndex | None) -> bool:
        """For a text with no marker."""
        if "\ufeff" in text:  # a line begins anew after it
            return True
        if self._has_line_of_call(text) or self._has_fence_of_call(text):
            return True
        if tools is None:
            return False
        is_named = not all(ends_in_sentence(text[max(at - LOOKBACK, 0) : at]) for at in tools.names.starts_in(text))
        return is_named or bool(glued_starts(text, tools))

    def _has_line_of_call(self, text: str) -> bool:
        lines = f"\n{text}"
        for found in self._line_start.finditer(lines):
            is_bracket = found[1][0] in "{["  # which begins any JSON, and a link
            if not is_bracket or self._catalog.at_line_start.openings.exact.match(lines, found.start(1)):
                return True
        return "{" in text and bool(ARGUMENTS_FIRST.exact.search(text))

    def _has_fence_of_call(self, text: str) -> bool:
        start = text.find(FENCE)
        while start >= 0:
            if self._catalog.at_fence.openings.exact.match(text, start):
                return True
            start = text.find(FENCE, start + 1)
        return False


searches_for = lru_cache(maxsize=64)(Searches)


def _shared_start(prefixes: list[str]) -> str:
    start = prefixes[0][:_SHORTEST_CUT_MARKER]
    while not all(prefix.startswith(start) for prefix in prefixes):
        start = start[:-1]
    return start


def glued_starts(text: str, tools: ToolIndex) -> list[int]:
    """Where a call may begin with no space before it, as in `Let me lookrun_job{`."""
    if not ("(" in text or "{" in text or "<" in text or "[" in text):
        return []
    starts = set()
    for name in tools.by_name:
        at = text.find(name)
        while at >= 0:
            start = _start_of_call(text, at, at + len(name))
            if start and _AFTER_PROSE.match(text, start - 1):
                starts.add(start)
            at = text.find(name, at + 1)
    return sorted(starts)


def _start_of_call(text: str, name_start: int, name_end: int) -> int | None:
    if _BODY.match(text, name_end):
        return name_start
    opening = text.startswith('"', name_end) and _OBJECT_START.search(text, max(name_start - LOOKBACK, 0), name_start)
    return opening.start() if opening else None
