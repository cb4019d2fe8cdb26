"""A Messages request, read and rewritten."""

from __future__ import annotations

from functools import cached_property

from ..._reply import Json, without
from ..base import Keys, Request, Role, ToolChange, schema_in
from ..prompt import ToolChoice
from ..values import parts_of

_MODES = {"any": "required", "tool": "required", "none": "none"}


class MessagesRequest(Request):
    keys = Keys("id", "input", "tool_use_id", "content")
    system_field = "system"
    has_text_arguments = False
    hosted_fields = ("mcp_servers",)

    @property
    def may_be_retried(self) -> bool:
        """A retry would be added to the server's thread."""
        return not self.body.get("thread") and super().may_be_retried

    @property
    def continues_stored_history(self) -> bool:
        return bool((self.body.get("thread") or {}).get("previous_message_id"))

    @property
    def token_limit(self) -> object:
        return self.body.get("max_tokens")

    @cached_property
    def choice(self) -> ToolChoice:
        choice = self.body.get("tool_choice") or {}
        names = [choice["name"]] if choice.get("type") == "tool" else None
        if names and any(tool.get("name") in names and "input_schema" not in tool for tool in self.tools):
            return ToolChoice("hosted")
        return ToolChoice(
            _MODES.get(choice.get("type", ""), "auto"), names, bool(choice.get("disable_parallel_tool_use"))
        )

    @property
    def answer_schema(self) -> Json | None:
        return schema_in((self.body.get("output_config") or {}).get("format") or self.body.get("output_format"))

    @cached_property
    def turns(self) -> list[Json]:
        """As in the other protocols, results are a turn of their own. The server joins it to the user's again."""
        return [part for turn in self.body["messages"] for part in _results_apart(turn)]

    def role_of(self, turn: Json) -> Role:
        return "tool" if self.results_in(turn) else super().role_of(turn)

    def calls_in(self, turn: Json) -> list[Json]:
        return _blocks_in(turn, "tool_use")

    def tool_changes_in(self, turn: Json) -> list[ToolChange]:
        """A compacted part of the history keeps its changes in its block."""
        content = turn.get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        changes = [change for block in blocks for change in block.get("tool_changes") or [block]]
        return [
            ToolChange(change["tool"].get("definition") or change["tool"], change["type"] == "tool_addition")
            for change in changes
            if change.get("type") in ("tool_addition", "tool_removal")
        ]

    def name_and_arguments(self, call: Json) -> tuple[str, object]:
        return call["name"], call.get("input")

    def words_in(self, result: Json) -> str:
        loaded = [f"The tool {name} is loaded, and can be called now." for name in _references_in(result)]
        words = "\n".join(filter(None, [super().words_in(result), *loaded]))
        return f"Error: {words}" if result.get("is_error") else words

    def references_in(self, turn: Json) -> list[str]:
        return [name for result in self.results_in(turn) for name in _references_in(result)]

    def results_in(self, turn: Json) -> list[Json]:
        return _blocks_in(turn, "tool_result")

    def result_for(self, call: Json, text: str) -> Json:
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.get("id"), "content": text}]}

    def turn_with_call(self, call: Json, turn: Json | None) -> Json:
        others = [block for block in parts_of(turn and turn["content"]) if block.get("type") != "tool_use"]
        return {**(turn or {}), "role": "assistant", "content": [*others, call]}

    def turn_with_words(self, turn: Json, written: str) -> Json:
        return self.turn_with_call({"type": "text", "text": written}, turn)

    def turn_with_result(self, result: Json) -> Json:
        return {"role": "user", "content": [result]}

    def with_choice(self, mode: str) -> Request:
        others = without(self.body.get("tool_choice") or {}, "name")
        return self.changed(tool_choice={**others, "type": "any" if mode == "required" else mode})

    def constrained(self, schema: Json) -> Request:
        config = self.body.get("output_config") or {}
        if config.get("format") or not self.wants_reply:
            return self
        wanted = {"type": "json_schema", "schema": schema}
        return MessagesRequest({**self.body, "output_config": {**config, "format": wanted}})

    def without_reasoning(self) -> Request:
        return self.with_turns(list(map(_without_unsigned_thinking, self.turns)))


class CountRequest(MessagesRequest):
    """It asks how many tokens the request would take, and so needs the same rewrites."""

    @property
    def wants_reply(self) -> bool:
        return False


def _blocks_in(turn: Json, kind: str) -> list[Json]:
    content = turn.get("content")
    blocks = content if isinstance(content, list) else ()
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _references_in(result: Json) -> list[str]:
    return [str(block.get("tool_name")) for block in _blocks_in(result, "tool_reference")]


def _results_apart(turn: Json) -> list[Json]:
    results = _blocks_in(turn, "tool_result")
    if not results or len(results) == len(turn["content"]):
        return [turn]
    others = [block for block in parts_of(turn["content"]) if block.get("type") != "tool_result"]
    return [{**turn, "content": results}, {**turn, "content": others}]


def _without_unsigned_thinking(turn: Json) -> Json:
    blocks = parts_of(turn.get("content"))
    kept = [block for block in blocks if block.get("type") != "thinking" or block.get("signature")]
    return turn if len(kept) == len(blocks) else {**turn, "content": kept}
