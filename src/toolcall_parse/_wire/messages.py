"""Anthropic's Messages: the reply, the request, the stream, and then the protocol that joins them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from .._core.exact_json import dumps
from .._core.reply import Address, Json, Origin, Reply, ServerCall, is_clean, loads, new_id, without
from .base import (
    Delivery,
    Delta,
    EventReader,
    Feedback,
    Keys,
    OutgoingCall,
    Parse,
    PlaceInStream,
    Protocol,
    Request,
    Role,
    Stream,
    ToolChange,
    ToolChoice,
    ToolResult,
    schema_in,
)
from .values import (
    UNFINISHED,
    arguments_as_text,
    check_role,
    is_assistants,
    is_langchains,
    is_list_of_objects,
    joined,
    lost_calls,
    others_in,
    parts_of,
    reasoning_beyond,
    spread,
)

# A message's blocks, taken apart and patched.

_IN_CHATS_WORDS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}
_SDK_FIELDS = ("parsed_output",)


def read_message(message: Mapping[str, Any]) -> Reply:
    check_role(message)
    blocks = parts_of(message.get("content"))
    finish_reason = finish_reason_of(message.get("stop_reason"))
    calls = [
        ServerCall(index, *id_and_name(block), input_of(block), {})
        for index, block in enumerate(blocks)
        if block.get("type") == "tool_use"
    ]
    calls += lost_in(blocks, message.get("usage"), finish_reason)
    text = "".join(_texts(blocks, "text"))
    return Reply(text, "".join(_texts(blocks, "thinking")), calls, {}, finish_reason, Origin("messages", blocks))


def finish_reason_of(stop_reason: str | None) -> str | None:
    return stop_reason and _IN_CHATS_WORDS.get(stop_reason, stop_reason)


def id_and_name(block: Mapping[str, Any]) -> tuple[str, str]:
    """The member of a toolset is not the caller's own tool of that name."""
    return str(block.get("id") or ""), Address(str(block.get("name") or ""), block.get("toolset_name")).flat


def input_of(block: Mapping[str, Any]) -> str:
    return "" if block.get("input") is None else arguments_as_text(block["input"])


def lost_in(blocks: Sequence[Json], usage: Json | None, finish_reason: str | None) -> list[ServerCall]:
    is_empty = not any(block.get("type") != "text" or block.get("text") for block in blocks)
    return lost_calls((usage or {}).get("output_tokens"), finish_reason) if is_empty else []


def _texts(blocks: Sequence[Json], kind: str) -> list[str]:
    return [block.get(kind) or "" for block in blocks if block.get("type") == kind]


def write_call(call: OutgoingCall, blocks: Sequence[Json]) -> Json:
    """With the other fields of the server's own block, if it is one of `blocks`."""
    own = next((block for block in blocks if block.get("type") == "tool_use" and block.get("id") == call.id), {})
    name = own["name"] if own.get("toolset_name") else call.address.flat
    return {**own, "type": "tool_use", "id": call.id, "name": name, "input": call.args}


def unsigned_thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": ""}


def patch_blocks(blocks: Sequence[Json], delivery: Delivery) -> list[Json]:
    """Calls take the places of the server's own, and any more come last. Other blocks are not touched."""
    if delivery.content and not _texts(blocks, "text"):
        place = next((index for index, block in enumerate(blocks) if block.get("type") == "tool_use"), len(blocks))
        blocks = [*blocks[:place], {"type": "text", "text": ""}, *blocks[place:]]
    texts = iter(spread(delivery.content, _texts(blocks, "text")))
    calls = (write_call(call, blocks) for call in delivery.calls)
    thought = reasoning_beyond("".join(_texts(blocks, "thinking")), delivery.reasoning)
    patched: list[Json] = []
    for block in blocks:
        if block.get("type") == "tool_use":
            patched += islice(calls, 1)
        elif block.get("type") == "text":
            text = next(texts)
            if thought:
                patched.append(unsigned_thinking(thought))
                thought = ""
            if text.strip() or text == block.get("text"):  # a blank block would be refused in the history
                patched.append({**block, "text": text})
        else:
            patched.append(block)
    return [*patched, *calls]


def stop_of(sent: Mapping[str, Any], delivery: Delivery) -> Json:
    """The fields that must change in a message or in its last delta."""
    reason = sent.get("stop_reason")
    if delivery.finish_reason == "tool_calls":
        reason = "tool_use"
    elif delivery.finish_reason == "length" and is_clean(reason):
        reason = "max_tokens"
    elif reason == "tool_use":
        reason = "end_turn"
    return {} if reason == sent.get("stop_reason") else {"stop_reason": reason, "stop_sequence": None}


