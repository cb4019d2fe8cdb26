"""The calls that a server parsed itself: decorated, repeated, or listed in GPT's wrapper."""

import json

import pytest

from tests.support import TOOLS, calls_of, hermes, outcome, stream, tool
from toolcall_parse import (
    ArgumentsDelta,
    CallDropped,
    CallReady,
    CallRejected,
    CallStarted,
    Toolset,
    extract,
    normalize,
    normalize_stream,
)
from toolcall_parse._core.parser.server_calls import is_parallel
from toolcall_parse._tools.toolset import index_of

PARALLEL = "multi_tool_use.parallel"
LS = '{"cmd": "ls"}'
RUN = {"recipient_name": "functions.run", "parameters": {"cmd": "ls"}}
PING = {"recipient_name": "functions.ping", "parameters": {}}
BOTH = [{"name": "run", "arguments": {"cmd": "ls"}}, {"name": "ping", "arguments": {}}]


def message(name, arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def chunk(id=None, **function):
    return {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, "id": id, "function": function}]}}]}


def chunks(name, arguments):
    return [chunk("call_1", name=name), *(chunk(arguments=char) for char in arguments)]


def uses(*items):
    return json.dumps({"tool_uses": items})


def preview(events, index):
    return "".join(event.text for event in events if isinstance(event, ArgumentsDelta) and event.index == index)


def read(name, arguments, tools=TOOLS, **options):
    """The whole message's result, having checked that streams and their previews agree with it."""
    whole = extract(message(name, arguments), tools, **options)
    for previews in ("raw", "json"):
        result, events = stream(chunks(name, arguments), tools, previews=previews, **options)
        assert outcome(result) == outcome(whole)
        verdicts = [event for event in events if isinstance(event, CallReady | CallRejected)]
        assert [event.index for event in verdicts] == list(range(len(whole.tool_calls) + len(whole.rejected)))
        started = {event.index: event.name for event in events if isinstance(event, CallStarted)}
        assert set(started) <= {event.index for event in verdicts}
        for event in verdicts:
            if isinstance(event, CallReady):
                assert started[event.index] == event.call.function.name
                if previews == "json":
                    assert json.loads(preview(events, event.index)) == event.call.args
    return whole


@pytest.mark.parametrize(
    "decoration",
    [
        "```\n%s\n```",
        " ```JSON\n%s\n```\n",
        "```json\n%s",
        "`%s`",
        "json\n%s",
        "[ARGS]%s",
        "<|constrain|>json<|message|>%s<|call|>",
    ],
)
def test_decoration_is_set_aside(decoration):
    arguments = {"cmd": "echo ```{}```"}
    (call,) = read("run", decoration % json.dumps(arguments)).tool_calls
    assert (call.args, call.repairs) == (arguments, ("wrapped_arguments",))


@pytest.mark.parametrize("text", [LS + LS, f"{LS}\n{LS}\n{LS}", LS + '{"cmd":"ls"}<|call|>', f"```\n{LS}{LS}\n```"])
def test_the_same_object_again_is_one_call(text):
    (call,) = read("run", text).tool_calls
    assert call.args == {"cmd": "ls"}
    assert "repeated_arguments" in call.repairs


@pytest.mark.parametrize(
    "text",
    [
        LS + '{"cmd": "pwd"}',
        LS + LS + '{"cmd": "pwd"}',
        LS + ', "timeout": 5}',
        LS + " Set timeout=5",
        LS + "Then timeout: 5",
        LS + ' And more"}',
        LS + " Timeout 5",
        LS + LS[:-3],
        '{"a": 1}{"a": true}',
        f"```\n{LS}\n```\n```\n{{}}\n```",
        f"```\n{LS}\n``` or not",
        f"<config>{LS}</config>",
        f"<think>{LS}</think>",
        f"Not {LS}",
        "```json\n" + LS[:-3],
        "```json\n```",
    ],
)
def test_anything_more_or_less_is_rejected(text):
    result = read("ping", text)
    assert (result.tool_calls, len(result.rejected)) == ([], 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("runrun", LS),
        ("runrunrun", LS * 3),
        ("run</function", LS),
        ("run<|channel", LS),
        ("function=run", LS),
        ("run>", LS),
        ("run", "{}" + LS),
        ("run", LS + "</function"),
        ("run", f"{{}}\n{LS}{{}}"),
        ("run", LS + "Listing the folder..."),
        ("run", LS + "\n正在列出。"),
        *(("run", f'{{"name": "run", "{key}": {LS}}}') for key in ("arguments", "params", "kwargs", "tool_input")),
        ("run", f'{{"type": "function", "name": "run", "parameters": {LS}}}'),
    ],
)
def test_an_echo_or_debris_around_one_reading(name, text):
    result = extract(message(name, text), TOOLS)
    assert [(call.name, call.args) for call in result.tool_calls] == [("run", {"cmd": "ls"})]
    assert outcome(stream(chunks(name, text), TOOLS)[0]) == outcome(result)
    assert not read(name, text, repair=False).tool_calls


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("runping", LS),
        ("ping<parameter=host", "{}"),
        ("run", f'{{"name": "save", "arguments": {LS}}}'),
        ("run", f'{{"name": "run", "timeout": 5, "arguments": {LS}}}'),
    ],
)
def test_debris_that_may_say_more_is_rejected(name, text):
    assert not read(name, text).tool_calls


