"""OpenAI's Responses: a whole response and its items, and the request."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from .._core import exact_json
from .._core.reply import Address, Json, Origin, Reply, ServerCall, is_ours, new_id, without
from .base import (
    Delivery,
    Keys,
    MissingTurns,
    OutgoingCall,
    Request,
    Role,
    ToolChange,
    ToolChoice,
    equals_limit,
    schema_in,
)
from .values import (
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


# A Responses request, read and rewritten.

_RESULTS = ("function_call_output", "custom_tool_call_output")
_OTHER_KINDS = ("custom", "namespace")
_HOLD_TOOLS = ("additional_tools", "tool_search_output")
_STAND_FOR_ITEMS = ("item_reference", "compaction")
_HELD_BACK = "This call was not run."
_ECHOED: Json = {"tools": [], "tool_choice": "auto", "instructions": None, "text": {"format": {"type": "text"}}}
"""The fields that a response repeats and that we may have changed, with their defaults."""


class ResponsesRequest(Request):
    keys = Keys("call_id", "arguments", "call_id", "output")
    turns_field = "input"
    system_field = "instructions"
    text_type = "input_text"

    @property
    def wants_reply(self) -> bool:
        """In the background, the reply is fetched later, as the server stored it."""
        return not self.body.get("background") and super().wants_reply

    @property
    def may_be_emulated(self) -> bool:
        return not self.body.get("background")

    @property
    def may_be_retried(self) -> bool:
        """A retry would be added to the server's conversation, and a stored prompt may have hosted tools."""
        return not (self._conversation or self.body.get("prompt")) and super().may_be_retried

    @property
    def has_history_to_mend(self) -> bool:
        return self.continues_stored_history or super().has_history_to_mend

    @property
    def continues_stored_history(self) -> bool:
        return bool(self._continues)

    @property
    def has_unseen_tools(self) -> bool:
        refers_to_items = any(item.get("type") in _STAND_FOR_ITEMS for item in self.turns)
        return self.continues_stored_history or refers_to_items or bool(self.body.get("prompt"))

    @property
    def has_other_kinds(self) -> bool:
        has_such_tool = any(tool.get("type") in _OTHER_KINDS for tool in self.tools)
        return has_such_tool or any(_as_for_a_function(item) is not item for item in self.turns)

    @property
    def token_limit(self) -> object:
        return self.body.get("max_output_tokens")

    @cached_property
    def choice(self) -> ToolChoice:
        choice = self.body.get("tool_choice") or "auto"
        is_single = self.body.get("parallel_tool_calls") is False
        if not isinstance(choice, dict):
            return ToolChoice(choice, None, is_single)
        allowed: Json = choice if choice.get("type") == "allowed_tools" else {"mode": "required", "tools": [choice]}
        names = [name for wanted in allowed["tools"] for name in self._names_of(wanted)]
        return ToolChoice(allowed.get("mode") or "auto", names, is_single) if names else ToolChoice("hosted")

    @property
    def answer_schema(self) -> Json | None:
        return schema_in((self.body.get("text") or {}).get("format"))

    @property
    def turns(self) -> list[Json]:
        items = self.body.get("input") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    def role_of(self, turn: Json) -> Role:
        if is_call(turn) or turn.get("type") == "reasoning":
            return "assistant"
        if turn.get("type") in _HOLD_TOOLS:
            return "other"
        return "tool" if turn.get("type") in _RESULTS else super().role_of(turn)

    def calls_in(self, turn: Json) -> list[Json]:
        return [turn] if is_call(turn) else []

    def name_and_arguments(self, call: Json) -> tuple[str, object]:
        address = address_of(call)
        return address.flat, {"input": text_in(call)} if address.is_custom else text_in(call)

    def tool_changes_in(self, turn: Json) -> list[ToolChange]:
        if turn.get("type") in _HOLD_TOOLS:
            return list(map(ToolChange, parts_of(turn.get("tools"))))
        if turn.get("type") != "configuration_update":
            return []
        update = turn.get("tools") or {}
        withdrawn = self.body.get("tools") if "replace" in update else update.get("remove")
        offered = update.get("replace") or update.get("add")
        return [*(ToolChange(tool, False) for tool in parts_of(withdrawn)), *map(ToolChange, parts_of(offered))]

    def said(self, role: str, text: str) -> Json:
        return new_message(text) if role == "assistant" else super().said(role, text)

    def result_for(self, call: Json, text: str) -> Json:
        return {"type": f"{call['type']}_output", "call_id": call.get("call_id"), "output": text}

    def turn_with_call(self, call: Json, turn: Json | None) -> Json:
        return call

    def turn_with_words(self, turn: Json, written: str) -> Json:
        return new_message(written)

    def merged(self, turns: Sequence[Json]) -> list[Json]:
        return list(map(_with_own_types, super().merged(turns)))

    def without_tools(self) -> Request:
        return (
            super().without_tools().with_turns([item for item in self.turns if item.get("type") != "additional_tools"])
        )

    def constrained(self, schema: Json) -> Request:
        text = self.body.get("text") or {}
        if (text.get("format") or {}).get("type", "text") != "text" or not self.wants_reply:
            return self
        named = {"name": "call", "schema": schema}
        wanted = {**text, "format": {"type": "json_schema", "strict": False, **named}}
        as_in_chat = {"type": "json_schema", "json_schema": named}  # the only one that llama-server reads
        return ResponsesRequest({**self.body, "text": wanted, "response_format": as_in_chat})

    def with_plain_functions(self, functions_of: Callable[[Json], list[Json]]) -> Request:
        if not self.has_other_kinds:
            return self
        taken = {tool.get("name") for tool in self.tools if tool.get("type") not in _OTHER_KINDS}
        tools = []
        for tool in self.tools:
            if tool.get("type") not in _OTHER_KINDS:
                tools.append(tool)
                continue
            functions = [function for function in functions_of(tool) if function["name"] not in taken]
            taken.update(function["name"] for function in functions)
            tools += [{"type": "function", "strict": False, **function} for function in functions]
        items = [_as_for_a_function(item) for item in self.turns if item.get("type") != "additional_tools"]
        plain = self.with_turns(items).changed(tools=tools) if tools else self.with_turns(items)
        if not (names := self.choice.names):
            return plain
        return plain.changed(tools=[tool for tool in tools if tool.get("name") in names], tool_choice=self.choice.mode)

    def set_aside(self) -> Request:
        return self.changed(store=False)

    def without_reasoning(self) -> Request:
        return self.with_turns(
            [item for item in self.turns if not (item.get("type") == "reasoning" and is_made_here(item))]
        )

    def restore_in(self, response: Json, sent: Request) -> Json:
        if isinstance(response.get("response"), dict):
            return {**response, "response": self.restore_in(response["response"], sent)}
        changed = [key for key in _ECHOED if key in response and sent.body.get(key) != self.body.get(key)]
        return {**response, **{key: self.body.get(key, _ECHOED[key]) for key in changed}}

    def with_missing_turns(self, missing: MissingTurns) -> Request:
        """The server stored what the model wrote, and wants each call paired with a result."""
        if not self._continues:
            return self
        present = {item.get("call_id") for item in self.turns if is_call(item)}
        answered = {item.get("call_id") for item in self.turns if item.get("type") in _RESULTS}
        orphans = answered - present
        noted = missing.get(self._continues) or []
        calls = [item for item in noted if is_call(item) and item["call_id"] in orphans]
        results = [item for item in noted if not is_call(item) and item["call_id"] not in answered]
        if any(map(is_ours, orphans.difference(call["call_id"] for call in calls))):
            raise ValueError(
                "it answers a call that was recovered from text, of which the server has no record and this process "
                "no memory. Send the whole history in `input`, without `previous_response_id` or `conversation`."
            )
        return self.with_turns([*results, *calls, *self.turns])

    def note_missing_turns(self, stored: Sequence[Json], delivered: Json, missing: MissingTurns) -> None:
        calls = list(filter(is_call, parts_of(delivered.get("output"))))
        delivered_ids = {call.get("call_id") for call in calls}
        held_back = [call for call in filter(is_call, stored) if call.get("call_id") not in delivered_ids]
        turns = [*(self.result_for(call, _HELD_BACK) for call in held_back), *filter(is_made_here, calls)]
        record_id = self._conversation or str(delivered.get("id"))
        if turns and self.body.get("store") is not False:
            missing.put(record_id, turns, len(str(turns)))
        else:
            missing.drop(record_id)

    @property
    def _conversation(self) -> str:
        conversation = self.body.get("conversation") or ""
        return str(conversation.get("id") if isinstance(conversation, dict) else conversation)

    @property
    def _continues(self) -> str:
        """The id of the server's record that comes before `input`."""
        return self._conversation or str(self.body.get("previous_response_id") or "")

    @property
    def _namespace_members(self) -> list[Address]:
        namespaces = [tool for tool in self.tools if tool.get("type") == "namespace"]
        return [Address(member["name"], tool["name"]) for tool in namespaces for member in tool["tools"]]

    def _names_of(self, wanted: Json) -> list[str]:
        """None for a tool that the server runs."""
        members = self._namespace_members
        if wanted.get("type") == "namespace":
            return [member.flat for member in members if member.namespace == wanted["name"]]
        if wanted.get("type") not in ("function", "custom"):
            return []
        is_plain = any(tool.get("name") == wanted["name"] and "tools" not in tool for tool in self.tools)
        inner = [] if is_plain or wanted.get("namespace") else [each for each in members if each.name == wanted["name"]]
        return [address.flat for address in inner or [address_of(wanted)]]


