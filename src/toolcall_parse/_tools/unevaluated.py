"""`unevaluatedProperties` and `unevaluatedItems`. jsonschema's match patterns with `re`, and have no limit."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from jsonschema import ValidationError

from .._grammars.notes import excerpt
from .run import CURRENT_RUN, Run


def unevaluated_properties(validator: Any, rest: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    run = CURRENT_RUN.get()
    applied = _applied_schemas(run, validator, instance, schema)
    if _covers_the_rest(applied, "additionalProperties", "unevaluatedProperties"):
        return
    declared = {key for node in applied for key in node.get("properties", ())}
    patterns = {pattern for node in applied for pattern in node.get("patternProperties", ())}
    yield from other_properties(validator, rest, instance, dict.fromkeys(sorted(declared)), patterns)


def other_properties(
    validator: Any, rest: Any, instance: dict[str, Any], declared: Collection[str], patterns: Collection[str]
) -> Iterator[ValidationError]:
    """Apply the schema `rest` to each property that is neither declared nor matched by a pattern."""
    run = CURRENT_RUN.get()
    for key, value in instance.items():
        if key in declared or any(run.matches(pattern, key) for pattern in patterns):
            continue
        if rest is False:
            yield ValidationError(f"{excerpt(key)} is not one of the properties {list(declared)}")
        else:
            yield from validator.descend(value, rest, path=key)


def unevaluated_items(validator: Any, rest: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, list):
        return
    run = CURRENT_RUN.get()
    applied = _applied_schemas(run, validator, instance, schema)
    if _covers_the_rest(applied, "items", "unevaluatedItems"):
        return
    prefix_length = max(len(node.get("prefixItems", ())) for node in applied)
    contained = [node["contains"] for node in applied if "contains" in node]
    for index in range(prefix_length, len(instance)):
        item = instance[index]
        if any(run.fits(validator, item, wanted) for wanted in contained):
            continue
        if rest is False:
            yield ValidationError("no item is allowed here", path=[index])
        else:
            yield from validator.descend(item, rest, path=index)


def _covers_the_rest(applied: list[dict[str, Any]], additional: str, unevaluated: str) -> bool:
    inner = applied[1:]
    return any(additional in node for node in applied) or any(unevaluated in node for node in inner)


def _applied_schemas(run: Run, validator: Any, instance: Any, schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The schema, followed by all those that it applies to the same value."""
    applied = [schema]
    seen = {id(schema)}
    for node in applied:
        for part in _applied_parts(run, validator, instance, node):
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                applied.append(part)
    return applied


def _applied_parts(run: Run, validator: Any, instance: Any, schema: dict[str, Any]) -> Iterator[Any]:
    """A part that must fit is not checked here: if it does not, its own keyword reports that."""
    yield from schema.get("allOf", ())
    if "$ref" in schema:
        yield run.targets[schema["$ref"]]
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if run.fits(validator, instance, branch):
            yield branch
    if "if" in schema:
        if run.fits(validator, instance, schema["if"]):
            yield schema["if"]
            yield schema.get("then")
        else:
            yield schema.get("else")
    if isinstance(instance, dict):
        for key, dependent in schema.get("dependentSchemas", {}).items():
            if key in instance:
                yield dependent
