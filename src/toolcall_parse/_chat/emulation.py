"""Tools for a server that has none: described in the prompt, with earlier calls and results as plain turns."""

from __future__ import annotations

import json
import re
from typing import Any

from .._protocols.chat import text_of
from .._results import Extraction, RejectedCall, ToolCall, call_in, verdicts_of, with_verdicts
from .server_errors import loads
from .settings import Json

_TOOLS = """You can call these tools:
{tools}

To call a tool, reply in exactly this form:
<tool_call>{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}</tool_call>
{how_many} {when}"""
_ONE_CALL = "Make only one call."
_MANY_CALLS = "Write one such line for each call."
_AS_NEEDED = "If no tool is needed, answer in plain text."
MUST_CALL = "You must call a tool now."
_GO_ON = "Unless you need more information, now answer my request in plain text."
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
# What could be a tag or a template's special token. In JSON these occur only inside strings.
_MARKUP = re.compile(r"<(?![\s=\d])|\[(?=/|[A-Z]{2}|e~)|[✿◁\x85\u2028\u2029]")


class Emulation:
    def __init__(self, request: Json) -> None:
        self._request = request
        self._is_single = request.get("parallel_tool_calls") is False
        choice = request.get("tool_choice") or "auto"
        self._functions = [tool["function"] for tool in request["tools"] if "function" in tool and choice != "none"]
        if isinstance(choice, dict):
            allowed = choice.get("allowed_tools") or {"mode": "required", "tools": [choice]}
            names = [tool.get("function", tool).get("name") for tool in allowed.get("tools", ())]
            self._functions = [function for function in self._functions if function["name"] in names]
            if not self._functions:
                raise ValueError(f"tool_choice names no tool that is offered: {names}")
            choice = allowed.get("mode")
        self.requires_call = choice in ("required", "any")

    def body(self, messages: list[Json]) -> Json:
        system = [text_of(message.get("content")) for message in messages if _is_system(message)]
        system = list(filter(None, [*system, self._instructions()]))
        turns = [{"role": "system", "content": "\n\n".join(system)}] if system else []
        turns += self._plain_turns([message for message in messages if not _is_system(message)])
        return {**{key: value for key, value in self._request.items() if key not in _TOOL_FIELDS}, "messages": turns}

    def restrict(self, result: Extraction) -> Extraction:
        """Hold the reply to `tool_choice` and `parallel_tool_calls`, as a server with tools would have."""
        verdicts = [self._allowed(verdict) for verdict in verdicts_of(result)]
        if self._is_single:
            verdicts = sorted(verdicts, key=lambda verdict: isinstance(verdict, RejectedCall))[:1]
        return with_verdicts(result, verdicts, result.finish_reason)

    def _allowed(self, verdict: ToolCall | RejectedCall) -> ToolCall | RejectedCall:
        call = call_in(verdict)
        names = [function["name"] for function in self._functions]
        if call is None or call.function.name in names or len(names) == len(self._request["tools"]):
            return verdict
        message = f"Only {' or '.join(map(repr, names))} may be called now."
        return RejectedCall("unknown_tool", call.function.name, call.function.arguments, message)

    def _instructions(self) -> str:
        if not self._functions:
            return ""
        described = ({key: value for key, value in function.items() if key != "strict"} for function in self._functions)
        return _TOOLS.format(
            tools="\n".join(map(_inert, described)),
            how_many=_ONE_CALL if self._is_single else _MANY_CALLS,
            when=MUST_CALL if self.requires_call else _AS_NEEDED,
        )

    def _plain_turns(self, messages: list[Json]) -> list[Json]:
        """Templates without tools also want user and assistant to take turns."""
        turns: list[Json] = []
        names: dict[object, str] = {}
        for message, following in zip(messages, [*messages[1:], {}], strict=False):
            role, content = message.get("role"), message.get("content") or ""
            if role in ("tool", "function"):
                name = names.get(message.get("tool_call_id")) or message.get("name") or "tool"
                role, content = "user", f"The tool {_inert(name)} returned: {_inert_text(text_of(content))}"
                if not following and self._functions:
                    content += f"\n\n{MUST_CALL if self.requires_call else _GO_ON}"
            elif calls := message.get("tool_calls"):
                names.update((call.get("id"), call["function"]["name"]) for call in calls if "function" in call)
                written = (_written(call["function"]) for call in calls if "function" in call)
                content = "\n".join(filter(None, [text_of(content), *written]))
            if turns and turns[-1]["role"] == role:
                content = _joined(turns.pop()["content"], content)
            turns.append({"role": role, "content": _simplest(content)})
        return turns


def _is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def _written(function: Json) -> str:
    arguments = function.get("arguments") or "{}"
    text = _inert_text(arguments) if isinstance(arguments, str) else _inert(arguments)
    return f'<tool_call>{{"name": {_inert(function["name"])}, "arguments": {text}}}</tool_call>'


def _inert(value: Any) -> str:
    """One line of JSON that can neither close our framing nor pose as a turn."""
    return _defused(json.dumps(value, ensure_ascii=False))


def _inert_text(text: str) -> str:
    """The same for text. If it is JSON already, it is not encoded again."""
    return _inert(text) if loads(text) is None else _defused(re.sub(r"[\r\n]\s*", " ", text.strip()))


def _defused(json_text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


def _simplest(content: str | list[Json]) -> str | list[Json]:
    """Parts stay parts only if one is not text, such as an image."""
    is_text = isinstance(content, str) or all(part.get("type") == "text" for part in content)
    return text_of(content) if is_text else content


def _joined(first: str | list[Json], second: str | list[Json]) -> list[Json]:
    pieces = (first, "\n\n", second)
    return [
        part for piece in pieces for part in ([{"type": "text", "text": piece}] if isinstance(piece, str) else piece)
    ]
