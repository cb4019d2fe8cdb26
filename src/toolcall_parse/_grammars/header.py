"""JSON arguments alone, after a header that has named the tool: `[TOOL_CALLS]f[ARGS]{…}`."""

from __future__ import annotations

import json
from dataclasses import dataclass

from .._text.buffer import Reader
from .base import Attempt, Call, Frame, Grammar
from .values import read_arguments


@dataclass(frozen=True)
class Header(Grammar):
    kind = "header and JSON"

    begins: str = r'\{|"\{'

    @property
    def start(self) -> str:
        return f"(?:{self.begins})"

    def read(self, frame: Frame) -> Reader[None]:
        attempt = frame.attempts[-1]
        yield from read_arguments(frame, attempt)
        _unwrap(frame, attempt)

    def render(self, calls: list[Call]) -> str:
        return json.dumps(calls[0].arguments, ensure_ascii=False)


def _unwrap(frame: Frame, attempt: Attempt) -> None:
    """Some models repeat the whole call after the header: `f{"name": "f", "args": {…}}`."""
    members = attempt.arguments or {}
    if len(members) != 2 or members.get("name") != attempt.name:
        return
    declared = frame.parameters(attempt.name)
    for key in ("arguments", "args", "parameters"):
        if isinstance(members.get(key), dict) and declared is not None and key not in declared:
            attempt.arguments, attempt.source = members[key], None
            attempt.repair("wrapped_arguments")
