"""Calls that no format lists are read from an offered name. Talk about a tool stays talk."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import calls_of, exact, parse_both_ways, tool
from toolcall_parse import Toolset, extract, normalize

STRING = {"type": "string"}
PROPERTIES = {"cmd": STRING, "dry_run": {"type": "boolean"}, "max_lines": {"type": "integer"}}
TOOLS = Toolset(
    [
        {"name": "run_job", "parameters": {"properties": PROPERTIES, "required": ["cmd"]}},
        {"name": "search", "parameters": {"properties": {"query": STRING, "name": STRING}}},
    ]
)
LS = {"name": "run_job", "arguments": {"cmd": "ls"}}
# KEYWORDS and JSON stand for the arguments.
OF_NO_FORMAT = [
    "(Run_Job(KEYWORDS))",
    "<run_job>JSON</run_job>",
    "Tool Use: run_job(KEYWORDS)",
    "```js\nrun_job(JSON);\n```",
    "I will look. <call>run_job(KEYWORDS)</call>",
    "Calling tool: run_job\r\nArguments: JSON\r\n",
    '<tool_call name="run_job">JSON</tool_call>',
    "<tool_call>run_job KEYWORDS</tool_call>",
    '<|im_start|>\n{"arguments": JSON, "name": "run_job"}\n<|im_start|>',
]
DECORATIONS = [*OF_NO_FORMAT, "run_job(JSON)", "[run_job(JSON)]", "<think>Hm.</think>run_job(KEYWORDS);"]
TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from("\"'\\{}()<>`\n,="), max_size=12)
ARGUMENTS = st.fixed_dictionaries({"cmd": TEXTS}, optional={"dry_run": st.booleans(), "max_lines": st.integers(0, 999)})


def decorated(decoration, arguments):
    keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return (
        decoration.replace("KEYWORDS", keywords)
        if "KEYWORDS" in decoration
        else decoration.replace("JSON", json.dumps(arguments))
    )


def read(text, **options):
    return parse_both_ways(text, TOOLS, "stop", **options)


@pytest.mark.parametrize(
    ("text", "repair"),
    [
        ('run_job(cmd="ls");', "extra_closer"),
        ('<think>Hm.</think>run_job(cmd="ls");', "extra_closer"),
        ('run_job({"cmd": "ls"})', "improvised"),
        ("[run_job({'cmd': 'ls'})]", "improvised"),
        ("\ufeff['run_job(cmd=\"ls\")']\r\n", "improvised"),
        ('["run_job(cmd=\\"ls\\")"]', "improvised"),
        ("[run\\_job(cmd='ls')]", "improvised"),
    ],
)
def test_the_python_grammar_reads_what_prompted_models_write(text, repair):
    result = read(text, formats=["pythonic"])
    assert (calls_of(result), result.rejected, result.content) == ([LS], [], None)
    assert (result.tool_calls[0].format, result.tool_calls[0].repairs[-1]) == ("pythonic", repair)
    assert [rejection.reason for rejection in read(text, repair=False).rejected] == ["malformed"]


@pytest.mark.parametrize(
    "text",
    [
        *(decorated(decoration, LS["arguments"]) for decoration in OF_NO_FORMAT),
        "Tool: run\\_job(cmd='ls')",
        '<run_job cmd="ls"/>',
        'I will look.\nRUN_JOB({"cmd": "ls"})',
        'Tool: Run_job\nArguments: {"cmd": "ls"}',
        '\U0001f6e0\ufe0f run_job(cmd="ls")',
        '---\nrun_job(cmd="ls")\n---',
        'run_job(cmd="ls");\nNow I wait.',
        'I will call the tool:\nrun_job(cmd="ls");',
        '【run_job】{"cmd": "ls"}',
        '{"tool": "run_job", "cmd": "ls"}',
        "<function>\n<name>run_job</name>\n<cmd>ls</cmd>\n</function>",
        'run_job(cmd="ls")\nThat lists files.',
        'run_job(cmd="ls");\n`search` comes next.',
    ],
)
def test_is_a_call_that_counts_as_a_repair(text):
    result = read(text)
    assert (calls_of(result), result.rejected) == ([LS], [])
    assert result.tool_calls[0].format == "improvised"
    assert "improvised" in result.tool_calls[0].repairs
    assert "run" not in (result.content or "")
    strict = read(text, repair=False)
    assert (strict.tool_calls, len(strict.rejected)) == ([], 1)


@pytest.mark.parametrize("lead", ["let me look\n", "I will look. ", "I will make the call. ", "I will do it now: "])
def test_is_a_call_after_a_sentence_that_announces_it(lead):
    result = read(f'{lead}run_job(cmd="ls")')
    assert (calls_of(result), result.rejected, result.content) == ([LS], [], lead.strip())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('run_job(cmd="rm a");\ndry_run=True', "malformed"),
        ('run_job({"cmd": "rm a"}, {"dry_run": true})', "malformed"),
        ('<run_job>{"cmd": "rm a"}</run_job>\n<dry_run>true</dry_run>', "malformed"),
        ('<call dry_run="true">run_job(cmd="rm a")</call>', "malformed"),
        ('run_job(cmd="ls", force=True);', "invalid_arguments"),
        ("run_job(max_lines=3);", "invalid_arguments"),
        ('run_job("ls")', "malformed"),
        ("<run_job>ls</run_job>", "malformed"),
        ('[run\\_job(cmd="a\\_b")]', "malformed"),
        ("['run_job(cmd=\"a\\\\nb\")']", "malformed"),
        ('mcp__jobs__run_job(cmd="ls")', "unknown_tool"),
        ("I will look.\n<parameter=cmd>\nls\n</parameter>\n</function>", "malformed"),
    ],
)
def test_is_rejected(text, reason):
    result = read(text)
    assert (result.tool_calls, [rejection.reason for rejection in result.rejected]) == ([], [reason])


@pytest.mark.parametrize(
    "text",
    [
        '- run_job(cmd="ls")',
        'My next tool: run_job(cmd="ls")',
        '[run_job(cmd="ls") for _ in range(2)]',
        '{"type": "search", "name": "maps"}',
        '```js\nsearch("maps");\n```',
        'I will look.\nCalling mcp__my_jobs__run_job({"cmd": "ls"})',
        'Executing run_job(cmd="ls")',
        'Executing `run_job(cmd="ls")`',
        'Running run_job(cmd="ls") now.',
        'I will look. Now calling the run_job tool with {"cmd": "ls"}',
        'await tools.run_job({cmd: "ls"});',
        '$ run_job --cmd "ls"',
        'I will look.\n```\nSearch(query="maps")\n```',
        'I will call the tool:\n```python\nrun_job(cmd="ls")\n```\nThat is how it is done.',
        'I will look.\n```run_job({"cmd": "ls"})```',
        'Try this:\nrun_job(cmd="ls")',
        '<Search query="maps" />',
        'run_job(cmd="ls");\nprint(result)',
        'run_job(cmd="ls")\nsearch(query="maps")\nx = 1',
        'run_job(cmd="ls")\nsearch is next',
    ],
)
def test_is_unconfirmed_and_stays_where_it_stood(text):
    result = read(text)
    assert (result.tool_calls, result.content) == ([], text)
    assert {rejection.reason for rejection in result.rejected} == {"unconfirmed"}
    assert result.to_message()["content"] == text
    reply = {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}
    assert normalize(reply, TOOLS)["choices"][0]["message"] == {"role": "assistant", "content": text}


@pytest.mark.parametrize(
    "text",
    [
        "search",
        "I have these.\n- search()",
        "search(es) found nothing.",
        'You can use run_job(cmd="ls")',
        'Use `run_job(cmd="ls")`.',
        '`run_job(cmd="ls")` lists files.',
        '# run_job(cmd="ls")',
        '// run_job(cmd="ls")',
        '>>> run_job(cmd="ls")',
        '> run_job(cmd="ls");',
        'code = run_job(cmd="ls")',
        'if ready:\n    run_job(cmd="ls")',
        "Search (the tool) found nothing.",
        "**Search**\n- query: the words to look for",
        "mcp__jobs__search is not connected.",
        'Executing run_job(cmd="ls") lists the files.',
        'Running `run_job(cmd="ls")` would list the files.',
        'Using `run_job(cmd="ls")`',
        'Run run_job(cmd="ls") to see them.',
        'Run:\n```python\nrun_job(cmd="ls")\n```\nThat lists them.',
        'For example: {"name": "run_job", "arguments": {"cmd": "ls"}}',
        'Never run this:\nrun_job(cmd="rm a")',
        '```python\nrun_job(cmd="ls")\nprint(result)\n```',
        'The call was\n`run_job(cmd="ls")`\nand it worked.',
        "My tools:\n1. run_job(cmd, dry_run)\n2. search(query)",
        '| run_job | cmd="ls" |\n| search | query="maps" |',
        '```python\nimport jobs\nrun_job(cmd="ls")\n```',
        'See.\n```js\nrun_job({cmd: "ls"})\n```\nThat is all.',
        '<example>run_job(cmd="ls")</example>',
        '<div class="search"><query>maps</query></div>',
        "run_job(cmd: str) -> str",
        'my_run_job(cmd="ls")',
        '{"tool": "search", "reason": "it is the best"}',
        '["run_job", "search"]',
        'Done.\n<tool_response>\nrun_job(cmd="ls");\n</tool_response>',
    ],
)
def test_is_talk(text):
    result = read(text)
    assert (result.tool_calls, result.rejected, result.content) == ([], [], text)


@pytest.mark.parametrize("text", ['Executing run_job("ls")', "<thinking>Hm."])
def test_a_stream_shows_what_follows_reasoning_that_the_prompt_opened(text):
    assert read(f"</think>{text}").content == text


def test_a_marker_around_an_offered_name_is_rejected_however_long_its_body():
    result = read(f"<tool_call>\nplease{' and' * 200} run_job ls\n</tool_call>")
    assert (result.content, [rejection.reason for rejection in result.rejected]) == (None, ["malformed"])


@pytest.mark.parametrize("name", ["get\\_a_b", "get_a\\_b", "Get\\_A\\_B"])
@pytest.mark.parametrize("lead", ["", "I will look.\n"])
def test_each_underscore_may_be_escaped_or_not(lead, name):
    result = parse_both_ways(f"{lead}{name}(x='1')", [{"name": "get_a_b", "parameters": {"properties": {"x": STRING}}}])
    assert calls_of(result) == [{"name": "get_a_b", "arguments": {"x": "1"}}]


def test_a_letter_case_that_fits_two_tools_is_rejected():
    result = parse_both_ways("LIST();", [{"name": "list"}, {"name": "List"}])
    assert (result.tool_calls, [rejection.reason for rejection in result.rejected]) == ([], ["unknown_tool"])


@pytest.mark.parametrize(("offered", "written"), [("run_job", "runJob"), ("run-job", "RunJob"), ("runJob", "run_job")])
@pytest.mark.parametrize(
    "form", ['NAME(cmd="ls")', 'Let me look.\n\nNAME({"cmd": "ls"})', '{"name": "NAME", "arguments": {"cmd": "ls"}}']
)
def test_a_name_in_another_style_is_answered_with_the_offered_one(offered, written, form):
    result = parse_both_ways(form.replace("NAME", written), [{"name": offered, "parameters": {}}])
    (rejection,) = result.rejected
    assert (result.tool_calls, rejection.reason) == ([], "unknown_tool")
    assert f"did you mean {offered!r}" in rejection.message


@pytest.mark.parametrize("text", ["runJob starts it.", 'It has:\n```js\nrunJob({cmd: "ls"});\n```', "x = runJob(1)"])
def test_talk_of_a_name_in_another_style_stays_talk(text):
    result = parse_both_ways(text, TOOLS)
    assert (result.tool_calls, result.rejected, result.content) == ([], [], text)


@pytest.mark.parametrize("call", ['run_job(cmd="ls")', "call:run_job{cmd:ls}"])
def test_a_new_sentence_on_its_line_does_not_hide_it(call):
    assert [rejection.reason for rejection in parse_both_ways(f"{call} Done.", TOOLS).rejected] == ["unconfirmed"]
    assert parse_both_ways(f"{call} lists the files.", TOOLS).rejected == []


def test_an_mcp_prefix_is_answered_with_the_offered_name():
    assert read('mcp__jobs__run_job(cmd="ls")').rejected[0].message.endswith("did you mean 'run_job'?")


@pytest.mark.parametrize("arguments", [{}, {"query": "maps"}])
def test_a_wrapper_is_a_named_repair(arguments):
    (call,) = read(f"search({json.dumps({'args': arguments})})").tool_calls
    assert (call.args, call.repairs) == (arguments, ("improvised", "wrapped_arguments"))


def test_a_list_of_formats_must_name_it():
    text = 'Tool: run_job({"cmd": "ls"})'
    assert read(text, formats=["hermes"]).content == text
    assert calls_of(read(text, formats=["hermes", "Improvised"])) == [LS]


def test_a_call_that_is_written_again_counts_once():
    assert calls_of(read('run_job(cmd="ls"); run_job(cmd="ls");')) == [LS]
    assert calls_of(read(f'run_job(cmd="ls");\nThat is:\n<tool_call>{json.dumps(LS)}</tool_call>')) == [LS]


@given(st.sampled_from(DECORATIONS), ARGUMENTS, st.integers(1, 9))
def test_any_arguments_read_back_in_any_chunking(decoration, arguments, size):
    text = decorated(decoration, arguments)
    result = read(text, chunks=[text[start : start + size] for start in range(0, len(text), size)])
    assert exact(calls_of(result)) == exact([{"name": "run_job", "arguments": arguments}])


@given(st.sampled_from(DECORATIONS), ARGUMENTS, st.sampled_from(["length", "stop", None]))
def test_a_cut_gives_the_whole_call_or_none(decoration, arguments, finish_reason):
    text = decorated(decoration, arguments)
    for end in range(len(text)):
        found = calls_of(extract(text[:end], TOOLS, finish_reason=finish_reason))
        assert found in ([], [{"name": "run_job", "arguments": arguments}]), text[:end]


CODE_LINES = [
    'run_job(cmd="ls")',
    'Run_job(cmd="ls")',
    'rUn_job(cmd="ls")',
    'mcp__jobs__run_job(cmd="ls")',
    "run_job(cmd='a)",
    'run_job({"cmd": "ls"})',
    "run_job(cmd='''",
    "''')",
    "run_job(cmd: str)",
    "print(run_job(cmd='ls'))",
    "print(result)",
    "x = 1",
    json.dumps(LS),
    f"<tool_call>{json.dumps(LS)}</tool_call>",
]
PROSE_LINES = ["Here it is:", "That lists them.", "2. Then this", "Observation: none", "", *CODE_LINES[:1]]
BLOCKS = st.builds(
    lambda language, lines: "\n".join([f"```{language}", *lines, "```"]),
    st.sampled_from(["", "python", "json", "tool_code"]),
    st.lists(st.sampled_from(CODE_LINES), max_size=3),
)


@given(
    st.lists(BLOCKS | st.sampled_from(PROSE_LINES + CODE_LINES), max_size=6), st.sampled_from(["\n", "\r\n", "\n\n"])
)
def test_code_blocks_read_alike_whole_and_streamed(parts, line_break):
    """Whole text passes some blocks in one step, which a stream never does."""
    parse_both_ways(line_break.join(parts), TOOLS)


@pytest.mark.parametrize("after", ["", "call"])
def test_gemmas_bare_words_are_read_alike_whatever_follows_the_call(after):
    result = parse_both_ways("call:plan-trip{home:{town:null}}" + after)
    assert calls_of(result) == [{"name": "plan-trip", "arguments": {"home": {"town": "null"}}}]


@pytest.mark.parametrize("text", ["<ping>{[5{\n})", "call:ping{[[5[[}"])
def test_a_value_in_a_keys_place_is_malformed(text):
    result = parse_both_ways(text, [tool("ping")])
    assert (result.tool_calls, [rejection.reason for rejection in result.rejected]) == ([], ["malformed"])


@pytest.mark.parametrize("offered", ["ls", "a", "run", "geo.find_city", "Final Reply", "查询", "mcp__x__y", "x" * 100])
@pytest.mark.parametrize("lead", ["", "I will look.\n", "I will look. "])
def test_a_name_of_any_shape_is_found(offered, lead):
    tools = [{"name": offered, "parameters": {"properties": {"x": STRING}}}, {"name": "other_tool"}]
    result = parse_both_ways(f'{lead}<{offered}>{{"x": "1"}}</{offered}>', tools)
    assert calls_of(result) == [{"name": offered, "arguments": {"x": "1"}}]
    (rejection,) = parse_both_ways("mcp__shell__other_tool(x='1')", tools).rejected
    assert rejection.reason == "unknown_tool"


@pytest.mark.parametrize("opener", ["", "<think>"])
def test_a_name_that_ends_the_reasoning_does_not_take_the_call_after_it(opener):
    result = read(f"{opener}The tool for this:\nsearch\n</think>\n{json.dumps(LS)}")
    assert (calls_of(result), result.rejected, result.reasoning) == ([LS], [], "The tool for this:\nsearch")
