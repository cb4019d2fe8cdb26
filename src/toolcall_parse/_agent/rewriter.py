"""A stream on its way to the caller: the protocol reads and writes its events, and a parser sees each reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from json.decoder import scanstring  # type: ignore[attr-defined]
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, NamedTuple

from .._api import StreamParser
from .._core import exact_json
from .._core.reply import Json, Reply, loads, new_id
from .._core.results import ArgumentsDelta, CallReady, CallStarted, Event, ReasoningDelta, TextDelta, ToolCall
from .._core.schemas import ToolIndex
from .._results import Extraction, ToolCallError
from .._wire.base import CallPiece, Delivery, Delta, Parse, Path, Protocol, Request, ToolChoice
from .._wire.framing import Framing
from .plans import Settings
from .reading import ReplyReader, assembled, beyond, deliver, is_answer

# Most of a stream is runs of events that differ only in their text. Those need not be taken apart one by one. The
# protocol's stream sees a run's first event. Each later one goes out as that one did, or as the server's own bytes.
# When the run ends, the stream is told of them all as one event.

_CHANGING_ALWAYS = frozenset(("created_at", "sequence_number", "obfuscation"))
_CHANGING = ("created", *_CHANGING_ALWAYS)
"""The fields that say nothing of the reply, and differ from one event to the next."""
_PLACEHOLDER = "\0"
_PLACEHOLDER_JSON = encode_basestring_ascii(_PLACEHOLDER)


class Mould(NamedTuple):
    """What stands around the text of a run's events, as they come and as they go out. It spares decoding them."""

    before: str
    """With the text's opening quote."""
    after: str
    sent_before: str
    sent_after: str

    def text_in(self, data: str) -> str | None:
        if not data.startswith(self.before):
            return None
        text: str
        text, end = scanstring(data, len(self.before))
        return text if data[end:] == self.after else None

    def around(self, text: str) -> bytes:
        return f"{self.sent_before}{encode_basestring_ascii(text)}{self.sent_after}".encode()


class Run:
    _sent: Json | None = None
    """What went out for the first event, if that showed text."""
    _sent_path: Path = ()
    _shows_reasoning = False
    _is_as_sent = False

    def __init__(self, first: Json, path: Path, *, is_reasoning: bool) -> None:
        self.is_reasoning = is_reasoning
        """It is the server's own, which passes as it is."""
        self.texts: list[str] = []
        self._shown: list[str] = []
        self._path = path
        self._first_text = _value_at(first, path)
        self._like = _with_value(first, path, self._first_text)
        self._holder = _value_at(self._like, path[:-1])
        self._changing = [key for key in _CHANGING if key in first]

    def follow(self, sent: Json, shown: Delta, paths: Sequence[Path]) -> bool:
        """Take `sent` as the model for what goes out, if it has just one text."""
        text = self._first_text if self.is_reasoning else shown.text or shown.reasoning
        path = _path_to(text, sent, paths)
        if path is None or shown.pieces or (shown.text and shown.reasoning):
            return False
        self._sent, self._sent_path = sent, path
        self._shows_reasoning = bool(shown.reasoning)
        self._is_as_sent = _with_value(sent, path, self._first_text) == self._like
        return True

    def text_in(self, event: Json) -> str | None:
        """`None` if the event is not one of the run."""
        text = _value_at(event, self._path)
        like = self._like
        self._holder[self._path[-1]] = text
        for key in self._changing:
            like[key] = event.get(key)
        # With the same text, a field that depends on it, such as `token_ids`, would be the same too.
        return text if event == like and type(text) is str and text != self._first_text else None

    def take(self, text: str, shown: Delta) -> str | None:
        """What goes out for one more text. `None` if that is of another kind than for the first, which ends the run."""
        reasoning, content, pieces = shown
        own, other = (reasoning, content) if self._shows_reasoning else (content, reasoning)
        if other or pieces or (own and self._sent is None):
            return None
        self.texts.append(text)
        self._shown.append(own)
        return own

    def event_for(self, event: Json, text: str, shown: str) -> Json:
        if shown == text and self._is_as_sent:
            return event
        assert self._sent
        rewritten = _with_value(self._sent, self._sent_path, shown)
        rewritten.update((key, event.get(key)) for key in self._changing if key in rewritten)
        return rewritten

    def mould_of(self, data: str, framing: Framing) -> Mould | None:
        """From the JSON of one of its events. With a field that changes each time, no other would fit."""
        if self._sent is None or not _CHANGING_ALWAYS.isdisjoint([*self._like, *self._sent]) or "\n" in data:
            return None
        text = self._holder[self._path[-1]]
        around = data.split(encode_basestring_ascii(text) if data.isascii() else encode_basestring(text))
        sent = _with_value(self._sent, self._sent_path, _PLACEHOLDER)
        hollow = framing.frame(_PLACEHOLDER_JSON.join(around), sent) if self._is_as_sent else framing.encode(sent)
        sent_around = hollow.decode().split(_PLACEHOLDER_JSON)
        if not len(around) == len(sent_around) == 2:
            return None
        return Mould(f'{around[0]}"', around[1], *sent_around)

    def as_one(self) -> tuple[Json, Delta]:
        """The later events, and what was shown of them."""
        shown = "".join(self._shown)
        event = _with_value(self._like, self._path, "".join(self.texts))
        return event, Delta(reasoning=shown) if self._shows_reasoning else Delta(text=shown)


