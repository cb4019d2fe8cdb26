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


class Pattern:
    def __init__(self, source: str, *, gate: str | None = None) -> None:
        """`gate` matches every chunk in which a match could begin."""
        self.source = source
        self._gate = gate

    @cached_property
    def exact(self) -> re.Pattern[str]:
        return re.compile(self.source, re.ASCII | re.DOTALL)

    @cached_property
    def probe(self) -> regex.Pattern[str]:
        """Never matches whole, and so matches partly just where some path runs out of text."""
        import regex

        return regex.compile(f"(?:{self.source}){NEVER}", regex.ASCII | regex.DOTALL)

    @cached_property
    def gate(self) -> Gate | None:
        return re.compile(self._gate).search if self._gate else None


class Choice(Pattern, Generic[T]):
    """The first of several patterns that matches. They must not capture."""

    def __init__(self, options: Iterable[tuple[str, T]], *, gate: str | None = None, first: str = "") -> None:
        """`first` lists the characters that a match can start with, which lets a search skip all others."""
        pairs = list(options)
        # An empty group at the end names the option, and leaves `re` its first-character shortcut.
        source = f"(?:{'|'.join(f'{source}()' for source, _ in pairs) or NEVER})"
        starts = first and f"[{re.escape(first)}]"
        super().__init__(f"(?={starts}){source}" if first else source, gate=gate or starts)
        self._values = [value for _, value in pairs]

    def pick(self, match: re.Match[str]) -> T:
        return self._values[(match.lastindex or 0) - 1]


def either(sources: Iterable[str]) -> str:
    return f"(?:{'|'.join(dict.fromkeys(sources)) or NEVER})"


@lru_cache(maxsize=1024)
def shared(source: str) -> Pattern:
    """One compiled pattern for each of the few sources that are put together while reading."""
    return Pattern(source)
