"""What each protocol must do alike."""

import json
import threading

import anthropic
import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import sdks, wire
from tests.server import BREAK
from tests.support import DEADLINE, TOOLS, exact, hermes, outcome, stream
from tests.wire import APIS, PATHS, Said
from toolcall_parse import ToolCallError, extract, normalize, normalize_stream, testing, wrap

LS = ("run", {"cmd": "ls"})
LEAK = hermes("run", cmd="ls")
BROKEN = '<tool_call>{"name": "run", "arguments": {"cmd": ls -l}}</tool_call>'
NEW_APIS = APIS[1:]


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@given(testing.replies(TOOLS), st.data())
def test_any_deltas_give_what_extract_gives(reply, data):
    text = data.draw(st.sampled_from(["", "<think>Hm.</think>"])) + reply.text
    text = text[: data.draw(st.just(len(text)) | st.integers(1, len(text)))]
    said = Said(data.draw(testing.chunkings(text)), is_cut=data.draw(st.booleans()))
    expected = extract(text, TOOLS, finish_reason="length" if said.is_cut else "stop", in_reasoning=False)
    calls = [(call.function.name, call.args) for call in expected.tool_calls]
    for api in APIS:
        events = wire.events(api, said)
        assert outcome(stream(events, in_reasoning=False)[0]) == outcome(expected)
        assert outcome(extract(wire.whole(api, said), TOOLS, in_reasoning=False)) == outcome(expected)

        mended = list(normalize_stream(events, TOOLS, strict=False, in_reasoning=False))
        whole = sdks.seen_in(api, normalize(wire.whole(api, said), TOOLS, strict=False, in_reasoning=False))
        for seen in whole, sdks.accumulated(api, mended):
            assert seen.text.startswith((expected.content or "").rstrip())
            assert seen.reasoning.strip() == (expected.reasoning or "").strip()
            if not expected.rejected:
                assert (seen.text.strip(), exact(seen.calls)) == ((expected.content or "").strip(), exact(calls))


def test_prose_and_reasoning_surround_a_recovered_call(api, ask, server):
    server.play(f"<think>They want a list.</think>Looking.\n{LEAK}")
    assert ask(api)[:4] == ("Looking.", [LS], "They want a list.", False)


def test_a_clean_reply_is_unchanged(api, replay, is_streamed):
    said = Said("Looking, <b>now</b>.\n\n", [("run", '{"cmd": "ls"}'), ("ping", "{}")], "Hm.")
    seen = replay(api, said, sdks.request_for(api), is_streamed)
    assert seen[:5] == sdks.seen_in(api, wire.whole(api, said))[:5]
    if api in ("responses", "messages"):
        assert seen.raw == {key: value for key, value in wire.whole(api, said).items() if value is not None}


def test_the_servers_own_call_is_repaired_and_not_doubled(api, ask, server):
    server.play(Said(hermes("run", cmd="ls", timeout=5), [("functions.run", '{"cmd": "ls", "timeout": "5"}')]))
    assert ask(api)[:2] == ("", [("run", {"cmd": "ls", "timeout": 5})])


def test_a_call_that_ends_the_reasoning_counts(api, ask, server):
    server.play(Said(reasoning=f"So: {LEAK}"))
    seen = ask(api)
    assert seen.calls == [LS]
    assert api == "chat" or seen.reasoning == f"So: {LEAK}"  # it may be signed


def test_a_cut_keeps_the_whole_call_before_it(api, ask, server):
    server.play(Said(f"{LEAK}\n{LEAK[:-17]}", is_cut=True))
    assert ask(api)[:4] == ("", [LS], "", True)


def test_a_retry_mends_a_rejected_call(api, ask, server):
    server.play(Said(f"Looking.\n{BROKEN}"), Said(LEAK))
    assert ask(api, {"retries": 1})[:5] == ("Looking.", [LS], "", False, 2)
    *_, attempt, feedback = server.requests[1]["input" if api == "responses" else "messages"]
    assert (attempt["role"], feedback["role"]) == ("assistant", "user")
    assert json.dumps(BROKEN)[1:-1] in json.dumps(attempt)
    assert "List the files." in feedback["content"]


def test_a_call_that_the_limit_cut_gets_one_retry(api, ask, server):
    server.play(Said(LEAK[:-17], is_cut=True))
    assert (ask(api)[:4], len(server.requests)) == ((LEAK[:-17], [], "", True), 2)
    server.play(Said(LEAK[:-17], is_cut=True), LEAK)
    assert ask(api)[:4] == ("", [LS], "", False)


def test_strict_raises(api, ask, server):
    server.play(BROKEN)
    with pytest.raises(ToolCallError):
        ask(api, {"strict": True})


@pytest.mark.parametrize("api", NEW_APIS)
def test_a_swallowed_call_is_logged_and_asked_for_again(api, ask, server, caplog):
    server.play(Said(tokens=29))
    with pytest.raises(ToolCallError, match="discarded"):
        ask(api)
    assert "parser_failed" in caplog.text
    server.play(Said(tokens=29), LEAK)
    assert ask(api, {"retries": 1}).calls == [LS]


@pytest.mark.parametrize("api", NEW_APIS)
@pytest.mark.parametrize("said", [Said(tokens=1), Said(reasoning="Nothing is left to do here.", tokens=9)])
def test_an_empty_reply_that_explains_its_tokens_is_no_rejection(api, said):
    assert not extract(wire.whole(api, said), TOOLS).rejected
    assert not stream(wire.events(api, said))[0].rejected


