"""How much work one call's validation may take. It is counted, so a busy machine gives the same verdict."""

from __future__ import annotations

import time
from collections.abc import Callable

MAX_STEPS = 2_000_000
MAX_PATTERN_SECONDS = 1


class OverBudgetError(Exception):
    """Its message names the limit."""


class Budget:
    _steps = 0
    _pattern_seconds = 0.0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise OverBudgetError(f"checking them takes more than the limit of {MAX_STEPS:,} steps")

    def search(self, is_found_within: Callable[[float], bool]) -> bool:
        """Run a pattern's search. `regex` counts no steps, so the CPU time of this thread stands in for them.

        Its own timeout also counts what other threads do. So a search that times out is tried again, for longer.
        """
        timeout = float(MAX_PATTERN_SECONDS)
        while self._pattern_seconds < MAX_PATTERN_SECONDS:
            start = time.thread_time()
            try:
                return is_found_within(timeout)
            except TimeoutError:
                timeout *= 2
            finally:
                self._pattern_seconds += time.thread_time() - start
        raise OverBudgetError(f"matching their patterns takes more than the limit of {MAX_PATTERN_SECONDS} s of CPU")
