"""What follows a try, in each protocol, whole and streamed."""

import json
import logging

import pytest

from tests import sdks, wire
from tests.support import hermes
from tests.turns.support import ASK, BAD, GOOD, LS, PEG, asks_for, choice, fails, fails_late, named, step, turns_in
from tests.wire import APIS, Said
from toolcall_parse import ToolCallError, wrap

XML = "XML syntax error on line 4: element <parameter> closed by </function>"
LEAK = hermes("run", cmd="ls")
PING = Said(calls=[("ping", "{}")])
WITH_CHOICE = APIS[:3]


@pytest.fixture(params=APIS)
def api(request):
    return request.param


def feedback(server, number=-1):
    return turns_in(server.requests[number])[-1]["content"]


# The server's parser


@pytest.mark.parametrize("fail", [fails, fails_late])
@pytest.mark.parametrize(("then", "text", "calls"), [(GOOD, "", [LS]), (Said("Two files."), "Two files.", [])])
def test_after_a_parser_failure_the_model_is_told_and_its_reply_stands(
    api, fail, then, text, calls, replay, is_streamed
):
    def reply(request):
        if len(turns_in(request)) > 1:
            return then
        failure = fail(api, PEG)
        return failure(request) if callable(failure) else failure

    assert replay(api, reply, sdks.request_for(api), is_streamed)[:2] == (text, calls)


def test_the_last_try_takes_the_parser_out_of_the_way_for_one_turn(api, ask, server, is_streamed):
    def reply(request):
        if "tools" in request or "<tool_call>" in json.dumps(request):
            return fails(api, XML)
        return '<function_call>{"name": "run", "arguments": {"cmd": "ls"}}</function_call>'

    server.play(reply)
    with sdks.client_for(api, server.url) as plain:
        client = wrap(plain, formats=["qwen-xml"])
        for _ in range(2):
            assert sdks.ask(api, client, sdks.request_for(api), is_streamed=is_streamed).calls == [LS]
    assert ["tools" in request for request in server.requests] == [True, True, False] * 2


@pytest.mark.parametrize("fail", [fails, fails_late])
def test_a_parser_that_never_recovers_raises_the_servers_own_error(api, fail, ask, server):
    server.play(fail(api, PEG))
    with pytest.raises(Exception, match="peg-native") as raised:
        ask(api)
    assert (type(raised.value).__module__.partition(".")[0], len(server.requests)) in {
        (sdk, 3) for sdk in ("openai", "anthropic", "ollama")
    }


@pytest.mark.parametrize(
    ("then", "whole", "streamed", "calls"),
    [
        (Said("I looked.", GOOD.calls), "I looked.", "I looked. So", [LS]),
        (Said("I looked. So it is empty."), *["I looked. So it is empty."] * 2, []),
        (Said("Empty."), "Empty.", "I looked. So\n\nEmpty.", []),
    ],
)
def test_text_that_was_shown_is_not_shown_again(api, then, whole, streamed, calls, ask, server, is_streamed):
    server.play(fails_late(api, PEG, Said("I looked. So")), then)
    assert ask(api)[:2] == (streamed if is_streamed else whole, calls)


def test_reasoning_that_an_error_broke_off_is_closed(api, ask, server):
    server.play(fails_late(api, PEG, Said(reasoning="They want a list.")), GOOD)
    assert ask(api).calls == [LS]


@pytest.mark.parametrize("fail", [fails, fails_late])
def test_an_error_that_quotes_a_whole_call_needs_no_retry(api, fail, ask, server):
    server.play(fail(api, f"Failed to parse input at pos 12: {LEAK}"))
    assert (ask(api)[:2], len(server.requests)) == (("", [LS]), 1)


@pytest.mark.parametrize("tail", [LEAK[:-14], LEAK + '"}}</tool_call>', f"ls\n{LEAK}", hermes("run"), "</tool_call>"])
def test_a_quote_that_may_be_a_part_is_no_call(api, tail, ask, server):
    server.play(fails(api, f"Failed to parse input at pos 12: {tail}"), PING)
    assert ask(api).calls == [("ping", {})]


def test_a_quote_is_read_in_its_place(api, server):
    before = Said("I will not run this:\n\n```\n")
    server.play(fails_late(api, f"Failed to parse input at pos 12: {LEAK}", before), "No.")
    with sdks.client_for(api, server.url) as client:
        assert sdks.ask(api, wrap(client), sdks.request_for(api), is_streamed=True).calls == []


def test_a_known_error_under_status_200(api, ask, server):
    server.play(fails(api, PEG, 200), GOOD)
    assert ask(api).calls == [LS]


