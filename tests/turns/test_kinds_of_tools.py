"""`custom`, `namespace` and deferred tools, on servers that have only plain functions or none."""

import json

import pytest

from tests.support import hermes
from tests.turns.support import ASK, fails, step
from tests.wire import Said

LLAMA = {"chat_template_caps": {"supports_tools": True}}
SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}}
LOOK_UP = {"type": "function", "name": "look_up", "parameters": SCHEMA}
TOOLS = [LOOK_UP, {"type": "custom", "name": "patch"}, {"type": "namespace", "name": "notes", "tools": [LOOK_UP]}]
HISTORY = [
    ASK,
    {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call0000a", "name": "patch", "input": '+"é"\n'},
    {"type": "custom_tool_call_output", "call_id": "call0000a", "output": "ok"},
    {"type": "function_call", "call_id": "call0000b", "name": "look_up", "namespace": "notes", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "call0000b", "output": "42"},
]
CALLS = Said(calls=[("patch", '{"input": "+b"}'), ("notes__look_up", '{"key": "k"}')])


def assert_all_went_as_functions(request, seen):
    assert [(tool["type"], tool["name"]) for tool in request["tools"]] == [
        ("function", name) for name in ("look_up", "patch", "notes__look_up")
    ]
    assert request["input"][1:] == [
        {"type": "function_call", "call_id": "call0000a", "name": "patch", "arguments": '{"input": "+\\"é\\"\\n"}'},
        {"type": "function_call_output", "call_id": "call0000a", "output": "ok"},
        {"type": "function_call", "call_id": "call0000b", "name": "notes__look_up", "arguments": "{}"},
        HISTORY[-1],
    ]
    patch, look_up = seen.raw["output"]
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "+b")
    assert (look_up["namespace"], look_up["name"]) == ("notes", "look_up")


@pytest.mark.parametrize("emulate", ["auto", "never"])
def test_llama_server_gets_plain_functions_and_the_caller_its_own_kinds(ask, server, emulate):
    server.props = LLAMA
    server.play(CALLS)
    seen = ask("responses", {"emulate": emulate}, history=HISTORY, tools=TOOLS)
    (request,) = server.requests
    assert_all_went_as_functions(request, seen)


def test_so_does_ollama(ask, server):
    server.version = {"version": "0.24.0"}
    server.play(CALLS)
    seen = ask("responses", history=HISTORY, tools=TOOLS)
    (request,) = server.requests
    assert_all_went_as_functions(request, seen)


def test_so_does_a_server_that_refuses_them_in_any_words(ask, server):
    server.play(fails("responses", "Invalid", 400), CALLS)
    seen = ask("responses", history=HISTORY, tools=TOOLS)
    first, second = server.requests
    assert (first["tools"], first["input"]) == (TOOLS, HISTORY)
    assert_all_went_as_functions(second, seen)


def test_a_request_with_only_functions_needs_no_help(ask, server):
    server.props = LLAMA
    server.play("Hello.")
    assert "toolcall_parse" not in ask("responses", tools=[LOOK_UP]).raw
    assert server.gets == ["/props"]


def test_a_forced_custom_tool_is_still_forced(ask, server):
    server.props = LLAMA
    server.play(Said(calls=CALLS.calls[:1]))
    ask("responses", tools=TOOLS, tool_choice={"type": "custom", "name": "patch"})
    (request,) = server.requests
    assert ([tool["name"] for tool in request["tools"]], request["tool_choice"]) == (["patch"], "required")


SEARCH = {"name": "search", "input_schema": SCHEMA}
DEFERRED = [{"name": name, "input_schema": SCHEMA, "defer_loading": True} for name in ("first", "second")]
FOUND = step("messages", "a", "search", {}, [{"type": "tool_reference", "tool_name": "second"}])


def listed(prompt):
    return [json.loads(line)["name"] for line in prompt.splitlines() if line.startswith('{"name"')]


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ({}, ["search"]),
        ({"history": [ASK, *FOUND]}, ["search", "second"]),
        ({"tool_choice": {"type": "tool", "name": "first"}}, ["first"]),
        ({"tools": [{"type": "tool_search_tool_regex_20251119", "name": "find"}, *DEFERRED]}, ["first", "second"]),
    ],
    ids=["not yet", "loaded", "forced", "the server's search could not find them"],
)
def test_emulation_lists_a_deferred_tool_once_it_is_loaded(ask, server, more, names):
    server.play(hermes(names[0], key="k"))
    ask("messages", {"emulate": "always"}, **{"tools": [SEARCH, *DEFERRED], **more})
    assert listed(server.requests[0]["system"]) == names


def test_emulation_says_which_tool_a_search_has_loaded(ask, server):
    server.play("Found.")
    ask("messages", {"emulate": "always"}, history=[ASK, *FOUND], tools=[SEARCH, *DEFERRED])
    assert "The tool second is loaded" in server.requests[0]["messages"][-1]["content"]


def test_in_responses_a_search_loads_the_members_of_a_namespace(ask, server):
    members = [{**LOOK_UP, "name": name, "defer_loading": True} for name in ("first", "second")]
    notes = {"type": "namespace", "name": "notes", "tools": members}
    tools = [LOOK_UP, notes, {"type": "tool_search", "execution": "client"}]
    found = {"type": "tool_search_output", "tools": [{**notes, "tools": members[1:]}]}
    server.play("Found.")
    for history in [ASK], [ASK, found]:
        ask("responses", {"emulate": "always"}, history=history, tools=tools)
    assert [listed(request["instructions"]) for request in server.requests] == [
        ["look_up"],
        ["look_up", "notes__second"],
    ]
