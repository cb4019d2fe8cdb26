"""Every character of a call is accounted for, and a second reading makes it malformed."""

import json

import pytest

from tests.support import TOOLS, calls_of, hermes, open_tool, parse_both_ways, tool
from toolcall_parse import CallReady, StreamParser, extract
from toolcall_parse.testing import render

TAGGED = ["qwen-xml", "mimo-xml", "glm-45", "glm-47", "anthropic-invoke", "dsml-v32", "kimi-k3", "minicpm5", "beam"]


def arguments_of(text, tools=TOOLS):
    result = parse_both_ways(text, tools)
    return [call.args for call in result.tool_calls] or [rejection.reason for rejection in result.rejected]


def in_json(string):
    return f'<tool_call>{{"name": "save", "arguments": {{"body": "{string}"}}}}</tool_call>'


def in_tags(value):
    return f"<function=save>\n<parameter=body>\n{value}\n</parameter>\n</function>"


@pytest.mark.parametrize(
    "value",
    [
        'END = "</parameter>"',
        "</parameter> ends a value",
        "<job>\n<parameter>depth</parameter>\n</job>",
        "<parameter>depth</parameter>",
        "<function>\nf\n</function>",
        "<p>Bye</p>\n</body>",
        "<parameters>",
        "Write <function=NAME> first.",
        "<function=save>\n<parameter=path>\na\n</parameter>\n</function>",
        "> quoted\n> text",
    ],
)
def test_a_marker_is_data_in_mid_text_and_in_pairs(value):
    assert arguments_of(in_tags(value)) == [{"body": value}]


@pytest.mark.parametrize("value", ["a\n</parameter>", "a</parameter></parameter>", "<parameter=body>\na"])
def test_a_tag_that_is_written_twice_is_dropped_as_a_repair(value):
    assert arguments_of(in_tags(value)) == [{"body": "a"}]
    assert extract(in_tags(value), TOOLS, repair=False).tool_calls == []


@pytest.mark.parametrize(
    "value",
    [
        "</parameter>",
        "End it with </parameter>",
        "<name>a</name>\n</parameter>",
        "a\n</function>",
        "<tool_call>a",
        "a\n</function></tool_call> b",
        "a <parameter=path> b",
        "a\n</parameter>\n=path>\nb",
        'a</parameter name="path">b',
        "a</parameter>\npath: b",
        "a<arg_key>path</arg_key><arg_value>b",
        "a</body>\n<path>b</path>",
        "a\n</parameter>\n<parameterpath>\nb",
    ],
)
def test_any_other_slip_in_a_value_is_malformed(value):
    assert arguments_of(in_tags(value)) == ["malformed"]


@pytest.mark.parametrize("format", TAGGED)
def test_what_would_read_as_a_slip_cannot_be_rendered(format):
    last_marker = render([("ping", {})], format).rpartition("</" if format not in ("kimi-k3", "beam") else "<|")
    value = f"a{last_marker[1]}{last_marker[2]}"
    if format == "minicpm5":  # it has CDATA
        assert arguments_of(render([("save", {"body": value})], format)) == [{"body": value}]
    else:
        with pytest.raises(ValueError, match="cannot represent"):
            render([("save", {"body": value})], format)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<function=save><parameter=body>a</body></function>", {"body": "a"}),
        ("<function=save><parameter=body><b>a</b></function>", {"body": "<b>a</b>"}),
        ("<function=save><parameter=body>a/parameter></function>", "malformed"),
        ("<function=save><parameter=body>a</other></function>", "malformed"),
        ("<function=save><parameter=body>a\nb\n</function>", "malformed"),
        ("<function=save>\n<parameter=body>\n</function>", "malformed"),
        ("<function=save>\n<parameter=body>>\na\n</parameter>\n</function>", "malformed"),
        ("<function=save><parameter=body{>a</parameter></function>", "malformed"),
        ("<tool_call>save<arg_key>body</arg_key>    a</arg_value></tool_call>", "malformed"),
        ("<function=save>  \r\n<parameter=body>\t\r\n a\r\n</parameter> \r\n</function>", {"body": " a"}),
    ],
)
def test_a_value_whose_tag_is_missing_or_broken(text, expected):
    assert arguments_of(text) == [expected]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"a\n\"\d\"", 'a\n"\\d"'),
        (r"\\ \d\n", "\\ \\d\n"),
        (r"\d+\.\w", r"\d+\.\w"),
        (r"C:\temp\new folder\data", r"C:\temp\new folder\data"),
        (r"type D:\notes\all.txt", r"type D:\notes\all.txt"),
        (r"\\host\share\new", r"\\host\share\new"),
        (r"cd(\"C:\data\")\n", 'cd("C:\\data")\n'),
        (r"a\nb\d", None),
        (r"for c in s:\n    print(\d)", None),
        (r"Plan A:\nUse \d", None),
        (r"cd('C:\data')\nls", None),
        (r"C:\\Users\me\new", None),
    ],
)
def test_an_invalid_escape_is_read_by_the_strings_evidence(written, meant):
    assert arguments_of(in_json(written)) == ["malformed" if meant is None else {"body": meant}]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"a\nb\d", "a\nb\\d"),
        (r"C:\temp\new", r"C:\temp\new"),
        (r"C:\x64\bin", r"C:\x64\bin"),
        (r"C:\temp\u1234", r"C:\temp\u1234"),
        (r"A:\u597d", "A:好"),
        (r"A:\U0001F30A", "A:🌊"),
    ],
)
def test_a_python_string_means_what_it_does_in_python_unless_it_is_a_windows_path(written, meant):
    assert arguments_of(f'[save(body="{written}")]') == [{"body": meant}]


