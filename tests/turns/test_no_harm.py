"""A retry, a remembered remedy or a count of ours must not hurt a program that works without us."""

import gc
import json
import tracemalloc

import httpx
import pytest

from tests import sdks, wire
from tests.server import DONE, chunk, completion
from tests.support import TOOLS, hermes, tool
from tests.turns.support import ASK, BAD, GOOD, LS, fails, step, turns_in
from tests.wire import APIS, Said
from toolcall_parse import ToolCallError, normalize, wrap

PING = ("ping", "{}")
SEARCH = {"responses": {"type": "web_search"}, "messages": {"type": "web_search_20250305", "name": "web_search"}}


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def post(server):
    """Posts through one wrapped client, and gives the whole response, or a stream's last event."""
    with httpx.Client(verify=sdks.TLS) as plain:
        client = wrap(plain)

        def post(api, history=(ASK,), headers=None, **fields):
            body = sdks.request_for(api, list(history), **{"stream": False, **fields})
            response = client.post(server.url.removesuffix("/v1") + wire.PATHS[api], json=body, headers=headers)
            return json.loads([line for line in response.text.split("\n") if "{" in line][-1].removeprefix("data:"))

        yield post


def told(server):
    return json.dumps(turns_in(server.requests[1])[-1])


# What we do not understand


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("responses", {"previous_response_id": "resp_0"}),
        ("responses", {"tools": [*sdks.tools_for("responses"), {"type": "tool_search", "parameters": {}}]}),
        ("messages", {"tools": [*sdks.tools_for("messages"), {"type": "computer_toolset_20260801"}]}),
        ("chat", {"tools": [*TOOLS, {"type": "function", "function": {}}]}),
    ],
)
def test_a_servers_call_to_a_tool_that_we_cannot_see_passes(api, fields, ask, server):
    server.play(Said(calls=[("fly", '{"to": 1}'), ("Run", "{}")]))
    assert ask(api, **fields).calls == [("fly", {"to": 1}), ("Run", {})]
    server.play(hermes("fly"))
    with pytest.raises(ToolCallError, match="no tool named"):
        ask(api, **fields)


def test_a_toolsets_member_is_not_the_callers_tool_of_that_name(post, server):
    reply = wire.message([{"type": "tool_use", "id": "a", "name": "run", "input": {}, "toolset_name": "browser"}])
    server.play({**reply, "stop_reason": "tool_use"})
    tools = [*sdks.tools_for("messages"), {"type": "browser_toolset_20260801"}]
    assert post("messages", tools=tools)["content"] == reply["content"]


def change(api, added, withdrawn):
    (definition,) = sdks.tools_for(api, [added])
    if api == "responses":
        return {"type": "configuration_update", "tools": {"add": [definition], "remove": [{"name": withdrawn}]}}
    if api == "chat":
        return {"role": "system", "tools": [definition]}
    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": withdrawn}}
    return {"role": "system", "content": [addition, removal]}


@pytest.mark.parametrize("api", APIS[:3])
def test_tools_that_the_history_changes_count(api, post, server):
    history = [change(api, tool("fly", ["to"], to="string"), "ping"), ASK]
    server.play(hermes("fly"), hermes("ping"), hermes("fly", to="Oslo"))
    faults = post(api, history)["toolcall_parse"]["faults"]
    assert faults == ["invalid_arguments", *["unknown_tool"] * (api != "chat")]


@pytest.mark.parametrize(
    ("api", "fields"), [("responses", {"prompt_cache_options": {"prewarm": True}}), ("messages", {"max_tokens": 0})]
)
def test_a_request_that_only_fills_the_cache_is_sent_once(api, fields, post, server):
    server.play(Said(tokens=0))
    assert (post(api, **fields), len(server.requests)) == (wire.whole(api, Said(tokens=0)), 1)


def test_blank_fields_are_not_there(post, server):
    reply = wire.whole("chat", GOOD)
    message = reply["choices"][0]["message"]
    message.update(function_call={"name": "", "arguments": ""}, audio={"data": "", "expires_at": 0})
    message["tool_calls"][0]["custom"] = {"name": "", "input": ""}
    server.play(reply)
    assert post("chat") == reply


def test_chats_parts_and_calls_of_another_kind_pass(post, server):
    search = {"id": "s", "type": "web_search", "web_search": {"query": "a"}}
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server.play(whole := completion([thinking], "tool_calls", tool_calls=[search]))
    assert post("chat") == whole
    deltas = [{"content": [thinking]}, {"tool_calls": [{"index": 0, **search}]}, {"role": "tool", "content": "Found."}]
    server.play([*(chunk(**delta) for delta in deltas), chunk(content=hermes("ping")), chunk("stop"), DONE])
    with sdks.client_for("chat", server.url) as client:
        stream = wrap(client).chat.completions.create(**sdks.request_for("chat"), stream=True)
        _, *passed, call, _ = (
            each.model_dump(exclude_unset=True, warnings=False)["choices"][0]["delta"] for each in stream
        )
    assert (passed, call["tool_calls"][0]["index"]) == (deltas, 1)


