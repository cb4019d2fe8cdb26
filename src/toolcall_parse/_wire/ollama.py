"""Ollama's own chat: the reply, the request, the stream, and then the protocol that joins them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

from .._core.reply import Json, Origin, Reply, ServerCall, without
from .base import Delivery, Delta, EventReader, Parse, PlaceInStream, Protocol, Request, Stream, ToolChoice, ToolResult
from .chat import ChatRequest
from .framing import NDJSON
from .values import (
    UNFINISHED,
    arguments_as_text,
    as_dict,
    check_role,
    is_assistants,
    is_list_of_objects,
    lost_calls,
    others_in,
    parts_of,
    reasoning_beyond,
    text_of,
)

# Ollama's responses, taken apart and patched. A whole one has the shape of a stream's line.

PARSED = ("role", "content", "tool_calls")
_COUNTS = ("prompt_eval_count", "eval_count")


class LineReader(EventReader):
    _has_answer = False
    _length = 0
    """Of all text so far. No token is shorter than a byte, so it explains that many at most."""

    def __init__(self) -> None:
        self._calls: list[Json] = []

    def read(self, event: Mapping[str, Any]) -> Reply:
        message = as_dict(event.get("message")) or {}
        check_role(message)
        text = text_of(message.get("content"))
        thinking = text_of(message.get("thinking"))
        calls = [self._take(call) for call in parts_of(message.get("tool_calls"))]
        self._has_answer |= bool(text.strip() or calls)
        self._length += len((text + thinking).encode(errors="replace"))
        finish_reason = UNFINISHED if event.get("done") is False else event.get("done_reason") or "stop"
        if not self._has_answer:
            calls += lost_calls((event.get("eval_count") or 0) - self._length, finish_reason)
        return Reply(text, thinking, calls, others_in(message, PARSED), finish_reason, Origin("ollama", self._calls))

    def _take(self, call: Json) -> ServerCall:
        self._calls.append(call)
        function = as_dict(call.get("function")) or {}
        arguments = arguments_as_text(function.get("arguments") or {})
        return ServerCall(len(self._calls), str(call.get("id") or ""), str(function.get("name") or ""), arguments, {})


def write_calls(delivery: Delivery) -> list[Json]:
    written = []
    for index, call in enumerate(delivery.calls):
        function = {"name": call.address.flat, "arguments": call.args}
        own = delivery.items[index] if index < len(delivery.items) else {}
        if own.get("id", call.id) == call.id and own.get("function", {}).get("name") == function["name"]:
            written.append({**own, "function": {**own["function"], **function}})
        else:
            written.append({"id": call.id, "function": {"index": index, **function}})
    return written


def patch_message(message: Json, delivery: Delivery) -> Json:
    patched = {
        **(without(message, "tool_calls") if message.get("tool_calls") else message),
        "content": delivery.content,
    }
    if delivery.calls:
        patched["tool_calls"] = write_calls(delivery)
    own = text_of(message.get("thinking"))
    thought = reasoning_beyond(own, delivery.reasoning)
    return {**patched, "thinking": own + thought} if thought else patched


def turn_of(delivery: Delivery) -> Json:
    return patch_message({"role": "assistant", **delivery.extras}, delivery)


def done_reason_of(sent: Mapping[str, Any], delivery: Delivery) -> Json:
    """The field, if it must change. No reason stands for calls."""
    reason = "stop" if delivery.finish_reason == "tool_calls" else delivery.finish_reason
    return {} if reason == (sent.get("done_reason") or "stop") else {"done_reason": reason}


def usage_of(last: Json) -> Json:
    return {key: last[key] for key in _COUNTS if key in last}


def new_identity(request: Request | None) -> Json:
    return {"model": request.body.get("model") if request else "", "created_at": datetime.now(timezone.utc).isoformat()}


# Ollama's request. Its messages and tools are chat's, but it has no `tool_choice`.


class OllamaRequest(ChatRequest):
    has_text_arguments = False
    output_count = "eval_count"
    growing_fields = ("images", "thinking")

    @property
    def is_streamed(self) -> bool:
        return self.body.get("stream") is not False

    @cached_property
    def choice(self) -> ToolChoice:
        return ToolChoice()

    @property
    def answer_schema(self) -> Json | None:
        wanted = self.body.get("format")
        if wanted == "json":
            return {}
        return wanted if isinstance(wanted, dict) else None

    @property
    def token_limit(self) -> object:
        return self._options.get("num_predict")

    def constrained(self, schema: Json) -> Request:
        return self if self.body.get("format") else OllamaRequest({**self.body, "format": schema})

    def without_reasoning(self) -> Request:
        return self


# Writes Ollama's stream: text as it may be shown, then a line with the calls, then the server's last line.

_IDENTITY = ("model", "created_at")


class OllamaStream(Stream):
    prose_paths = (("message", "content"), ("message", "thinking"))

    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._lines = LineReader()
        self._identity = new_identity(request)
        self._last: Json = {"done": True, "done_reason": "stop"}

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        self._identity.update((key, event[key]) for key in _IDENTITY if key in event)
        shown = parse(0, self._lines.read(event))
        fields = others_in(event, (*_IDENTITY, "message", "done"))
        if event.get("done"):
            self.is_over = self.has_finished = True
            self.usage = usage_of(event)
            self._last = without(event, "message")
            fields = {}
        message = _message(shown, others_in(event.get("message") or {}, PARSED))
        if message or fields:
            yield {**self._line(message), **fields}

    def show(self, index: int, shown: Delta) -> Iterator[Json]:
        message = _message(shown, {})
        if message:
            yield self._line(message)

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        for delivery in deliveries.values():
            yield from self.show(0, Delta(text=delivery.unparsed))
            if delivery.calls:
                yield self._line({"tool_calls": write_calls(delivery)})
            if is_whole:
                yield {**self._line({}), **self._last, **(self.usage or {}), **done_reason_of(self._last, delivery)}

    def restart(self) -> None:
        self._lines = LineReader()
        super().restart()

    def keep_alive(self) -> Json | None:
        return self._line({})  # the SDK raises on a blank line

    def _line(self, message: Json) -> Json:
        return {**self._identity, "message": {"role": "assistant", "content": "", **message}, "done": False}


def _message(shown: Delta, message: Json) -> Json:
    if shown.reasoning:
        message["thinking"] = message.get("thinking", "") + shown.reasoning
    if shown.text:
        message["content"] = shown.text
    return message


# The protocol


class Ollama(Protocol):
    name = "ollama"
    routes = ("/api/chat",)
    framing = NDJSON
    may_be_llama_server = False

    def recognises(self, data: Mapping[str, Any]) -> bool:
        return "message" in data and ("done" in data or "created_at" in data)

    def place_in_stream(self, data: Mapping[str, Any]) -> PlaceInStream | None:
        return "middle" if data.get("done") is False else "last"

    def request_of(self, path: str, body: Json) -> Request | None:
        is_well_formed = is_list_of_objects(body.get("messages")) and is_list_of_objects(body.get("tools") or [])
        return OllamaRequest(body) if is_well_formed else None

    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        message = whole.get("message")
        return [LineReader().read(whole)] if isinstance(message, dict) and is_assistants(message) else []

    def read_first(self, whole: Mapping[str, Any]) -> Reply | None:
        return LineReader().read(whole)

    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        (delivery,) = deliveries
        return {**whole, "message": patch_message(whole["message"], delivery), **done_reason_of(whole, delivery)}

    def response_from_text(self, text: str, request: Request) -> Json:
        message = {"role": "assistant", "content": text}
        return {**new_identity(request), "message": message, "done": True, "done_reason": "stop"}

    def event_reader(self) -> EventReader:
        return LineReader()

    def stream(self, request: Request | None) -> Stream:
        return OllamaStream(request)

    def error(self, status: int, code: str, message: str) -> Json:
        return {"error": message}

    def usage_in(self, whole: Json) -> Json | None:
        return usage_of(whole)

    def with_usage(self, whole: Json, usage: Json) -> Json:
        return {**whole, **usage}

    def history(self, delivery: Delivery) -> list[Json]:
        return [turn_of(delivery)]

    def result(self, outcome: ToolResult) -> Json:
        call = outcome.call
        return {"role": "tool", "tool_name": call.address.flat, "tool_call_id": call.id, "content": outcome.text}


OLLAMA = Ollama()
