"""The tools of agent frameworks. Each is known by its attributes, so that none has to be imported."""

from __future__ import annotations

import asyncio
import inspect
import json
import sys
from typing import Any

import pydantic

from .._reply import Json
from .._results import ToolCall, ToolError
from .bindings import Binding, Described, function_definition
from .converter import Converter


def describe_framework_tool(tool: Any) -> Described | None:
    if inspect.isclass(tool):
        return None
    if hasattr(tool, "tool_call_schema") and hasattr(tool, "ainvoke"):
        return _from_langchain(tool)
    if hasattr(tool, "params_json_schema") and hasattr(tool, "on_invoke_tool"):
        return _from_openai_agents(tool)
    if hasattr(tool, "inputs") and hasattr(tool, "output_type") and callable(tool):
        return _from_smolagents(tool)
    return None


def _from_langchain(tool: Any) -> Described:
    def request(call: ToolCall) -> Json:
        return {"type": "tool_call", "id": call.id, "name": tool.name, "args": json.loads(call.function.arguments)}

    def call(call: ToolCall) -> Any:
        return _content_of(tool.invoke(request(call)))

    async def call_async(call: ToolCall) -> Any:
        return _content_of(await tool.ainvoke(request(call)))

    schema = _langchain_schema(tool)
    for key in ("title", "description"):
        schema.pop(key, None)
    # Only the full model has the validators, but it may also want arguments that LangChain injects.
    is_complete = getattr(tool.args_schema, "model_fields", {"": None}).keys() == schema.get("properties", {}).keys()
    is_async_only = getattr(tool, "func", True) is None
    validate = Converter(tool.args_schema).validate if is_complete else None
    binding = Binding(tool, validate, None if is_async_only else call, call_async)
    return Described(function_definition(tool.name, tool.description, schema), binding)


def _langchain_schema(tool: Any) -> Json:
    if tool.args_schema is None and "tool_input" in tool.args:  # a plain `Tool`, which takes one string
        return {"type": "object", "properties": tool.args, "required": ["tool_input"]}
    offered = tool.tool_call_schema
    if isinstance(offered, dict):
        return dict(offered)
    if not issubclass(offered, pydantic.BaseModel):
        raise TypeError(f"the schema of tool {tool.name!r} must be a dict or a pydantic 2 model")
    return Converter(offered).schema()


def _content_of(output: Any) -> Any:
    if getattr(output, "status", None) == "error":
        raise ToolError(output.content)
    return getattr(output, "content", output)


def _from_openai_agents(tool: Any) -> Described:
    async def call_async(call: ToolCall) -> Any:
        arguments = call.function.arguments
        context_type = sys.modules["agents.tool_context"].ToolContext
        context = context_type(None, tool_name=tool.name, tool_call_id=call.id, tool_arguments=arguments)
        return await tool.on_invoke_tool(context, arguments)

    def call(call: ToolCall) -> Any:
        return asyncio.run(call_async(call))

    # Its own runner enforces these, so running it here would go round them.
    guards = ("needs_approval", "tool_input_guardrails", "tool_output_guardrails")
    is_guarded = any(getattr(tool, guard, None) for guard in guards) or getattr(tool, "is_enabled", True) is not True
    definition = function_definition(tool.name, tool.description, tool.params_json_schema)
    return Described(definition, None if is_guarded else Binding(tool, None, call, call_async))


def _from_smolagents(tool: Any) -> Described:
    properties = {key: _without_own_types(schema) for key, schema in tool.inputs.items()}
    required = [key for key, schema in tool.inputs.items() if not schema.get("nullable")]
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    binding = Binding(tool, call=lambda call: tool(**json.loads(call.function.arguments)))
    return Described(function_definition(tool.name, tool.description, schema), binding)


def _without_own_types(schema: Any) -> Any:
    """smolagents has types that JSON Schema lacks."""
    if isinstance(schema, list):
        return list(map(_without_own_types, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {key: _without_own_types(value) for key, value in schema.items()}
    if plain.get("type") == "any":
        del plain["type"]
    elif plain.get("type") in ("image", "audio"):
        plain["type"] = "string"
    return plain