class CountRequest(ResponsesRequest):
    """It asks how many tokens the request would take, and so needs the same rewrites."""

    @property
    def wants_reply(self) -> bool:
        return False


def _as_for_a_function(item: Json) -> Json:
    """The item itself, unless it is a call or a result of another kind of tool. Its `id` would name that kind."""
    if item.get("type") == "custom_tool_call_output":
        return {**without(item, "id"), "type": "function_call_output"}
    if not (item.get("type") == "custom_tool_call" or (is_call(item) and item.get("namespace"))):
        return item
    address = address_of(item)
    arguments = exact_json.dumps({"input": text_in(item)}, ensure_ascii=False) if address.is_custom else text_in(item)
    others = without(item, "id", "namespace", "input")
    return {**others, "type": "function_call", "name": address.flat, "arguments": arguments}


def _with_own_types(item: Json) -> Json:
    """The parts of joined messages are typed as in chat. And llama-server wants an answer's own type."""
    parts = parts_of(item.get("content"))
    is_only_text = "content" in item and all("text" in part for part in parts)
    has_chat_types = "type" not in item or any(part.get("type") == "text" for part in parts)
    if item.get("role") == "assistant" and is_only_text and has_chat_types:
        return new_message(text_of(item["content"]))
    if item.get("role") == "user" and isinstance(item.get("content"), list):
        return {**item, "content": [{**part, "type": "input_text"} if "text" in part else part for part in parts]}
    return item
