"""A Responses stream, read and then written anew, and the protocol that joins it to the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.reply import Address, Json, Reply, without
from .base import CallPiece, Delivery, Delta, EventReader, Parse, PlaceInStream, Protocol, Request, Stream, ToolResult
from .chat import CHAT
from .responses import (
    CALL_FIELDS,
    CountRequest,
    ResponsesRequest,
    is_call,
    is_message,
    is_text,
    item_for,
    items_for_history,
    new_message,
    new_reasoning,
    new_response,
    origin_of,
    patch_items,
    patch_response,
    read_end,
    read_item,
    read_response,
    text_in,
    text_part,
    write_call,
)
from .values import UNFINISHED, is_list_of_objects, joined, parts_of

# Reads a Responses stream, and supplies what servers leave out: indices, an item's start or end, or all its deltas.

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

    def is_same_as(self, data: Json) -> bool:
        """A hosted tool's call and its output have one `call_id`."""
        return data.get("type") == self.data.get("type") and self.is_named(data.get("id"), data.get("call_id"))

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


class ItemStep(NamedTuple):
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

    def steps(self, event: Mapping[str, Any]) -> Iterator[ItemStep]:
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
                yield ItemStep(event, item, Reply())
        elif kind == "response.created":
            yield ItemStep(event, None, Reply(finish_reason=UNFINISHED, origin=origin_of([])))
        else:
            yield ItemStep(event, None, Reply(finish_reason="error" if kind == "error" else None))

    def _open_item(self, kind: str | None, index: object, *ids: object) -> Item | None:
        """By an id, or else by its index. Where the server gives no index either, it is the latest."""
        candidates = [item for item in self.items if not item.is_done and kind in (None, item.data.get("type"))]
        named = [item for item in candidates if item.is_named(*ids)]
        found = named or [item for item in candidates if index in (None, item.index)]
        return found[-1] if found else None

    def _add(self, event: Mapping[str, Any]) -> Iterator[ItemStep]:
        item = Item(len(self.items), event["item"], event.get("output_index"))
        self.items.append(item)
        yield ItemStep(event, item, read_item(item.number, item.data, "")._replace(origin=origin_of(self.output)))

    def _grow(self, event: Mapping[str, Any], kind: str) -> Iterator[ItemStep]:
        item = self._open_item(kind, event.get("output_index"), event.get("item_id"))
        if item is None and kind in CALL_FIELDS:  # its name is not known, so it must come whole when it is done
            return
        if item is None:
            fields: Json = {"role": "assistant"} if kind == "message" else {"summary": []}
            data = {"id": event.get("item_id"), "type": kind, "content": [], **fields}
            yield from self._add({"type": ADDED, "item": data, "output_index": event.get("output_index")})
            item = self.items[-1]
        yield ItemStep(event, item, item.grow(event.get("delta") or ""))

    def _finish(self, event: Mapping[str, Any]) -> Iterator[ItemStep]:
        data = event["item"]
        item = self._open_item(data.get("type"), event.get("output_index"), data.get("id"), data.get("call_id"))
        if item is None and any(data.items() <= known.items() for known in self.output):  # it is said again
            return
        if item is None:
            yield from self._add({**event, "type": ADDED})
            item = self.items[-1]
        yield ItemStep(event, item, item.finish(data)._replace(origin=origin_of(self.output)))

    def _end(self, event: Mapping[str, Any]) -> Iterator[ItemStep]:
        response = {"status": event["type"].removeprefix("response."), **(event.get("response") or {})}
        output = parts_of(response.get("output"))
        for item in self.items:
            final = next(filter(item.is_same_as, output), None)
            if not item.is_done:
                yield from self._finish({"type": DONE, "item": final or item.data, "output_index": item.index})
            elif final and not (is_call(final) or is_message(final)):
                item.data.update(final)  # encrypted reasoning may come only now
        for data in self._never_streamed(output):
            yield from self._finish({"type": DONE, "item": data})
        yield ItemStep({**event, "response": response}, None, read_end(response, self.output, self._request))

    def _never_streamed(self, output: list[Json]) -> list[Json]:
        """Ids alone cannot tell, since some servers make new ones for the last event, and a call would run twice."""
        missing = Counter(data.get("type") for data in output)
        missing.subtract(data.get("type") for data in self.output)
        found = []
        for data in reversed(output):
            is_known = any(item.is_same_as(data) for item in self.items)
            if missing[data.get("type")] > 0 and not is_known:
                missing[data.get("type")] -= 1
                found.append(data)
        return found[::-1]


# The items that a Responses stream sends on, and the events that the SDK insists on for each.

_CALL_EVENTS = {"function_call": "function_call_arguments", "custom_tool_call": "custom_tool_call_input"}


