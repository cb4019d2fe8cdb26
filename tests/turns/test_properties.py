"""Whatever goes wrong, in whatever order, a turn ends soon, cleanly, and with nothing wrong to run."""

import asyncio
import contextlib
import json
import re
import threading

import anthropic
import httpx
import ollama
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import sdks, wire
from tests.server import BREAK, Server
from tests.support import DEADLINE, hermes
from tests.turns.support import ASK, BAD, GOOD, LS, PEG, fails, fails_late, named, step, turns_in
from tests.wire import APIS, Said
from toolcall_parse import ToolCallError, wrap

CLEAR_ERRORS = (
    ToolCallError,
    ConnectionError,
    httpx.HTTPError,
    openai.APIError,
    anthropic.APIError,
    ollama.ResponseError,
)
with contextlib.suppress(ImportError):
    import httpx2

    CLEAR_ERRORS += (httpx2.HTTPError,)
HISTORY = [ASK, {"role": "system", "content": "Be brief."}]
WRONG = ("run", '{"cmd": "rm", "timeout": "soon"}')


def broken_off(api):
    events = wire.events(api, Said("Alpha.", [("run", '{"cmd": "rm"}')]))
    begun = events[: next(n for n, event in enumerate(events) if "rm" in json.dumps(event))]
    return lambda request: [*begun, BREAK] if request.get("stream") else BREAK


def generations(api):
    return {
        "call": GOOD,
        "leak": Said(f"Alpha.\n{hermes('run', cmd='ls')}"),
        "answer": Said("Alpha. Beta."),
        "invalid": BAD,
        "invalid after words": Said("Alpha.", [WRONG], "Thought."),
        "valid, then invalid": Said(calls=[*GOOD.calls, WRONG]),
        "cut": Said("Alpha.", [("run", '{"cmd": "rm"}')], is_cut=True),
        "unconfirmed": Said('Alpha.\n\n```json\n{"name": "run", "arguments": {"cmd": "rm"}}\n```'),
        "empty": Said(),
        "swallowed": Said(tokens=30),
        "reasoning": Said(reasoning="Thought."),
        "announced": Said("Alpha. Let me check."),
        "parser": fails(api, PEG),
        "parser, late": fails_late(api, PEG),
        "parser, after words": fails_late(api, PEG, Said("Alpha.")),
        "parser, after reasoning": fails_late(api, PEG, Said(reasoning="Thought.")),
        "quoted": fails_late(api, f"Failed to parse input at pos 1: {hermes('run', cmd='ls')}", Said("Alpha.")),
    }


def refusals(api):
    return {
        "no tools": fails(api, "m does not support tools", 400),
        "late system": fails_late(api, "System message must be at the beginning"),
        "ids": fails(api, "must be a-z, A-Z, 0-9, with a length of 9", 400),
    }


def transients(api):
    return {"busy": fails(api, "Busy.", 503), "dropped": broken_off(api)}


def replies(api):
    return {**generations(api), **refusals(api), **transients(api)}


scripts = st.lists(st.sampled_from(list(replies("chat"))), min_size=1, max_size=8)


@st.composite
def requests(draw, api):
    history = HISTORY + draw(st.sampled_from([0, 2])) * step(api, "a", *LS, "Nothing.")
    forced = {"tool_choice": named(api, "run")} if api != "ollama" and draw(st.booleans()) else {}
    return sdks.request_for(api, history, **forced)


def busy_connections(client):
    return [each for each in client._client._transport._pool.connections if not (each.is_idle() or each.is_closed())]


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def check(api, client, request, script, server, is_streamed, sdk_retries):
    server.requests.clear()
    server.play(*(replies(api)[name] for name in script))
    with contextlib.suppress(*CLEAR_ERRORS):
        seen = sdks.ask(api, client, request, is_streamed=is_streamed)
        assert seen.calls in ([], [LS])
        follows_result = len(turns_in(request)) > len(HISTORY)
        assert seen.calls or seen.text.strip() or seen.is_cut or follows_result
        assert not re.search(r"(?s)(Alpha|Beta|Thought).*\1", seen.text + seen.reasoning)
        assert not re.search("My request was|no answer", seen.text)
    played = [script[min(number, len(script) - 1)] for number in range(len(server.requests))]
    turns = 1 + min(sdk_retries, sum(name in transients(api) for name in played))
    assert sum(name in generations(api) for name in played) <= 3 * turns
    assert len(played) <= (3 + len(refusals(api)) + 1) * turns


@pytest.mark.parametrize("api", APIS)
@given(data=st.data(), script=scripts, sdk_retries=st.sampled_from([0, 2]))
def test_any_sequence_of_faults(api, is_streamed, server, data, script, sdk_retries):
    with sdks.client_for(api, server.url) as plain:
        client = wrap(plain if api == "ollama" else plain.with_options(max_retries=sdk_retries))
        check(api, client, data.draw(requests(api)), script, server, is_streamed, sdk_retries)
        assert not busy_connections(plain)


@pytest.mark.parametrize("api", APIS)
@given(data=st.data(), script=scripts)
def test_the_same_through_the_proxy(api, is_streamed, proxied, data, script):
    upstream, url = proxied
    request = {**data.draw(requests(api)), "model": f"{script} {is_streamed}"}
    with sdks.client_for(api, url) as client:
        check(api, client, request, script, upstream, is_streamed, 0)


@pytest.mark.parametrize("api", APIS)
@given(script=scripts, has_begun=st.booleans())
def test_a_caller_that_cancels_in_any_try_leaves_no_connection_open(api, is_streamed, script, has_begun):
    is_waiting, never = threading.Event(), threading.Event()

    def hang(request):
        is_waiting.set()
        return [wire.events(api, GOOD)[0], never] if has_begun else [never]

    async def cancel(server):
        async with sdks.client_for(api, server.url, is_async=True) as plain:
            request = sdks.request_for(api, HISTORY)
            task = asyncio.create_task(sdks.ask_async(api, wrap(plain), request, is_streamed=is_streamed))
            while not (task.done() or is_waiting.is_set()):
                await asyncio.sleep(0.001)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            return busy_connections(plain)

    with Server(*(replies(api)[name] for name in script[:2]), hang) as server:
        assert not asyncio.run(cancel(server))


def test_a_caller_that_leaves_the_proxy_in_a_retry_cancels_it(proxied):
    upstream, url = proxied
    upstream.hung_up.clear()
    upstream.play(BAD, [wire.events("chat", GOOD)[0], threading.Event()])
    asked = len(upstream.requests)
    with httpx.stream("POST", f"{url}/chat/completions", json=sdks.request_for("chat", stream=True)) as response:
        lines = response.iter_lines()
        while len(upstream.requests) < asked + 2:
            next(lines)
    assert upstream.hung_up.wait(DEADLINE)
