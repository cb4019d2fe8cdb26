"""Tools that are written in Python: functions, partials, callable objects and models."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, get_origin, get_type_hints

import docstring_parser
import pydantic

from .._reply import Json
from .._results import ToolCall
from .bindings import Binding, Described, function_definition
from .converter import Converter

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
