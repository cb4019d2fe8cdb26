"""Patterns that can tell "no" from "not yet".

`re` finds matches. On unfinished text, `regex` first says whether more input could change the
answer. Both compile on first use, so whole text never pays for the second.

Every pattern must have a bounded length: an undecided one is tried again on each chunk.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    import regex


T = TypeVar("T")

Gate = re.Pattern[str]
"""Is found in any chunk that could matter to a waiting reader."""

NEVER = "(?!)"
# The lookahead leaves one way to match, so that neighbouring gaps cannot backtrack into each other.
GAP = r"\s{0,64}(?!\s)"
BLANKS = r"[ \t\r\n]*"

_FLAGS = re.ASCII | re.DOTALL
_LEADING_LITERAL = re.compile(r"(?:\\[^\w]|[^\\\[(.^$])(?![?*+{])")
_SHORT_TEXT = 96
_LOOKBEHIND = 4
_HINT_LENGTH = 8
_NAMING_GROUP = "((?#its number names the option))"


class Search(Protocol):
    def search(self, text: str, position: int, /) -> re.Match[str] | None: ...


class Pattern:
    def __init__(self, source: str, prefixes: Iterable[str] = ()) -> None:
        """Every match begins with one of `prefixes`. Only a pattern that has them can be searched for."""
        self.source = source
        self.prefixes = frozenset(prefixes)

    @cached_property
    def exact(self) -> re.Pattern[str]:
        return compiled(self.source)

    @cached_property
    def probe(self) -> regex.Pattern[str]:
        """Never matches whole, and so matches partly just where some path runs out of text."""
        import regex

        return regex.compile(f"(?:{self._probe_source()}){NEVER}", regex.ASCII | regex.DOTALL)

    @cached_property
    def hint(self) -> Gate:
        """Finds, quickly, each place where a match could begin."""
        return compiled(hint_for(self.prefixes))

    def is_undecided(self, text: str, position: int) -> bool:
        """Whether more text could change what a match at `position` gives."""
        if len(text) - position > _SHORT_TEXT:
            return self.probe.match(text, position, partial=True) is not None
        if position <= _LOOKBEHIND:
            return _is_undecided(self, text, position)
        return _is_undecided(self, text[position - _LOOKBEHIND :], _LOOKBEHIND)

    def _probe_source(self) -> str:
        return self.source

    def compile(self) -> None:
        """Pay now for what first use would cost."""
        _ = self.exact, self.probe, self.hint


class Alternatives(Pattern, Generic[T]):
    """The first of several patterns that matches, each with a value. They must not capture."""

    def __init__(self, options: Iterable[tuple[str, T]], prefixes: Iterable[str] = (), *, shared: int = 0) -> None:
        """Options share up to `shared` leading characters, so that few are tried. The others then come last."""
        self._values: list[T] = []
        super().__init__(self._alternation(list(options), shared), prefixes)

    def pick(self, match: re.Match[str]) -> T:
        return self._values[(match.lastindex or 0) - 1]

    def _probe_source(self) -> str:
        return self.source.replace(_NAMING_GROUP, "")  # groups are most of what a match costs in `regex`

    def _alternation(self, options: list[tuple[str, T]], depth: int) -> str:
        branches: dict[str, list[tuple[str, T]]] = {}
        others = []
        for source, value in options:
            literal = _LEADING_LITERAL.match(source)
            if literal and depth:
                branches.setdefault(literal[0], []).append((source[literal.end() :], value))
            else:
                others.append((source, value))
        parts = [first + self._alternation(rest, depth - 1) for first, rest in branches.items()]
        for source, value in others:
            parts.append(source + _NAMING_GROUP)
            self._values.append(value)
        return f"(?:{'|'.join(parts) or NEVER})"


@lru_cache(maxsize=4096)
def _is_undecided(pattern: Pattern, text: str, position: int) -> bool:
    """A model's tokens cut the same markers in the same places again and again, so most answers are known."""
    return pattern.probe.match(text, position, partial=True) is not None


def compiled(source: str) -> re.Pattern[str]:
    return re.compile(source, _FLAGS)


def either(sources: Iterable[str]) -> str:
    return f"(?:{'|'.join(dict.fromkeys(sources)) or NEVER})"


def literally(*texts: str) -> Pattern:
    return Pattern(either(map(re.escape, texts)), texts)


def hint_for(prefixes: Iterable[str], *, apart: bool = False) -> str:
    """Matches any of the prefixes, or as much of one as the text has room for. With `apart`, not inside a word.

    Each alternative starts with a plain character, since only then does `re` skip ahead quickly.
    """
    alternatives = []
    for first, rests in _by_first_character(prefix[:_HINT_LENGTH] for prefix in prefixes).items():
        start = re.escape(first)
        if apart and first.isascii() and first.isalnum():
            start += r"(?<!\w.)"
        if "" in rests:
            alternatives.append(start)
        else:
            alternatives.append(rf"{start}(?:\Z|{hint_for(rests)})")
    return "|".join(alternatives) or NEVER


def _by_first_character(texts: Iterable[str]) -> dict[str, set[str]]:
    groups: dict[str, set[str]] = {}
    for text in sorted(texts):
        groups.setdefault(text[0], set()).add(text[1:])
    return groups
