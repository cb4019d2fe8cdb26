"""Writes a Messages stream. Text goes out in blocks of ours, calls come last, and all others pass, numbered anew."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._reply import Json
from ..._text.exact_json import dumps
from ..base import Call, Delivery, Parse, Request, Shown, Stream
from ..values import others_in, without
from .events import Block, MessageEvents, events_within
from .reply import new_message, stop_of, unsigned_thinking, write_call

# The SDK's stream helper adds these, which repeat the raw text.
_HELPER_EVENTS = ("text", "thinking", "input_json", "signature", "citation")


class MessagesStream(Stream):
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

    def show(self, index: int, shown: Shown) -> Iterator[Json]:
        yield from self._begin({})
        if shown.reasoning:
            yield from self._write(unsigned_thinking(""), {"type": "thinking_delta", "thinking": shown.reasoning})
        if shown.text:
            yield from self._write_text({"type": "text_delta", "text": shown.text})

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        for delivery in deliveries.values():
            yield from ({"type": "content_block_stop", "index": index} for index in self._passing.values())
            yield from self.show(0, Shown(text=delivery.unparsed))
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

    def _write_call(self, call: Call) -> Iterator[Json]:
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
