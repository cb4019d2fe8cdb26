"""Each rule of the parser, in several grammars. Every text is also streamed a character at a time."""

import pytest

from tests.support import TOOLS, calls_of, exact, hermes, open_tool, parse_both_ways, tool
from toolcall_parse import extract
from toolcall_parse.testing import render

LS = {"name": "run", "arguments": {"cmd": "ls"}}
PING = {"name": "ping", "arguments": {}}
OBJECT = '{"name": "run", "arguments": {"cmd": "ls"}}'
CALL = f"<tool_call>{OBJECT}</tool_call>"
XML = "<function=run>\n<parameter=cmd>\nls\n</parameter>\n</function>"


def reasons(result):
    return [rejection.reason for rejection in result.rejected]


def wrapped(arguments):
    return f'<tool_call>{{"name": "save", "arguments": {arguments}}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "content"),
    [
        (f"Before {CALL} after.", "Before  after."),
        (f" \n{CALL}\n after.\n", "after."),
        (f"  Before.\n{CALL}\n", "  Before."),
        (f"\ufeff{OBJECT}\r\n", None),
        (f"<tool_call>\r\n{OBJECT}\r\n</tool_call>\r\n", None),
        (XML.replace("\n", "\r\n"), None),
        (f"```json\r\n{OBJECT}\r\n```\r\n", None),
        (f"A lone ` tick {CALL}", "A lone ` tick"),
        (f"Use `ls`: {CALL}", "Use `ls`:"),
        (f"Type ``` and then text\n{CALL}\nDone.", "Type ``` and then text\n\nDone."),
        (f"```xml\n{CALL}\n```", None),
        (f"Running:\n```xml\n{CALL}\n```\n", "Running:"),
        (f"```sh\nls\n```\n{CALL}\nDone.", "```sh\nls\n```\n\nDone."),
        (f"Running:\n```json\n{OBJECT}\n```<|im_end|>", "Running:"),
        (f"```json\n{OBJECT}", None),
        (f"{OBJECT}\nDone.", "Done."),
        (f"{CALL}</tool_call>\n</tool_call>", None),
        (f"<tool_call>\n{CALL}", None),
        (f"<tool_call>\n```json\n{OBJECT}\n```\n</tool_call>", None),
        (f"<tool_calls>\n{CALL}\n</tool_calls>", None),
        (f"<function_calls>\n{XML}\n</function_calls>", None),
        (f"[TOOL_CALLS]{OBJECT}", None),
        ('<tool_call>run(cmd="ls")</tool_call>', None),
        ('<tool_call>run{"cmd": "ls"}</tool_call>', None),
        ('<tool_call>run\n{"cmd": "ls"}\n</tool_call>', None),
        ('<tool_call><invoke name="run"><parameter name="cmd">ls</parameter></invoke></tool_call>', None),
        ('<function=run={"cmd": "ls"}</function>', None),
        ('<function=run{"cmd": "ls"}></function>', None),
        ('run{"cmd": "ls"}</function>', None),
        ('<function=run>{"name": "run", "arguments": {"cmd": "ls"}}</function>', None),
        ("<invoke name=run><parameter name='cmd'>ls</parameter></invoke>", None),
        ('<x:function_calls><x:invoke name="run"><x:parameter name="cmd">ls</x:parameter></x:invoke>', None),
        ('<||DSML||invoke name="run"><||DSML||parameter name="cmd">ls</||DSML||parameter></||DSML||invoke>', None),
        ('<｜tool_calls_begin｜><｜tool_call_begin｜>run<｜tool_sep｜>{"cmd": "ls"}<｜tool_call_end｜>', None),
        ('[TOOL_CALLS]run[CALL_ID]a1b2c3d4e[ARGS]{"cmd": "ls"}', None),
        ('functions.run:0{"cmd": "ls"}', None),
        ('run{"name":"run","args":{"cmd": "ls"}}', None),
        ('[{"run": {"cmd": "ls"}}]', None),
        ('function call{"name": "run", "arguments": {"cmd": "ls"}}', None),
        ('run(cmd="ls")\n', None),
        ('run.call(cmd="ls")', None),
        ('```python\n[run(cmd="ls")]\n```', None),
        ('```tool_code\nprint(default_api.run(cmd="ls"))\n```', None),
        ('{"tool_call": {"name": "run", "arguments": {"cmd": "ls"}}}', None),
        ('{"role": "assistant", "content": "On it.", "tool_calls": [' + OBJECT + "]}", "On it."),
        ('Thought: hm\nAction: run\nAction Input: {"cmd": "ls"}\nObservation: a', "Thought: hm\n\nObservation: a"),
        ('<|channel|>commentary to=functions.run<|message|>{"cmd": "ls"}', None),
        (' to=functions.run<|channel|>commentary json<|message|>{"cmd": "ls"}<|call|>', None),
        ('<tool_call>{"arguments": {"cmd": "ls"}, "name": "run"}</tool_call>', None),
        ('<tool_call>{"name": "run", "arguments": {"cmd": "ls"}', None),
        ('<tool_call>{"name": "run", "arguments": {"cmd": "ls"</tool_c', None),
        ('<|tool_call_start|>[run(cmd="ls"]<|tool_call_end|>', None),
        ("<function=run>\n<parameter=cmd>\nls\n</parameter>\n</func", None),
        ("<function=run>\n<parameter=cmd>\nls\n</param>\n</function>", None),
        ("<tool_call>\n<function=run\n<parameter=cmd>\nls\n</parameter>\n</function>\n</tool_call>", None),
        ('<tool_call><function name="run"><parameter name="cmd">ls</parameter></function></tool_call>', None),
        ("<tool_call>run\n<parameter=cmd>\nls\n</parameter>\n</tool_call>", None),
        ("<function=run><arg_key>cmd</arg_key><arg_value>ls</arg_value></function>", None),
        ("<function=run>\n<parameter=cmd>\nls\n</parameter>\n</invoke>\n</tool_call>", None),
        ('<invoke name="run"><parameter name="cmd">ls</parameter></function>', None),
        ("run<arg_key>cmd</arg_key><arg_value>ls</arg_value></tool_call>", None),
        (f"<tool_call>{OBJECT}<\\/tool_call>", None),
        ('<|channel|>commentary to=functions.run json{"cmd": "ls"}', None),
        ('<|channel|>commentary<|constrain|>json to=functions.run<|message|>{"cmd": "ls"}<|call|>', None),
        ('<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>run<｜tool▁sep｜>```json\n{"cmd": "ls"}\n```', None),
    ],
)
def test_is_a_call(text, content):
    result = parse_both_ways(text)
    assert (calls_of(result), result.content, result.rejected) == ([LS], content, [])


