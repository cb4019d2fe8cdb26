"""Tools that are written in Python: functions, partials, callable objects, models, and the tools of agent frameworks.

Each gives a definition for the model, and a binding that validates and runs its calls.
"""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import inspect
import json
import re
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, get_origin, get_type_hints

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from .._core import exact_json
from .._core.reply import Json
from .._core.results import ToolCall
from .._core.schemas.shapes import Shape, Shapes
from .._results import ToolError
from . import Binding, Described, function_definition

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def describe_callable(tool: Any) -> Described:
    is_model = inspect.isclass(get_origin(tool) or tool)
    name = _name_of(tool)
    try:
        converter = Converter(tool if is_model else _stand_in(tool))
    except (pydantic.PydanticUserError, NameError) as error:
        raise ValueError(f"tool {name!r} has no JSON schema: {str(error).splitlines()[0]}") from error
    schema = converter.schema()
    if schema.get("type") == "array":
        raise ValueError(f"tool {name!r} must take its arguments by name")
    docstring = schema.pop("description", None) if is_model else _docstring_of(tool)
    description = _move_descriptions(docstring or "", schema.get("properties", {}))
    binding = Binding(tool, converter.validate) if is_model else _bind(tool, converter)
    return Described(function_definition(name, description, schema), binding)


def _bind(function: Any, converter: Converter) -> Binding:
    fixed = _fixed_keywords(function)

    def refuse_fixed(text: str) -> None:
        """`**kwargs` would let the model overrule the partial."""
        overruled = fixed and fixed & json.loads(text).keys()
        if overruled:
            raise ValueError(f"{min(overruled)!r} cannot be set")

    def validate(text: str) -> None:
        refuse_fixed(text)
        converter.validate(text)

    def call(call: ToolCall) -> Any:
        refuse_fixed(call.function.arguments)
        return function(**converter.convert(call.function.arguments))

    code = _code_of(function)
    if inspect.iscoroutinefunction(code) or inspect.isasyncgenfunction(code):
        return Binding(function, validate, call_async=call)
    return Binding(function, validate, call)


def _stand_in(function: Any) -> Callable[..., Json]:
    """A function with the same parameters that only returns them, since pydantic validates a call by making it."""

    def stand_in(**arguments: Any) -> Json:
        return arguments

    fixed = _fixed_keywords(function)
    offered = [parameter for parameter in _parameters_of(function) if parameter.name not in fixed]
    code = inspect.unwrap(_code_of(function))
    type_parameters = {each.__name__: each for each in getattr(code, "__type_params__", ())}
    stand_in.__annotations__ = {each.name: each.annotation for each in offered if each.annotation is not each.empty}
    hints = get_type_hints(stand_in, getattr(code, "__globals__", {}), type_parameters, include_extras=True)
    stand_in.__annotations__ = hints
    stand_in.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    return stand_in


def _parameters_of(function: Any) -> Collection[inspect.Parameter]:
    if isinstance(function, partial):  # after `update_wrapper`, its signature would include what it has bound
        function = partial(function.func, *function.args, **function.keywords)
    parameters = inspect.signature(function).parameters.values()
    is_object = not hasattr(_without_partials(function), "__name__")
    if is_object and parameters and all(parameter.kind in _VARIADIC for parameter in parameters):
        raise TypeError(f"a {type(function).__name__} does not say which arguments it takes; give its schema instead")
    return parameters


def _fixed_keywords(function: Any) -> set[str]:
    return {*function.keywords, *_fixed_keywords(function.func)} if isinstance(function, partial) else set()


def _without_partials(function: Any) -> Any:
    return _without_partials(function.func) if isinstance(function, partial) else function


def _code_of(function: Any) -> Any:
    """The function or method that a call ends up in."""
    inner = _without_partials(function)
    return inner if inspect.isroutine(inner) or hasattr(inner, "__wrapped__") else inner.__call__


def _name_of(tool: Any) -> str:
    """Servers refuse brackets in a name, as in `Page[int]` or `<lambda>`."""
    inner = _without_partials(tool)
    name = getattr(tool, "__name__", None) or getattr(inner, "__name__", None) or type(inner).__name__
    return "_".join(filter(None, re.split(r"[\[\]<>,|'\s]+", name)))


def _docstring_of(function: Any) -> str | None:
    inner = _without_partials(function)
    own = vars(function).get("__doc__") if isinstance(function, partial) else None
    of_call = None if hasattr(inner, "__name__") else inner.__call__.__doc__
    docstring = own or of_call
    return inspect.cleandoc(docstring) if docstring else inspect.getdoc(inner)


def _move_descriptions(docstring: str, properties: Json) -> str:
    """Give each parameter its description, unless it has one. Returns what is left for the tool itself."""
    parsed = docstring_parser.parse(docstring)
    if not parsed.params:
        return docstring
    for parameter in parsed.params:
        for key in parameter.arg_name.split(","):  # NumPy's `x, y : int`
            schema = properties.get(key.strip())
            if isinstance(schema, dict) and parameter.description:
                schema.setdefault("description", parameter.description)
    return (parsed.description or "").strip()


