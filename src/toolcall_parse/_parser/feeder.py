"""Drives a scanner over text that arrives in pieces, and wakes it only for those that matter."""

from __future__ import annotations

from collections.abc import Callable

from .._events import Event
from .._text.patterns import Gate
from .scanner import Scanner

# Chunks that are set aside cost far more memory than their text, so they are joined now and then.
MAX_SET_ASIDE = 1024
CLOSED = "the parser is closed; use a new one for each reply"


class Feeder:
    """`StreamParser.feed` applies the gate itself, since one call more would be a tenth of a chunk's cost."""

    gate: Gate = bool

    def __init__(self, scanner: Scanner, events: list[Event]) -> None:
        self.scanner, self._events = scanner, events
        self.set_aside: list[str] = []
        self.flow: Callable[[str], list[Event]] = _nothing
        """What to do with a chunk that fails the gate, besides setting it aside."""
        self._reader = scanner.scan()

    def finish(self, text: str, *, hit_length: bool) -> None:
        buffer = self.scanner.buffer
        buffer.final, buffer.hit_length = True, hit_length
        self._append(text)
        next(self._reader, None)
        self.gate = bool

    def wake(self, text: str) -> list[Event]:
        scanner = self.scanner
        if scanner.buffer.final:
            raise RuntimeError(CLOSED)
        self._append(text)
        self.gate = next(self._reader) or bool
        if previews := scanner.previews:
            previews.catch_up()
            self.flow = previews.flow or scanner.flow or _nothing
        return self.take_events()

    def take_events(self) -> list[Event]:
        """Those that have not been returned yet."""
        events = self._events[:]
        self._events.clear()
        return events

    def _append(self, text: str) -> None:
        scanner, set_aside = self.scanner, ""
        if self.set_aside:
            set_aside = "".join(self.set_aside)
            self.set_aside.clear()
            if scanner.previews:
                scanner.previews.skip(len(set_aside))
        scanner.buffer.extend(set_aside, text)


def _nothing(text: str) -> list[Event]:
    return []
