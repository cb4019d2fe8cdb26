"""How `check` asks a model and reads its reply."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from .._api import StreamParser, extract
from .._events import CallReady, Event
from .._reply import Json, Reply
from .._results import Extraction
from .._turn.loop import Incoming, OnTurn, turn_for
from .._turn.memory import Memory
from .._turn.settings import Settings
from .._turn.steps import Answer, Head, Probe, Read, Send, Step
from .tasks import Task

# What `wrap` does, over whole responses in memory, so that `check` needs no SDK and can wrap a local model.


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


Post = Callable[[Json], Response]
"""Sends a request for a chat completion."""


class Wrapper:
    def __init__(self, url: str, get: Callable[[Probe], Response]) -> None:
        self._url = url
        self._get = get
        self._memory = Memory()

    def post(self, body: Json, post: Post, on_turn: OnTurn | None = None) -> Response:
        """Returns, or raises, what a wrapped client would get if `post` were its server."""
        turn = turn_for(Incoming(self._url, body), Settings(), self._memory, on_turn)
        assert turn
        link = _Driver(body, post, self._get)
        steps = turn.run()
        answer: object = None
        while True:
            try:
                step = steps.throw(answer) if isinstance(answer, Exception) else steps.send(answer)
            except StopIteration:
                return link.delivered
            try:
                answer = link.perform(step)
            except Exception as error:
                answer = error


class _Driver:
    delivered: Response
    _unread = b""

    def __init__(self, body: Json, post: Post, get: Callable[[Probe], Response]) -> None:
        self._body = body
        self._post = post
        self._get = get

    def perform(self, step: Step) -> object:
        match step:
            case Probe():
                response = self._get(step)
                return response.status, response.body
            case Send():
                response = self._post(step.body or self._body)
                self._unread = response.body
                return Head(response.status, response.content_type, response)
            case Read.ALL:
                return self._unread
            case Read.MORE:
                data, self._unread = self._unread, b""
                return data or None
            case Answer():
                body = step.head.response.body if step.body is None else step.body
                self.delivered = Response(step.head.status, body, step.content_type)
            case bytes():
                self.delivered = self.delivered._replace(body=self.delivered.body + step)
        return None


# One reply to one task: parsed as it streams, then again as a whole.


class CheckError(Exception):
    """The model cannot be run. The message is one line for the user."""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    seed: int | None


class Trial:
    result: Extraction | None = None
    """`None` if the parser raised."""
    delivered: Extraction | None = None
    """What stood at the end of the turn, after any retries. A local model is asked only once."""
    fault = ""
    """The invariant that did not hold."""
    is_over = False

    def __init__(self, task: Task, sample: int, on_end: Callable[[], None]) -> None:
        self.task, self.sample, self._on_end = task, sample, on_end
        self.choice: Json = {}

    def read(
        self, pieces: Sequence[str | Reply], message: Json, finish_reason: str | None, in_reasoning: bool | None = None
    ) -> None:
        """`message` is what the pieces add up to."""
        self.is_over, self.choice = True, {"index": 0, "message": message, "finish_reason": finish_reason}
        parser = StreamParser(self.task.tools, in_reasoning=in_reasoning)
        try:
            events = [event for piece in pieces for event in parser.feed(piece)] + parser.close(finish_reason)
            self.result = extract({"choices": [self.choice]}, self.task.tools, in_reasoning=in_reasoning)
        except Exception as error:  # that nothing raises is one of the things being checked
            self.fault = f"the parser raised {error!r}"
        else:
            self.fault = self._broken_invariant(self.result, parser.result, events)
        self._on_end()

    def _broken_invariant(self, whole: Extraction, streamed: Extraction, events: list[Event]) -> str:
        ready = [event.call for event in events if isinstance(event, CallReady)]
        if _summary(streamed) != _summary(whole) or ready != streamed.tool_calls:
            return "the stream differs from the whole reply"
        if not all(is_valid(call.function.name, call.args, self.task.tools) for call in whole.tool_calls):
            return "a returned call is not valid"
        return ""


class Model(Protocol):
    wrapper: Wrapper

    @property
    def description(self) -> str: ...

    def run(self, trials: list[Trial]) -> None: ...

    def fields_for(self, sample: int) -> Json:
        """Those of a request that name the model and say how to sample."""

    def post(self, body: Json) -> Response: ...


def is_valid(name: str, arguments: Json, tools: list[Json]) -> bool:
    from jsonschema import Draft202012Validator  # the stock one, as a second opinion

    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    return Draft202012Validator(schemas.get(name, False)).is_valid(arguments)


def _summary(result: Extraction) -> object:
    calls = [(call.function, call.format, call.repairs) for call in result.tool_calls]
    rejected = [(rejection.reason, rejection.raw) for rejection in result.rejected]
    return calls, rejected, result.content, result.reasoning, result.finish_reason