# The tools of agent frameworks. Each is known by its attributes, so that none has to be imported.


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
        return await _raising(tool).on_invoke_tool(context, arguments)

    def call(call: ToolCall) -> Any:
        return asyncio.run(call_async(call))

    # Its own runner enforces these, so running it here would go round them.
    guards = ("needs_approval", "tool_input_guardrails", "tool_output_guardrails")
    is_guarded = any(getattr(tool, guard, None) for guard in guards) or getattr(tool, "is_enabled", True) is not True
    definition = function_definition(tool.name, tool.description, tool.params_json_schema)
    return Described(definition, None if is_guarded else Binding(tool, None, call, call_async))


def _raising(tool: Any) -> Any:
    """By default openai-agents turns an exception into a result, so a failed copy would not stop the delete."""
    if not getattr(tool, "_use_default_failure_error_function", False):
        return tool
    return dataclasses.replace(tool, _use_default_failure_error_function=False)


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


# pydantic, kept from hanging. It tries every branch of a union in full, so a recursive union takes time exponential in
# its depth. It cannot be interrupted either, so its steps are counted first.

_MAX_STEPS = 200_000
_STEPS_FOR_EACH_CHARACTER = 10
_DECIMAL = "a Decimal"
_OWN_CODE = re.compile(r"'function-(?:before|after|wrap|plain)'|'post_init': (?!False)|'custom_init': True")


class Converter:
    """From a call's JSON to the types of a model or a function."""

    def __init__(self, target: Any) -> None:
        self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(target)
        schema = self._adapter.json_schema()
        reference = schema.pop("$ref", None)
        # That of a recursive model is a reference, but servers want the object itself on top.
        self._schema = {**schema, **schema["$defs"][reference.rpartition("/")[2]]} if reference else schema
        self._has_unions = "anyOf" in str(self._schema.get("$defs"))
        self._shapes, self._decimals = _places_of_decimals(self._adapter)

    def schema(self) -> Json:
        return copy.deepcopy(self._schema)

    def convert(self, text: str) -> Any:
        if self._is_too_much(text):
            raise ValueError(f"the arguments nest too deeply to be checked in {_MAX_STEPS:,} steps")
        return self._validated(text)

    def validate(self, text: str) -> None:
        """Where there are no validators to run, the schema's verdict can stand in."""
        if not self._is_too_much(text):
            self._validated(text)
        elif _OWN_CODE.search(repr(self._adapter.core_schema)):
            self.convert(text)

    def _validated(self, text: str) -> Any:
        if self._decimals:
            text = exact_json.dumps(_with_decimals_as_text(exact_json.loads(text), self._decimals))
        return self._adapter.validate_json(text)

    def _is_too_much(self, text: str) -> bool:
        if not self._has_unions:
            return False
        steps = _StepCounter(self._schema["$defs"]).of(self._schema, json.loads(text))
        return steps > _MAX_STEPS + _STEPS_FOR_EACH_CHARACTER * len(text)


class _MarksDecimals(GenerateJsonSchema):
    """Their usual schema is that of `float | str`."""

    def decimal_schema(self, schema: Any) -> Json:
        return {"const": _DECIMAL}


def _places_of_decimals(adapter: pydantic.TypeAdapter[Any]) -> tuple[Shapes | None, Shape | None]:
    """The shape works only while its `Shapes` is kept."""
    from .._core.schemas.references import link  # `referencing` is slow to import

    if "'decimal'" not in repr(adapter.core_schema):
        return None, None
    linked = link(adapter.json_schema(schema_generator=_MarksDecimals))
    shapes = Shapes(linked.targets)
    return shapes, shapes.of(linked.root)


def _with_decimals_as_text(value: Any, shape: Shape) -> Any:
    """pydantic reads a JSON number as a float, even where it then makes a `Decimal` of it."""
    if isinstance(value, dict):
        return {key: _with_decimals_as_text(item, shape.member(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_decimals_as_text(item, shape.member(index)) for index, item in enumerate(value)]
    is_only_decimal = shape.words == {_DECIMAL} and "number" not in shape.types
    return repr(value) if isinstance(value, float) and is_only_decimal else value


class _StepCounter:
    def __init__(self, definitions: Json) -> None:
        self._definitions = definitions
        self._known: dict[tuple[int, int], int] = {}

    def of(self, schema: Any, value: Any) -> int:
        if not (isinstance(schema, dict) and isinstance(value, dict | list)):
            return 1
        schema = self._definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
        key = (id(schema), id(value))
        if key not in self._known:
            steps = 1
            for branch in schema.get("anyOf", ()):
                steps += self.of(branch, value)
            # A union with a discriminator tries only one.
            steps += max([self.of(branch, value) for branch in schema.get("oneOf", ())], default=0)
            for member_schema, member in _members(schema, value):
                steps += self.of(member_schema, member)
            self._known[key] = steps
        return self._known[key]


def _members(schema: Json, value: Json | list[Any]) -> list[tuple[Any, Any]]:
    if isinstance(value, list):
        first = schema.get("prefixItems", [])
        return [*zip(first, value, strict=False), *((schema.get("items"), item) for item in value[len(first) :])]
    properties = schema.get("properties", {})
    return [(properties.get(key, schema.get("additionalProperties")), item) for key, item in value.items()]