def test_one_that_stays_is_raised_and_does_not_pass_for_a_reply(ask, server):
    server.play((200, {"error": {"message": PEG}}))
    with pytest.raises(Exception, match="peg-native"):
        ask("chat")


@pytest.mark.parametrize("ending", [{"type": "error", "message": PEG}, {"type": "response.failed"}])
def test_the_responses_protocols_own_error_events(ending, server):
    failed = wire.response([], status="failed", error={"code": "server_error", "message": PEG})
    ending = ending if "message" in ending else {**ending, "response": failed}
    server.play([wire.events("responses", Said())[0], ending], GOOD)
    with sdks.client_for("responses", server.url) as client:
        assert sdks.ask("responses", wrap(client), sdks.request_for("responses"), is_streamed=True).calls == [LS]


# Replies that go nowhere


@pytest.mark.parametrize(
    "first", [Said(), Said("\n\n"), Said(reasoning="I should list it."), Said("<think>Hm.</think>")]
)
@pytest.mark.parametrize(("then", "text", "calls"), [(GOOD, "", [LS]), (Said("It is empty."), "It is empty.", [])])
def test_an_empty_reply_is_asked_to_go_on(api, first, then, text, calls, ask, server):
    server.play(first, then)
    seen = ask(api)
    assert (seen.text.strip(), seen.calls, seen.tokens) == (text, calls, 2)
    assert "Your last reply was empty" in feedback(server)


def test_ollamas_empty_message_has_no_list_of_blocks(server):
    server.play(wire.message(None, tokens=20), GOOD)
    with sdks.client_for("messages", server.url) as client:
        assert sdks.ask("messages", wrap(client), sdks.request_for("messages"), is_streamed=False).calls == [LS]


def test_loading_a_model_on_ollama_is_no_empty_reply(server):
    server.play({**wire.whole("ollama", Said(tokens=0)), "done_reason": "load"})
    with sdks.client_for("ollama", server.url) as client:
        assert wrap(client).chat(**sdks.request_for("ollama", [])).done_reason == "load"
    assert len(server.requests) == 1


def test_one_that_stays_empty_is_an_error(api, ask, server):
    server.play(Said())
    with pytest.raises(ToolCallError, match="no call and no answer"):
        ask(api)
    assert ask(api, {"strict": False})[:2] == ("", [])


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("responses", wire.response([{"id": "sh_1", "type": "local_shell_call", "call_id": "a", "action": {}}])),
        ("responses", wire.response([{**wire.message_item(""), "content": [{"type": "refusal", "refusal": "No."}]}])),
        ("messages", wire.message([{"type": "server_tool_use", "id": "a", "name": "web_search", "input": {}}])),
        ("chat", {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "No."}}]}),
        ("chat", {"choices": [{"message": {"role": "assistant", "content": ""}, "finish_reason": "content_filter"}]}),
        ("chat", wire.whole("chat", Said(reasoning="Hm", is_cut=True))),
    ],
)
def test_what_only_looks_empty_passes(api, reply, server):
    server.play(reply)
    with sdks.client_for(api, server.url) as client:
        sdks.resource(api, wrap(client)).create(**sdks.request_for(api))
    assert len(server.requests) == 1


ANNOUNCEMENTS = [
    "Let me check.",
    "That failed. I'll now search the logs for the error.",
    "First, I need to read the config:",
    "Okay, let's take a look at the tests.\n",
    "Please wait while I frobnicate it...",
    "I didn't find it. I'll list everything.",
    "Voici les fichiers :",
    "It looks like a typo, so let me search again.",
    "Let me find some examples.",
    "让我查一下。",
]
ANSWERS = [
    "Sure.",
    "I'll use metric units from now on.",
    "I'll be here.",
    "Booking confirmed.",
    "Send me the name, and I'll look it up.",
    "Which file is it? I'll open it.",
    "Please send the name. I'll look it up.",
    "The plan:\n1. I'll read it.\n2. I'll mend it.",
    'You could write: "Hello. I\'ll come at five."',
    "I'm looking forward to it!",
    "Let me know if you want more.",
    "Shall I check the logs?",
    "I'll check the logs if you agree.",
    "I'll run it when you are ready.",
    "Let me list them: a.md and b.md.",
    "Let me check. It is empty.",
    "I'll write it:\n\n```sh\n# let me check\nls\n```",
    "Running the script wipes the disk.",
    "请告诉我文件名，我来查一下。",
]


