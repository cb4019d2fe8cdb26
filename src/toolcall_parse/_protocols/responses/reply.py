"""A whole response. It has no finish reason, and some servers say `completed` even at the token limit."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..._ids import new_id
from ..._reply import Json, Reply
from ..base import Delivery, Request
from ..items import joined, lost_calls
from ..values import parts_of
from .items import is_message, origin_of, read_item, text_in


def read_response(response: Mapping[str, Any], request: Request | None) -> Reply:
    items = parts_of(response.get("output"))
    pieces = [read_item(number, item, text_in(item)) for number, item in enumerate(items)]
    return joined([*pieces, read_end(response, items, request)])


def read_end(response: Mapping[str, Any], items: Sequence[Json], request: Request | None) -> Reply:
    usage = response.get("usage") or {}
    tokens = usage.get("output_tokens") or 0
    limit = response.get("max_output_tokens") or (request.body.get("max_output_tokens") if request else None)
    reason = _finish_reason_of(response)
    if reason == "stop" and _was_cut(items, tokens, limit):
        reason = "length"
    is_empty = all(is_message(item) and not _has_content(item) for item in items)
    hidden = (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0
    lost = lost_calls(tokens - hidden, reason) if is_empty else []
    return Reply(calls=lost, finish_reason=reason, origin=origin_of(items))


def _has_content(message: Json) -> bool:
    return any(part.get("text") or part.get("refusal") for part in parts_of(message.get("content")))


def _finish_reason_of(response: Mapping[str, Any]) -> str:
    status = response.get("status") or "completed"
    reason = (response.get("incomplete_details") or {}).get("reason") or status
    return {"completed": "stop", "max_output_tokens": "length", "failed": "error"}.get(reason, reason)


def _was_cut(items: Sequence[Json], tokens: int, limit: int | None) -> bool:
    return bool(limit and tokens >= limit) or any(item.get("status") == "incomplete" for item in items[-1:])


def patch_response(response: Json, items: list[Json], delivery: Delivery) -> Json:
    patched = {**response, "output": items}
    if isinstance(response.get("output_text"), str):
        patched["output_text"] = delivery.content
    was_cut = _finish_reason_of(response) != "stop"
    if delivery.finish_reason == "length" and not was_cut:
        patched.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    return patched


def new_response(request: Request | None) -> Json:
    model = request.body.get("model") if request else ""
    identity = {"id": f"resp_{new_id()}", "object": "response", "created_at": int(time.time()), "model": model}
    return {**identity, "status": "in_progress", "output": []}
