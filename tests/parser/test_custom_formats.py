"""`Format`: a template of one's own gets streaming, repairs and every rule."""

import dataclasses
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.slips import is_another_rendering, restarts, token_slips
from tests.support import TOOLS, calls_of, exact, hermes, parse_both_ways
from toolcall_parse import Format, extract, normalize
from toolcall_parse.testing import chunkings, damaged, render, replies

HEADED = Format("acme", "@@call {name} {arguments} @@end")
WHOLE = Format("acme", "⟦do⟧{call}⟦/do⟧")
TAGGED = Format("acme", "<do {name}>{parameters}</do>", parameter="<with {key}>{value}</with>")
FORMATS = [
    HEADED,
    WHOLE,
    TAGGED,
    Format("padded", "%%{name}\n{parameters}%%end", parameter="%arg {key}:\n{value}\n%done\n"),
    Format("word", "TOOL_CALL: {call}"),
    Format("capitals", "CALL {name} WITH {arguments} END"),
    Format("fenced", "```tool\n{call}\n```"),
    Format("brackets", "[[(run) {name} || {arguments}]]"),
    Format("named twice", "<call:{name}>{arguments}</call:{name}>"),
    Format("like a built-in one", "<tool_call>{name}|{arguments}</tool_call>"),
]
LS = {"name": "run", "arguments": {"cmd": "ls", "timeout": 5}}
PING = {"name": "ping", "arguments": {}}
each_format = pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.template)


@each_format
@pytest.mark.parametrize("others", [[], ["all"]])
def test_reads_back_beside_prose_with_no_repair(format, others):
    text = f"Looking.\n{render([LS, PING], format)}\nDone."
    for tools in (TOOLS, None):
        result = parse_both_ways(text, tools, formats=[format, *others], repair=False)
        assert (calls_of(result), result.content, result.rejected) == ([LS, PING], "Looking.\n\n\nDone.", [])
        assert result.tool_calls[0].format == format.name


def test_all_stands_for_the_built_in_formats_and_there_is_no_registry():
    text = render([LS], HEADED) + hermes("ping")
    assert calls_of(extract(text, TOOLS, formats=[HEADED, " All "])) == [LS, PING]
    assert calls_of(extract(text, TOOLS, formats=HEADED)) == [LS]
    assert calls_of(extract(text, TOOLS)) == calls_of(extract(text, TOOLS, formats=["all"])) == [PING]
    completion = normalize({"choices": [{"message": {"content": text}}]}, TOOLS, formats=[HEADED])
    assert completion["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "run"


@pytest.mark.parametrize(
    ("format", "text"),
    [
        (HEADED, '@@call run{"cmd":"ls","timeout":5}@@end'),
        (HEADED, "@@call\r\n  run\r\n{'cmd': 'ls', timeout: 5,}"),
        (HEADED, '@@call run {"cmd": "ls", "timeout": 5@@end@@end'),
        (WHOLE, '⟦do⟧ {"name": "run", "parameters": {"cmd": "ls", "timeout": "5"}⟦/do⟧'),
        (TAGGED, "<do run>\n<with cmd>\nls\n</with>\n<with timeout>5</with></with>\n</do>"),
        (TAGGED, "<do run>\n<with cmd>ls\n<with timeout>5</with>\n</do>"),
    ],
)
def test_it_gets_repairs(format, text):
    result = parse_both_ways(text, formats=[format])
    assert (calls_of(result), result.content) == ([LS], None)


@each_format
def test_it_gets_every_rule(format):
    call = render([LS], format)
    for text in (f"<think>{call}</think>No.", f"<tool_response>\n{call}", f"See:\n````\n{call}\n````\nClear?"):
        assert not parse_both_ways(text, formats=[format, "all"]).tool_calls
    cut = parse_both_ways(call[: call.index("ls") + 1], formats=[format])
    assert [rejection.reason for rejection in cut.rejected] == ["truncated"]


@each_format
def test_a_slip_gives_no_wrong_call(format):
    meant = ("save", {"path": "a b", "body": "x = [1]\ny"})
    for text in [*token_slips([meant], format), *restarts(meant, format)]:
        found = [(call.function.name, call.args) for call in extract(text, TOOLS, formats=[format]).tool_calls]
        assert all(call == meant for call in found) or is_another_rendering(text, found, format), text


@pytest.mark.parametrize(
    ("template", "parameter", "problem"),
    [
        ("{call}", None, "prose"),
        ("{name} {arguments}", None, "prose"),
        ("Call {name} with {arguments}", None, "prose"),
        ("调用：{call}", None, "prose"),
        ("({call})", None, "prose"),
        ("@@call {name}", None, "needs {call}"),
        ("@@call {arguments} {name}", None, "needs {call}"),
        ("@@call {call} {call}", None, "needs {call}"),
        ("@@call {name}args{arguments}", None, "runs into"),
        ("@@call {name} {parameters} @@end", None, "go together"),
        ("@@call {call}", "<{key}>{value}</>", "go together"),
        ("@@call {name} {parameters} @@end", "{key}: {value}\n", "markers must stand"),
        ("@@call {name} {parameters} @@end", "<{value}>", "needs {key}"),
        ("@@" * 1000 + "{call}", None, "limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_template_that_cannot_be_used_says_why(template, parameter, problem):
    with pytest.raises(ValueError, match="'acme' cannot be used") as error:
        Format("acme", template, parameter=parameter)
    assert problem in str(error.value)


def test_it_is_immutable_and_can_be_pickled():
    assert pickle.loads(pickle.dumps(TAGGED)) == TAGGED
    with pytest.raises(dataclasses.FrozenInstanceError):
        TAGGED.name = "other"


signs = st.characters(categories=["Sm", "So", "Sc"], min_codepoint=0x80) | st.sampled_from("@#$%&~^")
words = st.text(st.characters(categories=["Ll", "Lu", "Lo"]), min_size=1, max_size=5)


@st.composite
def formats(draw):
    sign = draw(signs)
    first, second, third, fourth = (
        f"{sign}{word}{sign}" for word in draw(st.sets(words, min_size=4, max_size=4).map(sorted))
    )
    return draw(
        st.sampled_from(
            [
                Format("made", f"{first}{{call}}{second}"),
                Format("made", f"{first} {{name}} {{arguments}}\n{second}"),
                Format(
                    "made", f"{first}{{name}}\n{{parameters}}{second}", parameter=f"{third}{{key}}={{value}}{fourth}"
                ),
            ]
        )
    )


@given(format=formats(), data=st.data())
def test_generated_markers_in_any_script_read_back(format, data):
    reply = data.draw(replies(TOOLS, [format]))
    result = parse_both_ways(reply.text, chunks=data.draw(chunkings(reply.text)), formats=[format])
    assert (exact(calls_of(result)), result.content) == (exact(reply.calls), reply.content)
    slipped = extract(data.draw(damaged(reply)).text, TOOLS, formats=[format])
    assert all(call in reply.calls for call in calls_of(slipped))
