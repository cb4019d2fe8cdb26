"""`to_history`, `run`, `arun` and `to_tools`."""

import asyncio
import datetime
import enum
import functools
import json
import re
import threading
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from tests import sdks, wire
from tests.support import TOOLS, hermes, stream
from tests.wire import APIS, Said
from toolcall_parse import Toolset, extract


class Colour(enum.Enum):
    RED = "red"


class Point(BaseModel):
    x: int


def echo(text: str):
    """Say it again."""
    return text


def fail():
    raise FileNotFoundError("no such file")


LOOP_TOOLS = Toolset([echo, fail])
GOOD = hermes("echo", text="a")
BAD = hermes("echo")


def contents(tools, text):
    result = extract(text, tools)
    turns = tools.run(result)
    assert asyncio.run(tools.arun(result)) == turns
    return [turn["content"] for turn in turns]


def test_each_argument_has_its_annotations_type():
    seen = []

    def draw(path: Path, colour: Colour, at: list[Point], on: datetime.date, width: int = Field(3, alias="w")):
        seen.append((path, colour, at, on, width))

    contents(Toolset([draw]), hermes("draw", path="a", colour="red", at=[{"x": "1"}], on="2026-01-02"))
    assert seen == [(Path("a"), Colour.RED, [Point(x=1)], datetime.date(2026, 1, 2), 3)] * 2


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('a "b"', 'a "b"'),
        ("", ""),
        ("name\udcff", "name\\udcff"),
        (None, "null"),
        ({"é": [Path("a"), Point(x=1), Colour.RED]}, '{"é":["a",{"x":1},"red"]}'),
        ([float("nan")], '["NaN"]'),
        (range(2), '"range(0, 2)"'),
        (b"\xff", "b'\\xff'"),
    ],
    ids=ascii,
)
def test_text_stays_and_the_rest_becomes_json(value, text):
    assert contents(Toolset([lambda: value]), hermes("lambda")) == [text]


def test_a_generator_is_run_to_its_end():
    def count(to: int):
        yield from range(to)
        yield 1 // to

    assert contents(Toolset([count]), hermes("count", to=2)) == ["[0,1,0]"]
    assert "ZeroDivisionError" in contents(Toolset([count]), hermes("count", to=0))[0]


def test_an_exception_is_logged_and_told(caplog):
    caplog.set_level("DEBUG", "toolcall_parse.tools")
    assert contents(LOOP_TOOLS, GOOD + hermes("fail")) == ["a", "Error: FileNotFoundError: no such file"]
    warning, details, *_ = (record for record in caplog.records if record.name == "toolcall_parse.tools")
    assert (warning.levelname, warning.exc_info, "FileNotFoundError" in warning.message) == ("WARNING", None, True)
    assert (details.levelname, details.exc_info[0]) == ("DEBUG", FileNotFoundError)


def test_the_calls_after_a_rejected_one_are_not_run_and_their_results_say_so():
    ran = []

    def remove(path: str):
        ran.append(path)

    tools = Toolset([remove])
    result = extract(
        hermes("remove", path="a") + hermes("remove", path="b") + hermes("copy") + hermes("remove", path="c"), tools
    )
    for turns in tools.run(result), asyncio.run(tools.arun(result)):
        assert [turn["content"][:7] for turn in turns[:3]] == ["null", "null", "Not run"]
        assert "neither did the calls after it" in turns[-1]["content"]
    assert ran == ["a", "b"] * 2


def test_a_copy_holds_back_the_calls_after_it():
    pressed = []

    def press(key: str):
        pressed.append(key)

    tools = Toolset([press])
    turns = tools.run(extract("".join(hermes("press", key=key) for key in "1001"), tools))
    assert pressed == ["1", "0"]
    assert "If you do want it twice, send it again" in turns[-1]["content"]


@pytest.mark.parametrize(
    ("reply", "stalled"),
    [
        ("", True),
        ("<think>Hm.</think>\n", True),
        ("That failed. Let me try another way.", True),
        ("It is foggy.", False),
        (f"Let me look.\n{hermes('echo', text='a')}", False),
        (hermes("echo"), False),
        ({"role": "assistant", "content": None, "refusal": "No."}, False),
        ({"choices": [{"message": {"content": "Let me"}, "finish_reason": "length"}]}, False),
    ],
)
def test_a_loop_can_tell_a_stall(reply, stalled):
    assert extract(reply, LOOP_TOOLS).stalled is stalled


def test_an_interrupt_is_no_result():
    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Toolset([stop]).run(extract(hermes("stop")))


def test_a_call_that_these_tools_did_not_check_is_checked():
    (turn,) = LOOP_TOOLS.run(extract(hermes("echo", text=5)))
    assert "invalid arguments" in turn["content"]


async def nap(seconds: float):
    await asyncio.sleep(seconds)
    return seconds


@pytest.mark.parametrize(
    ("name", "error"), [("ping", ValueError), ("Point", ValueError), ("unknown", ValueError), ("nap", TypeError)]
)
def test_the_callers_mistake_is_raised_before_any_call_runs(name, error):
    def first():
        pytest.fail("it ran")

    with pytest.raises(error, match=name):
        Toolset([first, TOOLS[0], Point, nap]).run(extract(hermes("first") + hermes(name, x=1)))


