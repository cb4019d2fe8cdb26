"""A Responses request, read and rewritten."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from ..._ids import is_ours
from ..._reply import Address, Json, without
from ..._text import exact_json
from ..base import Keys, MissingTurns, Request, Role, ToolChange, schema_in
from ..prompt import ToolChoice
from ..values import parts_of, text_of
from .reply import address_of, is_call, is_made_here, new_message, text_in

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
