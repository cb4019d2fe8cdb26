"""Asks in each protocol through its real SDK and that SDK's stream helper, and sums up what came back."""

import json
import ssl
from typing import NamedTuple

import anthropic
import ollama
import openai

from tests.server import Server
from tests.support import DEADLINE, TOOLS

QUESTION = [{"role": "user", "content": "List the files."}]
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, and far quicker to make than the default


class Seen(NamedTuple):
    text: str
    calls: list[tuple[str, dict]]
    reasoning: str
    is_cut: bool
    tokens: int
    raw: dict


def client_for(api, url, *, is_async=False):
    root = url.removesuffix("/v1")
    if api == "ollama":
        return (ollama.AsyncClient if is_async else ollama.Client)(root, timeout=DEADLINE, verify=TLS)
    sdk = anthropic if api == "messages" else openai
    name = ("Async" if is_async else "") + ("Anthropic" if api == "messages" else "OpenAI")
    http_client = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(verify=TLS)
    options = {"api_key": "key", "max_retries": 0, "timeout": DEADLINE, "http_client": http_client}
    return getattr(sdk, name)(base_url=root if api == "messages" else url, **options)


def tools_for(api, tools=TOOLS):
    functions = [tool["function"] for tool in tools]
    if api == "messages":
        return [{"name": function["name"], "input_schema": function["parameters"]} for function in functions]
    return [{"type": "function", **function} for function in functions] if api == "responses" else tools


def request_for(api, history=QUESTION, **more):
    limit = {"max_tokens": 200} if api == "messages" else {}
    return {
        "model": "m",
        "input" if api == "responses" else "messages": history,
        "tools": tools_for(api),
        **limit,
        **more,
    }


def resource(api, client):
    return client.chat.completions if api == "chat" else getattr(client, api)


def _chat_state():
    return openai.lib.streaming.chat.ChatCompletionStreamState()


def ask(api, client, request, *, is_streamed):
    if api == "ollama":
        reply = client.chat(**request, stream=is_streamed)
        return _from_lines(list(reply) if is_streamed else [reply])
    if not is_streamed:
        return seen_in(api, _dump(resource(api, client).create(**request)))
    if api == "chat":
        return _from_chunks(list(client.chat.completions.create(**request, stream=True)))
    with resource(api, client).stream(**request) as stream:
        events = list(stream)
        return _from_events(api, events, stream.get_final_message() if api == "messages" else events[-1].response)


async def ask_async(api, client, request, *, is_streamed):
    if api == "ollama":
        reply = await client.chat(**request, stream=is_streamed)
        return _from_lines([line async for line in reply] if is_streamed else [reply])
    if not is_streamed:
        return seen_in(api, _dump(await resource(api, client).create(**request)))
    if api == "chat":
        return _from_chunks([chunk async for chunk in await client.chat.completions.create(**request, stream=True)])
    async with resource(api, client).stream(**request) as stream:
        events = [event async for event in stream]
        return _from_events(api, events, await stream.get_final_message() if api == "messages" else events[-1].response)


def accumulated(api, events):
    """What the SDK's stream helper makes of these events."""
    if api == "ollama":
        return merged_lines(events)
    with Server(events) as server, client_for(api, server.url) as client:
        return ask(api, client, request_for(api), is_streamed=True)


def _dump(model):
    return model.model_dump(exclude_none=True, exclude_unset=True, warnings=False)


def _from_chunks(chunks):
    state = _chat_state()
    for chunk in chunks:
        state.handle_chunk(chunk)
    return seen_in("chat", _dump(state.current_completion_snapshot))


def _from_events(api, events, final):
    seen = seen_in(api, _dump(final))
    if api == "responses":
        check_response_events(list(map(_dump, events)))
    return seen


def check_response_events(events):
    """The deltas, the finished items and the last event must all tell the same."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    added = [event["output_index"] for event in events if event["type"] == "response.output_item.added"]
    done = {event["output_index"]: event["item"] for event in events if event["type"] == "response.output_item.done"}
    assert added == sorted(done) == list(range(len(added)))
    for index, item in done.items():
        deltas = [each["delta"] for each in events if each.get("output_index") == index and "delta" in each]
        texts = [part.get("text") or part.get("refusal", "") for part in item.get("content", ())]
        if item["type"] in ("message", "function_call", "custom_tool_call"):
            assert "".join(deltas) == item.get("arguments", item.get("input", "".join(texts)))
    kept = [item for _, item in sorted(done.items()) if "arguments" not in item or item.get("status") != "incomplete"]
    last = events[-1]["response"]
    assert seen_in("responses", {**last, "output": kept})[:3] == seen_in("responses", last)[:3]


def _from_lines(lines):
    return merged_lines(list(map(_dump, lines)))


def merged_lines(lines):
    assert [line["done"] for line in lines] == [False] * (len(lines) - 1) + [True]
    messages = [line["message"] for line in lines]
    message = {key: "".join(each.get(key, "") for each in messages) for key in ("content", "thinking")}
    message["tool_calls"] = [call for each in messages for call in each.get("tool_calls", ())]
    return seen_in("ollama", {**lines[-1], "message": {"role": "assistant", **message}})


def seen_in(api, raw):
    return Seen(
        *{"chat": _in_chat, "responses": _in_response, "messages": _in_message, "ollama": _in_line}[api](raw), raw
    )


def _in_chat(raw):
    (choice,) = raw["choices"]
    message = choice["message"]
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    assert choice["finish_reason"] in ("length", "tool_calls" if calls else "stop")
    texts = message.get("content") or "", message.get("reasoning_content", "")
    return texts[0], calls, texts[1], choice["finish_reason"] == "length", raw.get("usage", {}).get("completion_tokens")


def _in_response(raw):
    def text(kind):
        items = [item for item in raw["output"] if item["type"] == kind]
        return "".join(
            part.get("text", "") for item in items for part in item.get("content") or item.get("summary", ())
        )

    calls = [(item["name"], json.loads(item["arguments"])) for item in raw["output"] if item["type"] == "function_call"]
    tokens = raw.get("usage", {}).get("output_tokens")
    return text("message"), calls, text("reasoning"), raw["status"] == "incomplete", tokens


def _in_message(raw):
    text, thinking = ("".join(block.get(kind, "") for block in raw["content"]) for kind in ("text", "thinking"))
    calls = [(block["name"], block["input"]) for block in raw["content"] if block["type"] == "tool_use"]
    assert raw["stop_reason"] in ("max_tokens", "tool_use" if calls else "end_turn")
    return text, calls, thinking, raw["stop_reason"] == "max_tokens", raw["usage"]["output_tokens"]


def _in_line(raw):
    message = raw["message"]
    calls = [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", ())]
    return message["content"], calls, message.get("thinking", ""), raw["done_reason"] == "length", raw.get("eval_count")
