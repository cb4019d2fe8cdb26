"""Schemas as servers accept them, rewritten as the one dialect that is validated: JSON Schema 2020-12."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

_SPELLINGS = {
    "object": "dict map hashmap",
    "array": "list tuple set arraylist",
    "string": "str text char",
    "integer": "int long",
    "number": "float double",
    "boolean": "bool",
    "null": "none nonetype",
}
_TYPES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}

# The keywords of every draft whose value is a schema or a list of schemas, and those that map names to schemas.
_MAY_BE_FLAGS = ("additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems")
_HOLD_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "contains", "propertyNames", *_MAY_BE_FLAGS),
)
_MAP_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_DEFINITIONS = ("$defs", "definitions")
_ASSERTIONS = (
    *("type", "enum", "const", "minLength", "maxLength", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("required", "dependentRequired", "minProperties", "maxProperties"),
)
# All else is dropped. `$schema`, for one, would make jsonschema switch to a validator that has none of our limits.
_KEPT = frozenset((*REFERENCES, *_HOLD_SCHEMAS, *_MAP_SCHEMAS, *_ASSERTIONS))


@dataclass(frozen=True)
class LinkedSchema:
    root: dict[str, Any]
    targets: dict[str, Any]
    """The schema for every value that a `$ref` has, in the root or in a target."""


def standardise(schema: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Rewrite one schema. `convert` rewrites each schema directly inside it."""
    node = {key: value for key, value in schema.items() if key in _KEPT and (value is not None or key == "const")}
    _standardise_type(node)
    _standardise_required(node)
    _standardise_bounds(node)
    _standardise_tuple(node)
    if node.get("properties") == []:  # PHP's empty object
        node["properties"] = {}

    node = with_children(node, convert)
    _standardise_dependencies(node)
    _standardise_references(node)
    if schema.get("nullable") is True:
        return _or_null(node)
    return node


def with_children(schema: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """With `change` applied to each schema directly inside one of any draft. A property named "items" is no keyword."""
    changed = dict(schema)
    for key, value in schema.items():
        if key in (*_MAP_SCHEMAS, *_DEFINITIONS) and isinstance(value, dict):
            lists_names = key == "dependencies"
            changed[key] = {
                name: item if lists_names and not isinstance(item, dict) else change(item)
                for name, item in value.items()
            }
        elif key in _HOLD_SCHEMAS and isinstance(value, list):
            changed[key] = list(map(change, value))
        elif key in _HOLD_SCHEMAS and not (key in _MAY_BE_FLAGS and isinstance(value, bool)):
            changed[key] = change(value)
    return changed


def children(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """Those schemas, apart from `true` and `false`."""
    found: list[Any] = []
    with_children(schema, found.append)
    return [child for child in found if isinstance(child, dict)]


def _standardise_type(node: dict[str, Any]) -> None:
    written = node.get("type")
    if isinstance(written, str):
        written = [written]
    if not isinstance(written, list):
        return
    names = _distinct([_type_name(name) for name in written])
    if "any" in names:
        del node["type"]
    elif len(names) == 1:
        node["type"] = names[0]
    else:
        node["type"] = names


def _type_name(name: Any) -> Any:
    if not isinstance(name, str):
        return "null" if name is None else name
    plain = name.partition("[")[0].partition(",")[0].strip().lower()
    return _TYPES.get(plain, plain or "any")


def _standardise_required(node: dict[str, Any]) -> None:
    """Draft 3 writes `"required": true` on the property itself."""
    required = node.pop("required", [])
    if isinstance(required, bool):
        required = []
    elif isinstance(required, str):
        required = [required]
    properties = node.get("properties")
    if isinstance(required, list) and isinstance(properties, dict):
        marked = [name for name, item in properties.items() if isinstance(item, dict) and item.get("required") is True]
        required = required + marked
    if isinstance(required, list):
        required = _distinct(required)
    if required:
        node["required"] = required


def _standardise_bounds(node: dict[str, Any]) -> None:
    """In draft 4, `exclusiveMinimum` is a flag on `minimum`."""
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool):
            is_exclusive = node.pop(exclusive)
            if is_exclusive and bound in node:
                node[exclusive] = node.pop(bound)


def _standardise_tuple(node: dict[str, Any]) -> None:
    """Before 2020-12, a tuple is a list under `items`, and `additionalItems` describes the rest."""
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if rest is not None:
            node["items"] = rest
    if node.get("prefixItems") == []:
        del node["prefixItems"]


def _standardise_dependencies(node: dict[str, Any]) -> None:
    dependencies = node.pop("dependencies", None) or {}
    if not isinstance(dependencies, dict):
        raise ValueError("'dependencies' is not an object")
    for name, needed in dependencies.items():
        if isinstance(needed, str):
            needed = [needed]
        keyword = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
        _also_require(node, {keyword: {name: needed}})


def _standardise_references(node: dict[str, Any]) -> None:
    """Once their targets are known, all kinds of reference are alike."""
    for keyword in ("$dynamicRef", "$recursiveRef"):
        if keyword in node:
            _also_require(node, {"$ref": node.pop(keyword)})


def _also_require(node: dict[str, Any], schema: dict[str, Any]) -> None:
    node["allOf"] = [*node.get("allOf", ()), schema]


def _or_null(node: dict[str, Any]) -> dict[str, Any]:
    if any(key in node for key in ("$ref", "const", "allOf", "anyOf", "oneOf")):
        return {"anyOf": [node, {"type": "null"}]}
    if "type" in node:
        names = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = _distinct([*names, "null"])
    if isinstance(node.get("enum"), list):
        node["enum"] = [*node["enum"], None]
    return node


def _distinct(values: list[Any]) -> list[Any]:
    """Not by hashing, since a faulty schema can hold anything here."""
    return [value for index, value in enumerate(values) if value not in values[:index]]
