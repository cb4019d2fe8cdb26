"""Messages, completions and chunks, as dicts or SDK objects, taken apart."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._grammars.literals import is_too_deep
from .._grammars.notes import MAX_DEPTH
from .._reply import Reply, ServerCall

REASONING_FIELDS = ("reasoning_content", "reasoning")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_CALL_FIELDS = ("index", "id", "type", "function", "name", *_ARGUMENT_KEYS, "format", "repairs", "span")
_MODEL_ROLES = ("", "assistant", "model", "ai", "chatbot")
_OWN_FIELDS = ("role", "content", "tool_calls", "function_call", "parsed")


def as_dict(source: Any) -> Mapping[str, Any] | None:
    if isinstance(source, Mapping):
        return source
    if hasattr(source, "model_dump"):
        # Servers send what the SDK's types do not allow, such as arguments as an object.
        dumped: dict[str, Any] = source.model_dump(exclude_unset=True, warnings=False)
        return dumped
    return None


def read_reply(source: object) -> Reply:
    """An assistant message, or the first choice of a chat completion."""
    data = as_dict(source)
    if data is not None and isinstance(data.get("choices"), list):
        choice = as_dict(data["choices"][0]) if data["choices"] else {"message": {}}
        if choice is not None and (message := as_dict(choice.get("message"))) is not None:
            return _read(message, choice.get("finish_reason"))
        raise TypeError("its first choice has no message; feed the chunks of a stream to StreamParser")
    if data is not None and any(key in data for key in (*_OWN_FIELDS, *REASONING_FIELDS)):
        return _read(data, None)
    raise TypeError(f"expected text, an assistant message or a chat completion, not {_kind(source)}")


def read_chunk(source: object) -> Reply:
    """What a chat chunk adds to the first choice."""
    data = as_dict(source)
    if data is None or not ("choices" in data or "usage" in data):
        raise TypeError(f"expected text or a chat chunk, not {_kind(source)}")
    for choice in filter(None, map(as_dict, data.get("choices") or ())):
        if not choice.get("index"):
            return _read(as_dict(choice.get("delta") or choice.get("message")) or {}, choice.get("finish_reason"))
    return _read({}, None)


def is_assistants(message: Mapping[str, Any]) -> bool:
    """A call in a user's message or a tool's result is not the model's."""
    return _role_of(message) in _MODEL_ROLES


def _role_of(message: Mapping[str, Any]) -> str:
    kind = message.get("type")  # LangChain has this in place of a role
    role = message.get("role") or (kind if kind in ("human", "system", "tool", "function") else "")
    return str(getattr(role, "value", role)).strip().lower()


def _read(message: Mapping[str, Any], finish_reason: str | None) -> Reply:
    if not is_assistants(message):
        raise TypeError(f"expected the assistant's message, not one with the role {_role_of(message)!r}")
    content = message.get("content")
    reasoning = next((text for key in REASONING_FIELDS if isinstance(text := message.get(key), str) and text), "")
    if isinstance(content, list):
        reasoning += "".join(text_of(part.get("thinking")) for part in filter(None, map(as_dict, content)))
    calls = [as_dict(call) or {} for call in message.get("tool_calls") or ()]
    if not calls and message.get("function_call"):
        calls = [{"function": message["function_call"]}]
    extras = {key: value for key, value in message.items() if key not in _OWN_FIELDS and value is not None}
    return Reply(text_of(content), reasoning, list(map(_read_call, calls)), extras, finish_reason)


def _read_call(call: Mapping[str, Any]) -> ServerCall:
    function = as_dict(call.get("function")) or call
    arguments = next((function[key] for key in _ARGUMENT_KEYS if function.get(key) is not None), "")
    extras = {key: value for key, value in call.items() if key not in _CALL_FIELDS and value is not None}
    name = str(function.get("name") or "")
    return ServerCall(call.get("index"), str(call.get("id") or ""), name, _as_text(arguments), extras)


def _as_text(arguments: Any) -> str:
    """Some servers send an object where the API has a string."""
    if isinstance(arguments, str):
        return arguments
    if isinstance(arguments, dict | list) and is_too_deep(arguments):  # `json` could overflow the stack
        return "[" * (MAX_DEPTH + 1)
    return json.dumps(arguments, ensure_ascii=False)


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else (as_dict(part) or {}).get("text") or "" for part in content)
    raise TypeError(f"a message's content must be text or a list of parts, not {type(content).__name__}")


def _kind(source: object) -> str:
    return f"a dict with the keys {list(source)[:5]}" if isinstance(source, Mapping) else type(source).__name__