class Slot:
    """An item's place in the output."""

    is_done = False

    def __init__(self, index: int, item: Json) -> None:
        self.index = index
        self.item = item

    def event(self, name: str, /, **fields: object) -> Json:
        item_id = self.item.get("id") or self.item.get("call_id")
        return {**fields, "type": f"response.{name}", "item_id": item_id, "output_index": self.index}

    def added(self, **fields: object) -> Json:
        return {"type": ADDED, "output_index": self.index, "item": {**self.item, **fields}}

    def done(self, item: Json) -> Json:
        self.item = item
        self.is_done = True
        return {"type": DONE, "output_index": self.index, "item": item}


class OutputItems(list[Slot]):
    def place(self, item: Json) -> Slot:
        self.append(Slot(len(self), item))
        return self[-1]


class CallWriter:
    def __init__(self, output: OutputItems, item: Json) -> None:
        self.slot = output.place(item)
        self._field = CALL_FIELDS[item["type"]]
        self._events = _CALL_EVENTS[item["type"]]
        self._pieces: list[str] = []

    def begin(self) -> Json:
        return self.slot.added(**{self._field: "", "status": "in_progress"})

    def write(self, text: str) -> Json:
        self._pieces.append(text)
        return self.slot.event(f"{self._events}.delta", delta=text)

    def finish(self, item: Json) -> Iterator[Json]:
        if "id" in self.slot.item:
            item = {**item, "id": self.slot.item["id"]}
        yield self.slot.event(f"{self._events}.done", name=item["name"], **{self._field: item[self._field]})
        yield self.slot.done(item)

    def abandon(self) -> Json:
        """Every item must end. This one lacks its last brace, so it cannot be parsed."""
        return self.slot.done({**self.slot.item, self._field: "".join(self._pieces), "status": "incomplete"})


class ReasoningWriter:
    """For reasoning that was written in the text."""

    def __init__(self, output: OutputItems) -> None:
        self._slot = output.place(new_reasoning(""))
        self._pieces: list[str] = []

    def write(self, text: str) -> Iterator[Json]:
        if not self._pieces:
            yield self._slot.added(content=[])
            yield self._slot.event("content_part.added", content_index=0, part=self._slot.item["content"][0])
        self._pieces.append(text)
        yield self._slot.event("reasoning_text.delta", content_index=0, delta=text)

    def finish(self) -> Iterator[Json]:
        part = {"type": "reasoning_text", "text": "".join(self._pieces)}
        yield self._slot.event("reasoning_text.done", content_index=0, text=part["text"])
        yield self._slot.event("content_part.done", content_index=0, part=part)
        yield self._slot.done({**self._slot.item, "content": [part]})


class MessageWriter:
    """A message is added only once it has text to show, since all of it may turn out to be a call."""

    _slot: Slot | None = None

    def __init__(self, output: OutputItems, source: Json | None = None) -> None:
        """`source` is the server's own item, which is filled in as its stream goes on."""
        self._output = output
        self._source = source
        self._pieces: list[str] = []

    @property
    def has_begun(self) -> bool:
        return self._slot is not None

    def write(self, text: str, fields: Json) -> Iterator[Json]:
        self._pieces.append(text)
        return self.pass_on("output_text.delta", {"logprobs": [], **fields, "delta": text})

    def pass_on(self, name: str, fields: Json) -> Iterator[Json]:
        """An event about its text, such as an annotation."""
        if self._slot is None:
            self._slot = self._place()
            yield self._slot.added(content=[], status="in_progress")
            yield self._slot.event("content_part.added", content_index=0, part=text_part(""))
        yield self._slot.event(name, **{**fields, "content_index": 0})

    def finish(self) -> Iterator[Json]:
        source = self._source or {}
        sent = parts_of(source.get("content"))
        others = [part for part in sent if not is_text(part)]
        parts = []
        if self._slot:
            own = next(filter(is_text, sent), {})
            parts.append({**text_part(""), **own, "text": "".join(self._pieces)})
            fields = {"content_index": 0, "text": parts[0]["text"], "logprobs": parts[0]["logprobs"]}
            yield self._slot.event("output_text.done", **fields)
            yield self._slot.event("content_part.done", content_index=0, part=parts[0])
        elif others or (source and not text_in(source)):
            self._slot = self._place()
            yield self._slot.added(content=[], status="in_progress")
        else:
            return
        for part in others:
            yield from _whole_part(self._slot, len(parts), part)
            parts.append(part)
        status = "incomplete" if source.get("status") == "incomplete" else "completed"
        is_unchanged = source and text_in(source) == "".join(self._pieces)
        item = {**self._slot.item, **source, "id": self._slot.item["id"], "status": status}
        yield self._slot.done({**item, "content": sent if is_unchanged else parts})

    def _place(self) -> Slot:
        known = {key: value for key, value in (self._source or {}).items() if value is not None}
        return self._output.place({**new_message(""), **known})


def _whole_part(slot: Slot, index: int, part: Json) -> Iterator[Json]:
    if part.get("type") == "refusal":
        yield slot.event("content_part.added", content_index=index, part={**part, "refusal": ""})
        yield slot.event("refusal.delta", content_index=index, delta=part.get("refusal"))
        yield slot.event("refusal.done", content_index=index, refusal=part.get("refusal"))
    else:
        yield slot.event("content_part.added", content_index=index, part=part)
    yield slot.event("content_part.done", content_index=index, part=part)


