"""What `extract` takes, and what it gives back."""

import json
import logging
import pickle
import re

import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionMessage

from tests.support import RECORDINGS, TOOLS, calls_of, hermes, stream
from toolcall_parse import ToolCall, extract


def structured(name, arguments, id="call_1", **extras):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, **extras}


def test_a_completion_or_its_message_as_a_dict_or_an_sdk_object():
    data = json.loads((RECORDINGS / "leak.json").read_text())
    completion = ChatCompletion.model_validate(data)
    for source in (data, completion, data["choices"][0]["message"], completion.choices[0].message):
        result = extract(source)
        assert [call.args["unit"] for call in result.tool_calls] == ["celsius", "fahrenheit"]
        assert set(result.to_message()) == {"role", "content", "tool_calls"}


@pytest.mark.parametrize("source", [None, "", {"role": "assistant", "content": None}, {"choices": []}])
def test_an_empty_reply(source):
    result = extract(source, TOOLS)
    assert (result.tool_calls, result.content, result.finish_reason) == ([], None, "stop")


@pytest.mark.parametrize("source", [5, b"text", ["a"], {"text": "a"}, {"choices": [{"delta": {}}]}, {"content": 5}])
def test_anything_else_is_a_type_error(source):
    with pytest.raises(TypeError):
        extract(source)


def test_content_in_parts_and_the_older_function_call():
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": hermes("ping")}]
    result = extract({"content": parts, "function_call": {"name": "run", "arguments": '{"cmd": "ls"}'}}, TOOLS)
    assert ([call.function.name for call in result.tool_calls], result.reasoning) == (["run", "ping"], "Hm")


def test_dumps_are_openais_and_validate_back():
    result = extract(f"Ok. {hermes('run', cmd='ls')}", TOOLS)
    (call,) = result.tool_calls
    assert (call.args, call.format, call.repairs, call.span[0]) == ({"cmd": "ls"}, "hermes", (), 4)
    assert re.fullmatch("[A-Za-z0-9]{9}", call.id)
    assert call.model_dump() == structured("run", '{"cmd": "ls"}', call.id)
    assert ToolCall.model_validate(call.model_dump()) == call == pickle.loads(pickle.dumps(result)).tool_calls[0]
    assert (
        ChatCompletionMessage.model_validate(result.to_message()).model_dump(exclude_unset=True) == result.to_message()
    )


def test_ids_are_kept_unless_empty_or_repeated():
    calls = [structured("run", json.dumps({"cmd": str(n)}), id) for n, id in enumerate(["a", "a", ""])]
    ids = [call.id for call in extract({"tool_calls": calls}, TOOLS).tool_calls]
    assert (ids[0], len(ids[1]), len(ids[2])) == ("a", 9, 9)
    kimi = "<|tool_call_begin|>functions.ping:3<|tool_call_argument_begin|>{}<|tool_call_end|>"
    assert extract(kimi, TOOLS).tool_calls[0].id == "functions.ping:3"


def test_the_servers_own_fields_go_back_to_it():
    call = structured("ping", "{}", extra_content={"signature": "abc"})
    message = {"role": "assistant", "content": None, "reasoning_content": "Hm", "tool_calls": [call]}
    assert extract(message, TOOLS).to_message() == message


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("Hi", None, "stop"),
        ("Hi", "tool_calls", "stop"),
        ("Hi", "content_filter", "content_filter"),
        (hermes("ping"), "stop", "tool_calls"),
        (hermes("ping"), "length", "length"),
        (hermes("run", cmd="ls")[:-18], "stop", "length"),
    ],
)
def test_finish_reason(text, given, expected):
    assert extract(text, TOOLS, finish_reason=given).finish_reason == expected


def test_empty_arguments_at_the_token_limit_are_truncated():
    result = extract({"tool_calls": [structured("ping", "")]}, TOOLS, finish_reason="length")
    assert [rejection.reason for rejection in result.rejected] == ["truncated"]