@pytest.mark.parametrize("text", ANNOUNCEMENTS + ANSWERS)
def test_only_an_announced_step_is_asked_about(text, ask, server):
    server.play(text, GOOD)
    assert ask("chat")[:2] == (text, [LS] if text in ANNOUNCEMENTS else [])


@pytest.mark.parametrize(("then", "calls"), [(GOOD, [LS]), (Said("Let me look."), []), (fails("chat", "boom"), [])])
def test_without_a_call_the_announcement_stands(api, then, calls, ask, server):
    server.play("Let me check.", then)
    assert (ask(api)[:2], len(server.requests)) == (("Let me check.", calls), 2)


# Calls that are not meant


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "<think>Hm.</think>{}"])
def test_an_answer_in_the_callers_own_format_is_no_call(api, form, ask, server):
    answer = '{"name": "run", "arguments": {"cmd": "ls"}}'
    server.play(form.format(answer))
    seen = ask(api, **asks_for(api, {"type": "object", "required": ["name"]}))
    assert (seen.text, seen.calls, len(server.requests)) == (form.format(answer).rpartition(">")[2], [], 1)
    assert ask(api, **asks_for(api, {"type": "object", "required": ["verdict"]})).calls == [LS]


def test_a_copy_holds_back_what_follows_and_costs_no_retry(api, ask, server):
    server.play(Said(calls=[("run", json.dumps({"cmd": key})) for key in "1001"]))
    assert (ask(api).calls, len(server.requests)) == ([("run", {"cmd": key}) for key in "10"], 1)


# Loops


def looping(api, *results):
    steps = [step(api, f"call_{number}", *LS, result) for number, result in enumerate(results)]
    return [ASK, *(turn for each in steps for turn in each)]


@pytest.mark.parametrize(
    ("then", "text", "calls"),
    [(PING, "", [("ping", {})]), (GOOD, "", [LS]), (Said("It is gone."), "It is gone.", []), (BAD, "", [LS])],
)
def test_the_third_equal_call_is_questioned_once(api, then, text, calls, ask, server):
    server.play(GOOD, then)
    assert ask(api, history=looping(api, "No such folder.", "No such folder."))[:2] == (text, calls)
    assert "the same result" in feedback(server, 1)


def test_what_is_no_loop(api, ask, server):
    twice = looping(api, "a", "a")
    server.play(GOOD)
    histories = [looping(api, "a"), looping(api, "10%", "20%"), [*twice, ASK], twice + step(api, "b", "ping", {}, "a")]
    for history in histories:
        ask(api, history=history)
    server.play(Said(calls=[*PING.calls, *GOOD.calls]))
    ask(api, history=twice)
    assert len(server.requests) == len(histories) + 1


# tool_choice


@pytest.mark.parametrize("api", WITH_CHOICE)
def test_a_named_tool_is_enforced_by_offering_only_it_and_then_by_a_schema(api, ask, server):
    server.play(PING, PING, '{"name": "run", "arguments": {"cmd": "ls"}}')
    assert ask(api, tool_choice=named(api, "run")).calls == [LS]
    _, narrowed, constrained = server.requests
    assert (len(narrowed["tools"]), narrowed["tool_choice"]) == (1, choice(api, "required"))
    assert "tools" not in constrained
    assert '"const": "run"' in json.dumps(constrained)


@pytest.mark.parametrize("api", WITH_CHOICE)
def test_a_required_call_that_never_comes_leaves_the_answer_and_a_warning(api, ask, server, caplog):
    server.play("Hello!", "Hi!")
    assert ask(api, tool_choice=choice(api, "required"))[:2] == ("Hello!", [])
    assert len(server.requests) == 3
    assert "gave up a turn of 'm': fault tool_choice_ignored" in caplog.text


@pytest.mark.parametrize("api", WITH_CHOICE)
def test_where_none_is_ignored_the_tools_are_taken_away(api, ask, server):
    server.play(lambda request: GOOD if "tools" in request else f"<think>{LEAK}")
    assert ask(api, tool_choice=choice(api, "none"))[:2] == (f"<think>{LEAK}", [])


@pytest.mark.parametrize("api", WITH_CHOICE)
@pytest.mark.parametrize(
    "text", ['{"cmd": "ls"}', '\ufeff\n```JSON\r\n{"cmd": "ls"}\r\n```\n', '<think>Hm.</think>{"cmd": "ls",}']
)
def test_a_forced_tools_bare_arguments_are_the_call(api, text, ask, server):
    server.play(text)
    assert (ask(api, tool_choice=named(api, "run"))[:2], len(server.requests)) == (("", [LS]), 1)


