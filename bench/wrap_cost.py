"""What `wrap` adds to each SDK's own CPU time, over a mock transport, so that no network hides it."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import anthropic
import httpx
import httpx2
import ollama
import openai

from bench.workloads import MANY_TOOLS, PROSE
from tests import wire
from toolcall_parse import Toolset, extract, wrap

ROUNDS = 30
URL = "http://127.0.0.1:9"
TOOLS = Toolset(MANY_TOOLS[:20])
TOKENS = re.findall(r" ?\w{1,6}| ?[^\w\s]{1,2}\n*|\s+", PROSE)
ANSWER = wire.Said(TOKENS)
CALL = wire.Said("", [("write_file", '{"path": "a.py", "content": "pass"}')])


def history(api: str) -> list[Any]:
    """An agent's tenth turn."""
    earlier = extract(wire.whole(api, wire.Said("", [("append_file", '{"path": "a.py", "content": "x"}')])))
    question = {"role": "user", "content": PROSE[:300]}
    return [question, *earlier.to_history(), *wire.results(api, {"call_0": PROSE})] * 9 + [question]


def transport(library: ModuleType, api: str, is_streamed: bool) -> Any:
    events = [wire.encode(api, event) for event in wire.events(api, ANSWER)]
    whole = wire.whole(api, CALL)
    content_type = "application/x-ndjson" if api == "ollama" else "text/event-stream"

    def answer(request: Any) -> Any:
        if request.method == "GET":
            return library.Response(404)
        if is_streamed:
            return library.Response(200, headers={"content-type": content_type}, content=iter(events))
        return library.Response(200, json=whole)

    return library.MockTransport(answer)


def plain_client(api: str, is_streamed: bool) -> Any:
    if api == "ollama":
        return ollama.Client(URL, transport=transport(httpx, api, is_streamed))
    if api == "messages":
        http_client = httpx2.Client(transport=transport(httpx2, api, is_streamed))
        return anthropic.Anthropic(base_url=URL, api_key="none", http_client=http_client)
    http_client = httpx.Client(transport=transport(httpx, api, is_streamed))
    return openai.OpenAI(base_url=f"{URL}/v1", api_key="none", http_client=http_client)


def asker(api: str, is_streamed: bool) -> Callable[[Any], Iterator[Any]]:
    fields = {"model": "m", "tools": TOOLS.to_tools(api), "stream": is_streamed}
    turns = history(api)
    askers = {
        "chat": lambda client: client.chat.completions.create(messages=turns, **fields),
        "responses": lambda client: client.responses.create(input=turns, **fields),
        "messages": lambda client: client.messages.create(messages=turns, max_tokens=4096, **fields),
        "ollama": lambda client: client.chat(messages=turns, **fields),
    }
    return askers[api]


def cell(api: str, is_streamed: bool) -> str:
    plain, ask = plain_client(api, is_streamed), asker(api, is_streamed)
    best = {wrap(plain): float("inf"), plain: float("inf")}
    for _ in range(ROUNDS):
        for client in best:
            start = time.process_time()
            list(ask(client))
            best[client] = min(best[client], time.process_time() - start)
    wrapped, alone = best.values()
    return f"{wrapped / alone:.2f} times {alone * 1e3:.1f} ms"


if __name__ == "__main__":
    print(f"| protocol | an answer of {len(TOKENS)} tokens, streamed | a whole call |\n| --- | --- | --- |")
    for name in wire.APIS:
        print(f"| {name} | {cell(name, True)} | {cell(name, False)} |")
