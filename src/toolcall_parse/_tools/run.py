"""What the keywords share while one value is validated: the budget, and the results so far."""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any

from jsonschema import ValidationError

from .budget import Budget
from .patterns import compile_pattern
from .plain import plainly_fits

CURRENT_RUN: ContextVar[Run] = ContextVar("current_run")
"""jsonschema has no way to hand state to a keyword."""


class Run:
    def __init__(self, targets: dict[str, Any], budget: Budget) -> None:
        self.targets = targets
        self.budget = budget
        self._results: dict[tuple[int, int], ValidationError | None] = {}

    def matches(self, pattern: str, text: str) -> bool:
        return self.budget.search(partial(compile_pattern(pattern).is_found_in, text))

    def first_error(self, validator: Any, instance: Any, schema: Any) -> ValidationError | None:
        """Remembered, or each branch of a recursive union would check all that lies below it again."""
        key = (id(schema), id(instance))  # both outlive the run, so no id is used twice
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
