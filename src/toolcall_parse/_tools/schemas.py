"""Schemas as servers accept them, rewritten as the one dialect that is validated: JSON Schema 2020-12."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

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
_ONE_SCHEMA = (
    *("items", "contains", "unevaluatedItems", "not", "if", "then", "else"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
)
_SCHEMA_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_MAP = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NULL_IS_DATA = ("const", "default")
# `$schema` would make jsonschema switch to a stock validator, which has none of our limits.
_IGNORED = ("$schema", "nullable", "title", "description", "examples")


def standardise(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    node = {k: v for k, v in schema.items() if k not in _IGNORED and (v is not None or k in _NULL_IS_DATA)}
    _modernise(node)
    for key, value in node.items():
        if key in _ONE_SCHEMA:
            node[key] = standardise(value)
        elif key in _SCHEMA_LIST and isinstance(value, list | tuple):
            node[key] = [standardise(item) for item in value]
        elif key in _SCHEMA_MAP and isinstance(value, Mapping):
            node[key] = {name: standardise(item) for name, item in value.items()}
        elif key in ("enum", "required") and isinstance(value, tuple):
            node[key] = list(value)
    return _or_null(node) if schema.get("nullable") is True else node


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema, and every schema inside it."""
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in _SCHEMA_LIST or key in _SCHEMA_MAP:
                for item in value.values() if key in _SCHEMA_MAP else value:
                    yield from subschemas(item)
            elif key in _ONE_SCHEMA:
                yield from subschemas(value)


def _modernise(node: dict[str, Any]) -> None:
    if isinstance(written := node.get("type"), str | list | tuple):
        names = [_type_name(name) for name in ([written] if isinstance(written, str) else written)]
        node["type"] = names[0] if len(names) == 1 else [name for n, name in enumerate(names) if name not in names[:n]]
        if "any" in names:
            del node["type"]
    if node.get("properties") == []:
        del node["properties"]
    required = node.pop("required", False)
    if isinstance(required, bool | str | list | tuple):
        names = [] if isinstance(required, bool) else [required] if isinstance(required, str) else list(required)
        properties = node["properties"].items() if isinstance(node.get("properties"), Mapping) else ()
        names += [name for name, item in properties if isinstance(item, Mapping) and item.get("required") is True]
        required = [name for n, name in enumerate(names) if name not in names[:n]]
    if required:
        node["required"] = required
    for bound in ("Minimum", "Maximum"):
        if isinstance(node.get(f"exclusive{bound}"), bool) and node.pop(f"exclusive{bound}") and bound.lower() in node:
            node[f"exclusive{bound}"] = node.pop(bound.lower())
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)


def _type_name(name: Any) -> Any:
    if not isinstance(name, str):
        return "null" if name is None else name
    plain = name.partition("[")[0].partition(",")[0].strip().lower()
    return _TYPES.get(plain, plain or "any")


def _or_null(node: dict[str, Any]) -> dict[str, Any]:
    if any(key in node for key in ("$ref", "const", *_SCHEMA_LIST)):
        kept: dict[str, Any] = {key: node.pop(key) for key in ("$defs", "definitions") if key in node}
        return {**kept, "anyOf": [node, {"type": "null"}]}
    if "type" in node:
        names = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = names if "null" in names else [*names, "null"]
    if isinstance(node.get("enum"), list):
        node["enum"] = [*node["enum"], None]
    return node
