"""A call that could not be mended reaches an agent as `rejected_call`, and its reason then reaches the model."""

import json
import threading

import pytest

from tests import sdks
from tests.server import Server
from tests.support import TOOLS, hermes, running_proxy, tool
from tests.turns.support import ASK, BAD, GOOD, LS, choice, named, step, turns_in
from tests.wire import APIS, Said

REASON = "'cmd' is a required"
NO_SUCH_TOOL = "No such tool."
CUT = Said('<tool_call>{"name": "run", "arguments": {"cmd": "rm -r', is_cut=True)
each_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture(scope="module")
def running():
    with Server("") as server, running_proxy(server.url, "--formats", "hermes", "--retries", "1") as (process, url):
        threading.Thread(target=process.stdout.read, daemon=True).start()
        yield server, url


@pytest.fixture
def upstream(running):
    running[0].play(BAD)
    running[0].requests.clear()
    return running[0]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, running):
    def ask(api, history=(), **more):
        with sdks.client_for(api, running[1]) as client:
            return sdks.ask(api, client, sdks.request_for(api, [ASK, *history], **more), is_streamed=request.param)

    return ask


def given_up(api, number, name="rejected_call"):
    return step(api, f"call{number}", name, {"tool": "run", "error": f"Reason {number}."}, NO_SUCH_TOOL)


@each_api
@pytest.mark.parametrize(
    ("reply", "name", "error"),
    [(BAD, "run", REASON), (hermes("nope"), "nope", "nope"), (CUT, "run", "smaller calls"), ("", "", "was empty")],
    ids=["invalid", "unknown", "cut", "empty"],
)
def test_it_names_the_tool_and_the_fault(api, ask, upstream, reply, name, error):
    upstream.play(reply)
    seen = ask(api)
    ((called, arguments),) = seen.calls
    assert (called, list(arguments), arguments["tool"]) == ("rejected_call", ["tool", "error"], name)
    assert error in arguments["error"]
    assert not seen.is_cut
    assert not seen.text


@each_api
def test_prose_stays_and_a_valid_call_needs_none(api, ask, upstream):
    upstream.play(f"I will list them. {hermes('run')}", BAD)
    assert ask(api).text.strip() == "I will list them."
    upstream.play(hermes(LS[0], **LS[1]) + hermes("run"), BAD)
    assert ask(api).calls == [LS]


@each_api
@pytest.mark.parametrize("taken", ["rejected_call", "Rejected_Call", "rejected-call"])
def test_no_tool_of_the_callers_has_its_name(api, ask, upstream, taken):
    tools = sdks.tools_for(api, [*TOOLS, tool(taken), tool("rejected_call_2")])
    assert [name for name, _ in ask(api, tools=tools).calls] == ["rejected_call_3"]


@each_api
def test_the_model_is_shown_the_reason(api, ask, upstream):
    upstream.play(GOOD)
    assert ask(api, [*given_up(api, 1), *step(api, "call2", *LS, "a.txt")]).calls == [LS]
    _, _, result, _, other = map(json.dumps, turns_in(upstream.requests[0]))
    assert "Reason 1." in result
    assert NO_SUCH_TOOL not in result
    assert "a.txt" in other


@each_api
def test_the_result_of_the_callers_own_tool_of_that_name_is_kept(api, ask, upstream):
    upstream.play(GOOD)
    ask(api, given_up(api, 1), tools=sdks.tools_for(api, [*TOOLS, tool("rejected_call")]))
    assert NO_SUCH_TOOL in json.dumps(upstream.requests[0])


def test_one_that_the_agent_has_renamed_is_known_by_its_id(ask, upstream):
    history = []
    for _ in range(3):
        (call,) = ask("chat", history).raw["choices"][0]["message"]["tool_calls"]
        history += step("chat", call["id"], "invalid", {"tool": "rejected_call"}, NO_SUCH_TOOL)
    with pytest.raises(Exception, match=REASON):
        ask("chat", history)
    assert NO_SUCH_TOOL not in json.dumps(upstream.requests[-1])


@each_api
def test_after_three_in_a_row_there_is_an_error(api, ask, upstream):
    three = [turn for number in range(3) for turn in given_up(api, number)]
    assert ask(api, three[2:]).calls
    assert ask(api, [*three[:2], *step(api, "good", *LS, "a.txt"), *three[2:]]).calls
    with pytest.raises(Exception, match=REASON):
        ask(api, [*three[:2], {"role": "user", "content": "A reminder."}, *three[2:]])


def test_a_stored_history_counts_too(ask, upstream):
    more = {}
    for _ in range(3):
        response = ask("responses", **more).raw
        result = {"type": "function_call_output", "call_id": response["output"][-1]["call_id"], "output": NO_SUCH_TOOL}
        more = {"previous_response_id": response["id"], "input": [result]}
    with pytest.raises(Exception, match=REASON):
        ask("responses", **more)
    assert NO_SUCH_TOOL not in json.dumps(upstream.requests[-1])


@pytest.mark.parametrize("api", APIS[:3])
def test_a_caller_that_names_its_tool_gets_no_other(api, ask, upstream):
    with pytest.raises(Exception, match=REASON):
        ask(api, tool_choice=named(api, "run"))
    assert ask(api, tool_choice=choice(api, "required")).calls[0][0] == "rejected_call"


def test_none_goes_beside_a_call_that_has_flowed_in_part(server):
    server.play(BAD)
    flags = ("--stream-arguments", "--formats", "hermes")
    with running_proxy(server.url, *flags) as (_, url), sdks.client_for("chat", url) as client:
        with pytest.raises(Exception, match=REASON):
            sdks.ask("chat", client, sdks.request_for("chat"), is_streamed=True)
        assert len(server.requests) == 1
