"""What is left of a call is never taken for an answer, and talk of its tokens still is."""

import json
import re

import pytest

from tests.support import RECORDINGS, TOOLS, calls_of, hermes, parse_both_ways
from toolcall_parse import extract
from toolcall_parse._core.formats import Marking
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import render

CALL = {"name": "run", "arguments": {"cmd": "ls docs"}}
SERVERS = {"id": "a", "function": {"name": "run", "arguments": '{"cmd": "ls"}'}}
MARKED = [name for name, spec in FORMATS.items() if spec.marking is Marking.RESERVED]


OUTCOMES = json.loads((RECORDINGS / "lost-tokens.json").read_text())
"""For each format, what comes of a call as it loses more and more of its first tokens."""


def outcome_of(text):
    result = parse_both_ways(text, TOOLS, "stop")
    words = ["call" if call == CALL else "another call" for call in calls_of(result)]
    return " and ".join([*words, *(rejection.reason for rejection in result.rejected)]) or "silence"


def without_first_tokens(format):
    """With no token left, the arguments are just text."""
    text = render([CALL], format)
    tokens = list(re.finditer(r"<[^<>]+>|\[[A-Z_]+\]", text))
    return [text[token.end() :] for token in tokens[:-1] if token.end() <= text.index("ls docs")]


@pytest.mark.parametrize("format", MARKED)
def test_a_call_that_has_lost_its_first_tokens(format):
    assert list(map(outcome_of, without_first_tokens(format))) == OUTCOMES[format]


@pytest.mark.parametrize("format", MARKED)
def test_an_opener_that_was_cut_short(format):
    opener = re.match(r".{6,}?(?=[>\]= ✿])", render([CALL], format))[0]
    assert outcome_of(f"Listing it now.\n\n{opener}") == "truncated"
    beside = extract({"content": f"Listing it now.\n\n{opener}", "tool_calls": [SERVERS]}, TOOLS)
    assert (beside.content, len(beside.tool_calls), beside.rejected) == ("Listing it now.", 1, [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("It needs rebuilding.\n</parameter>\n</function>\n</tool_call>", "malformed"),
        ('docs"}}</tool_call>', "malformed"),
        ("<think>Hm.</think>Done.<|tool_call_end|><|tool_calls_section_end|>", "malformed"),
        ('assistantcode{"cmd":"ls"}', "malformed"),
        ("好的</tool_call>", "malformed"),
        ("Let me see.\n    </parameter>\n    </function>", "malformed"),
        ('[ARGS]{"cmd": "ls"}', "malformed"),
        ('✿ARGS✿: {"cmd": "ls"}', "malformed"),
        ("Listing.\n<tool_call\n", "malformed"),
        ('Let me check.run{"cmd": "ls"}', "unconfirmed"),
        ('Let me check.run(cmd="ls")', "unconfirmed"),
        ('Checkingrun {"cmd": "ls"}', "unconfirmed"),
        ('Let me look{"name": "run", "arguments": {"cmd": "ls"}}', "unconfirmed"),
        ("我来看ping()", "unconfirmed"),
        ('{"name": "ping"}', "unconfirmed"),
        ('Let me lookrun{"cmd": "ls"}', "unconfirmed"),
        ('我来查看run({"cmd": "ls"})', "unconfirmed"),
        ('フォルダを確認しますrun(cmd="ls")', "unconfirmed"),
        ('Сейчас проверюrun{"cmd": "ls"}', "unconfirmed"),
    ],
)
def test_remains_are_rejected_and_stay_in_the_content(text, reason):
    result = parse_both_ways(text, TOOLS, "stop")
    (rejection,) = result.rejected
    assert (rejection.reason, text[slice(*rejection.span)]) == (reason, rejection.raw)
    assert result.to_message()["content"] == result.content == text.rpartition("</think>")[2]


@pytest.mark.parametrize(
    "text",
    [
        "Close each call with </tool_call>",
        "The `</tool_call>` tag ends it, and <|tool_call_end|> does for Kimi.",
        "<|tool_call_end|> ends a call.",
        "It ends so:\n\n```\n</parameter>\n</function>\n```",
        "> </tool_call>",
        "<function id='1'>\n  <parameter>a</parameter>\n</function>",
        "Usage: tool [ARGS]",
        "That is all.\n</div>",
        'For example, rerun(cmd="ls")',
        'I called os.run(cmd="ls")',
        "The last line is x = overrun(first, second)",
        '我不会运行run(cmd="ls")',
        '{"name": "run"}',
        "It is written as <tool_ca",
    ],
)
def test_talk_stays_talk(text):
    result = parse_both_ways(text, TOOLS, "stop")
    assert (result.content, result.tool_calls, result.rejected) == (text, [], [])


def test_a_reply_that_harmony_ends_as_a_call():
    assert outcome_of('{"cmd": "ls"}<|call|>') == "malformed"


def test_closers_beside_a_call_are_no_second_one():
    assert not extract({"content": "</tool_call>", "tool_calls": [SERVERS]}, TOOLS).rejected
    assert not extract(f"{hermes('ping')}\nDone.\n</tool_call>", TOOLS).rejected


@pytest.mark.parametrize("finish", ["tool_calls", "function_call", "function_call_filter: MALFORMED_FUNCTION_CALL"])
@pytest.mark.parametrize("text", ["", "One moment."])
def test_a_finish_that_speaks_of_calls_when_none_came(text, finish):
    result = parse_both_ways(text, TOOLS, finish)
    assert ([each.reason for each in result.rejected], result.content or "") == (["malformed"], text)