def test_a_call_in_the_reasoning_field_is_a_draft_when_anything_follows():
    message = {"reasoning_content": f"Hm {hermes('ping')}", "content": "No."}
    result = extract(message, TOOLS)
    assert (result.tool_calls, result.reasoning) == ([], message["reasoning_content"])


def test_the_model_sees_its_rejected_attempt_and_why():
    result = extract(f"Ok.\n{hermes('runn', cmd='ls')}", TOOLS)
    assert result.to_message() == {"role": "assistant", "content": f"Ok.\n{hermes('runn', cmd='ls')}"}
    (feedback,) = result.feedback()
    assert feedback["role"] == "user"
    assert "did you mean 'run'?" in feedback["content"]
    assert "save" not in feedback["content"]
    assert result.rejected[0].call.args == {"cmd": "ls"}


def test_beside_a_valid_call_a_rejected_one_stays_out_of_the_history():
    result = extract(hermes("ping") + hermes("run"), TOOLS)
    assert (result.to_message()["content"], len(result.to_message()["tool_calls"])) == (None, 1)
    assert "'cmd' is a required property" in result.feedback()[0]["content"]
    assert extract(hermes("ping"), TOOLS).feedback() == []


def test_repairs_are_logged(caplog):
    with caplog.at_level(logging.DEBUG, "toolcall_parse"):
        result = extract({"tool_calls": [structured("run", '{"cmd": "ls",}')]}, TOOLS)
    assert calls_of(result) == [{"name": "run", "arguments": {"cmd": "ls"}}]
    assert "trailing_comma" in caplog.text


def test_a_servers_arguments_have_the_same_limit_on_nesting():
    arguments = {}
    for _ in range(5000):
        arguments = {"a": arguments}
    (rejection,) = extract({"tool_calls": [structured("ping", arguments)]}, TOOLS).rejected
    assert "128" in rejection.message


def test_a_lone_surrogate_in_an_id_or_a_name_can_be_sent_back():
    message = extract({"tool_calls": [structured("f\ud83d", "{}", "\ud83d")]}).to_message()
    assert b"f\\\\ud83d" in json.dumps(message, ensure_ascii=False).encode()


def test_args_follow_the_arguments():
    (call,) = extract(hermes("run", cmd="ls"), TOOLS).tool_calls
    assert call.args is call.args
    copy = call.model_copy(update={"function": call.function.model_copy(update={"arguments": '{"cmd": "pwd"}'})})
    assert (call.args, copy.args) == ({"cmd": "ls"}, {"cmd": "pwd"})
    assert set(copy.model_dump()) == {"id", "type", "function"}


def test_a_plain_completion_gives_its_text():
    def completion(text, finish_reason=None):
        return {"object": "text_completion", "choices": [{"index": 0, "text": text, "finish_reason": finish_reason}]}

    text = hermes("run", cmd="ls") + '<tool_call>{"name": "ping", "arguments": {}'
    streamed, _ = stream([*map(completion, text), completion("", "length")])
    whole = completion(text, "length")
    for result in extract(whole, TOOLS), extract(Completion.model_construct(**whole), TOOLS), streamed:
        assert (len(result.tool_calls), result.rejected[0].reason, result.finish_reason) == (1, "truncated", "length")


def test_a_result_as_json_values():
    call = '<tool_call>{"id": "call_1", "name": "run", "arguments": {"cmd": "ls",}}</tool_call>'
    result = extract(f"<think>Hm.</think>Now.{call}{hermes('other')}", TOOLS)
    values = result.to_dict()
    assert json.loads(json.dumps(values)) == values
    assert (values["content"], values["reasoning"], values["finish_reason"]) == ("Now.", "Hm.", "tool_calls")
    details = {"format": "hermes", "repairs": ["trailing_comma"], "span": [22, 22 + len(call)]}
    assert values["tool_calls"] == [{**result.tool_calls[0].model_dump(), **details}]
    (rejection,) = values["rejected"]
    assert (rejection["reason"], rejection["raw"]) == ("unknown_tool", hermes("other"))
    assert rejection["call"]["function"] == {"name": "other", "arguments": "{}"}
