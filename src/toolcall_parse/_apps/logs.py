"""Logs of replies: reading them as people have them, and writing the proxy's."""

from __future__ import annotations

import io
import json
import logging
import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from datetime import datetime, timezone
from typing import Any, BinaryIO, NamedTuple, TextIO, get_args

from .._agent.faults import generation_in, message_in
from .._agent.reading import assembled
from .._agent.record import Outcome, Summary, TurnRecord
from .._core.reply import SHAPE_ERRORS, Json, Reply, ServerCall, loads, without
from .._wire import protocol_of, read_reply
from .._wire.values import is_assistants, is_list_of_objects
from .json_values import END_OF_STREAM, Unreadable, Value, read_values

# The proxy's log: a line for each reply as the server sent it, in no protocol's shape. The last line of a turn that
# needed help also has its summary, under `turn`. With no reply, that line's `text` is null.

_log = logging.getLogger("uvicorn.error")


def open_log(path: str) -> BinaryIO:
    """Unbuffered, so that each turn is one write and those of several workers never mix. Only its owner may read it."""
    return open(path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600))


def write_turn(path: str, record: TurnRecord) -> None:
    """The file is opened each time, so that it can be rotated."""
    request = record.request
    identity = {"time": datetime.now(timezone.utc).isoformat(timespec="seconds"), "model": request.body.get("model")}
    rows = [{**identity, **_fields_of(each.reply), "tools": request.tools} for each in record.tries if each.result]
    if record.summary:
        rows = rows or [{**identity, "text": None}]
        rows[-1]["turn"] = record.summary._asdict()
    try:
        with open_log(path) as file:
            file.write("".join(f"{json.dumps(row)}\n" for row in rows).encode())
    except OSError as error:  # a full disk must not fail the request
        _log.warning("cannot write the log: %s", error.strerror)


def _fields_of(reply: Reply) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments, "form": call.form} for call in reply.calls]
    return {"text": reply.text, "reasoning": reply.reasoning, "server_calls": calls, "finish": reply.finish_reason}


def read_summary(row: Json) -> Summary | None:
    """Other logs may have a `turn` too, such as its number."""
    turn = row.get("turn")
    if not (isinstance(turn, dict) and turn.get("outcome") in get_args(Outcome)):
        return None
    return Summary(turn["outcome"], list(map(str, turn["faults"])), list(map(str, turn["remedies"])), turn["tries"])


def read_text_row(row: Json, finish_reason: str | None) -> Reply:
    """Such a line, or any other that has `text`."""
    calls = [
        ServerCall(index, "", call["name"], call["arguments"], {}, call["form"])
        for index, call in enumerate(row.get("server_calls") or ())
    ]
    return Reply(row["text"], row.get("reasoning") or "", calls, finish_reason=finish_reason)


# The replies in a log, whatever shape its rows have.


class Entry(NamedTuple):
    line: int
    reply: Reply
    model: object = None
    tools: Any = None
    """As the row has them, or `None`."""
    is_first_choice: bool = True


class LoggedTurn(NamedTuple):
    line: int
    summary: Summary


LogItem = Entry | LoggedTurn | Unreadable


def read_entries(file: TextIO) -> Iterator[LogItem]:
    return _entries(read_values(file), {})


def _entries(values: Iterable[Value | Unreadable], request: Json) -> Iterator[LogItem]:
    for found in gather(values):
        if isinstance(found, Unreadable):
            yield found
            continue
        try:
            if isinstance(found, Streamed):
                yield Entry(found.line, found.reply, request.get("model") or found.model, _tools_in(request))
            else:
                yield from _in_row(found.line, found.data, request)
        except SHAPE_ERRORS as error:
            yield Unreadable(found.line, str(error))


def _in_row(line: int, row: str | Json, request: Json) -> list[LogItem]:
    if isinstance(row, str):
        return [Entry(line, Reply(row))]
    summary = read_summary(row)
    if summary:
        replies = [] if row.get("text") is None else _in_row(line, without(row, "turn"), request)
        return [*replies, LoggedTurn(line, summary)]
    if row.get("response") is not None:
        return _in_pair(line, row, request)
    model = request.get("model") or row.get("model")
    tools = _tools_in(request) if "tools" in request else _tools_in(row)
    return [
        Entry(line, reply, model, tools, is_first_choice=not (index and "choices" in row))
        for index, reply in enumerate(_replies_in(row, request))
    ]


def _in_pair(line: int, row: Json, outer: Json) -> list[LogItem]:
    """Also a line of Batch output, which has no request, and Ollama's `generate`, whose response is text."""
    asked = _body_of(row.get("request"))
    request = {**outer, **row, **(asked if isinstance(asked, dict) else {})}
    response = _body_of(row["response"])
    values: Iterable[Value | Unreadable]
    if isinstance(response, str) and response.lstrip().startswith(("data:", "event:")):
        values = (value._replace(line=line) for value in read_values(io.StringIO(response, newline=None)))
    elif isinstance(response, str):
        return [Entry(line, Reply(response, finish_reason=_finish_in(row)), request.get("model"), _tools_in(request))]
    elif isinstance(response, dict) or is_list_of_objects(response):
        values = [Value(line, data) for data in (response if isinstance(response, list) else [response])]
    else:
        raise TypeError(f"its response is {type(response).__name__}, not an object, a list of events or text")
    return list(_entries(values, request)) or [Unreadable(line, "its response is empty")]


