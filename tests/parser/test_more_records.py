"""Formats whose markers are shared with prose or with another format, and looser spellings of known ones."""

import json

import pytest

from tests.support import TOOLS, parse_both_ways, stream, tool
from toolcall_parse import ArgumentsDelta
from toolcall_parse.testing import render

LS = ("run", {"cmd": "ls"})
PING = ("ping", {})
ARGS = '{"cmd": "ls"}'
LLAMA = '{"name": "run", "parameters": {"cmd": "ls"}}'
LLAMA_PING = '{"name": "ping", "parameters": {}}'
RECIPIENT = "\n<|from|>assistant\n<|recipient|>"
V25 = "<|reserved_special_token_249|>"
MINICPM = '<|tool_call_start|>\n```python\nrun(cmd="ls")\nping()\n```\n<|tool_call_end|>'
GROK = '<xai:function_call name="run">\n<{0} name="cmd">ls</{0}>\n</xai:function_call>'
MCP = (
    "<use_mcp_tool>\n<server_name>my shell</server_name>\n<tool_name>run</tool_name>\n"
    f"<arguments>\n{ARGS}\n</arguments>\n</use_mcp_tool>"
)


def pairs(result):
    return [(call.function.name, call.args) for call in result.tool_calls]


@pytest.mark.parametrize(
    ("format", "text", "calls", "content"),
    [
        ("functionary-v2", f"run\n<|content|>{ARGS}{RECIPIENT}ping\n<|content|>{{}}<|stop|>", [LS, PING], None),
        ("functionary-v2", f"<|recipient|>all\n<|content|>On it.{RECIPIENT}run\n<|content|>{ARGS}", [LS], "On it."),
        ("functionary-v25", f"On it.{V25}run\n{ARGS}{V25}ping\n{{}}<|eot_id|>", [LS, PING], "On it."),
        ("functionary-v32", f">>>run\n{ARGS}>>>ping\n{{}}<|eot_id|>", [LS, PING], None),
        ("functionary-v32", f"run\n{ARGS}>>>ping\n{{}}", [LS, PING], None),
        ("functionary-v32", f">>>all\nI'll look.>>>run\n{ARGS}>>>ping\n{{}}", [LS, PING], "I'll look."),
        ("functionary-v32", f"I can look.\n>>>run\n{ARGS}", [LS], "I can look."),
        ("minicpm3", MINICPM, [LS, PING], None),
        ("llama4-json", f"<|python_start|><|python_end|>{LLAMA}{LLAMA_PING}<|eot|>", [LS, PING], None),
        ("llama4-json", f"<|python_start|>On it.<|python_end|>{LLAMA}<|eot|>", [LS], "On it."),
        ("llama4-pythonic", '<|python_start|>[run(cmd="ls")]<|python_end|>', [LS], None),
        ("grok", "On it. " + GROK.format("parameter"), [LS], "On it."),
        ("grok", GROK.format("xai:parameter"), [LS], None),
        ("mirothinker", f"I'll look.\n{MCP}", [LS], "I'll look."),
    ],
)
def test_a_format_is_read_as_its_models_write_it(format, text, calls, content):
    result = parse_both_ways(text)
    assert (pairs(result), result.content, result.rejected) == (calls, content, [])
    assert result.tool_calls[-1].format == format
    assert pairs(parse_both_ways(text, formats=[format])) == calls


@pytest.mark.parametrize(
    "text",
    [
        f">>> run\n{ARGS}",
        f">>>settings\n{ARGS}",
        f">>>run {ARGS}",
        ">>>run\n<function run at 0x1>",
        f"For example:\n>>>run\n{ARGS}\nThat is what it prints.",
        f"```python\n>>>import jobs\n>>>run\n{ARGS}\n```",
        "Shift with x>>>run, or x >>> 2.",
        "```\n>>>all\n<built-in function all>\n```",
        f"The header is `{V25}run`, and then `<|recipient|>run`.",
        'Grok writes `<xai:function_call name="run">` first.',
        "It lies between `<|python_start|>` and `<|python_end|>`.",
        f"A call looks like this:\n{MCP}\nShall I make one?",
        MCP.replace(">run<", ">walk<"),
        f"Action: run the tests\nAction Input: {ARGS}",
        '<function name="run"><description>Runs a command.</description></function>',
    ],
)
def test_prose_stays_prose(text):
    result = parse_both_ways(text)
    assert (result.tool_calls, result.rejected, result.content) == ([], [], text)


def test_a_message_to_all_holds_no_call():
    result = parse_both_ways(f"<|recipient|>all\n<|content|>{LLAMA}<|stop|>")
    assert (result.tool_calls, result.content) == ([], LLAMA)


