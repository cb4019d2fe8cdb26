"""OpenAI's chat completions: the reply, the request, the stream, and then the protocol that joins them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from .._core.reply import Address, Json, Origin, Reply, ServerCall, is_of_another_kind, new_id, without
from .base import (
    CallPiece,
    Delivery,
    Delta,
    EventReader,
    Keys,
    OutgoingCall,
    Parse,
    PlaceInStream,
    Protocol,
    Request,
    Stream,
    ToolChange,
    ToolChoice,
    ToolResult,
    schema_in,
)
from .framing import CHAT_SSE
from .values import (
    arguments_as_text,
    as_dict,
    check_role,
    is_assistants,
    is_langchains,
    is_list_of_objects,
    is_unset,
    not_an_event,
    others_in,
    parts_of,
    read_langchain,
    text_of,
)

# Chat's messages, completions and chunks, taken apart and patched.

REASONING_FIELDS = ("reasoning_content", "reasoning")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_CALL_FIELDS = ("index", "id", "type", "function", "custom", "name", *_ARGUMENT_KEYS, "format", "repairs", "span")
_OWN_FIELDS = ("role", "content", "tool_calls", "function_call", "parsed")


def read_first(data: Mapping[str, Any]) -> Reply | None:
    """An assistant message, or the first choice of a completion."""
    if is_langchains(data):
        return read_langchain(data)
    if isinstance(data.get("choices"), list):
        choice = as_dict(data["choices"][0]) if data["choices"] else {"message": {}}
        message = (_plain_text_in(choice) or as_dict(choice.get("message"))) if choice else None
        if choice is None or message is None:
            raise TypeError("its first choice has no message; feed the chunks of a stream to StreamParser")
        return read_message(message, choice.get("finish_reason"))
    return read_message(data, None) if any(key in data for key in (*_OWN_FIELDS, *REASONING_FIELDS)) else None


class ChunkReader(EventReader):
    def read(self, event: Mapping[str, Any]) -> Reply:
        if is_langchains(event):
            return read_langchain(event)
        if not ("choices" in event or "usage" in event):
            raise not_an_event(event)
        for choice in filter(None, map(as_dict, event.get("choices") or ())):
            if not choice.get("index"):
                message = _plain_text_in(choice)
                return read_message(message, choice.get("finish_reason")) if message else read_delta(choice)
        return Reply()


def read_delta(choice: Mapping[str, Any]) -> Reply:
    return read_message(as_dict(choice.get("delta") or choice.get("message")) or {}, choice.get("finish_reason"))


def _plain_text_in(choice: Mapping[str, Any]) -> Json | None:
    """A choice of /v1/completions, whole or streamed, has its text in place of a message."""
    has_only_text = isinstance(choice.get("text"), str) and not (choice.get("message") or choice.get("delta"))
    return {"content": choice["text"]} if has_only_text else None


def read_message(message: Mapping[str, Any], finish_reason: str | None) -> Reply:
    check_role(message)
    text = text_of(message.get("content"))
    sent = [as_dict(call) or {} for call in message.get("tool_calls") or ()]
    if not (sent or is_unset(as_dict(message.get("function_call")))):
        sent = [{"function": message["function_call"]}]
    calls = [_read_call(call) for call in sent if not _is_foreign(call)]
    foreign = [dict(call) for call in sent if _is_foreign(call)]
    custom = {call.name: Address(call.name, is_custom=True) for call in calls if call.form == "text" and call.name}
    origin = Origin("chat", foreign, custom) if foreign or custom else None
    return Reply(text, _reasoning_in(message), calls, others_in(message, _OWN_FIELDS), finish_reason, origin)


def _is_foreign(call: Mapping[str, Any]) -> bool:
    """Such as GLM's `{"type": "web_search", "web_search": …}`, which passes as it is."""
    return is_of_another_kind(call) and call["type"] in call


