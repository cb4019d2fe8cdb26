"""Reading a schema: in one dialect, and for which types it allows where."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..exact_json import Digits

# Schemas as servers accept them, rewritten as the one dialect that is validated: JSON Schema 2020-12.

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


# Which types a schema allows where, seen through `$ref`, `allOf`, `anyOf` and `oneOf`. Each schema has one `Shape`,
# which works out each answer once. So a recursive union costs the same at every depth.

EVERY_TYPE = frozenset(("string", "integer", "number", "boolean", "null", "array", "object"))
TYPE_OF = {
    str: "string",
    int: "integer",
    float: "number",
    Digits: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}

_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames")

_Slot = str | int | None
"""A declared key, an index, or `None` for any other key."""


class Shape:
    def __init__(self, schema: dict[str, Any], shapes: Shapes) -> None:
        self.schema = schema
        self._shapes: Shapes = weakref.proxy(shapes)  # in a cycle, a large schema would outlive its tool for long
        self._members: dict[_Slot, Shape] = {}
        self._member_schemas: dict[_Slot, Any] = {}

    @cached_property
    def types(self) -> frozenset[str]:
        types = EVERY_TYPE
        for part in self._parts:
            types &= part.types
        for union in self._unions:
            types &= {name for branch in union for name in branch.types}
        if "type" in self.schema:
            types &= _named_types(self.schema["type"])
        if "enum" in self.schema or "const" in self.schema:
            types &= {TYPE_OF[type(value)] for value in self._listed}
        return types

    @cached_property
    def properties(self) -> frozenset[str]:
        own = frozenset(self.schema.get("properties", ()))
        return own.union(*(other.properties for other in self._others))

    @cached_property
    def keys(self) -> frozenset[str]:
        """The properties, and the keys that are named only in a condition or as required."""
        named = self.properties.union(self.schema.get("required", ()))
        for keyword in ("dependentRequired", "dependentSchemas"):
            named = named.union(self.schema.get(keyword, ()))
        named = named.union(*self.schema.get("dependentRequired", {}).values())
        return named.union(*(other.keys for other in [*self._others, *self._conditionals]))

    @cached_property
    def takes_other_keys(self) -> bool:
        """Whether it allows more keys in so many words, or says nothing of keys. `"properties": {}` lists none."""
        stated = self._rules_for_other_keys
        return True in stated or not (stated or self._lists_properties)

    @cached_property
    def required(self) -> frozenset[str]:
        """The keys that an object must have, whichever branch of a union it is meant for."""
        required = frozenset(self.schema.get("required", ()))
        for part in self._parts:
            required |= part.required
        for union in self._unions:
            readings = [branch.required for branch in union if "object" in branch.types]
            if readings:
                required |= frozenset.intersection(*readings)
        return required

    @cached_property
    def words(self) -> frozenset[str]:
        """The strings that the schema lists by name."""
        own = frozenset(value for value in self._listed if isinstance(value, str))
        return own.union(*(other.words for other in self._others))

    def member(self, key: str | int) -> Shape:
        """The shape of a property, or of the item at an index. A branch that says nothing of it is left out."""
        # Only what the schema names is remembered, so a model's keys cannot grow the cache.
        slot: _Slot = None
        if isinstance(key, int):
            slot = min(key, self._prefix_length)
        elif key in self.properties:
            slot = key
        if slot not in self._members:
            self._members[slot] = self._shapes.of(self._member_schema(slot))
        return self._members[slot]

    @cached_property
    def _parts(self) -> list[Shape]:
        """The other schemas that a value must also fit."""
        parts = [self._shapes.of(part) for part in self.schema.get("allOf", ())]
        if "$ref" in self.schema:
            parts.append(self._shapes.of_target(self.schema["$ref"]))
        return parts

    @cached_property
    def _unions(self) -> list[list[Shape]]:
        unions = [self.schema[key] for key in ("anyOf", "oneOf") if key in self.schema]
        return [[self._shapes.of(branch) for branch in union] for union in unions]

    @property
    def _others(self) -> list[Shape]:
        return self._parts + [branch for union in self._unions for branch in union]

    @property
    def _conditionals(self) -> list[Shape]:
        schemas = [self.schema[key] for key in ("if", "then", "else") if key in self.schema]
        return [self._shapes.of(schema) for schema in [*schemas, *self.schema.get("dependentSchemas", {}).values()]]

    @cached_property
    def _lists_properties(self) -> bool:
        return "properties" in self.schema or any(other._lists_properties for other in self._others)

    @cached_property
    def _rules_for_other_keys(self) -> frozenset[bool]:
        """For each keyword that speaks of undeclared keys, whether it allows any."""
        own = frozenset(self.schema[keyword] is not False for keyword in _OTHER_KEYS if keyword in self.schema)
        return own.union(*(other._rules_for_other_keys for other in [*self._others, *self._conditionals]))

    @property
    def _listed(self) -> list[Any]:
        if "const" in self.schema:
            return [self.schema["const"]]
        return list(self.schema.get("enum", ()))

    @cached_property
    def _prefix_length(self) -> int:
        own = len(self.schema.get("prefixItems", ()))
        return max([own, *(other._prefix_length for other in self._others)])

    def _member_schema(self, slot: _Slot) -> Any:
        """A schema for the member, or `None` where this one says nothing of it."""
        if slot not in self._member_schemas:
            schemas = [self._own_member_schema(slot)]
            schemas += [part._member_schema(slot) for part in self._parts]
            for union in self._unions:
                schemas.append(self._shapes.combine("anyOf", [branch._member_schema(slot) for branch in union]))
            self._member_schemas[slot] = self._shapes.combine("allOf", schemas)
        return self._member_schemas[slot]

    def _own_member_schema(self, slot: _Slot) -> Any:
        if isinstance(slot, int):
            prefix = self.schema.get("prefixItems", ())
            return prefix[slot] if slot < len(prefix) else self.schema.get("items")
        if slot in self.schema.get("properties", ()):
            return self.schema["properties"][slot]
        others = [*self.schema.get("patternProperties", {}).values(), self.schema.get("additionalProperties")]
        return self._shapes.combine("anyOf", others)


class Shapes:
    """The shapes of one tool. `setdefault` makes threads that race agree on one of each."""

    def __init__(self, targets: dict[str, Any]) -> None:
        self._targets = targets
        self._shapes: dict[int, Shape] = {}
        self._combinations: dict[tuple[str, frozenset[int]], dict[str, Any]] = {}

    def of(self, schema: Any) -> Shape:
        if schema is False:
            return _IMPOSSIBLE
        if not isinstance(schema, dict):
            return UNKNOWN
        return self._shapes.setdefault(id(schema), Shape(schema, self))

    def of_target(self, name: str) -> Shape:
        return self.of(self._targets[name])

    def combine(self, keyword: str, schemas: list[Any]) -> Any:
        """The same schemas always give the same object, so that recursion comes back to a shape that is known."""
        stated: dict[int, Any] = {}
        for schema in schemas:
            if isinstance(schema, dict):
                operands = schema[keyword] if schema.keys() == {keyword} else [schema]
                stated.update((id(operand), operand) for operand in operands)
        if len(stated) <= 1:
            return next(iter(stated.values()), None)
        return self._combinations.setdefault((keyword, frozenset(stated)), {keyword: list(stated.values())})


def _named_types(written: str | list[str]) -> set[str]:
    names = {written} if isinstance(written, str) else set(written)
    if "number" in names:
        names.add("integer")
    return names


_NO_TARGETS = Shapes({})
UNKNOWN = Shape({}, _NO_TARGETS)
_IMPOSSIBLE = Shape({"enum": []}, _NO_TARGETS)