def test_no_call_counts_after_an_invented_functionary_turn():
    text = f"run\n<|content|>{ARGS}\n<|from|>user\n<|recipient|>all\n<|content|>More.{RECIPIENT}ping\n<|content|>{{}}"
    assert pairs(parse_both_ways(text)) == [LS]


def test_minicpm3_thoughts_are_reasoning():
    result = parse_both_ways(f"<|thought_start|>\nList it.\n<|thought_end|>\n{MINICPM}")
    assert (pairs(result), result.reasoning, result.content) == ([LS, PING], "List it.", None)


@pytest.mark.parametrize("others", [[], TOOLS])
def test_the_mcp_wrapper_is_the_call_where_it_is_offered(others):
    wrapper = tool("use_mcp_tool", server_name="string", tool_name="string", arguments="object")
    result = parse_both_ways(MCP, [wrapper, *others])
    arguments = {"server_name": "my shell", "tool_name": "run", "arguments": {"cmd": "ls"}}
    assert (pairs(result), result.tool_calls[0].format) == ([("use_mcp_tool", arguments)], "cline")


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ('<‖DSML‖invoke name="run"><‖DSML‖parameter name="cmd" string="true">ls</‖DSML‖parameter></‖DSML‖invoke>', LS),
        ('<tool_call><function name=" run "><parameter name=" cmd ">ls</parameter></function></tool_call>', LS),
        ('<tool_call><function name="run"><parameter name="cmd" string="true">ls</parameter></function>', LS),
        ("<tool_call>\n<function=run>\n<cmd>\nls\n</cmd>\n</function>\n</tool_call>", LS),
        ("<tool_call><function=ping/></tool_call>", PING),
    ],
)
def test_a_looser_spelling_is_read(text, call):
    result = parse_both_ways(text)
    assert (pairs(result), result.content, result.rejected) == ([call], None, [])


@pytest.mark.parametrize("elements", ["<note>a</note>", "<path>a</path><note>b</note>", "<parameter>a</parameter>"])
def test_an_element_that_the_tool_does_not_declare_is_no_argument(elements):
    result = parse_both_ways(f"<tool_call><function=save>{elements}</function></tool_call>")
    assert (result.tool_calls, [rejection.reason for rejection in result.rejected]) == ([], ["malformed"])


def test_the_next_message_ends_muse_reasoning():
    call = '<atem:function_calls><atem:invoke name="ping"></atem:invoke></atem:function_calls>'
    result = parse_both_ways(f" to=self<|message|>Try it.<|start|>assistant to=ping<|message|>{call}")
    assert (pairs(result), result.reasoning) == ([PING], "Try it.")


def test_a_react_action_may_have_spaces_in_its_name():
    text = 'Action: Look it up\nAction Input: {"word": "tide"}\nObservation: The sea rises.'
    assert pairs(parse_both_ways(text, [tool("Look it up", word="string")])) == [("Look it up", {"word": "tide"})]


@pytest.mark.parametrize(("format", "other"), [("dsml-v4", "function_calls"), ("dsml-v32", "tool_calls")])
def test_another_versions_closer_is_data_also_after_a_call_with_no_arguments(format, other):
    arguments = {"cmd": f"\n</｜DSML｜{other}>"}
    result = parse_both_ways(render([PING, ("run", arguments)], format))
    assert [call.args for call in result.tool_calls] == [{}, arguments]


MUSE_CALL = render([("ping", {})], "muse-atem")


@pytest.mark.parametrize("gap", [" ", "\n", ""])
@pytest.mark.parametrize(
    ("rest", "calls", "content"), [(MUSE_CALL.lstrip(), [PING], None), ("to=user<|message|>Ten.<|eot|>", [], "Ten.")]
)
def test_the_next_header_ends_a_message_of_muse(gap, rest, calls, content):
    result = parse_both_ways(f" to=self<|message|>Set to=3 first.{gap}{rest}")
    assert [(call.name, call.args) for call in result.tool_calls] == calls
    assert (result.content, result.reasoning) == (content, "Set to=3 first.")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a &amp;&amp; b &#62; c &#x3c; &quot;d&quot;", 'a && b > c < "d"'),
        ("echo &amp;amp;", "echo &amp;"),
        ("<![CDATA[echo &amp;]]>", "echo &amp;"),
        ("a && echo '&amp;'", "a && echo '&amp;'"),
        ("curl x?a=1&copy=2", "curl x?a=1&copy=2"),
    ],
)
def test_minicpm5_escapes_its_values_outside_cdata(written, meant):
    text = f'<function name="run"><param name="cmd">{written}</param></function>'
    assert parse_both_ways(text).tool_calls[0].args == {"cmd": meant}
    _, events = stream(text, previews="json")
    assert json.loads("".join(event.text for event in events if isinstance(event, ArgumentsDelta))) == {"cmd": meant}
