"""The case files: real and reported replies, with model-labelled results."""

import json

import pytest

from tests.support import ROOT, calls_of, exact, parse_both_ways
from toolcall_parse import extract

CASES = [
    json.loads(line)
    for path in sorted((ROOT / "tests" / "cases").glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").split("\n")
    if line
]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case):
    expected, options = case["expect"], {"in_reasoning": case.get("in_reasoning") or None}
    if "text" in case:
        result = parse_both_ways(case["text"], case["tools"], case.get("finish_reason"), **options)
    else:
        result = extract(case["message"], case["tools"], finish_reason=case.get("finish_reason"), **options)
    assert exact(calls_of(result)) == exact(expected["calls"])
    assert [rejection.reason for rejection in result.rejected] == expected["rejected"]
    for field in expected.keys() & {"content", "reasoning"}:
        assert getattr(result, field) == expected[field]