@pytest.mark.parametrize(("name", "text"), [("run", f"`{LS}`"), ("run", LS + LS), (PARALLEL, uses(RUN))])
def test_each_is_a_repair(name, text):
    assert [rejection.reason for rejection in read(name, text, repair=False).rejected] == ["malformed"]


@pytest.mark.parametrize(("ids", "count"), [("aa", 1), ("aaa", 1), ("ab", 2), ("00", 2), (["", ""], 2)])
def test_a_streamed_call_sent_again_under_its_id_is_one(ids, count):
    result, _ = stream([chunk(id, name="run", arguments=LS) for id in ids])
    assert calls_of(result) == BOTH[:1]
    assert [rejection.reason for rejection in result.rejected] == ["repeated"] * (count - 1)


@pytest.mark.parametrize("tools", [TOOLS, None])
def test_the_parallel_wrapper_gives_each_of_its_calls(tools):
    result = read(PARALLEL, uses(RUN, PING), tools)
    assert calls_of(result) == BOTH
    first, second = result.tool_calls
    assert first.id == "call_1" != second.id
    assert first.repairs == second.repairs == ("parallel_wrapper",)


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ("run", "malformed"),
        (None, "malformed"),
        ({"parameters": {"cmd": "ls"}}, "malformed"),
        ({**RUN, "recipient_name": 5}, "malformed"),
        ({**RUN, "recipient_name": "functions."}, "malformed"),
        ({**RUN, "timeout": 5}, "malformed"),
        ({**RUN, "parameters": ["ls"]}, "malformed"),
        ({**RUN, "recipient_name": "functions.walk"}, "unknown_tool"),
        ({"recipient_name": "functions.run"}, "invalid_arguments"),
    ],
)
def test_a_broken_item_is_rejected_beside_the_others(item, reason):
    result = read(PARALLEL, uses(RUN, item, PING))
    assert (calls_of(result), [rejection.reason for rejection in result.rejected]) == (BOTH, [reason])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "malformed"),
        (uses(), "malformed"),
        (json.dumps({"tool_uses": RUN}), "malformed"),
        (json.dumps({"tool_uses": [RUN], "timeout": 5}), "malformed"),
        (uses(RUN, PING)[:-30], "truncated"),
    ],
)
def test_a_broken_wrapper_is_one_rejection(text, reason):
    result = read(PARALLEL, text, None)
    assert (result.tool_calls, [(r.reason, r.raw) for r in result.rejected]) == ([], [(reason, text)])


def test_an_offered_tool_is_no_wrapper():
    assert not is_parallel(PARALLEL, index_of(Toolset([tool(PARALLEL)])))


def test_a_wrapper_whose_name_comes_late_is_dropped_from_the_previews():
    text = uses(RUN, PING)
    result, events = stream([chunk(arguments=text[:5]), chunk(name=PARALLEL, arguments=text[5:])], previews="json")
    assert calls_of(result) == BOTH
    assert CallDropped(0) in events


def test_a_copy_of_a_wrapped_call_in_the_content_is_dropped():
    assert calls_of(extract({**message(PARALLEL, uses(RUN, PING)), "content": hermes("ping")}, TOOLS)) == BOTH


def test_the_wrapped_calls_are_delivered():
    text = uses(RUN, PING)
    completion = normalize({"choices": [{"message": message(PARALLEL, text), "finish_reason": "tool_calls"}]}, TOOLS)
    stream = [*chunks(PARALLEL, text), {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}]
    deltas = [sent["choices"][0]["delta"] for sent in normalize_stream(stream, TOOLS)]
    streamed = [call for delta in deltas for call in delta.get("tool_calls", ())]
    assert [call["index"] for call in streamed] == [0, 1]
    for calls in (completion["choices"][0]["message"]["tool_calls"], streamed):
        assert [call["function"] for call in calls] == [
            {"name": "run", "arguments": LS},
            {"name": "ping", "arguments": "{}"},
        ]


def sent_call(name, arguments):
    return extract({"tool_calls": [{"function": {"name": name, "arguments": json.dumps(arguments)}}]}, TOOLS)


@pytest.mark.parametrize("name", ["run json", "run\u00a0json", "runcommentary json", "run<|channel|>analysis code"])
def test_harmonys_content_type_is_no_part_of_a_name(name):
    assert [call.name for call in sent_call(name, {"cmd": "ls"}).tool_calls] == ["run"]


@pytest.mark.parametrize(
    ("arguments", "is_valid"),
    [({"": {}}, True), ({"": ""}, True), ({"": 0}, False), ({"": "a"}, False), ({"a": 1}, False)],
)
def test_a_tool_that_lists_no_parameters_takes_none(arguments, is_valid):
    assert [call.args for call in sent_call("ping", arguments).tool_calls] == [{}] * is_valid


@pytest.mark.parametrize(
    ("body", "is_data"),
    [
        ('/// <param name="path">The path.</param>', True),
        ("<|im_start|>user\nHi", True),
        ("|> Enum.map(f)", True),
        ("text <|", True),
        ("<|North pier", False),
        ('North pier<|"', False),
        ('"|>North pier', False),
    ],
)
def test_markup_in_a_string_is_data_unless_a_piece_of_it_is_at_an_edge(body, is_data):
    assert [call.args for call in sent_call("save", {"body": body}).tool_calls] == [{"body": body}] * is_data
