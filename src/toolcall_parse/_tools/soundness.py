"""Refuse a schema that cannot be used when the tool is offered, so that no call can raise later."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError

from .linking import LinkedSchema
from .patterns import compile_pattern
from .schemas import children

_MAX_MESSAGE = 200
_APPLY_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")


def check_soundness(schema: LinkedSchema) -> None:
    _check_syntax(schema.root, "")
    for name, target in schema.targets.items():
        _check_syntax(target, f" in {name!r}")

    # A loop of references that apply to one and the same value never ends.
    graph = {name: list(_references_in_place(target)) for name, target in schema.targets.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        loop = error.args[1]
        raise ValueError(f"the reference {loop[0]!r} leads only to itself") from None


def _check_syntax(schema: Any, place: str) -> None:
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))  # its patterns are not Python's
    except SchemaError as error:
        raise ValueError(f"{error.message[:_MAX_MESSAGE]} at {error.json_path}{place}") from None
    if isinstance(schema, dict):
        _check_patterns(schema)


def _check_patterns(schema: dict[str, Any]) -> None:
    for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
        try:
            compile_pattern(pattern)
        except regex.error as error:
            reason = str(error).partition(" at position")[0]  # a position in the translation would mislead
            raise ValueError(f"the pattern {pattern[:_MAX_MESSAGE]!r} is invalid: {reason}") from None
    for child in children(schema):
        _check_patterns(child)


def _references_in_place(schema: Any) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield schema["$ref"]
    in_place = {key: value for key, value in schema.items() if key in _APPLY_IN_PLACE}
    for child in children(in_place):
        yield from _references_in_place(child)
