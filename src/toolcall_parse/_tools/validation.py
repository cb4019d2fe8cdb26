"""Whether a call's arguments fit its tool's schema.

Three checks of growing cost each say yes or pass the question on: a table of types, `plain.py`, and jsonschema. That
takes longer to import than all of this package, so it is imported only when it is needed.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._grammars.builder import excerpt
from .bindings import problem_at
from .plain import Budget, OverBudgetError, is_plainly_sound, plainly_fits
from .schemas import LinkedSchema
from .shapes import Shapes

if TYPE_CHECKING:
    from .keywords import Check

_SCALARS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_CONTAINERS = frozenset((dict, list))
_SHORT_LIST = 100
_OF_A_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties"}


class Validator:
    """Raises `ValueError` for a schema that cannot be used, so that no call can raise later."""

    def __init__(self, schema: LinkedSchema, shapes: Shapes) -> None:
        if schema.targets or not is_plainly_sound(schema.root):
            from .keywords import check_soundness

            check_soundness(schema)
        self._schema = schema
        self._shapes = shapes
        self._shape = shapes.of(schema.root)

    def problem(self, arguments: dict[str, Any]) -> str | None:
        """Why the arguments are invalid, in a few words."""
        return self._undeclared_key(arguments) or self.schema_problem(arguments)

    def takes_as_is(self, arguments: dict[str, Any]) -> bool:
        """True only if they are valid, and hold no key but declared ones, so that no rule could change them."""
        types = self._scalar_types
        if types is None:
            return False
        for key, value in arguments.items():
            if type(value) not in types.get(key, ()) and not self._is_valid_and_flat(key, value):
                return False
        return arguments.keys() >= self._shape.required

    def checking(self, budget: Budget) -> AbstractContextManager[Check]:
        from .keywords import checking

        return checking(self._schema, self._shapes, budget)

    @cached_property
    def _scalar_types(self) -> dict[str, tuple[type, ...]] | None:
        """Python's types for each property that asks for nothing but one of them."""
        root = self._schema.root
        if not _OF_A_PLAIN_OBJECT.issuperset(root) or root.get("type", "object") != "object":
            return None
        properties = root.get("properties", {}).items()
        return {
            key: types for key, member in properties for name, types in _SCALARS.items() if member == {"type": name}
        }

    def _is_valid_and_flat(self, key: str, value: Any) -> bool:
        """As an enum's member is, or a short list of strings."""
        items = value if isinstance(value, list) else [value]
        is_flat = len(items) < _SHORT_LIST and _CONTAINERS.isdisjoint(map(type, items))
        return is_flat and plainly_fits(value, self._schema.root.get("properties", {}).get(key, False), Budget())

    def _undeclared_key(self, arguments: dict[str, Any]) -> str | None:
        """JSON Schema would let it pass, but a model that invents `dry_run` counts on it."""
        shape = self._shape
        if shape.takes_other_keys or shape.keys.issuperset(arguments):
            return None
        key = next(key for key in arguments if key not in shape.keys)
        return problem_at((), f"{excerpt(key)} is not one of the properties {sorted(shape.keys)}")

    def schema_problem(self, arguments: Any) -> str | None:
        budget = Budget()
        try:
            if plainly_fits(arguments, self._schema.root, budget):
                return None
            with self.checking(budget) as check:
                return check.problem(arguments)
        except OverBudgetError as error:
            return str(error)
        except RecursionError:
            return "they nest too deeply for the schema to be checked"
        except MemoryError:  # `regex` limits its backtracking stack
            return "they are too long for the schema to be checked"
