import json

import openai
import pytest

from tests import sdks, wire
from tests.support import TOOLS, hermes, stream
from tests.wire import Said, message_item, response, response_events
from toolcall_parse import extract, normalize, normalize_stream, wrap

LEAK = hermes("run", cmd="ls")
LS = ("run", {"cmd": "ls"})
PATCH = '*** Begin Patch\n+a "b"\n*** End Patch'
CUSTOM = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "s: X"},
}
DELETE = {"type": "function", "name": "delete", "parameters": {"properties": {"id": {"type": "integer"}}}}
FILES = {"type": "namespace", "name": "files", "description": "", "tools": [DELETE, {**CUSTOM, "name": "edit"}]}
MAIL = {"type": "namespace", "name": "mcp__mail__", "description": "", "tools": [DELETE]}
SEARCH = {"id": "ws_1", "type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "x"}}
NATIVE = {"id": "fc_1", "type": "function_call", "call_id": "c1", "name": "run", "arguments": '{"cmd": "ls"}'}


def playing(whole):
    return lambda request: response_events(whole) if request.get("stream") else whole


def calls_in(seen):
    fields = ("type", "namespace", "name", "arguments", "input")
    return [tuple(item[key] for key in fields if key in item) for item in seen.raw["output"] if "call_id" in item]


def test_a_call_to_a_custom_tool_is_recovered(ask, server):
    server.play(hermes("apply_patch", input=PATCH) + LEAK)
    seen = ask("responses", tools=[CUSTOM, {"type": "web_search"}, *sdks.tools_for("responses")])
    assert calls_in(seen) == [("custom_tool_call", "apply_patch", PATCH), ("function_call", "run", '{"cmd": "ls"}')]


def test_a_custom_tool_that_the_server_took_for_a_function_is_restored(ask, server):
    server.play(Said(calls=[("apply_patch", json.dumps({"input": PATCH}))]))
    assert calls_in(ask("responses", tools=[CUSTOM])) == [("custom_tool_call", "apply_patch", PATCH)]


@pytest.mark.parametrize("tokens", [49, 50])
def test_free_text_counts_only_below_the_token_limit(ask, server, tokens):
    item = {"id": "ctc_1", "type": "custom_tool_call", "call_id": "c1", "name": "apply_patch", "input": PATCH}
    server.play(playing(response([item], tokens)))
    seen = ask("responses", tools=[CUSTOM], max_output_tokens=50)
    assert (item in seen.raw["output"], seen.is_cut) == (tokens < 50, tokens == 50)


@pytest.mark.parametrize("name", ["files__delete", "files.delete", "delete", "functions.files.delete"])
@pytest.mark.parametrize("is_parsed", [False, True])
def test_a_namespace_is_restored(ask, server, name, is_parsed):
    server.play(Said(calls=[(name, '{"id": 1}')]) if is_parsed else hermes(name, id=1))
    assert calls_in(ask("responses", tools=[FILES])) == [("function_call", "files", "delete", '{"id": 1}')]


@pytest.mark.parametrize(
    ("written", "tools", "found"),
    [
        ("delete", [FILES, MAIL], []),
        ("mail.delete", [FILES], []),
        ("mcp__mail__delete", [FILES, MAIL], ["mcp__mail____delete"]),
        ("delete", [FILES, DELETE], ["delete"]),
        ("files.delete", [FILES, DELETE], ["files__delete"]),
    ],
)
def test_a_name_means_one_tool_or_none(written, tools, found):
    result = extract(hermes(written, id=1), tools, repair=False)
    assert [call.function.name for call in result.tool_calls] == found
    assert len(result.rejected) == 1 - len(found)


def test_native_calls_in_a_namespace_are_untouched():
    edit = {"type": "custom_tool_call", "call_id": "c2", "namespace": "files", "name": "edit", "input": "{x"}
    whole = response([{**NATIVE, "namespace": "files", "name": "delete", "arguments": "{}"}, edit])
    assert normalize(whole, [FILES, MAIL], strict=True) is whole
    assert normalize(whole, None, strict=True) is whole


def test_tools_that_came_in_the_input_count(ask, server):
    server.play(hermes("delete", id="1"))
    found = {"type": "tool_search_output", "call_id": "s1", "tools": [DELETE]}
    assert ask("responses", history=[*sdks.QUESTION, found, found]).calls == [("delete", {"id": 1})]


def test_other_items_and_unknown_fields_pass(ask, server):
    reasoning = {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "sealed"}
    citation = {"type": "url_citation", "url": "u", "title": "t", "start_index": 0, "end_index": 2}
    cited = {**message_item("It is so. ", annotations=[citation]), "phase": "commentary"}
    server.play(playing(response([reasoning, SEARCH, cited, message_item(LEAK, "msg_2")], vendor={"a": 1})))
    seen = ask("responses")
    assert seen.raw["output"][:2] == [reasoning, SEARCH]
    assert (seen.raw["output"][2]["phase"], seen.raw["output"][2]["content"][0]["annotations"]) == (
        "commentary",
        [citation],
    )
    assert (seen.text.strip(), seen.calls, seen.raw["vendor"]) == ("It is so.", [LS], {"a": 1})


def test_a_refusal_passes(ask, server):
    refusal = {**message_item(""), "content": [{"type": "refusal", "refusal": "No."}]}
    server.play(playing(response([refusal], tokens=9)))
    assert ask("responses", {"strict": True}).raw["output"] == [refusal]


def _without(*endings):
    return lambda events: [event for event in events if not event["type"].endswith(endings)]


def _without_indices(events):
    return [{key: value for key, value in event.items() if not key.endswith(("_index", "_number"))} for event in events]


def _with_new_ids(events):
    last = json.loads(json.dumps(events[-1]).replace('_1"', '_2"').replace('"c1"', '"c2"'))
    return [*events[:-1], last]


def _with_other_deltas(events):
    return [{**each, "delta": "{"} if each["type"].endswith("arguments.delta") else each for each in events]


@pytest.mark.parametrize(
    "change",
    [
        _without(".delta"),
        _without(".done"),
        _without(".added"),
        _without(".created"),
        _without(".added", ".delta", "text.done", "part.done"),
        _without(".added", ".delta", ".done"),
        _without_indices,
        _with_new_ids,
        _with_other_deltas,
        lambda events: [*events[:-1], events[-2], events[-1]],
        lambda events: [{**event, "output_index": 0} for event in events],
        lambda events: [*events[:-1], {"type": "response.completed", "response": {"usage": {"output_tokens": 2}}}],
    ],
)
def test_what_a_server_leaves_out_or_repeats_changes_nothing(change):
    events = change(response_events(response([message_item("Hi.\n" + hermes("ping")), NATIVE])))
    assert sdks.accumulated("responses", list(normalize_stream(events, TOOLS)))[:2] == ("Hi.", [LS, ("ping", {})])
    assert [call.function.name for call in stream(events)[0].tool_calls] == ["run", "ping"]


def test_a_failure_arrives_with_its_cause(server):
    error = {"code": "context_length_exceeded", "message": "Too long."}
    created, failed = response_events(response([], status="failed", error=error))
    server.play([created, {"type": "error", **error}, failed])
    with sdks.client_for("responses", server.url) as client:
        events = list(wrap(client).responses.create(**sdks.request_for("responses"), stream=True))
    assert [event.type for event in events] == ["response.created", "error", "response.failed"]
    assert events[-1].response.error.code == "context_length_exceeded"


@pytest.mark.parametrize(
    "said", [Said(hermes("save", body="x" * 40)), Said(calls=[("save", f'{{"body": "{"x" * 40}"}}')])]
)
def test_arguments_flow(said):
    events = list(normalize_stream(wire.events("responses", said), TOOLS, stream_arguments=True))
    assert sdks.accumulated("responses", events).calls == [("save", {"body": "x" * 40})]
    deltas = [event["delta"] for event in events if event["type"] == "response.function_call_arguments.delta"]
    assert len(deltas) > 9
    assert deltas[-1] == "}"


def test_a_rejected_call_that_has_flowed_never_parses():
    events = list(
        normalize_stream(
            wire.events("responses", Said(hermes("run", timeout=5))), TOOLS, strict=False, stream_arguments=True
        )
    )
    assert sdks.accumulated("responses", events).calls == []
    (item,) = (event["item"] for event in events if event["type"].endswith("item.done") and "call_id" in event["item"])
    assert (item["status"], item["arguments"]) == ("incomplete", '{"timeout": 5')


def test_emulation_makes_plain_turns_of_calls_and_results(ask, server):
    image = {"type": "input_image", "image_url": "data:,"}
    history = [
        {"role": "developer", "content": "Be brief."},
        *sdks.QUESTION,
        message_item("Looking."),
        NATIVE,
        {"type": "custom_tool_call", "call_id": "c2", "name": "edit", "namespace": "files", "input": "x"},
        {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
        {"type": "custom_tool_call_output", "call_id": "c2", "output": [{"type": "input_text", "text": "ok"}, image]},
    ]
    server.play("Done.")
    ask("responses", {"emulate": "always"}, history=history, tools=[FILES, {"type": "web_search"}])
    sent = server.requests[0]
    assert sent["tools"] == [{"type": "web_search"}]
    assert [item["role"] for item in sent["input"]] == ["system", "user", "assistant", "user"]
    assert '"name": "files__edit"' in sent["input"][0]["content"]
    assert '{"name": "files__edit", "arguments": {"input": "x"}}' in sent["input"][2]["content"][0]["text"]
    assert sent["input"][3]["content"][-1] == image


@pytest.mark.parametrize("state", [{"previous_response_id": "resp_1"}, {"conversation": "conv_1"}])
def test_a_stored_history_gets_the_recovered_call(server, is_streamed, state):
    server.play(LEAK, "Done.")
    with sdks.client_for("responses", server.url) as plain:
        client = wrap(plain)
        first = sdks.request_for("responses", **(state if "conversation" in state else {}))
        (call,) = sdks.ask("responses", client, first, is_streamed=is_streamed).raw["output"]
        answer = {"type": "function_call_output", "call_id": call["call_id"], "output": "a.txt"}
        client.responses.create(model="m", input=[answer], **state)
        assert server.requests[1]["input"] == [call, answer]

        with pytest.raises(ValueError, match="Send the whole history"):
            wrap(plain).responses.create(model="m", input=[answer], **state)
    assert len(server.requests) == 2


def test_the_proxy_refuses_a_result_whose_call_it_does_not_remember(proxied):
    answer = {"type": "function_call_output", "call_id": extract(LEAK).tool_calls[0].id, "output": ""}
    with (
        sdks.client_for("responses", proxied[1]) as client,
        pytest.raises(openai.BadRequestError, match="whole history"),
    ):
        client.responses.create(model="m", input=[answer], previous_response_id="resp_0")


def test_a_retry_is_not_stored_and_never_joins_a_conversation(ask, server):
    server.play(hermes("run"))
    ask("responses", {"strict": False}, conversation="conv_1")
    ask("responses", {"retries": 1, "strict": False})
    assert [request.get("store") for request in server.requests] == [None, None, False]


def test_a_background_request_passes_unchanged(server):
    server.play(response([], status="queued"))
    request = sdks.request_for("responses", background=True)
    with sdks.client_for("responses", server.url) as client:
        assert wrap(client, emulate="always").responses.create(**request).status == "queued"
    assert server.requests == [request]
