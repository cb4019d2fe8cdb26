"""The unwrapped SDK, through a real proxy process, against the loopback server."""

import http.client
import signal
import socket
import threading
from urllib.parse import urlsplit

import httpx
import openai
import pytest

from tests.server import BREAK, RECORDED_TOOLS, Server, chunk, recording
from tests.support import TOOLS, free_port, hermes, running_proxy
from toolcall_parse._cli.main import main

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def running():
    flags = ["--cors-origin", f"{ORIGIN}/", "--strict", "--retries", "1"]
    with Server(recording) as server, running_proxy(server.url, *flags) as (_, url):
        yield server, url


@pytest.fixture
def upstream(running):
    running[0].play(recording)
    running[0].hung_up.clear()
    return running[0]


@pytest.fixture
def url(running, upstream):
    return running[1]


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=url, api_key="secret-key", max_retries=0) as client:
        yield client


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


def test_bad_requests(url):
    chat = f"{url}/chat/completions"
    assert error_of(httpx.post(chat, content=b"{oops")) == (400, "invalid_json")
    assert error_of(httpx.post(chat, json={**ASK, "tools": TOOLS * 2})) == (400, "invalid_request")
    assert error_of(httpx.get(url.replace("/v1", "/props"))) == (404, "not_found")
    assert error_of(httpx.get(f"{url}/%2e%2e/props")) == (404, "not_found")
    assert error_of(httpx.post(chat, content=(b"x" * 2**20 for _ in range(33)))) == (413, "request_too_large")


def test_a_body_that_is_announced_too_large_is_refused_unread(url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)
    connection.request("POST", "/v1/chat/completions", headers={"content-length": str(2**30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_browsers_get_in_only_from_named_origins(url):
    models, preflight = (
        f"{url}/models",
        {"access-control-request-method": "POST", "access-control-request-headers": "authorization"},
    )
    assert httpx.get(models, headers={"origin": ORIGIN}).headers["access-control-allow-origin"] == ORIGIN
    allowed = httpx.options(models, headers={"origin": ORIGIN, **preflight})
    assert (allowed.status_code, allowed.headers["access-control-allow-headers"]) == (200, "authorization")
    assert error_of(httpx.options(models, headers={"origin": "https://other.example", **preflight})) == (
        403,
        "foreign_origin",
    )
    assert error_of(httpx.get(models, headers={"sec-fetch-site": "cross-site"})) == (403, "foreign_origin")
    assert error_of(httpx.get(models, headers={"host": "other.example:8787"})) == (403, "foreign_host")
    assert httpx.get(models, headers={"host": "[::1]:8787"}).status_code == 200


@pytest.mark.parametrize("end", [[BREAK], []], ids=["connection dropped", "just stops"])
def test_an_upstream_that_breaks_off_gives_an_error_and_no_call(client, upstream, end):
    upstream.play([chunk(content="Ok. " + hermes("run", cmd="ls")[:-17]), *end])
    seen = []
    with pytest.raises(openai.APIError) as raised:
        seen.extend(client.chat.completions.create(**ASK, stream=True))
    assert raised.value.body["code"] == "upstream_broke_off"
    assert [piece.choices[0].delta.content for piece in seen] == [None, "Ok."]


def test_a_caller_that_leaves_a_stream_cancels_the_upstream_request(client, upstream):
    upstream.play([chunk(content="Early"), threading.Event()])
    with client.chat.completions.create(**ASK, stream=True) as stream:
        assert [next(stream).choices[0].delta.content for _ in range(2)] == [None, "Early"]
    assert upstream.hung_up.wait(5)


def test_a_caller_that_gives_up_waiting_cancels_it_too():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(10)
        with running_proxy(f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "--emulate", "never") as (_, url):
            with pytest.raises(httpx.ReadTimeout):
                httpx.post(f"{url}/chat/completions", json=ASK, timeout=1)
            with silent.accept()[0] as connection, connection.makefile("rb") as request:
                connection.settimeout(10)
                assert request.read().startswith(b"POST /v1/chat/completions")  # returns only once the proxy hangs up


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_upstream_that_is_down_or_slow_and_a_clean_quiet_shutdown(stop):
    port = free_port()
    with running_proxy(f"http://127.0.0.1:{port}/v1", "--timeout", "0.2", "--emulate", "never") as (process, url):
        assert error_of(httpx.post(f"{url}/chat/completions", json=ASK)) == (502, "upstream_unreachable")
        with socket.create_server(("127.0.0.1", port)):
            assert error_of(httpx.post(f"{url}/chat/completions", json=ASK)) == (504, "upstream_timeout")
        process.send_signal(stop)
        assert (process.wait(10), "Traceback" in process.stdout.read()) == (0, False)


def test_workers_serve_and_log_neither_keys_nor_text(server):
    server.play(hermes("run", cmd="ls", timeout="private-text"))
    with running_proxy(server.url, "--workers", "2") as (process, url):
        reply = httpx.post(
            f"{url}/chat/completions?key=private-key", json=ASK, headers={"authorization": "private-key"}
        )
        process.terminate()
        log = process.stdout.read()
    assert reply.json()["choices"][0]["finish_reason"] == "tool_calls"
    assert "invalid_arguments" in log
    assert "private" not in log


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--upstream", "localhost:8080"], "base URL"), (["--formats", "nope"], "unknown format"), ([], "cannot listen")],
)
def test_mistakes_in_the_command_get_one_line(server, capsys, flags, message):
    assert main(["serve", "--upstream", server.url, "--port", str(server.server_port), *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
