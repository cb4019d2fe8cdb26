"""pydantic, kept from hanging.

It tries every branch of a union in full, so a recursive union takes time exponential in its depth. It cannot be
interrupted either, so its steps are counted first.
"""

from __future__ import annotations

import copy
import json
import re
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from .._reply import Json
from .._text import exact_json
from .shapes import Shape, Shapes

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
        self._decimals = _places_of_decimals(self._adapter)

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
        steps = _Steps(self._schema["$defs"]).of(self._schema, json.loads(text))
        return steps > _MAX_STEPS + _STEPS_FOR_EACH_CHARACTER * len(text)


class _MarksDecimals(GenerateJsonSchema):
    """Their usual schema is that of `float | str`."""

    def decimal_schema(self, schema: Any) -> Json:
        return {"const": _DECIMAL}


def _places_of_decimals(adapter: pydantic.TypeAdapter[Any]) -> Shape | None:
    from .linking import link  # it imports jsonschema

    if "'decimal'" not in repr(adapter.core_schema):
        return None
    linked = link(adapter.json_schema(schema_generator=_MarksDecimals))
    return Shapes(linked.targets).of(linked.root)


def _with_decimals_as_text(value: Any, shape: Shape) -> Any:
    """pydantic reads a JSON number as a float, even where it then makes a `Decimal` of it."""
    if isinstance(value, dict):
        return {key: _with_decimals_as_text(item, shape.member(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_decimals_as_text(item, shape.member(index)) for index, item in enumerate(value)]
    is_only_decimal = shape.words == {_DECIMAL} and "number" not in shape.types
    return repr(value) if isinstance(value, float) and is_only_decimal else value


class _Steps:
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