def test_tools_are_emulated_where_the_server_refuses_them(api, ask, server):
    server.play((400, {"error": "m does not support tools"}), LEAK)
    assert ask(api).calls == [LS]
    assert "tools" not in server.requests[1]
    assert "You can call these tools" in json.dumps(server.requests[1])


@pytest.mark.parametrize(
    ("api", "choice"),
    [("responses", {"type": "function", "name": "run"}), ("messages", {"type": "tool", "name": "run"})],
)
def test_a_named_choice_holds_and_is_enforced_under_emulation(api, choice, ask, server):
    server.play(hermes("ping") + LEAK, LEAK)
    assert ask(api, tool_choice=choice).calls == [LS]
    server.play('{"name": "run", "arguments": {"cmd": "ls"}}')
    assert ask(api, {"emulate": "always"}, tool_choice=choice).calls == [LS]
    sent = server.requests[-1]
    schema = sent["text" if api == "responses" else "output_config"]["format"]["schema"]
    assert [call["properties"]["name"] for call in schema["properties"]["calls"]["items"]["anyOf"]] == [
        {"const": "run"}
    ]
    assert "tool_choice" not in sent


@pytest.mark.parametrize(
    ("api", "options", "calls"),
    [
        ("responses", {"tool_choice": "none"}, []),
        ("responses", {"tool_choice": {"type": "web_search_preview"}}, []),
        ("responses", {"parallel_tool_calls": False}, [("ping", {})]),
        (
            "responses",
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "run"}]}},
            [LS],
        ),
        ("messages", {"tool_choice": {"type": "none"}}, []),
        ("messages", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, [("ping", {})]),
    ],
)
def test_other_choices(api, options, calls, ask, server):
    server.play(hermes("ping") + LEAK, LEAK)
    assert ask(api, **options).calls == calls


def test_text_in_an_error_becomes_the_reply(api, ask, server):
    server.play((400, {"error": {"code": "tool_use_failed", "failed_generation": LEAK}}))
    assert ask(api)[:2] == ("", [LS])


@pytest.mark.parametrize("api", NEW_APIS)
def test_a_stream_that_stops_short_is_read_as_cut(api):
    events = wire.events(api, Said('<tool_call>{"name": "save", "arguments": {"path": "a"}'))
    result, _ = stream(events[:-2] if api == "messages" else events[:-1])
    assert (result.tool_calls, [each.reason for each in result.rejected]) == ([], ["truncated"])


def test_the_proxy_ends_a_broken_stream_with_the_protocols_error(api, proxied):
    server, url = proxied
    server.play([*wire.events(api, Said("Looking at it."))[:4], BREAK])
    with sdks.client_for(api, url) as client, pytest.raises(Exception, match="broke off") as raised:
        sdks.ask(api, client, sdks.request_for(api), is_streamed=True)
    assert type(raised.value).__module__.partition(".")[0] in ("openai", "anthropic", "ollama")


def test_the_proxys_own_errors_have_the_protocols_shape(api, proxied):
    error = httpx.post(proxied[1].removesuffix("/v1") + PATHS[api], content=b"{", timeout=DEADLINE).json()
    message = "The request's body is not a JSON object."
    assert (error["error"] if api == "ollama" else error["error"]["message"]) == message
    assert error.get("type") == ("error" if api == "messages" else None)


def test_the_proxy_passes_on_ollamas_other_routes(proxied):
    with sdks.client_for("ollama", proxied[1]) as client:
        assert client.list().models == []
    assert proxied[0].gets[-1] == "/api/tags"


@pytest.mark.parametrize(
    ("api", "sign"), [("responses", '"keepalive"'), ("messages", "event: ping"), ("ollama", '"content":""')]
)
def test_a_held_call_is_no_silence(api, sign, server, monkeypatch):
    monkeypatch.setattr("toolcall_parse._agent.response.QUIET_SECONDS", -1)
    events = wire.events(api, Said(LEAK))
    go_on = threading.Event()
    server.play([*events[:8], go_on, *events[8:]])
    request = {**sdks.request_for(api), "stream": True}
    url = server.url.removesuffix("/v1") + PATHS[api]
    body = b""
    with httpx.Client(timeout=DEADLINE) as client, wrap(client).stream("POST", url, json=request) as response:
        for piece in response.iter_bytes():
            body += piece
            if sign.encode() in body:  # the server holds the rest of the call until then
                go_on.set()
    server.play([body])
    with sdks.client_for(api, server.url) as client:
        assert sdks.ask(api, client, sdks.request_for(api), is_streamed=True).calls == [LS]


def test_a_client_that_wrap_does_not_know_is_refused():
    class Client:
        chat = _client = object()

        def copy(self, **options):
            pytest.fail("a method of an unknown client was called")

    with pytest.raises(TypeError, match=r"OpenAI, Anthropic or Ollama.*not Client"):
        wrap(Client())


@pytest.mark.parametrize("method", ["with_options", "copy"])
@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_copy_with_another_http_client_stays_wrapped(server, api, method):
    server.play(LEAK)
    seen = []
    sdk = anthropic if api == "messages" else openai
    hooks = {"request": [lambda request: seen.append(request.method)]}
    with sdks.client_for(api, server.url) as original, sdk.DefaultHttpxClient(event_hooks=hooks) as mine:
        client = getattr(wrap(original).with_options(timeout=9), method)(http_client=mine)
        assert sdks.ask(api, client, sdks.request_for(api), is_streamed=False).calls == [("run", {"cmd": "ls"})]
    assert (type(client), client.timeout, seen[-1]) == (type(original), 9, "POST")
