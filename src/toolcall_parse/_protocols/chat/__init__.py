"""OpenAI's chat completions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._reply import Json, Reply
from ..base import Delivery, EventReader, Place, Protocol, Request, Stream
from ..framing import CHAT_SSE
from ..values import is_list_of_objects, parts_of
from .reply import ChunkReader, choices_of, new_identity, patch_choice, read_first, read_message, turn_of
from .request import ChatRequest
from .stream import ChatStream


class Chat(Protocol):
    name = "chat"
    routes = ("/chat/completions",)
    framing = CHAT_SSE
    has_text_arguments = True

    def recognises(self, data: Mapping[str, Any]) -> bool:
        return "choices" in data

    def place_in_stream(self, data: Mapping[str, Any]) -> Place | None:
        has_delta = any("delta" in choice for choice in parts_of(data.get("choices")))
        return "middle" if has_delta or data.get("object") == "chat.completion.chunk" else None

    def request_of(self, path: str, body: Json) -> Request | None:
        is_well_formed = is_list_of_objects(body.get("messages")) and is_list_of_objects(body.get("tools") or [])
        return ChatRequest(body) if is_well_formed else None

    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        return [read_message(choice["message"], choice.get("finish_reason")) for choice in choices_of(whole)]

    def read_first(self, whole: Mapping[str, Any]) -> Reply | None:
        return read_first(whole)

    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        return {**whole, "choices": list(map(patch_choice, whole["choices"], deliveries))}

    def made_up(self, text: str, request: Request) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {**new_identity(request), "object": "chat.completion", "choices": [choice]}

    def event_reader(self) -> EventReader:
        return ChunkReader()

    def stream(self, request: Request | None) -> Stream:
        return ChatStream(request)

    def error(self, status: int, code: str, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def history(self, delivery: Delivery) -> list[Json]:
        return [turn_of(delivery)]


CHAT = Chat()
