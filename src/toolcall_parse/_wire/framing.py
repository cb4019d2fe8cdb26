"""How a stream's events are written as bytes: as server-sent events, or as lines of JSON."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from typing import NamedTuple

from .._core.exact_json import dumps_compact
from .._core.reply import Json

DONE = "[DONE]"
COMMENT = b": keep-alive\n\n"
_ONE_EVENT = re.compile(rb"(?:event: [\w.]+\n)?data: (\{[^\r\n]*)\n\n").fullmatch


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

    _is_between_events = False

    def __init__(self) -> None:
        super().__init__()
        self._data: list[str] = []

    def feed(self, received: bytes | None) -> list[str]:
        if self._is_between_events and received and (usual := _ONE_EVENT(received)):
            return [usual[1].decode()]
        self._is_between_events = bool(received and received.endswith(b"\n\n"))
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
    frame: Callable[[str, Json], bytes]
    """From an event's JSON on one line, and its value."""
    end: bytes = b""

    def encode(self, event: Json) -> bytes:
        """In ASCII, since some SDKs split lines at a raw U+2028."""
        return self.frame(dumps_compact(event), event)


def _line(data: str, event: Json) -> bytes:
    return f"{data}\n".encode()


def _data(data: str, event: Json) -> bytes:
    return f"data: {data}\n\n".encode()


def _named_data(data: str, event: Json) -> bytes:
    """Anthropic's SDK skips an event that has no name."""
    name = encode_basestring_ascii(str(event.get("type") or "error"))[1:-1]
    return f"event: {name}\ndata: {data}\n\n".encode()


SSE = Framing("text/event-stream", ServerSentEvents, _named_data)
CHAT_SSE = Framing("text/event-stream", ServerSentEvents, _data, f"data: {DONE}\n\n".encode())
NDJSON = Framing("application/x-ndjson", JsonLines, _line)
