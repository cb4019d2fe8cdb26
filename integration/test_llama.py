"""The example agent on a real llama-server, with a model whose template has no tools."""

import contextlib

import openai

from examples.agent import run_agent
from toolcall_parse import ToolCallError, wrap

# Each question, the tool that it needs, and what the final answer must say.
QUESTIONS = [
    ("What is the weather in Oslo?", "get_weather", "17"),
    ("Is it foggy in Lima right now? Give me the temperature too.", "get_weather", "17"),
    ("How warm is it in Cairo today?", "get_weather", "17"),
    ("What is 1234 times 5678?", "multiply", "7006652"),
    ("A crate holds 487 bolts. How many bolts are in 93 crates?", "multiply", "45291"),
    ("What is the capital of France?", None, "Paris"),
]


def succeeds(client, question, tool, answer):
    with contextlib.suppress(openai.InternalServerError, ToolCallError):
        messages = run_agent(client, "smol", question)
        called = {call["function"]["name"] for message in messages for call in message.get("tool_calls") or ()}
        print(f"  {question} {sorted(called)} {messages[-1]['content']!r}")
        is_final = messages[-1]["role"] == "assistant"
        return called == {tool} - {None} and is_final and answer in messages[-1]["content"].replace(",", "")
    return False


def test_the_agent_works_only_when_wrapped(llama_server):
    with openai.OpenAI(base_url=llama_server, api_key="none", max_retries=0) as plain:
        client = wrap(plain, retries=1, strict=True)
        wrapped = [succeeds(client, *task) for task in QUESTIONS]
        print(f"wrapped: {sum(wrapped)} of {len(QUESTIONS)}")
        assert wrapped[0]
        assert not succeeds(plain, *QUESTIONS[0])
