"""jsonschema, kept from fetching, hanging and raising. It is imported only for what `validation.py` cannot decide.

The keywords that could hang, raise or decide wrongly are replaced, and every step is counted against a budget.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from referencing import Registry

from ..grammars.builder import excerpt
from .patterns import compile_pattern
from .plain import Budget, has_type, is_plainly_sound, plainly_fits, problem_at
from .shapes import LinkedSchema, Shapes, children

# What the keywords share while one value is validated: the budget, and the results so far.

CURRENT_MEMO: ContextVar[Memo] = ContextVar("current_memo")
"""jsonschema has no way to hand state to a keyword."""


class Memo:
    def __init__(self, targets: dict[str, Any], budget: Budget) -> None:
        self.targets = targets
        self.budget = budget
        self._results: dict[tuple[int, int], ValidationError | None] = {}

    def matches(self, pattern: str, text: str) -> bool:
        return self.budget.search(partial(compile_pattern(pattern).is_found_in, text))

    def first_error(self, validator: Any, instance: Any, schema: Any) -> ValidationError | None:
        """Remembered, or each branch of a recursive union would check all that lies below it again."""
        key = (id(schema), id(instance))  # both outlive the memo, so no id is used twice
        if key not in self._results:
            if plainly_fits(instance, schema, self.budget):
                return None
            self._results[key] = next(validator.descend(instance, schema), None)
        error = self._results[key]
        if error is None:
            return None
        # A copy, since jsonschema extends an error's path on its way up.
        return ValidationError(error.message, path=error.path, instance=error.instance)

    def fits(self, validator: Any, instance: Any, schema: Any) -> bool:
        return self.first_error(validator, instance, schema) is None


# `anyOf` and `oneOf`, which report the error of the branch that the model most likely meant.


def any_of(validator: Any, branches: list[Any], instance: Any, schema: Any) -> Iterator[ValidationError]:
    memo = CURRENT_MEMO.get()
    errors = []
    for branch in _candidates(memo, branches, instance):
        error = memo.first_error(validator, instance, branch)
        if error is None:
            return
        errors.append(error)
    yield _most_telling(errors, instance)


def one_of(validator: Any, branches: list[Any], instance: Any, schema: Any) -> Iterator[ValidationError]:
    memo = CURRENT_MEMO.get()
    errors = []
    fitting = 0
    for branch in _candidates(memo, branches, instance):
        error = memo.first_error(validator, instance, branch)
        if error is None:
            fitting += 1
        else:
            errors.append(error)
    if fitting == 0:
        yield _most_telling(errors, instance)
    elif fitting > 1:
        yield ValidationError(f"{instance!r} is valid under {fitting} of the given schemas, and must be under only one")


def _candidates(memo: Memo, branches: list[Any], instance: Any) -> Iterator[Any]:
    return (branch for branch in branches if not _is_ruled_out(memo, branch, instance))


def _is_ruled_out(memo: Memo, branch: Any, instance: Any) -> bool:
    """By its type, or by a tag such as `"op": {"const": "and"}`."""
    if isinstance(branch, bool):
        return not branch
    if "type" in branch and not has_type(instance, branch["type"]):
        return True
    if isinstance(instance, dict):
        for key, member in branch.get("properties", {}).items():
            tag = _tag_of(member)
            if tag is not None and instance.get(key, tag) != tag:
                return True
    return "$ref" in branch and _is_ruled_out(memo, memo.targets[branch["$ref"]], instance)


def _tag_of(schema: Any) -> str | None:
    """The one string that the schema allows."""
    if isinstance(schema, bool):
        return None
    allowed = schema.get("enum", [schema.get("const")])
    if len(allowed) == 1 and isinstance(allowed[0], str):
        return allowed[0]
    return None


def _most_telling(errors: list[ValidationError], instance: Any) -> ValidationError:
    """The error that lies deepest, unless the branches disagree there."""
    depth = max((len(error.path) for error in errors), default=0)
    deepest = [error for error in errors if len(error.path) == depth]
    if len({error.message for error in deepest}) == 1:
        return deepest[0]
    return ValidationError(f"{instance!r} is not valid under any of the given schemas")


# `unevaluatedProperties` and `unevaluatedItems`. jsonschema's match patterns with `re`, and have no limit.


def unevaluated_properties(validator: Any, rest: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    memo = CURRENT_MEMO.get()
    applied = _applied_schemas(memo, validator, instance, schema)
    if _covers_the_rest(applied, "additionalProperties", "unevaluatedProperties"):
        return
    declared = {key for node in applied for key in node.get("properties", ())}
    patterns = {pattern for node in applied for pattern in node.get("patternProperties", ())}
    yield from other_properties(validator, rest, instance, dict.fromkeys(sorted(declared)), patterns)


def other_properties(
    validator: Any, rest: Any, instance: dict[str, Any], declared: Collection[str], patterns: Collection[str]
) -> Iterator[ValidationError]:
    """Apply the schema `rest` to each property that is neither declared nor matched by a pattern."""
    memo = CURRENT_MEMO.get()
    for key, value in instance.items():
        if key in declared or any(memo.matches(pattern, key) for pattern in patterns):
            continue
        if rest is False:
            yield ValidationError(f"{excerpt(key)} is not one of the properties {list(declared)}")
        else:
            yield from validator.descend(value, rest, path=key)


def unevaluated_items(validator: Any, rest: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, list):
        return
    memo = CURRENT_MEMO.get()
    applied = _applied_schemas(memo, validator, instance, schema)
    if _covers_the_rest(applied, "items", "unevaluatedItems"):
        return
    prefix_length = max(len(node.get("prefixItems", ())) for node in applied)
    contained = [node["contains"] for node in applied if "contains" in node]
    for index in range(prefix_length, len(instance)):
        item = instance[index]
        if any(memo.fits(validator, item, wanted) for wanted in contained):
            continue
        if rest is False:
            yield ValidationError("no item is allowed here", path=[index])
        else:
            yield from validator.descend(item, rest, path=index)


def _covers_the_rest(applied: list[dict[str, Any]], additional: str, unevaluated: str) -> bool:
    inner = applied[1:]
    return any(additional in node for node in applied) or any(unevaluated in node for node in inner)


def _applied_schemas(memo: Memo, validator: Any, instance: Any, schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The schema, followed by all those that it applies to the same value."""
    applied = [schema]
    seen = {id(schema)}
    for node in applied:
        for part in _applied_parts(memo, validator, instance, node):
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                applied.append(part)
    return applied


