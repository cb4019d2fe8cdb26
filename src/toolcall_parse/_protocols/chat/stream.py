"""Chat's chunks, in the order that the SDK's accumulator needs: the role once, the calls, one finish, the usage.

Every other field of the server's chunk is sent once, since clients add up those such as `token_ids`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..._reply import Json
from ..base import Delivery, Parse, Piece, Request, Shown, Stream
from ..values import others_in, without
from .reply import REASONING_FIELDS, new_identity, read_delta, write_call

_PARSED = ("role", "content", "tool_calls", "function_call")
_IDENTITY = ("id", "created", "model", "system_fingerprint")
_OF_THE_CHUNK = (*_IDENTITY, "object", "choices", "usage")
_OF_THE_CHOICE = ("index", "delta", "message", "finish_reason")
_OF_EACH_TOKEN = ("logprobs", "token_ids")


class _Choice:
    reasoning_field = REASONING_FIELDS[0]
    has_finished = False

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        """The index of each call that has begun, by its id."""
        self.last_chunk: Json = {}
        """The other fields of the chunk that gave the finish reason."""
        self.last_choice: Json = {}


class ChatStream(Stream):
    _keeps_identity = False

    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._choices: dict[int, _Choice] = {}
        self._identity: Json = {"object": "chat.completion.chunk"}
        self._trailing: list[Json] = []

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        if not self._keeps_identity:
            self._identity.update((key, event[key]) for key in _IDENTITY if event.get(key) is not None)
        self.usage = event.get("usage") or self.usage
        if event.get("choices"):
            fields = without(event, *_OF_THE_CHUNK)
            for choice in event["choices"]:
                yield from self._feed_choice(choice, fields, parse)
                fields = {}
        elif event.get("usage") or self.has_finished:
            self._trailing.append(event)
        else:
            yield event

    def show(self, index: int, shown: Shown) -> Iterator[Json]:
        if not self._choices and self._request:
            self._identity = {**new_identity(self._request), **self._identity}
        yield from self._begin(index, {})
        delta = self._delta(index, shown, {})
        if delta:
            yield self._chunk(index, delta)

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        chunks: list[Json] = []
        for index, delivery in deliveries.items():
            chunks += self._finish_choice(index, delivery, is_whole)
        chunks += [{"choices": [], **chunk, **self._identity} for chunk in self._trailing]
        if self.usage and chunks:
            chunks[-1]["usage"] = self.usage
        yield from chunks

    def restart(self) -> None:
        self._keeps_identity = bool(self._choices)  # Go's SDK drops a chunk that has another id
        self._trailing = []
        for choice in self._choices.values():
            choice.has_finished = False
        super().restart()

    def _feed_choice(self, sent: Json, chunk_fields: Json, parse: Parse) -> Iterator[Json]:
        index = sent.get("index") or 0
        is_last = bool(sent.get("finish_reason"))
        is_first = index not in self._choices
        yield from self._begin(index, {} if is_last else chunk_fields)
        choice = self._choices[index]
        choice_fields = without(sent, *_OF_THE_CHOICE)
        if is_last:
            self.has_finished = choice.has_finished = True
            choice.last_chunk = chunk_fields
            choice.last_choice = without(choice_fields, *_OF_EACH_TOKEN)
            choice_fields = without(choice_fields, *choice.last_choice)

        others = others_in(sent.get("delta") or {}, _PARSED)
        choice.reasoning_field = next(filter(others.get, REASONING_FIELDS), choice.reasoning_field)
        delta = self._delta(index, parse(index, read_delta(sent)), others)
        if delta or any(choice_fields.values()):
            yield self._chunk(index, delta, {} if is_first or is_last else chunk_fields, choice_fields)

    def _begin(self, index: int, chunk_fields: Json) -> Iterator[Json]:
        if index not in self._choices:
            self._choices[index] = _Choice()
            yield self._chunk(index, {"role": "assistant"}, chunk_fields)

    def _delta(self, index: int, shown: Shown, delta: Json) -> Json:
        choice = self._choices[index]
        if shown.reasoning:
            delta[choice.reasoning_field] = delta.get(choice.reasoning_field, "") + shown.reasoning
        if shown.text:
            delta["content"] = shown.text
        if shown.pieces:
            delta["tool_calls"] = [_write_piece(piece, choice) for piece in _one_for_each_call(shown.pieces)]
        return delta

    def _finish_choice(self, index: int, delivery: Delivery, is_whole: bool) -> Iterator[Json]:
        choice = self._choices[index]
        if delivery.unparsed:
            yield self._chunk(index, {"content": delivery.unparsed})
        for call in delivery.calls:
            if call.id not in choice.positions:
                position = choice.positions[call.id] = len(choice.positions)
                yield self._chunk(index, {"tool_calls": [{"index": position, **write_call(call)}]})
            elif call.extras:
                yield self._chunk(index, {"tool_calls": [{"index": choice.positions[call.id], **call.extras}]})
        rejected = delivery.rejections
        is_reason_known = choice.has_finished or is_whole or "truncated" in rejected
        if is_reason_known or delivery.calls or rejected:
            reason = delivery.finish_reason if is_reason_known or not delivery.calls else "tool_calls"
            yield self._chunk(index, {}, choice.last_chunk, {**choice.last_choice, "finish_reason": reason})

    def _chunk(self, index: int, delta: Json, fields: Json | None = None, choice_fields: Json | None = None) -> Json:
        choice = {"index": index, "delta": delta, "finish_reason": None, **(choice_fields or {})}
        return {**(fields or {}), **self._identity, "choices": [choice]}


def _one_for_each_call(pieces: Sequence[Piece]) -> list[Piece]:
    """Some accumulators, such as the SDK's in version 1, garble a chunk that has an index twice."""
    joined: dict[str, Piece] = {}
    for piece in pieces:
        earlier = joined.get(piece.id)
        joined[piece.id] = earlier._replace(arguments=earlier.arguments + piece.arguments) if earlier else piece
    return list(joined.values())


def _write_piece(piece: Piece, choice: _Choice) -> Json:
    position = choice.positions.setdefault(piece.id, len(choice.positions))
    if piece.name is None:
        return {"index": position, "function": {"arguments": piece.arguments}}
    function = {"name": piece.name, "arguments": piece.arguments}
    return {"index": position, "id": piece.id, "type": "function", "function": function}
