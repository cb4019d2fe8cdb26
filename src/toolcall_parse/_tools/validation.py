"""jsonschema, kept from fetching, hanging and raising."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from .._grammars.base import excerpt
from .schemas import subschemas
from .shapes import TYPE_OF

PATTERN_SECONDS = 1
_MAX_MESSAGE = 200
_time_left: ContextVar[float] = ContextVar("time_left")
Errors = Iterator[ValidationError]


class Validator:
    """Raises `ValueError` for a schema that cannot be used, so that no call can raise later."""

    def __init__(self, schema: Any) -> None:
        self._resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        try:
            self._check(schema, set())
        except SchemaError as error:
            raise ValueError(f"{error.message[:_MAX_MESSAGE]} at {error.json_path}") from None
        except Unresolvable as error:
            raise ValueError(f"the reference {error.ref!r} is not in it, and is never fetched") from None
        except regex.error as error:
            raise ValueError(f"a pattern is invalid: {error}") from None
        self._validator = _Bounded(schema, registry=Registry())

    def resolve(self, reference: str) -> Any:
        return self._resolver.lookup(reference).contents

    def problem(self, arguments: dict[str, Any]) -> str | None:
        """Why the arguments are invalid, in a few words."""
        _time_left.set(PATTERN_SECONDS)
        try:
            errors = self._validator.iter_errors(arguments)
            first = next(errors, None)
            return _describe(best_match([first])) if first else None
        except TimeoutError:
            return f"checking them against a pattern took longer than the limit of {PATTERN_SECONDS} s"
        except RecursionError:
            return "they nest too deeply for the schema to be checked"

    def _check(self, schema: Any, checked: set[int]) -> None:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))  # its patterns are not Python's
        nodes = list(subschemas(schema))
        checked.update(map(id, nodes))
        for node in nodes:
            for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
                _compile(pattern)
            for target in map(self.resolve, _references(node)):
                if id(target) not in checked:  # it lies outside the usual places, or is no schema at all
                    self._check(target, checked)
        for node in nodes:
            self._check_for_loops(node, ())

    def _check_for_loops(self, node: Any, trail: tuple[str, ...]) -> None:
        """Follow the references that apply to one and the same value: a loop among them never ends."""
        if not isinstance(node, dict):
            return
        for reference in _references(node):
            if reference in trail:
                raise ValueError(f"the reference {reference!r} leads only to itself")
            self._check_for_loops(self.resolve(reference), (*trail, reference))
        for branch in (*node.get("allOf", ()), *node.get("anyOf", ()), *node.get("oneOf", ())):
            self._check_for_loops(branch, trail)


def _references(node: dict[str, Any]) -> list[str]:
    return [node[key] for key in ("$ref", "$dynamicRef") if key in node]


def _describe(error: ValidationError) -> str:
    quoted = repr(error.instance)
    message = error.message.replace(quoted, f"{quoted[:40]}…") if len(quoted) > 40 else error.message
    where = ".".join(map(str, error.absolute_path))
    text = f"{excerpt(where)}: {message}" if where else message
    return text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]}…"


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> regex.Pattern[str]:
    """As ECMAScript reads it: `$` is the very end, and `\\d` is an ASCII digit."""

    def translate(token: regex.Match[str]) -> str:
        if token[0].startswith("["):
            return regex.sub(r"\\.", lambda escape: "0-9" if escape[0] == r"\d" else escape[0], token[0])
        return {"$": r"\Z", r"\d": "[0-9]"}.get(token[0], token[0])

    return regex.compile(regex.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", translate, pattern))


def _matches(pattern: str, text: str) -> bool:
    """All the patterns of one call share the time limit."""
    compiled, left, start = _compile(pattern), _time_left.get(), time.monotonic()
    if left <= 0:
        raise TimeoutError
    found = compiled.search(text, timeout=left)
    _time_left.set(left - (time.monotonic() - start))
    return found is not None


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern}")


def _properties(validator: Any, properties: dict[str, Any], instance: Any, schema: Any) -> Errors:
    """jsonschema makes a new validator for each property, which is most of its cost where only a type is asked for."""
    for key, value in instance.items() if isinstance(instance, dict) else ():
        subschema = properties.get(key, True)
        if subschema is not True and subschema != {"type": TYPE_OF[type(value)]}:
            yield from validator.descend(value, subschema, path=key, schema_path=key)


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, schema: Any) -> Errors:
    for key in instance if isinstance(instance, dict) else ():
        for pattern, subschema in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(instance[key], subschema, path=key)


def _additional_properties(validator: Any, allowed: Any, instance: Any, schema: Any) -> Errors:
    declared, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for key in instance if isinstance(instance, dict) else ():
        if key in declared or any(_matches(pattern, key) for pattern in patterns):
            continue
        if allowed is False:
            yield ValidationError(f"{excerpt(key)} is not one of the properties {list(declared)}")
        else:
            yield from validator.descend(instance[key], allowed, path=key)


def _multiple_of(validator: Any, divisor: float, instance: Any, schema: Any) -> Errors:
    """In decimal, as written: 19.99 is a multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(divisor)):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _unique_items(validator: Any, unique: bool, instance: Any, schema: Any) -> Errors:
    """By hashing, since jsonschema compares every pair of objects."""
    if unique and isinstance(instance, list):
        items = json.loads(json.dumps(instance), parse_float=_whole_if_possible)
        if len({json.dumps(item, sort_keys=True) for item in items}) < len(items):
            yield ValidationError(f"{instance!r} has repeated items")


def _whole_if_possible(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


_Bounded = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "properties": _properties,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
    },
)