def turns_of(delivery: Delivery) -> list[Json]:
    """No turn for an empty reply, since one with no content is refused."""
    blocks = [others_in(block, _SDK_FIELDS) for block in patch_blocks(delivery.items, delivery)]
    blocks = [block for block in blocks if block.get("type") != "text" or block["text"].strip()]
    return [{"role": "assistant", "content": blocks}] if blocks else []


def new_message(request: Request | None) -> Json:
    return {
        "id": f"msg_{new_id()}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model") if request else "",
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


# A Messages request, read and rewritten.

_MODES = {"any": "required", "tool": "required", "none": "none"}


class MessagesRequest(Request):
    keys = Keys("id", "input", "tool_use_id", "content")
    system_field = "system"
    has_text_arguments = False
    hosted_fields = ("mcp_servers",)

    @property
    def may_be_retried(self) -> bool:
        """A retry would be added to the server's thread."""
        return not self.body.get("thread") and super().may_be_retried

    @property
    def continues_stored_history(self) -> bool:
        return bool((self.body.get("thread") or {}).get("previous_message_id"))

    @property
    def token_limit(self) -> object:
        return self.body.get("max_tokens")

    @cached_property
    def choice(self) -> ToolChoice:
        choice = self.body.get("tool_choice") or {}
        names = [choice["name"]] if choice.get("type") == "tool" else None
        if names and any(tool.get("name") in names and "input_schema" not in tool for tool in self.tools):
            return ToolChoice("hosted")
        return ToolChoice(
            _MODES.get(choice.get("type", ""), "auto"), names, bool(choice.get("disable_parallel_tool_use"))
        )

    @property
    def answer_schema(self) -> Json | None:
        return schema_in((self.body.get("output_config") or {}).get("format") or self.body.get("output_format"))

    @cached_property
    def turns(self) -> list[Json]:
        """As in the other protocols, results are a turn of their own. The server joins it to the user's again."""
        return [part for turn in self.body["messages"] for part in _results_apart(turn)]

    def role_of(self, turn: Json) -> Role:
        return "tool" if self.results_in(turn) else super().role_of(turn)

    def calls_in(self, turn: Json) -> list[Json]:
        return _blocks_in(turn, "tool_use")

    def tool_changes_in(self, turn: Json) -> list[ToolChange]:
        """A compacted part of the history keeps its changes in its block."""
        content = turn.get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        changes = [change for block in blocks for change in block.get("tool_changes") or [block]]
        return [
            ToolChange(change["tool"].get("definition") or change["tool"], change["type"] == "tool_addition")
            for change in changes
            if change.get("type") in ("tool_addition", "tool_removal")
        ]

    def name_and_arguments(self, call: Json) -> tuple[str, object]:
        return call["name"], call.get("input")

    def words_in(self, result: Json) -> str:
        loaded = [f"The tool {name} is loaded, and can be called now." for name in _references_in(result)]
        words = "\n".join(filter(None, [super().words_in(result), *loaded]))
        return f"Error: {words}" if result.get("is_error") else words

    def references_in(self, turn: Json) -> list[str]:
        return [name for result in self.results_in(turn) for name in _references_in(result)]

    def results_in(self, turn: Json) -> list[Json]:
        return _blocks_in(turn, "tool_result")

    def result_for(self, call: Json, text: str) -> Json:
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.get("id"), "content": text}]}

    def turn_with_call(self, call: Json, turn: Json | None) -> Json:
        others = [block for block in parts_of(turn and turn["content"]) if block.get("type") != "tool_use"]
        return {**(turn or {}), "role": "assistant", "content": [*others, call]}

    def turn_with_words(self, turn: Json, written: str) -> Json:
        return self.turn_with_call({"type": "text", "text": written}, turn)

    def turn_with_result(self, result: Json) -> Json:
        return {"role": "user", "content": [result]}

    def with_choice(self, mode: str) -> Request:
        others = without(self.body.get("tool_choice") or {}, "name")
        return self.changed(tool_choice={**others, "type": "any" if mode == "required" else mode})

    def constrained(self, schema: Json) -> Request:
        config = self.body.get("output_config") or {}
        if config.get("format") or not self.wants_reply:
            return self
        wanted = {"type": "json_schema", "schema": schema}
        return MessagesRequest({**self.body, "output_config": {**config, "format": wanted}})

    def without_reasoning(self) -> Request:
        return self.with_turns(list(map(_without_unsigned_thinking, self.turns)))


