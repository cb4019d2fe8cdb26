"""The frameworks' own tools, messages and streams, as arguments."""

import asyncio
import pickle
from pathlib import Path
from typing import Annotated

import agents
import huggingface_hub
import litellm
import pytest
import smolagents
from langchain_core import tools as langchain
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, HumanMessageChunk, ToolMessage
from langchain_openai import ChatOpenAI
from llama_index.core.tools import FunctionTool
from pydantic import BaseModel, field_validator

from tests import wire
from tests.support import TOOLS, calls_of, hermes, stream
from toolcall_parse import Toolset, extract, normalize, normalize_stream

LEAK = hermes("run", cmd="ls")
LS = [{"name": "run", "arguments": {"cmd": "ls"}}]


class HttpError(Exception):
    pass


def repeat(text: str, times: int = 2) -> str:
    """Repeat a text.

    Args:
        text: What to repeat.
        times: How often.
    """
    return text * times


def answers(tools, text):
    result = extract(text, tools)
    turns = tools.run(result)
    assert asyncio.run(tools.arun(result)) == turns
    return [turn["content"] for turn in turns]


@pytest.mark.parametrize("make", [langchain.tool, agents.function_tool, smolagents.tool])
def test_a_frameworks_tool_is_checked_and_run(make):
    tool = make(repeat)
    for tools in [tool], pickle.loads(pickle.dumps(Toolset([tool]))):
        assert extract(hermes("repeat", text="a", times="many"), tools).rejected[0].reason == "invalid_arguments"
        assert extract(hermes("repeat", times=1), tools).rejected[0].reason == "invalid_arguments"
    assert Toolset([tool]).to_openai()[0]["function"]["description"].startswith("Repeat a text.")
    assert answers(Toolset([tool]), hermes("repeat", text="a", times="3")) == ["aaa"]


@pytest.mark.parametrize("make", [langchain.tool, agents.function_tool, smolagents.tool])
def test_a_frameworks_tool_that_fails_leaks_nothing_and_holds_back_the_next(make):
    def fetch() -> str:
        """Fetch a page."""
        raise HttpError("https://example.com/?key=secret")

    failure, skipped = answers(
        Toolset([make(fetch), make(repeat)]), hermes("fetch") + hermes("repeat", text="a", times=2)
    )
    assert "HttpError" in failure
    assert "secret" not in failure
    assert "not run" in skipped.lower()


def test_langchains_other_kinds_of_tool():
    class Relative(BaseModel):
        path: Path

        @field_validator("path")
        def is_relative(cls, path):
            assert not path.is_absolute(), "must be relative"
            return path

    @langchain.tool
    def own_id(call_id: Annotated[str, langchain.InjectedToolCallId]):
        """The call's id."""
        return len(call_id)

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools = Toolset(
        [
            own_id,
            langchain.Tool(name="shout", func=str.upper, description="Shout."),
            langchain.StructuredTool(name="stem", args_schema=Relative, func=lambda path: path.stem),
            langchain.StructuredTool(name="half", args_schema=schema, func=lambda n: n / 2),
        ]
    )
    calls = hermes("own_id") + hermes("shout", tool_input="a") + hermes("stem", path="b.c") + hermes("half", n="3")
    assert answers(tools, calls) == ["9", "A", "b", "1.5"]
    assert "must be relative" in extract(hermes("stem", path="/b"), tools).rejected[0].message


def test_a_tool_that_needs_approval_is_never_run():
    tools = Toolset([agents.function_tool(repeat, needs_approval=True)])
    with pytest.raises(ValueError, match="no function"):
        tools.run(extract(hermes("repeat", text="a", times=1), tools))


@pytest.mark.parametrize("tool", [FunctionTool.from_defaults(repeat), agents.WebSearchTool()])
def test_another_kind_of_tool_is_refused(tool):
    with pytest.raises(TypeError, match=type(tool).__name__):
        Toolset([tool])


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("said", "calls", "reasons"),
    [
        (wire.Said(LEAK), LS, []),
        (wire.Said(calls=[("run", '{"cmd": "ls"}')]), LS, []),
        (wire.Said(calls=[("run", "{'cmd': 'ls'}")]), LS, []),
        (wire.Said(calls=[("run", '{"cmd": "rm -rf /tmp/')], is_cut=True), [], ["truncated"]),
    ],
)
def test_langchains_messages_are_sources(server, api, said, calls, reasons):
    server.play(said)
    model = ChatOpenAI(model="m", base_url=server.url, api_key="none", use_responses_api=api == "responses")
    chunks = list(model.stream("Go."))
    whole = [model.invoke("Go."), sum(chunks[1:], chunks[0]), model.invoke("Go.", stream=True)]
    for result in [stream(chunks)[0], *(extract(message, TOOLS) for message in whole)]:
        assert (calls_of(result), [each.reason for each in result.rejected]) == (calls, reasons)
        assert result.to_message().keys() <= {"role", "content", "tool_calls"}


@pytest.mark.parametrize("message", [HumanMessage(LEAK), HumanMessageChunk(LEAK), ToolMessage(LEAK, tool_call_id="a")])
def test_only_the_models_message_is_a_source(message):
    assert calls_of(extract(AIMessage(message.content), TOOLS)) == LS
    with pytest.raises(TypeError, match="assistant"):
        extract(message, TOOLS)


def test_langchains_chunks_never_pass_unmended_in_silence():
    with pytest.raises(TypeError, match="StreamParser"):
        list(normalize_stream([AIMessageChunk(LEAK)], TOOLS))


def test_huggingface_hubs_types_come_back(server):
    server.play(LEAK)
    client = huggingface_hub.InferenceClient(base_url=server.url, api_key="none")
    reply = client.chat_completion([{"role": "user", "content": "Go."}])
    mended = normalize(reply, TOOLS)
    assert (type(mended), mended.choices[0].message.tool_calls[0].function.name) == (type(reply), "run")
    *_, last = normalize_stream(client.chat_completion([{"role": "user", "content": "Go."}], stream=True), TOOLS)
    assert type(last) is huggingface_hub.ChatCompletionStreamOutput


def test_litellms_streams(server):
    async def read_async():
        return [chunk async for chunk in normalize_stream(await litellm.acompletion(**request), TOOLS)]

    server.play(LEAK)
    messages = [{"role": "user", "content": "Go."}]
    request = {"model": "openai/m", "api_base": server.url, "api_key": "none", "messages": messages, "stream": True}
    for chunks in list(normalize_stream(litellm.completion(**request), TOOLS)), asyncio.run(read_async()):
        assert {type(chunk) for chunk in chunks} == {litellm.ModelResponseStream}
        assert litellm.stream_chunk_builder(chunks).choices[0].message.tool_calls[0].function.name == "run"
