"""Whether a call's arguments fit its tool's schema.

Three checks of growing cost each say yes or pass the question on: a table of types, `plain.py`, and jsonschema. That
takes longer to import than all of this package, so it is imported only when it is needed.
"""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..caches import cached
from ..grammars.builder import excerpt
from ..reply import Json
from .plain import MAX_PROBLEMS, Budget, OverBudgetError, is_plainly_sound, plainly_fits, problem_at
from .shapes import REFERENCES, LinkedSchema, Shapes, standardise

if TYPE_CHECKING:
    from .keywords import Check


UNUSABLE = (ValueError, TypeError, RecursionError)
"""What making a validator raises if its schema cannot be used."""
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

    def __init__(self, written: Any) -> None:
        if not isinstance(written, dict):
            raise ValueError("its parameters are not an object")
        schema = self.schema = _linked(written)
        if schema.targets or not is_plainly_sound(schema.root):
            from .keywords import check_soundness

            check_soundness(schema)
        self._shapes = Shapes(schema.targets)
        self.shape = self._shapes.of(schema.root)

    def problem(self, arguments: dict[str, Any]) -> str | None:
        """Why the arguments are invalid, in a few words for each fault, so that one retry can mend them all."""
        undeclared = self.undeclared_keys(arguments)
        if not undeclared:
            return "; ".join(self.schema_problems(arguments)) or None
        keys = " and ".join(map(excerpt, undeclared[:MAX_PROBLEMS]))
        verb = "is not one of" if len(undeclared) == 1 else "are not among"
        declared = {key: value for key, value in arguments.items() if key in self.shape.keys}
        listed = problem_at((), str(sorted(self.shape.keys)))
        return "; ".join([f"{keys} {verb} the properties {listed}", *self.schema_problems(declared)])

    def takes_as_is(self, arguments: dict[str, Any]) -> bool:
        """True only if they are valid, and hold no key but declared ones, so that no rule could change them."""
        types = self._scalar_types
        if types is None:
            return False
        for key, value in arguments.items():
            if type(value) not in types.get(key, ()) and not self._is_valid_and_flat(key, value):
                return False
        return arguments.keys() >= self.shape.required

    def checking(self, budget: Budget) -> AbstractContextManager[Check]:
        from .keywords import checking

        return checking(self.schema, self._shapes, budget)

    @cached_property
    def _scalar_types(self) -> dict[str, tuple[type, ...]] | None:
        """Python's types for each property that asks for nothing but one of them."""
        root = self.schema.root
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
        return is_flat and plainly_fits(value, self.schema.root.get("properties", {}).get(key, False), Budget())

    def undeclared_keys(self, arguments: dict[str, Any]) -> list[str]:
        """JSON Schema may let them pass, but a model that invents `dry_run` counts on it."""
        shape = self.shape
        if shape.takes_other_keys or shape.keys.issuperset(arguments):
            return []
        return [key for key in arguments if key not in shape.keys]

    def schema_problems(self, arguments: Any) -> list[str]:
        budget = Budget()
        problems: list[str] = []
        try:
            if not plainly_fits(arguments, self.schema.root, budget):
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


def _linked(schema: Json) -> LinkedSchema:
    text = str(schema)
    if not any(keyword in text for keyword in REFERENCES):
        return LinkedSchema(_standardised(schema), {})
    from .references import link  # `referencing` is slow to import

    return link(schema)


def _standardised(schema: Any) -> Any:
    return standardise(schema, _standardised) if isinstance(schema, dict) else schema


def validator_for(schema: Any) -> Validator:
    """Many sets of tools share a schema, so it is looked up by its text."""
    return _from_text(json.dumps(schema))


@cached
def _from_text(schema: str) -> Validator:
    return Validator(json.loads(schema))


def fits(value: Any, schema: Json) -> bool:
    """Whether any value fits a schema. One that we cannot use rules nothing out."""
    try:
        return not validator_for(schema).schema_problems(value)
    except UNUSABLE:
        return True


def usable_part(schema: Any) -> Json:
    """Each keyword that can be used by itself. A parameter that cannot keeps its name, and its type if it has one."""
    if not isinstance(schema, dict):
        return {}
    part = {keyword: value for keyword, value in schema.items() if _is_usable({keyword: value})}
    if isinstance(schema.get("properties"), dict):
        part["properties"] = {key: _usable_member(member) for key, member in schema["properties"].items()}
    has_lost_keywords = part.keys() < schema.keys()
    if has_lost_keywords:  # they may have declared more parameters
        part["additionalProperties"] = True
        part.pop("unevaluatedProperties", None)
    return part if _is_usable(part) else {}


def _usable_member(member: Any) -> Any:
    only_its_type = {"type": member.get("type")} if isinstance(member, dict) else {}
    return next(schema for schema in (member, only_its_type, {}) if _is_usable({"properties": {"key": schema}}))


def _is_usable(schema: Json) -> bool:
    try:
        Validator(schema)
    except UNUSABLE:
        return False
    return True
