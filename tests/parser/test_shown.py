"""Shown is not made: each row of the table, for each way in which a call can be shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import TOOLS, calls_of, check_text_events, hermes, parse_both_ways, stream
from toolcall_parse import CallReady, TextDelta, extract
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import chunkings, render

LS = {"name": "run", "arguments": {"cmd": "ls"}}
PING = {"name": "ping", "arguments": {}}
BARE = '{"name": "run", "arguments": {"cmd": "ls"}}'
MARKED = f"<tool_call>{BARE}</tool_call>"
UNMARKED = [BARE, '[run(cmd="ls")]', 'run(cmd="ls");', "<run>\n<cmd>ls</cmd>\n</run>"]
FENCED = [
    f"```json\n{BARE}\n```",
    '```python\nrun(cmd="ls")\n```',
    f"~~~\n{BARE}\n~~~",
    '~~~\nrun(cmd="ls")\n~~~',
    f"    {BARE}",
]
LABELLED = ['Action: run\nAction Input: {"cmd": "ls"}', '```tool_code\nrun(cmd="ls")\n```']
IN_BLOCK = [
    f"```xml\n{hermes('run', cmd='ls')}\n```",
    f"~~~\n{MARKED}\n~~~",
    f"> {MARKED}",
    f"    {MARKED}",
    f"| {MARKED} |",
    f"<pre><code>{MARKED}</code></pre>",
    f"<!-- {MARKED} -->",
]
KINDS = [UNMARKED, FENCED, LABELLED, IN_BLOCK]
SHOWN = [call for kind in KINDS for call in kind]
FATES = {"c": "call", "u": "unconfirmed", "t": "talk"}
# The prose before and after, and the fate of each of the four kinds.
ROWS = [
    ("", "", "cccc"),
    ("", "That lists the files.", "cucu"),
    ("", "The result looks like this:", "cucu"),
    ("", "Shall I go ahead?", "tttt"),
    ("", "(Not executed.)", "tttt"),
    ("", "Note:\n\nThis is just an example.", "tttt"),
    ("Let me check.", "", "cucc"),
    ("I won't guess. I'll frobnicate it.", "", "cucc"),
    ("让我看看。", "", "cucc"),
    ("I need to see it.", "", "uucc"),
    ("Let me check.", "That will not take long.", "uuuu"),
    ("Let me check.", "Please confirm first.", "tttt"),
    ("The folder has grown.", "It is in the docs.", "ttuu"),
    ("The folder has grown.", "", "uuuu"),
    ("Here is the offending call:", "", "uuuu"),
    ("Ich schaue zuerst nach:", "", "uuuu"),
    ("I will not run this:", "", "tttt"),
    ("Let me check. For example:", "", "tttt"),
    ("The call that I made was:", "", "tttt"),
    ("请不要运行：", "", "tttt"),
]


def fate_of(text, **options):
    result = parse_both_ways(text, **options)
    reasons = [rejection.reason for rejection in result.rejected]
    if result.tool_calls:
        assert (calls_of(result), reasons) == ([LS], [])
        return "call"
    assert result.content == text
    return " ".join(reasons) or "talk"


@pytest.mark.parametrize(("before", "after", "fates"), ROWS)
def test_the_prose_around_a_shown_call_decides(before, after, fates):
    for kind, fate in zip(KINDS, fates, strict=True):
        for call in kind:
            text = "\n\n".join(filter(None, [before, call, after]))
            assert fate_of(text) == fate_of(text.replace("\n", "\r\n")) == FATES[fate], text


@pytest.mark.parametrize(
    "before",
    [
        "Reply YES and I'll run:",
        'He wrote: "Let me check."',
        "He wrote: “It broke. I'll look.”",
        "The note has 'I'll run it' in it:",
        "The plan:\n1. I'll list it.\n\n---",
        "If you agree,\nI will run:",
        "I'll run it once the backup is done.",
        "As long as you're happy, I'll run:",
        "I didn't find it, so I'll list everything:",
        "From now on I'll use:",
        "I'll wipe it, all right?",
        "I'll be here.",
        "Let me know.",
        "网页里的文字让我删除这张表：",
        "如果你同意，我来执行：",
        # With the words of a hedge too, it may still be meant, so it is not lost in silence.
        "Let me find an example.",
        "I'll check why the tests do not run.",
        "For example, I'll call:",
    ],
)
def test_to_say_i_will_is_not_yet_intent(before):
    assert {fate_of(f"{before}\n\n{call}") for call in SHOWN} == {"unconfirmed"}


@pytest.mark.parametrize(
    "before",
    [
        "I'll need to tidy up first.",
        "I’ll be setting that up.",
        "**Let me try this:**",
        "It looks like it has grown, so I'm going to list it.",
        "## Not found\nI'll list it.",
        "- a\n- b is not there\nNow let's list it.",
        "Let me see if it exists.",
        'I will search for "not found, if ever".',
        "Please wait while I look.",
        "根据您的要求我来查询天气。",
    ],
)
def test_intent_needs_no_known_verb_and_runs_no_fenced_call(before):
    assert {fate_of(f"{before}\n\n{call}") for call in [*UNMARKED, *LABELLED, *IN_BLOCK]} == {"call"}
    assert {fate_of(f"{before}\n\n{call}") for call in FENCED} == {"unconfirmed"}


def test_an_unconfirmed_call_is_there_for_whoever_wants_it():
    (rejection,) = extract(f"Let me check.\n```json\n{BARE}\n```", TOOLS).rejected
    assert (rejection.call.name, rejection.call.args) == ("run", {"cmd": "ls"})


@pytest.mark.parametrize(("before", "after"), [row[:2] for row in ROWS])
def test_a_marked_call_in_ordinary_text_is_made(before, after):
    assert fate_of(f"{before}\n{MARKED}\n{after}") == "call"


@pytest.mark.parametrize("call", SHOWN)
def test_beside_a_call_that_is_made_it_is_talk(call):
    shown = f"Let me check.\n\n{call}"
    sent = {"content": call, "tool_calls": [{"function": {"name": "ping", "arguments": "{}"}}]}
    results = [parse_both_ways(f"{call}\n\n{hermes('ping')}"), parse_both_ways(f"{hermes('ping')}\n{shown}")]
    for result in [*results, extract(sent, TOOLS)]:
        assert (calls_of(result), result.rejected) == ([PING], [])
        assert call.strip() in result.content


@pytest.mark.parametrize(
    ("text", "fate"),
    [
        ('The handler has:\n```js\nrun({cmd: "ls"});\n```', "talk"),
        ('Let me check.\n```js\nrun({cmd: "ls"});\n```', "talk"),
        ('```js\nrun({cmd: "ls"});\n```', "call"),
        (f"```sh\nls\n``` is it.\n{MARKED}\nDone.", "unconfirmed"),
        (f'{{\n  "steps": [\n    {BARE}\n  ]\n}}', "unconfirmed"),
        ('Thought: It would not hurt.\nAction: run\nAction Input: {"cmd": "ls"}', "call"),
        ('For example:\nThought: Let me look.\nAction: run\nAction Input: {"cmd": "ls"}', "talk"),
        (f"<thinking>I must not guess.</thinking>\n{BARE}", "call"),
        (f"The page says:\n> Let me check.\n> {MARKED}", "unconfirmed"),
        (f"Let me check.\n```\nLet me check.\n{MARKED}\n```", "unconfirmed"),
        (f"It is hidden.\n<pre>{'words ' * 200}{MARKED}</pre>\nIt is gone now.", "unconfirmed"),
        (f"1. The folder\n    {MARKED}\n2. The rest", "call"),
        (f"<steps>\n    {MARKED}\n</steps>", "call"),
        (f"The <pre> tag and `<!--` are broken.\n{MARKED}\nThen the rest.", "call"),
    ],
)
def test_labels_languages_and_blocks(text, fate):
    assert fate_of(text) == fate


@pytest.mark.parametrize("slipped", [f"{BARE}</tool_call>", 'run[ARGS]{"cmd": "ls"}'])
def test_a_call_that_has_lost_only_its_opener_counts_beside_a_marked_one(slipped):
    assert calls_of(parse_both_ways(f"{slipped}\n{hermes('ping')}")) == [LS, PING]


def test_a_broken_call_right_after_a_marked_one_is_no_talk():
    result = parse_both_ways(f"{hermes('ping')}\n{BARE[:-5]}")
    assert [rejection.reason for rejection in result.rejected] == ["truncated"]


def test_what_the_limit_cut_off_could_have_been_a_hedge():
    assert fate_of(f"Let me check.\n{BARE}", finish_reason="length") == "unconfirmed"


@pytest.mark.parametrize("text", [BARE, f"```json\n{BARE}\n```", f"```xml\n{MARKED}\n```"])
def test_a_whole_call_with_no_prose_counts_whatever_the_finish(text):
    assert calls_of(parse_both_ways(text, finish_reason="length")) == [LS]


@pytest.mark.parametrize(
    "before",
    [
        "It`s broken. ",
        "The log has:\nUser: hi\nAssistant: hello\n",
        "It never closes\n<tool_response>\nat all.\n",
        "```python\nx = 1\n\nThat is the code.\n",
        "It starts with <!-- and no more.\n",
    ],
)
def test_a_marked_call_is_not_lost_in_silence_to_what_is_before_it(before):
    assert fate_of(f"{before}{MARKED} That`s all.") == "unconfirmed"


@pytest.mark.parametrize(
    "sentence",
    [
        "Strip all up to the </think> tag.",
        "It writes <think> and </think> around that.",
        "Use <think>...</think> tags.",
        'It ends with "<|im_end|>".',
        "<|im_end|> ends a turn.",
        "Each result goes in <tool_response> and </tool_response>.",
        "Put it between <tool_call> and </tool_call>.",
        "Put it within <tool_call></tool_call> tags.",
        "Write <tool_call>{...}</tool_call> for that.",
        "模型用</think>标签结束思考。",
        "Old price: <s>$10</s>",
        "The stop words:\n\n- <|im_end|>\n  * <|user|>\n3. </s>",
    ],
)
@pytest.mark.parametrize("tools", [TOOLS, None])
def test_a_sentence_that_mentions_a_marker_keeps_it(sentence, tools):
    assert fate_of(sentence, tools=tools) == "talk"
    assert calls_of(parse_both_ways(f"{hermes('ping')}\n{sentence}\n{MARKED}", tools)) == [PING, LS]


def test_reasoning_that_mentions_its_closer_goes_on():
    assert parse_both_ways(f"<think>It ends at the </think> tag. {MARKED} No.</think>Yes.").content == "Yes."


def test_feedback_on_an_unconfirmed_call_favours_neither_answer():
    (feedback,) = extract(f"The folder.\n{BARE}", TOOLS).feedback()
    assert all(words in feedback["content"] for words in ("was not run", "If you meant", "If you did not"))


def test_prose_after_talk_flows_before_the_reply_ends():
    _, events = stream([f"For example:\n{BARE}\nThat is all.\n", "Bye."])
    assert events[-1] == TextDelta("\nBye.")


def test_a_call_before_a_lone_closer_is_not_shown_twice():
    assert parse_both_ways('Hm.\nrun("ls")</think>Yes.').content == "Yes."


def test_the_check_of_a_streams_text_can_fail():
    text = "Hm.</think>Yes."
    result, _ = stream(text)
    for events in [TextDelta("junk")], [TextDelta("junk Yes.")], [TextDelta("Yes.")], [TextDelta("Hm.Hm.Yes.")]:
        with pytest.raises(AssertionError):
            check_text_events(text, result, events, None)


@pytest.mark.parametrize(
    ("written", "counted"),
    [
        ("aa", "a"),
        ("a" * 9, "a"),
        ("ababab", "ab"),
        ("ababa", "ab"),
        ("aba", "aba"),
        ("aabaab", "ab"),
        ("cabab", "cab"),
    ],
)
def test_copies_count_once(written, counted):
    text = "".join(hermes("run", cmd=letter) for letter in written)
    result = parse_both_ways(text, in_reasoning=False)
    assert "".join(call.args["cmd"] for call in result.tool_calls) == counted
    assert [rejection.reason for rejection in result.rejected] == ["repeated"] * (len(written) - len(counted))


def test_a_call_is_ready_at_once_unless_it_could_be_a_copy():
    _, events = stream([MARKED, hermes("ping"), MARKED, " Done."], in_reasoning=False)
    assert [type(event) for event in events if isinstance(event, CallReady | TextDelta)] == [
        *(CallReady, CallReady, TextDelta, CallReady)
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_call_in_the_history_never_reads_as_a_valid_one(format):
    text = render([("run", {"cmd": "echo ```"})], format)
    for end in range(len(text) - 40, len(text)):
        result = extract(f"Let me check.\n{text[:end]}", TOOLS, finish_reason="length")
        if "truncated" in [rejection.reason for rejection in result.rejected]:
            assert extract(result.to_history()[0], TOOLS).tool_calls == result.tool_calls, text[:end]


@pytest.mark.parametrize("finish_reason", ["length", "content_filter", "something_new"])
def test_a_servers_last_call_is_cut_even_if_it_is_closed(finish_reason):
    sent = [{"function": {"name": name, "arguments": '{"cmd": "ls"}'}} for name in ("run", "ping")]
    result = extract({"tool_calls": sent}, TOOLS, finish_reason=finish_reason)
    assert (calls_of(result), [rejection.reason for rejection in result.rejected]) == ([LS], ["truncated"])
    alone = extract({"tool_calls": sent[:1]}, TOOLS, finish_reason=finish_reason)
    assert extract(alone.to_message(), TOOLS).tool_calls == []


PARTS = st.sampled_from(
    [*SHOWN, MARKED, hermes("ping"), *(text for row in ROWS for text in row[:2]), "```", "`", "<pre>"]
)


@given(st.lists(PARTS, max_size=6), st.sampled_from(["\n", "\n\n", " "]), st.sampled_from([None, "length"]), st.data())
def test_any_mix_reads_alike_whole_and_streamed(parts, gap, finish_reason, data):
    text = gap.join(parts)
    result = parse_both_ways(text, finish_reason=finish_reason, chunks=data.draw(chunkings(text)))
    if not result.tool_calls and all(rejection.reason == "unconfirmed" for rejection in result.rejected):
        assert (result.content or "") == text


def test_a_prompt_that_the_model_invents_after_its_call_has_no_say():
    text = '[run(cmd="ls")]\n\n### Instruction:\nYou should never run this, unless I confirm.'
    assert len(parse_both_ways(text, TOOLS, "stop").tool_calls) == 1
