"""With no options, each protocol delivers valid calls, or the model's answer, or an error."""

import json
from unittest.mock import ANY

import pytest
from anthropic import APIConnectionError

from tests import sdks, wire
from tests.support import TOOLS, hermes
from tests.wire import APIS, Said
from toolcall_parse import ToolCallError, normalize, wrap

LS = ("run", {"cmd": "ls"})
GOOD, BAD = ("run", '{"cmd": "ls"}'), ("run", '{"cmd": "ls", "timeout": "private-text"}')
UNANNOUNCED = 'The folder.\n\n```json\n{"name": "run", "arguments": {"cmd": "ls"}}\n```'
FINISHES = ('"finish_reason": "', '"response.completed"', '"message_delta"', '"done": true')
LIMITS = {
    "chat": {"max_tokens": 20},
    "responses": {"max_output_tokens": 20},
    "messages": {"max_tokens": 20},
    "ollama": {"options": {"num_predict": 20}},
}

pytestmark = pytest.mark.parametrize("api", APIS)


@pytest.mark.parametrize(
    "said",
    [Said(calls=[BAD]), Said(hermes("run", timeout=1)), Said(hermes("private-text")), Said(calls=[BAD, GOOD])],
)
def test_a_call_that_stays_rejected_is_an_error(api, said, ask, server, caplog):
    server.play(said)
    with pytest.raises(ToolCallError):
        ask(api)
    assert len(server.requests) == 3
    assert caplog.records
    assert "private-text" not in caplog.text


@pytest.mark.parametrize(
    ("replies", "text", "calls", "requests"),
    [
        ([Said(calls=[BAD]), Said(calls=[GOOD])], "", [LS], 2),
        ([Said(hermes("fly")), Said(calls=[GOOD])], "", [LS], 2),
        ([Said(calls=[BAD]), Said("Which folder?")], "Which folder?", [], 2),
        ([Said(calls=[GOOD, BAD, ("ping", "{}")])], "", [LS], 3),
        ([Said(calls=[GOOD, BAD]), Said("Sorry.")], "Sorry.", [LS], 2),
        ([Said(calls=[GOOD] * 9)], "", [LS], 1),
        ([Said(UNANNOUNCED), Said(calls=[GOOD])], UNANNOUNCED, [LS], 2),
        ([Said(UNANNOUNCED), Said("No.")], UNANNOUNCED, [], 2),
        ([Said(UNANNOUNCED)], UNANNOUNCED, [], 2),
        ([Said(UNANNOUNCED), Said(calls=[BAD])], UNANNOUNCED, [], 3),
    ],
)
def test_what_stands_after_asking_again(api, replies, text, calls, requests, ask, server):
    server.play(*replies)
    seen = ask(api)
    assert (seen.text, seen.calls, seen.is_cut, len(server.requests)) == (text, calls, False, requests)


def test_an_answer_in_words_follows_the_text_before_it(api, ask, server):
    server.play(Said("On it.", [BAD]), Said("Which folder?"))
    assert ask(api).text == "On it.\n\nWhich folder?"


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("said", [Said(calls=[GOOD], is_cut=True), Said(calls=[GOOD], tokens=20)])
def test_a_cut_call_is_not_delivered_though_the_server_closed_it(api, said, strict, ask, server):
    server.play(said)
    seen = ask(api, {"strict": strict}, **LIMITS[api])
    assert (seen.text, seen.calls, seen.is_cut, len(server.requests)) == ("", [], True, 2)


def test_without_strict_the_servers_own_invalid_calls_pass(api, ask, server):
    server.play(Said(calls=[BAD, ("fly", "{}"), GOOD]))
    assert ask(api, {"strict": False}).calls == [("run", json.loads(BAD[1])), ("fly", {}), LS]


def test_a_servers_broken_arguments_never_become_the_answer(api):
    broken = '{"cmd": "ls do'
    whole = wire.whole(api, Said(calls=[("run", broken)]))
    with pytest.raises(ToolCallError):
        normalize(whole, TOOLS)
    assert normalize(whole, TOOLS, strict=False) == {**whole, "toolcall_parse": ANY}


def test_a_stream_that_ends_with_no_finish_is_an_error(api, server):
    events = wire.events(api, Said("One moment.", [GOOD]))
    last = next(n for n, event in enumerate(events) if any(word in json.dumps(event) for word in FINISHES))
    server.play(events[:last])
    with sdks.client_for(api, server.url) as client, pytest.raises((ConnectionError, APIConnectionError)):
        sdks.ask(api, wrap(client), sdks.request_for(api), is_streamed=True)
