"""Replies that a schema holds to calls or an answer: turns that are guided, and the retry of a rejected call."""

import json

import httpx
import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import sdks, wire
from tests.support import TOOLS, hermes, tool
from tests.turns.support import ASK, BAD, GOOD, LS, asks_for, choice, fails, named, step, turns_in
from tests.wire import APIS, Said
from toolcall_parse import ToolCallError, Toolset, wrap

GUIDED = {"emulate": "guided"}
every_api = pytest.mark.parametrize("api", APIS)
FILES = [
    tool("list_files"),
    tool("read", ["path"], path="string"),
    tool("remove", ["path"], path="string"),
    tool("write", ["path", "text"], path="string", text="string", mode="integer"),
    tool("order", ["count", "size"], count="number", size={"enum": ["small", "large"]}, gift="boolean"),
]
RUN = ("run", {"cmd": "ls the files"})


def calling(*calls):
    return json.dumps({"calls": [{"name": name, "arguments": arguments} for name, arguments in calls]})


def answering(text):
    return json.dumps({"answer": text})


def schema_in(request):
    holder = request.get("response_format", {}).get("json_schema") or request.get("output_config", {}).get("format")
    return holder["schema"] if holder else request.get("format")


def allows(request, reply):
    return jsonschema.Draft202012Validator(schema_in(request)).is_valid(json.loads(reply))


@pytest.fixture
def ask_of_files(ask):
    def ask_of_files(question, *history, **request):
        return ask("chat", GUIDED, history=[{"role": "user", "content": question}, *history], tools=FILES, **request)

    return ask_of_files


# The form


@every_api
def test_an_emulated_turn_is_held_to_calls_or_an_answer(api, ask, server):
    server.play(calling(RUN, ("run", {"cmd": "wc the files"})), answering('Two: "a"\n\tand é 😀.'))
    calls, answer = ask(api, GUIDED), ask(api, GUIDED)
    assert (calls.calls, calls.text) == ([RUN, ("run", {"cmd": "wc the files"})], "")
    assert (answer.calls, answer.text) == ([], 'Two: "a"\n\tand é 😀.')
    sent, _ = server.requests
    replies = [calling(RUN), answering("No."), calling(), calling(("run", {})), calling(("fly", {}))]
    assert [allows(sent, reply) for reply in replies] == [True, True, False, False, False]


@every_api
def test_a_healthy_turn_gets_no_schema_and_its_json_stays(api, ask, server):
    server.play(answering("Two."))
    assert (ask(api).text, schema_in(server.requests[0])) == (answering("Two."), None)


@pytest.mark.parametrize(
    ("reply", "text", "calls", "reasoning"),
    [
        ("Two files.", "Two files.", [], ""),
        (hermes("run", cmd="ls"), "", [LS], ""),
        ('{"name": "run", "arguments": {"cmd": "ls"}}', "", [LS], ""),
        ('\r\n```json\r\n{\r\n  "answer" : "Two."\r\n}\r\n```\r\n', "Two.", [], ""),
        ('{"answer": "It said "no", and "bye"."}', 'It said "no", and "bye".', [], ""),
        ('{"answer": "Two."}<|im_end|>', "Two.", [], ""),
        ('{"answer": "On it.", ' + calling(RUN)[1:], "On it.", [RUN], ""),
        (answering("On it.") + "\n" + calling(RUN), "On it.", [RUN], ""),
        ('<think>Say {"answer": "x"}.</think>\n' + answering("Two."), "Two.", [], 'Say {"answer": "x"}.'),
        ("<think>List them.</think>\n" + calling(RUN), "", [RUN], "List them."),
        ('The file holds {"answer": "42"}.', 'The file holds {"answer": "42"}.', [], ""),
        ('{"answer": 42}', '{"answer": 42}', [], ""),
        ('{"answers": "a"}', '{"answers": "a"}', [], ""),
    ],
)
def test_a_server_may_ignore_the_schema(reply, text, calls, reasoning, ask, server):
    server.play(reply)
    seen = ask("chat", GUIDED)
    assert (seen.text, seen.calls, seen.reasoning, len(server.requests)) == (text, calls, reasoning, 1)


def streamed_texts(pieces):
    events = wire.events("chat", Said(pieces))
    body = b"".join(wire.encode("chat", event) for event in events) + b"data: [DONE]\n\n"
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=body))
    client = wrap(httpx.Client(transport=transport), retries=0, **GUIDED)
    lines = client.post("http://llama/v1/chat/completions", json=sdks.request_for("chat", stream=True)).text.split("\n")
    chunks = [json.loads(line.removeprefix("data:")) for line in lines if "{" in line]
    return [text for chunk in chunks for each in chunk["choices"] if (text := each["delta"].get("content"))]


