"""Every way to define a tool, turned into OpenAI's."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import pydantic

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_KINDS = "an OpenAI, Anthropic or MCP tool, a pydantic model, or a typed function"


def definition_of(tool: object) -> dict[str, Any]:
    """The tool as a chat request offers it. A server's built-in tool has no `function`."""
    if isinstance(tool, pydantic.BaseModel):
        tool = tool.model_dump(by_alias=True, exclude_unset=True)
    if isinstance(tool, Mapping):
        return _from_mapping(dict(tool))
    if callable(tool) and hasattr(tool, "__name__"):
        return _from_callable(tool)
    raise TypeError(f"a tool must be {_KINDS}, not {type(tool).__name__}")


def _from_mapping(tool: dict[str, Any]) -> dict[str, Any]:
    if isinstance(tool.get("function"), Mapping):
        function = dict(tool["function"])
        definition = {"type": "function", **tool, "function": function}
    elif tool.get("type") not in (None, "function") and not any(key in tool for key in _SCHEMA_KEYS):
        return tool
    else:
        fields = {key: tool.get(key) for key in ("name", "description", "strict")}
        fields["parameters"] = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
        function = {key: value for key, value in fields.items() if value is not None}
        definition = {"type": "function", "function": function}
    if not isinstance(function.get("name"), str) or not function["name"]:
        raise ValueError(f"a tool has no name: {repr(tool)[:80]}")
    return definition


def _from_callable(tool: Any) -> dict[str, Any]:
    try:
        schema = pydantic.TypeAdapter(tool).json_schema()
    except (pydantic.PydanticUserError, NameError) as error:
        raise ValueError(f"tool {tool.__name__!r} has no JSON schema: {str(error).splitlines()[0]}") from error
    if schema.get("type") == "array":
        raise ValueError(f"tool {tool.__name__!r} must take its arguments by name")
    if reference := schema.pop("$ref", None):  # a recursive model; servers want the object itself on top
        schema = {**schema, **schema["$defs"][reference.rpartition("/")[2]]}
    description = schema.pop("description", None) or (None if inspect.isclass(tool) else inspect.getdoc(tool))
    described = {"description": description} if description else {}
    return {"type": "function", "function": {"name": tool.__name__, **described, "parameters": schema}}
