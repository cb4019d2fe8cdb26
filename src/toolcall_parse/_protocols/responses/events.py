"""Reads a Responses stream, and supplies what servers leave out: indices, an item's start or end, or all its deltas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..._reply import Json, Reply
from ..base import EventReader, Request
from ..items import UNFINISHED, joined
from ..values import parts_of
from .items import CALL_FIELDS, is_call, is_message, origin_of, read_item, text_in, text_part
from .reply import read_end

ADDED = "response.output_item.added"
DONE = "response.output_item.done"
ENDS = ("response.completed", "response.incomplete", "response.failed")
_ITEM_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}


class Item:
    """One of the server's items, as it arrives."""

    is_done = False

    def __init__(self, number: int, data: Json, index: object) -> None:
        self.number = number
        self.data = dict(data)
        self.index = index
        self._pieces: list[str] = []

    def is_named(self, *ids: object) -> bool:
        """llama.cpp gives a call no `id`, and points at its `call_id`."""
        return any(key and key in ids for key in (self.data.get("id"), self.data.get("call_id")))

    def grow(self, text: str) -> Reply:
        self._pieces.append(text)
        piece = read_item(self.number, self.data, text)
        return piece._replace(calls=[call._replace(id="", name="") for call in piece.calls]) if piece.calls else piece

    def finish(self, data: Json) -> Reply:
        """What its deltas lacked. Where a call's deltas said something else, the finished item counts."""
        self.is_done = True
        self.data.update(data)
        seen = "".join(self._pieces)
        text = text_in(self.data)
        if is_call(self.data):
            (call,) = read_item(self.number, self.data, text or seen).calls
            self.data[CALL_FIELDS[self.data["type"]]] = call.arguments
            return Reply(calls=[call._replace(replaces=True)])
        if is_message(self.data) and seen and not text:
            self.data["content"] = [text_part(seen)]
        return self.grow(text[len(seen) :]) if text.startswith(seen) else Reply()


class Step(NamedTuple):
    event: Mapping[str, Any]
    item: Item | None
    adds: Reply


class ResponseEvents(EventReader):
    def __init__(self, request: Request | None) -> None:
        self._request = request
        self.items: list[Item] = []

    @property
    def output(self) -> list[Json]:
        return [item.data for item in self.items]

    def read(self, event: Mapping[str, Any]) -> Reply:
        return joined(step.adds for step in self.steps(event))

    def steps(self, event: Mapping[str, Any]) -> Iterator[Step]:
        """The event, after any that should have come before it."""
        kind = event.get("type")
        if kind in ENDS:
            yield from self._end(event)
        elif kind == ADDED and event.get("item"):
            yield from self._add(event)
        elif kind == DONE and event.get("item"):
            yield from self._finish(event)
        elif kind in _ITEM_OF_DELTA:
            yield from self._grow(event, _ITEM_OF_DELTA[kind])
        elif "item_id" in event or "output_index" in event:
            item = self._open_item(None, event.get("output_index"), event.get("item_id"))
            if item:
                yield Step(event, item, Reply())
        elif kind == "response.created":
            yield Step(event, None, Reply(finish_reason=UNFINISHED, origin=origin_of([])))
        else:
            yield Step(event, None, Reply(finish_reason="error" if kind == "error" else None))

    def _open_item(self, kind: str | None, index: object, *ids: object) -> Item | None:
        """By an id, or else by its index. Where the server gives no index either, it is the latest."""
        candidates = [item for item in self.items if not item.is_done and kind in (None, item.data.get("type"))]
        named = [item for item in candidates if item.is_named(*ids)]
        found = named or [item for item in candidates if index in (None, item.index)]
        return found[-1] if found else None

    def _add(self, event: Mapping[str, Any]) -> Iterator[Step]:
        item = Item(len(self.items), event["item"], event.get("output_index"))
        self.items.append(item)
        yield Step(event, item, read_item(item.number, item.data, "")._replace(origin=origin_of(self.output)))

    def _grow(self, event: Mapping[str, Any], kind: str) -> Iterator[Step]:
        item = self._open_item(kind, event.get("output_index"), event.get("item_id"))
        if item is None and kind in CALL_FIELDS:  # its name is not known, so it must come whole when it is done
            return
        if item is None:
            fields: Json = {"role": "assistant"} if kind == "message" else {"summary": []}
            data = {"id": event.get("item_id"), "type": kind, "content": [], **fields}
            yield from self._add({"type": ADDED, "item": data, "output_index": event.get("output_index")})
            item = self.items[-1]
        yield Step(event, item, item.grow(event.get("delta") or ""))

    def _finish(self, event: Mapping[str, Any]) -> Iterator[Step]:
        data = event["item"]
        item = self._open_item(data.get("type"), event.get("output_index"), data.get("id"), data.get("call_id"))
        if item is None and any(data.items() <= known.items() for known in self.output):  # it is said again
            return
        if item is None:
            yield from self._add({**event, "type": ADDED})
            item = self.items[-1]
        yield Step(event, item, item.finish(data)._replace(origin=origin_of(self.output)))

    def _end(self, event: Mapping[str, Any]) -> Iterator[Step]:
        response = {"status": event["type"].removeprefix("response."), **(event.get("response") or {})}
        output = parts_of(response.get("output"))
        for item in self.items:
            final = next((data for data in output if item.is_named(data.get("id"), data.get("call_id"))), None)
            if not item.is_done:
                yield from self._finish({"type": DONE, "item": final or item.data, "output_index": item.index})
            elif final and not (is_call(final) or is_message(final)):
                item.data.update(final)  # encrypted reasoning may come only now
        for data in self._never_streamed(output):
            yield from self._finish({"type": DONE, "item": data})
        yield Step({**event, "response": response}, None, read_end(response, self.output, self._request))

    def _never_streamed(self, output: list[Json]) -> list[Json]:
        """Ids alone cannot tell, since some servers make new ones for the last event, and a call would run twice."""
        missing = Counter(data.get("type") for data in output)
        missing.subtract(data.get("type") for data in self.output)
        found = []
        for data in reversed(output):
            is_known = any(item.is_named(data.get("id"), data.get("call_id")) for item in self.items)
            if missing[data.get("type")] > 0 and not is_known:
                missing[data.get("type")] -= 1
                found.append(data)
        return found[::-1]
