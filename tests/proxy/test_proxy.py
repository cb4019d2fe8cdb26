"""The unwrapped SDK, through a real proxy process, against the loopback server."""

import contextlib
import http.client
import json
import signal
import socket
from urllib.parse import urlsplit

import httpx
import openai
import pytest

from tests.server import BREAK, RECORDED_TOOLS, Server, chunk, recording
from tests.support import DEADLINE, TOOLS, hermes, running_proxy
from toolcall_parse._apps.cli import main

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
ORIGIN = "https://app.example"
QUICK = ["--emulate", "never", "--formats", "hermes"]
"""No request for /props, and few patterns to compile at start-up."""


@pytest.fixture(scope="module")
def running():
    flags = ["--cors-origin", f"{ORIGIN}/", "--strict", "--retries", "1", "--give-up", "Error"]
    with Server(recording) as server, running_proxy(server.url, *flags) as (_, url):
        yield server, url


@pytest.fixture
def upstream(running):
    running[0].play(recording)
    return running[0]


@pytest.fixture
def url(running, upstream):
    return running[1]


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=url, api_key="secret-key", max_retries=0, timeout=DEADLINE) as client:
        yield client


@pytest.fixture
def web():
    with httpx.Client(timeout=DEADLINE) as web:
        yield web


@pytest.fixture(scope="module")
def bare():
    """A listening socket as the upstream, and a proxy's URL. Such an upstream never gives up, as `Server` does."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(DEADLINE)
        with running_proxy(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", *QUICK) as (_, url):
            yield listener, url


@contextlib.contextmanager
def held_request(listener, url, body):
    """The caller's connection and the upstream's, once the whole request has reached the upstream."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=DEADLINE)) as caller:
        caller.request("POST", "/v1/chat/completions", json.dumps(body))
        with listener.accept()[0] as connection, connection.makefile("rb") as request:
            connection.settimeout(DEADLINE)
            assert request.readline().startswith(b"POST /v1/chat/completions")
            request.read(int(http.client.parse_headers(request)["content-length"]))
            yield caller, connection


def has_hung_up(connection):
    """Waits for it."""
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def error_of(response):
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status_code, error["code"]


def test_whole_and_streamed(client, upstream):
    reply = client.chat.completions.create(**{**ASK, "tools": RECORDED_TOOLS})
    assert (len(reply.choices[0].message.tool_calls), reply._request_id) == (2, "req-1")
    pieces = client.chat.completions.create(**{**ASK, "tools": RECORDED_TOOLS}, stream=True)
    assert sum(len(choice.delta.tool_calls or ()) for piece in pieces for choice in piece.choices) == 2
    assert upstream.headers[-1]["authorization"] == "Bearer secret-key"


def test_other_routes_and_errors_pass_through(client, upstream):
    assert [model.id for model in client.models.list(extra_query={"a": "b&c"})] == ["m"]
    assert upstream.gets[-1] == "/v1/models?a=b%26c"
    upstream.play((429, {"error": {"message": "slow down"}}))
    with pytest.raises(openai.RateLimitError, match="slow down"):
        client.chat.completions.create(**ASK)


def test_the_options_are_wraps(client, upstream):
    upstream.play(hermes("run"), hermes("run", cmd="ls"), hermes("run"))
    assert client.chat.completions.create(**ASK).choices[0].message.tool_calls[0].function.arguments == '{"cmd": "ls"}'
    with pytest.raises(openai.UnprocessableEntityError, match="'cmd' is a required"):
        client.chat.completions.create(**ASK)


def test_bad_requests(web, url):
    chat = f"{url}/chat/completions"
    assert error_of(web.post(chat, content=b"{oops")) == (400, "invalid_json")
    assert error_of(web.get(url.replace("/v1", "/props"))) == (404, "not_found")
    assert error_of(web.get(f"{url}/%2e%2e/props")) == (404, "not_found")
    assert error_of(web.post(chat, content=(b"x" * 2**20 for _ in range(33)))) == (413, "request_too_large")


