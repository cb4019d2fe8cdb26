"""The text so far, and a position in it.

Readers are generators. Each waiting method here yields until its answer is the one that the whole
text would give, which is why every chunking reads alike. What a reader yields is a gate: chunks
that do not pass it are set aside without waking the reader.

Only a short window is ever concatenated; older text rests in blocks.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from .patterns import Gate, Pattern, Search

T = TypeVar("T")
Reader = Generator[Gate | None, None, T]

WINDOW = 2048
FREE_REREADS = 1 << 16
REREADS_PER_CHARACTER = 4
MAX_DECODE_MISSES = 8
"""A failed decode counts lines from the start of the text, so failures must stay few."""

_LOOKBEHIND = 8
# What ends a word, or the name or the key in a tag.
_WORD_END = re.compile(r"[^\w<=/|]", re.ASCII)
_IN_WORD = re.compile(r"\w", re.ASCII).match
_VISIBLE = re.compile(r"[^ \t\r\n]").search


class Buffer:
    at = 0
    """The position, counted from the start of the whole text."""
    is_cut_short = False
    """The model was not let finish. Known only once `is_final`."""
    dead_ends: frozenset[object] = frozenset()
    """The searches that have reached the end of the text in vain, and so need not be made again."""
    _offset = 0
    _newest_chunk = 0
    _reread = 0
    _decode_misses = 0

    def __init__(self, text: str = "", is_final: bool = False) -> None:
        self.is_final = is_final
        self.end = len(text)
        self._window = text
        self._blocks: list[str] = []
        self._block_starts: list[int] = []

    # Taking text in

    def extend(self, set_aside: str, chunk: str) -> None:
        """Append the chunks that did not pass the gate, then the one that did."""
        if self.at - self._offset > WINDOW:
            size = self.at - self._offset - _LOOKBEHIND
            self._blocks.append(self._window[:size])
            self._block_starts.append(self._offset)
            self._window = self._window[size:]
            self._offset += size
        self._window = f"{self._window}{set_aside}{chunk}"
        self._newest_chunk = self.end + len(set_aside)
        self.end = self._newest_chunk + len(chunk)

    def finish(self, is_cut_short: bool) -> None:
        self.is_final = True
        self.is_cut_short = is_cut_short

    # Looking, without waiting

    @property
    def is_spent(self) -> bool:
        return self.is_final and self.at == self.end

    @property
    def char(self) -> str:
        index = self.at - self._offset
        return self._window[index : index + 1]

    def slice(self, start: int, end: int) -> str:
        offset = self._offset
        if start >= offset:
            return self._window[start - offset : end - offset]
        first = bisect_right(self._block_starts, start) - 1
        last = bisect_right(self._block_starts, end)
        blocks = zip(self._block_starts[first:last], self._blocks[first:last], strict=True)
        parts = [block[max(start - begin, 0) : end - begin] for begin, block in blocks]
        return "".join([*parts, self._window[: max(end - offset, 0)]])

    def before(self, position: int, size: int) -> str:
        return self.slice(max(position - size, 0), position)

    def starts_line(self, position: int) -> bool:
        """Whether only indentation stands between a line break and `position`."""
        return self.before(position, 64).rstrip(" \t").endswith("\n")

    def has_line_break(self, since: int) -> bool:
        return "\n" in self.slice(since, self.at)

    def end_of(self, match: re.Match[str]) -> int:
        """The position after a match that was made since the last wait."""
        return self._offset + match.end()

    def match_now(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match the text at hand. It suits a shortcut, whose match no further text could change."""
        return pattern.match(self._window, self.at - self._offset)

    def ends_within(self, pattern: Pattern) -> bool:
        """Whether the text ends in what could have become a match here."""
        return self.is_final and pattern.is_undecided(self._window, self.at - self._offset)

    # Moving, without waiting

    def skip(self, size: int) -> None:
        self.at += size

    def skip_to_end(self) -> None:
        self.at = self.end

    def skip_to(self, pattern: Search) -> re.Match[str] | None:
        """Move to the start of the next match in the text at hand, or else to its end."""
        match = pattern.search(self._window, self.at - self._offset)
        self.at = self._offset + match.start() if match else self.end
        return match

    def take_now(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """`match_now`, and move past the match."""
        match = pattern.match(self._window, self.at - self._offset)
        if match:
            self.at = self._offset + match.end()
        return match

    def take_json(self, decoder: json.JSONDecoder) -> Any:
        """Decode the object or array that starts here and move past it. `None` if it is not valid."""
        if self._decode_misses > MAX_DECODE_MISSES:
            return None
        try:
            value, end = decoder.raw_decode(self._window, self.at - self._offset)
        except (ValueError, RecursionError):
            self._decode_misses += 1
            return None
        self.at = self._offset + end
        return value

    def seek(self, position: int) -> None:
        if self._offset and position - _LOOKBEHIND < self._offset:
            keep = max(bisect_right(self._block_starts, position - _LOOKBEHIND) - 1, 0)
            self._window = "".join([*self._blocks[keep:], self._window])
            self._offset = self._block_starts[keep]
            del self._blocks[keep:], self._block_starts[keep:]
        self.at = position

    def note_dead_end(self, search: object) -> None:
        self.dead_ends |= {search}

    def reread(self, position: int) -> bool:
        """Go back for a second reading, unless so many were needed that the cost would not be linear."""
        total = self._reread + self.at - position
        if total > FREE_REREADS + REREADS_PER_CHARACTER * self.at:
            return False
        self._reread = total
        self.seek(position)
        return True

    # Waiting

    def peek(self) -> Reader[str]:
        """Skip whitespace and return the next character, or "" at the end."""
        while True:
            visible = _VISIBLE(self._window, self.at - self._offset)
            if visible:
                self.at = self._offset + visible.start()
                return visible[0]
            self.at = self.end
            if self.is_final:
                return ""
            yield None

    def match(self, pattern: Pattern, by_words: bool = False) -> Reader[re.Match[str] | None]:
        """Match here without moving. With `by_words`, a costly pattern is not tried again inside a word."""
        while not self.is_final and pattern.is_undecided(self._window, self.at - self._offset):
            yield _WORD_END if by_words and _IN_WORD(self._window[-1:]) else None
        return pattern.exact.match(self._window, self.at - self._offset)

    def take(self, pattern: Pattern, by_words: bool = False) -> Reader[re.Match[str] | None]:
        """Match here and move past the match."""
        while not self.is_final and pattern.is_undecided(self._window, self.at - self._offset):
            yield _WORD_END if by_words and _IN_WORD(self._window[-1:]) else None
        return self.take_now(pattern.exact)

    def find(
        self, pattern: Pattern, limit: int | None = None, on_wait: Callable[[], None] | None = None
    ) -> Reader[re.Match[str] | None]:
        """Move to the start of the next match, if one starts by `limit`."""
        while True:
            hint = self.skip_to(pattern.hint)
            if limit is not None and self.at > limit:
                return None
            if on_wait and not self.is_final:
                on_wait()
            if hint:
                match = yield from self.match(pattern, by_words=True)
                if match:
                    return match
                self.at += 1
            elif self.is_final:
                return None
            else:
                yield from self.sleep(pattern.hint if limit is None else None)

    def sleep(self, gate: Gate | None) -> Reader[None]:
        """At the end of the text at hand: wait for a chunk that passes the gate, and move to its start."""
        yield gate
        self.at = self._newest_chunk


def run(reader: Reader[T]) -> T:
    """Drive a reader over a final buffer, where it has nothing to wait for."""
    try:
        while True:
            next(reader)
    except StopIteration as stop:
        result: T = stop.value
        return result
