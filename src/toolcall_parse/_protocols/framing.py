"""How a stream's events are written as bytes: as server-sent events, or as lines of JSON."""

from __future__ import annotations

import codecs
import io
import json
from collections.abc import Callable
from typing import NamedTuple

from .._reply import Json
from .._text.exact_json import dumps

DONE = "[DONE]"
COMMENT = b": keep-alive\n\n"


class Lines:
    """Takes bytes, and gives each line once it is whole. Invalid UTF-8 raises, since a guess could change a call."""

    def __init__(self) -> None:
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), translate=True)
        self._begun: list[str] = []

    def feed(self, received: bytes | None) -> list[str]:
        """`None` is the end of the stream."""
        text = self._decoder.decode(b"", final=True) + "\n\n" if received is None else self._decoder.decode(received)
        *lines, rest = text.split("\n")  # `splitlines` would also break at a U+2028 inside JSON
        if lines:
            lines[0] = "".join([*self._begun, lines[0]])
            self._begun = []
        self._begun.append(rest)
        return lines


class JsonLines(Lines):
    def feed(self, received: bytes | None) -> list[str]:
        return [line for line in super().feed(received) if line.strip()]


class ServerSentEvents(Lines):
    """Gives each event's data. Every protocol repeats the event's name in that."""

    def __init__(self) -> None:
        super().__init__()
        self._data: list[str] = []

    def feed(self, received: bytes | None) -> list[str]:
        events = []
        for line in super().feed(received):
            field, _, value = line.strip().partition(":")
            if field == "data":
                self._data.append(value.lstrip())
            elif field == "error":  # how llama.cpp used to report one, which the SDK passes over in silence
                self._data.append(f'{{"error": {value}}}')
            elif not line.strip():
                events.append("\n".join(self._data).strip())
                self._data = []
        return [data for data in events if data]


class Framing(NamedTuple):
    content_type: str
    reader: Callable[[], Lines]
    encode: Callable[[Json], bytes]
    end: bytes = b""


def _line(event: Json) -> bytes:
    """ASCII, since some SDKs split lines at a raw U+2028."""
    return dumps(event, separators=(",", ":")).encode() + b"\n"


def _data(event: Json) -> bytes:
    return b"data: %s\n" % _line(event)


def _named_data(event: Json) -> bytes:
    """Anthropic's SDK skips an event that has no name."""
    name = json.dumps(str(event.get("type") or "error"))[1:-1]
    return b"event: %s\n%s" % (name.encode(), _data(event))


SSE = Framing("text/event-stream", ServerSentEvents, _named_data)
CHAT_SSE = Framing("text/event-stream", ServerSentEvents, _data, f"data: {DONE}\n\n".encode())
NDJSON = Framing("application/x-ndjson", JsonLines, _line)
