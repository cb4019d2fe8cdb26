"""A model behind an OpenAI-compatible server. It is asked as `wrap` would, but its replies are taken as they come."""

from __future__ import annotations

import json
import os
from http.client import HTTPException
from importlib.metadata import version
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .._protocols.values import loads
from .._reply import Json, Reply
from .._turn.assembly import assembled
from .._turn.exchange import exchange_for
from .._turn.memory import Memory
from .._turn.server_errors import message_in
from .._turn.settings import Settings
from .._turn.steps import Answer, Get, Head, ReadAll, ReadMore, Send, Step, Steps
from .trial import CheckError, Sampling, Trial

_TIMEOUT_SECONDS = 600


class RemoteModel:
    _emulates = False

    def __init__(self, base_url: str, name: str, sampling: Sampling) -> None:
        self._url = base_url
        self._name = name
        self._sampling = sampling
        self._memory = Memory()

    @property
    def description(self) -> str:
        return f"{self._name} at {self._url}, with {'the emulation prompt' if self._emulates else 'its own tools'}"

    def run(self, trials: list[Trial]) -> None:
        for trial in trials:
            trial.begin()
            try:
                self._ask(trial)
            except (OSError, HTTPException) as error:
                raise CheckError(f"cannot reach {self._url}: {getattr(error, 'reason', error)}") from None
            except (ValueError, TypeError) as error:
                if not trial.fault:
                    raise CheckError(f"{self._url} sent a stream that cannot be read: {error}") from None
            pieces = [piece for piece in trial.pieces if isinstance(piece, Reply)]
            if not pieces:
                raise CheckError(f"{self._url} did not answer with a chat stream")
            trial.end(*_assembled(pieces))

    def _ask(self, trial: Trial) -> None:
        task, sampling = trial.task, self._sampling
        body = {"model": self._name, "messages": task.messages, "tools": task.tools, "stream": True}
        body |= {"max_tokens": task.max_tokens, "temperature": sampling.temperature}
        if sampling.seed is not None:  # some services refuse the field
            body["seed"] = sampling.seed + trial.sample
        url = f"{self._url}/chat/completions"
        exchange = exchange_for(url, body, Settings(retries=0, strict=False, on_piece=trial.feed), self._memory)
        assert exchange
        failure = _Link(url, body).carry_out(exchange.run())
        if failure:
            raise CheckError(f"{self._url} failed {failure}")
        self._emulates = exchange.is_emulating


class _Link:
    """Does an exchange's I/O with the standard library, so that `check` needs no extra."""

    _response: Any = None
    _whole = b""

    def __init__(self, url: str, body: Json) -> None:
        self._url = url
        self._body = body

    def carry_out(self, steps: Steps[None]) -> str | None:
        """How the server failed, if it did."""
        answer: object = None
        try:
            while True:
                step = steps.send(answer)
                failure = self._failure_in(step)
                if failure:
                    return failure
                answer = self._perform(step)
        except StopIteration:
            return None
        finally:
            self._close()

    def _failure_in(self, step: Step) -> str | None:
        if isinstance(step, Answer) and step.body is None and self._response.status >= 400:
            return f"with status {self._response.status}: {_message(loads(self._whole))}"
        event = loads(step.removeprefix(b"data:")) if isinstance(step, bytes) else None
        return f"in mid-stream: {_message(event)}" if isinstance(event, dict) and event.get("error") else None

    def _perform(self, step: Step) -> object:
        if isinstance(step, Send):
            self._close()
            self._response = _open(self._url, step.body or self._body, _TIMEOUT_SECONDS)
            self._whole = b""
            return Head(self._response.status, self._response.headers.get("content-type", ""))
        if isinstance(step, ReadAll):
            self._whole += self._response.read()
            return self._whole
        if isinstance(step, ReadMore):
            return self._response.readline() or None
        return _get(step) if isinstance(step, Get) else None

    def _close(self) -> None:
        if self._response is not None:
            self._response.close()


def _get(step: Get) -> tuple[int, bytes]:
    try:
        with _open(step.url, None, step.seconds or _TIMEOUT_SECONDS) as response:
            return response.status, response.read()
    except (OSError, HTTPException):  # only llama-server has it
        return 404, b""


def _open(url: str, body: Json | None, timeout: float) -> Any:
    # Firewalls in front of some services refuse urllib's own User-Agent.
    headers = {"Content-Type": "application/json", "User-Agent": f"toolcall-parse/{version('toolcall-parse')}"}
    request = Request(url, json.dumps(body).encode() if body else None, headers)
    if os.environ.get("OPENAI_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {os.environ['OPENAI_API_KEY']}")
    try:
        return urlopen(request, timeout=timeout)
    except HTTPError as response:
        return response


def _message(error: object) -> str:
    return message_in(error)[:200] or "no message"


def _assembled(pieces: list[Reply]) -> tuple[Json, str | None]:
    """The message that the pieces add up to, and its finish reason."""
    reply = assembled(pieces, is_whole=True)
    message: Json = {"role": "assistant", "content": reply.text, **reply.extras}
    for call in reply.calls:
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function, **call.extras}
        )
    return message, reply.finish_reason