def _reasoning_in(message: Mapping[str, Any]) -> str:
    """In a field of its own, or in a `thinking` part of the content."""
    texts = map(message.get, REASONING_FIELDS)
    reasoning = next((text for text in texts if text and isinstance(text, str)), "")
    content = message.get("content")
    if isinstance(content, list):
        reasoning += "".join(text_of(part.get("thinking")) for part in filter(None, map(as_dict, content)))
    return reasoning


def _read_call(call: Mapping[str, Any]) -> ServerCall:
    custom = None if is_unset(as_dict(call.get("custom"))) else as_dict(call["custom"])
    function = custom or as_dict(call.get("function")) or call
    arguments = next((function[key] for key in _ARGUMENT_KEYS if function.get(key) is not None), "")
    return ServerCall(
        call.get("index"),
        str(call.get("id") or ""),
        str(function.get("name") or ""),
        arguments_as_text(arguments),
        others_in(call, _CALL_FIELDS),
        "text" if custom else "json",
    )


def choices_of(completion: Mapping[str, Any]) -> list[Json]:
    """Its choices, or none if it is not a chat completion."""
    choices = completion.get("choices")
    return choices if isinstance(choices, list) and all(map(_has_message, choices)) else []


def _has_message(choice: object) -> bool:
    message = choice.get("message") if isinstance(choice, dict) else None
    return isinstance(message, dict) and is_assistants(message)


def write_call(call: OutgoingCall) -> Json:
    name = call.address.flat
    if call.address.is_custom:
        return {"id": call.id, "type": "custom", "custom": {"name": name, "input": call.args["input"]}, **call.extras}
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": call.arguments}, **call.extras}


def turn_of(delivery: Delivery) -> Json:
    turn = {"role": "assistant", "content": delivery.content, **delivery.extras}
    if delivery.calls:
        turn.update(content=delivery.content or None, tool_calls=list(map(write_call, delivery.calls)))
    return turn


def patch_choice(choice: Json, delivery: Delivery) -> Json:
    """The choice itself, if it needs nothing."""
    message = choice["message"]
    calls = [*delivery.items, *map(write_call, delivery.calls)]
    has_same_calls = list(map(_as_we_write_it, calls)) == list(map(_as_we_write_it, message.get("tool_calls") or ()))
    has_same_text = delivery.content == text_of(message.get("content"))
    if has_same_calls and has_same_text and delivery.finish_reason == (choice.get("finish_reason") or "stop"):
        return choice
    message = without(message, "tool_calls", "function_call")
    message["content"] = delivery.content or (None if calls else "")
    if calls:
        message["tool_calls"] = calls
    if delivery.reasoning:
        fields = [field for field in REASONING_FIELDS if message.get(field)] or REASONING_FIELDS[:1]
        message.update(dict.fromkeys(fields, delivery.reasoning))
    return {**choice, "message": message, "finish_reason": delivery.finish_reason}


def _as_we_write_it(call: Json) -> Json:
    return others_in(call, ("index", "custom") if is_unset(call.get("custom")) else ("index",))


def new_identity(request: Request) -> Json:
    return {"id": f"chatcmpl-{new_id()}", "created": int(time.time()), "model": request.body.get("model")}


# A chat request, read and rewritten.