def test_one_unescaped_path_casts_doubt_on_another():
    assert arguments_of(r'<function=save>{"path": "C:\Users", "body": "C:\temp"}</function>') == ["malformed"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"body": "a", // the "main" one\n"path": "b"}', {"body": "a", "path": "b"}),
        ('{"size": 1 // or "2"\n}', {"size": 1}),
        ('{"body": "echo "/* a */" b"}', "malformed"),
        ('{"body": "echo a" # b" > c"\n}', "malformed"),
        ('{"body": "7""}', "malformed"),
    ],
)
def test_a_comment_is_one_only_where_it_cannot_be_more_of_a_string(arguments, expected):
    (found,) = arguments_of(f"<function=save>{arguments}</function>", [open_tool("save")])
    assert found == expected or (expected, found) == ("malformed", "truncated")


@pytest.mark.parametrize(
    "first",
    [
        "<function=run><parameter=cmd>ls</parameter>",
        '<tool_call>{"name": "run", "arguments": {"cmd": "ls"}\n',
        "<function=run><parameter=cmd>l</parameter>",
    ],
)
def test_a_call_that_was_abandoned_never_runs(first):
    again = render([("run", {"cmd": "ls -l", "timeout": 5})], "hermes" if "{" in first else "qwen-xml")
    assert arguments_of(first + again) == [{"cmd": "ls -l", "timeout": 5}]
    assert arguments_of(first + again[:-40]) == ["truncated"]
    events = StreamParser(TOOLS, in_reasoning=False).feed(first + again)
    assert [event.call.repairs for event in events if isinstance(event, CallReady)] == [("restarted",)]


def test_a_call_with_its_own_end_or_other_arguments_was_not_abandoned():
    assert arguments_of(hermes("run", cmd="ls") + hermes("run", cmd="ls -l")) == [{"cmd": "ls"}, {"cmd": "ls -l"}]
    text = "<function=run><parameter=cmd>ls</parameter><function=run><parameter=cmd>pwd</parameter></function>"
    assert arguments_of(text) == [{"cmd": "ls"}, {"cmd": "pwd"}]


@pytest.mark.parametrize(
    "text",
    [
        '<function=plan-trip>{"home": {"town": "Ayr", "fast": true}</function>',
        '<function=plan-trip>{"home": {"town": "Ayr"}, "floor": 1}}</function>',
        '<|python_start|>[plan-trip(home={"town": "Ayr", "fast": True)]<|python_end|>',
        '<|tool_call>call:plan-trip{stops:[<|"|>Ayr<|"|>,fast:true}<tool_call|>',
        '<tool_call>{"name": "ping", "arguments": {"a": 1, "id": "call_1"}</tool_call>',
        '<tool_call>{"name": "ping", "arguments": {"a": {"name": "ping", "arguments": {}}}</tool_call>',
    ],
)
def test_a_mended_bracket_never_moves_an_argument(text):
    assert arguments_of(text) == ["malformed"]


@pytest.mark.parametrize("format", ["hermes", "harmony", "qwen-xml", "pythonic", "gemma4", "minimax-m3"])
@pytest.mark.parametrize("key", ["arguments", "input"])
def test_a_lone_undeclared_wrapper(format, key):
    for inner in ({"path": "a"}, '{"path": "a"}'):
        (call,) = parse_both_ways(render([("save", {key: inner})], format)).tool_calls
        assert (call.args, call.repairs) == ({"path": "a"}, ("wrapped_arguments",))
    text = render([("f", {key: {"path": "a"}})], format)
    assert arguments_of(text, [tool("f", **{key: "object"})]) == [{key: {"path": "a"}}]
    assert arguments_of(render([("save", {key: "words"})], format)) == ["invalid_arguments"]


