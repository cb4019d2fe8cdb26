"""Reads a Messages stream. A call is judged by its raw `partial_json`, of which the SDK would make a whole object."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._reply import Json, Origin, Reply, ServerCall
from ..base import EventReader
from ..items import UNFINISHED, joined
from ..values import loads, parts_of
from .reply import finish_reason_of, id_and_name, input_of, lost_in

EVENT_TYPES = (
    *("message_start", "message_delta", "message_stop", "ping"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
)
_GROWING_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Block:
    """One of the server's blocks, as it arrives."""

    def __init__(self, number: int, data: Json) -> None:
        self.number = number
        self.data = data
        self.kind = data.get("type")
        self._pieces: list[str] = []

    def start(self) -> Reply:
        if self.kind == "tool_use":
            return Reply(calls=[ServerCall(self.number, *id_and_name(self.data), "", {})])
        return self._grow(self.data.get(self.kind) or "") if self.kind in ("text", "thinking") else Reply()

    def add(self, delta: Mapping[str, Any]) -> Reply:
        kind = delta.get("type")
        if kind in _GROWING_FIELDS:
            return self._grow(delta.get(_GROWING_FIELDS[kind]) or "")
        if kind == "signature_delta":
            self.data["signature"] = delta.get("signature")
        elif kind == "citations_delta":
            self.data["citations"] = [*(self.data.get("citations") or ()), delta.get("citation")]
        return Reply()

    def stop(self) -> Reply:
        text = "".join(self._pieces)
        if self.kind in ("text", "thinking"):
            self.data[self.kind] = text
        elif self.kind != "tool_use" and text:  # a tool that the server runs
            self.data["input"] = loads(text)
        elif self.kind == "tool_use" and text.strip() in ("", "{}"):
            # Some send the input with the start, and some send `{}` for one that was cut off.
            arguments = input_of(self.data) if self.data.get("input") else text
            return Reply(calls=[ServerCall(self.number, "", "", arguments, {}, replaces=True)])
        return Reply()

    def _grow(self, text: str) -> Reply:
        self._pieces.append(text)
        if self.kind == "tool_use":
            return Reply(calls=[ServerCall(self.number, "", "", text, {})])
        return Reply(text if self.kind == "text" else "", text if self.kind == "thinking" else "")


class MessageEvents(EventReader):
    def __init__(self) -> None:
        self.blocks: list[Json] = []
        self._open: dict[object, Block] = {}

    def block_of(self, event: Mapping[str, Any]) -> Block | None:
        """The open one that an event is about."""
        return self._open.get(event.get("index"))

    def read(self, event: Mapping[str, Any]) -> Reply:
        kind = event.get("type")
        if kind == "message_start":
            begun = Reply(finish_reason=UNFINISHED, origin=Origin("messages", self.blocks))
            return joined([begun, *map(self.read, events_within(event))])
        if kind == "content_block_start":
            return self._start(event.get("index"), event["content_block"])
        if kind == "content_block_delta":
            return self._add(event.get("index"), event["delta"])
        if kind == "content_block_stop":
            return self._stop(event.get("index"))
        if kind == "message_delta":
            return self._end(event)
        return Reply()

    def _start(self, index: object, data: Json) -> Reply:
        earlier = self._stop(index)  # some servers never count up
        block = self._open[index] = Block(len(self.blocks), dict(data))
        self.blocks.append(block.data)
        return joined([earlier, block.start()])._replace(origin=Origin("messages", self.blocks))

    def _add(self, index: object, delta: Json) -> Reply:
        if index in self._open:
            return self._open[index].add(delta)
        if delta.get("type") == "text_delta":
            return self._start(index, {"type": "text", "text": delta.get("text")})
        raise ValueError("the server sent a delta for a block that is not open")

    def _stop(self, index: object) -> Reply:
        return self._open.pop(index).stop() if index in self._open else Reply()

    def _end(self, event: Mapping[str, Any]) -> Reply:
        stops = [self._stop(index) for index in list(self._open)]
        reason = finish_reason_of((event.get("delta") or {}).get("stop_reason")) or "stop"
        return joined([*stops, Reply(calls=lost_in(self.blocks, event.get("usage"), reason), finish_reason=reason)])


def events_within(start: Mapping[str, Any]) -> list[Json]:
    """The blocks that a `message_start` already holds, as events of their own."""
    events: list[Json] = []
    for index, block in enumerate(parts_of((start.get("message") or {}).get("content"))):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    return events