def run_from(event: Json, piece: Reply, shown: Delta, sent: Sequence[Json], paths: Sequence[Path]) -> Run | None:
    """The one that may begin with this event, which added `piece` to the reply. `paths` are where text can stand."""
    if piece.calls or bool(piece.text) == bool(piece.reasoning) or len(sent) > 1:
        return None
    path = _path_to(piece.text or piece.reasoning, event, paths)
    if path is None:
        return None
    run = Run(event, path, is_reasoning=bool(piece.reasoning))
    is_followed = run.follow(sent[0], shown, paths) if sent else not run.is_reasoning
    return run if is_followed else None


def _path_to(text: str, event: Json, paths: Sequence[Path]) -> Path | None:
    return next((path for path in paths if text and _value_at(event, path) == text), None)


def _value_at(holder: Any, path: Path) -> Any:
    try:
        for key in path:
            holder = holder[key]
    except (LookupError, TypeError):
        return None
    return holder


def _with_value(event: Json, path: Path, value: object) -> Json:
    """A copy of as much as holds the value."""
    copied = event.copy()
    holder: Any = copied
    for key in path[:-1]:
        holder[key] = holder[key].copy()
        holder = holder[key]
    holder[path[-1]] = value
    return copied


_MAY_BEGIN_ARGUMENTS = re.compile(r"(?i)[\s\ufeff]*(?:`+\Z|`{3,}(?:j|js|jso)\Z|(?:`{3,}(?:json)?\s*)?(?:\{|\Z))")


