"""The texts and tools that are measured."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from toolcall_parse.testing import render

_PARAGRAPH = (
    "The tide turns at about four, so the ferry will leave a little later than usual. If you want to be on the "
    "island before dark, take the earlier train and wait in the café by the pier; it's warm, and you can see the "
    "boat come in. Tickets cost 12 pounds (8 for children), and dogs travel free.\n\n"
)
PROSE = (_PARAGRAPH * 7)[:2000].strip()
_CODE = Path(argparse.__file__).read_text(encoding="utf-8")[5000:]


def tool(name: str) -> dict[str, Any]:
    properties = {"path": {"type": "string"}, "content": {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "required": ["path", "content"]}
    return {"type": "function", "function": {"name": name, "description": "Write a file.", "parameters": parameters}}


TOOLS = [tool("write_file"), tool("append_file")]
MANY_TOOLS = [*TOOLS, *(tool(f"tool_{number}") for number in range(198))]


def call(size: int, format: str) -> tuple[str, dict[str, str]]:
    """A call that writes `size` characters of real Python source, and its arguments."""
    arguments = {"path": "src/main.py", "content": (_CODE * (size // len(_CODE) + 1))[:size].strip()}
    return render([("write_file", arguments)], format), arguments


def chunks(text: str) -> list[str]:
    return [text[start : start + 4] for start in range(0, len(text), 4)]