@pytest.mark.parametrize("fields", [{"tool_choice": "requierd"}, {"tool_choice": {"allowed_tools": 1}}, {}])
def test_what_cannot_be_read_is_left_to_the_server_and_the_caller(fields, post, server):
    server.play(reply := completion({"text": 1}))
    assert (post("chat", **fields), len(server.requests)) == (reply, 1)


# Doubts


def test_an_undeclared_key_passes_only_if_the_model_insists(api, ask, server):
    first, second = (Said(calls=[("run", json.dumps({"cmd": "ls", key: True}))]) for key in ("dry", "simulate"))
    server.play(first)
    assert (ask(api).calls, len(server.requests)) == ([("run", {"cmd": "ls", "dry": True})], 2)
    server.play(first, second, GOOD)
    assert ask(api).calls == [LS]
    server.play(Said(calls=[PING, *first.calls]), "It has no dry run.")
    assert ask(api).calls == [("ping", {})]


def test_with_no_way_to_ask_only_the_servers_own_call_has_the_benefit_of_the_doubt(api):
    whole = wire.whole(api, Said(calls=[("run", '{"cmd": "ls", "dry": true}')]))
    assert normalize(whole, TOOLS) is whole
    with pytest.raises(ToolCallError):
        normalize(wire.whole(api, Said(hermes("run", cmd="ls", dry=True))), TOOLS)


@pytest.mark.parametrize("then", [Said(), BAD, (429, {"error": {"message": "Slow down."}})])
def test_silence_after_a_result_stands(api, then, is_streamed, server):
    server.play(Said(), then)
    with sdks.client_for(api, server.url) as client:
        request = sdks.request_for(api, [ASK, *step(api, "a", *LS, "Paid.")])
        assert sdks.ask(api, wrap(client), request, is_streamed=is_streamed)[:2] == ("", [])
    assert len(server.requests) == (3 if then == BAD else 2)
    assert "run" not in told(server)


def test_a_bad_choice_costs_no_good_one():
    good, bad = (wire.whole("chat", said) for said in (GOOD, BAD))
    both = normalize({**good, "choices": [*bad["choices"], *good["choices"]]}, TOOLS)
    assert [len(choice["message"].get("tool_calls", ())) for choice in both["choices"]] == [0, 1]


# A retry has no side effect


@pytest.mark.parametrize("emulate", ["never", "always"])
@pytest.mark.parametrize("api", SEARCH)
def test_a_retry_offers_no_hosted_tool(api, emulate, ask, server):
    server.play(BAD, GOOD)
    assert ask(api, {"emulate": emulate}, tools=[*sdks.tools_for(api), SEARCH[api]]).calls == [LS]
    assert [SEARCH[api] in request.get("tools", ()) for request in server.requests] == [True, False]


def test_there_is_no_retry_after_a_hosted_tool_has_run(post, server):
    sent = {"id": "mcp_1", "type": "mcp_call", "name": "send", "arguments": "{}", "server_label": "mail"}
    server.play(wire.response([sent, *wire.whole("responses", BAD)["output"]]))
    reply = post("responses")
    assert (reply["output"], reply["toolcall_parse"]["faults"]) == ([sent], ["invalid_arguments"])
    assert len(server.requests) == 1


@pytest.mark.parametrize("link", [{"previous_response_id": "resp_1"}, {"conversation": "c"}])
def test_a_stored_call_that_was_held_back_gets_a_result(link, is_streamed, post, server):
    server.play(Said(calls=GOOD.calls * 2), "Done.")
    post("responses", stream=is_streamed, **link)
    post("responses", wire.results("responses", {"call_0": "a.md"}), **link)
    assert [item["call_id"] for item in server.requests[1]["input"]] == ["call_1", "call_0"]
    if "conversation" in link:
        post("responses", **link)
        assert server.requests[2]["input"] == [ASK]


# Merging, feedback and counts


def test_a_retry_adds_its_calls_less_a_repeat_at_its_start(api, ask, server):
    server.play(Said("First.", [PING, *BAD.calls, PING]), Said("Second.", [PING, *GOOD.calls, PING]))
    assert ask(api)[:2] == ("First.\n\nSecond.", [("ping", {}), LS, ("ping", {})])


def test_feedback_names_every_fault_and_little_of_the_question(api, post, server):
    server.play(Said(calls=[("run", '{"timeout": "soon", "a": 1, "b": 2}')]), GOOD)
    post(api, [{"role": "user", "content": f"Start {'word ' * 5000} end"}])
    assert all(words in told(server) for words in ("'cmd' is a required", "'soon'", "'a' and 'b'", "Start", "end"))
    assert len(told(server)) < 1000


