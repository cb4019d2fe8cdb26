"""Server-sent events, as far as chat streams use them."""

from __future__ import annotations

import json
from typing import Any

DONE = "[DONE]"


class EventReader:
    """Takes lines, and gives each event's data once the event is whole."""

    def __init__(self) -> None:
        self._data: list[str] = []

    def feed(self, line: str) -> str | None:
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "error":  # how llama.cpp used to report one, which the SDK passes over in silence
            self._data.append(f'{{"error": {value}}}')
        elif not line.strip() and self._data:
            data, self._data = "\n".join(self._data), []
            return data.strip()
        return None


def encode(data: dict[str, Any] | str) -> bytes:
    text = data if isinstance(data, str) else json.dumps(data, separators=(",", ":"))
    return "".join([*(f"data: {line}\n" for line in text.split("\n")), "\n"]).encode()
