"""A stream on its way to the caller: the protocol reads and writes its events, and a parser sees each reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from .._api import StreamParser
from .._events import Event, ReasoningDelta, TextDelta
from .._protocols.base import Delivery, Piece, Protocol, Request, Shown
from .._reply import Json, Reply
from .._results import Extraction, ToolCallError
from .._tools.toolset import index_of
from .assembly import assembled
from .delivery import deliver, is_answer
from .flowing import FlowingCalls
from .reader import Reader
from .settings import Settings

_MAY_BEGIN_ARGUMENTS = re.compile(r"(?i)[\s\ufeff]*(?:`+\Z|`{3,}(?:j|js|jso)\Z|(?:`{3,}(?:json)?\s*)?(?:\{|\Z))")


class Reading:
    """One reply in a stream."""

    result: Extraction | None = None
    has_finished = False
    _has_own_reasoning = False
    _has_shown_reasoning = False

    def __init__(self, reader: Reader, *, flows: bool) -> None:
        self.pieces: list[Reply] = []
        self.flowing = FlowingCalls(index_of(reader.toolset), reader.choice) if flows else None
        self._reader = reader
        self._is_verbatim = reader.choice.mode == "none"
        self._parser = StreamParser(reader.toolset, **reader.parsing, previews="json" if flows else "raw")
        self._server_ids: dict[object, str] = {}
        self._texts: list[str] = []
        self._held: list[str] | None = [] if reader.forced_tool else None
        """The text so far, as long as it may be the forced tool's bare arguments."""

    @property
    def text(self) -> str:
        """The content that the caller has."""
        return self.result.content or "" if self.result else "".join(self._texts)

    @property
    def has_reasoning(self) -> bool:
        """Whether the caller has some."""
        return self._has_own_reasoning or self._has_shown_reasoning

    def feed(self, piece: Reply) -> Shown:
        self.has_finished |= bool(piece.finish_reason)
        self._has_own_reasoning |= bool(piece.reasoning)
        self.pieces.append(piece)
        if self._is_verbatim:
            return self._shown([TextDelta(piece.text)], [])
        if piece.reasoning:  # it passes as it is, but may end in a call
            self._parser.feed(Reply(reasoning=piece.reasoning))
        events = self._parser.feed(piece._replace(reasoning="", calls=()))
        pieces = list(self.flowing.pieces(events)) if self.flowing else []
        for call in piece.calls:
            previews = self._parser.feed(Reply(calls=[call]))
            if call.id:
                self._server_ids[call.slot] = call.id
            if self.flowing:
                pieces += self.flowing.pieces(previews, self._server_ids.get(call.slot))
        return self._shown(events, pieces)

    def close(self, *, is_cut: bool) -> Shown:
        if self._is_verbatim:
            self.result = self._reader.read(assembled(self.pieces, is_whole=not is_cut))
            return Shown()
        events = self._parser.close("length" if is_cut else None)
        pieces = []
        if self.flowing:
            pieces = list(self.flowing.continued(events))
            self.flowing.adopt_ids()
        shown = self._shown(events, pieces)
        self.result = self._reader.held_to_choice(self._parser.result)
        if self._held and self.result.content:
            shown = shown._replace(text="".join(self._held))
        return shown._replace(reasoning="") if self._has_own_reasoning else shown

    def _shown(self, events: list[Event], pieces: list[Piece]) -> Shown:
        reasoning = "".join(event.text for event in events if isinstance(event, ReasoningDelta))
        text = self._released("".join(event.text for event in events if isinstance(event, TextDelta)))
        self._has_shown_reasoning |= bool(reasoning)
        if text:
            self._texts.append(text)
        return Shown(reasoning, text, pieces)

    def _released(self, text: str) -> str:
        if self._held is None or not text:
            return text
        self._held.append(text)
        if _MAY_BEGIN_ARGUMENTS.match("".join(self._held[:20])):
            return ""
        text = "".join(self._held)
        self._held = None
        return text


class Rewriter:
    """Call `feed` for each of the server's events, then `close`, then `finish` with the results that stand."""

    is_whole = False
    """The server ended the stream properly."""

    def __init__(self, protocol: Protocol, request: Request | None, reader: Reader, settings: Settings) -> None:
        self.stream = protocol.stream(request)
        self.readings: dict[int, Reading] = {}
        self._request = request
        self._reader = reader
        self._settings = settings
        self._flows = settings.stream_arguments and protocol.has_text_arguments

    @property
    def has_broken_off(self) -> bool:
        return not (self.is_whole or self.stream.has_finished)

    @property
    def has_shown(self) -> bool:
        """Whether the caller has anything that cannot be taken back."""
        return self.stream.has_passed_items or any(each.text or each.has_reasoning for each in self.readings.values())

    @property
    def results(self) -> dict[int, Extraction]:
        return {index: reading.result for index, reading in self.readings.items() if reading.result}

    def feed(self, event: Json) -> list[Json]:
        events = list(self.stream.feed(event, self._parse))
        self.is_whole = self.stream.is_over
        return events

    def restart(self, reader: Reader) -> None:
        """Another try's stream takes the place of this one, of which the caller has only the opening events."""
        self._reader = reader
        self.readings = {}
        self.is_whole = False
        self.stream.restart()

    def close(self) -> Iterator[Json]:
        """Pass on the text that was held back, and fill `results`."""
        usage = self.stream.usage
        is_used_up = bool(usage and self._request and self._request.is_used_up_by(usage))
        for index, reading in self.readings.items():
            # A stream that broke off is read as strictly as one that reached the token limit.
            is_cut = is_used_up or not (reading.has_finished or self.is_whole)
            yield from self.stream.show(index, reading.close(is_cut=is_cut))

    def finish(self, results: Mapping[int, Extraction]) -> Iterator[Json]:
        """They may come from a later try, or from an error."""
        deliveries = {index: self._delivery(index, result) for index, result in results.items()}
        for index, delivery in deliveries.items():
            reading = self.readings.get(index)
            has_reasoning = reading and reading.has_reasoning
            braces = reading.flowing.last_braces(delivery) if reading and reading.flowing else []
            yield from self.stream.show(index, Shown("" if has_reasoning else delivery.reasoning, pieces=braces))
        yield from self.stream.finish(deliveries, is_whole=self.is_whole)

    def _delivery(self, index: int, result: Extraction) -> Delivery:
        delivery = deliver(result, strict=self._settings.strict, only_valid=self._flows)
        if self._settings.strict and self.has_broken_off and not (delivery.calls or is_answer(result)):
            raise ToolCallError(result)
        shown = self.readings[index].text if index in self.readings else ""
        if delivery.text == shown or (delivery.calls and shown.strip()):
            return delivery
        return delivery._replace(unparsed=_beyond(shown, delivery.content))

    def _parse(self, index: int, piece: Reply) -> Shown:
        if index not in self.readings:
            self.readings[index] = Reading(self._reader, flows=self._flows)
        return self.readings[index].feed(piece)


def _beyond(shown: str, answer: str) -> str:
    """What a later try's answer adds to the text that was shown. A model often begins it with the same words."""
    if answer.startswith(shown):
        return answer[len(shown) :]
    return "" if shown.startswith(answer) else f"\n\n{answer}"
