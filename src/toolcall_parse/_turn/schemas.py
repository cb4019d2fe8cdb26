"""Tools' schemas, rewritten for a server that builds a grammar from them. The caller's own still check the calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._protocols.values import without
from .._reply import Json

_HOLD_ONE = ("items", "not", "if", "then", "else", "contains", "propertyNames")
_HOLD_ONE_OR_FLAG = ("additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems")
_UNIONS = ("anyOf", "oneOf")
_HOLD_LIST = (*_UNIONS, "allOf", "prefixItems", "items")
_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_FIELD_TYPES = {"properties": dict, "required": list, "enum": list, "description": str, "format": str, "pattern": str}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_LARGE_COUNT = 1000
"""llama.cpp writes a rule for each repetition, and gives up at about 2,000."""
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", *_COUNTS)
"""Forced on a model, they would cut 5000 to 500, and that call would be valid."""
_RARE_KEYWORDS = (
    *("multipleOf", "uniqueItems", "contains", "minContains", "maxContains"),
    *("propertyNames", "patternProperties", "minProperties", "maxProperties"),
)


def rewritten(schema: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to it and to each schema in it. A property that is named "pattern" is no keyword."""
    schema = change(schema)
    if not isinstance(schema, dict):
        return schema
    return {key: _rewritten_value(key, value, change) for key, value in schema.items()}


def _rewritten_value(key: str, value: Any, change: Callable[[Any], Any]) -> Any:
    if key in _HOLD_NAMED and isinstance(value, dict):
        return {name: rewritten(member, change) for name, member in value.items()}
    if key in _HOLD_LIST and isinstance(value, list):
        return [rewritten(member, change) for member in value]
    if key in _HOLD_ONE or (key in _HOLD_ONE_OR_FLAG and not isinstance(value, bool)):
        return rewritten(value, change)
    return value


def well_formed(schema: Any) -> Json:
    """An object, in place of `true` or `"string"`, and without such fields as `"description": null`."""
    if not isinstance(schema, dict):
        return {"type": schema if schema in _TYPES else list(_TYPES)}  # llama.cpp takes {} for any object
    kept = {key: value for key, value in schema.items() if _is_well_formed(key, value)}
    return {**kept, "properties": {}} if "properties" in schema and "properties" not in kept else kept


def _is_well_formed(key: str, value: object) -> bool:
    if key == "type":
        return all(name in _TYPES for name in (value if isinstance(value, list) else [value]))
    if key in _FIELD_TYPES:
        return isinstance(value, _FIELD_TYPES[key])
    return value is not None or key in ("const", "default")


def loosened(schema: Any) -> Any:
    """Without what llama.cpp cannot make a grammar of."""
    if not isinstance(schema, dict):
        return schema
    large = [key for key in _COUNTS if isinstance(schema.get(key), int | float) and schema[key] > _LARGE_COUNT]
    return without(schema, "pattern", "format", *large)


def with_common_keywords(schema: Any) -> Any:
    """Without what xgrammar lacks."""
    return without(schema, "pattern", "format", *_RARE_KEYWORDS) if isinstance(schema, dict) else schema


def as_one_object(schema: Any) -> Any:
    """With the branches at its top folded into it. A key stays required only if no branch does without it."""
    if not (isinstance(schema, dict) and any(key in schema for key in (*_UNIONS, "allOf"))):
        return schema
    own = without(schema, *_UNIONS, "allOf")
    groups = [[own], *([branch] for branch in schema.get("allOf") or ()), *filter(None, map(schema.get, _UNIONS))]
    resolved = [[_resolved(branch, schema) for branch in group] for group in groups]
    required = [name for branches in resolved for name in _required_by_all(branches)]
    properties = _all_properties([branch for branches in resolved for branch in branches])
    return {**own, "type": "object", "properties": properties, "required": list(dict.fromkeys(required))}


def _required_by_all(branches: list[Json]) -> list[str]:
    first, *others = (branch.get("required") or [] for branch in branches)
    return [name for name in first if all(name in other for other in others)]


def _all_properties(branches: list[Json]) -> Json:
    options: dict[str, list[Any]] = {}
    for branch in branches:
        for name, member in (branch.get("properties") or {}).items():
            if member not in options.setdefault(name, []):
                options[name].append(member)
    return {name: members[0] if len(members) == 1 else {"anyOf": members} for name, members in options.items()}


def _resolved(branch: Any, root: Json) -> Json:
    """A branch is often only `{"$ref": "#/$defs/Name"}`."""
    if not isinstance(branch, dict):
        return {}
    holder, _, name = str(branch.get("$ref")).removeprefix("#/").partition("/")
    target = root.get(holder, {}).get(name) if holder in ("$defs", "definitions") else None
    return target if isinstance(target, dict) else branch


def call_schema(functions: Sequence[Json], count: int = 1) -> Json:
    """That of `count` calls to them, by which a server can force what the emulation prompt only asks for."""
    calls = []
    definitions = {}
    for number, function in enumerate(functions):
        given = {"type": "object", **(function.get("parameters") or {"properties": {}})}
        parameters = rewritten(given, lambda member: without(loosened(well_formed(member)), *_BOUNDS))
        arguments = _moved(parameters, f"#/$defs/tool{number}")
        if arguments != parameters:
            definitions[f"tool{number}"] = arguments
            arguments = {"$ref": f"#/$defs/tool{number}"}
        properties = {"name": {"const": function["name"]}, "arguments": arguments}
        calls.append(
            {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
        )
    schema: Json = calls[0] if len(calls) == 1 else {"anyOf": calls}
    if count > 1:
        schema = {"type": "array", "items": schema, "minItems": count, "maxItems": count}
    return {**schema, "$defs": definitions} if definitions else schema


def _moved(schema: Json, root: str) -> Any:
    """With its references to itself pointing below `root`."""

    def move(member: Json) -> Json:
        reference = str(member.get("$ref"))
        return {**member, "$ref": root + reference[1:]} if reference == "#" or reference.startswith("#/") else member

    return rewritten(schema, move)