@pytest.mark.parametrize(
    "text",
    [
        " \n",
        "[",
        "a <",
        "<run>",
        "<tool",
        f"See `{CALL}` here.",
        f"See ``a ` {CALL}``",
        f"Like so:\n```\n{CALL}\n```\nSee?",
        f"Like so:\n````md\n```\n{CALL}\n```\n````\nSee?",
        f"```python\ntext = '{CALL}'\n```",
        f"Like so:\n{OBJECT}\nSee?",
        f"{OBJECT} is what you would send.",
        f"```json\n{OBJECT}\n// and so on\n```",
        '{"log": "<tool_call>{\\"name\\": \\"ping\\"}</tool_call>"}',
        '{"name": "run"}',
        '{"name": "run", "description": "Runs.", "parameters": {}}',
        '{"name": "run", "parameters": {"type": "object", "properties": {"cmd": {"type": "string"}}}}',
        '<tools>\n{"type": "function", "function": {"name": "run", "description": "Runs."}}\n</tools>',
        '{"tool_calls": []}',
        '```python\nimport x\n[run(cmd="ls")]\n```',
        "[run](https://example.org)",
        "Action: run\nAction Input: the usual",
        "The <tool_call> tag opens a call.",
        "What is <tool_call>?",
        "Wrap it in <tool_call> tags",
        "<tool_call> and then" + " much" * 60 + " later </tool_call>",
        "analysis-driven design is final.",
        "It is <s>gone</s> now.",
        "A <think> tag starts it.",
        "```\n<|im_end|>\n<think>a</think>\n```\nThose are tokens.",
        "to=",
        f'For example:\n```xml title="call"\n{CALL}\n```\nThat is all.',
        '{"name": "ping", "parameters": {"type": "object"}}',
        "\ufeff\ufeff",
    ],
)
@pytest.mark.parametrize("finish_reason", ["stop", None])
def test_is_only_text(text, finish_reason):
    result = parse_both_ways(text, finish_reason=finish_reason)
    assert (result.content, result.tool_calls, result.rejected, result.reasoning) == (text, [], [], None)