class StreamedReply:
    """One reply in a stream."""

    result: Extraction | None = None
    has_finished = False
    _has_own_reasoning = False
    _has_shown_reasoning = False

    def __init__(self, reader: ReplyReader, *, flows: bool) -> None:
        self.pieces: list[Reply] = []
        self.flowing = FlowingCalls(reader.tools, reader.choice) if flows else None
        self._reader = reader
        self._is_verbatim = reader.choice.mode == "none"
        self._parser = StreamParser(reader.tools, **reader.parsing, previews="json" if flows else "raw")
        self._splitter = reader.answer_splitter() if reader.is_guided else None
        self._server_ids: dict[object, str] = {}
        self._texts: list[str] = []
        self._unshown: list[str] = []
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

    def feed(self, piece: Reply) -> Delta:
        self.has_finished |= bool(piece.finish_reason)
        self._has_own_reasoning |= bool(piece.reasoning)
        self.pieces.append(piece)
        if self._is_verbatim:
            return self.feed_text(piece.text)
        self._parser.feed(piece._replace(text="", calls=()))  # reasoning passes as it is, but may end in a call
        shown = self.feed_text(piece.text)
        pieces = list(shown.pieces)
        for call in piece.calls:
            previews = self._parser.feed(Reply(calls=[call]))
            if call.id:
                self._server_ids[call.slot] = call.id
            if self.flowing:
                pieces += self.flowing.pieces(previews, self._server_ids.get(call.slot))
        return shown._replace(pieces=pieces)

    def feed_text(self, text: str) -> Delta:
        """Text alone, whose piece the caller adds to `pieces`."""
        if self._is_verbatim:
            return self._as_written(text)
        events = self._read(text) if self._splitter else self._parser.feed(text)
        return self._shown(events, list(self.flowing.pieces(events)) if self.flowing else ())

    def close(self, *, is_cut: bool) -> Delta:
        if self._is_verbatim:
            sent = self.text
            self.result = self._reader.read(assembled(self.pieces, is_whole=not is_cut))
            return Delta(text=self.text.removeprefix(sent))
        if self._reader.answer_schema is not None:
            answer = self._reader.structured_answer(assembled(self.pieces, is_whole=not is_cut))
            if answer:
                rest = beyond(self.text, answer.content or "")
                self.result = answer
                return Delta(text=rest)
        events = self._read("", is_last=True) + self._parser.close("length" if is_cut else None)
        pieces = []
        if self.flowing:
            pieces = list(self.flowing.continued(events))
            self.flowing.adopt_ids()
        shown = self._shown(events, pieces)
        result = self._splitter.added_to(self._parser.result) if self._splitter else self._parser.result
        self.result = self._reader.held_to_choice(result)
        if self._held and self.result.content:
            shown = shown._replace(text="".join(self._held))
        return shown._replace(reasoning="") if self._has_own_reasoning else shown

    def _read(self, text: str, *, is_last: bool = False) -> list[Event]:
        if self._splitter is None:
            return self._parser.feed(text)
        words, for_parser = self._splitter.feed(text, is_last=is_last)
        return [TextDelta(words), *self._parser.feed(for_parser)]

    def _as_written(self, text: str) -> Delta:
        """Nothing goes out as long as the whole reply may be a call."""
        if not self._texts:
            self._unshown.append(text)
            events = self._parser.feed(text)
            if not any(isinstance(event, TextDelta | ReasoningDelta) for event in events):
                return Delta()
            text = "".join(self._unshown)
        return self._shown([TextDelta(text)], ())

    def _shown(self, events: list[Event], pieces: Sequence[CallPiece]) -> Delta:
        reasoning = text = ""
        for event in events:
            if type(event) is TextDelta:
                text += event.text
            elif type(event) is ReasoningDelta:
                reasoning += event.text
                self._has_shown_reasoning = True
        if self._held is not None and text:
            text = self._released(self._held, text)
        if text:
            self._texts.append(text)
        return Delta(reasoning, text, pieces)

    def _released(self, held: list[str], text: str) -> str:
        held.append(text)
        if _MAY_BEGIN_ARGUMENTS.match("".join(held[:20])):
            return ""
        self._held = None
        return "".join(held)


