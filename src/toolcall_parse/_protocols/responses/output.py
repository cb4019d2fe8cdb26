"""The items that a Responses stream sends on, and the events that the SDK insists on for each."""

from __future__ import annotations

from collections.abc import Iterator

from ..._reply import Json
from ..values import parts_of
from .events import ADDED, DONE
from .items import CALL_FIELDS, is_text, new_message, new_reasoning, text_in, text_part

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


class Output(list[Slot]):
    def place(self, item: Json) -> Slot:
        self.append(Slot(len(self), item))
        return self[-1]


class CallWriter:
    def __init__(self, output: Output, item: Json) -> None:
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

    def __init__(self, output: Output) -> None:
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

    def __init__(self, output: Output, source: Json | None = None) -> None:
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