def _body_of(part: object) -> object:
    """Loggers keep a body as an object or as JSON text, alone or beside its status."""
    if isinstance(part, dict) and "body" in part:
        part = part["body"]
    decoded = loads(part) if isinstance(part, str) else None
    is_body = isinstance(decoded, dict) and (protocol_of(decoded).recognises(decoded) or "model" in decoded)
    return decoded if is_body else part


def _replies_in(row: Json, request: Json) -> list[Reply]:
    protocol = protocol_of(row)
    if protocol.recognises(row):
        asked = protocol.request_of(protocol.routes[0], request)
        return protocol.read(row, asked) or [read_reply(row)]
    if is_list_of_objects(row.get("messages")):
        turns = [read_reply(turn) for turn in row["messages"] if is_assistants(turn)]
        if not turns:
            raise ValueError("its messages have no turn of the assistant's")
        return turns
    if isinstance(row.get("text"), str) and not row.keys() & {"content", "tool_calls"}:
        return [read_text_row(row, _finish_in(row))]
    if row.get("error"):
        text = generation_in(row)
        if text is None:
            raise ValueError(f"the server sent an error: {message_in(row)}")
        return [Reply(text)]
    return [read_reply(row)]


def _finish_in(row: Json) -> str | None:
    reason = row.get("finish") or row.get("finish_reason") or row.get("done_reason")
    if not isinstance(reason, str | None):
        raise TypeError("its finish reason is not text")
    return reason


def _tools_in(row: Json) -> Any:
    tools = row.get("tools")
    if tools == [] and "output" in row:  # a server that does not echo them still sends the field
        return None
    return json.loads(tools) if isinstance(tools, str) else tools  # data sets keep them as text


# Gathers the events of each stream in a log into one reply.


class Streamed(NamedTuple):
    line: int
    reply: Reply
    model: object


class _LoggedStream:
    model: object = None
    has_finished = False
    is_broken = False
    """An event was lost, so what is left could be another call than the model wrote."""

    def __init__(self, line: int, first: Json) -> None:
        self.line = line
        self.protocol = protocol_of(first)
        self._reader = self.protocol.event_reader()
        self._pieces: list[Reply] = []
        self._ids: Counter[object] = Counter()
        self._last_id: object = None

    def add(self, event: Json) -> None:
        if event.get("error"):
            raise ValueError(f"the server sent an error: {message_in(event)}")
        self._pieces.append(self._reader.read(event))
        self.has_finished |= self.protocol.name == "chat" and bool(self._pieces[-1].finish_reason)
        if event.get("id"):
            self._count(event["id"])
        whole = event.get("response") or event.get("message") or {}
        self.model = self.model or event.get("model") or whole.get("model")

    def is_followed_by(self, event: Json) -> bool:
        """Whether the event begins another stream, though this one has not said that it is over."""
        if not event.get("choices"):
            return self.protocol.place_in_stream(event) == "first"
        # Some servers give each chunk an id of its own.
        if self._ids[self._last_id] > 1 and event.get("id") not in (self._last_id, None, ""):
            return True
        if not self.has_finished:
            return False
        piece = self._reader.read(event)
        return bool(piece.text or piece.reasoning or piece.calls)

    def _count(self, chunk_id: object) -> None:
        if chunk_id != self._last_id and chunk_id in self._ids and not self.is_broken:
            raise ValueError("the chunks of several streams are mixed")
        self._ids[chunk_id] += 1
        self._last_id = chunk_id

    def end(self, *, is_whole: bool) -> Iterator[Streamed]:
        if not self.is_broken:
            yield Streamed(self.line, assembled(self._pieces, is_whole=is_whole), self.model)


def gather(values: Iterable[Value | Unreadable]) -> Iterator[Value | Streamed | Unreadable]:
    """Values that are no events pass."""
    stream: _LoggedStream | None = None
    for value in values:
        if isinstance(value, Unreadable):
            if stream and not stream.has_finished:
                stream.is_broken = True
            yield value
        elif value.data is END_OF_STREAM or not _is_event(value, stream):
            if stream:
                yield from stream.end(is_whole=value.data is END_OF_STREAM)
            stream = None
            if value.data is not END_OF_STREAM:
                yield value
        else:
            stream = yield from _take(value, stream)
    if stream:
        yield from stream.end(is_whole=False)


def _is_event(value: Value, stream: _LoggedStream | None) -> bool:
    if not isinstance(value.data, dict):
        return False
    protocol = protocol_of(value.data)
    place = protocol.place_in_stream(value.data)
    if place == "last" and protocol.name == "ollama":  # a whole reply has the same shape
        return bool(stream and stream.protocol is protocol)
    return value.is_event or place is not None or bool(stream and value.data.get("error"))


def _take(value: Value, stream: _LoggedStream | None) -> Generator[Streamed | Unreadable, None, _LoggedStream | None]:
    """Returns the stream that is open after this event."""
    event = value.data
    protocol = protocol_of(event)
    is_placed = protocol.place_in_stream(event) is not None
    try:
        if stream and is_placed and (protocol is not stream.protocol or stream.is_followed_by(event)):
            yield from stream.end(is_whole=False)
            stream = None
        stream = stream or _LoggedStream(value.line, event)
        stream.add(event)
    except SHAPE_ERRORS as error:
        if stream:
            stream.is_broken = True
        yield Unreadable(value.line, str(error))
    if stream and stream.protocol.place_in_stream(event) == "last":
        yield from stream.end(is_whole=True)
        return None
    return stream
