"""What a wrapped client delivers: sync and async, whole and streamed."""

import json

import openai
import pytest

from tests.server import RECORDED_TOOLS, USAGE
from tests.support import hermes
from toolcall_parse import ToolCallError

LS = hermes("run", cmd="ls")
CUSTOM = {"type": "custom", "custom": {"name": "run"}}
GROQ = {"error": {"code": "tool_use_failed", "failed_generation": '<function=run={"cmd": "ls"}</function>'}}
TGI = {
    "error": f"Tool error: Failed to parse generated text: EOF at line 1 {json.dumps(LS)}",
    "error_type": "tool_error",
}


def calls(completion):
    return [(c.function.name, json.loads(c.function.arguments)) for c in completion.choices[0].message.tool_calls or ()]


def test_the_recorded_leak_becomes_calls(ask):
    reply = ask(tools=RECORDED_TOOLS)
    assert [arguments["city"] for _, arguments in calls(reply)] == ["Tokyo", "Sáo Paulo"]
    assert (reply.choices[0].finish_reason, reply.choices[0].message.content) == ("tool_calls", None)
    assert (reply.usage.total_tokens, reply.choices[0].message.role) == (699, "assistant")


def test_reasoning_and_prose_keep_their_places(ask, server):
    server.play(f"<think>Hm.</think>One\u2028moment.\n{LS}")
    message = ask().choices[0].message
    assert (message.reasoning_content, message.content, len(message.tool_calls)) == ("Hm.", "One\u2028moment.", 1)


@pytest.mark.parametrize("arguments", [{"tools": []}, {"tool_choice": "none"}, {"tools": [CUSTOM]}])
def test_without_tools_on_offer_nothing_is_parsed(ask, server, arguments):
    server.play(LS)
    assert ask(**arguments).choices[0].message.content == LS


def test_under_no_option_is_a_rejected_call_made_out_of_text(ask, server, caplog):
    broken = '<tool_call>{"name": "run", "arguments": {"cmd": 1 + 1}}</tool_call>'
    server.play(f"Ok.{hermes('run')}{broken}{LS}")
    seen = []
    reply = ask({"on_result": seen.append, "strict": False, "retries": 0})
    assert calls(reply) == []
    assert reply.choices[0].message.content == f"Ok.\n{hermes('run')}\n{broken}"
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 3  # the turn, and each rejection
    assert [len(result.rejected) for result in seen] == [2]


def test_a_cut_off_call_is_never_delivered(ask, server):
    server.play(LS[:-17])
    choice = ask({"strict": False}).choices[0]
    assert (choice.message.tool_calls, choice.message.content, choice.finish_reason) == (None, LS[:-17], "length")


def test_strict_raises(ask, server):
    server.play(hermes("run"))
    with pytest.raises(ToolCallError, match="'cmd' is a required") as raised:
        ask()
    assert raised.value.result.rejected[0].reason == "invalid_arguments"


def test_a_tool_that_is_listed_twice_is_one_tool(ask):
    assert calls(ask(tools=RECORDED_TOOLS * 2)) == calls(ask(tools=RECORDED_TOOLS)) != []


@pytest.mark.parametrize(("arguments", "requests"), [({"cmd": "ls"}, 1), ({"job": 7}, 1), ({"job": "ls"}, 2), ({}, 2)])
def test_a_tool_with_two_schemas_takes_what_either_does(ask, server, arguments, requests):
    by_command = {"properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}
    by_number = {"properties": {"job": {"$ref": "#/$defs/n"}}, "required": ["job"], "$defs": {"n": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "run", "parameters": each}} for each in (by_command, by_number)]
    server.play(hermes("run", **arguments), LS)
    assert calls(ask(tools=tools)) == [("run", arguments if requests == 1 else {"cmd": "ls"})]
    assert len(server.requests) == requests


def test_a_retry_mends_the_call_and_keeps_those_before_it(ask, server):
    server.play(hermes("ping") + hermes("runn", cmd="ls"), hermes("ping") + LS)
    reply = ask()
    assert calls(reply) == [("ping", {}), ("run", {"cmd": "ls"})]
    assert reply.usage.total_tokens == USAGE["total_tokens"]
    _, attempt, feedback = server.requests[1]["messages"]
    assert attempt == {"role": "assistant", "content": hermes("runn", cmd="ls")}
    assert "did you mean 'run'" in feedback["content"]
    assert "List the files." in feedback["content"]
    assert len(server.requests) == 2


def test_a_retry_may_turn_to_another_tool(ask, server):
    server.play(hermes("run"), hermes("save"))
    assert calls(ask()) == [("save", {})]


@pytest.mark.parametrize("error", [(400, GROQ), (422, TGI)])
def test_an_error_that_carries_the_whole_text_is_parsed(ask, server, error):
    server.play(error)
    assert calls(ask()) == [("run", {"cmd": "ls"})]


@pytest.mark.parametrize(
    ("status", "error", "raised", "requests"),
    [
        (400, {"code": "tool_use_failed", "message": "Failed to call a function."}, openai.BadRequestError, 3),
        (400, {"code": "tool_use_failed", "failed_generation": "Only prose."}, openai.BadRequestError, 3),
        (500, {"message": 'error parsing tool call: raw=\'{"cmd": "ls"}\', err=x'}, openai.InternalServerError, 3),
        (429, {"message": "slow down"}, openai.RateLimitError, 1),
    ],
)
def test_an_error_that_stays_reaches_the_caller(ask, server, status, error, raised, requests):
    server.play((status, {"error": error}))
    with pytest.raises(raised) as caught:
        ask()
    assert (caught.value.body, caught.value.request_id, len(server.requests)) == (error, "req-1", requests)
