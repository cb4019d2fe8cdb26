"""A model behind an OpenAI-compatible server. It is asked as `wrap` would, and its first reply is judged as it came."""

from __future__ import annotations

import json
import os
from http.client import HTTPException
from importlib.metadata import version
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .._reply import Json, Reply
from .._turn.errors import message_in
from .._turn.loop import turn_for
from .._turn.memory import Memory
from .._turn.record import TurnRecord
from .._turn.remedies import Remedy
from .._turn.settings import Settings
from .._turn.steps import Get, Head, ReadAll, ReadMore, Send, Step, Steps
from .._turn.tries import Try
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
            record = self._ask(trial)
            first = next((each for each in record.tries if each.result), None)
            if first is None:
                raise CheckError(self._failure_in(record.tries[-1]))
            self._emulates |= Remedy.EMULATION in first.plan.remedies
            trial.begin()
            for piece in first.pieces:
                trial.feed(piece)
            trial.delivered = record.result
            trial.end(_message_of(first.reply), first.reply.finish_reason)

    def _failure_in(self, last: Try) -> str:
        if isinstance(last.exception, OSError | HTTPException):
            return f"cannot reach {self._url}: {getattr(last.exception, 'reason', last.exception)}"
        if last.exception:
            return f"{self._url} sent a stream that cannot be read: {last.exception}"
        if last.error is None:
            return f"{self._url} did not answer with a chat stream"
        when = "in mid-stream" if last.error.status == 200 else f"with status {last.error.status}"
        return f"{self._url} failed {when}: {message_in(last.error.body)[:200] or 'no message'}"

    def _ask(self, trial: Trial) -> TurnRecord:
        task, sampling = trial.task, self._sampling
        body = {"model": self._name, "messages": task.messages, "tools": task.tools, "stream": True}
        body |= {"max_tokens": task.max_tokens, "temperature": sampling.temperature}
        if sampling.seed is not None:  # some services refuse the field
            body["seed"] = sampling.seed + trial.sample
        url = f"{self._url}/chat/completions"
        records: list[TurnRecord] = []
        turn = turn_for(url, body, Settings(strict=False), self._memory, records.append)
        assert turn
        _Link(url, body).carry_out(turn.run(), until=records)
        return records[0]


class _Link:
    """Does a turn's I/O with the standard library, so that `check` needs no extra."""

    _response: Any = None

    def __init__(self, url: str, body: Json) -> None:
        self._url = url
        self._body = body

    def carry_out(self, steps: Steps[None], until: list[TurnRecord]) -> None:
        """Until the turn has left its record, which says all that its caller would get."""
        answer: object = None
        try:
            while not until:
                step = steps.throw(answer) if isinstance(answer, Exception) else steps.send(answer)
                try:
                    answer = self._perform(step)
                except (OSError, HTTPException) as error:
                    answer = error
        except Exception:
            if not until:
                raise
        finally:
            self._close()

    def _perform(self, step: Step) -> object:
        if isinstance(step, Send):
            self._close()
            self._response = _open(self._url, step.body or self._body, _TIMEOUT_SECONDS)
            return Head(self._response.status, self._response.headers.get("content-type", ""), self._response)
        if isinstance(step, ReadAll):
            return self._response.read()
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


def _message_of(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text, **reply.extras}
    for call in reply.calls:
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function, **call.extras}
        )
    return message
