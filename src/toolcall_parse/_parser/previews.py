"""Shows a call's arguments while they are still being written."""

from __future__ import annotations

from collections.abc import Callable

from .._events import ArgumentsDelta, Event
from .._grammars.base import Attempt
from .._text.buffer import Buffer
from .ledger import Ledger


class Previews:
    flow: Callable[[str], list[Event]] | None = None
    """While arguments are shown: previews a chunk that does not wake the reader."""
    _index = 0
    _shown_to = 0

    def __init__(self, buffer: Buffer, ledger: Ledger) -> None:
        self._buffer, self._ledger = buffer, ledger

    def start(self, attempt: Attempt) -> None:
        self._index = attempt.index = self._ledger.announce(attempt.name)
        self._shown_to, self.flow = self._buffer.at, self._pass_on

    def catch_up(self) -> None:
        """Preview what was read since the last time."""
        if self.flow and (at := self._buffer.at) > self._shown_to:
            self._ledger.preview(self._index, self._buffer.slice(self._shown_to, at))
            self._shown_to = at

    def skip(self, size: int) -> None:
        """That much has flowed."""
        self._shown_to += size

    def stop(self) -> None:
        self.catch_up()
        self.flow = None

    def _pass_on(self, text: str) -> list[Event]:
        return [ArgumentsDelta(self._index, text)]
