"""`previews="json"`: arguments as JSON while they arrive."""

import json
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import from_json

from tests.support import TOOLS, exact, hermes, outcome, stream, tool
from toolcall_parse import ArgumentsDelta, CallDropped, CallReady, CallRejected, CallStarted, StreamParser, extract
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import chunkings, damaged, render, replies

every_format = pytest.mark.parametrize("format", FORMATS)


def previews_of(events):
    """Each call's text, having checked that it is the start of an object at every moment."""
    texts = defaultdict(str)
    for event in events:
        if isinstance(event, ArgumentsDelta):
            texts[event.index] += event.text
            assert isinstance(from_json(texts[event.index], allow_partial="trailing-strings"), dict)
    return texts


def check(chunks, tools=TOOLS, **options):
    result, events = stream(chunks, tools, previews="json", **options)
    texts = previews_of(events)
    for event in events:
        if isinstance(event, CallReady):
            previewed = json.loads(texts[event.index])
            assert event.call.repairs or exact(previewed) == exact(event.call.args)
    started = [event.index for event in events if isinstance(event, CallStarted)]
    ended = [event.index for event in events if isinstance(event, CallReady | CallRejected | CallDropped)]
    assert all(ended.count(index) == 1 for index in started)
    return result, events


@every_format
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_previews_join_to_the_arguments_under_any_chunking(format, data):
    reply = data.draw(replies(TOOLS, [format]))
    for text in (reply.text, data.draw(damaged(reply)).text):
        result, _ = check(data.draw(chunkings(text)))
        assert outcome(result) == outcome(extract(text, TOOLS))


@every_format
@pytest.mark.parametrize("schema", ["string", {"type": ["string", "null"]}], ids=["string", "nullable"])
def test_strings_flow_as_they_come(format, schema):
    text = render([("save", {"size": 5, "body": "é" * 100})], format)
    parser = StreamParser([tool("save", size="integer", body=schema)], previews="json")
    events = [event for character in text[: text.rindex("é" * 10)] for event in parser.feed(character)]
    assert from_json(previews_of(events)[0], allow_partial="trailing-strings") == {"size": 5, "body": "é" * 90}


@pytest.mark.parametrize("format", ["hermes", "openai-json", "pythonic", "gemma4", "qwen-xml"])
def test_so_do_strings_inside_other_values(format):
    text = render([("plan-trip", {"stops": ["a", "x" * 50]})], format)
    parser = StreamParser(TOOLS, previews="json")
    events = [event for character in text[: text.rindex("x")] for event in parser.feed(character)]
    assert previews_of(events)[0] == '{"stops": ["a", "' + "x" * 49


@pytest.mark.parametrize(
    "text",
    [
        r'<function=save>{"body": "\ud83d\ude00 \u00e9\\u0041\n\\"}</function>',
        r"[save(body='\x41\101\U0001f600\'', path=r'\d')]",
        "<function=save>\r\n<parameter=body> \r\n a\r\n\r\n</parameter>\r\n</function>",
        "<function=save><parameter=body>a </parameter> b\n</parameter></function>",
        "<function=plan-trip><parameter=stops>['a', 'b']</parameter><parameter=speed> 1.5</parameter></function>",
        '<tool_call>{"arguments": {"cmd": "ls"}, "name": "run"}</tool_call>',
    ],
)
def test_other_spellings_a_character_at_a_time(text):
    (call,) = check(text)[0].tool_calls
    assert set(call.repairs) <= {"missing_marker"}


def test_the_servers_own_pieces():
    pieces = ["{'cmd", "': 'l", "s'}"]
    chunks = [
        {"choices": [{"delta": {"tool_calls": [{"function": {"name": "run", "arguments": piece}}]}}]}
        for piece in pieces
    ]
    _, events = check(chunks)
    assert [event.text for event in events if isinstance(event, ArgumentsDelta)] == ["{", '"cmd": "l', 's"', "}"]


@pytest.mark.parametrize(
    "text",
    [
        f"{hermes('ping')} or not.</think>No.",
        '{"name": "run", "arguments": {"cmd": "ls"}} is an example.',
        "<function=run><parameter=cmd>a</parameter><function=run><parameter=cmd>a</parameter></function>",
    ],
    ids=["draft", "text", "abandoned"],
)
def test_a_preview_with_no_verdict_is_dropped(text):
    assert CallDropped(0) in check(text)[1]
    assert not any(isinstance(event, CallDropped) for event in stream(text)[1])


def test_a_call_that_was_cut_off_never_parses():
    _, events = check(hermes("run", cmd="ls")[:-15])
    with pytest.raises(ValueError, match="Expecting"):
        json.loads(previews_of(events)[0])


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="'raw' or 'json'"):
        StreamParser(previews="yaml")
