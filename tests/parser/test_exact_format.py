"""`repair=False` takes a call only exactly as its format has it, and each other way to write one is a named repair."""

import pytest

from tests.support import TOOLS, hermes, parse_both_ways
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import render

BODY = '{"name": "run", "arguments": {"cmd": "ls"}}'
OTHER = BODY.replace("ls", "pwd")
CALL = hermes("run", cmd="ls")
QWEN = render([("run", {"cmd": "ls"})], "qwen-xml")
ODD = [
    ("hermes", f"<tool_call>{BODY}", "missing_marker"),
    ("hermes", f"<tool_call>{BODY}</tool_c", "missing_marker"),
    ("hermes", f"<tool_call>{BODY}<|im_end|>", "missing_marker"),
    ("hermes", f"<tool_call>{BODY}<tool_call>{OTHER}</tool_call>", "missing_marker"),
    ("hermes", f"<tool_call>{BODY}\n{OTHER}</tool_call>", "missing_marker"),
    ("hermes", f"{CALL}</tool_call>", "extra_marker"),
    ("hermes", f"<think>Hm.\n{CALL}", "in_reasoning"),
    ("hermes", f"<think>Hm.\n{CALL}</think>", "in_reasoning"),
    ("hermes", f"```xml\n{CALL}\n```", "in_block"),
    ("hermes", f"{CALL}\n<tool_response>a.txt</tool_response>", "invented_result"),
    ("hermes", f"{CALL}\nResult: a.txt", "invented_result"),
    ("hermes", f"{CALL}<|im_end|>\n<|im_start|>user\nThanks.", "invented_result"),
    ("hermes", f"<tool_call>[{BODY}]</tool_call>", "mixed_dialect"),
    ("hermes", f'<tool_call>{{"type": "function", "function": {BODY}}}</tool_call>', "mixed_dialect"),
    ("hermes", f'<tool_call>{{"tool_calls": [{BODY}]}}</tool_call>', "mixed_dialect"),
    ("hermes", '<tool_call>{"name": "ping"}</tool_call>', "missing_arguments"),
    ("hermes", '<tool_call>{"name": "ping", "arguments": null}</tool_call>', "missing_arguments"),
    ("hermes", '<tool_call>{"name": "ping", "why": null, "arguments": {}}</tool_call>', "extra_key"),
    ("hermes", '<tool_call>{"name": "ping", "name": "ping", "arguments": {}}</tool_call>', "duplicate_key"),
    ("qwen-xml", QWEN.replace("<tool_call>", ""), "missing_marker"),
    ("qwen-xml", QWEN.replace("</function>", ""), "missing_marker"),
    ("qwen-xml", '<tool_call><function=run>{"cmd": "ls"}</function></tool_call>', "mixed_dialect"),
    ("mistral-array", f"[TOOL_CALLS] [{BODY}", "missing_marker"),
    ("mistral-array", f"[TOOL_CALLS] [{BODY} {OTHER}]", "missing_comma"),
    ("glm-47", "run<arg_key>cmd</arg_key><arg_value>ls</arg_value></tool_call>", "missing_marker"),
    ("react", 'Action: run\nAction Input: {"cmd": "ls"}\nObservation: a.txt', "invented_result"),
]
EXACT = [
    ("hermes", f"<think>Hm.</think>Let me look.\r\n<tool_call> {BODY} </tool_call><|im_end|>"),
    ("hermes", '<tool_call>{"arguments": {"cmd": "ls"}, "name": "run"}</tool_call>'),
    ("harmony", '<|channel|>commentary to=functions.run<|message|>{"cmd": "ls"}'),
    ("glm-47", "<tool_call>ping</tool_call><|observation|>"),
    ("react", 'Action: run\nAction Input: {"cmd": "ls"}\nObservation:'),
]


@pytest.mark.parametrize("in_reasoning", [None, False])
@pytest.mark.parametrize(("format", "text", "repair"), ODD)
def test_an_oddity_is_a_named_repair(format, text, repair, in_reasoning):
    mended = parse_both_ways(text, formats=[format], in_reasoning=in_reasoning)
    assert ([name for call in mended.tool_calls for name in call.repairs], mended.rejected) == ([repair], [])
    strict = parse_both_ways(text, formats=[format], in_reasoning=in_reasoning, repair=False)
    (rejection,) = strict.rejected
    assert (rejection.reason, repair in rejection.message) == ("malformed", True)
    assert len(strict.tool_calls) == len(mended.tool_calls) - 1


@pytest.mark.parametrize(("format", "text"), EXACT)
def test_what_a_format_allows_needs_none(format, text):
    result = parse_both_ways(text, formats=[format], repair=False)
    assert (len(result.tool_calls), result.rejected) == (1, [])


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_as_it_is_rendered_needs_none(format):
    text = render([("run", {"cmd": "ls"}), ("ping", {}), ("run", {"cmd": "pwd"})], format)
    result = parse_both_ways(text, TOOLS, formats=[format], repair=False)
    assert (len(result.tool_calls), result.rejected) == (3, [])
