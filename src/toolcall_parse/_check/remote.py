"""A model behind an OpenAI-compatible server. Its replies are taken as they come, not through `wrap`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .._chat.emulation import Emulation
from .._chat.server_errors import drops_tools, generation_in, loads, message_in, refusal_in
from .._chat.settings import Json
from .._chat.sse import EventReader
from .._parser.server_calls import ServerCalls
from .._protocols.chat import read_chunk
from .._reply import Fields
from .trial import CheckError, Sampling, Trial

_TIMEOUT_SECONDS = 600


class RemoteModel:
    def __init__(self, base_url: str, name: str, sampling: Sampling) -> None:
        self._url, self._name, self._sampling = base_url, name, sampling
        try:
            with self._open(f"{base_url.removesuffix('/v1')}/props", timeout=5) as response:
                self._emulates = drops_tools(loads(response.read()))
        except (OSError, HTTPException):  # only llama-server has it
            self._emulates = False

    @property
    def description(self) -> str:
        return f"{self._name} at {self._url}, with {'the emulation prompt' if self._emulates else 'its own tools'}"

    def run(self, trials: list[Trial]) -> None:
        for trial in trials:
            trial.begin()
            try:
                for chunk in self._chunks(trial):
                    trial.feed(chunk)
            except (OSError, HTTPException) as error:
                raise CheckError(f"cannot reach {self._url}: {getattr(error, 'reason', error)}") from None
            if not trial.pieces:
                raise CheckError(f"{self._url} did not answer with a chat stream")
            trial.end(*_assembled(trial.pieces))

    def _chunks(self, trial: Trial) -> Iterator[Json]:
        task, sampling = trial.task, self._sampling
        request = {"model": self._name, "messages": task.messages, "tools": task.tools, "stream": True}
        request |= {
            "max_tokens": task.max_tokens,
            "temperature": sampling.temperature,
            "seed": sampling.seed + trial.sample,
        }
        body = Emulation(request).body(task.messages) if self._emulates else request
        try:
            with self._open(f"{self._url}/chat/completions", body) as response:
                reader = EventReader()
                for chunk in (loads(data) for line in response for data in reader.feed(line)):
                    if isinstance(chunk, dict) and chunk.get("error"):
                        yield self._text_in(chunk, "in mid-stream")
                    elif isinstance(chunk, dict) and "choices" in chunk:
                        yield chunk
        except HTTPError as response:
            error = loads(response.read())
            if refusal_in(error) and not self._emulates:
                self._emulates = True
                yield from self._chunks(trial)
            else:
                yield self._text_in(error, f"with status {response.code}")

    def _text_in(self, error: Any, how: str) -> Json:
        if (text := generation_in(error)) is None:
            raise CheckError(f"{self._url} failed {how}: {message_in(error)[:200] or 'no message'}")
        return {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}

    def _open(self, url: str, body: Json | None = None, timeout: float = _TIMEOUT_SECONDS) -> Any:
        request = Request(url, json.dumps(body).encode() if body else None, {"Content-Type": "application/json"})
        if key := os.environ.get("OPENAI_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        return urlopen(request, timeout=timeout)


def _assembled(chunks: list[Any]) -> tuple[Json, str | None]:
    """The message that the chunks add up to, and its finish reason."""
    fields = Fields()
    calls = ServerCalls()
    finish_reason = None
    for delta in map(read_chunk, chunks):
        fields.add({"content": delta.text, **delta.extras})
        finish_reason = delta.finish_reason or finish_reason
        for call in delta.calls:
            calls.add(call, is_whole=False)
    message: Json = {"role": "assistant", **fields.joined()}
    for call in calls.as_sent():
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function, **call.extras}
        )
    return message, finish_reason
