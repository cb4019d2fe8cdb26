"""The wrapped client is the caller's own: every way to call it works, and its settings survive."""

import asyncio
import importlib
import importlib.util
import json
import threading

import openai
import pydantic
import pytest

from tests.server import BREAK, DONE, chunk, chunks, completion
from tests.support import TOOLS, hermes
from toolcall_parse import ToolCallError, wrap

LS = hermes("run", cmd="ls")
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
LIBRARIES = [importlib.import_module(name) for name in ("httpx", "httpx2") if importlib.util.find_spec(name)]


@pytest.fixture
def original(server):
    server.play(LS)
    with openai.OpenAI(base_url=server.url, api_key="key", default_headers={"x-mine": "1"}) as client:
        yield client


def test_it_is_the_same_type_and_the_original_is_untouched(original):
    with wrap(original) as client:
        assert type(client) is openai.OpenAI
        assert client.with_options(timeout=5).chat.completions.create(**ASK).choices[0].message.tool_calls
        assert [model.id for model in client.models.list()] == ["m"]
    assert client.is_closed()
    assert original.chat.completions.create(**ASK).choices[0].message.content == LS


def test_an_async_copy_with_another_http_client_stays_wrapped(server):
    async def ask():
        original = openai.AsyncOpenAI(base_url=server.url, api_key="key")
        async with original, openai.DefaultAsyncHttpxClient() as mine:
            return await wrap(original).with_options(http_client=mine).chat.completions.create(**ASK)

    server.play(LS)
    assert asyncio.run(ask()).choices[0].message.tool_calls


def test_copies_share_the_options_and_what_was_learnt(original, server):
    server.play(hermes("run"))
    client = wrap(original, retries=0)
    with openai.DefaultHttpxClient() as mine:
        for each in (client.with_options(timeout=9), client.with_options(http_client=mine), client):
            with pytest.raises(ToolCallError):
                each.chat.completions.create(**ASK)
    assert (len(server.requests), server.gets) == (3, ["/props"])


def test_the_latest_wrapping_gives_a_copy_its_options(original, server):
    server.play(hermes("run"))
    strict = wrap(original, retries=0)
    with openai.DefaultHttpxClient() as mine:
        rewrapped = wrap(strict, retries=0, strict=False).with_options(http_client=mine)
        over_a_wrapped_client = strict.with_options(http_client=wrap(mine, retries=0, strict=False))
        for client in (rewrapped, over_a_wrapped_client):
            assert not client.chat.completions.create(**ASK).choices[0].message.tool_calls


def test_a_copy_takes_only_an_http_client(original):
    with pytest.raises(TypeError, match="http_client must be an httpx or httpx2 client, not str"):
        wrap(original).with_options(http_client="mine")


def test_raw_and_streaming_responses(original, server):
    completions = wrap(original).chat.completions
    raw = completions.with_raw_response.create(**ASK)
    assert (raw.headers["x-request-id"], raw.parse()._request_id) == ("req-1", "req-1")
    assert raw.elapsed.total_seconds() > 0
    with completions.with_streaming_response.create(**ASK) as response:
        assert response.parse().choices[0].message.tool_calls
    assert [(headers["x-mine"], headers["authorization"]) for headers in server.headers] == [("1", "Bearer key")] * 2


def test_parse_and_stream_helpers(original):
    class Run(pydantic.BaseModel):
        cmd: str

    client, ask = wrap(original), {**ASK, "tools": [openai.pydantic_function_tool(Run, name="run")]}
    completions = (client if hasattr(client.chat.completions, "parse") else client.beta).chat.completions
    assert completions.parse(**ask).choices[0].message.tool_calls[0].function.parsed_arguments == Run(cmd="ls")
    with completions.stream(**ask) as stream:
        done = [event.parsed_arguments for event in stream if event.type == "tool_calls.function.arguments.done"]
    assert done == [Run(cmd="ls")]


def test_a_reply_that_needs_nothing_is_the_servers_own(original, server):
    call = {"id": "a", "type": "function", "function": {"name": "run", "arguments": '{"cmd":  "ls"}'}}
    for reply in (completion("Hi. \n"), completion("", "tool_calls", tool_calls=[call])):
        server.play(reply)
        assert wrap(original).chat.completions.with_raw_response.create(**ASK).headers["content-encoding"] == "gzip"


