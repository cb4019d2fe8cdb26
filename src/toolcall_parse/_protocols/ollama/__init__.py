"""Ollama's own chat."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._reply import Json, Reply
from ..base import Delivery, EventReader, Outcome, Place, Protocol, Request, Stream
from ..framing import NDJSON
from ..values import is_assistants, is_list_of_objects
from .reply import LineReader, done_reason_of, new_identity, patch_message, turn_of, usage_of
from .request import OllamaRequest
from .stream import OllamaStream


class Ollama(Protocol):
    name = "ollama"
    routes = ("/api/chat",)
    framing = NDJSON
    may_be_llama_server = False

    def recognises(self, data: Mapping[str, Any]) -> bool:
        return "message" in data and ("done" in data or "created_at" in data)

    def place_in_stream(self, data: Mapping[str, Any]) -> Place | None:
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

    def made_up(self, text: str, request: Request) -> Json:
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

    def result(self, outcome: Outcome) -> Json:
        call = outcome.call
        return {"role": "tool", "tool_name": call.address.flat, "tool_call_id": call.id, "content": outcome.text}


OLLAMA = Ollama()
