"""With `stream_arguments`, arguments flow, and only a valid call ever becomes whole."""

import json
import threading

import openai
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.server import chunk, chunks
from tests.support import TOOLS, calls_of, exact, hermes
from toolcall_parse import extract, normalize_stream, testing, wrap

BODY = 'def f():\n    return {"a": {}}\n' * 10
SAVE = hermes("save", path="a.py", body=BODY)
ASK = {"model": "m", "messages": [{"role": "user", "content": "Write it."}], "tools": TOOLS}


def sent_calls(stream, **options):
    """For each call: its first delta, and its pieces of arguments."""
    calls = {}
    for piece in normalize_stream(stream, TOOLS, stream_arguments=True, **options):
        for delta in (call for choice in piece["choices"] for call in choice["delta"].get("tool_calls", ())):
            calls.setdefault(delta["index"], (delta, []))[1].append(delta.get("function", {}).get("arguments", ""))
    assert list(calls) == list(range(len(calls)))
    return list(calls.values())


def those_that_parse(calls):
    parsed = []
    for first, pieces in calls:
        try:
            parsed.append({"name": first["function"]["name"], "arguments": json.loads("".join(pieces))})
        except ValueError:
            continue
    return parsed


@pytest.mark.parametrize("format", ["hermes", "qwen-xml"])
def test_a_file_arrives_in_pieces(format):
    call = {"name": "save", "arguments": {"path": "a.py", "body": BODY.strip()}}
    other = {"name": "save", "arguments": {"path": "b.py", "body": BODY.strip()}}
    calls = sent_calls(chunks(testing.render([call, other], format))[:-1])
    assert those_that_parse(calls) == [call, other]
    assert all(len(pieces) > 50 and pieces[-1] == "}" for _, pieces in calls)


def test_the_servers_own_call_flows_with_its_id_and_fields():
    first = {"index": 0, "id": "call_1", "function": {"name": "run", "arguments": ""}, "extra_content": {"s": 1}}
    rest = [{"index": 0, "function": {"arguments": text}} for text in ('{"cmd": "l', "s -", 'l"}')]
    stream = [*(chunk(tool_calls=[part]) for part in [first, *rest]), chunk("tool_calls")]
    ((sent, pieces),) = sent_calls(stream)
    assert (sent["id"], pieces[:4]) == ("call_1", ['{"cmd": "l', "s -", 'l"', "}"])
    assert '"extra_content": {"s": 1}' in json.dumps(list(normalize_stream(stream, TOOLS, stream_arguments=True)))


@pytest.mark.parametrize(
    ("text", "finish_reason"),
    [
        (SAVE[:-20], "length"),
        (hermes("run", timeout=1), "stop"),
        (hermes("fly"), "stop"),
        (hermes("fly") + SAVE, "stop"),
        (f"{SAVE}</think>No.", "stop"),
    ],
)
def test_a_rejected_call_or_a_draft_never_parses(text, finish_reason):
    assert those_that_parse(sent_calls(chunks(text, finish_reason)[:-1], strict=False)) == []


def test_a_call_that_a_repair_changed_is_sent_again():
    calls = sent_calls(chunks(hermes("run", cmd="ls", timeout="5"))[:-1])
    assert those_that_parse(calls) == [{"name": "run", "arguments": {"cmd": "ls", "timeout": 5}}]
    assert calls[0][0]["id"] != calls[1][0]["id"]


@pytest.mark.parametrize(
    "arguments", ['{}{"cmd": "7"}', '{"cmd": 7}', '{"cmd": "7", "timeout": null}', '{"Cmd": "7"}', '{"cmd": "7"}Done.']
)
def test_only_the_arguments_that_were_validated_ever_parse(arguments):
    pieces = [{"index": 0, "id": "a", "function": {"name": "run", "arguments": ""}}]
    pieces += [{"index": 0, "function": {"arguments": char}} for char in arguments]
    calls = sent_calls([*(chunk(tool_calls=[piece]) for piece in pieces), chunk("tool_calls")])
    assert those_that_parse(calls) == [{"name": "run", "arguments": {"cmd": "7"}}]


@given(st.data())
def test_the_calls_that_parse_are_those_of_extract(data):
    reply = data.draw(testing.replies(TOOLS))
    text = data.draw(
        st.just(reply.text) | testing.damaged(reply).map(lambda damaged: getattr(damaged, "text", damaged))
    )
    stream = [*(chunk(content=piece) for piece in data.draw(testing.chunkings(text))), chunk("stop")]
    expected = calls_of(extract(text, TOOLS, finish_reason="stop"))
    assert sorted(map(exact, those_that_parse(sent_calls(stream)))) == sorted(map(exact, expected))


def test_arguments_arrive_before_the_server_has_finished(server):
    server.play([chunk(content=SAVE[:80]), threading.Event()])
    with openai.OpenAI(base_url=server.url, api_key="key") as original:
        client = wrap(original, stream_arguments=True)
        with client.chat.completions.create(**ASK, stream=True) as stream:
            calls = next(piece for piece in stream if piece.choices[0].delta.tool_calls).choices[0].delta.tool_calls
    assert "".join(call.function.arguments for call in calls).startswith('{"path": "a.py", "body": "def')


def test_the_sdks_helper_takes_two_calls_to_a_strict_tool(server):
    class Run(pydantic.BaseModel):
        cmd: str

    server.play(hermes("Run", cmd="a") + hermes("Run", cmd="b"))
    with openai.OpenAI(base_url=server.url, api_key="key") as original:
        client = wrap(original, stream_arguments=True)
        completions = (client if hasattr(client.chat.completions, "parse") else client.beta).chat.completions
        with completions.stream(**{**ASK, "tools": [openai.pydantic_function_tool(Run)]}) as stream:
            done = [event.parsed_arguments for event in stream if event.type == "tool_calls.function.arguments.done"]
    assert done == [Run(cmd="a"), Run(cmd="b")]


def test_it_cannot_go_with_retries():
    with pytest.raises(ValueError, match="cannot be combined"):
        wrap(openai.OpenAI(api_key="key"), stream_arguments=True, retries=1)
