"""Stands between every arm and the server. It counts what each arm costs, and sends no request twice.

A server's prompt cache changes even a greedy reply. With the replies kept here, two arms that ask the same get the
same. They are kept in a file, so a run that was interrupted goes on where it stopped.
"""

from __future__ import annotations

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx

from toolcall_parse._apps.check.agent import request_key
from toolcall_parse._core.reply import Json, loads, without


class Exchange(NamedTuple):
    path: str
    request: Json
    status: int
    reply: str

    @property
    def tokens(self) -> int:
        """Those of the prompt and of the reply, in the chat protocol or in Ollama's."""
        reply = loads(self.reply)
        counts = (reply.get("usage") or reply) if isinstance(reply, dict) else {}
        return sum(counts.get(key, 0) for key in ("total_tokens", "prompt_eval_count", "eval_count"))


class Relay(ThreadingHTTPServer):
    failure: httpx.TransportError | None = None
    """The server could not be reached, which is no arm's doing."""

    def __init__(self, root_url: str, file: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        key = os.environ.get("OPENAI_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.upstream = httpx.Client(base_url=root_url, headers=headers, timeout=None)
        self._file = file
        self._exchanges: list[Exchange] = []
        lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
        kept = [Exchange(*row) for row in map(loads, lines) if row]  # an interruption can leave half a line
        self._known = {_key(each.path, each.request): each for each in kept}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def exchange(self, path: str, request: Json) -> Exchange:
        key = _key(path, request)
        if key not in self._known:
            response = self.upstream.post(path, json=request)
            self._known[key] = Exchange(path, request, response.status_code, response.text)
            with self._file.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps(self._known[key])}")
        if "messages" in request and path != "/apply-template":  # that one generates nothing
            self._exchanges.append(self._known[key])
        return self._known[key]

    def take_exchanges(self) -> list[Exchange]:
        """Those since the last call."""
        if self.failure:
            raise self.failure
        taken, self._exchanges = self._exchanges, []
        return taken

    def server_close(self) -> None:
        self.shutdown()
        self.upstream.close()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_GET(self) -> None:
        response = self.server.upstream.get(self.path)
        self._answer(response.status_code, response.text)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            exchange = self.server.exchange(self.path, request)
        except httpx.TransportError as error:
            self.server.failure = error
        else:
            self._answer(exchange.status, exchange.reply)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _answer(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


def _key(path: str, request: Json) -> str:
    return path + request_key(without(request, "stream", "cache_prompt"))  # forge spells out these defaults
