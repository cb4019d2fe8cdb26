"""What a protocol must provide, and the neutral types that it is given. No I/O, and no parsing of calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Any, Literal, NamedTuple

from .._core import exact_json
from .._core.caches import BoundedCache
from .._core.reply import SHAPE_ERRORS, Address, Fields, Json, Reply, identity, is_hosted, loads, without
from .framing import SSE, Framing
from .values import function_of, joined_content, text_of

RECORD = "toolcall_parse"
"""The field in which a reply says what help it needed."""

Path = tuple[str | int, ...]
"""The keys and indices that lead to a value in an event."""
PlaceInStream = Literal["first", "middle", "last"]
Role = Literal["system", "user", "assistant", "tool", "other"]
_STOP_KEYS = ("stop", "stop_sequences")
_SPEAKERS = ("user", "assistant", "tool")
_ROLES: dict[object, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Keys(NamedTuple):
    """What a protocol names the parts of a call and of a result in a history."""

    call_id: str
    arguments: str
    result_id: str
    result: str


class CallPiece(NamedTuple):
    """More of a call whose arguments flow. The first piece has the name."""

    id: str
    name: str | None
    arguments: str


class Delta(NamedTuple):
    """What a stream may pass on now."""

    reasoning: str = ""
    """Only what was written in the text. The server's own passes as it came."""
    text: str = ""
    pieces: Sequence[CallPiece] = ()


class OutgoingCall(NamedTuple):
    """A call that is to be written."""

    id: str
    address: Address
    arguments: str
    extras: Json

    @property
    def args(self) -> Json:
        args: Json = exact_json.loads(self.arguments)
        return args


class Delivery(NamedTuple):
    """One reply, as the caller or the history is to get it."""

    text: str
    unparsed: str
    """Text that follows the content, and that a stream has not shown: rejected attempts, or a retry's answer."""
    reasoning: str
    calls: Sequence[OutgoingCall]
    rejections: Sequence[str]
    """The reason for each."""
    finish_reason: str
    """In chat's words."""
    extras: Json
    items: Sequence[Json]
    """With `extras`, what else the server sent. Both are empty if that was in another protocol."""

    @property
    def content(self) -> str:
        return self.text + self.unparsed


class ToolResult(NamedTuple):
    """What came of running a call."""

    call: OutgoingCall
    text: str
    is_error: bool


class Feedback(NamedTuple):
    attempts: str
    text: str
    """Why they were rejected."""


MissingTurns = BoundedCache[str, list[Json]]
"""What a server's stored history lacks, by its id: the calls that we added, and results for those that we held back."""


class ToolChoice(NamedTuple):
    """What a request asks of the reply's calls."""

    mode: str = "auto"
    """Or "none", or "required", or "hosted" where it forces a tool that the server defines."""
    names: Sequence[str] | None = None
    """The only tools that may be called."""
    is_single: bool = False

    @property
    def is_understood(self) -> bool:
        return self.mode in ("auto", "none", "required", "hosted")

    def allows(self, name: str) -> bool:
        return self.mode not in ("none", "hosted") and (self.names is None or name in self.names)


class ToolChange(NamedTuple):
    """A tool that the history adds or withdraws. It may only refer to one by its name."""

    tool: Json
    is_offered: bool = True


Parse = Callable[[int, Reply], Delta]
"""Takes what an event adds to the reply with this index. Only chat has more than one."""