@pytest.mark.parametrize(
    ("arguments", "expected", "repair"),
    [
        ('{"path": "a",}', {"path": "a"}, "trailing_comma"),
        ('{"path": "a" "body": "b"}', {"path": "a", "body": "b"}, "missing_comma"),
        ("{'path': 'it\\'s'}", {"path": "it's"}, "single_quotes"),
        ('{path: "a"}', {"path": "a"}, "bare_key"),
        ('{"a": True, "b": None}', {"a": True, "b": None}, "python_literal"),
        ('{"path": "a" /* b */ // c\n}', {"path": "a"}, "comment"),
        ('{"body": "a\n\tb"}', {"body": "a\n\tb"}, "raw_control_character"),
        ('{"body": "say "hi" now"}', {"body": 'say "hi" now'}, "unescaped_quotes"),
        ('{"path": "C:\\Users\\new"}', {"path": "C:\\Users\\new"}, "invalid_escape"),
        ('"{\\"path\\": \\"a\\"}"', {"path": "a"}, "encoded_arguments"),
        ('{\\"path\\": \\"a\\"}', {"path": "a"}, "escaped_json"),
        ('{"path": "a"}}', {"path": "a"}, "extra_closer"),
        ('{"a": [1, 2}', {"a": [1, 2]}, "missing_closer"),
        ('{"path": "a", "path": "a"}', {"path": "a"}, "duplicate_key"),
        ('{"body": "x = 1\\n\\ud83d\\ude00\\/\\f",}', {"body": "x = 1\n😀/\f"}, "trailing_comma"),
        ('{"a": 12345678901234567890123,}', {"a": 12345678901234567890123}, "trailing_comma"),
    ],
)
def test_repairs_mend_syntax_and_are_named(arguments, expected, repair):
    (call,) = parse_both_ways(wrapped(arguments), [open_tool("save")]).tool_calls
    assert (exact(call.args), call.repairs) == (exact(expected), (repair,))
    strict = parse_both_ways(wrapped(arguments), [open_tool("save")], repair=False)
    assert (strict.tool_calls, reasons(strict)) == ([], ["malformed"])


