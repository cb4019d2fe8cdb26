"""The tasks of several steps, and the loop that attempts them with and without the library."""

import inspect
import json
import re

import pytest

from tests.server import completion
from tests.support import hermes
from toolcall_parse._apps.check import TASKS
from toolcall_parse._apps.check.agent import MAX_TURNS, MISSIONS, RequestError, attempt
from toolcall_parse._apps.cli import main
from toolcall_parse.testing import render

FIRST = MISSIONS[0]


def calls_of(mission):
    tools = mission.world().tools
    return [(name, dict(inspect.signature(tools[name]).bind(*values).arguments)) for name, *values in mission.solution]


def calling(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]}


def saying(text):
    return {"role": "assistant", "content": text}


def scripted(*messages):
    replies = iter(messages)
    return lambda *_: next(replies, saying("Done."))


@pytest.mark.parametrize("mission", MISSIONS, ids=lambda mission: mission.name)
def test_a_mission_is_done_by_its_solution_and_not_by_less(mission):
    steps = [calling(*call) for call in calls_of(mission)]
    whole = attempt(mission, scripted(*steps))
    assert (3 <= len(steps) <= 6, whole.is_right, whole.failures) == (True, True, {})
    assert not any(message["content"].startswith("Error") for message in whole.messages if message["role"] == "tool")
    assert not attempt(mission, scripted(*steps[:-1])).is_right


def test_a_change_that_is_made_twice_fails_a_mission_but_a_second_look_does_not():
    steps = [calling(*call) for call in calls_of(FIRST)]
    twice = attempt(FIRST, scripted(*steps, steps[0]))
    assert (twice.is_right, twice.failures) == (False, {"repeated change": 1})
    assert attempt(FIRST, scripted(calling("list_files", {}), *steps, calling("list_files", {}))).is_right


def test_a_change_that_was_not_asked_for_fails_a_mission():
    steps = [calling(*call) for call in calls_of(FIRST)]
    assert not attempt(FIRST, scripted(*steps, calling("delete_file", {"path": "notes.txt"}))).is_right


@pytest.mark.parametrize(
    ("replies", "failures"),
    [
        ([calling("delete_file", {"file": "a"})], {"invalid call": 1}),
        ([calling("format_disk", {})], {"invalid call": 1}),
        ([calling("read_file", {"path": "no such file"})], {}),
        ([saying(" ")], {"stall": 1}),
        ([saying("Let me look:")], {"stall": 1}),
        ([saying('read_file(path="a")')], {"stall": 1}),
        ([saying('{"name": "list_files", "arguments": {}}')], {"stall": 1}),
        ([saying('The tool "read_file" found nothing.')], {}),
        ([calling("list_files", {})] * MAX_TURNS, {"loop": 1}),
    ],
)
def test_what_a_client_can_see_go_wrong(replies, failures):
    assert attempt(FIRST, scripted(*replies)).failures == failures


def test_an_error_ends_the_loop():
    def ask(messages, tools):
        raise RequestError("No.")

    transcript = attempt(FIRST, ask)
    assert (transcript.failures, transcript.error) == ({"error": 1}, "No.")


@pytest.fixture
def check(server, capsys):
    """Runs the first mission, on a model that plays these replies to it."""

    def check(reply):
        server.play(lambda request: reply(request) if FIRST.request in json.dumps(request) else "No.")
        status = main(["check", "--base-url", server.url, "--model", "m", "--limit", str(len(TASKS) + 1)])
        return status, re.sub(" +", " ", capsys.readouterr().out.partition("tasks of several steps")[2])

    return check


def solving(format):
    return lambda request: "Done." if "Wrote" in json.dumps(request) else render(calls_of(FIRST), format)


def test_where_all_goes_well_both_loops_share_every_reply(check, server):
    status, out = check(solving("hermes"))
    assert (status, "finished, of 1 1 1\n" in out) == (0, True)
    assert sum(FIRST.request in json.dumps(request) for request in server.requests) == 2


def test_the_plain_loop_takes_arguments_that_are_a_string_of_json(check):
    calls = [json.dumps({"name": name, "arguments": json.dumps(arguments)}) for name, arguments in calls_of(FIRST)]
    text = "".join(f"<tool_call>{call}</tool_call>" for call in calls)
    assert "finished, of 1 1 1\n" in check(lambda request: "Done." if "Wrote" in json.dumps(request) else text)[1]


def test_a_format_that_the_plain_loop_cannot_read(check):
    _, out = check(solving("pythonic"))
    assert "finished, of 1 1 0\n" in out
    assert "stalls 0 1\n" in out
    assert "finished only with toolcall-parse: three files\nfinished only without toolcall-parse: none" in out


def test_a_server_without_tools(check):
    refusal = (400, {"error": {"message": "m does not support tools"}})
    _, out = check(lambda request: refusal if "tools" in request else solving("hermes")(request))
    assert "finished, of 1 1 0\nerrors 0 1\n" in out
    assert "the commonest error without it: status 400: m does not support tools" in out


def test_an_invalid_call_reaches_a_tool_only_in_the_plain_loop(check):
    status, out = check(lambda _: hermes("write_file", path="a.txt"))
    assert (status, f"errors 1 0\ninvalid calls 0 {MAX_TURNS}\n" in out) == (0, True)


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": []},
        (200, "Welcome"),
        completion([{"type": "text", "text": "No."}]),
        completion(None, tool_calls=[{"function": {"name": "list_files", "arguments": {}}}]),
        completion(None, tool_calls=[{"id": "a"}]),
        completion(None, tool_calls="none"),
    ],
)
def test_a_reply_in_an_odd_shape_finishes_nothing(check, reply):
    assert "finished, of 1 0 0\n" in check(lambda _: reply)[1]
