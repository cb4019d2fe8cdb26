"""LangChain's `AIMessage` and its chunks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._reply import Json, Reply, ServerCall
from .values import arguments_as_text, check_role, parts_of, text_of

_FINISH_KEYS = ("finish_reason", "stop_reason", "done_reason", "status")


def is_langchains(data: Mapping[str, Any]) -> bool:
    return "response_metadata" in data


def read_langchain(message: Mapping[str, Any]) -> Reply:
    check_role(message)
    content = message.get("content")
    thought = (message.get("additional_kwargs") or {}).get("reasoning_content") or ""
    blocks = [block.get("thinking") or block.get("reasoning") or "" for block in parts_of(content)]
    reasoning = thought + "".join(map(text_of, blocks))
    metadata = message.get("response_metadata") or {}
    reason = next((metadata[key] for key in _FINISH_KEYS if metadata.get(key)), None)
    extras = {"reasoning_content": thought} if thought else {}
    return Reply(text_of(content), reasoning, _calls_in(message), extras, reason)


def _calls_in(message: Mapping[str, Any]) -> list[ServerCall]:
    """LangChain completes half an object to parse it, so its `tool_calls` count only where there is no raw text."""
    if message.get("tool_call_chunks"):
        return list(map(_read_call, message["tool_call_chunks"]))
    parsed = [_read_call(call) for call in message.get("tool_calls") or ()]
    return [*parsed, *map(_read_call, message.get("invalid_tool_calls") or ())]


def _read_call(call: Json) -> ServerCall:
    arguments = "" if call.get("args") is None else arguments_as_text(call["args"])
    return ServerCall(call.get("index"), call.get("id") or "", call.get("name") or "", arguments, {})