class CountRequest(MessagesRequest):
    """It asks how many tokens the request would take, and so needs the same rewrites."""

    @property
    def wants_reply(self) -> bool:
        return False


def _blocks_in(turn: Json, kind: str) -> list[Json]:
    content = turn.get("content")
    blocks = content if isinstance(content, list) else ()
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _references_in(result: Json) -> list[str]:
    return [str(block.get("tool_name")) for block in _blocks_in(result, "tool_reference")]


def _results_apart(turn: Json) -> list[Json]:
    results = _blocks_in(turn, "tool_result")
    if not results or len(results) == len(turn["content"]):
        return [turn]
    others = [block for block in parts_of(turn["content"]) if block.get("type") != "tool_result"]
    return [{**turn, "content": results}, {**turn, "content": others}]


def _without_unsigned_thinking(turn: Json) -> Json:
    blocks = parts_of(turn.get("content"))
    kept = [block for block in blocks if block.get("type") != "thinking" or block.get("signature")]
    return turn if len(kept) == len(blocks) else {**turn, "content": kept}


# Reads a Messages stream. A call is judged by its raw `partial_json`, of which the SDK would make a whole object.

EVENT_TYPES = (
    *("message_start", "message_delta", "message_stop", "ping"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
)
_GROWING_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Block:
    """One of the server's blocks, as it arrives."""

    def __init__(self, number: int, data: Json) -> None:
        self.number = number
        self.data = data
        self.kind = data.get("type")
        self._pieces: list[str] = []

    def start(self) -> Reply:
        if self.kind == "tool_use":
            return Reply(calls=[ServerCall(self.number, *id_and_name(self.data), "", {})])
        return self._grow(self.data.get(self.kind) or "") if self.kind in ("text", "thinking") else Reply()

    def add(self, delta: Mapping[str, Any]) -> Reply:
        kind = delta.get("type")
        if kind in _GROWING_FIELDS:
            return self._grow(delta.get(_GROWING_FIELDS[kind]) or "")
        if kind == "signature_delta":
            self.data["signature"] = delta.get("signature")
        elif kind == "citations_delta":
            self.data["citations"] = [*(self.data.get("citations") or ()), delta.get("citation")]
        return Reply()

    def stop(self) -> Reply:
        text = "".join(self._pieces)
        if self.kind in ("text", "thinking"):
            self.data[self.kind] = text
        elif self.kind != "tool_use" and text:  # a tool that the server runs
            self.data["input"] = loads(text)
        elif self.kind == "tool_use" and text.strip() in ("", "{}"):
            # Some send the input with the start, and some send `{}` for one that was cut off.
            arguments = input_of(self.data) if self.data.get("input") else text
            return Reply(calls=[ServerCall(self.number, "", "", arguments, {}, replaces=True)])
        return Reply()

    def _grow(self, text: str) -> Reply:
        self._pieces.append(text)
        if self.kind == "tool_use":
            return Reply(calls=[ServerCall(self.number, "", "", text, {})])
        return Reply(text if self.kind == "text" else "", text if self.kind == "thinking" else "")


class MessageEvents(EventReader):
    def __init__(self) -> None:
        self.blocks: list[Json] = []
        self._open: dict[object, Block] = {}

    def block_of(self, event: Mapping[str, Any]) -> Block | None:
        """The open one that an event is about."""
        return self._open.get(event.get("index"))

    def read(self, event: Mapping[str, Any]) -> Reply:
        kind = event.get("type")
        if kind == "message_start":
            begun = Reply(finish_reason=UNFINISHED, origin=Origin("messages", self.blocks))
            return joined([begun, *map(self.read, events_within(event))])
        if kind == "content_block_start":
            return self._start(event.get("index"), event["content_block"])
        if kind == "content_block_delta":
            return self._add(event.get("index"), event["delta"])
        if kind == "content_block_stop":
            return self._stop(event.get("index"))
        if kind == "message_delta":
            return self._end(event)
        return Reply()

    def _start(self, index: object, data: Json) -> Reply:
        earlier = self._stop(index)  # some servers never count up
        block = self._open[index] = Block(len(self.blocks), dict(data))
        self.blocks.append(block.data)
        return joined([earlier, block.start()])._replace(origin=Origin("messages", self.blocks))

    def _add(self, index: object, delta: Json) -> Reply:
        if index in self._open:
            return self._open[index].add(delta)
        if delta.get("type") == "text_delta":
            return self._start(index, {"type": "text", "text": delta.get("text")})
        raise ValueError("the server sent a delta for a block that is not open")

    def _stop(self, index: object) -> Reply:
        return self._open.pop(index).stop() if index in self._open else Reply()

    def _end(self, event: Mapping[str, Any]) -> Reply:
        stops = [self._stop(index) for index in list(self._open)]
        reason = finish_reason_of((event.get("delta") or {}).get("stop_reason")) or "stop"
        return joined([*stops, Reply(calls=lost_in(self.blocks, event.get("usage"), reason), finish_reason=reason)])


def events_within(start: Mapping[str, Any]) -> list[Json]:
    """The blocks that a `message_start` already holds, as events of their own."""
    events: list[Json] = []
    for index, block in enumerate(parts_of((start.get("message") or {}).get("content"))):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    return events


# Writes a Messages stream. Text goes out in blocks of ours, calls come last, and all others pass, numbered anew.

# The SDK's stream helper adds these, which repeat the raw text.
_HELPER_EVENTS = ("text", "thinking", "input_json", "signature", "citation")


class MessagesStream(Stream):
    prose_paths = (("delta", "text"), ("delta", "thinking"))
    _count = 0
    """How many blocks we have started."""
    _ours: tuple[str, int] | None = None
    """The type and index of our open block."""
    _first_usage: Json | None = None
    """Set once the stream has begun."""

    def __init__(self, request: Request | None) -> None:
        super().__init__(request)
        self._events = MessageEvents()
        self._passing: dict[int, int] = {}
        """Our index for each open block that passes unchanged, by its number."""
        self._text_fields: Json = {}
        self._last_delta: Json = {"type": "message_delta", "delta": {"stop_reason": "end_turn", "stop_sequence": None}}
        self._last: Json = {"type": "message_stop"}

    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        kind = str(event.get("type"))
        if kind == "message_start":
            parse(0, self._events.read(without(event, "message")))
            self.usage = (event.get("message") or {}).get("usage")
            yield from self._begin(event)
            for inner in events_within(event):
                yield from self.feed(inner, parse)
        elif kind.startswith("content_block_"):
            yield from self._feed_block(event, parse)
        elif kind == "message_delta":
            yield from self.show(0, parse(0, self._events.read(event)))
            self.has_finished = True
            self.usage = {**(self.usage or {}), **others_in(event.get("usage") or {}, ())}
            self._last_delta = event
        elif kind == "message_stop":
            self.is_over = True
            self._last = without(event, "message")
        elif kind not in _HELPER_EVENTS:
            yield event

    def show(self, index: int, shown: Delta) -> Iterator[Json]:
        yield from self._begin({})
        if shown.reasoning:
            yield from self._write(unsigned_thinking(""), {"type": "thinking_delta", "thinking": shown.reasoning})
        if shown.text:
            yield from self._write_text({"type": "text_delta", "text": shown.text})

    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        for delivery in deliveries.values():
            yield from ({"type": "content_block_stop", "index": index} for index in self._passing.values())
            yield from self.show(0, Delta(text=delivery.unparsed))
            yield from self._close()
            for call in delivery.calls:
                yield from self._write_call(call)
            if self.has_finished or is_whole:
                delta = self._last_delta.get("delta") or {}
                yield {**self._last_delta, "delta": {**delta, **stop_of(delta, delivery)}, "usage": self._last_usage()}
                yield self._last

    @property
    def has_passed_items(self) -> bool:
        return self._count > 0

    def restart(self) -> None:
        self._events = MessageEvents()
        super().restart()

    def keep_alive(self) -> Json | None:
        return {"type": "ping"}

    def _begin(self, event: Json) -> Iterator[Json]:
        if self._first_usage is None:
            message = {**new_message(self._request), **others_in(event.get("message") or {}, ("content",))}
            self.usage = self._first_usage = message["usage"]
            yield {**event, "type": "message_start", "message": message}

    def _feed_block(self, event: Json, parse: Parse) -> Iterator[Json]:
        yield from self._begin({})
        stopped = self._events.block_of(event)
        shown = parse(0, self._events.read(event))
        block = self._events.block_of(event) or stopped
        if block and block.kind == "text":
            yield from self._feed_text(block, event)
        elif block and block.kind != "tool_use":
            yield from self._pass(block, event)
        yield from self.show(0, shown)

    def _feed_text(self, block: Block, event: Json) -> Iterator[Json]:
        """Our block stays open after the server's has stopped, since text that is held back may still follow."""
        if event["type"] == "content_block_start":
            yield from self._close()
            self._text_fields = dict(block.data)
        elif event["type"] == "content_block_delta" and event["delta"].get("type") != "text_delta":
            yield from self._write_text(event["delta"])

    def _pass(self, block: Block, event: Json) -> Iterator[Json]:
        if event["type"] == "content_block_start":
            yield from self._close()
            self._passing[block.number] = self._next_index()
        yield {**event, "index": self._passing[block.number]}
        if event["type"] == "content_block_stop":
            del self._passing[block.number]

    def _write_text(self, delta: Json) -> Iterator[Json]:
        return self._write({**self._text_fields, "type": "text", "text": ""}, delta)

    def _write_call(self, call: OutgoingCall) -> Iterator[Json]:
        block = write_call(call, self._events.blocks)
        arguments = dumps(block["input"])  # the SDK's parser is stricter than Python's about control characters
        yield from self._write({**block, "input": {}}, {"type": "input_json_delta", "partial_json": arguments})
        yield from self._close()

    def _write(self, empty_block: Json, delta: Json) -> Iterator[Json]:
        if self._ours is None or self._ours[0] != empty_block["type"]:
            yield from self._close()
            self._ours = (empty_block["type"], self._next_index())
            yield {"type": "content_block_start", "index": self._ours[1], "content_block": empty_block}
        yield {"type": "content_block_delta", "index": self._ours[1], "delta": delta}

    def _close(self) -> Iterator[Json]:
        if self._ours:
            yield {"type": "content_block_stop", "index": self._ours[1]}
            self._ours = None

    def _next_index(self) -> int:
        self._count += 1
        return self._count - 1

    def _last_usage(self) -> Json:
        """The server's own counts, and any that a retry has raised."""
        first = self._first_usage or {}
        changed = {key: value for key, value in (self.usage or {}).items() if value != first.get(key)}
        return {"output_tokens": 0, **(self._last_delta.get("usage") or {}), **changed}


_COUNT = "/messages/count_tokens"
_ERROR_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Messages(Protocol):
    name = "messages"
    llama_server_obeys_schema = False
    routes = ("/messages", _COUNT)

    def recognises(self, data: Mapping[str, Any]) -> bool:
        if is_langchains(data):  # it keeps such blocks beside its own `tool_calls`
            return False
        kinds = [block.get("type") for block in parts_of(data.get("content"))]
        if data.get("type") == "message":
            return "output_text" not in kinds  # an item of Responses has that type too
        return data.get("type") in EVENT_TYPES or ("tool_use" in kinds and not data.get("tool_calls"))

    def place_in_stream(self, data: Mapping[str, Any]) -> PlaceInStream | None:
        places: dict[object, PlaceInStream] = {"message_start": "first", "message_stop": "last"}
        return places.get(data["type"], "middle") if data.get("type") in EVENT_TYPES else None

    def request_of(self, path: str, body: Json) -> Request | None:
        if not (is_list_of_objects(body.get("messages")) and is_list_of_objects(body.get("tools") or [])):
            return None
        return CountRequest(body) if path.endswith(_COUNT) else MessagesRequest(body)

    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        is_empty = whole.get("type") == "message" and whole.get("content", ()) is None  # Ollama's way to write []
        is_reply = (is_empty or isinstance(whole.get("content"), list)) and is_assistants(whole)
        return [read_message(whole)] if is_reply else []

    def read_first(self, whole: Mapping[str, Any]) -> Reply | None:
        return read_message(whole) if "content" in whole else None

    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        (delivery,) = deliveries
        patched = {**whole, "content": patch_blocks(parts_of(whole["content"]), delivery)}
        return {**patched, **stop_of(whole, delivery)} if "stop_reason" in whole else patched

    def response_from_text(self, text: str, request: Request) -> Json:
        return {**new_message(request), "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}

    def event_reader(self) -> EventReader:
        return MessageEvents()

    def stream(self, request: Request | None) -> Stream:
        return MessagesStream(request)

    def error(self, status: int, code: str, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}

    def history(self, delivery: Delivery) -> list[Json]:
        return turns_of(delivery)

    def results(self, outcomes: Sequence[ToolResult], feedback: Feedback | None) -> list[Json]:
        """All in the very next message, the results first."""
        blocks: list[Json] = []
        for outcome in outcomes:
            block = {"type": "tool_result", "tool_use_id": outcome.call.id, "content": outcome.text}
            blocks.append({**block, "is_error": True} if outcome.is_error else block)
        if feedback:
            blocks.append({"type": "text", "text": feedback.text})
        return [{"role": "user", "content": blocks}] if blocks else []

    def tool(self, definition: Json) -> Json:
        function = definition["function"]
        schema = {"type": "object", **(function.get("parameters") or {"properties": {}})}
        return {**without(function, "parameters", "strict"), "input_schema": schema}


MESSAGES = Messages()