@pytest.mark.parametrize(
    ("body", "is_call"),
    [
        ("Hi</body>\n</invoke>", False),
        ("Hi</parameter>\n<parameter=path>\na", False),
        ("Hi</arg_value><arg_key>path</arg_key><arg_value>a", False),
        ("Hi</body><path>a</path>", False),
        ("Hi</parameter>", False),
        ("Hi</｜DSML｜parameter", False),
        ('Hi<|"|>', False),
        ("Hi</save>\n", False),
        ("Hi</parameter>\n</function>\n<function=save>\n<parameter=body>\nBye", False),
        ("grep '</parameter></function>' log", True),
        ("It printed <function main at 0x7f>", True),
        ("Hi</body>\n</html>", True),
        ("<body>Hi</body><path>a</path>", True),
        (in_tags("a"), True),
    ],
)
def test_a_string_in_which_the_servers_parser_ran_on(body, is_call):
    message = {"tool_calls": [{"function": {"name": "save", "arguments": json.dumps({"body": body})}}]}
    result = extract(message, TOOLS)
    assert calls_of(result) == [{"name": "save", "arguments": {"body": body}}] * is_call
    assert len(result.rejected) == (not is_call)
    # In the text of a call, the string's own quotes show where it ends. That stays known in the history.
    written = extract(hermes("save", body=body), TOOLS)
    assert calls_of(extract(written.to_message(), TOOLS)) == [{"name": "save", "arguments": {"body": body}}]


@pytest.mark.parametrize("arguments", [{"stops": ["a</arg_value>"]}, {"home": {'town<|"|>': "a"}}])
def test_debris_at_any_depth_and_in_a_key(arguments):
    message = {"tool_calls": [{"function": {"name": "plan-trip", "arguments": json.dumps(arguments)}}]}
    assert [rejection.reason for rejection in extract(message, TOOLS).rejected] == ["malformed"]


@pytest.mark.parametrize(
    ("format", "closers"), [("qwen-xml", "</parameter></function>"), ("glm-47", "</arg_value></tool_call>")]
)
@pytest.mark.parametrize("line", ["s = '{}'", "grep -F {} log"])
def test_a_calls_closers_in_the_middle_of_a_line_are_data(format, closers, line):
    value = line.format(closers) + "\nmore"
    text = render([("save", {"body": "VALUE"})], format).replace("VALUE", value)
    assert arguments_of(text) in ([{"body": value}], ["malformed"])


@pytest.mark.parametrize("digits", ["1" * 4400, "0." + "1" * 4400, "0." + "1" * 4500 + ", 2"])
def test_a_number_has_one_limit_whole_and_streamed(digits):
    text = f'<function=ping>{{"a": [{digits}]}}</function>'
    (rejection,) = parse_both_ways(text, chunks=[text[:30], text[30:]]).rejected
    assert "4300 digits" in rejection.message


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [
        ('<tool_call>{"name": "ping", "arguments": {"a": [', '"a" ', "]}}</tool_call>"),
        ("<|tool_call>call:ping{a:[", '<|"|>a<|"|>,', "]}<tool_call|>"),
        ("<function=ping><parameter=a>", "</parameter>x", "</function>"),
    ],
    ids=["json", "braces", "tags"],
)
def test_a_damaged_call_past_the_size_limit_is_refused(start, piece, end):
    result = extract(start + piece * (2**24 // len(piece) + 1) + end + hermes("run", cmd="ls"), TOOLS)
    assert ["16 MiB" in rejection.message for rejection in result.rejected] == [True]
    assert calls_of(result) == [{"name": "run", "arguments": {"cmd": "ls"}}]


def test_a_long_damaged_call_within_the_limit_is_read():
    text = '<function=ping>{"a": [' + '"a" ' * 12_000 + "]}</function>"
    assert parse_both_ways(text, [open_tool("ping")], chunks=[text[:44_001], text[44_001:]]).tool_calls[0].args == {
        "a": ["a"] * 12_000
    }


def test_without_tools_an_opener_that_is_glued_to_a_value_is_malformed():
    assert arguments_of(in_tags("a<parameter=path>b"), None) == ["malformed"]
    assert arguments_of(in_tags("Write <parameter=path> here."), None) == [{"body": "Write <parameter=path> here."}]