class ChatRequest(Request):
    keys = Keys("id", "arguments", "tool_call_id", "content")
    output_count = "completion_tokens"
    hosted_fields = ("web_search_options", "plugins")
    growing_fields: tuple[str, ...] = REASONING_FIELDS

    @cached_property
    def tools(self) -> list[Json]:
        """None if all are `custom`: only OpenAI serves such a request, and its calls are free text."""
        tools = super().tools
        return tools if any(tool.get("type") != "custom" for tool in tools) else []

    @property
    def has_unseen_tools(self) -> bool:
        return bool(self.body.get("functions"))

    @property
    def token_limit(self) -> object:
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    @cached_property
    def choice(self) -> ToolChoice:
        choice = self.body.get("tool_choice") or "auto"
        names = None
        if isinstance(choice, dict):
            allowed = choice.get("allowed_tools") or {"mode": "required", "tools": [choice]}
            names = [(tool.get("function") or tool.get("custom") or tool).get("name") for tool in allowed["tools"]]
            choice = allowed.get("mode") or "auto"
        mode = "required" if choice == "any" else choice  # Mistral's word
        return ToolChoice(mode, names, self.body.get("parallel_tool_calls") is False)

    @property
    def answer_schema(self) -> Json | None:
        return schema_in(self.body.get("response_format"))

    def calls_in(self, turn: Json) -> list[Json]:
        calls: list[Json] = turn.get("tool_calls") or []
        return calls if is_list_of_objects(calls) else []

    def tool_changes_in(self, turn: Json) -> list[ToolChange]:
        has_tools = "tools" in turn and self.role_of(turn) == "system"
        return list(map(ToolChange, parts_of(turn["tools"]))) if has_tools else []

    def result_for(self, call: Json, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.get("id"), "content": text}

    def name_and_arguments(self, call: Json) -> tuple[str, object]:
        if call.get("custom"):
            return call["custom"]["name"], {"input": call["custom"].get("input")}
        return call["function"]["name"], call["function"].get("arguments")

    def turn_with_words(self, turn: Json, written: str) -> Json:
        content = "\n".join(filter(None, [text_of(turn.get("content")), written]))
        return {**without(turn, "tool_calls"), "content": content}

    def without_tools(self) -> Request:
        return super().without_tools().with_turns([without(turn, "tools") for turn in self.turns])

    def is_used_up_by(self, usage: Json) -> bool:
        return (self.body.get("n") or 1) == 1 and super().is_used_up_by(usage)

    def constrained(self, schema: Json) -> Request:
        if (self.body.get("response_format") or {}).get("type", "text") != "text":
            return self
        wanted = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
        return ChatRequest({**self.body, "response_format": wanted})

    def set_aside(self) -> Request:
        return type(self)(without(self.body, "n"))

    def without_reasoning(self) -> Request:
        return self.with_turns([without(turn, REASONING_FIELDS[0]) for turn in self.turns])


# Chat's chunks, in the order that the SDK's accumulator needs: the role once, the calls, one finish, the usage. Every
# other field of the server's chunk is sent once, since clients add up those such as `token_ids`.

_PARSED = ("role", "content", "tool_calls", "function_call")
_IDENTITY = ("id", "created", "model", "system_fingerprint")
_OF_THE_CHUNK = (*_IDENTITY, "object", "choices", "usage")
_OF_THE_CHOICE = ("index", "delta", "message", "finish_reason")
_OF_EACH_TOKEN = ("logprobs", "token_ids")


class _StreamedChoice:
    reasoning_field = REASONING_FIELDS[0]
    has_finished = False

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        """The index of each call that has begun, by its id."""
        self.last_chunk: Json = {}
        """The other fields of the chunk that gave the finish reason."""
        self.last_choice: Json = {}


class ChatStream(Stream):
    prose_paths = tuple(("choices", 0, "delta", field) for field in ("content", *REASONING_FIELDS))
    _keeps_identity = False

    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._choices: dict[int, _StreamedChoice] = {}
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

    def show(self, index: int, shown: Delta) -> Iterator[Json]:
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

    def keep_alive(self) -> Json | None:
        """Qwen Code does not count a comment as a sign of life. But a chunk needs the id that the first one gives."""
        return self._chunk(min(self._choices), {}) if self._choices else None

    def _feed_choice(self, sent: Json, chunk_fields: Json, parse: Parse) -> Iterator[Json]:
        index = sent.get("index") or 0
        if not is_assistants(sent.get("delta") or {}):  # a hosted tool's result
            yield {**chunk_fields, **self._identity, "choices": [sent]}
            return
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
        _add_foreign_parts(sent.get("delta") or {}, delta, choice)
        if delta or any(choice_fields.values()):
            yield self._chunk(index, delta, {} if is_first or is_last else chunk_fields, choice_fields)

    def _begin(self, index: int, chunk_fields: Json) -> Iterator[Json]:
        if index not in self._choices:
            self._choices[index] = _StreamedChoice()
            yield self._chunk(index, {"role": "assistant"}, chunk_fields)

    def _delta(self, index: int, shown: Delta, delta: Json) -> Json:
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


