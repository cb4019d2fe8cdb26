"""Chat's messages, completions and chunks, taken apart and patched."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ..._ids import new_id
from ..._reply import Address, Json, Origin, Reply, ServerCall
from ..base import Call, Delivery, EventReader, Request
from ..langchain import is_langchains, read_langchain
from ..values import arguments_as_text, as_dict, check_role, is_assistants, not_an_event, others_in, text_of, without

REASONING_FIELDS = ("reasoning_content", "reasoning")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_CALL_FIELDS = ("index", "id", "type", "function", "custom", "name", *_ARGUMENT_KEYS, "format", "repairs", "span")
_OWN_FIELDS = ("role", "content", "tool_calls", "function_call", "parsed")


def read_first(data: Mapping[str, Any]) -> Reply | None:
    """An assistant message, or the first choice of a completion."""
    if is_langchains(data):
        return read_langchain(data)
    if isinstance(data.get("choices"), list):
        choice = as_dict(data["choices"][0]) if data["choices"] else {"message": {}}
        message = (_plain_text_in(choice) or as_dict(choice.get("message"))) if choice else None
        if choice is None or message is None:
            raise TypeError("its first choice has no message; feed the chunks of a stream to StreamParser")
        return read_message(message, choice.get("finish_reason"))
    return read_message(data, None) if any(key in data for key in (*_OWN_FIELDS, *REASONING_FIELDS)) else None


class ChunkReader(EventReader):
    def read(self, event: Mapping[str, Any]) -> Reply:
        if is_langchains(event):
            return read_langchain(event)
        if not ("choices" in event or "usage" in event):
            raise not_an_event(event)
        for choice in filter(None, map(as_dict, event.get("choices") or ())):
            if not choice.get("index"):
                message = _plain_text_in(choice)
                return read_message(message, choice.get("finish_reason")) if message else read_delta(choice)
        return Reply()


def read_delta(choice: Mapping[str, Any]) -> Reply:
    return read_message(as_dict(choice.get("delta") or choice.get("message")) or {}, choice.get("finish_reason"))


def _plain_text_in(choice: Mapping[str, Any]) -> Json | None:
    """A choice of /v1/completions, whole or streamed, has its text in place of a message."""
    has_only_text = isinstance(choice.get("text"), str) and not (choice.get("message") or choice.get("delta"))
    return {"content": choice["text"]} if has_only_text else None


def read_message(message: Mapping[str, Any], finish_reason: str | None) -> Reply:
    check_role(message)
    content = message.get("content")
    texts = (message.get(field) for field in REASONING_FIELDS)
    reasoning = next((text for text in texts if text and isinstance(text, str)), "")
    if isinstance(content, list):
        reasoning += "".join(text_of(part.get("thinking")) for part in filter(None, map(as_dict, content)))
    sent = [as_dict(call) or {} for call in message.get("tool_calls") or ()]
    if not sent and message.get("function_call"):
        sent = [{"function": message["function_call"]}]
    calls = list(map(_read_call, sent))
    custom = {call.name: Address(call.name, is_custom=True) for call in calls if call.form == "text" and call.name}
    origin = Origin("chat", addresses=custom) if custom else None
    return Reply(text_of(content), reasoning, calls, others_in(message, _OWN_FIELDS), finish_reason, origin)


def _read_call(call: Mapping[str, Any]) -> ServerCall:
    custom = as_dict(call.get("custom"))
    function = custom or as_dict(call.get("function")) or call
    arguments = next((function[key] for key in _ARGUMENT_KEYS if function.get(key) is not None), "")
    return ServerCall(
        call.get("index"),
        str(call.get("id") or ""),
        str(function.get("name") or ""),
        arguments_as_text(arguments),
        others_in(call, _CALL_FIELDS),
        "text" if custom else "json",
    )


def choices_of(completion: Mapping[str, Any]) -> list[Json]:
    """Its choices, or none if it is not a chat completion."""
    choices = completion.get("choices")
    return choices if isinstance(choices, list) and all(map(_has_message, choices)) else []


def _has_message(choice: object) -> bool:
    message = choice.get("message") if isinstance(choice, dict) else None
    return isinstance(message, dict) and is_assistants(message)


def write_call(call: Call) -> Json:
    name = call.address.flat
    if call.address.is_custom:
        return {"id": call.id, "type": "custom", "custom": {"name": name, "input": call.args["input"]}, **call.extras}
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": call.arguments}, **call.extras}


def turn_of(delivery: Delivery) -> Json:
    turn = {"role": "assistant", "content": delivery.content, **delivery.extras}
    if delivery.calls:
        turn.update(content=delivery.content or None, tool_calls=list(map(write_call, delivery.calls)))
    return turn


def patch_choice(choice: Json, delivery: Delivery) -> Json:
    """The choice itself, if it needs nothing."""
    message = choice["message"]
    calls = list(map(write_call, delivery.calls))
    has_same_calls = calls == [others_in(call, ("index",)) for call in message.get("tool_calls") or ()]
    has_same_text = not isinstance(message.get("content"), str) or delivery.content == message["content"]
    if has_same_calls and has_same_text and delivery.finish_reason == (choice.get("finish_reason") or "stop"):
        return choice
    message = without(message, "tool_calls", "function_call")
    message["content"] = delivery.content or (None if calls else "")
    if calls:
        message["tool_calls"] = calls
    if delivery.reasoning:
        fields = [field for field in REASONING_FIELDS if message.get(field)] or REASONING_FIELDS[:1]
        message.update(dict.fromkeys(fields, delivery.reasoning))
    return {**choice, "message": message, "finish_reason": delivery.finish_reason}


def new_identity(request: Request) -> Json:
    return {"id": f"chatcmpl-{new_id()}", "created": int(time.time()), "model": request.body.get("model")}
