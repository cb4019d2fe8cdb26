"""Ollama's responses, taken apart and patched. A whole one has the shape of a stream's line."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from ..._reply import Json, Origin, Reply, ServerCall
from ..base import Delivery, EventReader, Request
from ..items import UNFINISHED, lost_calls, reasoning_beyond
from ..values import arguments_as_text, as_dict, check_role, others_in, parts_of, text_of, without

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
