"""Draw docs/explain.svg from the real output of `--explain`."""

from __future__ import annotations

import json
import re
from html import escape
from pathlib import Path

from toolcall_parse import extract
from toolcall_parse._cli.explain import explain

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "explain.svg"
REPLY = """I'll check both.
<tool_call>{"name": "get_weather", "arguments": {'city': 'Oslo',}</tool_call>
<function=set_timer><parameter=seconds>90</parameter></function>
<tool_call>{"name": "run_python", "arguments": {"code": "shutil.rmtree('/tmp/cache"""
COLOURS = {"0": "#e6edf3", "2": "#9198a1", "31": "#ff7b72", "32": "#7ee787"}
LINE_HEIGHT = 19


def page() -> str:
    tools = json.loads((ROOT / "tests" / "recordings" / "tools.json").read_bytes())
    output = explain(REPLY, extract(REPLY, tools), colour=True)
    lines = f"$ toolcall-parse extract reply.txt --tools tools.json --explain\n{output}".split("\n")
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
    PAGE.write_text(page(), encoding="utf-8")
