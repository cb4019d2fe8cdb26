"""The bytes of a response that has begun. While we hold something back, its reader must hear that we are there."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from .._protocols.base import Stream
from .._protocols.framing import COMMENT, Framing
from .._reply import Json

QUIET_SECONDS = 0.5


class Pulse:
    def __init__(self, framing: Framing, stream: Stream | None) -> None:
        """With no `stream`, the response is one JSON value, which may begin with spaces."""
        self._framing = framing
        self._stream = stream
        self._last_sent = time.monotonic()

    def send(self, events: Iterable[Json], end: bytes = b"") -> Iterator[bytes]:
        data = b"".join(map(self._framing.encode, events)) + end
        if data:
            self._last_sent = time.monotonic()
            yield data

    def beat_if_quiet(self) -> Iterator[bytes]:
        if time.monotonic() - self._last_sent > QUIET_SECONDS:
            yield self.beat()

    def beat(self) -> bytes:
        self._last_sent = time.monotonic()
        if self._stream is None:
            return b" "
        event = self._stream.keep_alive()
        return self._framing.encode(event) if event else COMMENT
