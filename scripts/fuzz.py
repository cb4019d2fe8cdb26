"""A coverage-guided fuzz target: nothing raises, streams equal whole text, and returned calls are valid.

Arguments go to libFuzzer. The corpus and any finding are kept in .build/fuzz.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import atheris

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

with atheris.instrument_imports(include=["toolcall_parse"]):
    from tests.support import TOOLS, parse_both_ways
    from toolcall_parse import extract
    from toolcall_parse._core.formats.selection import FORMATS
    from toolcall_parse.testing import render

CALLS = [
    ("run", {"cmd": "ls -l", "timeout": 5}),
    ("plan-trip", {"stops": ["a"], "home": {"floor": None}}),
    ("ping", {}),
]


def check(data: bytes) -> None:
    """The first byte picks the options and the chunk size; the rest is the reply."""
    if not data:
        return
    options, text = data[0], data[1:].decode(errors="ignore")
    size, tools = 1 + options % 5, None if options & 128 else TOOLS
    finish_reason, in_reasoning = "length" if options & 64 else "stop", (None, None, False, True)[options >> 4 & 3]
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    result = parse_both_ways(text, tools, finish_reason, chunks, in_reasoning=in_reasoning)
    assert all(rejection.raw in text for rejection in result.rejected)
    json.dumps([call.args for call in result.tool_calls], allow_nan=False)
    for call in result.tool_calls:
        assert extract({"tool_calls": [call.model_dump()]}, tools, repair=False).tool_calls == [call]
    if result.tool_calls and not result.rejected:
        assert extract({**result.to_message(), "content": None}, tools).tool_calls == result.tool_calls
    arguments = {"tool_calls": [{"function": {"name": text[:20], "arguments": text[20:]}}]}
    extract(arguments, tools).feedback()


def main() -> None:
    corpus = ROOT / ".build" / "fuzz" / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for format in FORMATS:
        (corpus / format).write_bytes(b"\0" + render(CALLS, format).encode())
    for number, line in enumerate((ROOT / "tests" / "cases" / "field.jsonl").read_bytes().splitlines()):
        (corpus / str(number)).write_bytes(b"\0" + json.loads(line).get("text", "").encode())
    flags = ["-max_len=600", "-timeout=20", f"-artifact_prefix={corpus.parent}/"]
    atheris.Setup([sys.argv[0], *flags, *sys.argv[1:], str(corpus)], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
