"""A user's file that touches the whole API. `make wheel` type-checks it against the installed wheel."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from hypothesis.strategies import SearchStrategy
from openai import AsyncOpenAI, OpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from typing_extensions import assert_type

import toolcall_parse as tp
from toolcall_parse import testing


def ping(host: str) -> None: ...


def whole(client: OpenAI, messages: list[Any]) -> None:
    tools = tp.Toolset([ping])
    wrapped = assert_type(tp.wrap(client, retries=1, strict=True, emulate="never", on_result=print), OpenAI)
    try:
        reply = wrapped.chat.completions.create(model="m", messages=messages, tools=tools.to_openai())
    except tp.ToolCallError as error:
        assert_type(error.result, tp.Extraction)
        return
    assert_type(tp.normalize(reply, tools), ChatCompletion)
    result = tp.extract(reply, [ping], finish_reason="stop", in_reasoning=False, formats=["hermes"], repair=False)
    messages += [result.to_message(), *result.feedback()]
    messages += result.to_history() + tools.run(result, api="chat") + tools.to_tools("messages")
    for call in result.tool_calls:
        assert_type(call, tp.ToolCall)
        print(call.id, call.name, call.function.name, call.args["host"], call.format, call.repairs, call.span)
    for rejection in result.rejected:
        assert_type(rejection, tp.RejectedCall)
        print(rejection.reason, rejection.name, rejection.raw, rejection.message, rejection.call)


async def streamed(client: AsyncOpenAI, held: list[ChatCompletionChunk]) -> None:
    stream = await assert_type(tp.wrap(client), AsyncOpenAI).chat.completions.create(
        model="m", messages=[], stream=True
    )
    assert_type(tp.normalize_stream(stream, [ping]), AsyncIterator[ChatCompletionChunk])
    assert_type(tp.normalize_stream(held, None), Iterator[ChatCompletionChunk])
    parser = tp.StreamParser([ping], formats=[tp.Format("own", "@@call {name} {arguments} @@end")], previews="json")
    for event in parser.feed(held[0]) + parser.close():
        match event:
            case tp.TextDelta(text) | tp.ReasoningDelta(text) | tp.ArgumentsDelta(_, text) | tp.CallStarted(_, text):
                assert_type(text, str)
            case tp.CallReady():
                assert_type(event.call, tp.ToolCall)
            case tp.CallRejected():
                assert_type(event.rejection, tp.RejectedCall)
            case tp.CallDropped():
                assert_type(event.index, int)
    assert_type(parser.result.content, str | None)
    assert_type(await tp.Toolset([ping]).arun(parser.result), list[Any])


def fuzzed() -> None:
    assert_type(testing.replies([ping]).flatmap(testing.damaged), SearchStrategy[testing.Reply])
    assert_type(testing.chunkings(testing.render([("ping", {})], "hermes")), SearchStrategy[list[str]])
    assert_type(testing.calls([ping]), SearchStrategy[dict[str, Any]])
