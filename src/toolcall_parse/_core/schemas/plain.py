"""What validation can decide without jsonschema, and how much work it may take."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

from ..grammars.builder import excerpt
from .shapes import EVERY_TYPE, TYPE_OF

# How much work one call's validation may take. It is counted, so a busy machine gives the same verdict.

MAX_STEPS = 2_000_000
MAX_PATTERN_SECONDS = 1


class OverBudgetError(Exception):
    """Its message names the limit."""


class Budget:
    _steps = 0
    _pattern_seconds = 0.0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise OverBudgetError(f"checking them takes more than the limit of {MAX_STEPS:,} steps")

    def search(self, is_found_within: Callable[[float], bool]) -> bool:
        """Run a pattern's search. `regex` counts no steps, so the CPU time of this thread stands in for them.

        Its own timeout also counts what other threads do. So a search that times out is tried again, with more slack.
        """
        slack = 1
        while self._pattern_seconds < MAX_PATTERN_SECONDS:
            start = time.thread_time()
            try:
                return is_found_within((MAX_PATTERN_SECONDS - self._pattern_seconds) * slack)
            except TimeoutError:
                slack *= 2
            finally:
                self._pattern_seconds += time.thread_time() - start
        raise OverBudgetError(f"matching their patterns takes more than the limit of {MAX_PATTERN_SECONDS} s of CPU")


# A shortcut past jsonschema, which builds a validator for each value, for schemas that ask only for types and keys.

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


# The same for the schema itself, which jsonschema takes a millisecond to check.


def is_plainly_sound(schema: Any) -> bool:
    """For one that has been standardised. `True` is final."""
    if not isinstance(schema, dict):
        return isinstance(schema, bool)
    return all(keyword in _IS_SOUND and _IS_SOUND[keyword](value) for keyword, value in schema.items())


def _is_list_of(is_item: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda items: isinstance(items, list) and bool(items) and all(map(is_item, items))


def _is_type_name(name: Any) -> bool:
    return isinstance(name, str) and name in EVERY_TYPE


_IS_SOUND: dict[str, Callable[[Any], bool]] = {
    "type": lambda names: _is_type_name(names) or _is_list_of(_is_type_name)(names),
    "enum": lambda values: isinstance(values, list),
    "const": lambda value: True,
    "$ref": lambda name: isinstance(name, str),
    "required": _is_list_of(lambda key: isinstance(key, str)),
    "properties": lambda members: isinstance(members, dict) and all(map(is_plainly_sound, members.values())),
    **dict.fromkeys(("items", "additionalProperties"), is_plainly_sound),
    **dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), _is_list_of(is_plainly_sound)),
    **dict.fromkeys(("minimum", "maximum"), lambda bound: type(bound) in (int, float)),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems"), lambda count: type(count) is int and count >= 0
    ),
}

_MAX_MESSAGE = 200
MAX_PROBLEMS = 10


def problem_at(path: Iterable[str | int], text: str) -> str:
    where = ".".join(map(str, path))
    if where:
        text = f"{excerpt(where)}: {text}"
    return text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]}…"