# Writes a Responses stream. Text goes out in items of ours, calls come last, and all others pass, numbered anew.

_CREATED = "response.created"
_TEXT_DELTA = "response.output_text.delta"
_ANNOTATION = "response.output_text.annotation.added"


class ResponsesStream(Stream):
    prose_paths = (("delta",),)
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
        self._output = OutputItems()
        self._message = MessageWriter(self._output)
        self._calls: dict[str, CallWriter] = {}
        self._passing: dict[Item, Slot] = {}

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        yield from self._begin(event)
        for step in self._events.steps(event):
            shown = parse(0, step.adds)
            fields = without(event, "snapshot") if event.get("type") == _TEXT_DELTA else {}
            yield from self._follow(step)
            yield from self._show(shown, fields)

    def show(self, index: int, shown: Delta) -> Iterator[Json]:
        yield from self._begin({})
        yield from self._show(shown, {})

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        if self._has_failed and not self._last:  # as on chat, nothing follows an error
            return
        for delivery in deliveries.values():
            yield from self._end_passing()
            yield from self.show(0, Delta(text=delivery.unparsed))
            yield from self._end_text()
            yield from self._end_calls(delivery)
            if is_whole:
                yield self._last_event(delivery)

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
        return self.numbered({"type": "keepalive"}) if self._response else None

    def numbered(self, event: Json) -> Json:
        number = self._count
        self._count += 1
        return event if event.get("sequence_number") == number else {**event, "sequence_number": number}

    def _begin(self, event: Json) -> Iterator[Json]:
        if self._response is None and event.get("type") != "error":
            sent = without(event.get("response") or {}, "output", "output_text")
            self._response = {**new_response(self._request), **sent}
            is_created = event.get("type") == _CREATED
            yield {**(event if is_created else {}), "type": _CREATED, "response": self._response}

    def _follow(self, step: ItemStep) -> Iterator[Json]:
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

    def _show(self, shown: Delta, fields: Json) -> Iterator[Json]:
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

    def _flow(self, piece: CallPiece) -> Iterator[Json]:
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


_COUNT = "/responses/input_tokens"


class Responses(Protocol):
    name = "responses"
    routes = ("/responses", _COUNT)
    has_text_arguments = True

    def recognises(self, data: Mapping[str, Any]) -> bool:
        kind = str(data.get("type"))
        return isinstance(data.get("output"), list) or kind.startswith("response.") or kind == "keepalive"

    def place_in_stream(self, data: Mapping[str, Any]) -> PlaceInStream | None:
        kind = str(data.get("type"))
        if kind in ENDS:
            return "last"
        if kind == "response.created":
            return "first"
        return "middle" if kind.startswith("response.") or kind == "keepalive" else None

    def request_of(self, path: str, body: Json) -> Request | None:
        items = body.get("input") or []
        is_well_formed = isinstance(items, str) or is_list_of_objects(items)
        if not (is_well_formed and is_list_of_objects(body.get("tools") or [])):
            return None
        return CountRequest(body) if path.endswith(_COUNT) else ResponsesRequest(body)

    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        return [read_response(whole, request)] if isinstance(whole.get("output"), list) else []

    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        (delivery,) = deliveries
        return patch_response(whole, patch_items(parts_of(whole["output"]), delivery), delivery)

    def response_from_text(self, text: str, request: Request) -> Json:
        return {**new_response(request), "status": "completed", "output": [new_message(text)]}

    def event_reader(self) -> EventReader:
        return ResponseEvents(None)

    def stream(self, request: Request | None) -> Stream:
        return ResponsesStream(request)

    def error(self, status: int, code: str, message: str) -> Json:
        return CHAT.error(status, code, message)

    def error_event(self, status: int, code: str, message: str) -> Json:
        """The protocol's event is flat, but the SDK raises only where there is an `error` key."""
        return {"type": "error", "code": code, "message": message, "param": None, **self.error(status, code, message)}

    def with_record(self, last: Json, record: Json) -> Json:
        """The SDK's stream helper keeps only the response of the last event."""
        if "response" in last:
            last = {**last, "response": super().with_record(last["response"], record)}
        return super().with_record(last, record)

    def history(self, delivery: Delivery) -> list[Json]:
        return items_for_history(delivery)

    def result(self, outcome: ToolResult) -> Json:
        kind = "custom_tool_call_output" if outcome.call.address.is_custom else "function_call_output"
        return {"type": kind, "call_id": outcome.call.id, "output": outcome.text}

    def said(self, role: str, text: str) -> Json:
        return new_message(text) if role == "assistant" else super().said(role, text)

    def tool(self, definition: Json) -> Json:
        function = definition["function"]
        # Unlike chat, it takes a tool for strict unless told otherwise.
        return {"type": "function", "parameters": {"type": "object", "properties": {}}, "strict": False, **function}


RESPONSES = Responses()
