"""Every way to define a tool, turned into OpenAI's."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import pydantic

from .._reply import Json
from .bindings import Described

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_PLAIN_KEYS = ("name", "description", "strict")
_KINDS = (
    "an OpenAI, Anthropic or MCP tool, a pydantic model, a typed function, "
    "or a tool of LangChain, openai-agents or smolagents"
)


def describe(tool: object) -> Described:
    if not isinstance(tool, Mapping):
        return _describe_object(tool)
    model = getattr(tool.get("function"), "model", None)  # from `openai.pydantic_function_tool`
    return Described(definition_of(tool), describe_again(model).binding if model else None)


def describe_again(tool: Any) -> Described:
    """For a plain list, which comes with every reply. An object is not cached, since it can change."""
    is_code = inspect.isroutine(tool) or inspect.isclass(tool) or isinstance(tool, partial)
    return _describe_once(tool) if is_code else describe(tool)


_describe_once = lru_cache(maxsize=1024)(describe)


def definition_of(tool: Mapping[str, Any]) -> Json:
    given = tool.get("function")
    if isinstance(given, Mapping):
        function = copy.copy(given) if hasattr(given, "model") else dict(given)  # the SDK's `parse` needs its class
        definition = {"type": "function", **tool, "function": function}
    elif tool.get("type") not in (None, "function") and not any(key in tool for key in _SCHEMA_KEYS):
        return dict(tool)
    else:
        fields = {key: tool.get(key) for key in _PLAIN_KEYS}
        fields["parameters"] = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
        function = {key: value for key, value in fields.items() if value is not None}
        definition = {"type": "function", "function": function}
    if not isinstance(function.get("name"), str) or not function["name"]:
        raise ValueError(f"a tool has no name: {repr(tool)[:80]}")
    return definition


def _describe_object(tool: object) -> Described:
    from .frameworks import describe_framework_tool  # these keep `import toolcall_parse` quick
    from .functions import describe_callable

    described = describe_framework_tool(tool)
    if described:
        return described
    if callable(tool):
        return describe_callable(tool)
    if isinstance(tool, pydantic.BaseModel):
        fields = tool.model_dump(by_alias=True, exclude_unset=True)
        # Any other may keep its schema where we do not look, and then every call would be valid.
        if fields.keys() & {"type", "function", *_SCHEMA_KEYS} or type(tool).model_fields.keys() <= {*_PLAIN_KEYS}:
            return Described(definition_of(fields))
    raise TypeError(f"a tool must be {_KINDS}, not {type(tool).__name__}")
