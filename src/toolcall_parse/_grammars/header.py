"""JSON arguments alone, after a header that has named the tool: `[TOOL_CALLS]f[ARGS]{…}`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from .._text.buffer import Reader
from .base import Call, CallMarkers, Context, Grammar
from .literals import decode_object
from .sink import Sink, WellFormedBody
from .values import read_arguments


@dataclass(frozen=True)
class Header(Grammar):
    kind = "header and JSON"

    begins: str = r'\{|"\{'

    @property
    def start(self) -> str:
        return f"(?:{self.begins})"

    def read(self, context: Context) -> Reader[None]:
        call = context.calls[-1]
        yield from read_arguments(context, call)
        _unwrap(context, call)

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        text, start = opening.string, opening.start("body")
        arguments, end = decode_object(text, start)
        if arguments is None or "name" in arguments:
            return None
        return [(opening["name"], arguments, text[start:end], False, start, end)], end

    def render(self, calls: list[Call]) -> str:
        return json.dumps(calls[0].arguments, ensure_ascii=False)


def _unwrap(context: Context, call: Sink) -> None:
    """Some models repeat the whole call after the header: `f{"name": "f", "args": {…}}`."""
    members = call.arguments or {}
    if len(members) != 2 or members.get("name") != call.name:
        return
    declared = context.parameters(call.name)
    for key in ("arguments", "args", "parameters"):
        if isinstance(members.get(key), dict) and declared is not None and key not in declared:
            call.arguments = members[key]
            call.source = None
            call.repair("wrapped_arguments")
