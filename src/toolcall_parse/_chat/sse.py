"""Server-sent events, as far as chat streams use them."""

from __future__ import annotations

import json
from typing import Any

DONE = "[DONE]"


class EventReader:
    """Takes bytes, and gives each event's data once the event is whole.

    It splits bytes, not text: `str.splitlines` would also break at a U+2028 inside JSON.
    """

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, received: bytes) -> list[str]:
        *lines, rest = received.split(b"\n")
        if lines and self._line:
            lines[0], self._line = b"".join([*self._line, lines[0]]), []
        if rest:
            self._line.append(rest)
        events = []
        for line in lines:
            field, _, value = line.strip().partition(b":")
            if field == b"data":
                self._data.append(value.lstrip())
            elif field == b"error":  # how llama.cpp used to report one, which the SDK passes over in silence
                self._data.append(b'{"error": %s}' % value)
            elif not line.strip() and self._data:
                events.append(b"\n".join(self._data).decode(errors="replace"))
                self._data = []
        return events


def encode(data: dict[str, Any] | str) -> bytes:
    text = data if isinstance(data, str) else json.dumps(data, separators=(",", ":"))
    return "".join([*(f"data: {line}\n" for line in text.split("\n")), "\n"]).encode()
