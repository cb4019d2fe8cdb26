"""Whether a call's arguments fit its tool's schema.

Three checks of growing cost each say yes or pass the question on: a table of types, `plain.py`, and jsonschema. That
takes longer to import than all of this package, so it is imported only when it is needed.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from .._grammars.builder import excerpt
from .bindings import MAX_PROBLEMS, problem_at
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
        """Why the arguments are invalid, in a few words for each fault, so that one retry can mend them all."""
        undeclared = self.undeclared_keys(arguments)
        if not undeclared:
            return "; ".join(self.schema_problems(arguments)) or None
        keys = " and ".join(map(excerpt, undeclared[:MAX_PROBLEMS]))
        verb = "is not one of" if len(undeclared) == 1 else "are not among"
        declared = {key: value for key, value in arguments.items() if key in self._shape.keys}
        listed = problem_at((), str(sorted(self._shape.keys)))
        return "; ".join([f"{keys} {verb} the properties {listed}", *self.schema_problems(declared)])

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

    def undeclared_keys(self, arguments: dict[str, Any]) -> list[str]:
        """JSON Schema may let them pass, but a model that invents `dry_run` counts on it."""
        shape = self._shape
        if shape.takes_other_keys or shape.keys.issuperset(arguments):
            return []
        return [key for key in arguments if key not in shape.keys]

    def schema_problems(self, arguments: Any) -> list[str]:
        budget = Budget()
        problems: list[str] = []
        try:
            if not plainly_fits(arguments, self._schema.root, budget):
                with self.checking(budget) as check:
                    for problem in islice(check.problems(arguments), MAX_PROBLEMS):
                        problems.append(problem)
        except OverBudgetError as error:
            return problems or [str(error)]
        except RecursionError:
            return problems or ["they nest too deeply for the schema to be checked"]
        except MemoryError:  # `regex` limits its backtracking stack
            return problems or ["they are too long for the schema to be checked"]
        return problems
