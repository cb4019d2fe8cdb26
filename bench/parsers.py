"""Ours and the peers' parsers behind one interface. Each peer is called as its own server calls it."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from sglang.srt.entrypoints.openai.protocol import Tool
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.parser.reasoning_parser import ReasoningParser
from transformers import AutoTokenizer
from transformers.cli.serving import utils as serving
from transformers.utils.chat_parsing.response_parser import ResponseParser
from transformers.utils.chat_parsing.response_templates import load_response_template
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers.hf import get_cached_tokenizer
from vllm.tool_parsers import ToolParserManager

from toolcall_parse import StreamParser, extract

Found = tuple[str, list[Any]]
"""The content, and each call's arguments."""
PEER_NAMES = {"hermes": ("hermes", "qwen3"), "qwen-xml": ("qwen3_coder", "qwen3_5")}


class Parser(NamedTuple):
    """`whole` and `streamed` are timed. What they return is a function that reads the output, which is not."""

    whole: Callable[[str], Callable[[], Found]]
    streamed: Callable[[list[str]], Callable[[], Found]]


def ours(tools: Any) -> Parser:
    def found(result: Any) -> Found:
        return result.content or "", [call.args for call in result.tool_calls]

    def whole(text: str) -> Callable[[], Found]:
        result = extract(text, tools)
        return lambda: found(result)

    def streamed(chunks: list[str]) -> Callable[[], Found]:
        parser = StreamParser(tools)
        assert sum(map(len, map(parser.feed, chunks))) > len(chunks) // 2  # text or previews flow
        parser.close()
        return lambda: found(parser.result)

    return Parser(whole, streamed)


def vllm(format: str, tools: list[Any]) -> Parser:
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens(["<tool_call>", "</tool_call>", "<think>", "</think>"])
    tokenizer = get_cached_tokenizer(tokenizer)
    request = ChatCompletionRequest(model="m", messages=[], tools=tools, tool_choice="auto")
    make = ToolParserManager.get_tool_parser(PEER_NAMES[format][0])

    def whole(text: str) -> Callable[[], Found]:
        result = make(tokenizer, request.tools).extract_tool_calls(text, request)
        return lambda: (result.content or "", [json.loads(call.function.arguments) for call in result.tool_calls])

    def streamed(chunks: list[str]) -> Callable[[], Found]:
        parser, before, deltas = make(tokenizer, request.tools), "", []
        for chunk in chunks:
            so_far = before + chunk
            deltas.append(parser.extract_tool_calls_streaming(before, so_far, chunk, [], [], [], request))
            before = "" if parser.engine_based_streaming else so_far
        deltas.append(parser.finish_streaming() if parser.engine_based_streaming else None)
        return lambda: _joined(
            [delta.content for delta in deltas if delta],
            [call.function.arguments for delta in deltas if delta for call in delta.tool_calls],
        )

    return Parser(whole, streamed)


def sglang(format: str, tools: list[Any], *, thinks: bool = False) -> Parser:
    """With `thinks`, a whole reply first goes through its parser for reasoning."""
    make, offered = FunctionCallParser.ToolCallParserEnum[PEER_NAMES[format][0]], [Tool(**tool) for tool in tools]

    def found(results: list[Any]) -> Found:
        return _joined([r.normal_text for r in results], [call.parameters for r in results for call in r.calls])

    def whole(text: str) -> Callable[[], Found]:
        if thinks:
            _, text = ReasoningParser("qwen3").parse_non_stream(text)
        result = make().detect_and_parse(text, offered)
        return lambda: found([result])

    def streamed(chunks: list[str]) -> Callable[[], Found]:
        detector = make()
        results = [detector.parse_streaming_increment(chunk, offered) for chunk in chunks]
        results.append(detector.finish(offered))
        return lambda: found(results)

    return Parser(whole, streamed)


def transformers(format: str, tools: list[Any]) -> Parser:
    templates = serving._RESPONSE_TEMPLATE_FALLBACKS.items()
    template = load_response_template(
        next(template for models, template in templates if PEER_NAMES[format][1] in models)
    )

    def streamed(chunks: list[str]) -> Callable[[], Found]:
        parser = ResponseParser(template, prefix="", tools=tools)
        assert sum(map(len, map(parser.feed, chunks)))
        message, _ = parser.finalize()
        return lambda: (message.get("content", ""), [c["function"]["arguments"] for c in message.get("tool_calls", ())])

    return Parser(lambda text: streamed([text]), streamed)


def _joined(texts: list[str | None], arguments: list[str | None]) -> Found:
    written = "".join(filter(None, arguments))
    return "".join(filter(None, texts)), [json.loads(written)] if written else []


PEERS = {"vLLM": vllm, "SGLang": sglang, "transformers": transformers}