class Rewriter:
    """Call `feed` for each of the server's events, then `close`, then `finish` with the results that stand."""

    is_whole = False
    """The server ended the stream properly."""
    _run: Run | None = None
    _mould: Mould | None = None
    _reading: StreamedReply
    """That of the last event with a piece of a reply."""
    _last: tuple[Reply, Delta] | None = None
    """That piece, and what it showed."""

    def __init__(self, protocol: Protocol, request: Request | None, reader: ReplyReader, settings: Settings) -> None:
        self.stream = protocol.stream(request)
        self.readings: dict[int, StreamedReply] = {}
        self._protocol = protocol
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
        """The events to send. One that needs no change is the very object that came."""
        run = self._run
        text = run.text_in(event) if run else None
        if not (run and text):
            return self._feed_alone(event, self._parse)
        return self._feed_run(run, text, event)

    def feed_data(self, data: str) -> bytes | None:
        """The same from an event's JSON to the bytes to send, if it fits the mould of a run."""
        run, mould = self._run, self._mould
        text = mould.text_in(data) if mould else None
        if not (run and mould and text):
            return None
        shown = Delta("", text) if run.is_reasoning else self._reading.feed_text(text)
        own = run.take(text, shown)
        if own is None:
            sent = self._feed_alone(exact_json.loads(data), partial(self._as_parsed, shown))
            return b"".join(map(self._protocol.framing.encode, sent))
        return mould.around(own) if own else b""

    def take_mould(self, data: str) -> None:
        """From the JSON of the event that was fed last."""
        if self._run and self._run.texts:
            self._mould = self._run.mould_of(data, self._protocol.framing)

    def _feed_run(self, run: Run, text: str, event: Json) -> list[Json]:
        shown = Delta("", text) if run.is_reasoning else self._reading.feed_text(text)
        own = run.take(text, shown)
        if own is None:
            return self._feed_alone(event, partial(self._as_parsed, shown))
        return [self.stream.numbered(run.event_for(event, text, own))] if own else []

    def _feed_alone(self, event: Json, parse: Parse) -> list[Json]:
        self.end_run()
        earlier = self._last
        sent = list(map(self.stream.numbered, self.stream.feed(event, parse)))
        self.is_whole = self.stream.is_over
        if self._last and self._last is not earlier:
            piece, shown = self._last
            self._run = run_from(event, piece, shown, sent, self.stream.prose_paths)
        return sent

    def end_run(self) -> None:
        """Tell the protocol's stream of the events that it has not seen. The caller has them already."""
        run = self._run
        self._run = self._mould = None
        if run and run.texts:
            event, shown = run.as_one()
            list(self.stream.feed(event, self._parse if run.is_reasoning else partial(self._as_parsed, shown)))

    def restart(self, reader: ReplyReader) -> None:
        """Another try's stream takes the place of this one, of which the caller has only the opening events."""
        self._reader = reader
        self.readings = {}
        self._run = self._mould = None
        self.is_whole = False
        self.stream.restart()

    def close(self) -> Iterator[Json]:
        """Pass on the text that was held back, and fill `results`."""
        self.end_run()
        usage = self.stream.usage
        is_used_up = bool(usage and self._request and self._request.is_used_up_by(usage))
        for index, reading in self.readings.items():
            # A stream that broke off is read as strictly as one that reached the token limit.
            is_cut = is_used_up or not (reading.has_finished or self.is_whole)
            yield from map(self.stream.numbered, self.stream.show(index, reading.close(is_cut=is_cut)))

    def finish(self, results: Mapping[int, Extraction], record: Json | None) -> list[Json]:
        """They may come from a later try, or from an error."""
        events = list(map(self.stream.numbered, self._last_events(results)))
        if record and events:
            events[-1] = self._protocol.with_record(events[-1], record)
        return events

    def _last_events(self, results: Mapping[int, Extraction]) -> Iterator[Json]:
        deliveries = {index: self._delivery(index, result) for index, result in results.items()}
        for index, delivery in deliveries.items():
            reading = self.readings.get(index)
            has_reasoning = reading and reading.has_reasoning
            braces = reading.flowing.last_braces(delivery) if reading and reading.flowing else []
            yield from self.stream.show(index, Delta("" if has_reasoning else delivery.reasoning, pieces=braces))
        yield from self.stream.finish(deliveries, is_whole=self.is_whole)

    def _delivery(self, index: int, result: Extraction) -> Delivery:
        delivery = deliver(result, only_valid=self._settings.strict or self._flows)
        if self._settings.strict and self.has_broken_off and not (delivery.calls or is_answer(result)):
            raise ToolCallError(result)
        shown = self.readings[index].text if index in self.readings else ""
        if delivery.text == shown:
            return delivery
        return delivery._replace(unparsed=beyond(shown, delivery.content))

    def _parse(self, index: int, piece: Reply) -> Delta:
        if index not in self.readings:
            self.readings[index] = StreamedReply(self._reader, flows=self._flows)
        self._reading = self.readings[index]
        shown = self._reading.feed(piece)
        self._last = piece, shown
        return shown

    def _as_parsed(self, shown: Delta, index: int, piece: Reply) -> Delta:
        """For a piece whose text the parser has had."""
        self._reading.pieces.append(piece)
        self._last = piece, shown
        return shown


