"""The proxy on loopback: many streams at once, its memory over rounds, and the latency that it adds."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx

from tests.server import Server
from tests.support import TOOLS, hermes, running_proxy

STREAMS, ROUNDS, SAMPLES = 200, 10, 200


def reply_to(request: dict[str, Any]) -> str:
    token = request["messages"][0]["content"]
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


def median_ms(client: httpx.Client, url: str, *, stream: bool) -> float:
    times = []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        ask(client, url, "token", stream=stream)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> int:
    all_open, wrong, sizes = threading.Barrier(STREAMS, timeout=60), 0, []

    def reply_once_all_are_open(request: dict[str, Any]) -> str:
        all_open.wait()
        return reply_to(request)

    with Server(reply_to) as server, running_proxy(server.url) as (process, url):
        with httpx.Client() as client:
            for stream in (False, True):
                direct, proxied = (median_ms(client, base, stream=stream) for base in (server.url, url))
                kind = "a stream of 50 chunks" if stream else "a whole reply"
                print(f"{kind}: {direct:.1f} ms direct, {proxied:.1f} ms through the proxy ({proxied / direct:.1f}×)")
        server.play(reply_once_all_are_open)
        for number in range(ROUNDS):
            with ThreadPoolExecutor(STREAMS) as pool:
                wrong += STREAMS - sum(pool.map(partial(is_own_reply, url), (f"r{number}s{n}" for n in range(STREAMS))))
            sizes.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024)
    print(f"{ROUNDS} rounds of {STREAMS} concurrent streams: {wrong} lost or mixed up")
    print(f"memory after each round, in MiB: {' '.join(f'{size:.0f}' for size in sizes)} ({sizes[-1] / sizes[1]:.2f}×)")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
