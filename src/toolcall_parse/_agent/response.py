"""The caller's side of a turn: one response, however many tries it took.

A stream begins with the first try that streams. Its opening events say nothing, so a later try can still take its
place. While anything is held back, the caller must hear that we are there.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._core import exact_json
from .._core.reply import Json
from .._results import Extraction, origin_of
from .._wire.base import MissingTurns
from .._wire.framing import COMMENT
from . import Answer, Head, Steps
from .faults import ServerError, message_in
from .plans import TurnSetup
from .reading import ReplyReader, deliver
from .rewriter import Rewriter
from .tries import Try

QUIET_SECONDS = 0.5
_BAD_GATEWAY = 502


class Ending(NamedTuple):
    results: Mapping[int, Extraction]
    """By the index of their choice."""
    usage: Json | None
    record: Json | None


class CallersResponse:
    has_begun = False
    rewriter: Rewriter | None = None
    """That of the caller's stream, once it has begun."""

    def __init__(self, task: TurnSetup, missing_turns: MissingTurns) -> None:
        self._task = task
        self._missing_turns = missing_turns
        self._framing = task.protocol.framing
        self._last_sent = time.monotonic()

    # While tries run

    def stream(self, head: Head, reader: ReplyReader) -> Steps[Rewriter]:
        """Begin the caller's stream, or go on with it for a try that replaces the one before."""
        task = self._task
        if self.rewriter:
            self.rewriter.restart(reader)
        else:
            self.rewriter = Rewriter(task.protocol, task.request, reader, task.settings)
            yield from self._begin(head, self._framing.content_type)
        return self.rewriter

    def begin_whole(self, head: Head) -> Steps[None]:
        """Its status must be known. JSON may begin with spaces."""
        if not self.has_begun:
            yield from self._begin(head, "application/json")

    def send(self, events: Iterable[Json], end: bytes = b"") -> Iterator[bytes]:
        if data := self.due(b"".join(map(self._framing.encode, events)) + end):
            yield data

    def due(self, data: bytes) -> bytes:
        """What to send now: the data, or with none a sign of life, if the caller has heard nothing for a while."""
        now = time.monotonic()
        if data:
            self._last_sent = now
        elif self.has_begun and now - self._last_sent > QUIET_SECONDS:
            return self.beat()
        return data

    def beat(self) -> bytes:
        self._last_sent = time.monotonic()
        if self.rewriter is None:
            return b" "
        event = self.rewriter.stream.keep_alive()
        return self._framing.encode(event) if event else COMMENT

    def _begin(self, head: Head, content_type: str) -> Steps[None]:
        self.has_begun = True
        self._last_sent = time.monotonic()
        yield Answer(_as_success(head), b"", content_type, continues=True)

    # The end

    def finish(self, base: Try, ending: Ending) -> Steps[None]:
        """`base` is the try whose response the results are written into."""
        assert base.head
        if self.rewriter is None and base.error and self._task.request.is_streamed:
            yield from self.stream(base.head, ReplyReader(None, {}))
        if self.rewriter:
            yield from self._finish_stream(self.rewriter, base, ending)
        else:
            yield from self._finish_whole(base, ending)

    def fail(self, head: Head, error: ServerError, *, is_final: bool) -> Steps[None]:
        """Pass on the server's own error."""
        if self.rewriter is None:
            is_disguised = error.fault and head.status < 400  # an SDK would take it for a reply
            yield Answer(head._replace(status=_BAD_GATEWAY) if is_disguised else head, None, is_final=is_final)
        elif isinstance(error.body, dict) and error.body.get("error"):
            yield from self.send([error.body])
        else:
            yield from self.send(
                [self._task.protocol.error_event(_BAD_GATEWAY, "upstream_error", message_in(error.body))]
            )

    def note_delivered(self, base: Try, response: Json) -> None:
        """A server that stores its responses has `base`'s, and not the caller's."""
        stored = origin_of(base.result).items if base.result and not base.error else ()
        self._task.request.note_missing_turns(stored, response, self._missing_turns)

    def _finish_stream(self, rewriter: Rewriter, base: Try, ending: Ending) -> Steps[None]:
        rewriter.stream.usage = ending.usage
        rewriter.is_whole |= not rewriter.results  # its own try failed, and another has taken over
        events = rewriter.finish(ending.results, ending.record)
        self.note_delivered(base, rewriter.stream.whole or {})
        yield from self.send(events, self._framing.end)

    def _finish_whole(self, base: Try, ending: Ending) -> Steps[None]:
        assert base.head
        assert base.whole
        task = self._task
        deliveries = [deliver(result, only_valid=task.settings.strict) for result in ending.results.values()]
        patched = task.protocol.patch(base.whole, deliveries)
        if ending.usage:
            patched = task.protocol.with_usage(patched, ending.usage)
        if ending.record:
            patched = task.protocol.with_record(patched, ending.record)
        self.note_delivered(base, patched)
        if self.has_begun:
            yield exact_json.dumps(patched).encode()
        elif base.is_as_sent and patched == base.whole:
            yield Answer(base.head, None)
        else:
            yield Answer(_as_success(base.head), exact_json.dumps(patched).encode())


def _as_success(head: Head) -> Head:
    return head if head.is_success else head._replace(status=200)