# `stream_arguments`: a call's arguments go out while they are written, all but the last brace.


class _FlowingCall:
    ready: ToolCall | None = None
    _has_brace = False
    """One is held back, since it may be the last."""

    def __init__(self, call_id: str, name: str) -> None:
        self.id = call_id
        self.name = name
        self._sent: list[str] = []

    def add(self, text: str) -> str:
        """What can be sent now."""
        if self._has_brace:
            text = "}" + text
        self._has_brace = text.endswith("}")
        self._sent.append(text.removesuffix("}"))
        return self._sent[-1]

    def adds_up_to(self, call: ToolCall) -> bool:
        """A repair may have changed what was sent."""
        sent = loads("".join(self._sent) + "}")
        return call.function.name == self.name and exact_json.canonical(sent) == exact_json.canonical(
            loads(call.function.arguments)
        )


class FlowingCalls:
    def __init__(self, tools: ToolIndex | None, choice: ToolChoice) -> None:
        self._tools = tools
        self._choice = choice
        # OpenAI's SDK parses a strict tool's arguments as soon as another call begins, and would raise.
        has_strict_tool = tools and any(function.get("strict") for function in tools.functions)
        self._is_one_at_most = choice.is_single or has_strict_tool
        self._flows: dict[int, _FlowingCall] = {}

    def pieces(self, events: list[Event], server_id: str | None = None) -> Iterator[CallPiece]:
        """`server_id` is that of the server's own call, where the events come from one."""
        for event in events:
            if isinstance(event, CallStarted) and self._may_flow(event.name):
                is_new = server_id and all(flow.id != server_id for flow in self._flows.values())
                flow = self._flows[event.index] = _FlowingCall(
                    server_id if server_id and is_new else new_id(), event.name
                )
                yield CallPiece(flow.id, flow.name, "")
            else:
                yield from self.continued([event])

    def continued(self, events: list[Event]) -> Iterator[CallPiece]:
        """The same for the calls that have begun. Any other will be sent whole."""
        for event in events:
            if isinstance(event, ArgumentsDelta) and event.index in self._flows:
                flow = self._flows[event.index]
                text = flow.add(event.text)
                if text:
                    yield CallPiece(flow.id, None, text)
            elif isinstance(event, CallReady) and event.index in self._flows:
                self._flows[event.index].ready = event.call

    def adopt_ids(self) -> None:
        """A call that has flowed keeps the id that it went out with. One that must be sent again needs another."""
        for flow in self._flows.values():
            if flow.ready and flow.adds_up_to(flow.ready):
                flow.ready.id = flow.id
            elif flow.ready and flow.ready.id == flow.id:
                flow.ready.id = new_id()

    def last_braces(self, delivery: Delivery) -> list[CallPiece]:
        begun = {flow.id for flow in self._flows.values()}
        return [CallPiece(call.id, None, "}") for call in delivery.calls if call.id in begun]

    def _may_flow(self, name: str) -> bool:
        is_plain = self._tools is None or (name in self._tools.by_name and name not in self._tools.addresses)
        return self._choice.allows(name) and is_plain and not (self._is_one_at_most and self._flows)
