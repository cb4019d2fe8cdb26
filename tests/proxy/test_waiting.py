"""What the proxy holds back, and what one request costs, must not make another caller wait."""

import json
import threading
import time

import httpx
import openai
import pytest

from tests.server import DONE, Server, chunk, chunks, recording
from tests.support import TOOLS, hermes, running_proxy, tool

LS = hermes("run", cmd="ls")
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
PATIENCE = 120


@pytest.fixture(scope="module")
def running():
    with Server(recording) as server, running_proxy(server.url, "--retries", "1") as (_, url):
        yield server, url


def test_each_piece_of_a_slow_call_is_answered_with_a_sign_of_life(running):
    server, url = running
    slow, heard = threading.Event(), threading.Event()
    server.play([chunk(content=LS[:20]), slow, chunk(content=LS[20:30]), heard, *chunks(LS[30:])[1:]])
    with httpx.stream("POST", f"{url}/chat/completions", json={**ASK, "stream": True}, timeout=PATIENCE) as response:
        lines = response.iter_lines()
        assert "assistant" in next(lines)
        time.sleep(0.6)
        slow.set()
        assert json.loads(next(filter(None, lines)).removeprefix("data: ")) == chunk()
        heard.set()
        assert "tool_calls" in "".join(lines)


@pytest.mark.parametrize(("stream", "sign"), [(True, '"delta":{}'), (False, " ")])
def test_a_retry_is_not_silent(running, stream, sign):
    server, url = running
    heard = threading.Event()
    # A whole reply can begin only once its status is known, as it is with a call to deliver.
    server.play(hermes("ping") + hermes("run"), lambda request: heard.wait(PATIENCE) and LS)
    text = ""
    with httpx.stream("POST", f"{url}/chat/completions", json={**ASK, "stream": stream}, timeout=PATIENCE) as response:
        for piece in response.iter_text():
            text += piece
            if text.count(sign) >= 2:
                assert heard.is_set() or "tool_calls" not in text
                heard.set()
    assert json.dumps('{"cmd": "ls"}') in text


def test_new_schemas_stall_nobody(running):
    server, url = running
    server.play(LS)
    before = len(server.requests)
    costly = {"type": "string", "pattern": "^a+$"}  # schemas of plain types are ready too soon to hold anyone up
    tools = [tool(f"job{job}", **{f"key{job}_{key}": costly for key in range(1000)}) for job in range(10)] + TOOLS
    options = {"json": {**ASK, "tools": tools}, "timeout": PATIENCE}
    slow = threading.Thread(target=httpx.post, args=[f"{url}/chat/completions"], kwargs=options)
    slow.start()
    time.sleep(0.3)
    assert "tool_calls" in httpx.post(f"{url}/chat/completions", json=ASK, timeout=PATIENCE).text
    slow.join()
    assert [len(request["tools"]) for request in server.requests[before:]] == [len(TOOLS), len(tools)]


def test_an_event_that_cannot_be_read_is_an_error(running):
    server, url = running
    server.play([chunk(content="Ok."), b"data: Internal Server Error\n\n", DONE])
    with openai.OpenAI(base_url=url, api_key="key") as client, pytest.raises(openai.APIError) as raised:
        list(client.chat.completions.create(**ASK, stream=True))
    assert raised.value.body["code"] == "upstream_unreadable"
