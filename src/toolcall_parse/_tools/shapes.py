"""Which types a schema allows where, seen through `$ref`, `allOf`, `anyOf` and `oneOf`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

EVERY_TYPE = frozenset(("string", "integer", "number", "boolean", "null", "array", "object"))
TYPE_OF = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Shape:
    def __init__(self, schema: Any, resolve: Callable[[str], Any]) -> None:
        self._schema, self._resolve = schema, resolve
        self._members: dict[str | int | None, Shape] = {}

    @cached_property
    def types(self) -> frozenset[str]:
        return self._types_of(self._schema)

    @cached_property
    def properties(self) -> frozenset[str]:
        return frozenset(key for node in self._nodes(self._schema) for key in node.get("properties", ()))

    @cached_property
    def words(self) -> frozenset[str]:
        """The strings that the schema lists by name."""
        listed = (value for node in self._nodes(self._schema) for value in (*node.get("enum", ()), node.get("const")))
        return frozenset(value for value in listed if isinstance(value, str))

    def member(self, key: str | int) -> Shape:
        """The shape of a property, or of the item at an index."""
        # Only what the schema names is remembered, so a model's keys cannot grow the cache.
        slot = min(key, self._prefix_length) if isinstance(key, int) else key if key in self.properties else None
        if slot not in self._members:
            self._members[slot] = Shape(self._member_of(self._schema, slot) or True, self._resolve)
        return self._members[slot]

    @cached_property
    def _prefix_length(self) -> int:
        return max((len(node.get("prefixItems", ())) for node in self._nodes(self._schema)), default=0)

    def _parts(self, node: dict[str, Any]) -> list[Any]:
        """The other schemas that a value must also fit."""
        return [*node.get("allOf", ()), *([self._resolve(node["$ref"])] if "$ref" in node else ())]

    def _nodes(self, node: Any) -> Iterator[dict[str, Any]]:
        if isinstance(node, dict):
            yield node
            for other in (*self._parts(node), *node.get("anyOf", ()), *node.get("oneOf", ())):
                yield from self._nodes(other)

    def _types_of(self, node: Any) -> frozenset[str]:
        if not isinstance(node, dict):
            return EVERY_TYPE
        limits = [self._types_of(part) for part in self._parts(node)]
        limits += [frozenset().union(*map(self._types_of, node[key])) for key in ("anyOf", "oneOf") if key in node]
        if "type" in node:
            names = [node["type"]] if isinstance(node["type"], str) else node["type"]
            limits.append(frozenset((*names, "integer") if "number" in names else names))
        if "enum" in node or "const" in node:
            limits.append(frozenset(TYPE_OF.get(type(value), "") for value in node.get("enum") or [node.get("const")]))
        return EVERY_TYPE.intersection(*limits)

    def _member_of(self, node: Any, slot: str | int | None) -> Any:
        """A schema for the member, or `None` where `node` says nothing of it."""
        if not isinstance(node, dict):
            return None
        if isinstance(slot, int):
            prefix = node.get("prefixItems", ())
            own = prefix[slot] if slot < len(prefix) else node.get("items")
        elif slot in node.get("properties", ()):
            own = node["properties"][slot]
        else:
            others = [*node.get("patternProperties", {}).values(), node.get("additionalProperties")]
            own = _combine("anyOf", others)
        parts = [own, *(self._member_of(part, slot) for part in self._parts(node))]
        for key in ("anyOf", "oneOf"):
            parts.append(_combine("anyOf", [self._member_of(branch, slot) for branch in node.get(key, ())]))
        return _combine("allOf", parts)


def _combine(keyword: str, schemas: list[Any]) -> Any:
    stated = [schema for schema in schemas if isinstance(schema, dict)]
    return {keyword: stated} if len(stated) > 1 else stated[0] if stated else None


UNKNOWN = Shape(True, lambda reference: True)