def _add_foreign_parts(sent: Json, delta: Json, choice: _StreamedChoice) -> None:
    """What stands among the text and the calls, and is neither, such as Mistral's `thinking` parts."""
    if isinstance(sent.get("content"), list):
        parts = [part for part in parts_of(sent["content"]) if "text" not in part]
        if parts:
            delta["content"] = [*parts, *parts_of(delta.get("content"))]
    for call in filter(_is_foreign, parts_of(sent.get("tool_calls"))):
        position = choice.positions.setdefault(f"{call['type']} {call.get('index')}", len(choice.positions))
        delta.setdefault("tool_calls", []).append({**call, "index": position})


def _one_for_each_call(pieces: Sequence[CallPiece]) -> list[CallPiece]:
    """Some accumulators, such as the SDK's in version 1, garble a chunk that has an index twice."""
    joined: dict[str, CallPiece] = {}
    for piece in pieces:
        earlier = joined.get(piece.id)
        joined[piece.id] = earlier._replace(arguments=earlier.arguments + piece.arguments) if earlier else piece
    return list(joined.values())


def _write_piece(piece: CallPiece, choice: _StreamedChoice) -> Json:
    position = choice.positions.setdefault(piece.id, len(choice.positions))
    if piece.name is None:
        return {"index": position, "function": {"arguments": piece.arguments}}
    function = {"name": piece.name, "arguments": piece.arguments}
    return {"index": position, "id": piece.id, "type": "function", "function": function}


# The protocol


class Chat(Protocol):
    name = "chat"
    routes = ("/chat/completions",)
    framing = CHAT_SSE
    has_text_arguments = True

    def recognises(self, data: Mapping[str, Any]) -> bool:
        return "choices" in data

    def place_in_stream(self, data: Mapping[str, Any]) -> PlaceInStream | None:
        has_delta = any("delta" in choice for choice in parts_of(data.get("choices")))
        return "middle" if has_delta or data.get("object") == "chat.completion.chunk" else None

    def request_of(self, path: str, body: Json) -> Request | None:
        is_well_formed = is_list_of_objects(body.get("messages")) and is_list_of_objects(body.get("tools") or [])
        return ChatRequest(body) if is_well_formed else None

    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        return [read_message(choice["message"], choice.get("finish_reason")) for choice in choices_of(whole)]

    def read_first(self, whole: Mapping[str, Any]) -> Reply | None:
        return read_first(whole)

    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        return {**whole, "choices": list(map(patch_choice, whole["choices"], deliveries))}

    def response_from_text(self, text: str, request: Request) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {**new_identity(request), "object": "chat.completion", "choices": [choice]}

    def event_reader(self) -> EventReader:
        return ChunkReader()

    def stream(self, request: Request | None) -> Stream:
        return ChatStream(request)

    def error(self, status: int, code: str, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def history(self, delivery: Delivery) -> list[Json]:
        return [turn_of(delivery)]


CHAT = Chat()


# The history that transformers' chat templates take. It is chat's, but a template would encode JSON text again.


class Templates(Chat):
    name = "transformers"

    def history(self, delivery: Delivery) -> list[Json]:
        turn: Json = {"role": "assistant", "content": delivery.content}  # many add it to a string, even beside calls
        if delivery.calls:
            turn["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.address.flat, "arguments": call.args}}
                for call in delivery.calls
            ]
        return [turn]

    def result(self, outcome: ToolResult) -> Json:
        return {**super().result(outcome), "name": outcome.call.address.flat}


TEMPLATES = Templates()
