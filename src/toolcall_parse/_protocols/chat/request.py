"""A chat request, read and rewritten."""

from __future__ import annotations

from ..._reply import Json
from ..base import Choice, Keys, Request, reaches
from ..prompt import Prompt
from ..values import is_list_of_objects, joined_content, parts_of, text_of, without
from .reply import REASONING_FIELDS


class ChatRequest(Request):
    keys = Keys("id", "arguments", "tool_call_id", "content")
    growing_fields: tuple[str, ...] = REASONING_FIELDS

    @property
    def tools(self) -> list[Json]:
        """None if all are `custom`: only OpenAI serves such a request, and its calls are free text."""
        tools = super().tools
        return tools if any(tool.get("type") != "custom" for tool in tools) else []

    @property
    def choice(self) -> Choice:
        choice = self.body.get("tool_choice") or "auto"
        names = None
        if isinstance(choice, dict):
            allowed = choice.get("allowed_tools") or {"mode": "required", "tools": [choice]}
            names = [(tool.get("function") or tool.get("custom") or tool).get("name") for tool in allowed["tools"]]
            choice = allowed.get("mode") or "auto"
        mode = "required" if choice == "any" else choice  # Mistral's word
        return Choice(mode, names, self.body.get("parallel_tool_calls") is False)

    def calls_in(self, turn: Json) -> list[Json]:
        calls: list[Json] = turn.get("tool_calls") or []
        return calls if is_list_of_objects(calls) else []

    def result_for(self, call: Json, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.get("id"), "content": text}

    def emulated(self, prompt: Prompt) -> Request:
        system = [text_of(turn.get("content")) for turn in self.turns if self.role_of(turn) == "system"]
        system_text = joined_content(*system, prompt.instructions)
        turns = [{"role": "system", "content": system_text}] if system_text else []
        # Templates without tools also want user and assistant to take turns.
        turns += self.merged(self._plain_turns(prompt))
        return type(self)({**prompt.without_tools(self.body), "messages": turns})

    def is_used_up_by(self, usage: Json) -> bool:
        limit = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return (self.body.get("n") or 1) == 1 and reaches(usage.get("completion_tokens"), limit)

    def constrained(self, schema: Json) -> Request:
        if (self.body.get("response_format") or {}).get("type", "text") != "text":
            return self
        wanted = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
        return ChatRequest({**self.body, "response_format": wanted})

    def set_aside(self) -> Request:
        return type(self)(without(self.body, "n"))

    def without_reasoning(self) -> Request:
        return self.with_turns([without(turn, REASONING_FIELDS[0]) for turn in self.turns])

    def _plain_turns(self, prompt: Prompt) -> list[Json]:
        messages = [turn for turn in self.turns if self.role_of(turn) != "system"]
        turns = []
        names: dict[object, str] = {}
        for position, message in enumerate(messages, 1):
            role = message.get("role")
            content = joined_content(message.get("content"))
            if self.role_of(message) == "tool":
                name = names.get(message.get("tool_call_id")) or message.get("name") or message.get("tool_name")
                told = prompt.result(name, text_of(content), is_last=position == len(messages))
                role = "user"
                content = joined_content(told, [part for part in parts_of(content) if "text" not in part])
            elif message.get("tool_calls"):
                lines = [text_of(content)]
                for call in message["tool_calls"]:
                    name, arguments = _name_and_arguments(call)
                    names[call.get("id") or ""] = name
                    lines.append(prompt.call(name, arguments))
                content = "\n".join(filter(None, lines))
            fields = {key: message[key] for key in self.growing_fields if message.get(key)}
            turns.append({**fields, "role": role, "content": content})
        return turns


def _name_and_arguments(call: Json) -> tuple[str, object]:
    if call.get("custom"):
        return call["custom"]["name"], {"input": call["custom"].get("input")}
    return call["function"]["name"], call["function"].get("arguments")
