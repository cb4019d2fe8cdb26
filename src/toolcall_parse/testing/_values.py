"""Strategies for the values that a schema describes. What they miss, the validator filters out."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from .._formats import FORMATS
from .._formats.channels import END_TOKENS
from .._text.templates import fill
from .._tools.patterns import compile_pattern

_MAX_DEPTH = 4
_PARTS = ("open", "head", "tail", "close", "opener", "closer", "delimiter")
_MARKERS = {
    fill(getattr(holder, part, ""), name="f", key="k", tag="k")
    for format in FORMATS.values()
    for holder in (format, format.body)
    for part in _PARTS
}
_AWKWARD = sorted({*_MARKERS, *END_TOKENS[:4], *"\"'\\\n\t {}[](),:=<>&`", "\r\n", "```", "<think>", "</think>"} - {""})
_LOOKALIKES = ["null", "true", "None", "007", "1.10", "5", "[]", '{"a": 1}']

strings = st.one_of(
    st.text(max_size=20),
    st.sampled_from(_LOOKALIKES),
    st.lists(st.sampled_from(_AWKWARD) | st.text("abc xyz", max_size=5), max_size=6).map("".join),
)
"""Any text, with a taste for what troubles parsers."""


def values(schema: Any, resolve: Callable[[str], Any], depth: int = 0) -> st.SearchStrategy[Any]:
    def inner(subschema: Any, deeper: int = 1) -> st.SearchStrategy[Any]:
        return st.deferred(lambda: values(subschema, resolve, depth + deeper))

    if not isinstance(schema, dict):
        return st.from_regex("[a-z]{2,8}s", fullmatch=True) | st.integers()
    if "$ref" in schema or "allOf" in schema:
        return inner(_merged(schema, resolve), 0)
    if "const" in schema or "enum" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    for key in ("anyOf", "oneOf"):
        if key in schema:
            rest = {name: value for name, value in schema.items() if name != key}
            return st.one_of([inner({"allOf": [rest, branch]}, 0) for branch in schema[key]])
    kind = schema.get("type", "object" if "properties" in schema or not depth else None)
    if isinstance(kind, list):
        return st.one_of([inner({**schema, "type": name}, 0) for name in kind])
    if kind == "object":
        members = {key: inner(item) for key, item in schema.get("properties", {}).items()}
        required = {key: members.pop(key, inner(True)) for key in schema.get("required", ())}
        return st.fixed_dictionaries(required, optional=members if depth < _MAX_DEPTH else {})
    if kind == "array":
        if "prefixItems" in schema:
            return st.tuples(*map(inner, schema["prefixItems"])).map(list)
        least = schema.get("minItems", 0)
        most = min(schema.get("maxItems", least + 3), least + 3 * (depth < _MAX_DEPTH))
        return st.lists(inner(schema.get("items", True)), min_size=least, max_size=most)
    return _scalars(kind, schema) if kind else inner(True)


def _scalars(kind: str, schema: dict[str, Any]) -> st.SearchStrategy[Any]:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if kind == "integer":
        return st.integers(None if low is None else math.ceil(low), None if high is None else math.floor(high))
    if kind == "number":
        return st.floats(low, high, allow_nan=False, allow_infinity=False)
    if kind != "string":
        return st.booleans() if kind == "boolean" else st.none()
    if "pattern" in schema:
        return _matching(schema["pattern"])
    if "minLength" in schema or "maxLength" in schema:
        return st.text(min_size=schema.get("minLength", 0), max_size=schema.get("maxLength"))
    return strings


def _matching(pattern: str) -> st.SearchStrategy[str]:
    """Hypothesis reads patterns with `re`. For one that it cannot read, such as `\\p{L}`, any text is tried."""
    translation = compile_pattern(pattern).translation
    for source, codec in ((pattern, "ascii"), (translation, "ascii"), (translation, "utf-8")):
        with suppress(re.error, InvalidArgument):
            strategy = st.from_regex(source, alphabet=st.characters(codec=codec))
            strategy.validate()
            return strategy
    return st.text(st.characters(categories=("L", "N")), max_size=8) | strings


def _merged(schema: dict[str, Any], resolve: Callable[[str], Any]) -> dict[str, Any]:
    merged = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    for part in [*schema.get("allOf", ()), *([resolve(schema["$ref"])] if "$ref" in schema else ())]:
        for key, value in _merged(part, resolve).items() if isinstance(part, dict) else ():
            if key == "properties":
                value = {**merged.get(key, {}), **value}
            merged[key] = [*merged.get(key, ()), *value] if key == "required" else value
    return merged
