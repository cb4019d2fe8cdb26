"""jsonschema, kept from fetching, hanging and raising."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jsonschema import ValidationError
from referencing import Registry

from .._grammars.builder import excerpt
from .bindings import problem_at
from .keywords import CURRENT_MEMO, BoundedValidator, Memo, check_soundness
from .plain import Budget, OverBudgetError, plainly_fits
from .schemas import LinkedSchema
from .shapes import Shapes

_MAX_QUOTE = 40


class Check:
    """Checks many values against parts of one tool's schema, within one budget."""

    def __init__(self, schema: LinkedSchema, shapes: Shapes, validator: Any, run: Memo) -> None:
        self.root = schema.root
        self.targets = schema.targets
        self.shapes = shapes
        self._validator = validator
        self._run = run
        self._seen: list[Any] = []
        """The run remembers its results by id, so each value must outlive it."""

    def fits(self, value: Any, schema: Any) -> bool:
        self._run.budget.spend()
        self._seen.append(value)
        return self._run.fits(self._validator, value, schema)

    def schema_of_member(self, place: str | int, schema: dict[str, Any]) -> Any:
        """What the schema itself asks of a property, or of the item at an index."""
        if isinstance(place, int):
            prefix = schema.get("prefixItems", ())
            return prefix[place] if place < len(prefix) else schema.get("items", True)
        if place in schema.get("properties", ()):
            return schema["properties"][place]
        patterns = schema.get("patternProperties", {}).items()
        matching = (member for pattern, member in patterns if self._run.matches(pattern, place))
        return next(matching, schema.get("additionalProperties", True))


class Validator:
    """Raises `ValueError` for a schema that cannot be used, so that no call can raise later."""

    def __init__(self, schema: LinkedSchema, shapes: Shapes) -> None:
        check_soundness(schema)
        self._schema = schema
        self._shapes = shapes
        self._shape = shapes.of(schema.root)
        self._validator = BoundedValidator(schema.root, registry=Registry())

    def problem(self, arguments: dict[str, Any]) -> str | None:
        """Why the arguments are invalid, in a few words."""
        return self._undeclared_key(arguments) or self._schema_problem(arguments)

    @contextmanager
    def checking(self) -> Iterator[Check]:
        run = Memo(self._schema.targets, Budget())
        token = CURRENT_MEMO.set(run)
        try:
            yield Check(self._schema, self._shapes, self._validator, run)
        finally:
            CURRENT_MEMO.reset(token)

    def _undeclared_key(self, arguments: dict[str, Any]) -> str | None:
        """JSON Schema would let it pass, but a model that invents `dry_run` counts on it."""
        shape = self._shape
        if shape.takes_other_keys or shape.keys.issuperset(arguments):
            return None
        key = next(key for key in arguments if key not in shape.keys)
        return problem_at((), f"{excerpt(key)} is not one of the properties {sorted(shape.keys)}")

    def _schema_problem(self, arguments: dict[str, Any]) -> str | None:
        budget = Budget()
        try:
            if plainly_fits(arguments, self._schema.root, budget):
                return None
            error = self._first_error(arguments, budget)
            return None if error is None else _describe(error)
        except OverBudgetError as error:
            return str(error)
        except RecursionError:
            return "they nest too deeply for the schema to be checked"
        except MemoryError:  # `regex` limits its backtracking stack
            return "they are too long for the schema to be checked"

    def _first_error(self, arguments: dict[str, Any], budget: Budget) -> ValidationError | None:
        token = CURRENT_MEMO.set(Memo(self._schema.targets, budget))
        try:
            return next(self._validator.iter_errors(arguments), None)
        finally:
            CURRENT_MEMO.reset(token)


def _describe(error: ValidationError) -> str:
    text = error.message
    quoted = repr(error.instance)
    if len(quoted) > _MAX_QUOTE:
        text = text.replace(quoted, f"{quoted[:_MAX_QUOTE]}…")
    return problem_at(error.path, text)
