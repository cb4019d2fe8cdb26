"""Tools' schemas, rewritten for a server that builds a grammar from them. The caller's own still check the calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._core.reply import Json, without
from .._core.schemas.shapes import with_children
from .._wire.base import ToolChoice
from .prompts import ANSWER

_UNIONS = ("anyOf", "oneOf")
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_FIELD_TYPES = {"properties": dict, "required": list, "enum": list, "description": str, "format": str, "pattern": str}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_LARGE_COUNT = 1000
"""llama.cpp writes a rule for each repetition, and gives up at about 2,000."""
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", *_COUNTS)
"""Forced on a model, they would cut 5000 to 500, and that call would be valid."""
_MOST_GROWTH = 4
_RARE_KEYWORDS = (
    *("multipleOf", "uniqueItems", "contains", "minContains", "maxContains"),
    *("propertyNames", "patternProperties", "minProperties", "maxProperties"),
)


def rewritten(schema: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to it and to each schema in it."""
    schema = change(schema)
    return with_children(schema, partial(rewritten, change=change)) if isinstance(schema, dict) else schema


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
    return _target_of(str(branch.get("$ref")), root) or branch


def _target_of(reference: str, root: Json) -> Json:
    """Empty unless it is a schema in `root`."""
    start, *keys = reference.split("/")
    target: Any = root if start == "#" else None
    for key in keys:
        target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def plain(schema: Any) -> Any:
    """With its references inlined, one type for each value, and no null."""
    return rewritten(as_one_object(inlined(schema)), _with_one_type)


def inlined(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return _Inliner(schema).inlined(without(schema, "$defs", "definitions"), ("#",))


class _Inliner:
    """References can multiply a schema, or lead back into it. There only the target's type is kept."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._characters_left = _MOST_GROWTH * len(str(root))

    def inlined(self, schema: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        own = with_children(schema, partial(self.inlined, within=within))
        reference = own.get("$ref")
        if not isinstance(reference, str):
            return own
        target = without(_target_of(reference, self._root), "$defs", "definitions")
        if reference in within or self._characters_left < 0:
            target = {"type": target.get("type", "object")}
        self._characters_left -= len(str(target))
        return {**self.inlined(target, (*within, reference)), **without(own, "$ref")}


def _with_one_type(given: Any) -> Json:
    """Of branches with several types, those of the first stay."""
    schema = well_formed(given)
    if "allOf" in schema and any("properties" in well_formed(part) for part in schema["allOf"]):
        schema = as_one_object(schema)
    for key in (*_UNIONS, "allOf"):
        if isinstance(schema.get(key), list):
            schema = {**_as_one_branch(schema[key]), **without(schema, key)}
    schema = {key: value for key, value in schema.items() if value is not None}
    if "required" in schema:  # or a model that means null would have to invent a value
        members = schema.get("properties") or {}
        schema["required"] = [name for name in schema["required"] if not _may_be_null(members.get(name))]
    if "enum" in schema:
        schema["enum"] = [value for value in schema["enum"] if value is not None] or [None]
    if isinstance(schema.get("type"), list):
        types = [name for name in schema["type"] if name != "null"]
        schema["type"] = "number" if types[:1] == ["integer"] and "number" in types else [*types, "null"][0]
    return schema


def _may_be_null(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    types = schema.get("type")
    branches = [branch for key in _UNIONS if isinstance(schema.get(key), list) for branch in schema[key]]
    return "null" in (types if isinstance(types, list) else [types]) or any(map(_may_be_null, branches))


def _as_one_branch(branches: list[Any]) -> Json:
    others = [branch for branch in map(_with_one_type, branches) if branch.get("type") != "null"]
    alike = [branch for branch in others if branch.get("type") == others[0].get("type")]
    if len(alike) <= 1:
        return alike[0] if alike else {}
    if any("properties" in branch for branch in alike):
        return dict(as_one_object({"anyOf": alike}))
    shared = {key: value for key, value in alike[0].items() if all(other.get(key) == value for other in alike)}
    if all("enum" in branch or "const" in branch for branch in alike):
        return {**shared, "enum": [value for branch in alike for value in branch.get("enum") or [branch["const"]]]}
    return shared


def reply_schema(functions: Sequence[Json], choice: ToolChoice, keys: Sequence[str]) -> Json:
    """That of calls to them or an answer, by which a server can force what `GuidedPrompt` only asks for."""
    calls = []
    definitions = {}
    for number, function in enumerate(functions):
        given = {"type": "object", **(function.get("parameters") or {"properties": {}})}
        parameters = rewritten(given, lambda member: without(loosened(well_formed(member)), *_BOUNDS))
        arguments = _moved(parameters, f"#/$defs/tool{number}")
        if arguments != parameters:
            definitions[f"tool{number}"] = arguments
            arguments = {"$ref": f"#/$defs/tool{number}"}
        calls.append(_object_with(name={"const": function["name"]}, arguments=arguments))
    most = {"maxItems": 1} if choice.is_single else {}
    listed = {"type": "array", "items": {"anyOf": calls}, "minItems": 1, **most}
    allowed = [key for key in keys if key != ANSWER or choice.mode != "required"]
    forms = [_object_with(**{key: {"type": "string"} if key == ANSWER else listed}) for key in allowed]
    schema = forms[0] if len(forms) == 1 else {"anyOf": forms}
    return {**schema, "$defs": definitions} if definitions else schema


def _object_with(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _moved(schema: Json, root: str) -> Any:
    """With its references to itself pointing below `root`."""

    def move(member: Json) -> Json:
        reference = str(member.get("$ref"))
        return {**member, "$ref": root + reference[1:]} if reference == "#" or reference.startswith("#/") else member

    return rewritten(schema, move)
