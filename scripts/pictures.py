"""Draw the pictures in the docs from the real output of `extract --explain` and `report`."""

from __future__ import annotations

import contextlib
import io
import json
import re
from html import escape
from pathlib import Path

from toolcall_parse import extract
from toolcall_parse._apps.cli import explain, main

ROOT = Path(__file__).parent.parent
RECORDINGS = ROOT / "tests" / "recordings"
REPLY = """I'll check both.
<tool_call>{"name": "get_weather", "arguments": {'city': 'Oslo',}</tool_call>
<function=set_timer><parameter=seconds>90</parameter></function>
<tool_call>{"name": "run_python", "arguments": {"code": "shutil.rmtree('/tmp/cache"""
COLOURS = {"0": "#e6edf3", "2": "#9198a1", "31": "#ff7b72", "32": "#7ee787"}
LINE_HEIGHT = 19


def pages() -> dict[Path, str]:
    tools = json.loads((RECORDINGS / "tools.json").read_bytes())
    explained = explain(REPLY, extract(REPLY, tools), colour=True)
    with contextlib.redirect_stdout(io.StringIO()) as report:
        main(["report", str(RECORDINGS / "proxy-log.jsonl")])
    return {
        ROOT / "docs" / "explain.svg": picture("extract reply.txt --tools tools.json --explain", explained),
        ROOT / "docs" / "report.svg": picture("report proxy-log.jsonl", report.getvalue().rstrip()),
    }


def picture(command: str, output: str) -> str:
    lines = f"$ toolcall-parse {command}\n{output}".split("\n")
    rows = []
    for number, line in enumerate(lines, 1):
        code = re.match(r"\x1b\[(\d+)m", line)
        text = escape(re.sub(r"\x1b\[\d+m", "", line))
        rows.append(
            f'<text x="16" y="{8 + number * LINE_HEIGHT}" fill="{COLOURS[code[1] if code else "0"]}">{text}</text>'
        )
    size = f'width="860" height="{24 + len(lines) * LINE_HEIGHT}"'
    font = 'font-family="monospace" font-size="13" xml:space="preserve"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} rx="8" fill="#0d1117"/>', *rows, "</svg>\n"])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
