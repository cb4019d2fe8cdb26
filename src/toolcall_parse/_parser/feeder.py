"""Drives a scanner over text that arrives in pieces, and wakes it only for those that matter."""

from __future__ import annotations

from collections.abc import Callable

from .._events import Event
from .._text.patterns import Gate
from .scanner import Scanner

# Chunks that are set aside cost far more memory than their text, so they are joined now and then.
_MAX_SET_ASIDE = 1024


class Feeder:
    _gate: Gate = bool

    def __init__(self, scanner: Scanner, events: list[Event]) -> None:
        self.scanner, self._events = scanner, events
        self._set_aside: list[str] = []
        self._flow: Callable[[str], list[Event]] = _nothing
        self._reader = scanner.scan()

    def feed(self, text: str) -> list[Event]:
        if self._gate(text) or len(self._set_aside) > _MAX_SET_ASIDE:
            return self._wake(text)
        if not text:
            return []
        self._set_aside.append(text)
        return self._flow(text)

    def finish(self, text: str, *, hit_length: bool) -> None:
        buffer = self.scanner.buffer
        buffer.final, buffer.hit_length = True, hit_length
        buffer.extend("".join(self._set_aside), text)
        next(self._reader, None)
        self._gate = _refuse

    def _wake(self, text: str) -> list[Event]:
        scanner = self.scanner
        scanner.buffer.extend("".join(self._set_aside), text)
        self._set_aside.clear()
        self._gate = next(self._reader) or bool
        if previews := scanner.previews:
            previews.catch_up()
            self._flow = previews.flow or scanner.flow or _nothing
        events = self._events[:]
        self._events.clear()
        return events


def _nothing(text: str) -> list[Event]:
    return []


def _refuse(text: str) -> None:
    raise RuntimeError("the parser is closed; use a new one for each reply")
