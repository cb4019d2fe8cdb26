"""What a protocol must provide, and the neutral types that it is given. No I/O, and no parsing of calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._reply import Address, Json, Reply
from .._results import Extraction, ToolCall
from .framing import SSE, Framing

if TYPE_CHECKING:
    from .prompt import Prompt


class Choice(NamedTuple):
    """What a request asks of the reply's calls."""

    mode: str = "auto"
    """Or "none", or "required"."""
    names: Sequence[str] | None = None
    """The only tools that may be called."""
    is_single: bool = False


class Piece(NamedTuple):
    """More of a call whose arguments flow. The first piece has the name."""

    id: str
    name: str | None
    arguments: str


class Shown(NamedTuple):
    """What a stream may pass on now."""

    reasoning: str = ""
    """Only what was written in the text. The server's own passes as it came."""
    text: str = ""
    pieces: Sequence[Piece] = ()


class Delivery(NamedTuple):
    """What the caller is to get of one reply."""

    result: Extraction
    calls: Sequence[ToolCall]
    unparsed: str
    """The text of the attempts that are not delivered as calls, to follow the content."""
    finish_reason: str
    """In chat's words."""
    addresses: Mapping[str, Address]

    @property
    def content(self) -> str:
        return (self.result.content or "") + self.unparsed

    def address_of(self, call: ToolCall) -> Address:
        return self.addresses.get(call.function.name) or Address(call.function.name)


Parse = Callable[[int, Reply], Shown]
"""Takes what an event adds to the reply with this index. Only chat has more than one."""


class Request(ABC):
    """A request's body. Nothing changes it: each rewrite gives a new request."""

    wants_reply = True
    """False where the answer is no reply to mend, such as a count of tokens."""

    def __init__(self, body: Json) -> None:
        self.body = body

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def token_limit(self) -> int | None:
        """Needed only where a reply does not say that it was cut off."""
        return None

    @property
    def tools(self) -> list[Json]:
        tools: list[Json] = self.body.get("tools") or []
        return tools

    @property
    @abstractmethod
    def choice(self) -> Choice: ...

    @property
    @abstractmethod
    def question(self) -> str:
        """What the user last wrote."""

    @abstractmethod
    def emulated(self, prompt: Prompt) -> Request:
        """With the tools in the system prompt, and earlier calls and results as plain turns."""

    @abstractmethod
    def constrained(self, schema: Json) -> Request:
        """With a reply that must fit the schema. Itself, if the caller already asks for a format."""

    @abstractmethod
    def followed_by(self, result: Extraction, attempt: str, feedback: str) -> Request:
        """With two more turns: the `attempt`, beside the reasoning in `result`, and the user's `feedback`."""

    @abstractmethod
    def without_reasoning(self) -> Request:
        """Without the kind of reasoning that we add to replies. Itself, if its history has none."""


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
    def show(self, index: int, shown: Shown) -> Iterator[Json]:
        """The events for what was held back. If the stream has not begun, they begin it."""

    @abstractmethod
    def finish(self, deliveries: Mapping[int, Delivery], *, is_whole: bool) -> Iterator[Json]:
        """The unparsed text, the calls that have not flowed, and the end. Unless `is_whole`, the server broke off."""

    def keep_alive(self) -> Json | None:
        """An event that says nothing, or `None` for a comment."""
        return None


class Protocol(ABC):
    name: str
    routes: tuple[str, ...]
    """How the paths of its requests end."""
    framing: Framing = SSE
    streams_arguments = False
    """Whether its clients take a call that never becomes whole for what it is."""

    @abstractmethod
    def request_of(self, path: str, body: Json) -> Request | None:
        """`None` if it is not ours to act on. What is not well formed is for the server to refuse."""

    @abstractmethod
    def read(self, whole: Mapping[str, Any], request: Request | None = None) -> list[Reply]:
        """The replies in a whole response. None, if it is something else."""

    @abstractmethod
    def patch(self, whole: Json, deliveries: Sequence[Delivery]) -> Json:
        """The response with one delivery for each reply. It equals `whole` if nothing needs to change."""

    @abstractmethod
    def made_up(self, text: str, request: Request) -> Json:
        """The response that the server would have sent, had it not tried to parse `text`."""

    @abstractmethod
    def event_reader(self) -> EventReader: ...

    @abstractmethod
    def stream(self, request: Request | None) -> Stream: ...

    @abstractmethod
    def error(self, status: int, code: str, message: str) -> Json:
        """The body of an error of our own, which is also a stream's last event."""

    def usage_in(self, whole: Json) -> Json | None:
        usage = whole.get("usage")
        return usage if isinstance(usage, dict) else None

    def with_usage(self, whole: Json, usage: Json) -> Json:
        return {**whole, "usage": usage}
