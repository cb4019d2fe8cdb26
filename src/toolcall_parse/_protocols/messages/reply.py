"""A message's blocks, taken apart and patched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from ..._finish import is_clean
from ..._ids import new_id
from ..._reply import Address, Json, Origin, Reply, ServerCall
from ..base import Delivery, OutgoingCall, Request
from ..values import arguments_as_text, check_role, lost_calls, others_in, parts_of, reasoning_beyond, spread

_IN_CHATS_WORDS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}
_SDK_FIELDS = ("parsed_output",)


def read_message(message: Mapping[str, Any]) -> Reply:
    check_role(message)
    blocks = parts_of(message.get("content"))
    finish_reason = finish_reason_of(message.get("stop_reason"))
    calls = [
        ServerCall(index, *id_and_name(block), input_of(block), {})
        for index, block in enumerate(blocks)
        if block.get("type") == "tool_use"
    ]
    calls += lost_in(blocks, message.get("usage"), finish_reason)
    text = "".join(_texts(blocks, "text"))
    return Reply(text, "".join(_texts(blocks, "thinking")), calls, {}, finish_reason, Origin("messages", blocks))


def finish_reason_of(stop_reason: str | None) -> str | None:
    return stop_reason and _IN_CHATS_WORDS.get(stop_reason, stop_reason)


def id_and_name(block: Mapping[str, Any]) -> tuple[str, str]:
    """The member of a toolset is not the caller's own tool of that name."""
    return str(block.get("id") or ""), Address(str(block.get("name") or ""), block.get("toolset_name")).flat


def input_of(block: Mapping[str, Any]) -> str:
    return "" if block.get("input") is None else arguments_as_text(block["input"])


def lost_in(blocks: Sequence[Json], usage: Json | None, finish_reason: str | None) -> list[ServerCall]:
    is_empty = not any(block.get("type") != "text" or block.get("text") for block in blocks)
    return lost_calls((usage or {}).get("output_tokens"), finish_reason) if is_empty else []


def _texts(blocks: Sequence[Json], kind: str) -> list[str]:
    return [block.get(kind) or "" for block in blocks if block.get("type") == kind]


def write_call(call: OutgoingCall, blocks: Sequence[Json]) -> Json:
    """With the other fields of the server's own block, if it is one of `blocks`."""
    own = next((block for block in blocks if block.get("type") == "tool_use" and block.get("id") == call.id), {})
    name = own["name"] if own.get("toolset_name") else call.address.flat
    return {**own, "type": "tool_use", "id": call.id, "name": name, "input": call.args}


def unsigned_thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": ""}


def patch_blocks(blocks: Sequence[Json], delivery: Delivery) -> list[Json]:
    """Calls take the places of the server's own, and any more come last. Other blocks are not touched."""
    if delivery.content and not _texts(blocks, "text"):
        place = next((index for index, block in enumerate(blocks) if block.get("type") == "tool_use"), len(blocks))
        blocks = [*blocks[:place], {"type": "text", "text": ""}, *blocks[place:]]
    texts = iter(spread(delivery.content, _texts(blocks, "text")))
    calls = (write_call(call, blocks) for call in delivery.calls)
    thought = reasoning_beyond("".join(_texts(blocks, "thinking")), delivery.reasoning)
    patched: list[Json] = []
    for block in blocks:
        if block.get("type") == "tool_use":
            patched += islice(calls, 1)
        elif block.get("type") == "text":
            text = next(texts)
            if thought:
                patched.append(unsigned_thinking(thought))
                thought = ""
            if text.strip() or text == block.get("text"):  # a blank block would be refused in the history
                patched.append({**block, "text": text})
        else:
            patched.append(block)
    return [*patched, *calls]


def stop_of(sent: Mapping[str, Any], delivery: Delivery) -> Json:
    """The fields that must change in a message or in its last delta."""
    reason = sent.get("stop_reason")
    if delivery.finish_reason == "tool_calls":
        reason = "tool_use"
    elif delivery.finish_reason == "length" and is_clean(reason):
        reason = "max_tokens"
    elif reason == "tool_use":
        reason = "end_turn"
    return {} if reason == sent.get("stop_reason") else {"stop_reason": reason, "stop_sequence": None}


def turns_of(delivery: Delivery) -> list[Json]:
    """No turn for an empty reply, since one with no content is refused."""
    blocks = [others_in(block, _SDK_FIELDS) for block in patch_blocks(delivery.items, delivery)]
    blocks = [block for block in blocks if block.get("type") != "text" or block["text"].strip()]
    return [{"role": "assistant", "content": blocks}] if blocks else []


def new_message(request: Request | None) -> Json:
    return {
        "id": f"msg_{new_id()}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model") if request else "",
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }
