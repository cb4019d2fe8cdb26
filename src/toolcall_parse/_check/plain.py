"""What the usual few lines get from a reply: the server's calls, and JSON between Hermes tags, unvalidated."""

from __future__ import annotations

import re

from .._ids import new_id
from .._protocols.values import arguments_as_text, loads
from .._reply import Json

_TAGGED = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def with_tagged_calls(message: Json) -> Json:
    content = str(message.get("content") or "")
    bodies = map(loads, _TAGGED.findall(content))
    items = [item for body in bodies for item in (body if isinstance(body, list) else [body])]
    calls = [_call_of(item) for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)]
    if not calls:
        return message
    rest = _TAGGED.sub("", content).strip()
    return {**message, "content": rest or None, "tool_calls": [*(message.get("tool_calls") or ()), *calls]}


def _call_of(item: Json) -> Json:
    function = {"name": item["name"], "arguments": arguments_as_text(item.get("arguments", {}))}
    return {"id": new_id(), "type": "function", "function": function}