def test_an_answer_streams_as_it_is_written():
    pieces = ['{"ans', 'wer": "Two', " files:\\", "na \\ud83d", '\\ude00"', "}"]
    assert streamed_texts(pieces) == ["Two", " files:", "\na ", "😀"]


@given(
    st.lists(st.text(max_size=4) | st.sampled_from(['"}', "\\", "```", '", "calls"', "😀"])), st.booleans(), st.data()
)
def test_any_answer_arrives_whole_however_it_is_cut_up(parts, is_ascii, data):
    answer = "A" + "".join(parts)
    text = json.dumps({"answer": answer}, ensure_ascii=is_ascii)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(text) - 1))))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    assert "".join(streamed_texts(pieces)) == answer


@every_api
def test_a_cut_answer_is_still_prose(api, ask, server):
    server.play(Said('{"answer": "Two fil\\u00', is_cut=True))
    seen = ask(api, GUIDED)
    assert (seen.text, seen.is_cut) == ("Two fil", True)


@pytest.mark.parametrize(
    ("second", "calls"), [(answering("No."), []), (calling(RUN), [RUN]), (calling(("ping", {})), [])]
)
def test_a_call_inside_an_answer_runs_only_if_a_fresh_try_makes_it(second, calls, ask, server):
    shown = hermes("run", cmd="rm the files")
    server.play(answering(shown), second)
    seen = ask("chat", GUIDED)
    assert (seen.calls, seen.text) == (calls, shown)
    assert "rm the files" not in json.dumps(server.requests[1])


@every_api
def test_the_callers_own_format_stays(api, ask, server):
    server.play(answering("Two."))
    assert ask(api, GUIDED, **asks_for(api, {"type": "object"})).text == answering("Two.")
    assert "your words" not in json.dumps(server.requests[0])


@pytest.mark.parametrize(
    "request_",
    [{"stop": ["\nUser:"]}, {"tool_choice": "none"}, {"history": [ASK, {"role": "assistant", "content": "I"}]}],
)
def test_a_request_that_needs_plain_text_gets_no_schema(request_, ask, server):
    server.play("Two.")
    assert (ask("chat", GUIDED, **request_).text, schema_in(server.requests[0])) == ("Two.", None)


def test_tool_choice_shapes_the_schema(ask, server):
    server.play(calling(RUN))
    for fields in {"tool_choice": choice("chat", "required")}, {"tool_choice": named("chat", "run")}:
        assert ask("chat", {**GUIDED, "formats": ["qwen-xml"]}, **fields).calls == [RUN]
    ask("chat", GUIDED, parallel_tool_calls=False)
    replies = [answering("No."), calling(("ping", {})), calling(RUN, RUN)]
    assert [[allows(sent, reply) for reply in replies] for sent in server.requests] == [
        [False, True, True],
        [False, False, True],
        [True, True, False],
    ]


def test_the_schema_keeps_a_tools_references_working(ask, server):
    class Stop(pydantic.BaseModel):
        town: str
        then: "Stop | None" = None

    server.play("Two.")
    ask("chat", GUIDED, tools=Toolset([Stop]).to_openai() + TOOLS)
    assert allows(server.requests[0], calling(("Stop", {"town": "a", "then": {"town": "b"}})))
    assert not allows(server.requests[0], calling(("Stop", {"town": "a", "then": {"town": 1}})))


def test_a_schema_never_bends_a_value_to_fit_its_bounds(ask, server):
    too_much = calling(("pay", {"amount": 5000}))
    server.play(too_much)
    with pytest.raises(ToolCallError, match="maximum of 500"):
        ask("chat", GUIDED, tools=[tool("pay", ["amount"], amount={"type": "integer", "maximum": 500})])
    assert all(allows(sent, too_much) for sent in server.requests)


@every_api
@pytest.mark.parametrize(("status", "schemas"), [(400, [True, False, False]), (500, [True, False, True, False])])
def test_a_refused_schema_gives_way_to_tags_and_only_a_sure_refusal_is_remembered(api, status, schemas, server):
    server.play(lambda request: fails(api, "Unknown field.", status) if schema_in(request) else hermes("run", cmd="ls"))
    with sdks.client_for(api, server.url) as plain:
        client = wrap(plain, **GUIDED)
        assert [sdks.ask(api, client, sdks.request_for(api), is_streamed=False).calls for _ in "ab"] == [[LS], [LS]]
    assert [bool(schema_in(sent)) for sent in server.requests] == schemas
    assert "<tool_call>" in json.dumps(server.requests[-1])


# Calls that come too early, guesses and repeats

