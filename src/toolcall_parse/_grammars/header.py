"""JSON arguments alone, after a header that has named the tool: `[TOOL_CALLS]f[ARGS]{…}`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from .._text.buffer import Reader
from .base import Call, CallMarkers, Context, Grammar
from .literals import decode_object
from .sink import WellFormedBody
from .values import read_arguments


@dataclass(frozen=True)
class Header(Grammar):
    kind = "header and JSON"

    begins: str = r'\{|"\{'

    @property
    def start(self) -> str:
        return f"(?:{self.begins})"

    def read(self, context: Context) -> Reader[None]:
        return read_arguments(context, context.calls[-1])

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        text, start = opening.string, opening.start("body")
        arguments, end = decode_object(text, start)
        if arguments is None:
            return None
        return [(opening["name"], arguments, text[start:end], False, start, end)], end

    def render(self, calls: list[Call]) -> str:
        return json.dumps(calls[0].arguments, ensure_ascii=False)
