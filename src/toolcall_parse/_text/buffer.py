"""The text so far, and a position in it.

Readers are generators. Each waiting method here yields until its answer is the one that the
whole text would give, which is why every chunking reads alike. What a reader yields is a gate:
chunks that do not pass it are set aside without waking the reader.

Only a short window is ever concatenated; older text rests in blocks.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Generator
from typing import TypeVar

from .patterns import Gate, Pattern

T = TypeVar("T")
Reader = Generator[Gate | None, None, T]

_WINDOW = 2048
_LOOKBEHIND = 8
_FREE_REREADS = 1 << 16
_REREADS_PER_CHARACTER = 4
_ENDS_WORD = re.compile(r"\W").search
_VISIBLE = re.compile(r"[^ \t\r\n]").search


class Buffer:
    offset = 0
    """Where the window `text` starts in the whole; `pos` counts from there."""
    pos = 0
    hit_length = False
    """The server said that it stopped at the token limit. Known only once `final`."""
    _fresh = 0
    _reread = 0
    shortcut_misses = 0
    searched_in_vain: frozenset[object] = frozenset()

    def __init__(self, text: str = "", *, final: bool = False) -> None:
        self.text = text
        self.final = final
        self._blocks: list[str] = []
        self._starts: list[int] = []

    @property
    def at(self) -> int:
        return self.offset + self.pos

    @property
    def end(self) -> int:
        return self.offset + len(self.text)

    @property
    def is_spent(self) -> bool:
        return self.final and self.pos == len(self.text)

    def extend(self, set_aside: str, chunk: str) -> None:
        """Append the chunks that did not pass the gate, then the one that did."""
        if self.pos > _WINDOW:
            done = self.pos - _LOOKBEHIND
            self._blocks.append(self.text[:done])
            self._starts.append(self.offset)
            self.text, self.offset, self.pos = self.text[done:], self.offset + done, _LOOKBEHIND
        self._fresh = len(self.text) + len(set_aside)
        self.text = f"{self.text}{set_aside}{chunk}"

    def slice(self, start: int, end: int) -> str:
        offset = self.offset
        if start >= offset:
            return self.text[start - offset : end - offset]
        first, last = bisect_right(self._starts, start) - 1, bisect_right(self._starts, end)
        blocks = zip(self._starts[first:last], self._blocks[first:last], strict=True)
        parts = [block[max(start - begin, 0) : end - begin] for begin, block in blocks]
        return "".join([*parts, self.text[: max(end - offset, 0)]])

    def seek(self, position: int) -> None:
        if self.offset and position - _LOOKBEHIND < self.offset:
            keep = max(bisect_right(self._starts, position - _LOOKBEHIND) - 1, 0)
            self.text, self.offset = "".join([*self._blocks[keep:], self.text]), self._starts[keep]
            del self._blocks[keep:], self._starts[keep:]
        self.pos = position - self.offset

    def reread(self, position: int) -> bool:
        """Go back for a second reading, unless so many were needed that the cost would not be linear."""
        total = self._reread + self.at - position
        if total > _FREE_REREADS + _REREADS_PER_CHARACTER * self.at:
            return False
        self._reread = total
        self.seek(position)
        return True

    def peek(self) -> Reader[str]:
        """Skip whitespace and return the next character, or "" at the end."""
        while not (match := _VISIBLE(self.text, self.pos)):
            self.pos = len(self.text)
            if self.final:
                return ""
            yield None
        self.pos = match.start()
        return match[0]

    def match(self, pattern: Pattern, *, by_words: bool = False) -> Reader[re.Match[str] | None]:
        """Match here without moving. With `by_words`, a costly pattern is not tried again inside a word."""
        while not self.final and pattern.probe.match(self.text, self.pos, partial=True):
            yield _ENDS_WORD if by_words and self.text[-1].isalnum() else None
        return pattern.exact.match(self.text, self.pos)

    def take(self, pattern: Pattern) -> Reader[re.Match[str] | None]:
        """Match here and move past the match."""
        match = pattern.exact.match(self.text, self.pos) if self.final else (yield from self.match(pattern))
        if match:
            self.pos = match.end()
        return match

    def ends_within(self, pattern: Pattern) -> bool:
        """Whether the text ends in what could have become a match here."""
        return self.final and pattern.probe.match(self.text, self.pos, partial=True) is not None

    def find(self, pattern: Pattern, limit: int | None = None) -> Reader[re.Match[str] | None]:
        """Move to the start of the next match, if one starts by `limit`."""
        while not (match := self.search(pattern)):
            if self.final or (limit is not None and self.at > limit):
                return None
            yield from self.sleep(pattern.gate if limit is None else None)
        return match if limit is None or self.at <= limit else None

    def search(self, pattern: Pattern) -> re.Match[str] | None:
        """Move to the next sure match, or else as far as no match can begin."""
        text, position = self.text, self.pos
        while found := (pattern.finder if self.final else pattern.candidate).search(text, position):
            self.pos = position = found.start()
            if not self.final and pattern.probe.match(text, position, partial=True):
                return None
            if match := pattern.exact.match(text, position):
                return match
            position += 1
        self.pos = len(text)
        return None

    def sleep(self, gate: Gate | None) -> Reader[None]:
        """Wait for more text, moving past all that fails the gate."""
        if gate is None or self.pos < len(self.text):
            yield None
        else:
            yield gate
            self.pos = self._fresh


def run(reader: Reader[T]) -> T:
    """Drive a reader over a final buffer, where it has nothing to wait for."""
    try:
        while True:
            next(reader)
    except StopIteration as stop:
        result: T = stop.value
        return result