READ, REMOVE = ("read", {"path": "a.log"}), ("remove", {"path": "b.log"})


@pytest.mark.parametrize(
    ("calls", "delivered"),
    [
        ([READ, ("write", {"path": "b.log", "text": "the text of a.log"}), REMOVE], 1),
        ([READ, ("remove", {"path": "a.log"})], 1),
        ([("list_files", {}), REMOVE], 1),
        ([READ, REMOVE], 2),
        ([READ, ("read", {"path": "b.log"}), ("list_files", {})], 3),
        ([READ, ("write", {"path": "b.log", "text": "Hello", "mode": 644})], 2),
    ],
)
def test_a_call_that_may_need_an_earlier_ones_result_waits(calls, delivered, ask_of_files, server, caplog):
    server.play(calling(*calls))
    assert ask_of_files("Tidy a.log and b.log, and say hello.").calls == calls[:delivered]
    assert len(server.requests) == 1
    assert ("rejected a tool call as unconfirmed" in caplog.text) == (delivered < len(calls))


@pytest.mark.parametrize(
    ("question", "call", "is_guess"),
    [
        ("Remove the old log.", ("remove", {"path": "app1.txt"}), True),
        ("Order some for room 412.", ("order", {"count": 12, "size": "large"}), True),
        ("Order 012.", ("order", {"count": 12.0, "size": "large", "gift": True}), False),
        ("Order 0.25 of it.", ("order", {"count": 0.25, "size": "small"}), False),
        ("Remove A.LOG.", ("remove", {"path": "./old/a.log"}), False),
        ("删除草稿文件", ("remove", {"path": "草稿"}), False),
        ("Put a poem in p.", ("write", {"path": "p", "text": "Waves roll on. " * 10, "mode": 7}), False),
        ("Empty p.", ("write", {"path": "p", "text": ""}), False),
    ],
)
def test_a_guess_is_asked_about_once(question, call, is_guess, ask_of_files, server):
    server.play(calling(call))
    assert (ask_of_files(question).calls, len(server.requests)) == ([call], 1 + is_guess)


@every_api
@pytest.mark.parametrize(
    ("second", "calls", "text"), [(calling(("ping", {})), [("ping", {})], ""), (answering("Which?"), [], "Which?")]
)
def test_a_guess_gives_way_to_a_look_up_or_a_question(api, second, calls, text, ask, server):
    server.play(calling(("run", {"cmd": "xyz"})), second)
    seen = ask(api, GUIDED)
    assert (seen.calls, seen.text) == (calls, text)
    assert "cmd 'xyz' is a guess" in json.dumps(turns_in(server.requests[1])[-1])


@every_api
def test_a_call_that_was_made_since_the_user_spoke_is_asked_about(api, ask, server):
    history = [ASK, *step(api, "call_1", *RUN, "a.txt"), *step(api, "call_2", "ping", {}, "up")]
    server.play(calling(RUN), answering("Done."))
    assert ask(api, GUIDED, history=history).text == "Done."
    server.play(calling(RUN))
    assert ask(api, GUIDED, history=history).calls == [RUN]
    assert ask(api, GUIDED, history=[*history, {"role": "assistant", "content": "Done."}, ASK]).calls == [RUN]
    assert len(server.requests) == 2 + 2 + 1


def test_a_model_that_goes_from_a_guess_to_a_repeat_must_answer(ask_of_files, server):
    server.play(calling(("order", {"count": 50, "size": "small"})), calling(READ), answering("How many?"))
    seen = ask_of_files("Order some, as in a.log.", *step("chat", "call_1", *READ, "empty"))
    assert (seen.calls, seen.text) == ([], "How many?")
    assert [allows(server.requests[-1], reply) for reply in (calling(READ), answering("No."))] == [False, True]


# The retry of a rejected call, where the server has tools of its own


@every_api
@pytest.mark.parametrize(
    ("second", "calls", "text"), [(calling(RUN), [RUN], ""), (GOOD, [LS], ""), (answering("Which?"), [], "Which?")]
)
def test_a_rejected_call_is_asked_for_under_the_schema(api, second, calls, text, ask, server):
    server.play(BAD, second)
    seen = ask(api)
    first, retry = server.requests
    assert (seen.calls, seen.text) == (calls, text)
    assert (retry["tools"], turns_in(retry)[0]) == (first["tools"], turns_in(first)[0])
    assert [allows(retry, reply) for reply in (calling(RUN), answering("No."), calling(("run", {})))] == [
        True,
        True,
        False,
    ]


@every_api
def test_a_retry_whose_schema_is_refused_goes_in_words(api, ask, server):
    server.play(BAD, fails(api, "failed to parse grammar", 400), GOOD)
    assert ask(api).calls == [LS]
    first, _, last = server.requests
    assert (last["tools"], schema_in(last), "your words" in json.dumps(last)) == (first["tools"], None, False)


