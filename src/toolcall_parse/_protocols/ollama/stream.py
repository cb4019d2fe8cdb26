"""Writes Ollama's stream: text as it may be shown, then a line with the calls, then the server's last line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._reply import Json
from ..base import Delivery, Parse, Request, Shown, Stream
from ..values import others_in, without
from .reply import PARSED, LineReader, done_reason_of, new_identity, usage_of, write_calls

_IDENTITY = ("model", "created_at")


class OllamaStream(Stream):
    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._lines = LineReader()
        self._identity = new_identity(request)
        self._last: Json = {"done": True, "done_reason": "stop"}

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        self._identity.update((key, event[key]) for key in _IDENTITY if key in event)
        shown = parse(0, self._lines.read(event))
        fields = others_in(event, (*_IDENTITY, "message", "done"))
        if event.get("done"):
            self.is_over = self.has_finished = True
            self.usage = usage_of(event)
            self._last = without(event, "message")
            fields = {}
        message = _message(shown, others_in(event.get("message") or {}, PARSED))
        if message or fields:
            yield {**self._line(message), **fields}

    def show(self, index: int, shown: Shown) -> Iterator[Json]:
        message = _message(shown, {})
        if message:
            yield self._line(message)

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        for delivery in deliveries.values():
            yield from self.show(0, Shown(text=delivery.unparsed))
            if delivery.calls:
                yield self._line({"tool_calls": write_calls(delivery)})
            if is_whole:
                yield {**self._line({}), **self._last, **(self.usage or {}), **done_reason_of(self._last, delivery)}

    def restart(self) -> None:
        self._lines = LineReader()
        super().restart()

    def keep_alive(self) -> Json | None:
        return self._line({})  # the SDK raises on a blank line

    def _line(self, message: Json) -> Json:
        return {**self._identity, "message": {"role": "assistant", "content": "", **message}, "done": False}


def _message(shown: Shown, message: Json) -> Json:
    if shown.reasoning:
        message["thinking"] = message.get("thinking", "") + shown.reasoning
    if shown.text:
        message["content"] = shown.text
    return message
