"""`anyOf` and `oneOf`, which report the error of the branch that the model most likely meant."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jsonschema import ValidationError

from .plain import has_type
from .run import CURRENT_RUN, Run


def any_of(validator: Any, branches: list[Any], instance: Any, schema: Any) -> Iterator[ValidationError]:
    run = CURRENT_RUN.get()
    errors = []
    for branch in _candidates(run, branches, instance):
        error = run.first_error(validator, instance, branch)
        if error is None:
            return
        errors.append(error)
    yield _most_telling(errors, instance)


def one_of(validator: Any, branches: list[Any], instance: Any, schema: Any) -> Iterator[ValidationError]:
    run = CURRENT_RUN.get()
    errors = []
    fitting = 0
    for branch in _candidates(run, branches, instance):
        error = run.first_error(validator, instance, branch)
        if error is None:
            fitting += 1
        else:
            errors.append(error)
    if fitting == 0:
        yield _most_telling(errors, instance)
    elif fitting > 1:
        yield ValidationError(f"{instance!r} is valid under {fitting} of the given schemas, and must be under only one")


def _candidates(run: Run, branches: list[Any], instance: Any) -> Iterator[Any]:
    return (branch for branch in branches if not _is_ruled_out(run, branch, instance))


def _is_ruled_out(run: Run, branch: Any, instance: Any) -> bool:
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
    return "$ref" in branch and _is_ruled_out(run, run.targets[branch["$ref"]], instance)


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
