"""The plugin, loaded as vLLM loads it and driven through its own parser and stream processor."""

import json
import logging

import pytest
from transformers import AutoTokenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.chat_completion.stream_processor import ChatStreamProcessor
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.entrypoints.openai.responses.utils import build_response_output_items
from vllm.parser import ParserManager
from vllm.tokenizers.hf import get_cached_tokenizer
from vllm.tool_parsers import ToolParserManager

from tests.support import ROOT, TOOLS, hermes, tool

CASES = [json.loads(line) for line in (ROOT / "tests" / "cases" / "core.jsonl").read_bytes().splitlines()]
CASES = [case for case in CASES if case["tools"] and "text" in case]
TOKENIZER = get_cached_tokenizer(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))
ToolParserManager.import_tool_parser("toolcall_parse.vllm_plugin")
Parser = ParserManager.get_parser("toolcall_parse", enable_auto_tools=True, tokenizer=TOKENIZER)


def request_with(tools):
    request = ChatCompletionRequest(model="m", messages=[], tools=tools, tool_choice="auto")
    return Parser(TOKENIZER, request.tools).adjust_request(request)


def whole(text, tools):
    request = request_with(tools)
    _, content, calls = Parser(TOKENIZER, request.tools).parse(text, request, enable_auto_tools=True)
    return content or "", [{"name": call.name, "arguments": json.loads(call.arguments)} for call in calls or ()]


def streamed(text, tools):
    request = request_with(tools)
    processor = ChatStreamProcessor(
        request, Parser(TOKENIZER, request.tools), enable_auto_tools=True, parser_cls=Parser
    )
    pieces, content, calls = [text[start : start + 3] for start in range(0, len(text), 3)], "", []
    for number, piece in enumerate(pieces, 1):
        delta, finish_reason = processor.step(
            piece, TOKENIZER.encode(piece), "stop" if number == len(pieces) else None, [1]
        )
        content += (delta and delta.content) or ""
        calls += [call.function for call in (delta and delta.tool_calls) or ()]
    assert finish_reason == ("tool_calls" if calls else "stop")
    return content, [{"name": call.name, "arguments": json.loads(call.arguments)} for call in calls]


REJECTED_FIRST = ["mistral/arguments-not-object"]
"""A call that follows a rejected one may depend on it, and is not delivered."""
both_ways = pytest.mark.parametrize("parse", [whole, streamed])


@both_ways
@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(parse, case):
    content, calls = parse(case["text"], case["tools"])
    assert calls == ([] if case["id"] in REJECTED_FIRST else case["expect"]["calls"])
    if "content" in case["expect"] and not case["expect"].get("rejected"):
        assert content.rpartition("</think>")[2].split() == (case["expect"]["content"] or "").split()


@both_ways
@pytest.mark.parametrize("text", ["a <", "<think>Hm.</think>Yes.", f"Ok.\n{hermes('run', cmd='ls')[:-17]}"])
def test_held_back_text_reasoning_and_half_calls_stay_in_the_content(parse, text):
    assert parse(text, TOOLS) == (text, [])


@both_ways
def test_a_call_that_only_a_clean_finish_would_complete_is_not_delivered(parse):
    text = hermes("run", cmd="ls").removesuffix("}\n</tool_call>")
    assert parse(text, TOOLS) == (text, [])


@both_ways
def test_no_call_is_delivered_after_a_rejected_one(parse):
    assert parse(hermes("run") + hermes("ping"), TOOLS)[1] == []


def test_special_tokens_are_kept():
    assert request_with(TOOLS).skip_special_tokens is False


@both_ways
def test_the_log_says_why_a_call_was_rejected(parse, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vllm"), "propagate", True)
    with caplog.at_level(logging.DEBUG, "vllm.toolcall_parse"):
        parse(hermes("run"), TOOLS)
    assert "'cmd' is a required property" in caplog.text


@both_ways
def test_a_schema_that_cannot_be_used_fails_no_request(parse):
    tools = [tool("fetch", url={"$ref": "other.json"})]
    assert parse(hermes("fetch", url="a"), tools)[1] == [{"name": "fetch", "arguments": {"url": "a"}}]


def test_calls_to_custom_and_namespaced_tools_are_recovered():
    delete = {"type": "function", "name": "delete", "parameters": {"properties": {"id": {"type": "integer"}}}}
    tools = [
        {"type": "custom", "name": "apply_patch"},
        {"type": "namespace", "name": "files", "description": "", "tools": [delete]},
    ]
    request = ResponsesRequest(model="m", input="Go.", tools=tools)
    text = hermes("apply_patch", input='+a "b"\n') + hermes("files__delete", id="1")
    parser = Parser(TOKENIZER, request.tools)
    _, content, calls = parser.parse(text, parser.adjust_request(request), enable_auto_tools=True)
    patch, deletion = build_response_output_items(None, content, calls, tools=request.tools)
    assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "apply_patch", '+a "b"\n')
    assert (deletion.namespace, deletion.name, deletion.arguments) == ("files", "delete", '{"id": 1}')
