"""Reading what every protocol has: SDK objects, content in parts, and arguments that should have been text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from .._core import exact_json
from .._core.grammars.builder import MAX_DEPTH
from .._core.grammars.values import is_too_deep
from .._core.reply import Json, Reply, ServerCall

_MODEL_ROLES = ("", "assistant", "model", "ai", "chatbot")


def as_dict(source: Any) -> Mapping[str, Any] | None:
    if isinstance(source, Mapping):
        return source
    if hasattr(source, "model_dump"):
        needs_defaults = "response_metadata" in getattr(source, "__dict__", ())  # LangChain's role is one
        # Servers send what the SDK's types do not allow, such as arguments as an object.
        dumped: Json = source.model_dump(exclude_unset=not needs_defaults, warnings=False)
        return dumped
    return None


def others_in(fields: Mapping[str, Any], known: tuple[str, ...]) -> Json:
    """The fields that are set, apart from the `known` ones."""
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(map(isinstance, value, repeat(dict)))


def parts_of(content: object) -> list[Json]:
    """Content as a list of blocks, whether it is one or is text."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    parts = map(as_dict, content) if isinstance(content, list | tuple) else ()
    return [dict(part) for part in parts if part is not None]


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else (as_dict(part) or {}).get("text") or "" for part in content)
    raise TypeError(f"a message's content must be text or a list of parts, not {type(content).__name__}")


def joined_content(*contents: object) -> str | list[Json]:
    """Text, as paragraphs. It stays in parts only if one of them is not text, such as an image."""
    parts = [part for content in contents for part in parts_of(content)]
    if any(part.get("type") not in ("text", "input_text", "output_text") for part in parts):
        return parts
    return "\n\n".join(filter(None, map(text_of, contents)))


def function_of(holder: Json) -> Json:
    """The part of a tool, a call or a `tool_choice` that has the name. Only chat and Ollama nest it."""
    function = holder.get("function")
    return function if isinstance(function, dict) else holder


def is_unset(value: object) -> bool:
    """Snowflake sends each field with every reply, as in `"function_call": {"name": "", "arguments": ""}`."""
    return not (any(value.values()) if isinstance(value, Mapping) else value)


def arguments_as_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return arguments
    if isinstance(arguments, dict | list) and is_too_deep(arguments):  # `json` could overflow the stack
        return "[" * (MAX_DEPTH + 1)
    return exact_json.dumps(arguments, ensure_ascii=False)


def is_assistants(message: Mapping[str, Any]) -> bool:
    """A call in a user's message or a tool's result is not the model's."""
    return _role_of(message) in _MODEL_ROLES


def check_role(message: Mapping[str, Any]) -> None:
    if not is_assistants(message):
        raise TypeError(f"expected the assistant's message, not one with the role {_role_of(message)!r}")


def _role_of(message: Mapping[str, Any]) -> str:
    kind = str(message.get("type")).removesuffix("MessageChunk").lower()  # LangChain has this in place of a role
    role = message.get("role") or (kind if kind in ("human", "system", "tool", "function") else "")
    return str(getattr(role, "value", role)).strip().lower()


def kind_of(source: object) -> str:
    """For a message about what could not be used."""
    return f"a dict with the keys {list(source)[:5]}" if isinstance(source, Mapping) else type(source).__name__


def not_an_event(source: object) -> TypeError:
    return TypeError(f"expected text or a chat chunk, or another protocol's stream event, not {kind_of(source)}")


# What the protocols share whose reply is a list of blocks or items, and whose stream always says that it is over.

UNFINISHED = "incomplete"
"""The finish reason until the server gives one, so that a stream that breaks off is read as cut."""
_TOKENS_OF_SILENCE = 3
"""A model that says nothing still spends a few tokens on ending its turn."""
_ORDINARY_KINDS = {
    *(None, "text", "thinking", "redacted_thinking", "tool_use"),
    *("message", "output_text", "reasoning", "function_call", "custom_tool_call"),
}
_OTHER_FIELDS = ("refusal", "audio", "images", "executed_tools")


def lost_calls(unexplained_tokens: object, finish_reason: str | None) -> list[ServerCall]:
    """For an empty reply. Ollama discards a call that it cannot read, and only its count of tokens shows that."""
    is_lost = has_spoken(unexplained_tokens) and finish_reason in ("stop", "length")
    return [ServerCall("lost", "", "", "", {}, "lost")] if is_lost else []


def has_spoken(tokens: object) -> bool:
    return isinstance(tokens, int) and tokens > _TOKENS_OF_SILENCE


def has_other_output(extras: Mapping[str, object], items: Sequence[Json]) -> bool:
    """Whether a reply has more than text, reasoning and our calls: a refusal, audio, or a hosted tool's call."""
    parts = [part for item in items if item.get("type") == "message" for part in parts_of(item.get("content"))]
    kinds = {each.get("type") for each in (*items, *parts)}
    return bool(kinds - _ORDINARY_KINDS) or not all(is_unset(extras.get(field)) for field in _OTHER_FIELDS)


def joined(pieces: Iterable[Reply]) -> Reply:
    whole = Reply()
    for piece in pieces:
        whole = Reply(
            whole.text + piece.text,
            whole.reasoning + piece.reasoning,
            [*whole.calls, *piece.calls],
            finish_reason=piece.finish_reason or whole.finish_reason,
            origin=piece.origin or whole.origin,
        )
    return whole


def spread(content: str, texts: Sequence[str]) -> list[str]:
    """`content` in as many pieces as `texts`. Those before and after the change stay as they are, citations and all."""
    if not texts:
        return []
    first = start = 0
    while first < len(texts) - 1 and content.startswith(texts[first], start):
        start += len(texts[first])
        first += 1
    last = len(texts) - 1
    end = len(content)
    while last > first and content.endswith(texts[last], start, end):
        end -= len(texts[last])
        last -= 1
    return [*texts[:first], content[start:end], *[""] * (last - first), *texts[last + 1 :]]


def reasoning_beyond(own: str, reasoning: str) -> str:
    """What was written in the text. The server's `own` may be signed, so it stays as it is, even with a call in it."""
    own = own.strip()
    reasoning = reasoning.strip()
    return reasoning[len(own) :].strip() if reasoning.startswith(own) else ""


# LangChain's `AIMessage` and its chunks.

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
