"""`extract` and `StreamParser`: one engine, given the reply at once or in pieces."""

from __future__ import annotations

from collections.abc import Iterable

from .._events import Event
from .._results import Extraction
from .._tools.toolset import Tools
from .engine import Engine
from .feeder import CLOSED, MAX_SET_ASIDE
from .sources import read_chunk, read_reply


def extract(
    source: object,
    tools: Tools = None,
    *,
    finish_reason: str | None = None,
    in_reasoning: bool | None = None,
    formats: Iterable[str] | None = None,
    repair: bool = True,
) -> Extraction:
    """Find, repair and validate the tool calls in one reply.

    Args:
        source: Text, `None`, an assistant message or a chat completion, as a dict or an SDK object.
        tools: What was offered. `None` leaves names and arguments unchecked; with `[]` nothing is a call.
        finish_reason: Why generation ended, if `source` does not say.
        in_reasoning: Whether the prompt already opened the reasoning block; `None` is "not known".
        formats: The names of the only formats to look for.
        repair: `False` rejects whatever would need a repair or a coercion.
    """
    engine = Engine(tools, in_reasoning, formats, repair, streams=False)
    if source is None or isinstance(source, str):
        return engine.finish(source or "", finish_reason)
    message = read_reply(source)
    if message.reasoning:
        engine.take_reasoning(message.reasoning)
    engine.expect_server_calls()
    engine.take_structure(message, is_whole=True)
    return engine.finish(message.content, finish_reason)


class StreamParser:
    """Parses one reply as it arrives. Every chunking gives the whole text's result. The options are `extract`'s."""

    _result: Extraction | None = None

    def __init__(
        self,
        tools: Tools = None,
        *,
        in_reasoning: bool | None = None,
        formats: Iterable[str] | None = None,
        repair: bool = True,
    ) -> None:
        self._engine = Engine(tools, in_reasoning, formats, repair, streams=True)
        self._content = self._engine.content

    @property
    def result(self) -> Extraction:
        """The whole reply, once `close` has been called."""
        if self._result is None:
            raise RuntimeError("the result is known only after close()")
        return self._result

    def feed(self, piece: object) -> list[Event]:
        """Take the next piece of text, or the next chat chunk."""
        if not isinstance(piece, str):
            return self._feed_chunk(piece)
        feeder = self._content
        if feeder.gate(piece) or len(feeder.set_aside) > MAX_SET_ASIDE:
            return feeder.wake(piece)
        if not piece:
            return []
        feeder.set_aside.append(piece)
        return feeder.flow(piece)

    def close(self, finish_reason: str | None = None) -> list[Event]:
        """End the reply. Without `finish_reason`, the one that a chunk gave is used."""
        self._result = self._result or self._engine.finish("", finish_reason)
        return self._content.take_events()

    def _feed_chunk(self, chunk: object) -> list[Event]:
        if self._result is not None:
            raise RuntimeError(CLOSED)
        if chunk is None:  # what the SDK gives as a delta's content when there is none
            return []
        message = read_chunk(chunk)
        self._engine.expect_server_calls()
        events = self._engine.take_reasoning(message.reasoning) if message.reasoning else []
        events += self.feed(message.content)
        self._engine.take_structure(message, is_whole=False)
        return events + self._content.take_events()
