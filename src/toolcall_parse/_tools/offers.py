"""What a definition lets a model call. To a model every tool is a function, whatever it is on the wire."""

from __future__ import annotations

from typing import NamedTuple

from .._reply import Address, Json

_FREE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


class Offer(NamedTuple):
    function: Json
    address: Address | None = None


def offers_in(definition: Json) -> list[Offer]:
    """None for a tool that the server runs itself."""
    if "function" in definition:
        return [Offer(definition["function"])]
    if definition.get("type") == "custom":
        return _free_text(definition.get("custom") or definition)
    return []


def _free_text(tool: Json) -> list[Offer]:
    if not isinstance(tool.get("name"), str):
        return []
    form = tool.get("format") or {}
    grammar = (form.get("grammar") or form).get("definition")
    description = [tool.get("description"), grammar and f"The input must follow this grammar:\n{grammar}"]
    function = {"name": tool["name"], "description": "\n".join(filter(None, description)), "parameters": _FREE_TEXT}
    return [Offer(function, Address(tool["name"], is_custom=True))]
