"""A whole response and its items, taken apart and patched."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ..._ids import is_ours, new_id
from ..._reply import Address, Json, Origin, Reply, ServerCall, without
from ..base import Delivery, OutgoingCall, Request, equals_limit
from ..values import (
    arguments_as_text,
    is_assistants,
    joined,
    lost_calls,
    others_in,
    parts_of,
    reasoning_beyond,
    spread,
    text_of,
)

# The items of a response's `output`, read and patched.

CALL_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
"""Where each type of call has its text."""
_SDK_FIELDS = ("parsed", "parsed_arguments")


def is_call(item: Json) -> bool:
    return item.get("type") in CALL_FIELDS


def is_message(item: Json) -> bool:
    return item.get("type") == "message" and is_assistants(item)


def is_text(part: Json) -> bool:
    return part.get("type") in ("output_text", "text")


def is_made_here(item: Json) -> bool:
    """So that the server has no record of it."""
    return is_ours(str(item.get("id")).partition("_")[2])


def address_of(item: Json) -> Address:
    name = str(item.get("name") or "")
    namespace = item.get("namespace")  # a deferred function may be its own
    return Address(name, None if namespace == name else namespace, item.get("type") == "custom_tool_call")


def text_in(item: Json) -> str:
    """A message's text, a call's arguments, or the reasoning, whole or else summed up."""
    if is_call(item):
        arguments = item.get(CALL_FIELDS[item["type"]])
        return "" if arguments is None else arguments_as_text(arguments)
    if item.get("type") == "reasoning":
        return text_of(item.get("content") or item.get("summary"))
    return "".join(_texts([item]))


def _texts(items: Sequence[Json]) -> list[str]:
    parts = [part for item in items if is_message(item) for part in parts_of(item.get("content"))]
    return [part.get("text") or "" for part in parts if is_text(part)]


def read_item(number: int, item: Json, text: str) -> Reply:
    """What `text` adds to the reply, as the item's first piece."""
    if not is_call(item):
        return Reply(reasoning=text) if item.get("type") == "reasoning" else Reply(text)
    address = address_of(item)
    call = ServerCall(number, str(item.get("call_id") or ""), address.flat, text, {})
    return Reply(calls=[call._replace(form="text") if address.is_custom else call])


def origin_of(items: Sequence[Json]) -> Origin:
    addresses = [address_of(item) for item in items if is_call(item)]
    return Origin("responses", items, {address.flat: address for address in addresses if any(address[1:])})


def text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def new_message(text: str) -> Json:
    content = [text_part(text)]
    return {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "status": "completed", "content": content}


def new_reasoning(text: str) -> Json:
    content = [{"type": "reasoning_text", "text": text}]
    return {"id": f"rs_{new_id()}", "type": "reasoning", "summary": [], "content": content}


def write_call(call_id: str, address: Address, text: str, items: Sequence[Json]) -> Json:
    """With the other fields of the server's own item, if it is one of `items`."""
    kind, prefix = ("custom_tool_call", "ctc") if address.is_custom else ("function_call", "fc")
    own = next((item for item in items if item.get("type") == kind and item.get("call_id") == call_id), None)
    item = own or {"id": f"{prefix}_{new_id()}", "type": kind, "status": "completed", "call_id": call_id}
    namespace = {"namespace": address.namespace} if address.namespace else {}
    if item.get(CALL_FIELDS[kind]) != text:  # the SDK's helper parsed what the server sent
        item = without(item, *_SDK_FIELDS)
    return {**item, "name": address.name, **namespace, CALL_FIELDS[kind]: text}


def item_for(call: OutgoingCall, items: Sequence[Json]) -> Json:
    return write_call(call.id, call.address, call.args["input"] if call.address.is_custom else call.arguments, items)


def patch_items(items: Sequence[Json], delivery: Delivery) -> list[Json]:
    """Calls take the places of the server's own, and any more come last. Other items are not touched."""
    if delivery.content and not _texts(items):
        place = next((index for index, item in enumerate(items) if is_call(item)), len(items))
        items = [*items[:place], new_message(""), *items[place:]]
    texts = iter(spread(delivery.content, _texts(items)))
    calls = (item_for(call, items) for call in delivery.calls)
    own = "".join(text_in(item) for item in items if item.get("type") == "reasoning")
    thought = reasoning_beyond(own, delivery.reasoning)
    patched: list[Json] = []
    for item in items:
        if is_call(item):
            patched += islice(calls, 1)
        elif is_message(item):
            if thought:
                patched.append(new_reasoning(thought))
                thought = ""
            patched += _patch_message(item, texts)
        else:
            patched.append(item)
    return [*patched, *calls]


def _patch_message(message: Json, texts: Iterator[str]) -> list[Json]:
    """None, if nothing is left of it."""
    parts = parts_of(message.get("content"))
    patched = [{**part, "text": next(texts)} if is_text(part) else part for part in parts]
    if patched == parts:
        return [message]
    kept = [part for part in patched if not is_text(part) or part["text"]]
    return [{**message, "content": kept}] if kept else []


def items_for_history(delivery: Delivery) -> list[Json]:
    items = [others_in(item, _SDK_FIELDS) for item in patch_items(delivery.items, delivery)]
    for message in filter(is_message, items):
        message["content"] = [others_in(part, _SDK_FIELDS) for part in parts_of(message.get("content"))]
    return items


# A whole response. It has no finish reason, and some servers say `completed` even at the token limit.


def read_response(response: Mapping[str, Any], request: Request | None) -> Reply:
    items = parts_of(response.get("output"))
    pieces = [read_item(number, item, text_in(item)) for number, item in enumerate(items)]
    return joined([*pieces, read_end(response, items, request)])


def read_end(response: Mapping[str, Any], items: Sequence[Json], request: Request | None) -> Reply:
    usage = response.get("usage") or {}
    tokens = usage.get("output_tokens") or 0
    limit = response.get("max_output_tokens") or (request.token_limit if request else None)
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


def _was_cut(items: Sequence[Json], tokens: int, limit: object) -> bool:
    return equals_limit(tokens, limit) or any(item.get("status") == "incomplete" for item in items[-1:])


def patch_response(response: Json, items: list[Json], delivery: Delivery) -> Json:
    patched = {**response, "output": items}
    if isinstance(response.get("output_text"), str):
        patched["output_text"] = delivery.content
    was_cut = _finish_reason_of(response) != "stop"
    if delivery.finish_reason == "length" and not was_cut:
        patched.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    elif delivery.finish_reason == "tool_calls" and _finish_reason_of(response) == "length":  # a retry has ended it
        patched.update(status="completed", incomplete_details=None)
    return patched


def new_response(request: Request | None) -> Json:
    model = request.body.get("model") if request else ""
    identity = {"id": f"resp_{new_id()}", "object": "response", "created_at": int(time.time()), "model": model}
    return {**identity, "status": "in_progress", "output": []}
