"""A call, or a run of calls, that directly repeats the one before it counts once. Build, edit, build is no repeat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle

MAX_RUN = 100


def copies_in(calls: Sequence[object]) -> set[int]:
    """Their positions. `None` equals nothing. After a repeat, the start of one more round is a copy too."""
    copies: set[int] = set()
    kept: list[int] = []
    loop: Iterator[object] | None = None
    for position, call in enumerate(calls):
        if loop and call == next(loop):
            copies.add(position)
            continue
        kept.append(position)
        size = _size_of_repeat([calls[index] for index in kept[-2 * MAX_RUN :]])
        loop = cycle([calls[index] for index in kept[-size:]]) if size else None
        for _ in range(size):
            copies.add(kept.pop())
    return copies


def _size_of_repeat(calls: list[object]) -> int:
    """How many of the last calls repeat those before them."""
    for size in range(1, len(calls) // 2 + 1):
        if calls[-1] == calls[-1 - size] and calls[-size:] == calls[-2 * size : -size] and None not in calls[-size:]:
            return size
    return 0
