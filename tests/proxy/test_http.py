"""The proxy as an HTTP proxy: what reaches a loopback server through it, and what comes back."""

import gzip
import http.client
import json
import queue
import socket
import sys
import threading
import zlib
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest

from tests.server import Handler, Server, completion
from tests.support import DEADLINE, TOOLS, hermes, running_proxy

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ASK = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}).encode()
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
LIMIT = 32 * 2**20
CHUNKED = {"transfer-encoding": "chunked"}


class RawHandler(Handler):
    """Records a request as it came. A reply is a status, headers, and bytes to write or events to wait for."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.put(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        status, headers, *items = self.server.replies[0]
        self.begin(status, {"connection": "close", **headers})
        for item in items:
            if isinstance(item, threading.Event):
                item.wait()
            else:
                self.wfile.write(item)
        self.close_connection = True

    do_GET = do_HEAD = do_POST


def whole(body, headers=None, status=200):
    return status, {"content-length": len(body), **(headers or {})}, body


def framed(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@pytest.fixture(scope="module")
def running():
    with Server() as server:
        server.RequestHandlerClass = RawHandler
        server.origin = server.url.removesuffix("/v1")
        with running_proxy(f"{server.origin}/api/v2", "--emulate", "never", "--formats", "hermes") as (_, url):
            yield server, url


@pytest.fixture
def upstream(running):
    server, _ = running
    server.seen = queue.SimpleQueue()
    server.play(whole(json.dumps(completion(hermes("ping"))).encode(), {"content-type": "application/json"}))
    return server


@pytest.fixture
def client(running, upstream):
    with httpx.Client(base_url=running[1], timeout=DEADLINE) as client:
        yield client


@pytest.fixture
def release():
    """An event that the upstream waits for. It is set in the end, even if the test fails."""
    event = threading.Event()
    yield event
    event.set()


def post_chat(client, body, encoding):
    return client.post("chat/completions", content=body, headers={"content-encoding": encoding})


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def status_of_path(client, path):
    """Without httpx, which would tidy the path."""
    connection = http.client.HTTPConnection(client.base_url.netloc.decode(), timeout=DEADLINE)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


@pytest.mark.parametrize("encoding", ["gzip", "unheard-of"])
def test_a_body_that_only_passes_through_keeps_its_bytes_and_its_encoding(client, upstream, encoding):
    body = gzip.compress(b'{"input": "Hi"}')
    client.post("embeddings", content=body, headers={"content-encoding": encoding})
    seen = upstream.seen.get_nowait()
    assert (seen.body, seen.headers["content-encoding"]) == (body, encoding)


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_packed_chat_request_is_read(client, upstream, encoding):
    headers = {"content-encoding": encoding.upper(), "content-digest": "sha-256=:of the packed bytes:"}
    reply = client.post("chat/completions", content=PACKERS[encoding](ASK), headers=headers)
    assert reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "ping"
    seen = upstream.seen.get_nowait()
    assert json.loads(seen.body) == json.loads(ASK)
    assert (seen.headers["content-encoding"], seen.headers["content-digest"]) == (None, None)


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_body_may_be_packed_in_several_frames(client, encoding):
    pack = PACKERS[encoding]
    assert post_chat(client, pack(ASK[:20]) + pack(ASK[20:]), encoding).status_code == 200


@pytest.mark.parametrize("encoding", PACKERS)
def test_the_limit_holds_for_what_a_body_unpacks_to(client, encoding):
    pack = PACKERS[encoding]
    assert post_chat(client, pack(b"{}".ljust(LIMIT)), encoding).status_code == 200
    assert error_of(post_chat(client, pack(b"{}".ljust(LIMIT + 1)), encoding)) == (413, "request_too_large")


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_bomb_is_refused_before_its_end(client, encoding):
    bomb = PACKERS[encoding](bytes(LIMIT + 2**22))[:-3]  # whoever unpacks it all finds it broken, and answers 400
    assert error_of(post_chat(client, bomb, encoding)) == (413, "request_too_large")


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_broken_encoding_is_refused(client, upstream, encoding):
    packed = PACKERS[encoding](ASK)
    for body in (ASK, packed[:-3], packed + b"and more"):
        assert error_of(post_chat(client, body, encoding)) == (400, "invalid_encoding")
    assert upstream.seen.empty()


@pytest.mark.parametrize("encoding", ["br", "gzip, gzip"])
def test_an_unknown_encoding_is_refused(client, encoding):
    assert error_of(post_chat(client, ASK, encoding)) == (415, "unsupported_encoding")


@pytest.mark.parametrize("encoding", ["compress", "gzip, compress"])
def test_a_response_that_the_proxy_cannot_unpack_keeps_its_encoding(client, upstream, encoding):
    upstream.play(whole(b"\x1f\x9dpacked", {"content-encoding": encoding}))
    with client.stream("GET", "files/1") as response:
        assert response.headers["content-encoding"] == encoding
        assert b"".join(response.iter_raw()) == b"\x1f\x9dpacked"


def test_a_response_that_the_proxy_unpacks_loses_its_encoding(client, upstream):
    upstream.play(whole(gzip.compress(b"text"), {"content-encoding": "gzip"}))
    response = client.get("files/1")
    assert (response.content, response.headers.get("content-encoding")) == (b"text", None)


@pytest.mark.parametrize("path", ["embeddings", "chat/completions"])
def test_headers_named_in_connection_stop_at_the_proxy(client, upstream, path):
    headers = {"connection": "close, X-Hop", "x-hop": "1", "x-end": "2"}
    upstream.play(whole(json.dumps(completion(hermes("ping"))).encode(), headers))
    response = client.post(path, content=ASK, headers=headers)
    for arrived in (upstream.seen.get_nowait().headers, response.headers):
        assert (arrived.get("x-hop"), arrived.get("x-end")) == (None, "2")


@pytest.mark.parametrize("path", ["models/org%2Fname", "models/a%2fb%41%FF%25?q=%2F", "models/llama3:8b@x,y"])
def test_a_path_stays_as_sent(client, upstream, path):
    status_of_path(client, f"/v1/{path}")
    assert upstream.seen.get_nowait().path == f"/api/v2/{path}"


@pytest.mark.parametrize("path", ["/../x", "/%2e%2E/x", "/a%2F..%2F..%2Fx", "/..%5Cx", "/..\\x", "/..;/x", "%2Fx"])
def test_a_path_cannot_leave_the_base(client, upstream, path):
    assert status_of_path(client, f"/v1{path}") == 404
    assert upstream.seen.empty()


def test_a_hash_does_not_hide_a_dot_segment(client, upstream):
    if status_of_path(client, "/v1/..#x") != 404:  # uvicorn's two parsers differ on where this path ends
        assert upstream.seen.get_nowait().path == "/api/v2/..%23x"


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("{origin}/api/v2/files/a%2Fb?x=%26#part", "/v1/files/a%2Fb?x=%26#part"),
        ("{origin}/api/v2", "/v1"),
        ("/api/v2/files/2", "/v1/files/2"),
    ],
)
def test_a_location_under_the_upstreams_base_points_at_the_proxy(client, upstream, location, expected):
    upstream.play(whole(b"", {"location": location.format(origin=upstream.origin)}, 307))
    assert client.get("files/1").headers["location"] == expected


@pytest.mark.parametrize("location", ["{origin}/api/v2beta", "https://files.example/api/v2/x", "http://[broken"])
def test_any_other_location_stays(client, upstream, location):
    location = location.format(origin=upstream.origin)
    upstream.play(whole(b"", {"location": location}, 201))
    assert client.get("files/1").headers["location"] == location


@pytest.mark.parametrize("kind", ["application/x-ndjson", "application/json", "audio/mpeg"])
def test_a_body_flows_as_it_arrives(client, upstream, release, kind):
    upstream.play((200, {"content-type": kind, **CHUNKED}, framed(b"1\n"), release, framed(b"2\n"), framed(b"")))
    with client.stream("GET", "progress") as response:
        lines = response.iter_lines()
        assert next(lines) == "1"
        release.set()
        assert list(lines) == ["2"]


@pytest.mark.parametrize(
    ("headers", "start"),
    [
        (CHUNKED, framed(b"1\n")),
        ({"content-length": 4}, b"1\n"),
        ({"content-type": "text/event-stream", "content-encoding": "compress", **CHUNKED}, framed(b"1\n")),
    ],
    ids=["chunked", "with a length", "packed events"],
)
def test_a_body_that_breaks_off_does_not_look_whole(client, upstream, headers, start):
    upstream.play((200, headers, start))
    with client.stream("GET", "progress") as response, pytest.raises(httpx.RemoteProtocolError):
        response.read()
    assert response.status_code == 200


def test_an_http_1_0_caller_is_told_the_length(running, upstream):
    upstream.play(whole(b"text"))
    address = urlsplit(running[1])
    with socket.create_connection((address.hostname, address.port), DEADLINE) as connection:
        connection.sendall(b"GET /v1/files/1 HTTP/1.0\r\nhost: localhost\r\n\r\n")
        with connection.makefile("rb") as response:
            assert b"content-length: 4\r\n" in response.read()


def test_a_break_before_the_first_byte_is_a_502(client, upstream):
    upstream.play((200, CHUNKED))
    assert error_of(client.get("progress")) == (502, "upstream_broke_off")


def test_a_break_in_an_event_stream_is_its_last_event(client, upstream):
    upstream.play((200, {"content-type": "text/event-stream", "content-length": 20}, b"data: 1\n\n"))
    first, last = filter(None, client.get("progress").text.splitlines())
    assert first == "data: 1"
    assert json.loads(last.removeprefix("data: "))["error"]["code"] == "upstream_broke_off"


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_a_response_without_a_body(client, upstream, method, status):
    upstream.play((status, {"content-length": 4}))
    response = client.request(method, "files/1")
    assert (response.status_code, response.content) == (status, b"")
