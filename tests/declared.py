"""The smallest example of each tool, block and item that the installed SDKs declare. A new type is tested at once."""

import collections.abc
import types
import typing

import anthropic.types.beta as beta
import pydantic
import typing_extensions
from openai.types import chat, responses

SCALARS = {str: "x", int: 1, float: 1.0, bool: False}
WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def members_of(hint):
    origin = typing.get_origin(hint)
    if origin in WRAPPERS:
        return members_of(typing.get_args(hint)[0])
    if origin in (typing.Union, types.UnionType):
        return [member for option in typing.get_args(hint) for member in members_of(option)]
    return [] if hint is type(None) else [hint]


def example(hint):
    hint = members_of(hint)[0]
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Literal, typing_extensions.Literal):
        return arguments[0]
    if origin is dict:
        return {}
    if origin and issubclass(origin, collections.abc.Iterable):
        return [example(arguments[0])]
    if typing_extensions.is_typeddict(hint):
        fields = typing_extensions.get_type_hints(hint, include_extras=True)
        needed = {key for key, field in fields.items() if typing.get_origin(field) is typing_extensions.Required}
        return {key: example(field) for key, field in fields.items() if key in needed or key == "type"}
    if isinstance(hint, type) and issubclass(hint, pydantic.BaseModel):
        hint.model_rebuild()
        fields = hint.model_fields.items()
        return {field.alias or key: example(field.annotation) for key, field in fields if field.is_required()}
    return SCALARS.get(hint, {})


def examples(union, *without):
    return [each for each in map(example, members_of(union)) if each.get("type") not in without]


def every_tool(union):
    """Each under a name of its own, and with the `parameters` that some kinds have too."""
    tools = [{**tool, "name": f"x{n}"} if tool.get("name") == "x" else tool for n, tool in enumerate(examples(union))]
    return [*tools, *({"parameters": {}, **tool} for tool in tools if "name" not in tool and "function" not in tool)]


TOOLS = {
    "chat": [*every_tool(chat.ChatCompletionToolUnionParam), {"type": "router:search", "parameters": {"uses": 1}}],
    "responses": every_tool(responses.ToolParam),
    "messages": every_tool(beta.BetaToolUnionParam),
    "ollama": [],
}
TURNS = {
    "chat": examples(chat.ChatCompletionMessageParam),
    "responses": examples(responses.ResponseInputItemParam),
    "messages": [{"role": "user", "content": [block]} for block in examples(beta.BetaContentBlockParam)],
    "ollama": [],
}
OUTPUT = {
    "responses": examples(responses.ResponseOutputItem, "message", "function_call", "custom_tool_call"),
    "messages": examples(beta.BetaContentBlock, "text", "tool_use"),
}
"""All but text and calls, which a test writes itself."""
