"""What was noticed while reading: the repairs that were made, and the fault that ends a call."""

from __future__ import annotations

from typing import Any, Literal

from .preview import NO_PREVIEW, Preview

MAX_DEPTH = 128

Fault = Literal["truncated", "malformed"]


class Notes:
    repairs: tuple[str, ...] = ()
    fault: Fault | None = None
    problem = ""
    preview: Preview = NO_PREVIEW
    """Is told of each value as it is read."""
    _is_too_deep = False
    _pieces = 0

    def repair(self, name: str) -> None:
        if name not in self.repairs:
            self.repairs += (name,)

    def fail(self, problem: str) -> None:
        """The first fault stands."""
        if not self.fault:
            self.fault = "malformed"
            self.problem = problem

    def fail_too_deep(self) -> None:
        self.fail(f"it nests deeper than the limit of {MAX_DEPTH} levels")
        self._is_too_deep = True

    def cut(self) -> None:
        """The text ran out, which explains any fault seen on the way."""
        if not self._is_too_deep:
            self.fault = "truncated"
            self.problem = "it was cut off before its end"

    def count_piece(self) -> int:
        """One more token or tag was read by itself."""
        self._pieces += 1
        return self._pieces

    def put(self, members: dict[str, Any], key: str, value: Any) -> None:
        if key not in members:
            members[key] = value
        elif repr(members[key]) == repr(value):  # == would take true for 1
            self.repair("duplicate_key")
        else:
            self.fail(f"{excerpt(key)} is given twice with different values")


def excerpt(text: str, limit: int = 40) -> str:
    """Model text, made short and printable for a message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}…")
