"""What `wrap` does, over whole responses in memory, so that `check` needs no SDK and can wrap a local model."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._reply import Json
from .._turn.loop import OnTurn, turn_for
from .._turn.memory import Memory
from .._turn.settings import Settings
from .._turn.steps import Answer, Get, Head, ReadAll, ReadMore, Send, Step


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


Post = Callable[[Json], Response]
"""Sends a request for a chat completion."""


class Wrapper:
    def __init__(self, url: str, get: Callable[[Get], Response]) -> None:
        self._url = url
        self._get = get
        self._memory = Memory()

    def post(self, body: Json, post: Post, on_turn: OnTurn | None = None) -> Response:
        """Returns, or raises, what a wrapped client would get if `post` were its server."""
        turn = turn_for(self._url, body, Settings(), self._memory, on_turn)
        assert turn
        link = _Link(body, post, self._get)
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


class _Link:
    delivered: Response
    _unread = b""

    def __init__(self, body: Json, post: Post, get: Callable[[Get], Response]) -> None:
        self._body = body
        self._post = post
        self._get = get

    def perform(self, step: Step) -> object:
        match step:
            case Get():
                response = self._get(step)
                return response.status, response.body
            case Send():
                response = self._post(step.body or self._body)
                self._unread = response.body
                return Head(response.status, response.content_type, response)
            case ReadAll():
                return self._unread
            case ReadMore():
                data, self._unread = self._unread, b""
                return data or None
            case Answer():
                body = step.head.response.body if step.body is None else step.body
                self.delivered = Response(step.head.status, body, step.content_type)
            case bytes():
                self.delivered = self.delivered._replace(body=self.delivered.body + step)
        return None
