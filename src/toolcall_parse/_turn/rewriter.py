"""A stream on its way to the caller: the protocol reads and writes its events, and a parser sees each reply."""

from __future__ import annotations

from collections.abc import Iterator

from .._api import StreamParser
from .._events import Event, ReasoningDelta, TextDelta
from .._protocols.base import Choice, Delivery, Piece, Protocol, Request, Shown
from .._reply import Json, Reply
from .._results import Extraction, ToolCallError
from .._tools.toolset import Toolset, index_of
from .assembly import assembled
from .delivery import deliver, is_answer
from .flowing import FlowingCalls
from .settings import Settings


class _Reading:
    """One reply in a stream."""

    has_shown_text = False
    _has_finished = False
    _has_own_reasoning = False

    def __init__(self, toolset: Toolset | None, settings: Settings, flowing: FlowingCalls | None) -> None:
        self.parser = StreamParser(toolset, **settings.parsing, previews="json" if flowing else "raw")
        self.flowing = flowing
        self.pieces: list[Reply] = []
        """Kept only for `on_reply`."""
        self._server_ids: dict[object, str] = {}

    def feed(self, piece: Reply) -> Shown:
        self._has_finished |= bool(piece.finish_reason)
        if piece.reasoning:  # it passes as it is, but may end in a call
            self._has_own_reasoning = True
            self.parser.feed(Reply(reasoning=piece.reasoning))
        events = self.parser.feed(piece._replace(reasoning="", calls=()))
        pieces = list(self.flowing.pieces(events)) if self.flowing else []
        for call in piece.calls:
            previews = self.parser.feed(Reply(calls=[call]))
            if call.id:
                self._server_ids[call.slot] = call.id
            if self.flowing:
                pieces += self.flowing.pieces(previews, self._server_ids.get(call.slot))
        return self._shown(events, pieces)

    def close(self, *, is_whole: bool, is_used_up: bool) -> Shown:
        # A stream that broke off is read as strictly as one that reached the token limit.
        is_cut = is_used_up or not (self._has_finished or is_whole)
        events = self.parser.close("length" if is_cut else None)
        pieces = []
        if self.flowing:
            pieces = list(self.flowing.continued(events))
            self.flowing.adopt_ids()
        shown = self._shown(events, pieces)
        return shown._replace(reasoning="") if self._has_own_reasoning else shown

    def _shown(self, events: list[Event], pieces: list[Piece]) -> Shown:
        reasoning = "".join(event.text for event in events if isinstance(event, ReasoningDelta))
        text = "".join(event.text for event in events if isinstance(event, TextDelta))
        self.has_shown_text |= bool(text)
        return Shown(reasoning, text, pieces)


class Rewriter:
    """Call `feed` for each event, then `close`, then `finish`. In between, `results` may be replaced."""

    is_whole = False
    """The server ended the stream properly."""

    def __init__(
        self, protocol: Protocol, request: Request | None, toolset: Toolset | None, settings: Settings
    ) -> None:
        self.stream = protocol.stream(request)
        self.results: dict[int, Extraction] = {}
        self._request = request
        self._toolset = toolset
        self._settings = settings
        self._choice = request.choice if request else Choice()
        self._flows = settings.stream_arguments and protocol.has_text_arguments
        self._readings: dict[int, _Reading] = {}

    @property
    def has_broken_off(self) -> bool:
        return not (self.is_whole or self.stream.has_finished)

    def feed(self, event: Json) -> list[Json]:
        events = list(self.stream.feed(event, self._parse))
        self.is_whole = self.stream.is_over
        return events

    def start_again(self, text: str) -> list[Json]:
        """Read the reply anew from `text`, which is all of it. Prose that was passed on is not repeated."""
        has_shown_text = any(reading.has_shown_text for reading in self._readings.values())
        self._readings = {}
        self.is_whole = True
        shown = self._parse(0, Reply(text, finish_reason="stop"))
        return list(self.stream.show(0, Shown(pieces=shown.pieces) if has_shown_text else shown))

    def close(self) -> Iterator[Json]:
        """Pass on the text that was held back, and fill `results`."""
        usage = self.stream.usage
        is_used_up = bool(usage and self._request and self._request.is_used_up_by(usage))
        for index, reading in self._readings.items():
            yield from self.stream.show(index, reading.close(is_whole=self.is_whole, is_used_up=is_used_up))
            self.results[index] = reading.parser.result
            if self._settings.on_reply and self._request:
                self._settings.on_reply(self._request, assembled(reading.pieces, is_whole=self.is_whole))

    def finish(self) -> Iterator[Json]:
        deliveries = {index: self._delivery(index, result) for index, result in self.results.items()}
        for index, reading in self._readings.items():
            if reading.flowing:
                yield from self.stream.show(index, Shown(pieces=reading.flowing.last_braces(deliveries[index])))
        yield from self.stream.finish(deliveries, is_whole=self.is_whole)

    def _delivery(self, index: int, result: Extraction) -> Delivery:
        delivery = deliver(result, strict=self._settings.strict, only_valid=self._flows)
        if self._settings.strict and self.has_broken_off and not (delivery.calls or is_answer(result)):
            raise ToolCallError(result)
        shown = self._readings[index].parser.result.content
        if result.content == shown:
            return delivery
        return delivery._replace(unparsed=f"\n\n{delivery.content}" if shown else delivery.content)  # a retry's answer

    def _parse(self, index: int, piece: Reply) -> Shown:
        if self._settings.on_piece:
            self._settings.on_piece(piece)
        if index not in self._readings:
            flowing = FlowingCalls(index_of(self._toolset), self._choice) if self._flows else None
            self._readings[index] = _Reading(self._toolset, self._settings, flowing)
        if self._settings.on_reply:
            self._readings[index].pieces.append(piece)
        return self._readings[index].feed(piece)