@pytest.mark.parametrize(
    "text",
    [
        *map(wrapped, ['{"a": NaN}', '{"a": -Infinity}', '{"a": 1e999}', '{"a": 2 * 3}', '{"a": 02134}', '{"a": tr}']),
        *map(wrapped, ['{"a": [1, ...]}', '{"a": "x" + "y"}', '{"a": 1, "a": true}', '{"a": }', "[1]", '"words"']),
        wrapped('{"a": 1' + "0" * 5000 + "}"),
        wrapped('{"path": "a"}, "body": "b"'),
        wrapped('{"path": "a"}}, "body": "b"'),
        wrapped('{"body": "x".replace("' + CALL.replace('"', "'") + '", "")}'),
        '<tool_call>{"name": "save", "path": "a"}</tool_call>',
        '<tool_call>{"name": "save"} {"path": "a"}</tool_call>',
        '<tool_call>{"arguments": {}}</tool_call>',
        '[TOOL_CALLS]save[ARGS]{"path": "a"}\n{"body": "b"}',
        '<function=save>{"path": "a"}\n{"body": "b"}</function>',
        '<function=save>{"path": "a"} body="b"</function>',
        '<tool_call>{"name": "save", "arguments": {"path": "a"}}\nbody: b\n</tool_call>',
        '{"tool_call": {"name": "save", "arguments": {"path": "a"}, "content": "b"}}',
        '<tool_call>{"name": "ping", "name": "run", "arguments": {}}</tool_call>',
        '<tool_call>{"name": "plan-trip", "arguments": {"home": {"town": "Ayr", "fast": true}}</tool_call>',
        "<tool_call>I would like to call something</tool_call>",
        "<tool_call></tool_call>",
        '[TOOL_CALLS]save[ARGS]{"path": "a"}, "body": "b"}',
        "<|python_start|>[save(path=name)]<|python_end|>",
        '<|python_start|>[save("a")]<|python_end|>',
        '<|python_start|>[save(path="a" + "b")]<|python_end|>',
        '<|python_start|>[save(path=f"{x}")]<|python_end|>',
        '<|python_start|>[save(path="a", path="b")]<|python_end|>',
        '<|python_start|>[save(path=__import__("os").getcwd())]<|python_end|>',
        '<|tool_call>call:save{path:<|"|>a<|"|>,path:<|"|>b<|"|>}<tool_call|>',
        "<function=save><parameter=path>a</parameter><parameter=path>b</parameter></function>",
        "<tool_call><function=save><parameter=path>a</parameter></function><parameter=body>b</parameter></tool_call>",
        "<tool_call>save<arg_key>path</arg_key><arg_value>a<arg_key>body</arg_key><arg_value>b</arg_value></tool_call>",
        "<|channel|>analysis to=python code<|message|>print(1)<|call|>",
    ],
)
def test_is_malformed_and_keeps_its_text(text):
    result = parse_both_ways(text)
    assert (result.tool_calls, reasons(result), result.content) == ([], ["malformed"], None)
    assert result.rejected[0].raw == text


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>",
        "[TOOL_CALLS]ru",
        "[TOOL_CALLS]run[ARGS]",
        '<tool_call>{"name": "ping"',
        '<tool_call>{"name": "run", "arguments": {"cmd": "rm -rf /tmp/cache',
        '<tool_call>{"name": "run", "arguments": {"cmd": "ls"',
        '<tool_call>{"name": "run", "arguments": {"cmd": "ls", "timeout": 1',
        '<tool_call>{"name": "run", "arguments": {"cmd": "ls</tool_call>',
        '<tool_call>{"name": "plan-trip", "arguments": {"stops": ["a", [',
        '{"name": "run", "arguments": {"cmd": "l',
        "<function=run>\n<parameter=cmd>\nls\n</parameter>\n",
        "<function=run>\n<parameter=cmd>\necho </function> and",
        '[run(cmd="ls"',
        '<|tool_call>call:run{cmd:<|"|>ls<|"|>',
        "<start_function_call>call:plan-trip{stops:[<escape>a<escape>,<e",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>ping\n```",
        "<|channel|>commentary to=functions.ru",
        '<function name="ping"></func',
    ],
)
@pytest.mark.parametrize("finish_reason", ["stop", "length"])
def test_cut_off_is_never_completed(text, finish_reason):
    result = parse_both_ways(f"{hermes('ping')}\n{text}", finish_reason=finish_reason)
    assert (calls_of(result), reasons(result), result.finish_reason) == ([PING], ["truncated"], "length")
    assert (result.rejected[0].raw, result.content) == (text, None)


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        (f"<tool_call>{OBJECT}", True),
        (f"<tool_call>{XML}", True),
        ('[run(cmd="ls")', True),
        (f"<tool_call>{OBJECT[:-1]}", False),
        (f"<tool_call>{OBJECT[:-1]}</tool_c", False),
        (XML[:-3], False),
        ("<function=run>\n<parameter=cmd>\nls\n</function>", False),
    ],
)
def test_at_the_token_limit_only_the_calls_own_end_counts(text, is_kept):
    assert calls_of(parse_both_ways(text, finish_reason="stop")) == [LS]
    assert calls_of(parse_both_ways(text, finish_reason="length")) == [LS] * is_kept


@pytest.mark.parametrize("format", ["hermes", "qwen-xml", "glm-47", "minimax-m2", "pythonic", "gemma4", "harmony"])
@pytest.mark.parametrize("inner", ["hermes", "function-tag", "kimi-k2", "lfm2"])
def test_a_call_inside_a_value_is_part_of_the_value(format, inner):
    calls = [{"name": "save", "arguments": {"body": f"Send\n{render([LS], inner)}\nand <think> </think>."}}, PING]
    assert calls_of(parse_both_ways(render(calls, format))) == calls


def test_a_tagged_value_may_quote_a_whole_call_of_its_own_format():
    body = f"Write:\n<tool_call>\n{XML}\n</tool_call>\nlike so."
    text = f"<tool_call>\n<function=save>\n<parameter=body>\n{body}\n</parameter>\n</function>\n</tool_call>"
    assert calls_of(parse_both_ways(text)) == [{"name": "save", "arguments": {"body": body}}]


@pytest.mark.parametrize(
    ("text", "options", "calls", "reasoning", "content"),
    [
        ("<think>\nHm.\n</think>\n\nYes.", {}, [], "Hm.", "Yes."),
        ("Hm.</think>Yes.", {}, [], "Hm.", "Yes."),
        ("Hm.</think>Yes.", {"in_reasoning": False}, [], None, "Hm.</think>Yes."),
        ("Hm.", {"in_reasoning": True}, [], "Hm.", None),
        ("<think>Hm.</think>Yes.", {"in_reasoning": True}, [], "Hm.", "Yes."),
        ("<think>A</think>Yes </think> no.", {}, [], "A", "Yes </think> no."),
        (f"Maybe {CALL} no.</think>Yes.", {}, [], f"Maybe {CALL} no.", "Yes."),
        (f"Hm. {CALL}</think>", {}, [LS], "Hm.", None),
        (f"<think>{CALL}\n{hermes('ping')}</think><|im_end|>", {}, [LS, PING], None, None),
        (f"<think>{CALL}</think>", {"finish_reason": "length"}, [], CALL, None),
        (f"<think>{CALL}</think>Yes.", {}, [], CALL, "Yes."),
        (f"<think>{hermes('ping')}</think>{OBJECT}", {}, [LS], hermes("ping"), None),
        (f'<think><tool_call>{{"name": "ru</think>{CALL}', {}, [LS], '<tool_call>{"name": "ru', None),
        (f"<think>```\nHm.</think>{CALL} Ok.", {}, [LS], "```\nHm.", "Ok."),
        (f"<|channel|>final<|message|>{CALL}<|return|>", {}, [], None, CALL),
        (f"<|channel|>final<|message|>{OBJECT}<|return|>", {}, [], None, OBJECT),
        (f"analysisHm.assistantfinal{OBJECT}", {}, [], "Hm.", OBJECT),
        ("[THINK]Hm.[/THINK]Yes.</s>", {}, [], "Hm.", "Yes."),
        ("<|channel>thought\nHm.<channel|>Yes.<turn|>", {}, [], "Hm.", "Yes."),
        ("Hm.<|channel_end|><|channel_start|>final<|content|>Yes.<|channel_end|>", {}, [], "Hm.", "Yes."),
        (" to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Yes.<|eot|>", {}, [], "Hm.", "Yes."),
    ],
)
def test_reasoning(text, options, calls, reasoning, content):
    result = parse_both_ways(text, **options)
    assert (calls_of(result), result.reasoning, result.content, result.rejected) == (calls, reasoning, content, [])


def test_no_call_counts_after_an_invented_result():
    text = '✿FUNCTION✿: run\n✿ARGS✿: {"cmd": "ls"}\n✿RESULT✿: a\n✿FUNCTION✿: ping\n✿ARGS✿: {}'
    assert calls_of(parse_both_ways(text)) == [LS]


@pytest.mark.parametrize(
    "text", ["<tool_call>[]</tool_call>", 'Action:\n```json\n[{"tool_name": "directly-answer", "parameters": {}}]```']
)
def test_an_explicit_no_call_leaves_nothing(text):
    result = parse_both_ways(text)
    assert (result.tool_calls, result.rejected, result.content) == ([], [], None)


def test_an_empty_think_block_is_not_a_call_to_a_tool_named_think():
    assert parse_both_ways("<think>\n</think>\nYes.", [tool("think")]).content == "Yes."


def test_without_tools_only_marked_calls_count_and_with_none_offered_nothing_does():
    assert calls_of(extract(CALL)) == calls_of(extract(f'{{"tool_calls": [{OBJECT}]}}')) == [LS]
    assert extract(OBJECT).content == OBJECT
    assert extract(CALL, []).content == CALL


def test_formats_limits_what_is_looked_for():
    assert calls_of(extract(f"{CALL}\n{XML}", TOOLS, formats=["Qwen-XML"])) == [LS]
    assert extract(OBJECT, TOOLS, formats=["hermes"]).content == OBJECT
    with pytest.raises(ValueError, match=r"unknown format 'hermez'.*hermes, "):
        extract("", formats=["hermez"])


@pytest.mark.parametrize(
    "text",
    [
        wrapped('{"a": ' + "[" * 200 + "]" * 200 + "}"),
        wrapped('{"a": ' + "[" * 100_000),
        "<|python_start|>[save(a=" + "[" * 200 + "]" * 200 + ")]",
        "<|tool_call>call:save{a:" + "[" * 200 + "]" * 200 + "}<tool_call|>",
        ']<]minimax[>[<invoke name="save">' + "]<]minimax[>[<a>" * 2000,
    ],
    ids=["json", "endless", "python", "braces", "tags"],
)
def test_nesting_has_a_limit(text):
    (rejection,) = extract(text, TOOLS).rejected
    assert (rejection.reason, "128" in rejection.message) == ("malformed", True)


def test_nesting_up_to_the_limit_is_read():
    assert extract(wrapped('{"a": ' + "[" * 127 + "]" * 127 + "}"), [open_tool("save")]).tool_calls


def test_size_has_a_limit():
    (rejection,) = extract(hermes("save", body="x" * 2**24), TOOLS).rejected
    assert (rejection.reason, "16 MiB" in rejection.message) == ("malformed", True)


def test_a_lone_surrogate_can_be_sent_back():
    (call,) = extract(wrapped('{"body": "\ud83d"}'), TOOLS).tool_calls
    assert (call.function.arguments.encode(), call.args) == (b'{"body": "\\ud83d"}', {"body": "\ud83d"})


@pytest.mark.parametrize(
    "text",
    [
        '<tools>{"name":<|call|>',
        '\nfunctools[{""</think>',
        "</s></think><tool_call>ping</tool_call>\ufeff\ufeff",
        ']<]minimax[>[<invoke name="f">]<]minimax[>[<s>]<]minimax[>[<item>]<]minimax[>[</item>]<]minimax[>[</s>x',
    ],
)
def test_findings_of_the_fuzzer_read_alike_whole_and_streamed(text):
    assert calls_of(parse_both_ways(text, finish_reason="length")) == [PING] * ("ping" in text)


@pytest.mark.parametrize(("format", "closer"), [("beam", "\n</rfl:parameter>"), ("cline", "</body>")])
@pytest.mark.parametrize("arguments", [{}, {"path": "b"}])
def test_a_value_without_its_closer_does_not_swallow_the_next_call(format, closer, arguments):
    calls = [{"name": "save", "arguments": {"body": "a"}}, {"name": "save", "arguments": arguments}]
    assert calls_of(parse_both_ways(render(calls, format).replace(closer, "", 1))) == calls


def test_the_next_call_ends_one_whose_closers_were_lost():
    assert calls_of(parse_both_ways(XML.removesuffix("</function>") + "<function=ping>\n</function>")) == [LS, PING]


@pytest.mark.parametrize("text", ["<tool_call>\n<|im_end|>", "[TOOL_CALLS]ping[ARGS]</s>"])
def test_a_marker_before_the_end_token_is_truncated(text):
    result = parse_both_ways(text)
    assert (reasons(result), result.content) == (["truncated"], None)


@pytest.mark.parametrize(
    ("beside", "is_call"),
    [
        ('"id": "call_1"', True),
        ('"id": "k3Jd9aQ1z"', True),
        ('"type": "function"', True),
        ('"id": 7', False),
        ('"index": 0', False),
    ],
)
def test_a_key_of_the_call_is_not_taken_from_a_tool_that_has_such_a_parameter(beside, is_call):
    text = f'<tool_call>{{"name": "f", "arguments": {{"a": 1}}, {beside}}}</tool_call>'
    assert bool(parse_both_ways(text, [tool("f", a={}, id={}, type={}, index={})]).tool_calls) == is_call
    assert parse_both_ways(text, [open_tool("f")]).tool_calls
