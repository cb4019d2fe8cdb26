"""Anthropic's Messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._reply import Json, Reply, without
from ..base import Delivery, EventReader, Feedback, PlaceInStream, Protocol, Request, Stream, ToolResult
from ..langchain import is_langchains
from ..values import is_assistants, is_list_of_objects, parts_of
from .reply import new_message, patch_blocks, read_message, stop_of, turns_of
from .request import CountRequest, MessagesRequest
from .stream import EVENT_TYPES, MessageEvents, MessagesStream

_COUNT = "/messages/count_tokens"
_ERROR_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Messages(Protocol):
    name = "messages"
    llama_server_obeys_schema = False
    routes = ("/messages", _COUNT)

    def recognises(self, data: Mapping[str, Any]) -> bool:
        if is_langchains(data):  # it keeps such blocks beside its own `tool_calls`
            return False
        kinds = [block.get("type") for block in parts_of(data.get("content"))]
        if data.get("type") == "message":
            return "output_text" not in kinds  # an item of Responses has that type too
        return data.get("type") in EVENT_TYPES or ("tool_use" in kinds and not data.get("tool_calls"))

    def place_in_stream(self, data: Mapping[str, Any]) -> PlaceInStream | None:
        places: dict[object, PlaceInStream] = {"message_start": "first", "message_stop": "last"}
        return places.get(data["type"], "middle") if data.get("type") in EVENT_TYPES else None

    def request_of(self, path: str, body: Json) -> Request | None:
        if not (is_list_of_objects(body.get("messages")) and is_list_of_objects(body.get("tools") or [])):
            return None
        return CountRequest(body) if path.endswith(_COUNT) else MessagesRequest(body)

    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        is_empty = whole.get("type") == "message" and whole.get("content", ()) is None  # Ollama's way to write []
        is_reply = (is_empty or isinstance(whole.get("content"), list)) and is_assistants(whole)
        return [read_message(whole)] if is_reply else []

    def read_first(self, whole: Mapping[str, Any]) -> Reply | None:
        return read_message(whole) if "content" in whole else None

    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        (delivery,) = deliveries
        patched = {**whole, "content": patch_blocks(parts_of(whole["content"]), delivery)}
        return {**patched, **stop_of(whole, delivery)} if "stop_reason" in whole else patched

    def response_from_text(self, text: str, request: Request) -> Json:
        return {**new_message(request), "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}

    def event_reader(self) -> EventReader:
        return MessageEvents()

    def stream(self, request: Request | None) -> Stream:
        return MessagesStream(request)

    def error(self, status: int, code: str, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}

    def history(self, delivery: Delivery) -> list[Json]:
        return turns_of(delivery)

    def results(self, outcomes: Sequence[ToolResult], feedback: Feedback | None) -> list[Json]:
        """All in the very next message, the results first."""
        blocks: list[Json] = []
        for outcome in outcomes:
            block = {"type": "tool_result", "tool_use_id": outcome.call.id, "content": outcome.text}
            blocks.append({**block, "is_error": True} if outcome.is_error else block)
        if feedback:
            blocks.append({"type": "text", "text": feedback.text})
        return [{"role": "user", "content": blocks}] if blocks else []

    def tool(self, definition: Json) -> Json:
        function = definition["function"]
        schema = {"type": "object", **(function.get("parameters") or {"properties": {}})}
        return {**without(function, "parameters", "strict"), "input_schema": schema}


MESSAGES = Messages()