def test_a_body_that_is_announced_too_large_is_refused_unread(url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=DEADLINE)
    connection.request("POST", "/v1/chat/completions", headers={"content-length": str(2**30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_browsers_get_in_only_from_named_origins(web, url):
    models, preflight = (
        f"{url}/models",
        {"access-control-request-method": "POST", "access-control-request-headers": "authorization"},
    )
    assert web.get(models, headers={"origin": ORIGIN}).headers["access-control-allow-origin"] == ORIGIN
    allowed = web.options(models, headers={"origin": ORIGIN, **preflight})
    assert (allowed.status_code, allowed.headers["access-control-allow-headers"]) == (200, "authorization")
    assert error_of(web.options(models, headers={"origin": "https://other.example", **preflight})) == (
        403,
        "foreign_origin",
    )
    assert error_of(web.get(models, headers={"sec-fetch-site": "cross-site"})) == (403, "foreign_origin")
    assert error_of(web.get(models, headers={"host": "other.example:8787"})) == (403, "foreign_host")
    assert web.get(models, headers={"host": "[::1]:8787"}).status_code == 200


@pytest.mark.parametrize("end", [[BREAK], []], ids=["connection dropped", "just stops"])
def test_an_upstream_that_breaks_off_gives_an_error_and_no_call(client, upstream, end):
    upstream.play([chunk(content="Ok. " + hermes("run", cmd="ls")[:-17]), *end])
    seen = []
    with pytest.raises(openai.APIError) as raised:
        seen.extend(client.chat.completions.create(**ASK, stream=True))
    assert raised.value.body["code"] == "upstream_broke_off"
    assert [piece.choices[0].delta.content for piece in seen] == [None, "Ok."]


def test_a_caller_that_leaves_a_stream_cancels_the_upstream_request(bare):
    with held_request(*bare, {**ASK, "stream": True}) as (caller, upstream):
        upstream.sendall(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        upstream.sendall(f"data: {json.dumps(chunk(content='Early'))}\n\n".encode())
        with caller.getresponse() as response:
            assert any(b"Early" in line for line in response)
        caller.close()
        assert has_hung_up(upstream)


def test_a_caller_that_gives_up_waiting_cancels_it_too(bare):
    with held_request(*bare, ASK) as (caller, upstream):
        caller.close()
        assert has_hung_up(upstream)


def test_an_upstream_that_is_slow(web):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flags = ["--timeout", "0.2", *QUICK]
        with running_proxy(f"http://127.0.0.1:{silent.getsockname()[1]}/v1", *flags) as (_, url):
            assert error_of(web.post(f"{url}/chat/completions", json=ASK)) == (504, "upstream_timeout")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_upstream_that_is_down_and_a_clean_quiet_shutdown(web, stop):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))  # it does not listen, and no other test can take its port
        with running_proxy(f"http://127.0.0.1:{down.getsockname()[1]}/v1", *QUICK) as (process, url):
            assert error_of(web.post(f"{url}/chat/completions", json=ASK)) == (502, "upstream_unreachable")
            process.send_signal(stop)
            assert (process.wait(DEADLINE), "Traceback" in process.stdout.read()) == (0, False)


def test_workers_serve_and_log_neither_keys_nor_text(web, server):
    server.play(hermes("run", cmd="ls", timeout="private-text"))
    with running_proxy(server.url, "--workers", "2", *QUICK) as (process, url):
        reply = web.post(f"{url}/chat/completions?key=private-key", json=ASK, headers={"authorization": "private-key"})
        process.terminate()
        log = process.stdout.read()
    assert reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "rejected_call"
    assert "invalid_arguments" in log
    assert "private" not in log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--upstream", "localhost:8080"], "base URL"),
        (["--upstream", "http://127.0.0.1:1/v1"], "given twice"),
        (["--formats", "nope"], "unknown format"),
        ([], "cannot listen"),
    ],
)
def test_mistakes_in_the_command_get_one_line(server, capsys, flags, message):
    assert main(["serve", "--upstream", server.url, "--port", str(server.server_port), *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("embeddings", {"input": "Hi"}, {}),
        ("chat/completions", {"model": "m", "messages": ASK["messages"]}, {}),
        ("chat/completions", ASK, {"x-stainless-retry-count": "1"}),
        ("responses", {"model": "m", "input": "Hi", "tools": [{"type": "web_search"}]}, {}),
    ],
)
def test_what_would_not_be_sent_again_gets_a_connection_of_its_own(path, body, headers, upstream, url, web):
    upstream.play("Hello.")
    web.post(f"{url}/chat/completions", json=ASK)
    before = upstream.connections
    statuses = [web.post(f"{url}/{path}", json=body, headers=headers).status_code for _ in range(3)]
    assert (statuses, upstream.connections - before) == ([200] * 3, 3)


def test_other_turns_share_a_connection(upstream, url, web):
    upstream.play("Hello.")
    web.post(f"{url}/chat/completions", json=ASK)
    before = upstream.connections
    statuses = [web.post(f"{url}/chat/completions", json=ASK).status_code for _ in range(3)]
    assert (statuses, upstream.connections - before) == ([200] * 3, 0)
