"""The proxy on loopback: many streams at once, its memory, the latency that it adds, and whether it stalls."""

from __future__ import annotations

import json
import multiprocessing
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from typing import Any

import httpx

from bench.workloads import PROSE
from tests.server import Server
from tests.support import DEADLINE, TOOLS, hermes, running_proxy

STREAMS, ROUNDS, SAMPLES = 200, 10, 200
NEW_TOOLS = 2000
HEALTH_LIMIT_MS = 100
POLL_PAUSE_SECONDS = 0.002


def reply_to(request: dict[str, Any]) -> str:
    token = next(turn["content"] for turn in request["messages"] if turn["role"] == "user")
    return f"Saving {token}.\n{hermes('save', path=token, body=token * 20)}"


def ask(client: httpx.Client, url: str, token: str, *, stream: bool) -> str:
    body = {"model": "m", "messages": [{"role": "user", "content": token}], "tools": TOOLS, "stream": stream}
    return client.post(f"{url}/chat/completions", json=body).raise_for_status().text


def is_own_reply(url: str, token: str) -> bool:
    with httpx.Client(timeout=120, verify=False) as client:  # plain HTTP, and loading certificates is slow
        lines = ask(client, url, token, stream=True).splitlines()
    deltas = [
        choice["delta"] for line in lines if line.startswith("data: {") for choice in json.loads(line[6:])["choices"]
    ]
    calls = [json.loads(call["function"]["arguments"]) for delta in deltas for call in delta.get("tool_calls", ())]
    text = "".join(delta.get("content", "") for delta in deltas)
    return (text, calls) == (f"Saving {token}.", [{"path": token, "body": token * 20}])


def small_request(*, stream: bool) -> bytes:
    messages = [{"role": "user", "content": "token"}]
    return json.dumps({"model": "m", "messages": messages, "tools": TOOLS, "stream": stream}).encode()


def agents_request() -> bytes:
    """About 100 KB, in a coding agent's proportions: 24 tools with long descriptions, and 20 rounds that read files."""
    tools = [new_tool(f"search_{number}", number) for number in range(20)]
    for tool in tools:
        tool["function"]["description"] += PROSE[:1500]
    messages = [{"role": "system", "content": PROSE * 8}, {"role": "user", "content": "token"}]
    for number in range(20):
        function = {"name": "run", "arguments": json.dumps({"cmd": f"cat part{number}.py"})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": PROSE[number:1700]})
    return json.dumps({"model": "m", "messages": messages, "tools": [*TOOLS, *tools], "stream": True}).encode()


def medians_ms(client: httpx.Client, urls: list[str], body: bytes) -> list[float]:
    """The two take turns, so that noise hits them alike."""
    times: list[list[float]] = [[] for _ in urls]
    for _ in range(SAMPLES):
        for url, own in zip(urls, times, strict=True):
            start = time.perf_counter()
            client.post(f"{url}/chat/completions", content=body).raise_for_status()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1000 for own in times]


def new_tool(name: str, number: int) -> dict[str, Any]:
    """A tool like an MCP server's. Its constraints differ from every other's, so that no cache knows its schema."""
    condition = {
        "type": "object",
        "properties": {
            "field": {"type": "string", "enum": ["id", "owner", f"{name}_state"]},
            "value": {"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "null"}]},
        },
        "required": ["field", "value"],
        "additionalProperties": False,
    }
    properties = {
        "query": {"type": "string", "description": f"What to look for in {name}.", "maxLength": 200 + number},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100 + number, "default": 20},
        "filters": {"type": "array", "items": condition, "description": "All of them must hold."},
        f"{name}_id": {"type": "string", "pattern": f"^{name}-[0-9a-f]{{8}}$"},
        "archived": {"type": "boolean", "description": "Whether to include archived records."},
    }
    parameters = {"type": "object", "properties": properties, "required": ["query"]}
    description = f"Search the records of {name}, and return those that match, newest first."
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def slowest_health_ms(server: Server, url: str, *, stream: bool) -> float:
    """While the proxy serves one request whose tools it has never seen."""
    prefix = "streamed" if stream else "whole"
    tools = [new_tool(f"{prefix}_{number}", number) for number in range(NEW_TOOLS)]
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": tools, "stream": stream})
    server.play(hermes(f"{prefix}_{NEW_TOOLS - 1}", query="invoices"))
    # The poller is a process, so that the upstream's JSON parsing in this one is not counted against the proxy.
    context = multiprocessing.get_context("spawn")
    is_polling = context.Event()
    is_served = context.Event()
    slowest = context.Value("d", 0.0)
    health = f"{url.removesuffix('/v1')}/health"
    poller = context.Process(target=poll, args=(health, is_polling, is_served, slowest))
    poller.start()
    try:
        if not is_polling.wait(DEADLINE):
            raise TimeoutError(health)
        reply = httpx.post(f"{url}/chat/completions", content=body, timeout=DEADLINE).raise_for_status()
    finally:
        is_served.set()
        poller.join()
    if poller.exitcode != 0:
        raise RuntimeError("/health failed")
    if '"tool_calls"' not in reply.text:
        raise RuntimeError("the call to a new tool was lost")
    return slowest.value * 1000


def poll(url: str, is_polling: Event, is_served: Event, slowest: Synchronized[float]) -> None:
    with httpx.Client(timeout=DEADLINE) as client:
        client.get(url)  # the first request pays for the connection and for httpx's imports
        is_polling.set()
        while not is_served.wait(POLL_PAUSE_SECONDS):
            start = time.perf_counter()
            client.get(url).raise_for_status()
            slowest.value = max(slowest.value, time.perf_counter() - start)


def main() -> int:
    all_open, wrong, sizes = threading.Barrier(STREAMS, timeout=60), 0, []

    def reply_once_all_are_open(request: dict[str, Any]) -> str:
        all_open.wait()
        return reply_to(request)

    with Server(reply_to) as server, running_proxy(server.url) as (process, url):
        with httpx.Client() as client:
            requests = {
                "a whole reply": small_request(stream=False),
                "a stream of 50 chunks": small_request(stream=True),
                "the same for an agent's request of 100 KB": agents_request(),
            }
            for kind, body in requests.items():
                direct, proxied = medians_ms(client, [server.url, url], body)
                print(f"{kind}: {direct:.1f} ms direct, {proxied:.1f} ms through the proxy ({proxied / direct:.1f}×)")
        server.play(reply_once_all_are_open)
        for number in range(ROUNDS):
            with ThreadPoolExecutor(STREAMS) as pool:
                wrong += STREAMS - sum(pool.map(partial(is_own_reply, url), (f"r{number}s{n}" for n in range(STREAMS))))
            sizes.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024)
        # Last, since these schemas would count as memory of the rounds.
        whole_ms = slowest_health_ms(server, url, stream=False)
        streamed_ms = slowest_health_ms(server, url, stream=True)
    print(f"{ROUNDS} rounds of {STREAMS} concurrent streams: {wrong} lost or mixed up")
    print(f"memory after each round, in MiB: {' '.join(f'{size:.0f}' for size in sizes)} ({sizes[-1] / sizes[1]:.2f}×)")
    print(f"slowest /health beside {NEW_TOOLS} new tools: {whole_ms:.0f} ms whole, {streamed_ms:.0f} ms streamed")
    has_stalled = max(whole_ms, streamed_ms) > HEALTH_LIMIT_MS
    return int(wrong > 0 or has_stalled)


if __name__ == "__main__":
    sys.exit(main())
