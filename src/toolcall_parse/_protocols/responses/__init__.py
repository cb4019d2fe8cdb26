"""OpenAI's Responses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._reply import Json, Reply
from ..base import Delivery, EventReader, PlaceInStream, Protocol, Request, Stream, ToolResult
from ..chat import CHAT
from ..values import is_list_of_objects, parts_of
from .reply import items_for_history, new_message, new_response, patch_items, patch_response, read_response
from .request import CountRequest, ResponsesRequest
from .stream import ENDS, ResponseEvents, ResponsesStream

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
