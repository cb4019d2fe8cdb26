"""`normalize` and `normalize_stream`, and the quirks of servers' streams."""

import asyncio
import copy

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.server import USAGE, chunk, chunks, completion
from tests.support import TOOLS, hermes
from toolcall_parse import ToolCallError, normalize, normalize_stream

LS = hermes("run", cmd="ls")


def call(arguments, name="run", **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


def deltas(stream):
    return [choice["delta"] for piece in stream for choice in piece["choices"]]


def test_it_returns_the_type_it_was_given_and_changes_nothing():
    given = completion(LS)
    before = copy.deepcopy(given)
    assert normalize(given, TOOLS)["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "run"
    assert given == before
    typed = normalize(ChatCompletion.model_validate(given), TOOLS)
    assert (type(typed), typed.choices[0].message.tool_calls[0].function.name) == (ChatCompletion, "run")
    clean = completion("Hi.")
    assert normalize(clean, TOOLS) is clean


def test_streams_keep_their_type_sync_and_async():
    async def source():
        for piece in typed:
            yield piece

    async def collect():
        return [piece async for piece in normalize_stream(source(), TOOLS)]

    typed = [ChatCompletionChunk.model_validate(piece) for piece in chunks(LS)[:-1]]
    for pieces in (list(normalize_stream(typed, TOOLS)), asyncio.run(collect())):
        assert [type(piece) for piece in pieces] == [ChatCompletionChunk] * 4
        assert pieces[1].choices[0].delta.tool_calls[0].function.arguments == '{"cmd": "ls"}'


def test_strict_and_misuse():
    with pytest.raises(ToolCallError):
        normalize(completion(hermes("run")), TOOLS, strict=True)
    with pytest.raises(ToolCallError):
        list(normalize_stream(chunks(hermes("run"))[:-1], TOOLS, strict=True))
    with pytest.raises(TypeError, match="chat completion"):
        normalize(chunk(content="Hi"), TOOLS)


@pytest.mark.parametrize(
    "stream",
    [
        [chunk(tool_calls=[call('{"cmd": "a"}', id="x"), call('{"cmd": "b"}', id="y")], finish_reason="stop")],
        [chunk(role="assistant", tool_calls=[call({"cmd": cmd}, index=0, id="0")]) for cmd in "ab"] + [chunk("stop")],
        [chunk(tool_calls=[call('{"cmd": "a"}', index=1)]), chunk("tool_calls", content=hermes("run", cmd="b"))],
        [{"choices": [{"delta": {"content": hermes("run", cmd=cmd)}}]} for cmd in "ab"],
    ],
    ids=["no index, stop", "objects, index 0", "first index 1", "bare chunks"],
)
def test_any_stream_comes_out_in_the_shape_that_the_sdk_needs(stream):
    pieces = list(normalize_stream([{**stream[0], "usage": USAGE}, *stream[1:]], TOOLS))
    role, first, second, finish = deltas(pieces)
    assert (role, finish) == ({"role": "assistant"}, {})
    for index, (delta, cmd) in enumerate([(first, "a"), (second, "b")]):
        (sent,) = delta["tool_calls"]
        assert sent == call(f'{{"cmd": "{cmd}"}}', index=index, id=sent["id"], type="function")
    assert first["tool_calls"][0]["id"] != second["tool_calls"][0]["id"]
    assert {piece["object"] for piece in pieces} == {"chat.completion.chunk"}
    assert [piece["choices"][0]["finish_reason"] for piece in pieces] == [None, None, None, "tool_calls"]
    assert [piece.get("usage") for piece in pieces] == [None, None, None, USAGE]


@pytest.mark.parametrize("half", [chunk(content=LS[:-14]), chunk(tool_calls=[call("", "ping", index=0)])])
def test_a_stream_that_just_ends_delivers_no_half_call(half):
    with pytest.raises(ToolCallError, match="cut off"):
        list(normalize_stream([half], TOOLS))
    pieces = list(normalize_stream([half], TOOLS, strict=False))
    assert not any("tool_calls" in delta for delta in deltas(pieces))
    assert pieces[-1]["choices"][0]["finish_reason"] == "length"


def test_the_servers_own_fields_pass():
    signed = call("{}", "ping", index=0, id="a", extra_content={"signature": "s"})
    stream = [chunk(reasoning="Hm "), chunk(tool_calls=[signed]), {**chunk("stop"), "timings": {"n": 1}}]
    pieces = list(normalize_stream(stream, TOOLS))
    assert deltas(pieces)[1:3] == [{"reasoning": "Hm "}, {"tool_calls": [{**signed, "type": "function"}]}]
    assert pieces[-1]["timings"] == {"n": 1}


def test_interleaved_choices_stay_apart():
    stream = [
        chunk(index=index, content=text[at]) for at in range(len(LS)) for index, text in enumerate([LS, "x" * 99])
    ]
    pieces = list(normalize_stream([*stream, chunk("stop"), chunk("stop", index=1)], TOOLS))
    finishes = [(c["index"], c["finish_reason"]) for piece in pieces for c in piece["choices"] if c["finish_reason"]]
    assert finishes == [(0, "tool_calls"), (1, "stop")]
