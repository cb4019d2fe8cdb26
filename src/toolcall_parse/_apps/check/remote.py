"""A model behind an OpenAI-compatible server. It is asked as `wrap` would, and its first reply is judged as it came."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Set
from http.client import HTTPException
from importlib.metadata import version
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from ..._agent import Probe
from ..._agent.faults import message_in
from ..._agent.probes import SAMPLE, SAMPLE_TOOL
from ..._agent.record import TurnRecord
from ..._agent.remedies import PLAINEST, Remedy
from ..._agent.tries import Try
from ..._core.reply import Json, Reply
from . import CheckError, Response, Sampling, Trial, Wrapper

_TIMEOUT_SECONDS = 600


class RemoteModel:
    _emulates = False

    def __init__(self, base_url: str, name: str, sampling: Sampling) -> None:
        self._url = base_url
        self._name = name
        self._sampling = sampling
        self.wrapper = Wrapper(f"{base_url}/chat/completions", _get)

    @property
    def description(self) -> str:
        return f"{self._name} at {self._url}, with {'the emulation prompt' if self._emulates else 'its own tools'}"

    def diagnose(self) -> Iterator[str]:
        return diagnosis(self._ask_afresh)

    def run(self, trials: list[Trial]) -> None:
        for trial in trials:
            record = self._ask(trial)
            first = next((each for each in record.tries if each.result), None)
            if first is None:
                raise CheckError(self._failure_in(record.tries[-1]))
            self._emulates |= Remedy.EMULATION in first.plan.remedies
            trial.delivered = record.result
            trial.read(first.pieces, _message_of(first.reply), first.reply.finish_reason)

    def fields_for(self, sample: int) -> Json:
        fields = {"model": self._name, "temperature": self._sampling.temperature}
        seed = self._sampling.seed  # some services refuse the field
        return fields if seed is None else {**fields, "seed": seed + sample}

    def post(self, body: Json) -> Response:
        try:
            return _open(f"{self._url}/chat/completions", body, _TIMEOUT_SECONDS)
        except (OSError, HTTPException) as error:
            raise CheckError(f"cannot reach {self._url}: {getattr(error, 'reason', error)}") from None

    def _failure_in(self, last: Try) -> str:
        if isinstance(last.exception, CheckError):
            return str(last.exception)
        if last.exception:
            return f"{self._url} sent a stream that cannot be read: {last.exception}"
        if last.error is None:
            return f"{self._url} did not answer with a chat stream"
        when = "in mid-stream" if last.error.status == 200 else f"with status {last.error.status}"
        return f"{self._url} failed {when}: {message_in(last.error.body)[:200] or 'no message'}"

    def _ask(self, trial: Trial) -> TurnRecord:
        task = trial.task
        body = {"messages": task.messages, "tools": task.tools, "stream": True, "max_tokens": task.max_tokens}
        return self._record_of(self.wrapper, self.fields_for(trial.sample) | body)

    def _ask_afresh(self, body: Json) -> TurnRecord:
        record = self._record_of(Wrapper(f"{self._url}/chat/completions", _get), {"model": self._name, **body})
        if isinstance(record.tries[0].exception, CheckError):
            raise record.tries[0].exception
        return record

    def _record_of(self, wrapper: Wrapper, body: Json) -> TurnRecord:
        records: list[TurnRecord] = []
        try:
            wrapper.post(body, self.post, records.append)
        except Exception:
            if not records:  # a turn's record says all that its caller would get
                raise
        return records[0]


def _get(step: Probe) -> Response:
    return _open(step.url, step.body, step.seconds or _TIMEOUT_SECONDS)


def _open(url: str, body: Json | None, timeout: float) -> Response:
    # Firewalls in front of some services refuse urllib's own User-Agent.
    headers = {"Content-Type": "application/json", "User-Agent": f"toolcall-parse/{version('toolcall-parse')}"}
    request = Request(url, json.dumps(body).encode() if body else None, headers)
    if os.environ.get("OPENAI_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {os.environ['OPENAI_API_KEY']}")
    try:
        response = urlopen(request, timeout=timeout)
    except HTTPError as error:
        response = error
    with response:
        return Response(response.status, response.read(), response.headers.get("content-type", ""))


def _message_of(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text, **reply.extras}
    for call in reply.calls:
        function = {"name": call.name, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function, **call.extras}
        )
    return message


# What a server refuses or drops, and what `wrap` does about it. Each sample asks for a single token.

_MAX_MESSAGE = 120
_SYSTEM, _ASK, _TWO_CALLS, _FIRST_RESULT, _SECOND_RESULT, _LATE_SYSTEM, _, _CALL, _RESULT = SAMPLE
_NESTED = {
    "type": "object",
    "properties": {"to": {"$ref": "#/$defs/Name"}, "cc": {"type": ["string", "null"], "default": None}},
    "$defs": {"Name": {"type": "string"}},
}
_SAMPLES: dict[str, Json] = {
    "tools": {"messages": [_SYSTEM, _ASK]},
    "a schema with a reference and a null": {
        "tools": [{"type": "function", "function": {**SAMPLE_TOOL["function"], "parameters": _NESTED}}]
    },
    "a named tool_choice": {"tool_choice": {"type": "function", "function": {"name": SAMPLE_TOOL["function"]["name"]}}},
    "a call and its result": {"messages": [_ASK, _CALL, _RESULT]},
    "two calls at once": {"messages": [_ASK, _TWO_CALLS, _FIRST_RESULT, _SECOND_RESULT]},
    "a late system message": {"messages": [_SYSTEM, _ASK, _CALL, _RESULT, _LATE_SYSTEM]},
}


def diagnosis(ask: Callable[[Json], TurnRecord]) -> Iterator[str]:
    """A line for each sample. `ask` must remember nothing of an earlier one."""
    for name, fields in _SAMPLES.items():
        record = ask({"messages": [_ASK], "tools": [SAMPLE_TOOL], "max_tokens": 1, **fields})
        yield f"{name}: {_finding(record.tries[0], record.tries[-1])}"


def _finding(first: Try, last: Try) -> str:
    if first.was_taken:
        remedies = first.plan.remedies
        return f"the model might not see all of it, so wrap {_in_words(remedies)}" if remedies else "taken"
    message = message_in(first.error.body) if first.error else str(first.exception)
    refusal = f'refused with "{" ".join(message.split())[:_MAX_MESSAGE]}"'
    if last.was_taken:
        return f"{refusal}, so wrap {_in_words(last.plan.remedies)}"
    return f"{refusal}, and wrap cannot mend that"


def _in_words(remedies: Set[Remedy]) -> str:
    if remedies & {Remedy.EMULATION, Remedy.EMULATION_ONCE}:
        return Remedy.EMULATION.value
    if remedies >= PLAINEST:
        return "sends the request in its plainest form"
    return ", and ".join(remedy.value for remedy in Remedy if remedy in remedies)
