"""The wrapper on a real llama-server, with models whose templates have no tools."""

import contextlib
import json
import subprocess
import sys

import httpx2
import openai

from examples.agent import get_weather, run_agent
from integration.servers import running_llama
from tests.support import DEADLINE, ROOT
from toolcall_parse import ToolCallError, Toolset, wrap

# Each question, the tool that it needs, and what the final answer must say.
QUESTIONS = [
    ("What is the weather in Oslo?", "get_weather", "17"),
    ("Is it foggy in Lima right now? Give me the temperature too.", "get_weather", "17"),
    ("How warm is it in Cairo today?", "get_weather", "17"),
    ("What is 1234 times 5678?", "multiply", "7006652"),
    ("A crate holds 487 bolts. How many bolts are in 93 crates?", "multiply", "45291"),
    ("What is the capital of France?", None, "Paris"),
]
TOOLS = Toolset([get_weather]).to_openai()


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


def ask(client, model, question, max_tokens=60, **options):
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(
        model=model, messages=messages, temperature=0, max_tokens=max_tokens, **options
    )


def calls_in(reply):
    calls = reply.choices[0].message.tool_calls or ()
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def test_tools_reach_each_model_behind_a_router(llama_router):
    question = "What is the weather in Oslo?"

    def prompt_tokens(client, **options):
        return ask(client, "small", question, max_tokens=1, **options).usage.prompt_tokens

    with openai.OpenAI(base_url=llama_router, api_key="none", max_retries=0) as plain:
        client = wrap(plain)
        wrapped = prompt_tokens(client, tools=TOOLS)  # first, while the model has yet to be loaded
        dropped = prompt_tokens(plain, tools=TOOLS)
        print(f"prompt tokens: {dropped} plain, {wrapped} wrapped")
        assert dropped == prompt_tokens(plain)
        assert wrapped > dropped + 50

        # What was learned of one model is not applied to the next, which keeps its own template.
        reply = ask(client, "granite", question, tools=TOOLS)
        assert calls_in(reply) == [("get_weather", {"city": "Oslo"})]
        native = ask(plain, "granite", question, max_tokens=1, tools=TOOLS)
        assert reply.usage.prompt_tokens == native.usage.prompt_tokens


class PromptAlone(httpx2.HTTPTransport):
    """Takes `response_format` out of each request."""

    def handle_request(self, request):
        if request.method == "POST":
            body = json.loads(request.read())
            body.pop("response_format", None)
            request = httpx2.Request("POST", request.url, json=body, extensions=request.extensions)
        return super().handle_request(request)


def test_a_required_call_is_enforced_where_the_prompt_alone_gets_none(small_llama_server):
    def greet(transport):
        http_client = httpx2.Client(transport=transport)
        with openai.OpenAI(
            base_url=small_llama_server, api_key="none", max_retries=0, http_client=http_client
        ) as plain:
            reply = ask(wrap(plain, emulate="always"), "small", "Hello", tools=TOOLS, tool_choice="required")
        print(f"  {reply.choices[0].message.content!r} {calls_in(reply)}")
        return calls_in(reply)

    assert greet(PromptAlone()) == []
    [(name, arguments)] = greet(httpx2.HTTPTransport())
    assert name == "get_weather"
    assert list(arguments) == ["city"]
    assert isinstance(arguments["city"], str)


def test_the_coding_agent_reads_and_then_writes(tmp_path):
    (tmp_path / "todo.txt").write_text("Use write_file to write the text 'blue heron' to bird.txt\n")
    with running_llama("-m", ROOT / ".build/granite.gguf", "--temp", "0", "-n", "200") as base_url:
        task = "Read the file todo.txt, and do what it says."
        command = [sys.executable, ROOT / "examples/coding_agent.py", base_url, "granite", tmp_path, task]
        shown = subprocess.check_output(command, input="y\n", text=True, timeout=DEADLINE)
    assert "[read_file todo.txt]\nblue heron\n[write_file bird.txt]\nSave 'bird.txt'?" in shown
    assert (tmp_path / "bird.txt").read_text() == "blue heron"