def test_arun_keeps_the_order_and_leaves_the_loop_free():
    @functools.wraps(nap)
    def decorated(seconds):
        return nap(seconds)

    def where():
        return threading.current_thread() is threading.main_thread()

    for tool in nap, decorated:
        tools = Toolset([tool, where])
        result = extract(hermes("nap", seconds=0.01) + hermes("nap", seconds=0) + hermes("where"), tools)
        assert [turn["content"] for turn in asyncio.run(tools.arun(result))] == ["0.01", "0.0", "false"]
        with pytest.raises(TypeError, match="arun"):
            tools.run(result)


def turns_for(api, said):
    result = extract(wire.whole(api, said), LOOP_TOOLS)
    streamed, _ = stream(wire.events(api, said), LOOP_TOOLS)
    assert without_our_ids(streamed.to_history()) == without_our_ids(result.to_history())
    return result.tool_calls, result.to_history(), LOOP_TOOLS.run(result)


def without_our_ids(turns):
    return re.sub(r"tcp\w{6}", "", json.dumps(turns, sort_keys=True))


def test_the_turns_in_chat():
    result = extract(f"Sure.\n{GOOD}{BAD}", LOOP_TOOLS)
    (call,) = result.tool_calls
    assert (call.name, result.to_history()) == ("echo", [result.to_message()])
    assert LOOP_TOOLS.run(result) == [
        {"role": "tool", "tool_call_id": call.id, "content": "a"},
        {"role": "assistant", "content": BAD},  # Mistral refuses a user's turn right after a tool's
        *result.feedback(),
    ]


def test_the_turns_in_messages():
    (_, failed), (turn,), (answer,) = turns_for("messages", Said(GOOD + hermes("fail") + BAD, reasoning="Hm."))
    assert [block["type"] for block in turn["content"]] == ["thinking", "tool_use", "tool_use"]
    assert turn["content"][0]["signature"] == "sealed"
    assert [block["type"] for block in answer["content"]] == ["tool_result", "tool_result", "text"]
    assert (answer["content"][1]["tool_use_id"], answer["content"][1]["is_error"]) == (failed.id, True)


def test_the_turns_in_responses():
    (call,), (reasoning, item), answers = turns_for("responses", Said(GOOD, reasoning="Hm."))
    assert (reasoning["encrypted_content"], item["type"], item["call_id"]) == ("sealed", "function_call", call.id)
    assert answers == [{"type": "function_call_output", "call_id": call.id, "output": "a"}]


def test_the_turns_in_ollama_and_for_a_template():
    result = extract(GOOD, LOOP_TOOLS)
    for api, name_field in ("ollama", "tool_name"), ("transformers", "name"):
        turn, answer = result.to_history(api) + LOOP_TOOLS.run(result, api=api)
        assert (turn["content"], turn["tool_calls"][0]["function"]["arguments"]) == ("", {"text": "a"})
        assert (answer["role"], answer[name_field], answer["content"]) == ("tool", "echo", "a")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("said", [Said(BAD), Said(calls=[("echo", "{}")]), Said(GOOD[:-16], is_cut=True)])
def test_a_rejected_call_stays_as_text_and_gets_feedback(api, said):
    calls, (turn,), (feedback,) = turns_for(api, said)
    assert (calls, turn["role"], feedback["role"]) == ([], "assistant", "user")
    assert "echo" in json.dumps(turn["content"])
    assert "did not run" in json.dumps(feedback["content"])


@pytest.mark.parametrize("api", APIS)
def test_a_plain_answer_needs_no_more_turns(api):
    _, (turn,), answers = turns_for(api, Said("Hello."))
    assert ("Hello." in json.dumps(turn), answers) == (True, [])


@pytest.mark.parametrize("source", APIS)
@pytest.mark.parametrize("api", APIS)
def test_each_sdk_sends_the_turns_as_they_are(source, api, server):
    result = extract(wire.whole(source, Said(f"Sure.\n{GOOD}", [("fail", "{}")], "Hm.")), LOOP_TOOLS)
    history = [*sdks.QUESTION, *result.to_history(api), *LOOP_TOOLS.run(result, api=api)]
    assert ("sealed" in json.dumps(history)) == (source == api and api in ("responses", "messages"))
    server.play("Done.")
    with sdks.client_for(api, server.url) as client:
        sdks.ask(api, client, sdks.request_for(api, history, tools=LOOP_TOOLS.to_tools(api)), is_streamed=False)
    (sent,) = server.requests
    assert extract(BAD, sent["tools"]).rejected[0].reason == "invalid_arguments"
    assert api == "ollama" or history in sent.values()  # Ollama's SDK drops ids


def test_changing_the_history_changes_no_result():
    result = extract(GOOD, LOOP_TOOLS)
    result.to_history("messages")[0]["content"][0]["input"]["text"] = "b"
    assert LOOP_TOOLS.run(result)[0]["content"] == "a"


def test_the_tools_for_each_protocol():
    tools = Toolset([echo, {"name": "bare"}, {"type": "web_search"}])
    function = tools.to_openai()[0]["function"]
    assert tools.to_tools("Chat") == tools.to_tools("ollama") == tools.to_tools("transformers") == tools.to_openai()
    assert tools.to_tools("responses")[0] == {"type": "function", "strict": False, **function}
    assert tools.to_tools("messages") == [
        {"name": "echo", "description": "Say it again.", "input_schema": function["parameters"]},
        {"name": "bare", "input_schema": {"type": "object", "properties": {}}},
        {"type": "web_search"},
    ]
    with pytest.raises(ValueError, match=r"'messages'.*not 'anthropic'"):
        tools.to_tools("anthropic")
