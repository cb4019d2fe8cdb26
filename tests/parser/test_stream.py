"""Events: what a stream shows, and when."""

import json

import pytest
from openai.types.chat import ChatCompletionChunk

from tests.support import RECORDINGS, TOOLS, calls_of, hermes, parse_both_ways, stream
from toolcall_parse import ArgumentsDelta, CallReady, CallRejected, CallStarted, ReasoningDelta, StreamParser, TextDelta
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import render


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def delta(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def test_only_whitespace_and_possible_markup_is_held_back():
    parser = StreamParser(TOOLS)
    assert parser.feed("Hel") == [TextDelta("Hel")]
    assert parser.feed("lo ") == [TextDelta("lo")]
    assert parser.feed("of") == [TextDelta(" of")]
    assert parser.feed(" 1 <") == [TextDelta(" 1")]
    assert parser.feed(" 2 <tool_") == [TextDelta(" < 2")]
    assert parser.close() == [TextDelta(" <tool_")]


def test_all_six_events_in_order():
    text = f"<think>Hm</think>Ok{hermes('run', cmd='ls')}{hermes('nope')}"
    result, events = stream([text])
    assert events == [
        ReasoningDelta("Hm"),
        TextDelta("Ok"),
        CallStarted(0, "run"),
        ArgumentsDelta(0, '{"cmd": "ls"}'),
        CallReady(0, result.tool_calls[0]),
        CallStarted(1, "nope"),
        ArgumentsDelta(1, "{}"),
        CallRejected(1, result.rejected[0]),
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_previews_flow_before_the_call_ends(format):
    text, parser = render([("save", {"body": "x" * 100})], format), StreamParser(TOOLS)
    events = [event for character in text[: text.rindex("x" * 10)] for event in parser.feed(character)]
    assert events[0] == CallStarted(0, "save")
    assert "x" * 80 in "".join(event.text for event in events[1:])


def test_a_call_is_ready_at_its_closer_unless_a_later_tag_could_make_it_a_draft():
    assert isinstance(StreamParser(TOOLS, in_reasoning=False).feed(hermes("ping"))[-1], CallReady)
    parser = StreamParser(TOOLS)
    events = parser.feed(hermes("ping")) + parser.feed(" or not.</think>No.") + parser.close()
    assert not any(isinstance(event, CallReady) for event in events)
    assert (parser.result.tool_calls, parser.result.content) == ([], "No.")


def test_the_recorded_stream_as_sdk_chunks():
    lines = (RECORDINGS / "leak.sse").read_text().splitlines()
    chunks = [ChatCompletionChunk.model_validate_json(line[6:]) for line in lines if line.startswith("data: {")]
    result, _ = stream(chunks, json.loads((RECORDINGS / "tools.json").read_text()))
    assert [call.args["city"] for call in result.tool_calls] == ["Tokyo", "Sáo Paulo"]
    assert (result.content, result.finish_reason) == (None, "tool_calls")


@pytest.mark.parametrize(
    "chunks",
    [
        [
            delta("run", "", index=0, id="a"),
            delta("run", '{"cmd": "b"}', index=1, id="b"),
            delta(None, '{"cmd": "a"}', index=0),
        ],
        [delta("run", '{"cmd": "a"}'), delta("run", '{"cmd": "b"}')],
        [delta("run", '{"cmd": "a"}', index=0, id="x"), delta("run", '{"cmd": "b"}', index=0, id="y")],
        [delta("run", {"cmd": "a"}, index=0, id="0"), delta("run", {"cmd": "b"}, index=0, id="0")],
        [
            delta("run", part, index=n // 2, id=str(n // 2))
            for n, part in enumerate(['{"cmd', '": "a"}', '{"cmd', '": "b"}'])
        ],
        [delta("r", index=0), delta("un", '{"cmd": "a"}', index=0), chunk(content=hermes("run", cmd="b"))],
        [chunk(content=hermes("run", cmd="b") + hermes("run", cmd="a")), delta("run", '{"cmd": "a"}', index=0)],
    ],
    ids=["interleaved", "no index", "always 0", "objects", "repeated name", "split name", "copy in content"],
)
def test_the_servers_own_deltas(chunks):
    result, events = stream(chunks, in_reasoning=False)
    assert [call.args["cmd"] for call in result.tool_calls] == ["a", "b"]
    assert len({call.id for call in result.tool_calls}) == 2
    assert [event.call for event in events if isinstance(event, CallReady)] == result.tool_calls


def test_reasoning_and_the_finish_reason_come_from_chunks():
    chunks = [
        chunk(reasoning="Hm, "),
        chunk(reasoning=f"so {hermes('ping')}"),
        chunk("stop"),
        {"choices": [], "usage": {}},
    ]
    result, events = stream(chunks)
    assert (calls_of(result), result.reasoning) == ([{"name": "ping", "arguments": {}}], "Hm, so")
    assert events[0] == ReasoningDelta("Hm,")
    assert stream([chunk(content="Hi"), chunk("length")])[0].finish_reason == "length"


def test_misuse_is_reported():
    parser = StreamParser()
    with pytest.raises(RuntimeError, match="after close"):
        _ = parser.result
    with pytest.raises(TypeError, match="text or a chat chunk"):
        parser.feed(b"bytes")
    parser.feed("Some text")
    parser.close()
    assert parser.close() == []
    for piece in ("more", chunk(reasoning="more"), delta("ping", "{}")):
        with pytest.raises(RuntimeError, match="closed"):
            parser.feed(piece)


def test_a_call_with_no_body_inside_another_formats_markers():
    text = "<tool_call>\n<|channel|>commentary to=functions.ping <|constrain|>json<|message|></tool_call>"
    assert [call.name for call in parse_both_ways(text).tool_calls] == ["ping"]


def test_a_bracket_that_ends_a_stream_is_part_of_the_cut_call():
    result = parse_both_ways("<start_function_call>call:run{cmd:[TOOL_CALLS] [")
    assert (result.content, [rejection.reason for rejection in result.rejected]) == (None, ["truncated"])


@pytest.mark.parametrize(
    "first", [hermes("run", cmd="ls"), '<|python_end|>{"name": "run", "parameters": {"cmd": "ls"}}']
)
def test_a_closer_that_is_also_an_opener_begins_the_next_call(first):
    result = parse_both_ways(first + '<|python_end|>{"name": "ping", "parameters": {}}')
    assert [call.name for call in result.tool_calls] == ["run", "ping"]


@pytest.mark.parametrize("text", ["call:ping{<", "<|tool_call>call:ping{<|", '<|tool_call>call:run{cmd:<|"|>ls<|"|><|'])
def test_the_start_of_a_delimiter_that_ends_a_stream_is_part_of_the_cut_call(text):
    result = parse_both_ways(text, finish_reason="length")
    assert [(rejection.reason, rejection.raw) for rejection in result.rejected] == [("truncated", text)]
