"""`StreamParser`, and `extract`: the same engine, given all the text at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._events import Event
from .._formats import format_named
from .._formats.catalog import catalog_of
from .._grammars.base import Attempt
from .._results import Extraction, extraction_of
from .._text.buffer import Buffer, Reader
from .._text.patterns import Gate
from .._tools.toolset import Tools, toolset_of
from .ledger import Ledger
from .scanner import Scanner
from .sources import Message, joined, merge_extras, read_chunk, read_reply
from .structured import ServerCalls

# Chunks that are set aside cost far more memory than their text, so they are joined now and then.
_MAX_SET_ASIDE = 1024
_LENGTH = ("length", "max_tokens")


class _Feeder:
    """Drives a scanner over text that arrives in pieces, and wakes it only for those that matter."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.set_aside: list[str] = []
        self.gate: Gate = bool
        self.flow: Callable[[str], list[Event]] = _nothing
        """What to do with a chunk that fails the gate, besides setting it aside."""
        self._reader: Reader[None] = scanner.scan()

    def wake(self, text: str) -> None:
        scanner = self.scanner
        scanner.buffer.extend("".join(self.set_aside), text)
        self.set_aside.clear()
        self.gate = next(self._reader, None) or bool
        if previews := scanner.previews:
            previews.catch_up()
            self.flow = previews.flow or scanner.flow or _nothing

    def finish(self, text: str, hit_length: bool) -> None:
        buffer = self.scanner.buffer
        buffer.final, buffer.hit_length = True, hit_length
        self.wake(text)


def _nothing(text: str) -> list[Event]:
    return []


class StreamParser:
    """Parses a reply as it arrives. Every chunking gives the result of the whole text."""

    _field: _Feeder | None = None
    _server_calls: ServerCalls | None = None
    _extras: dict[str, Any] | None = None
    _finish_reason: str | None = None
    _result: Extraction | None = None

    def __init__(
        self,
        tools: Tools = None,
        *,
        in_reasoning: bool | None = None,
        formats: Iterable[str] | None = None,
        repair: bool = True,
    ) -> None:
        self._events: list[Event] = []
        self._begin(tools, in_reasoning, formats, repair, self._events)

    def _begin(
        self,
        tools: Tools,
        in_reasoning: bool | None,
        formats: Iterable[str] | None,
        repair: bool,
        events: list[Event] | None,
    ) -> None:
        toolset = toolset_of(tools)
        self._catalog = catalog_of(None if formats is None else format_names(formats), toolset is not None)
        self._ledger = Ledger(toolset, repair, events)
        self._content = _Feeder(Scanner(Buffer(), self._catalog, self._ledger, in_reasoning))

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
        if feeder.gate(piece) or not piece or len(feeder.set_aside) > _MAX_SET_ASIDE:
            return self._wake(feeder, piece)
        feeder.set_aside.append(piece)
        return feeder.flow(piece)

    def close(self, finish_reason: str | None = None) -> list[Event]:
        """End the reply. Without `finish_reason`, the one that a chunk gave is used."""
        if self._result is None:
            self._finish("", finish_reason or self._finish_reason)
        return self._take_events()

    def _wake(self, feeder: _Feeder, text: str) -> list[Event]:
        if self._result is not None:
            raise RuntimeError("the parser is closed; use a new one for each reply")
        if text:
            feeder.wake(text)
        return self._take_events()

    def _take_events(self) -> list[Event]:
        events = self._events[:]
        self._events.clear()
        return events

    def _feed_chunk(self, chunk: object) -> list[Event]:
        if chunk is None:  # what the SDK gives as a delta's content when there is none
            return []
        message = read_chunk(chunk)
        self._content.scanner.holds_verdicts = True  # the server's own calls come first, and may come late
        events = self._wake(self._reasoning_field(), message.reasoning) if message.reasoning else []
        events += self.feed(message.content)
        self._take_structure(message, is_whole=False)
        return events + self._take_events()

    def _reasoning_field(self) -> _Feeder:
        if self._field is None:
            self._field = _Feeder(Scanner(Buffer(), self._catalog, self._ledger, True))
            self._field.scanner.keep_to_reasoning()
            if not self._content.scanner.buffer.end:  # the server has already split the reasoning off
                self._content.scanner.in_reasoning = False
        return self._field

    def _take_structure(self, message: Message, *, is_whole: bool) -> None:
        self._finish_reason = message.finish_reason or self._finish_reason
        if message.extras:
            self._extras = self._extras or {}
            merge_extras(self._extras, message.extras)
        for call in message.calls:
            self._server_calls = self._server_calls or ServerCalls(self._ledger)
            self._server_calls.add(call, is_whole=is_whole)

    def _finish(self, text: str, finish_reason: str | None) -> Extraction:
        ledger, field = self._ledger, self._field
        if hit_length := finish_reason is not None and finish_reason.lower() in _LENGTH:
            finish_reason = "length"
        self._content.finish(text, hit_length)
        reply = self._content.scanner.reply
        reply.close(hit_length=hit_length)
        from_server = self._server_calls.attempts(hit_length, self._reread) if self._server_calls else None
        thought = None
        if field:
            field.finish("", hit_length)
            is_followed = bool(from_server or ledger.waiting or reply.content.is_started or reply.reasoning.is_started)
            field.scanner.reply.close(hit_length=hit_length or is_followed)
            thought = field.scanner.reply.reasoning.close(trim=field.scanner.reply.has_markup)
        content = reply.content.close(trim=reply.has_markup)
        reasoning = reply.reasoning.close(trim=reply.has_markup)
        ledger.settle(from_server)
        reasoning = thought + (reasoning or "") if thought else reasoning
        extras = self._extras and joined(self._extras)
        self._result = extraction_of(ledger.verdicts, content, reasoning, finish_reason, extras)
        return self._result

    def _reread(self, text: str) -> list[Attempt]:
        ledger = Ledger(self._ledger.toolset, True, None)
        _Feeder(Scanner(Buffer(), self._catalog, ledger, None)).finish(text, hit_length=False)
        return ledger.waiting


def format_names(formats: Iterable[str]) -> frozenset[str]:
    return frozenset(format_named(name).name for name in ([formats] if isinstance(formats, str) else formats))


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
    parser = StreamParser.__new__(StreamParser)
    parser._begin(tools, in_reasoning, formats, repair, None)
    if source is None or isinstance(source, str):
        return parser._finish(source or "", finish_reason)
    message = read_reply(source)
    parser._content.scanner.holds_verdicts = True
    if message.reasoning:
        parser._reasoning_field().scanner.buffer.extend("", message.reasoning)
    parser._take_structure(message, is_whole=True)
    return parser._finish(message.content, finish_reason or message.finish_reason)
