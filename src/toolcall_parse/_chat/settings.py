"""The caller's options, checked once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, get_args

from .._formats import Formats, select
from .._results import Extraction

Emulate = Literal["auto", "always", "never"]
Json = dict[str, Any]


class Settings:
    def __init__(
        self,
        *,
        retries: int = 0,
        strict: bool = False,
        emulate: Emulate = "auto",
        on_result: Callable[[Extraction], object] | None = None,
        in_reasoning: bool | None = None,
        formats: Formats | None = None,
        repair: bool = True,
        reports_breaks: bool = False,
    ) -> None:
        """`reports_breaks` makes it an error when a stream just stops. The SDK itself would say nothing."""
        if emulate not in get_args(Emulate):
            raise ValueError(f"emulate must be 'auto', 'always' or 'never', not {emulate!r}")
        if not isinstance(retries, int) or retries < 0:
            raise ValueError(f"retries must be 0 or more, not {retries!r}")
        self.retries, self.strict, self.emulate, self._on_result = retries, strict, emulate, on_result
        self.reports_breaks = reports_breaks
        self.parsing: Json = {"in_reasoning": in_reasoning, "formats": select(formats), "repair": repair}

    def report(self, result: Extraction) -> Extraction:
        if self._on_result:
            self._on_result(result)
        return result