def _applied_parts(memo: Memo, validator: Any, instance: Any, schema: dict[str, Any]) -> Iterator[Any]:
    """A part that must fit is not checked here: if it does not, its own keyword reports that."""
    yield from schema.get("allOf", ())
    if "$ref" in schema:
        yield memo.targets[schema["$ref"]]
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if memo.fits(validator, instance, branch):
            yield branch
    if "if" in schema:
        if memo.fits(validator, instance, schema["if"]):
            yield schema["if"]
            yield schema.get("then")
        else:
            yield schema.get("else")
    if isinstance(instance, dict):
        for key, dependent in schema.get("dependentSchemas", {}).items():
            if key in instance:
                yield dependent


# The other keywords, and the validator

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]

_STEPS_OF_A_KEYWORD = 4
"""One that jsonschema applies costs about as much as that many plain values."""


def _reference(validator: Any, name: str, instance: Any, schema: Any) -> Errors:
    memo = CURRENT_MEMO.get()
    error = memo.first_error(validator, instance, memo.targets[name])
    if error is not None:
        yield error


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, str) and not CURRENT_MEMO.get().matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern}")


def _properties(validator: Any, properties: dict[str, Any], instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, dict):
        return
    budget = CURRENT_MEMO.get().budget
    for key, value in instance.items():
        if key in properties and not plainly_fits(value, properties[key], budget):
            yield from _descend(validator, value, properties[key], key)


def _pattern_properties(validator: Any, patterns: dict[str, Any], instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, dict):
        return
    memo = CURRENT_MEMO.get()
    for key, value in instance.items():
        for pattern, subschema in patterns.items():
            if memo.matches(pattern, key):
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
    memo = CURRENT_MEMO.get()
    seen = set()
    for item in json.loads(json.dumps(instance), parse_float=_whole_if_possible):
        memo.budget.spend()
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
        CURRENT_MEMO.get().budget.spend(_STEPS_OF_A_KEYWORD)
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


# The way in

_MAX_QUOTE = 40


class Check:
    """Checks many values against parts of one tool's schema, within one budget."""

    def __init__(self, schema: LinkedSchema, shapes: Shapes, memo: Memo) -> None:
        self.root = schema.root
        self.targets = schema.targets
        self.shapes = shapes
        self._validator = BoundedValidator(schema.root, registry=Registry())
        self._memo = memo
        self._seen: list[Any] = []
        """The memo has its results by id, so each value must outlive it."""

    def problems(self, arguments: Any) -> Iterator[str]:
        return map(_describe, self._validator.iter_errors(arguments))

    def fits(self, value: Any, schema: Any) -> bool:
        self._memo.budget.spend()
        self._seen.append(value)
        return self._memo.fits(self._validator, value, schema)

    def schema_of_member(self, place: str | int, schema: dict[str, Any]) -> Any:
        """What the schema itself asks of a property, or of the item at an index."""
        if isinstance(place, int):
            prefix = schema.get("prefixItems", ())
            return prefix[place] if place < len(prefix) else schema.get("items", True)
        if place in schema.get("properties", ()):
            return schema["properties"][place]
        patterns = schema.get("patternProperties", {}).items()
        matching = (member for pattern, member in patterns if self._memo.matches(pattern, place))
        return next(matching, schema.get("additionalProperties", True))


@contextmanager
def checking(schema: LinkedSchema, shapes: Shapes, budget: Budget) -> Iterator[Check]:
    memo = Memo(schema.targets, budget)
    token = CURRENT_MEMO.set(memo)
    try:
        yield Check(schema, shapes, memo)
    finally:
        CURRENT_MEMO.reset(token)


def _describe(error: ValidationError) -> str:
    text = error.message
    quoted = repr(error.instance)
    if len(quoted) > _MAX_QUOTE:
        text = text.replace(quoted, f"{quoted[:_MAX_QUOTE]}…")
    return problem_at(error.path, text)


# Refuse a schema that cannot be used when the tool is offered, so that no call can raise later.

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
    if is_plainly_sound(schema):
        return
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
