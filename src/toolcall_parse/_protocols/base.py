"""What a protocol must provide, and the neutral types that it is given. No I/O, and no parsing of calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._reply import Address, Fields, Json, Reply
from .._text import exact_json
from .framing import SSE, Framing
from .prompt import Prompt, ToolChoice
from .values import joined_content, text_of

PlaceInStream = Literal["first", "middle", "last"]
Role = Literal["system", "user", "assistant", "tool", "other"]
_MAX_RECORDS = 1024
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


class AddedCalls:
    """The calls that we added to the latest responses that a server may have stored without them."""

    def __init__(self) -> None:
        self._calls: dict[str, list[Json]] = {}

    def of(self, record_id: str) -> list[Json]:
        return self._calls.get(record_id, [])

    def remember(self, record_id: str, calls: list[Json]) -> None:
        self._calls.pop(record_id, None)
        self._calls[record_id] = calls
        for oldest in list(self._calls)[:-_MAX_RECORDS]:
            self._calls.pop(oldest, None)


Parse = Callable[[int, Reply], Delta]
"""Takes what an event adds to the reply with this index. Only chat has more than one."""


class Request(ABC):
    """A request's body. Each rewrite gives a new request."""

    keys: Keys
    turns_field = "messages"
    system_field: str | None = None
    """Where the system prompt goes, unless that is a turn."""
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
        """False where the answer is no reply to mend, such as a count of tokens."""
        return True

    @property
    def may_be_emulated(self) -> bool:
        return True

    @property
    def may_be_retried(self) -> bool:
        return True

    @property
    def tools(self) -> list[Json]:
        tools: list[Json] = self.body.get("tools") or []
        return tools

    @property
    @abstractmethod
    def choice(self) -> ToolChoice: ...

    @property
    @abstractmethod
    def answer_schema(self) -> Json | None:
        """What an answer must fit, if the caller asks for one in JSON."""

    @abstractmethod
    def is_used_up_by(self, usage: Json) -> bool:
        """Whether the reply took every token that the request allowed. Some servers then still say that it finished."""

    # Its history

    @property
    def turns(self) -> list[Json]:
        turns: list[Json] = self.body[self.turns_field]
        return turns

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

    def results_in(self, turn: Json) -> list[Json]:
        return [turn] if self.role_of(turn) == "tool" else []

    def said(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    @abstractmethod
    def result_for(self, call: Json, text: str) -> Json:
        """A turn that answers one of `calls_in`."""

    def merged(self, turns: Sequence[Json]) -> list[Json]:
        """With the user's messages in a row made one, and the assistant's too."""
        merged: list[Json] = []
        for turn in turns:
            role = self.role_of(turn)
            follows_own = merged and role in ("user", "assistant") and self.role_of(merged[-1]) == role
            if follows_own and not self.calls_in(merged[-1]):
                turn = self._joined(merged.pop(), turn)
            merged.append(turn)
        return merged

    def _joined(self, first: Json, second: Json) -> Json:
        fields = Fields()
        for turn in (first, second):
            fields.add({key: turn[key] for key in self.growing_fields if turn.get(key)})
        content = joined_content(first.get("content"), second.get("content"))
        return {**first, **second, **fields.joined(), "content": content}

    # Rewrites

    def with_turns(self, turns: Sequence[Json]) -> Request:
        return self if turns == self.turns else self.changed(**{self.turns_field: list(turns)})

    def with_choice(self, mode: str) -> Request:
        """With a `tool_choice` that names no tool."""
        return self.changed(tool_choice=mode)

    @abstractmethod
    def emulated(self, prompt: Prompt) -> Request:
        """With the tools in the system prompt, and earlier calls and results as plain turns."""

    @abstractmethod
    def constrained(self, schema: Json) -> Request:
        """With a reply that must fit the schema. Itself, if the caller already asks for a format."""

    def set_aside(self) -> Request:
        """For a retry that only adds to an earlier reply."""
        return self

    @abstractmethod
    def without_reasoning(self) -> Request:
        """Without the kind of reasoning that we add to replies. Itself, if its history has none."""

    def restore_in(self, response: Json, sent: Request) -> Json:
        """Where a response or an event repeats what we `sent`, the caller must see its own request."""
        return response

    def with_recovered_calls(self, added: AddedCalls) -> Request:
        """With what is missing from the history that the server keeps."""
        return self

    def record(self, response: Json, added: AddedCalls) -> None:  # noqa: B027
        """Note what `with_recovered_calls` will need, from the response that the caller got."""


def reaches(count: object, limit: object) -> bool:
    return isinstance(count, int) and isinstance(limit, int) and 0 < limit <= count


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


@dataclass
class Round:
    """What the assistant said in one go, and the results that follow it. A user's turn is a round with no calls."""

    turns: list[Json] = field(default_factory=list)
    answered: list[tuple[Json, Json]] = field(default_factory=list)
    """Each call that has a result, with that result."""
    unanswered: list[Json] = field(default_factory=list)
    strays: list[Json] = field(default_factory=list)
    """The turns whose results answer none of its calls."""


def rounds_of(request: Request) -> list[Round]:
    rounds = [Round()]
    last_role = None
    for turn in request.turns:
        role = request.role_of(turn)
        if role == "user" or (role == "assistant" and last_role != "assistant"):
            rounds.append(Round())
        if role not in ("system", "other"):
            last_role = role
        current = rounds[-1]
        current.turns.append(turn)
        current.unanswered += request.calls_in(turn)
        were_paired = [_pair(result, current, request) for result in request.results_in(turn)]
        if were_paired and not any(were_paired):
            current.strays.append(turn)
    return rounds


def _pair(result: Json, current: Round, request: Request) -> bool:
    """By id. Ollama's calls and results may have none, and then go by their order."""
    result_id = result.get(request.keys.result_id)
    for call in current.unanswered:
        call_id = call.get(request.keys.call_id)
        if call_id == result_id or not (call_id and result_id):
            current.unanswered.remove(call)
            current.answered.append((call, result))
            return True
    return False
