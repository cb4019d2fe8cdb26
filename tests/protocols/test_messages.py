import pytest

from tests import sdks, wire
from tests.support import TOOLS, calls_of, hermes, stream
from tests.wire import Said, message, message_events
from toolcall_parse import extract, normalize_stream, wrap

LEAK = hermes("run", cmd="ls")
LS = ("run", {"cmd": "ls"})
NATIVE = {"type": "tool_use", "id": "toolu_1", "name": "run", "input": {"cmd": "ls"}}


def playing(whole):
    return lambda request: message_events(whole) if request.get("stream") else whole


def test_signed_and_hosted_blocks_and_citations_pass(ask, server):
    citation = {"type": "web_search_result_location", "url": "u", "cited_text": "c", "encrypted_index": "e"}
    blocks = [
        {"type": "thinking", "thinking": " Hm. ", "signature": "sealed"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
        {"type": "text", "text": "It is so.", "citations": [citation]},
    ]
    server.play(playing(message([*blocks, {"type": "text", "text": f"\n{LEAK}"}])))
    seen = ask("messages")
    assert (seen.raw["content"][:-1], seen.calls) == (blocks, [LS])


def test_a_call_to_a_tool_that_the_server_defines_is_not_unknown(ask, server):
    server.play(playing(message([{**NATIVE, "name": "bash"}], "tool_use")))
    assert ask("messages", {"strict": True}, tools=[{"type": "bash_20250124", "name": "bash"}]).calls == [
        ("bash", {"cmd": "ls"})
    ]


@pytest.mark.parametrize(
    "reason", ["max_tokens", "refusal", "model_context_window_exceeded", "schema_enforcement_failed"]
)
def test_after_a_cut_only_the_last_block_is_in_doubt(reason):
    result = extract(message([NATIVE, {**NATIVE, "id": "toolu_2", "input": {"cmd": "rm -r /"}}], reason), TOOLS)
    assert calls_of(result) == [{"name": "run", "arguments": {"cmd": "ls"}}]
    assert [rejection.reason for rejection in result.rejected] == ["truncated"]


@pytest.mark.parametrize("arguments", ["", "{}", '{"path": "a"', '{"path": "a", "bo'])
def test_a_streamed_call_is_judged_by_its_raw_text(arguments):
    events = wire.events("messages", Said(calls=[("save", arguments)], is_cut=True))
    assert sdks.accumulated("messages", list(normalize_stream(events, TOOLS))).calls == []


def test_the_stream_helpers_events_can_be_fed(server):
    server.play(Said("Hi. " + hermes("ping"), [("run", '{"cmd": "ls"}')], "Hm."))
    with (
        sdks.client_for("messages", server.url) as client,
        client.messages.stream(**sdks.request_for("messages")) as sent,
    ):
        result, _ = stream(sent)
    assert (result.content, result.reasoning) == ("Hi.", "Hm.")
    assert [call.function.name for call in result.tool_calls] == ["run", "ping"]


@pytest.mark.parametrize(
    "events",
    [
        [{"type": "message_start", "message": message([NATIVE])}],
        [
            {"type": "message_start", "message": message([])},
            {"type": "content_block_start", "index": 3, "content_block": NATIVE},
        ],
    ],
)
def test_a_call_that_comes_without_deltas(events):
    events = [*events, *message_events(message([], "tool_use"))[1:]]
    assert sdks.accumulated("messages", list(normalize_stream(events, TOOLS))).raw["content"] == [NATIVE]


def test_an_assistants_turn_is_a_source_and_a_users_is_not():
    assert calls_of(extract({"role": "assistant", "content": [NATIVE]}, TOOLS)) == [
        {"name": "run", "arguments": {"cmd": "ls"}}
    ]
    with pytest.raises(TypeError, match="role"):
        extract({"role": "user", "content": [NATIVE]}, TOOLS)


def test_emulation_keeps_the_system_list_and_also_rewrites_a_count(server):
    cached = {"cache_control": {"type": "ephemeral"}}
    system = [{"type": "text", "text": "Be brief.", **cached}]
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "no such file", "is_error": True, **cached}
    history = [*sdks.QUESTION, {"role": "assistant", "content": [NATIVE]}, {"role": "user", "content": [result]}]
    server.play({"input_tokens": 7})
    with sdks.client_for("messages", server.url) as client:
        count = wrap(client, emulate="always").beta.messages.count_tokens
        assert count(model="m", system=system, messages=history, tools=sdks.tools_for("messages")).input_tokens == 7
    (sent,) = server.requests
    assert (sent["system"][:-1], "tools" in sent) == (system, False)
    assert sent["messages"][1]["content"] == '<tool_call>{"name": "run", "arguments": {"cmd": "ls"}}</tool_call>'
    (told,) = sent["messages"][2]["content"]
    assert told["text"].startswith('The tool "run" returned: "Error: no such file"')
    assert told["cache_control"] == cached["cache_control"]


def test_thinking_that_we_added_is_left_out_once_it_is_refused(ask, server):
    unsigned, text = {"type": "thinking", "thinking": "Hm.", "signature": ""}, {"type": "text", "text": "Hi."}
    refusal = {"type": "error", "error": {"message": "messages.1.content.0: Invalid `signature` in `thinking` block"}}
    server.play((400, refusal), "Done.")
    history = [*sdks.QUESTION, {"role": "assistant", "content": [unsigned, text]}, *sdks.QUESTION]
    assert ask("messages", history=history).text == "Done."
    assert server.requests[1]["messages"][1]["content"] == [text]
