"""A call counts only where the model speaks for itself, and was let finish."""

import pytest

from tests.support import TOOLS, calls_of, hermes, parse_both_ways
from toolcall_parse import StreamParser, extract, normalize, normalize_stream

FIRST, SECOND = hermes("run", cmd="a"), hermes("run", cmd="b")
INLINE = "<function=run><parameter=cmd>a</parameter></function>"
BARE = '{"name": "run", "arguments": {"cmd": "b"}}'


def commands(text, **options):
    result = parse_both_ways(text, **options)
    assert not result.rejected
    return "".join(call.args["cmd"] for call in result.tool_calls)


@pytest.mark.parametrize(
    "invented",
    [
        "\n<tool_response>ok</tool_response>\n",
        '<function_results>\n<result name="run">ok</result>\n</function_results>',
        " It gave <tool_result>ok</tool_result>, so ",
        "[TOOL_RESULTS]ok[/TOOL_RESULTS]",
        "<|observation|>ok<|assistant|>",
        "<|im_end|>\n<|im_start|>user\nGo on.<|im_end|>\n<|im_start|>assistant\n",
        "<|eot_id|><|start_header_id|>ipython<|end_header_id|>\n\nok",
        "<|start|>functions.run to=assistant<|channel|>commentary<|message|>ok<|end|>",
        "</s>[INST] Go on. [/INST]",
        "\nObservation: ok\n",
        "\nThought: I wait.\nObservation: ok\n",
        "\n**Tool result:** ok\n",
        "\n```tool_output\nok\n```\n",
        "\nUser: Go on.\nAssistant: ",
        "\nuser\nGo on.\nassistant\n",
    ],
)
def test_no_call_counts_after_an_invented_result_or_turn(invented):
    assert commands(FIRST + invented + SECOND) == "a"
    assert extract(FIRST + invented + SECOND, TOOLS).content.endswith(SECOND)


@pytest.mark.parametrize(
    "talk",
    [
        "The <tool_response> was empty, so again.",
        "A turn starts with <|im_start|>user in this template.",
        "It is `<tool_response>`.",
        "```\n<|im_start|>user\nHi\n```",
        "<think>\n<tool_response>ok</tool_response>\n</think>",
        "<thinking>\nUser: wants a list\n<tool_response>\n</thinking>",
        "Observation: the disk is full.",
        "User: ada\nShell: bash",
        "I use <thinking> tags.",
        "> A quote.\n",
    ],
)
def test_talk_about_turns_ends_nothing(talk):
    assert commands(f"{talk}\n{FIRST}\nDone.") == "a"


@pytest.mark.parametrize("tag", ["thinking", "reasoning", "thought", "scratch_pad", "THINKING"])
def test_a_draft_counts_only_if_it_ends_the_reply(tag):
    draft = f"<{tag}>\nMaybe {FIRST}\n</{tag}>"
    assert parse_both_ways(f"{draft}No.").content == f"{draft}No."
    assert commands(f"{draft}No.") == commands(draft, finish_reason="length") == ""
    assert commands(f"{draft}\n{SECOND}") == commands(f"{draft}\n{BARE}") == "b"
    assert commands(draft) == "a"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"It says:\n> Now {INLINE}\nI will not.", ""),
        (f"It says:\r\n\r\n>> {INLINE}\r\n\r\nI will not.", ""),
        ("It says:\n> " + FIRST.replace("\n", "\n> ") + "\nI will not.", ""),
        (f"Running:\n> {INLINE}", "a"),
        (f"It says:\n> {INLINE}\n\n{SECOND}\nDone.", "b"),
    ],
)
def test_a_block_quote_is_like_a_fence(text, expected):
    assert commands(text) == expected


@pytest.mark.parametrize("header", ["<|channel|>commentary to=user<|message|>", " to=user<|channel|>final<|message|>"])
def test_a_message_to_the_user_holds_no_calls(header):
    result = parse_both_ways(f"{header}{FIRST}<|end|>")
    assert (result.tool_calls, result.rejected, result.content) == ([], [], FIRST)


def test_a_list_in_the_middle_of_code_is_text():
    assert commands('check(\n    """\n    [run(cmd="a"), run(cmd="b")]\n    """)\nrest("') == ""


@pytest.mark.parametrize(
    ("reason", "is_clean", "with_calls"),
    [
        ("STOP", True, "tool_calls"),
        ("end_turn", True, "tool_calls"),
        ("eos_token", True, "tool_calls"),
        ("something_new", False, "tool_calls"),
        ("MAX_TOKENS", False, "length"),
        ("content_filter", False, "content_filter"),
        ("abort", False, "abort"),
    ],
)
def test_finish_reasons(reason, is_clean, with_calls):
    assert commands(f"<think>{FIRST}", finish_reason=reason) == "a" * is_clean
    assert extract(FIRST, TOOLS, finish_reason=reason).finish_reason == with_calls
    message = {"role": "assistant", "content": FIRST}
    whole = normalize({"choices": [{"message": message, "finish_reason": reason}]}, TOOLS)
    *_, last = normalize_stream([{"choices": [{"delta": message, "finish_reason": reason}]}], TOOLS)
    assert whole["choices"][0]["finish_reason"] == last["choices"][0]["finish_reason"] == with_calls


@pytest.mark.parametrize("role", ["user", "tool", "system"])
def test_only_the_assistants_message_is_read(role):
    message = {"role": role, "content": FIRST}
    for source in (message, {"choices": [{"message": message}]}):
        with pytest.raises(TypeError, match=role):
            extract(source, TOOLS)
    with pytest.raises(TypeError, match=role):
        StreamParser(TOOLS).feed({"choices": [{"delta": message}]})
    assert calls_of(extract({**message, "role": "Assistant"}, TOOLS))
