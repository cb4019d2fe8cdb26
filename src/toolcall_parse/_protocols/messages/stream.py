"""A Messages stream, read and then written anew."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._reply import Json, Origin, Reply, ServerCall, loads, without
from ..._text.exact_json import dumps
from ..base import Delivery, Delta, EventReader, OutgoingCall, Parse, Request, Stream
from ..values import UNFINISHED, joined, others_in, parts_of
from .reply import finish_reason_of, id_and_name, input_of, lost_in, new_message, stop_of, unsigned_thinking, write_call

# Reads a Messages stream. A call is judged by its raw `partial_json`, of which the SDK would make a whole object.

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


# Writes a Messages stream. Text goes out in blocks of ours, calls come last, and all others pass, numbered anew.

# The SDK's stream helper adds these, which repeat the raw text.
_HELPER_EVENTS = ("text", "thinking", "input_json", "signature", "citation")


class MessagesStream(Stream):
    prose_paths = (("delta", "text"), ("delta", "thinking"))
    _count = 0
    """How many blocks we have started."""
    _ours: tuple[str, int] | None = None
    """The type and index of our open block."""
    _first_usage: Json | None = None
    """Set once the stream has begun."""

    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._events = MessageEvents()
        self._passing: dict[int, int] = {}
        """Our index for each open block that passes unchanged, by its number."""
        self._text_fields: Json = {}
        self._last_delta: Json = {"type": "message_delta", "delta": {"stop_reason": "end_turn", "stop_sequence": None}}
        self._last: Json = {"type": "message_stop"}

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        kind = str(event.get("type"))
        if kind == "message_start":
            parse(0, self._events.read(without(event, "message")))
            self.usage = (event.get("message") or {}).get("usage")
            yield from self._begin(event)
            for inner in events_within(event):
                yield from self.feed(inner, parse)
        elif kind.startswith("content_block_"):
            yield from self._feed_block(event, parse)
        elif kind == "message_delta":
            yield from self.show(0, parse(0, self._events.read(event)))
            self.has_finished = True
            self.usage = {**(self.usage or {}), **others_in(event.get("usage") or {}, ())}
            self._last_delta = event
        elif kind == "message_stop":
            self.is_over = True
            self._last = without(event, "message")
        elif kind not in _HELPER_EVENTS:
            yield event

    def show(self, index: int, shown: Delta) -> Iterator[Json]:
        yield from self._begin({})
        if shown.reasoning:
            yield from self._write(unsigned_thinking(""), {"type": "thinking_delta", "thinking": shown.reasoning})
        if shown.text:
            yield from self._write_text({"type": "text_delta", "text": shown.text})

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        for delivery in deliveries.values():
            yield from ({"type": "content_block_stop", "index": index} for index in self._passing.values())
            yield from self.show(0, Delta(text=delivery.unparsed))
            yield from self._close()
            for call in delivery.calls:
                yield from self._write_call(call)
            if self.has_finished or is_whole:
                delta = self._last_delta.get("delta") or {}
                yield {**self._last_delta, "delta": {**delta, **stop_of(delta, delivery)}, "usage": self._last_usage()}
                yield self._last

    @property
    def has_passed_items(self) -> bool:
        return self._count > 0

    def restart(self) -> None:
        self._events = MessageEvents()
        super().restart()

    def keep_alive(self) -> Json | None:
        return {"type": "ping"}

    def _begin(self, event: Json) -> Iterator[Json]:
        if self._first_usage is None:
            message = {**new_message(self._request), **others_in(event.get("message") or {}, ("content",))}
            self.usage = self._first_usage = message["usage"]
            yield {**event, "type": "message_start", "message": message}

    def _feed_block(self, event: Json, parse: Parse) -> Iterator[Json]:
        yield from self._begin({})
        stopped = self._events.block_of(event)
        shown = parse(0, self._events.read(event))
        block = self._events.block_of(event) or stopped
        if block and block.kind == "text":
            yield from self._feed_text(block, event)
        elif block and block.kind != "tool_use":
            yield from self._pass(block, event)
        yield from self.show(0, shown)

    def _feed_text(self, block: Block, event: Json) -> Iterator[Json]:
        """Our block stays open after the server's has stopped, since text that is held back may still follow."""
        if event["type"] == "content_block_start":
            yield from self._close()
            self._text_fields = dict(block.data)
        elif event["type"] == "content_block_delta" and event["delta"].get("type") != "text_delta":
            yield from self._write_text(event["delta"])

    def _pass(self, block: Block, event: Json) -> Iterator[Json]:
        if event["type"] == "content_block_start":
            yield from self._close()
            self._passing[block.number] = self._next_index()
        yield {**event, "index": self._passing[block.number]}
        if event["type"] == "content_block_stop":
            del self._passing[block.number]

    def _write_text(self, delta: Json) -> Iterator[Json]:
        return self._write({**self._text_fields, "type": "text", "text": ""}, delta)

    def _write_call(self, call: OutgoingCall) -> Iterator[Json]:
        block = write_call(call, self._events.blocks)
        arguments = dumps(block["input"])  # the SDK's parser is stricter than Python's about control characters
        yield from self._write({**block, "input": {}}, {"type": "input_json_delta", "partial_json": arguments})
        yield from self._close()

    def _write(self, empty_block: Json, delta: Json) -> Iterator[Json]:
        if self._ours is None or self._ours[0] != empty_block["type"]:
            yield from self._close()
            self._ours = (empty_block["type"], self._next_index())
            yield {"type": "content_block_start", "index": self._ours[1], "content_block": empty_block}
        yield {"type": "content_block_delta", "index": self._ours[1], "delta": delta}

    def _close(self) -> Iterator[Json]:
        if self._ours:
            yield {"type": "content_block_stop", "index": self._ours[1]}
            self._ours = None

    def _next_index(self) -> int:
        self._count += 1
        return self._count - 1

    def _last_usage(self) -> Json:
        """The server's own counts, and any that a retry has raised."""
        first = self._first_usage or {}
        changed = {key: value for key, value in (self.usage or {}).items() if value != first.get(key)}
        return {"output_tokens": 0, **(self._last_delta.get("usage") or {}), **changed}
