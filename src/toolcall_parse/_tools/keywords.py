"""jsonschema's validator, with the keywords replaced that could hang, raise or decide wrongly."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from .._grammars.notes import excerpt
from .plain import has_type, plainly_fits
from .run import CURRENT_RUN
from .unevaluated import other_properties, unevaluated_items, unevaluated_properties
from .unions import any_of, one_of

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]

_STEPS_OF_A_KEYWORD = 4
"""One that jsonschema applies costs about as much as that many plain values."""


def _reference(validator: Any, name: str, instance: Any, schema: Any) -> Errors:
    run = CURRENT_RUN.get()
    error = run.first_error(validator, instance, run.targets[name])
    if error is not None:
        yield error


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, str) and not CURRENT_RUN.get().matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern}")


def _properties(validator: Any, properties: dict[str, Any], instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, dict):
        return
    budget = CURRENT_RUN.get().budget
    for key, value in instance.items():
        if key in properties and not plainly_fits(value, properties[key], budget):
            yield from _descend(validator, value, properties[key], key)


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, dict):
        return
    run = CURRENT_RUN.get()
    for key, value in instance.items():
        for pattern, subschema in patterns.items():
            if run.matches(pattern, key):
                yield from _descend(validator, value, subschema, key)


def _additional_properties(validator: Any, allowed: Any, instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, dict):
        return
    declared = schema.get("properties", ())
    patterns = schema.get("patternProperties", ())
    yield from other_properties(validator, allowed, instance, declared, patterns)


def _descend(validator: Any, value: Any, schema: Any, key: str) -> Errors:
    """jsonschema's error for the schema `false` does not say which key it is about."""
    if schema is False:
        return iter([ValidationError(f"{excerpt(key)} is not allowed")])
    errors: Errors = validator.descend(value, schema, path=key)
    return errors


def _multiple_of(validator: Any, divisor: float, instance: Any, schema: Any) -> Errors:
    """In decimal, as written: 19.99 is a multiple of 0.01."""
    if has_type(instance, "number") and Fraction(str(instance)) % Fraction(str(divisor)):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _unique_items(validator: Any, unique: bool, instance: Any, schema: Any) -> Errors:
    """By hashing, since jsonschema compares every pair of objects."""
    if not unique or not isinstance(instance, list):
        return
    run = CURRENT_RUN.get()
    seen = set()
    for item in json.loads(json.dumps(instance), parse_float=_whole_if_possible):
        run.budget.spend()
        text = json.dumps(item, sort_keys=True)
        if text in seen:
            yield ValidationError(f"{instance!r} has repeated items")
            return
        seen.add(text)


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _counted(keyword: Keyword) -> Keyword:
    def apply(validator: Any, value: Any, instance: Any, schema: Any) -> Errors:
        CURRENT_RUN.get().budget.spend(_STEPS_OF_A_KEYWORD)
        return keyword(validator, value, instance, schema)

    return apply


class _TypeChecker:
    """jsonschema's own looks types up in Rust, where reaching Python's recursion limit is a panic."""

    is_type = staticmethod(has_type)


_KEYWORDS: dict[str, Any] = {
    **Draft202012Validator.VALIDATORS,
    "$ref": _reference,
    "anyOf": any_of,
    "oneOf": one_of,
    "pattern": _pattern,
    "properties": _properties,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": unevaluated_properties,
    "unevaluatedItems": unevaluated_items,
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
}

BoundedValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {name: _counted(keyword) for name, keyword in _KEYWORDS.items()},
    type_checker=_TypeChecker(),
)
