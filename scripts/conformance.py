"""Run canitoolcall's fixtures, with no format hint, whole and streamed, through its own checks."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from canitoolcall.checks import run_checks
from canitoolcall.fixtures import load_families, load_fixtures
from canitoolcall.results import Observation, ParsedToolCall, ParseResult, Status

from toolcall_parse import Extraction, StreamParser, extract

DIFFERENT_BY_DESIGN = {
    # The suite expects an argument for a tool that lists no parameters. We reject that call.
    "kimi/k3-vllm-call-thinking-disabled": [],
    # The suite expects no call in these. We keep one, since its arguments are whole.
    "deepseek/vllm-v3-malformed-missing-brace": [("get_weather", {"city": "Tokyo"})],
    "deepseek/vllm-v3-malformed-missing-call-tokens": [("get_weather", {"city": "Tokyo"})],
    "llama/l4-truncated-missing-close-bracket": [("get_weather", {"city": "San Francisco"})],
}


def results(fixture: Any, family: Any) -> Iterator[tuple[str, Extraction]]:
    prompt = fixture.generation_prompt
    if prompt is None and (reference := family.reference_for(fixture.reference_model)):
        prompt = reference.default_generation_prompt
    in_reasoning = (prompt or "").rstrip().endswith(("<think>", "think<|sep|>")) or None
    text, tools = fixture.raw_output, [dict(tool) for tool in fixture.tools]
    finish_reason = "length" if fixture.truncated else "stop"
    yield "whole", extract(text, tools, finish_reason=finish_reason, in_reasoning=in_reasoning)
    for size in (1, 3, 16):
        parser = StreamParser(tools, in_reasoning=in_reasoning)
        for start in range(0, len(text), size):
            parser.feed(text[start : start + size])
        parser.close(finish_reason)
        yield f"chunks of {size}", parser.result


def observed(result: Extraction) -> ParseResult:
    calls = tuple(ParsedToolCall(call.function.name, call.function.arguments) for call in result.tool_calls)
    return ParseResult(result.content, result.reasoning, calls)


def judge(fixture: Any, family: Any) -> str:
    runs = dict(results(fixture, family))
    expected = DIFFERENT_BY_DESIGN.get(fixture.id)
    if expected is not None:
        found = [[(c.function.name, json.loads(c.function.arguments)) for c in run.tool_calls] for run in runs.values()]
        return "different by design" if all(calls == expected for calls in found) else "failed"
    streams = {label: observed(result) for label, result in runs.items()}
    rows = run_checks(fixture, family, Observation(nonstream=streams.pop("whole"), streams=streams))
    statuses = {row.status for row in rows}
    if statuses & {Status.FAIL, Status.ERROR}:
        return "failed"
    return "passed, apart from outer whitespace" if Status.SOFT_PASS in statuses else "passed"


def main() -> int:
    families, tally = load_families(), Counter[str]()
    for fixture in load_fixtures():
        verdict = judge(fixture, families[fixture.family])
        tally[verdict] += 1
        if not verdict.startswith("passed"):
            print(f"{verdict}: {fixture.id}")
    print(f"{tally.total()} fixtures:", "; ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))
    return int(tally["failed"] > 0 or not tally)


if __name__ == "__main__":
    sys.exit(main())
