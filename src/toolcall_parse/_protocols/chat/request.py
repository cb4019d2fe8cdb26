"""A chat request, read and rewritten."""

from __future__ import annotations

from ..._reply import Fields, Json
from ..base import Choice, Delivery, Request, reaches
from ..prompt import Prompt
from ..values import text_of, without
from .reply import REASONING_FIELDS, turn_of

Content = str | list[Json]


class ChatRequest(Request):
    fields_of_plain_turns: tuple[str, ...] = ()
    """What a message keeps under emulation, apart from its role and content."""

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

    @property
    def question(self) -> str:
        asked = [message.get("content") for message in self.body["messages"] if message.get("role") == "user"]
        return text_of(asked[-1]) if asked else ""

    def emulated(self, prompt: Prompt) -> Request:
        messages = self.body["messages"]
        system = [text_of(message.get("content")) for message in messages if _is_system(message)]
        system = list(filter(None, [*system, prompt.instructions]))
        turns = [{"role": "system", "content": "\n\n".join(system)}] if system else []
        turns += self._plain_turns([message for message in messages if not _is_system(message)], prompt)
        return type(self)({**prompt.without_tools(self.body), "messages": turns})

    def is_used_up_by(self, usage: Json) -> bool:
        limit = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return (self.body.get("n") or 1) == 1 and reaches(usage.get("completion_tokens"), limit)

    def constrained(self, schema: Json) -> Request:
        if (self.body.get("response_format") or {}).get("type", "text") != "text":
            return self
        wanted = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
        return ChatRequest({**self.body, "response_format": wanted})

    def followed_by(self, attempt: Delivery, feedback: str) -> Request:
        turns = [turn_of(attempt), {"role": "user", "content": feedback}]
        return type(self)({**without(self.body, "n"), "messages": [*self.body["messages"], *turns]})

    def without_reasoning(self) -> Request:
        messages = [without(message, REASONING_FIELDS[0]) for message in self.body["messages"]]
        return self if messages == self.body["messages"] else ChatRequest({**self.body, "messages": messages})

    def _plain_turns(self, messages: list[Json], prompt: Prompt) -> list[Json]:
        """Templates without tools also want user and assistant to take turns."""
        turns: list[Json] = []
        names: dict[object, str] = {}
        for position, message in enumerate(messages, 1):
            role = message.get("role")
            content = message.get("content") or ""
            if role in ("tool", "function"):
                name = names.get(message.get("tool_call_id")) or message.get("name") or message.get("tool_name")
                role = "user"
                content = prompt.result(name, text_of(content), is_last=position == len(messages))
            elif message.get("tool_calls"):
                lines = [text_of(content)]
                for call in message["tool_calls"]:
                    name, arguments = _name_and_arguments(call)
                    names[call.get("id") or ""] = name
                    lines.append(prompt.call(name, arguments))
                content = "\n".join(filter(None, lines))
            fields = Fields()
            if turns and turns[-1]["role"] == role:
                fields.add(turns[-1])
                content = [*_parts(turns.pop()["content"]), *_parts("\n\n"), *_parts(content)]
            fields.add({key: message[key] for key in self.fields_of_plain_turns if message.get(key)})
            turns.append({**fields.joined(), "role": role, "content": _simplest(content)})
        return turns


def _is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def _name_and_arguments(call: Json) -> tuple[str, object]:
    if call.get("custom"):
        return call["custom"]["name"], {"input": call["custom"].get("input")}
    return call["function"]["name"], call["function"].get("arguments")


def _parts(content: Content) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _simplest(content: Content) -> Content:
    """Parts stay parts only if one is not text, such as an image."""
    is_text = all(part.get("type") == "text" for part in _parts(content))
    return text_of(content) if is_text else content