def test_each_choice_is_parsed_and_unknown_fields_survive(original, server):
    first, second = completion("Hi.")["choices"][0], completion(LS, mine=1)["choices"][0]
    server.play({**completion(""), "choices": [first, {**second, "index": 1, "stop_reason": 7}], "timings": {}})
    reply = wrap(original).chat.completions.create(**ASK, n=2)
    assert [choice.finish_reason for choice in reply.choices] == ["stop", "tool_calls"]
    assert (reply.timings, reply.choices[1].stop_reason, reply.choices[1].message.mine) == ({}, 7, 1)


def test_strict_is_not_multiplied_by_the_sdks_retries(original, server):
    server.play(hermes("run"))
    with pytest.raises(ToolCallError):
        wrap(original, retries=0).chat.completions.create(**ASK)
    assert len(server.requests) == 1


def test_azure(server):
    server.play(LS)
    with openai.AzureOpenAI(azure_endpoint=server.url, api_key="key", api_version="2024-10-21") as azure:
        client = wrap(azure)
        assert (type(client), bool(client.chat.completions.create(**ASK).choices[0].message.tool_calls)) == (
            type(azure),
            True,
        )


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.__name__)
def test_http_clients_keep_their_hooks_and_settings(server, library):
    server.play(LS, hermes("run"))
    seen = []
    with library.Client(base_url=server.url, event_hooks={"request": [lambda r: seen.append(r.method)]}) as original:
        client = wrap(wrap(original), strict=True)
        assert isinstance(client, library.Client)
        assert client.post("chat/completions", json=ASK).json()["choices"][0]["finish_reason"] == "tool_calls"
        assert seen == ["GET", "POST"]
        with pytest.raises(ToolCallError):
            client.post("chat/completions", json=ASK)


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.__name__)
def test_a_hook_that_fails_on_the_question_for_props_does_no_harm(server, library):
    server.play(LS)
    with library.Client(event_hooks={"request": [lambda request: json.loads(request.content)]}) as original:
        reply = wrap(original).post(f"{server.url}/chat/completions", json=ASK)
    assert reply.json()["choices"][0]["finish_reason"] == "tool_calls"


def test_prose_arrives_before_the_server_has_finished_and_closing_hangs_up(original, server):
    server.play([chunk(content="Early"), threading.Event(), *chunks(LS)])
    with wrap(original).chat.completions.create(**ASK, stream=True) as stream:
        assert next(piece for piece in stream if piece.choices[0].delta.content).choices[0].delta.content == "Early"
    assert server.hung_up.wait(5)


def test_the_same_when_async(server):
    async def first_prose():
        async with openai.AsyncOpenAI(base_url=server.url, api_key="key") as original:
            async with await wrap(original).chat.completions.create(**ASK, stream=True) as stream:
                pieces = [await anext(stream), await anext(stream)]
            return pieces[1].choices[0].delta.content, await asyncio.to_thread(server.hung_up.wait, 5)

    server.play([chunk(content="Early"), threading.Event(), *chunks(LS)])
    assert asyncio.run(first_prose()) == ("Early", True)


def test_timeouts_survive_emulation(original, server):
    server.play(lambda request: threading.Event().wait(0.5) or LS)
    with pytest.raises(openai.APITimeoutError):
        wrap(original, emulate="always").with_options(timeout=0.05, max_retries=0).chat.completions.create(**ASK)


@pytest.mark.parametrize("end", [BREAK, {"error": {"message": "boom"}}, b'error: {"message": "boom"}\n\n'])
def test_a_stream_that_fails_raises_and_delivers_no_call(original, server, end):
    server.play([chunk(content=LS + LS[:-17]), end, DONE])
    seen = []
    with pytest.raises((openai.APIError, *(library.TransportError for library in LIBRARIES))):
        seen.extend(wrap(original).chat.completions.create(**ASK, stream=True))
    assert {piece.choices[0].delta.tool_calls for piece in seen} == {None}


def test_a_mid_stream_error_with_the_whole_text_is_parsed(original, server):
    error = {"error": {"code": "tool_use_failed", "failed_generation": f"Ok. {LS}"}}
    server.play([b": keep-alive\r\n\r\n", chunk(content="Ok. "), error])
    deltas = [piece.choices[0].delta for piece in wrap(original).chat.completions.create(**ASK, stream=True)]
    assert "".join(delta.content or "" for delta in deltas) == "Ok."
    assert [call.function.name for delta in deltas for call in delta.tool_calls or ()] == ["run"]


@pytest.mark.parametrize("options", [{"emulate": "yes"}, {"retries": -1}, {"formats": ["nope"]}])
def test_bad_options_raise_at_once(original, options):
    with pytest.raises(ValueError, match=r"must be|unknown format"):
        wrap(original, **options)


def test_anything_else_is_a_type_error():
    with pytest.raises(TypeError, match="not object"):
        wrap(object())