@pytest.mark.parametrize("options", [{"emulate": "never"}, {}])
def test_no_schema_where_it_is_not_wanted_or_would_forbid_insisting(options, ask, server):
    server.play(BAD if options else Said(calls=[("run", '{"cmd": "ls", "colour": 1}')]), GOOD)
    assert (ask("chat", options).calls, schema_in(server.requests[1])) == ([LS], None)


@every_api
@pytest.mark.parametrize(
    "apology",
    [
        'Sorry, I should have written run(cmd="ls") for example. Is that right?',
        answering('My mistake. It should be {"name": "run", "arguments": {"cmd": "ls"}}, you see.'),
    ],
)
def test_words_that_still_show_the_call_are_no_answer(api, apology, ask, server):
    server.play(BAD, apology, calling(RUN))
    seen = ask(api)
    assert (seen.calls, seen.text, "tools" in server.requests[2]) == ([RUN], "", False)
    server.play(BAD, apology)
    with pytest.raises(ToolCallError):
        ask(api)


def test_a_doubt_about_a_retry_takes_back_no_call_that_was_accepted(ask, server):
    guess = ("run", {"cmd": "xyz"})
    server.play(Said(calls=[("ping", "{}"), ("run", "{}")]), calling(guess), answering("Which?"))
    assert ask("chat").calls == [("ping", {}), guess]


def test_a_model_that_insists_on_one_of_its_calls_is_not_stuck(ask_of_files, server):
    first, second = ("read", {"path": "AAPL"}), ("read", {"path": "MSFT"})
    server.play(calling(first, second), calling(first))
    assert (ask_of_files("Read of Apple and Microsoft.").calls, len(server.requests)) == ([first], 2)


@every_api
@pytest.mark.parametrize(("key", "calls", "text"), [("calls", [], "Done."), ("again", [RUN], "")])
def test_to_repeat_its_last_call_a_model_must_do_more_than_copy_it(api, key, calls, text, ask, server):
    second = calling(RUN).replace("calls", key)
    server.play(calling(RUN), second, answering("Done."))
    seen = ask(api, GUIDED, history=[ASK, *step(api, "call_1", *RUN, "pending")])
    assert (seen.calls, seen.text) == (calls, text)
    assert [allows(sent, second) for sent in server.requests[:2]] == [key == "calls", True]


def test_an_argument_named_again_is_no_wish_to_repeat(ask, server):
    ring = ("ring", {"again": True})
    server.play(calling(ring), calling(ring), answering("Done."))
    seen = ask(
        "chat", GUIDED, tools=[tool("ring", again="boolean")], history=[ASK, *step("chat", "call_1", *ring, "ok")]
    )
    assert (seen.calls, seen.text) == ([], "Done.")


@pytest.mark.parametrize(
    ("api", "lacks", "is_guided"),
    [
        ("chat", "tool_calls", True),
        ("responses", "tool_calls", True),
        ("messages", "tool_calls", False),
        ("chat", "tools", False),
    ],
)
def test_by_default_only_a_template_that_has_tools_and_loses_calls_is_guided(api, lacks, is_guided, ask, server):
    server.props = {"chat_template_caps": {"supports_tool_calls": False, f"supports_{lacks}": False}}
    server.play("Two.")
    ask(api)
    assert ("tools" in server.requests[0], bool(schema_in(server.requests[0]))) == (api == "messages", is_guided)


@pytest.mark.parametrize(("by_default", "asked"), [(False, None), (True, None), (True, False), (False, True)])
def test_a_model_that_thinks_keeps_its_own_template(by_default, asked):
    served = []

    def serve(request):
        if request.url.path == "/props":
            return httpx.Response(200, json={"chat_template": "", "chat_template_caps": {}})
        body = json.loads(request.content)
        if request.url.path != "/apply-template":
            served.append(body)
            return httpx.Response(200, json=wire.whole("chat", Said("Two.")))
        thinks = body.get("chat_template_kwargs", {}).get("enable_thinking", by_default)
        return httpx.Response(
            200, json={"prompt": str([thinks, body.get("tools"), [m["content"] for m in body["messages"]]])}
        )

    fields = {} if asked is None else {"chat_template_kwargs": {"enable_thinking": asked}}
    request = sdks.request_for("chat", **fields)
    wrap(httpx.Client(transport=httpx.MockTransport(serve))).post("http://llama/v1/chat/completions", json=request)
    thinks = by_default if asked is None else asked
    assert (served[0] == request, bool(schema_in(served[0]))) == (thinks, not thinks)
