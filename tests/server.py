"""A loopback server that plays scripted replies and records what it was asked."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests import wire
from tests.support import RECORDINGS

IDENTITY = {"id": "chatcmpl-1", "created": 1, "model": "m"}
USAGE = {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7}
RECORDED_TOOLS = json.loads((RECORDINGS / "tools.json").read_text())
DONE = b"data: [DONE]\n\n"
BREAK = object()
"""As a reply, or in a scripted stream: drop the connection here."""


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    return {**IDENTITY, "object": "chat.completion", "choices": [choice], "usage": USAGE}


def chunk(finish_reason=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
    return {**IDENTITY, "object": "chat.completion.chunk", "choices": [choice]}


def chunks(content, finish_reason="stop"):
    pieces = [chunk(content=content[start : start + 4]) for start in range(0, len(content), 4)]
    return [chunk(role="assistant"), *pieces, chunk(finish_reason), {**chunk(), "choices": [], "usage": USAGE}, DONE]


def recording(request):
    if request.get("stream"):
        return (RECORDINGS / "leak.sse").read_bytes().splitlines(keepends=True)
    return json.loads((RECORDINGS / "leak.json").read_bytes())


class Server(ThreadingHTTPServer):
    """A reply is text, a `Said`, a body, a `(status, body)` pair, a list to stream, or a function of the request.

    A streamed list holds chunks, raw bytes, `BREAK`, and events to wait for. The last reply repeats.
    """

    request_queue_size = 512

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.headers, self.gets = list(replies), [], [], []
        self.bodies, self.paths = [], []
        self.props = self.version = None
        self.connections = 0
        self.hung_up = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.002], daemon=True).start()

    def play(self, *replies):
        self.replies = list(replies)

    def get_request(self):
        self.connections += 1
        return super().get_request()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.gets.append(self.path)
        props = self.server.props
        props = props(self.path) if callable(props) else props
        known = {"/props": props, "/api/tags": {"models": []}, "/v1/models": {"object": "list", "data": [{"id": "m"}]}}
        known["/api/version"] = self.server.version
        body = known.get(self.path.partition("?")[0])
        self.send_json(200 if body else 404, body or {"error": {"message": "not found"}})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request, replies = json.loads(body), self.server.replies
        self.server.bodies.append(body)
        self.server.paths.append(self.path)
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, str | wire.Said) and wire.api_at(self.path) != "chat":
            reply = wire.render(wire.api_at(self.path), reply, request)
        elif isinstance(reply, wire.Said):
            reply = wire.render("chat", reply, request)
        if isinstance(reply, str):
            reply = chunks(reply) if request.get("stream") else completion(reply)
        if reply is BREAK:
            self.close_connection = True
        elif isinstance(reply, list):
            self.send_stream(reply)
        else:
            self.send_json(*(reply if isinstance(reply, tuple) else (200, reply)))

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {"x-request-id": "req-1", "retry-after-ms": 1, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, body):
        data, headers = json.dumps(body).encode(), {"content-type": "application/json"}
        if "gzip" in self.headers.get("accept-encoding", ""):
            data, headers["content-encoding"] = gzip.compress(data), "gzip"
        self.begin(status, {**headers, "content-length": len(data)})
        self.wfile.write(data)

    def send_stream(self, items):
        api = wire.api_at(self.path)
        content_type = "application/x-ndjson" if api == "ollama" else "text/event-stream"
        self.begin(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for item in items:
            if item is BREAK or (isinstance(item, threading.Event) and not self.waits_for(item)):
                self.close_connection = True
                return
            if not isinstance(item, threading.Event):
                data = item if isinstance(item, bytes) else wire.encode(api, item)
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def waits_for(self, event):
        """False if the client hangs up first."""
        self.connection.settimeout(0.01)
        for _ in range(12000):
            if event.is_set():
                self.connection.settimeout(None)
                return True
            with contextlib.suppress(TimeoutError):
                if not self.connection.recv(1):
                    self.server.hung_up.set()
                    break
        return False