@pytest.mark.parametrize("text", ['{"cmd": "ls"} is one way.', '```python\n{"cmd": "ls"}\n```', '{"cmd": "ls', "`ls`"])
def test_anything_else_stays_text(text, ask, server):
    server.play(text)
    assert ask("chat", tool_choice=named("chat", "run"))[:2] == (text, [])
    server.play('{"cmd": "ls"}')
    assert ask("chat")[:2] == ask("chat", tool_choice="required")[:2] == ('{"cmd": "ls"}', [])


def test_invalid_bare_arguments_are_never_a_call(ask, server):
    server.play('{"timeout": 2}')
    with pytest.raises(ToolCallError, match="invalid arguments"):
        ask("chat", tool_choice=named("chat", "run"))
    assert ask("chat", {"strict": False}, tool_choice=named("chat", "run"))[:2] == ('{"timeout": 2}', [])


# The turn as a whole


def test_a_retry_that_the_limit_cut_ends_as_any_cut_reply(api, ask, server):
    server.play(BAD, GOOD._replace(is_cut=True))
    seen = ask(api)
    assert (seen.calls, seen.is_cut, len(server.requests)) == ([], True, 3)


def test_each_step_is_logged_without_the_models_words(api, ask, server, caplog):
    caplog.set_level(logging.INFO, "toolcall_parse")
    server.play(
        fails(api, "error parsing tool call: raw='private'"), Said("private", [("run", '{"private": 1}')]), GOOD
    )
    ask(api)
    lines = [record.getMessage() for record in caplog.records if record.name == "toolcall_parse"]
    assert lines == [
        "try 1 with 'm' ended in parser_failed; next: asked_again",
        "try 2 with 'm' ended in invalid_arguments; next: asked_again, reply_schema",
        "mended a turn of 'm': fault parser_failed, invalid_arguments; remedy asked_again, reply_schema; tries 3",
    ]


@pytest.mark.parametrize("api", WITH_CHOICE)
@pytest.mark.parametrize(("message", "requests"), [(PEG, 3), ("System message must be at the beginning", 1)])
def test_the_sdk_does_not_multiply_our_tries(api, message, requests, server, is_streamed):
    server.play(fails(api, message))
    with sdks.client_for(api, server.url) as plain, pytest.raises(Exception, match=message):
        sdks.ask(api, wrap(plain.with_options(max_retries=2)), sdks.request_for(api), is_streamed=is_streamed)
    assert len(server.requests) == requests


def test_only_a_retry_that_becomes_the_response_is_stored(ask, server):
    server.play(Said(), BAD, GOOD)
    ask("responses")
    assert [request.get("store") for request in server.requests] == [None, None, False]


def test_each_of_several_choices_is_mended_by_itself(server):
    first = wire.whole("chat", GOOD)
    first["choices"].append({**wire.whole("chat", Said())["choices"][0], "index": 1})
    server.play(first, "Two files.")
    with sdks.client_for("chat", server.url) as client:
        reply = wrap(client).chat.completions.create(**sdks.request_for("chat"), n=2)
    assert [(each.finish_reason, each.message.content) for each in reply.choices] == [
        ("tool_calls", ""),
        ("stop", "Two files."),
    ]
    assert [request.get("n") for request in server.requests] == [2, None]


@pytest.mark.parametrize("api", APIS[:3])
def test_a_reply_that_is_only_a_call_where_none_is_allowed_is_asked_for_again_without_tools(api, ask, server):
    call = f"{hermes('run', cmd='ls')}\n"
    server.play(call, "Two files.")
    assert ask(api, tool_choice=choice(api, "none"))[:2] == ("Two files.", [])
    assert ["tools" in request for request in server.requests] == [True, False]
    server.play(call)
    assert ask(api, tool_choice=choice(api, "none"))[:2] == (call, [])


@pytest.mark.parametrize("text", ["{} is how.", "Like this: {}", "<think>Hm.</think>{}", "<tool_call>"])
def test_any_other_text_then_stays_as_it_is(text, ask, server):
    text = text.format(hermes("run", cmd="ls"))
    server.play(text, "Two files.")
    assert ask("chat", tool_choice="none")[:2] == (text, [])


def test_the_try_that_confirms_a_shown_call_never_hears_of_it(api, ask, server):
    shown = 'The listing.\n\n```json\n{"name": "run", "arguments": {"cmd": "ls"}}\n```'
    server.play(shown, LEAK)
    assert ask(api)[:2] == (shown, [LS])
    assert "The listing." not in json.dumps(server.requests[1])