class Request(ABC):
    """A request's body. Each rewrite gives a new request."""

    keys: Keys
    turns_field = "messages"
    system_field: str | None = None
    """Where the system prompt goes, unless that is a turn."""
    text_type = "text"
    """That of a part of a user's message."""
    has_text_arguments = True
    output_count = "output_tokens"
    """The key under which its usage counts the reply's tokens."""
    hosted_fields: tuple[str, ...] = ()
    """Apart from `tools`, those that let the server run a tool."""
    growing_fields: tuple[str, ...] = ()
    """What a message says apart from its content. These add up when two are joined."""

    def __init__(self, body: Json) -> None:
        self.body = body

    def changed(self, **fields: object) -> Request:
        return type(self)({**self.body, **fields})

    # What it asks for

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def wants_reply(self) -> bool:
        """False where the answer is no reply to mend, such as a count of tokens, or one that only fills a cache."""
        options = self.body.get("prompt_cache_options") or {}
        return not (self.token_limit == 0 or options.get("prewarm"))

    @property
    def may_get_silence(self) -> bool:
        """Whether an empty reply can be right: after a tool's result or the model's own words, or at a stop word."""
        return self.has_stop_words or self.last_speaker in ("tool", "assistant")

    @property
    def has_stop_words(self) -> bool:
        return any(fields.get(key) for fields in (self.body, self._options) for key in _STOP_KEYS)

    @property
    def _options(self) -> Json:
        """Where Ollama keeps what the others have in the body."""
        return self.body.get("options") or {}

    @property
    def may_be_emulated(self) -> bool:
        return True

    @property
    def may_be_retried(self) -> bool:
        """A retry must offer no hosted tool, and only those in the body can be left out."""
        return not any(is_hosted(change.tool) for change in self._tool_changes if change.is_offered)

    @cached_property
    def tools(self) -> list[Json]:
        """Those in the body, as the history has changed them. A function that it defines again is still one tool."""
        tools: list[Json] = self.body.get("tools") or []
        if not self._tool_changes:
            return tools
        defined: dict[object, Json] = {_key_of(tool): tool for tool in tools}
        is_offered: dict[object, bool] = {}
        for change in self._tool_changes:
            is_offered[_name_of(change.tool)] = change.is_offered
            if change.is_offered and not str(change.tool.get("type")).endswith("reference"):
                defined[_key_of(change.tool)] = change.tool
        return [tool for tool in defined.values() if is_offered.get(_name_of(tool), True)]

    @cached_property
    def _tool_changes(self) -> list[ToolChange]:
        return list(chain.from_iterable(map(self.tool_changes_in, self.turns)))

    @property
    def loaded_tools(self) -> list[Json]:
        """`tools`, less the deferred ones that the caller's own search has yet to load."""
        if any(map(_is_servers_search, self.tools)):  # it finds only what is in the request's `tools`
            return self.tools
        added = {id(change.tool) for change in self._tool_changes}
        named = {name for turn in self.turns for name in self.references_in(turn)}
        named |= {_name_of(change.tool) for change in self._tool_changes}

        def loaded(tools: list[Json]) -> list[Json]:
            return [tool for tool in tools if not tool.get("defer_loading") or _name_of(tool) in named]

        return [
            {**tool, "tools": loaded(tool["tools"])} if "tools" in tool and id(tool) not in added else tool
            for tool in loaded(self.tools)
        ]

    @property
    def has_other_kinds(self) -> bool:
        """Whether `with_plain_functions` has anything to change."""
        return False

    @property
    def has_unseen_tools(self) -> bool:
        """Whether the server may hold tools that the request does not show."""
        return self.continues_stored_history

    @property
    @abstractmethod
    def choice(self) -> ToolChoice: ...

    @property
    @abstractmethod
    def answer_schema(self) -> Json | None:
        """What an answer must fit, if the caller asks for one in JSON."""

    @property
    @abstractmethod
    def token_limit(self) -> object: ...

    def is_used_up_by(self, usage: Json) -> bool:
        """Whether the reply took every token that the request allowed. Some servers then still say that it finished."""
        return equals_limit(usage.get(self.output_count), self.token_limit)

    # Its history

    @property
    def turns(self) -> list[Json]:
        turns: list[Json] = self.body[self.turns_field]
        return turns

    @property
    def last_speaker(self) -> Role | None:
        return next(filter(_SPEAKERS.__contains__, map(self.role_of, reversed(self.turns))), None)

    @property
    def question(self) -> str:
        """What the user last wrote."""
        asked = (text_of(turn.get("content")) for turn in reversed(self.turns) if self.role_of(turn) == "user")
        return next(asked, "")

    @property
    def has_history_to_mend(self) -> bool:
        """Whether it is ours to act on even with no tools."""
        return any(map(self.calls_in, self.turns)) or self.without_reasoning() is not self

    @property
    def continues_stored_history(self) -> bool:
        return False

    def role_of(self, turn: Json) -> Role:
        return _ROLES.get(str(turn.get("role")), "other")

    @abstractmethod
    def calls_in(self, turn: Json) -> list[Json]:
        """The turn's own objects, and not copies."""

    @abstractmethod
    def tool_changes_in(self, turn: Json) -> list[ToolChange]: ...

    @abstractmethod
    def name_and_arguments(self, call: Json) -> tuple[str, object]:
        """As a model is shown them."""

    def identity_of(self, call: Json) -> str:
        """The same as that of an equal call in a reply."""
        try:
            name, arguments = self.name_and_arguments(call)
        except SHAPE_ERRORS:  # it is for the server to refuse
            return ""
        return identity(name, loads(arguments) if isinstance(arguments, str) else arguments)

    def arguments_of(self, call: Json) -> object:
        """As a value, or `None` if they are text that is no JSON."""
        arguments = function_of(call).get(self.keys.arguments)
        return loads(arguments) if isinstance(arguments, str) else arguments

    def words_in(self, result: Json) -> str:
        return text_of(result.get(self.keys.result))

    def references_in(self, turn: Json) -> list[str]:
        """The names of the deferred tools that it loads."""
        return []

    def results_in(self, turn: Json) -> list[Json]:
        return [turn] if self.role_of(turn) == "tool" else []

    def said(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    @abstractmethod
    def result_for(self, call: Json, text: str) -> Json:
        """A turn that answers one of `calls_in`."""

    def turn_with_call(self, call: Json, turn: Json | None) -> Json:
        """With no other call, and with all else that `turn` holds."""
        return {**(turn or {"role": "assistant", "content": ""}), "tool_calls": [call]}

    @abstractmethod
    def turn_with_words(self, turn: Json, written: str) -> Json:
        """With this text in place of its calls."""

    def turn_with_result(self, result: Json) -> Json:
        """For one of `results_in`."""
        return {**result, "role": "tool"} if "role" in result else result

    def merged(self, turns: Sequence[Json]) -> list[Json]:
        """With the user's messages in a row made one, and the assistant's too."""
        groups: list[list[Json]] = []
        for role, run in groupby(turns, lambda turn: "role" in turn and self.role_of(turn)):
            is_joinable = role in ("user", "assistant")
            for position, turn in enumerate(run):
                if position and is_joinable and not self.calls_in(groups[-1][-1]):
                    groups[-1].append(turn)
                else:
                    groups.append([turn])
        return [self._joined(group) if len(group) > 1 else group[0] for group in groups]

    def _joined(self, turns: list[Json]) -> Json:
        """A message has one `name`. So where several people speak, the text says who."""
        if any(turn.get("name") != turns[0].get("name") for turn in turns):
            turns = list(map(_with_speaker, turns))
        whole: Json = {}
        fields = Fields()
        for turn in turns:
            whole.update(turn)
            fields.add({key: turn[key] for key in self.growing_fields if turn.get(key)})
        return {**whole, **fields.joined(), "content": joined_content(*(turn.get("content") for turn in turns))}

    # Rewrites

    def with_turns(self, turns: Sequence[Json]) -> Request:
        return self if turns == self.turns else self.changed(**{self.turns_field: list(turns)})

    def with_choice(self, mode: str) -> Request:
        """With a `tool_choice` that names no tool."""
        return self.changed(tool_choice=mode)

    def without_tools(self) -> Request:
        return type(self)(without(self.body, "tools", "tool_choice", "parallel_tool_calls"))

    @abstractmethod
    def constrained(self, schema: Json) -> Request:
        """With a reply that must fit the schema. Itself, if the caller already asks for a format."""

    def with_plain_functions(self, functions_of: Callable[[Json], list[Json]]) -> Request:
        """With `custom` and `namespace` tools as the functions that they offer, in the history too."""
        return self

    def without_hosted_tools(self) -> Request:
        """For a retry, in which a search or a payment must not run unseen."""
        tools = self.body.get("tools") or []
        if not any(map(is_hosted, tools)) and self.body.keys().isdisjoint(self.hosted_fields):
            return self
        kept = [without(tool, "defer_loading") for tool in tools if not is_hosted(tool)]  # nothing could load them
        body = without(self.body, "tools", *self.hosted_fields)
        return type(self)({**body, "tools": kept} if kept else body)

    def set_aside(self) -> Request:
        """For a retry that only adds to an earlier reply."""
        return self

    @abstractmethod
    def without_reasoning(self) -> Request:
        """Without the kind of reasoning that we add to replies. Itself, if its history has none."""

    def restore_in(self, response: Json, sent: Request) -> Json:
        """Where a response or an event repeats what we `sent`, the caller must see its own request."""
        return response

    def with_missing_turns(self, missing: MissingTurns) -> Request:
        """With what is missing from the history that the server keeps."""
        return self

    def note_missing_turns(self, stored: Sequence[Json], delivered: Json, missing: MissingTurns) -> None:  # noqa: B027
        """Note what `with_missing_turns` will need, from the items that the server stored and the caller's response."""


def _name_of(tool: Json) -> str:
    return str(function_of(tool).get("name") or tool.get("server_label") or tool.get("type"))


def _is_servers_search(tool: Json) -> bool:
    return str(tool.get("type")).startswith("tool_search") and tool.get("execution") != "client"


def _key_of(tool: Json) -> object:
    """A namespace may come again with other members, which then count too."""
    return id(tool) if tool.get("type") == "namespace" else _name_of(tool)


def _with_speaker(turn: Json) -> Json:
    if not turn.get("name"):
        return turn
    return {**without(turn, "name"), "content": joined_content(f"{turn['name']}:", turn.get("content"))}


def equals_limit(count: object, limit: object) -> bool:
    """A server that went past the limit did not cut the reply at it."""
    return isinstance(count, int) and 0 < count == limit


def schema_in(wanted: object) -> Json | None:
    """That of a response format, which chat nests one level deeper than the others."""
    if not isinstance(wanted, dict) or wanted.get("type") not in ("json_schema", "json_object"):
        return None
    schema = (wanted.get("json_schema") or wanted).get("schema")
    return schema if isinstance(schema, dict) else {}


class EventReader(ABC):
    """Reads one stream's events, in order."""

    @abstractmethod
    def read(self, event: Mapping[str, Any]) -> Reply:
        """What the event adds to the first reply."""


class Stream(ABC):
    """Makes a server's stream into the one that the protocol's own SDK expects.

    Prose passes at once. Calls, the finish reason and the usage wait for `finish`.
    """

    prose_paths: tuple[Path, ...]
    """Where an event may have text or reasoning."""
    usage: Json | None = None
    whole: Json | None = None
    """The response that was sent, where the last event holds it."""
    is_over = False
    """The server has sent its last event."""
    has_finished = False
    """The server has said why generation ended."""

    def __init__(self, request: Request | None) -> None:
        self._request = request

    @abstractmethod
    def feed(self, event: Json, parse: Parse) -> Iterator[Json]:
        """The events to send for one of the server's. Its text and calls go to `parse`."""

    @abstractmethod
    def show(self, index: int, shown: Delta) -> Iterator[Json]:
        """The events for what was held back. If the stream has not begun, they begin it."""

    @abstractmethod
    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        """The unparsed text, the calls that have not flowed, and the end. Unless `is_whole`, the server broke off."""

    @property
    def has_passed_items(self) -> bool:
        """Whether the caller has a block or an item of the server's own, such as signed reasoning."""
        return False

    def restart(self) -> None:
        """Forget the server's stream, of which the caller has only the opening events, so that another can follow."""
        self.usage = None
        self.is_over = self.has_finished = False

    def numbered(self, event: Json) -> Json:
        """For each event that is sent. The event itself, unless the protocol counts them."""
        return event

    def keep_alive(self) -> Json | None:
        """An event that says nothing, or `None` for a comment."""
        return None


class Protocol(ABC):
    name: str
    routes: tuple[str, ...]
    """How the paths of its requests end."""
    framing: Framing = SSE
    has_text_arguments = False
    """True if a call's arguments are text, so that its SDKs cope with JSON that is broken or never closed."""
    may_be_llama_server = True
    llama_server_obeys_schema = True

    @abstractmethod
    def recognises(self, data: Mapping[str, Any]) -> bool:
        """Whether this response or event is in it."""

    @abstractmethod
    def place_in_stream(self, data: Mapping[str, Any]) -> PlaceInStream | None:
        """`None` if it is no event."""

    @abstractmethod
    def request_of(self, path: str, body: Json) -> Request | None:
        """`None` if it is not ours to act on. What is not well formed is for the server to refuse."""

    @abstractmethod
    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        """The replies in a whole response. None, if it is something else."""

    def read_first(self, whole: Mapping[str, Any]) -> Reply | None:
        """The same for a caller's own object. A message that is not the assistant's raises."""
        return next(iter(self.read(whole)), None)

    @abstractmethod
    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        """The response with one delivery for each reply. It equals `whole` if nothing needs to change."""

    @abstractmethod
    def response_from_text(self, text: str, request: Request) -> Json:
        """The response that the server would have sent, had it not tried to parse `text`."""

    @abstractmethod
    def event_reader(self) -> EventReader: ...

    @abstractmethod
    def stream(self, request: Request | None) -> Stream: ...

    @abstractmethod
    def error(self, status: int, code: str, message: str) -> Json:
        """The body of an error of our own."""

    def error_event(self, status: int, code: str, message: str) -> Json:
        return self.error(status, code, message)

    def usage_in(self, whole: Json) -> Json | None:
        usage = whole.get("usage")
        return usage if isinstance(usage, dict) else None

    def with_usage(self, whole: Json, usage: Json) -> Json:
        return {**whole, "usage": usage}

    def with_record(self, last: Json, record: Json) -> Json:
        """For a whole response, or a stream's last event."""
        return {**last, RECORD: record}

    def tool(self, definition: Json) -> Json:
        """A function as its requests offer it, from chat's definition."""
        return definition

    @abstractmethod
    def history(self, delivery: Delivery) -> list[Json]:
        """The reply as a later request holds it."""

    def results(self, outcomes: Sequence[ToolResult], feedback: Feedback | None) -> list[Json]:
        """What follows the reply in that request."""
        turns = list(map(self.result, outcomes))
        if feedback and turns:  # Mistral refuses a user's turn right after a tool's
            turns.append(self.said("assistant", feedback.attempts))
        return [*turns, self.said("user", feedback.text)] if feedback else turns

    def result(self, outcome: ToolResult) -> Json:
        return {"role": "tool", "tool_call_id": outcome.call.id, "content": outcome.text}

    def said(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}


# A request's history as rounds of calls and their results, in any protocol.


class Round(NamedTuple):
    """What the assistant said in one go, and the results that follow it. A user's turn is a round with no calls."""

    turns: list[Json]
    answered: list[tuple[Json, Json]]
    """Each call that has a result, with that result."""
    strays: list[Json]
    """The results that answer none of its calls."""


def rounds_of(request: Request) -> list[Round]:
    return list(latest_rounds(request))[::-1]


def latest_rounds(request: Request) -> Iterator[Round]:
    """The last comes first, so that a look at a few does not cost the whole history."""
    turns = request.turns
    end = len(turns)
    start: int | None = None  # of the assistant's turns in a row, as far as they have been seen
    for place in reversed(range(end)):
        role = request.role_of(turns[place])
        if start is not None and role in ("user", "tool"):
            yield _round_of(turns[start:end], request)
            end, start = start, None
        if role == "assistant":
            start = place
        elif role == "user":
            yield _round_of(turns[place:end], request)
            end = place
    if start is not None:
        yield _round_of(turns[start:end], request)
    yield _round_of(turns[: end if start is None else start], request)


def _round_of(turns: list[Json], request: Request) -> Round:
    past = Round(turns, [], [])
    waiting: dict[str, deque[Json]] = OrderedDict()  # a plain dict is slow to give its first key after deletions
    for turn in turns:
        for call in request.calls_in(turn):
            waiting.setdefault(str(call.get(request.keys.call_id) or ""), deque()).append(call)
        for result in request.results_in(turn):
            answered = _take_call(waiting, str(result.get(request.keys.result_id) or ""))
            if answered is None:
                past.strays.append(result)
            else:
                past.answered.append((answered, result))
    return past


def _take_call(waiting: dict[str, deque[Json]], result_id: str) -> Json | None:
    """By id. Ollama's calls and results may have none, and then go by their order."""
    call_id = result_id or next(iter(waiting), "")
    if call_id not in waiting:
        call_id = ""
    if call_id not in waiting:
        return None
    call = waiting[call_id].popleft()
    if not waiting[call_id]:
        del waiting[call_id]
    return call
