"""A shortcut past jsonschema, which builds a validator for each value, for schemas that ask only for types and keys."""

from __future__ import annotations

from typing import Any

from .budget import Budget
from .shapes import TYPE_OF

_PLAIN_KEYWORDS = frozenset(("type", "enum", "anyOf", "items", "properties", "required", "additionalProperties"))
_ONLY_THE_TYPE = {python_type: {"type": name} for python_type, name in TYPE_OF.items()}
_NO_PROPERTIES: dict[str, Any] = {}


def plainly_fits(value: Any, schema: Any, budget: Budget) -> bool:
    """`True` is final. `False` only means that jsonschema has to decide."""
    if schema is True or schema is False:
        return schema
    if not _PLAIN_KEYWORDS.issuperset(schema):
        return False
    budget.spend()

    kind = TYPE_OF.get(type(value))
    wanted = schema.get("type", kind)
    if wanted != kind and not has_type(value, wanted):
        return False
    if "enum" in schema:
        is_listed = kind == "string" and value in schema["enum"]  # only strings, since Python finds `True` in `[1]`
        if not is_listed:
            return False
    if "anyOf" in schema and not _any_fits(value, schema["anyOf"], budget):
        return False
    if kind == "object":
        return _members_fit(value, schema, budget)
    if kind == "array" and "items" in schema:
        return _items_fit(value, schema["items"], budget)
    return True


def has_type(value: Any, wanted: str | list[str]) -> bool:
    if isinstance(wanted, list):
        return any(has_type(value, name) for name in wanted)
    kind = TYPE_OF.get(type(value))
    if kind == "integer" and wanted == "number":
        return True
    if kind == "number" and wanted == "integer":
        return bool(value.is_integer())
    return kind == wanted


def _any_fits(value: Any, branches: list[Any], budget: Budget) -> bool:
    return any(plainly_fits(value, branch, budget) for branch in branches)


def _items_fit(items: list[Any], schema: Any, budget: Budget) -> bool:
    return all(plainly_fits(item, schema, budget) for item in items)


def _members_fit(members: dict[str, Any], schema: dict[str, Any], budget: Budget) -> bool:
    for key in schema.get("required", ()):
        if key not in members:
            return False
    properties = schema.get("properties", _NO_PROPERTIES)
    others = schema.get("additionalProperties", True)
    for key, value in members.items():
        member = properties.get(key, others)
        asks_only_for_this_type = member == _ONLY_THE_TYPE.get(type(value))  # the usual case, spared a call
        if not asks_only_for_this_type and not plainly_fits(value, member, budget):
            return False
    return True
