"""Patterns that can tell "no" from "not yet".

`re` finds matches. On unfinished text, `regex` first says whether more input could change the
answer. Both compile on first use, so whole text never pays for the second.

Every pattern must have a bounded length: an undecided one is tried again on each chunk.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    import regex

T = TypeVar("T")

Gate = Callable[[str], object]
"""Says whether a chunk could matter to a sleeping reader."""

NEVER = "(?!)"
# The lookahead leaves one way to match, so that neighbouring gaps cannot backtrack into each other.
GAP = r"\s{0,64}(?!\s)"


_LITERAL = re.compile(r"(?:\\[^\w]|[^\\\[(.^$])(?![?*+{])")


class Pattern:
    def __init__(self, source: str | Callable[[], str], *, first: str = "", gate: str = "") -> None:
        """`first` lists the characters that a match can start with. Only with it can a pattern be searched for.

        `gate` matches every chunk in which a match could begin, if that can be said more sharply.
        A source that is costly to put together may be given as a function.
        """
        self._source, self._first, self._gate = source, f"[{re.escape(first)}]", gate

    @cached_property
    def source(self) -> str:
        return self._source if isinstance(self._source, str) else self._source()

    @cached_property
    def exact(self) -> re.Pattern[str]:
        return re.compile(self.source, re.ASCII | re.DOTALL)

    @cached_property
    def probe(self) -> regex.Pattern[str]:
        """Never matches whole, and so matches partly just where some path runs out of text."""
        import regex

        return regex.compile(f"(?:{self.source}){NEVER}", regex.ASCII | regex.DOTALL)

    @cached_property
    def finder(self) -> re.Pattern[str]:
        """Matches a match's first character. `re` skips ahead quickly only to a pattern that starts with a set."""
        return re.compile(f"{self._first}(?<=(?={self.source}).)", re.ASCII | re.DOTALL)

    @cached_property
    def candidate(self) -> re.Pattern[str]:
        return re.compile(self._first)

    @cached_property
    def gate(self) -> Gate:
        return re.compile(self._gate or self._first).search


class Choice(Pattern, Generic[T]):
    """The first of several patterns that matches. They must not capture."""

    def __init__(self, options: Iterable[tuple[str, T]], *, first: str = "", gate: str = "", branch: int = 0) -> None:
        """`branch` shares that many leading characters among many options. Those without a plain one come last."""
        self.values: list[T] = []
        super().__init__(self._alternation(list(options), branch), first=first, gate=gate)

    def pick(self, match: re.Match[str]) -> T:
        return self.values[(match.lastindex or 0) - 1]

    def _alternation(self, options: list[tuple[str, T]], depth: int) -> str:
        branches: dict[str, list[tuple[str, T]]] = {}
        for source, value in options:
            lead = depth and _LITERAL.match(source)
            branches.setdefault(lead[0] if lead else "", []).append((source[lead.end() :] if lead else source, value))
        others = branches.pop("", [])
        parts = [lead + self._alternation(rest, depth - 1) for lead, rest in branches.items()]
        self.values += [value for _, value in others]
        # An empty group at the end names the option.
        return f"(?:{'|'.join([*parts, *(f'{source}()' for source, _ in others)]) or NEVER})"


def either(sources: Iterable[str]) -> str:
    return f"(?:{'|'.join(dict.fromkeys(sources)) or NEVER})"


@lru_cache(maxsize=1024)
def shared(source: str) -> Pattern:
    """One compiled pattern for each of the few sources that are put together while reading."""
    return Pattern(source)
