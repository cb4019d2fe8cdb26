"""Writes a Responses stream. Text goes out in items of ours, calls come last, and all others pass, numbered anew."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..._reply import Address, Json
from ..base import Delivery, Parse, Piece, Request, Shown, Stream
from ..values import without
from .events import ADDED, DONE, ENDS, Item, ResponseEvents, Step
from .items import is_call, is_message, item_for, text_in, write_call
from .output import CallWriter, MessageWriter, Output, ReasoningWriter, Slot
from .reply import new_response, patch_response

_CREATED = "response.created"
_TEXT_DELTA = "response.output_text.delta"
_ANNOTATION = "response.output_text.annotation.added"


class ResponsesStream(Stream):
    _count = 0
    """How many events we have sent."""
    _response: Json | None = None
    """As it was created."""
    _last: Json | None = None
    _has_failed = False
    _reasoning: ReasoningWriter | None = None

    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._events = ResponseEvents(request)
        self._output = Output()
        self._message = MessageWriter(self._output)
        self._calls: dict[str, CallWriter] = {}
        self._passing: dict[Item, Slot] = {}

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        yield from self._numbered(self._begin(event))
        for step in self._events.steps(event):
            shown = parse(0, step.adds)
            fields = without(event, "snapshot") if event.get("type") == _TEXT_DELTA else {}
            yield from self._numbered(self._follow(step))
            yield from self._numbered(self._show(shown, fields))

    def show(self, index: int, shown: Shown) -> Iterator[Json]:
        return self._numbered([*self._begin({}), *self._show(shown, {})])

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        if self._has_failed and not self._last:  # as on chat, nothing follows an error
            return
        for delivery in deliveries.values():
            yield from self._numbered(self._end_passing())
            yield from self.show(0, Shown(text=delivery.unparsed))
            yield from self._numbered([*self._end_text(), *self._end_calls(delivery)])
            if is_whole:
                yield from self._numbered([self._last_event(delivery)])

    @property
    def has_passed_items(self) -> bool:
        return bool(self._output)

    def restart(self) -> None:
        self._events = ResponseEvents(self._request)
        self._message = MessageWriter(self._output)
        self._last = None
        super().restart()

    def keep_alive(self) -> Json | None:
        """Codex does not count a comment as a sign of life. But no event may come before `created`."""
        return next(self._numbered([{"type": "keepalive"}])) if self._response else None

    def _numbered(self, events: Iterable[Json]) -> Iterator[Json]:
        for event in events:
            self._count += 1
            yield {**event, "sequence_number": self._count - 1}

    def _begin(self, event: Json) -> Iterator[Json]:
        if self._response is None and event.get("type") != "error":
            sent = without(event.get("response") or {}, "output", "output_text")
            self._response = {**new_response(self._request), **sent}
            is_created = event.get("type") == _CREATED
            yield {**(event if is_created else {}), "type": _CREATED, "response": self._response}

    def _follow(self, step: Step) -> Iterator[Json]:
        event = dict(step.event)
        if step.item is None:
            yield from self._follow_response(event)
        elif is_message(step.item.data):
            yield from self._follow_message(step.item, event)
        elif not is_call(step.item.data):
            yield from self._pass(step.item, event)

    def _follow_response(self, event: Json) -> Iterator[Json]:
        kind = event.get("type")
        if kind in ENDS:
            self.is_over = self.has_finished = True
            self.usage = event["response"].get("usage")
            self._last = event
        elif kind == _CREATED and self._response:  # after a restart, it is this one that the server stores
            self._response = {**self._response, "id": (event.get("response") or {}).get("id") or self._response["id"]}
        elif kind == "error":  # `response.failed` may follow, and that is where Codex looks for the cause
            self.has_finished = self._has_failed = True
            yield event
        elif self._response and kind in ("response.in_progress", "response.queued"):
            sent = without(event.get("response") or {}, "id", "output")
            yield {**event, "response": {**self._response, **sent}}
        else:
            yield event

    def _follow_message(self, item: Item, event: Json) -> Iterator[Json]:
        """Ours stays open after the server's is done, since text that is held back may still follow."""
        if event["type"] == ADDED:
            yield from self._end_text()
            self._message = MessageWriter(self._output, item.data)
        elif event["type"] == _ANNOTATION:
            yield from self._message.pass_on(_ANNOTATION.removeprefix("response."), event)

    def _pass(self, item: Item, event: Json) -> Iterator[Json]:
        if event["type"] == ADDED:
            yield from self._end_text()
            self._passing[item] = self._output.place(item.data)
        slot = self._passing[item]
        if ".reasoning_text." in event["type"]:
            event.setdefault("content_index", 0)
        if event["type"] == DONE:
            event["item"] = dict(item.data)
        yield {**event, "output_index": slot.index}

    def _show(self, shown: Shown, fields: Json) -> Iterator[Json]:
        if shown.reasoning:
            if self._message.has_begun:
                yield from self._end_text()
            self._reasoning = self._reasoning or ReasoningWriter(self._output)
            yield from self._reasoning.write(shown.reasoning)
        if shown.text:
            yield from self._end_reasoning()
            yield from self._message.write(shown.text, fields)
        for piece in shown.pieces:
            yield from self._flow(piece)

    def _flow(self, piece: Piece) -> Iterator[Json]:
        if piece.name is not None:
            yield from self._end_reasoning()
            item = write_call(piece.id, Address(piece.name), "", self._events.output)
            self._calls[piece.id] = CallWriter(self._output, item)
            yield self._calls[piece.id].begin()
        if piece.arguments:
            yield self._calls[piece.id].write(piece.arguments)

    def _end_passing(self) -> Iterator[Json]:
        """The server's items that its error left open."""
        for item, slot in self._passing.items():
            if not item.is_done:
                yield slot.done(item.data)

    def _end_reasoning(self) -> Iterator[Json]:
        if self._reasoning:
            yield from self._reasoning.finish()
            self._reasoning = None

    def _end_text(self) -> Iterator[Json]:
        yield from self._end_reasoning()
        yield from self._message.finish()
        self._message = MessageWriter(self._output)

    def _end_calls(self, delivery: Delivery) -> Iterator[Json]:
        for call in delivery.calls:
            item = item_for(call, self._events.output)
            if item.get("status") == "in_progress":
                item["status"] = "completed"
            writer = self._calls.pop(call.id, None)
            if writer is None:
                writer = CallWriter(self._output, item)
                yield writer.begin()
                yield writer.write(text_in(item))
            yield from writer.finish(item)
        yield from (writer.abandon() for writer in self._calls.values())

    def _last_event(self, delivery: Delivery) -> Json:
        assert self._response
        last = self._last or {"type": ENDS[0], "response": {"status": "completed"}}
        response = {**self._response, **without(last["response"], "id")}
        if self.usage:
            response["usage"] = self.usage
        abandoned = [writer.slot for writer in self._calls.values()]
        self.whole = patch_response(response, [slot.item for slot in self._output if slot not in abandoned], delivery)
        # A cut that only we noticed stays in `response.completed`: after any other, the SDK's helper raises.
        return {
            **last,
            "type": ENDS[0] if self.whole["status"] == "completed" else last["type"],
            "response": self.whole,
        }