def test_usage_is_that_of_one_try_and_the_record_has_the_sum(api, is_streamed, post, server):
    server.play(BAD._replace(tokens=50), Said(hermes("run", cmd=5), tokens=7))
    last = post(api, stream=is_streamed)
    record = last["toolcall_parse"]
    assert 57 in record.pop("usage").values()
    remedies = ["asked_again", "reply_schema", "read_from_text"]
    assert record == {
        "faults": ["invalid_arguments"],
        "remedies": remedies,
        "repairs": ["number_as_string"],
        "tries": 2,
    }
    server.play(BAD._replace(tokens=50), GOOD._replace(tokens=7))
    with sdks.client_for(api, server.url) as client:
        assert sdks.ask(api, wrap(client), sdks.request_for(api), is_streamed=is_streamed).tokens == 7


def test_the_prompt_is_counted_as_the_caller_sent_it(post, server):
    longer = {"prompt_tokens": 90, "completion_tokens": 5, "total_tokens": 95}
    server.play(BAD, {**wire.whole("chat", GOOD), "usage": longer})
    assert post("chat")["usage"] == {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": 8}


def test_an_error_in_a_retry_is_passed_on_unless_the_first_reply_can_stand(api, post, server):
    server.play(BAD, fails(api, "Slow down.", 429))
    assert "Slow down." in str(post(api)["error"])
    server.play(Said(calls=[PING, *BAD.calls]), fails(api, "Slow down.", 429))
    assert "ping" in str(post(api))


def test_what_an_sdk_sends_again_gets_fewer_retries(post, server):
    server.play(BAD)
    with pytest.raises(ToolCallError):
        post("chat", headers={"x-stainless-retry-count": "1"})
    assert len(server.requests) == 2


@pytest.mark.parametrize("cut", [GOOD._replace(is_cut=True), Said(is_cut=True, tokens=200)])
def test_a_cut_reply_is_asked_once_for_smaller_calls(api, cut, ask, server):
    server.play(cut, GOOD)
    assert ask(api)[:4] == ("", [LS], "", False)
    assert "smaller calls" in told(server)
    server.play(cut, "It is too long.", GOOD)
    assert ask(api)[:4] == ("", [], "", True)


def test_a_loop_is_asked_about_ever_more_rarely(api, post, server, caplog):
    server.play(GOOD)
    asked = [n for n in range(1, 26) if "toolcall_parse" in post(api, [ASK, *(n - 1) * step(api, "a", *LS, "No.")])]
    assert asked == [3, 6, 12, 24]
    assert caplog.text.count("times in a row") == 3


def test_what_a_server_mangles_twice_is_emulated(ask, server):
    arguments = {"cmd": "echo </value>\n</parameter>"}
    server.play(
        lambda body: Said(calls=[("run", json.dumps(arguments))]) if "tools" in body else hermes("run", **arguments)
    )
    assert ask("chat").calls == [("run", arguments)]


# Memory


def refuses_tools(api):
    return lambda body: fails(api, "m does not support tools", 400) if "tools" in body else "Hello."


def test_a_remedy_is_for_one_kind_of_request_and_for_a_while(api, post, server, monkeypatch):
    server.play(refuses_tools(api))
    post(api)
    server.play("Hello.")
    assert post(api)["toolcall_parse"]["remedies"] == ["emulation"]
    assert "toolcall_parse" not in post(api, tools=sdks.tools_for(api)[:1])
    assert ["toolcall_parse" in post(api) for _ in range(20)] == [True] * 19 + [False]
    monkeypatch.setattr("toolcall_parse._agent.memory._SECONDS", 0)
    server.play(refuses_tools(api))
    post(api)
    server.play("Hello.")
    assert "toolcall_parse" not in post(api)


def test_a_remedy_that_is_refused_is_dropped_in_the_same_turn(api, post, server):
    server.play(refuses_tools(api))
    post(api)
    server.play(lambda body: GOOD if "tools" in body else fails(api, "No.", 400))
    assert post(api)["toolcall_parse"]["faults"] == ["remedy_refused"]
    assert "toolcall_parse" not in post(api)


@pytest.mark.parametrize("emulate", ["never", "always"])
def test_joined_turns_keep_their_speakers(emulate, server):
    server.play(*[fails("chat", "Conversation roles must alternate")] * (emulate == "never"), "Hello.")
    turns = [{"role": "user", "name": name, "content": "Hi."} for name in ("guest", "admin")]
    with sdks.client_for("chat", server.url) as client:
        wrap(client, emulate=emulate).chat.completions.create(**sdks.request_for("chat", turns))
    assert server.requests[-1]["messages"][-1] == {"role": "user", "content": "guest:\n\nHi.\n\nadmin:\n\nHi."}


def test_changing_schemas_are_not_all_kept():
    reply = wire.whole("chat", Said("Hello."))
    client = wrap(httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=reply))))
    tracemalloc.start()
    for number in range(60):
        tools = [tool("open", path={"enum": [f"{number}/{'x' * 500_000}"]})]
        client.post("http://127.0.0.1/v1/chat/completions", json=sdks.request_for("chat", tools=tools))
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 30 * 2**20
