"""What must hold for every reply, in every format."""

import functools
import re
import string

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support import TOOLS, calls_of, exact, outcome, parse_both_ways, stream
from toolcall_parse import Toolset, extract
from toolcall_parse._core.formats.markers import CHANNELS, END_TOKENS
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse._core.templates import fill
from toolcall_parse.testing import chunkings, damaged, render, replies, strings

every_format = pytest.mark.parametrize("format", FORMATS)
fewer = settings(max_examples=settings().max_examples // 3)
more = settings(max_examples=settings().max_examples * 20)
finish_reasons = st.sampled_from([None, "stop", "length"])

TOOLSET = Toolset(TOOLS)
REPLIES = {format: replies(TOOLS, [format]) for format in FORMATS}
SAMPLES = [render([("run", {"cmd": "ls", "timeout": 5}), ("ping", {})], format) for format in FORMATS]
# Any punctuation, but none of the letters that markers and the tools' names need.
plain_words = st.text("bfxyz019é港🌊<>[]{}()|/=:,.\"'`~\\ \t\r\n\xa0\ufeff", max_size=8) | st.sampled_from(
    ["```", "```json\n", '{"name": ']
)
fragments = st.one_of(
    st.sampled_from(SAMPLES),
    st.builds(
        lambda text, a, b: text[a % len(text) :][:b], st.sampled_from(SAMPLES), st.integers(0), st.integers(1, 150)
    ),
    st.sampled_from([fill(marker) for channel in CHANNELS for marker in (channel.opener, *channel.closers)]),
    st.sampled_from([*END_TOKENS[:5], "</s>", "analysis", "assistantfinal", "Observation:", "\ufeff"]),
    st.sampled_from(
        ["\n", "\n", " ", "`", "```", "```json\n", "\n```\n", "~~~\n", "Some prose.", "<think>", "</think>"]
    ),
    strings,
)


@every_format
@fewer
@given(data=st.data())
def test_rendered_calls_read_back_under_any_chunking(format, data):
    reply = data.draw(REPLIES[format])
    result = parse_both_ways(reply.text, chunks=data.draw(chunkings(reply.text)))
    assert exact(calls_of(result)) == exact(reply.calls)
    assert (result.content, result.rejected) == (reply.content, [])


def test_a_block_keeps_its_own_closer_after_calls_that_fit_other_dialects():
    calls = [("ping", {}), ("save", {}), ("save", {"path": "\n</｜DSML｜function_calls>"})]
    result = parse_both_ways(render(calls, "dsml-v4"))
    assert [(call.name, call.args) for call in result.tool_calls] == calls


@functools.lru_cache(maxsize=20_000)  # the replies of one format begin alike
def read_cut(text, finish_reason):
    result = extract(text, TOOLSET, finish_reason=finish_reason)
    return list(map(exact, calls_of(result))), len(result.tool_calls) + len(result.rejected)


@every_format
@fewer
@given(data=st.data(), finish_reason=finish_reasons)
def test_a_cut_reply_has_no_call_that_the_whole_one_lacks(format, data, finish_reason):
    reply = data.draw(REPLIES[format])
    if FORMATS[format].body.kind == "tagged values" and re.search("</|/>|<[|｜]", exact(reply.calls)):
        # A raw value that is cut right after a closer in it reads like one whose own closer is missing.
        finish_reason = "length"
    meant = list(map(exact, reply.calls))
    for end in range(len(reply.text)):
        found, attempts = read_cut(reply.text[:end], finish_reason)
        # An earlier call may be missing only if a rejection stands for it.
        expected = iter(meant[:attempts])
        assert all(call in expected for call in found), reply.text[:end]


@every_format
@fewer
@given(data=st.data())
def test_damaged_syntax_gives_the_same_values_or_a_rejection(format, data):
    reply = data.draw(REPLIES[format].flatmap(damaged))
    result = parse_both_ways(reply.text, chunks=data.draw(chunkings(reply.text)))
    expected = iter(map(exact, reply.calls))
    assert all(exact(call) in expected for call in calls_of(result))
    # A call that has lost its end, and whose arguments the next one repeats, was abandoned.
    abandoned = sum("restarted" in call.repairs for call in result.tool_calls)
    assert len(result.tool_calls) + abandoned == len(reply.calls) or result.rejected


@settings(max_examples=settings().max_examples * 7)
@given(data=st.data())
def _damaged_reply_is_recovered(outcomes, data):
    reply = data.draw(st.sampled_from(list(FORMATS)).flatmap(REPLIES.get).flatmap(damaged))
    outcomes.append(exact(calls_of(extract(reply.text, TOOLS))) == exact(reply.calls))


def test_most_damaged_replies_are_recovered():
    outcomes = []
    _damaged_reply_is_recovered(outcomes)
    assert sum(outcomes) >= 0.87 * len(outcomes)


@every_format
@given(path=strings, body=strings)
@example(path="\n", body="a\n")
@example(path="A:\tyes", body="A:\x1f")
def test_any_string_survives_where_the_format_can_represent_it(format, path, body):
    calls = [{"name": "save", "arguments": {"path": path, "body": body}}]
    try:
        text = render(calls, format)
    except ValueError:
        assert FORMATS[format].body.kind in ("tagged values", "Gemma braces")
    else:
        assert calls_of(extract(text, TOOLS)) == calls


@pytest.mark.parametrize("text", ["<00000", "The price must be\n<10000", "Use List<String", "See:<https:"])
def test_a_last_word_after_a_less_than_sign_is_text(text):
    result = parse_both_ways(text)
    assert (result.content, result.rejected) == (text, [])


@pytest.mark.parametrize("cut", ["<tool_ca", "<minimax", "<acme:function_ca"])
def test_the_start_of_a_real_opener_is_a_cut_call(cut):
    result = parse_both_ways(f"Looking.\n{cut}")
    assert (result.content, [each.reason for each in result.rejected]) == ("Looking.", ["truncated"])


@more
@given(data=st.data(), text=st.lists(plain_words).map("".join))
def test_text_with_no_markup_comes_back_byte_for_byte(data, text):
    result = parse_both_ways(text, chunks=data.draw(chunkings(text)))
    assert (result.content, result.reasoning, result.tool_calls, result.rejected) == (text or None, None, [], [])


@more
@given(
    data=st.data(),
    text=st.lists(fragments, max_size=6).map("".join),
    tools=st.sampled_from([TOOLS, None]),
    finish_reason=finish_reasons,
    in_reasoning=st.sampled_from([None, True, False]),
)
def test_every_chunking_gives_the_whole_result_and_nothing_raises(data, text, tools, finish_reason, in_reasoning):
    result = parse_both_ways(text, tools, finish_reason, data.draw(chunkings(text)), in_reasoning=in_reasoning)
    assert all(rejection.raw in text for rejection in result.rejected)


def test_a_byte_order_mark_after_reasoning_reads_alike_in_every_chunking():
    text = '<think>So.</think>\n\ufeff`run{"cmd": "ls"}'
    assert outcome(stream(list(text), TOOLS)[0]) == outcome(extract(text, TOOLS))


@pytest.mark.parametrize("before", ["", "<|im_end|>"])
def test_a_name_of_one_letter_reads_alike_in_every_chunking(before):
    for letter in string.ascii_letters:
        parse_both_ways(f'{before}{letter}(d="")ping()')


# The shortcuts for ordinary replies. A stream takes none of them.


def assert_shortcuts_agree(text, tools, **options):
    streamed, _ = stream([text], tools, **options)
    assert outcome(extract(text, tools, **options)) == outcome(streamed)


@every_format
@fewer
@given(data=st.data(), finish_reason=finish_reasons, tools=st.sampled_from([TOOLS, None]), repair=st.booleans())
def test_the_reader_of_well_formed_calls_agrees_with_the_scanner(format, data, finish_reason, tools, repair):
    reply = data.draw(REPLIES[format] | REPLIES[format].flatmap(damaged))
    text = reply.text + data.draw(st.sampled_from(["", "\n", *SAMPLES]))
    formats = data.draw(st.sampled_from([None, [format]]))
    assert_shortcuts_agree(text, tools, finish_reason=finish_reason, repair=repair, formats=formats)


@pytest.mark.parametrize("channel", CHANNELS, ids=lambda channel: channel.opener)
def test_a_channels_opener_is_no_call_to_the_shortcut(channel):
    assert_shortcuts_agree(fill(channel.opener) + '{"cmd": "ls"}', None)


@pytest.mark.parametrize("sign", string.punctuation)
def test_the_shortcut_agrees_after_a_line_that_begins_with_any_sign(sign):
    for sample in SAMPLES:
        assert_shortcuts_agree(f"{sign}Tool:{sample}", TOOLSET)
        assert_shortcuts_agree(f"{sign}analysis\n{sample}", TOOLSET)


NEAR_MISSES = [
    *(
        "run",
        "Run",
        "rerun",
        "ping",
        "plan_trip",
        "the ",
        "x = ",
        "def ",
        "Calling ",
        "Tool: ",
        "toolName ",
        "mcp__a__",
    ),
    *(
        '(cmd="ls")',
        "()",
        '{"cmd": "ls"}',
        '{"name": "Plan Trip", "arguments": {}}',
        '{"arguments": {}, "name": "ping"}',
    ),
    *('{"tool_calls": [{"name": "f", "arguments": {}}]}', "<td>", "[a](b)", "[ARGS]", "</function>", "<parameter=cmd>"),
    *(
        "\n",
        "\n",
        "\n\n",
        " ",
        ". ",
        "`",
        '"',
        "[",
        "]",
        "```",
        "```python\n",
        "\n```\n",
        "Let me look",
        "Action: ",
        "ß",
    ),
    " And then a sentence that is long enough for no marker to be near the end.",
]


@more
@given(pieces=st.lists(st.sampled_from(NEAR_MISSES), max_size=7), tools=st.sampled_from([TOOLS, TOOLS, None, []]))
def test_the_search_through_prose_agrees_with_the_scanner(pieces, tools):
    assert_shortcuts_agree("".join(pieces), tools)


ORDINARY = [
    *(
        'run(cmd="',
        '")',
        "run ",
        '{"name": "run", "arguments": {"cmd": "',
        '"}}',
        "ping()",
        "<run><cmd>",
        "Action: run\n",
    ),
    *(
        "<think>",
        "</think>",
        "<think>\n",
        "\n</think>\n\n",
        "Let me look.",
        "I will use the run tool. ",
        "So:",
        "\n",
        "\n\n",
    ),
    *(" ", "    ", "> ", "`", '"', "...", "User:", "Assistant:", "<pre>", "a < b", "run", "analysis", "~~~\n", "```\n"),
    *(
        '\n```python\nx = 1\nrun(cmd="ls")\n```\n',
        '\n```\nrun(cmd="ls")\n```\n',
        '\n```sh\n# Run\n{"name": "ping"}\n```',
    ),
]
ENDINGS = [
    "",
    *(render([("run", {"cmd": "ls"})], format) for format in ("hermes", "qwen-xml", "mistral-array", "harmony")),
]
TEXTS = st.lists(st.sampled_from(ORDINARY), max_size=6).map("".join)


@more
@given(text=TEXTS, ending=st.sampled_from(ENDINGS), in_reasoning=st.sampled_from([None, None, True, False]))
@example(text="`<pre>Let me look.<run><cmd>", ending="", in_reasoning=None)
@example(text="\ufeff\n</think>\n\n", ending=ENDINGS[1], in_reasoning=True)
def test_the_shortcut_for_reasoning_and_prose_agrees_with_the_scanner(text, ending, in_reasoning):
    assert_shortcuts_agree(text + ending, TOOLS, in_reasoning=in_reasoning)


ARGUMENTS = [
    '{"cmd": "ls"}',
    '{"cmd": "ls"} ',
    '{"cmd": 5}',
    "{}",
    "",
    '{"cmd": "a\\u003c/parameter>"}',
    '{"cmd": "a"}}',
]


@more
@given(
    content=TEXTS,
    reasoning=TEXTS,
    calls=st.lists(st.tuples(st.sampled_from(["run", "Run", "ping"]), st.sampled_from(ARGUMENTS)), max_size=3),
    finish_reason=st.sampled_from([None, "tool_calls", "length"]),
)
def test_the_shortcut_for_a_servers_message_agrees_with_the_scanner(content, reasoning, calls, finish_reason):
    functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
    sent = [{"index": index, "id": f"c{index}", "function": function} for index, function in enumerate(functions)]
    message = {"content": content, "reasoning_content": reasoning, "tool_calls": sent}
    streamed, _ = stream([{"choices": [{"delta": message, "finish_reason": finish_reason}]}], TOOLS)
    assert outcome(extract(message, TOOLS, finish_reason=finish_reason)) == outcome(streamed)


@more
@given(thought=TEXTS, prose=TEXTS, ending=st.sampled_from(ENDINGS), opener=st.sampled_from(["", "<think>\n"]))
@example(thought='Action: run\nrun(cmd="', prose='"', ending=ENDINGS[1], opener="<think>\n")
def test_the_shortcut_past_any_reasoning_agrees_with_the_scanner(thought, prose, ending, opener):
    assert_shortcuts_agree(f"{opener}{thought}\n</think>\n{prose}\n{ending}", TOOLS)
