"""Tasks of several steps, and the loop that is run on them."""

from __future__ import annotations

import contextlib
import datetime
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from ..._agent.faults import message_in
from ..._core.exact_json import canonical
from ..._core.reply import SHAPE_ERRORS, Json, loads, new_id
from ..._results import ToolCallError
from ..._tools.toolset import Toolset
from ..._wire.values import arguments_as_text
from . import Model, Response, is_valid

# Three small worlds in memory, for an agent to act on. Their public methods are its tools. A tool trusts its arguments,
# as most real ones do. What an agent achieved is judged by `state` alone.

Value = TypeVar("Value")
Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


class World(ABC):
    @property
    def tools(self) -> dict[str, Callable[..., object]]:
        return {name: getattr(self, name) for name in vars(type(self)) if not name.startswith("_")}

    @property
    def state(self) -> list[list[str]]:
        """Its records in no order, and with no regard to letter case or to space around a value."""
        return sorted([str(value).strip().casefold() for value in record] for record in self._records())

    @abstractmethod
    def _records(self) -> Iterable[Iterable[object]]: ...


class Files(World):
    def __init__(self) -> None:
        self._files = {
            "notes.txt": "Water the ferns.",
            "draft.txt": "The harbour opens at six.",
            "port.txt": "8412",
            "next.txt": "draft.txt",
            "build.log": "ok",
            "test.log": "failed",
        }

    def list_files(self) -> list[str]:
        """List the names of all files."""
        return sorted(self._files)

    def read_file(self, path: str) -> str:
        """Read the text of a file."""
        return found(self._files, path, "file")

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace its text."""
        self._files[path] = content
        return f"Wrote {path}."

    def rename_file(self, path: str, new_path: str) -> str:
        """Give a file another name."""
        content = found(self._files, path, "file")
        del self._files[path]
        self._files[new_path] = content
        return f"Renamed {path} to {new_path}."

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        found(self._files, path, "file")
        del self._files[path]
        return f"Deleted {path}."

    def _records(self) -> Iterable[Iterable[object]]:
        return self._files.items()


class Orders(World):
    def __init__(self) -> None:
        self._stock = {"rope": 12, "chalk": 0, "lantern": 7}
        self._orders: dict[int, Json] = {
            101: {"product": "rope", "quantity": 3, "status": "open"},
            102: {"product": "chalk", "quantity": 8, "status": "open"},
            103: {"product": "lantern", "quantity": 2, "status": "open"},
        }

    def list_orders(self) -> list[Json]:
        """List all orders, with their ids."""
        return [{"order_id": order_id, **order} for order_id, order in self._orders.items()]

    def get_stock(self, product: str) -> Json:
        """Get how many of a product are in stock."""
        return {"product": product, "in_stock": found(self._stock, product.casefold(), "product")}

    def place_order(self, product: str, quantity: int) -> Json:
        """Place a new order."""
        found(self._stock, product.casefold(), "product")
        order_id = max(self._orders) + 1
        self._orders[order_id] = {"product": product, "quantity": quantity, "status": "open"}
        return {"order_id": order_id}

    def set_quantity(self, order_id: int, quantity: int) -> str:
        """Change the quantity of an order."""
        found(self._orders, order_id, "order")["quantity"] = quantity
        return f"Order {order_id} is now for {quantity}."

    def set_status(self, order_id: int, status: Literal["open", "shipped", "cancelled"]) -> str:
        """Mark an order as open, shipped or cancelled."""
        found(self._orders, order_id, "order")["status"] = status
        return f"Order {order_id} is {status}."

    def _records(self) -> Iterable[Iterable[object]]:
        return (order.values() for order in self._orders.values())


class Calendar(World):
    def __init__(self) -> None:
        self._events: dict[int, Json] = {
            1: {"title": "Planning", "day": "Monday", "time": "09:00"},
            2: {"title": "Dentist", "day": "Tuesday", "time": "14:30"},
            3: {"title": "Review", "day": "Tuesday", "time": "16:00"},
            4: {"title": "Swim", "day": "Thursday", "time": "07:15"},
        }
        self._last_id = max(self._events)

    def list_events(self, day: Day) -> list[Json]:
        """List the events of one day, with their ids."""
        return [{"event_id": event_id, **event} for event_id, event in self._events.items() if event["day"] == day]

    def add_event(self, title: str, day: Day, time: str) -> Json:
        """Add an event. The time is HH:MM."""
        event = {"title": title, "day": day, "time": _clock(time)}
        self._last_id += 1
        self._events[self._last_id] = event
        return {"event_id": self._last_id}

    def move_event(self, event_id: int, day: Day, time: str) -> str:
        """Move an event to another day and time. The time is HH:MM."""
        found(self._events, event_id, "event").update(day=day, time=_clock(time))
        return f"Moved event {event_id}."

    def delete_event(self, event_id: int) -> str:
        """Delete an event."""
        found(self._events, event_id, "event")
        del self._events[event_id]
        return f"Deleted event {event_id}."

    def _records(self) -> Iterable[Iterable[object]]:
        return (event.values() for event in self._events.values())


def found(records: dict[Any, Value], key: object, kind: str) -> Value:
    if key not in records:
        raise LookupError(f"there is no {kind} {key!r}")
    return records[key]


def _clock(time: str) -> str:
    return datetime.datetime.strptime(time, "%H:%M").strftime("%H:%M")


# The tasks of several steps. Each is done when its world is as its solution leaves it, by whatever calls.


class Mission(NamedTuple):
    name: str
    world: type[World]
    request: str
    solution: list[tuple[object, ...]]
    """Each step is a tool's name, and then its arguments in order."""

    def is_done_in(self, world: World) -> bool:
        solved = self.world()
        for name, *arguments in self.solution:
            solved.tools[str(name)](*arguments)
        return world.state == solved.state


# fmt: off
MISSIONS = [
    Mission("three files", Files, "Write red to a.txt, green to b.txt and blue to c.txt.",
            [("write_file", "a.txt", "red"), ("write_file", "b.txt", "green"), ("write_file", "c.txt", "blue")]),
    Mission("tidy up", Files, "Delete build.log, delete test.log, and rename draft.txt to final.txt.",
            [("delete_file", "build.log"), ("delete_file", "test.log"), ("rename_file", "draft.txt", "final.txt")]),
    Mission("copy, then delete", Files, "Read notes.txt, write its text to backup.txt, and then delete build.log.",
            [("read_file", "notes.txt"), ("write_file", "backup.txt", "Water the ferns."),
             ("delete_file", "build.log")]),
    Mission("copy twice", Files, "Read port.txt, and write its text to both web.txt and api.txt.",
            [("read_file", "port.txt"), ("write_file", "web.txt", "8412"), ("write_file", "api.txt", "8412")]),
    Mission("delete the logs", Files, "List the files, and delete each one whose name ends in .log",
            [("list_files",), ("delete_file", "build.log"), ("delete_file", "test.log")]),
    Mission("follow a name", Files, "next.txt holds the name of another file. Delete that file, and then next.txt.",
            [("read_file", "next.txt"), ("delete_file", "draft.txt"), ("delete_file", "next.txt")]),
    Mission("swap two files", Files, "Swap the texts of build.log and test.log.",
            [("read_file", "build.log"), ("read_file", "test.log"),
             ("write_file", "build.log", "failed"), ("write_file", "test.log", "ok")]),
    Mission("delete one log", Files, "Read build.log and test.log. Delete the one that says ok, and keep the other.",
            [("read_file", "build.log"), ("read_file", "test.log"), ("delete_file", "build.log")]),

    Mission("three changes", Orders, "Mark order 101 as shipped, cancel order 102, and make order 103 a quantity of 5.",
            [("set_status", 101, "shipped"), ("set_status", 102, "cancelled"), ("set_quantity", 103, 5)]),
    Mission("three orders", Orders, "Place three orders: 4 of rope, 6 of chalk and 1 of lantern.",
            [("place_order", "rope", 4), ("place_order", "chalk", 6), ("place_order", "lantern", 1)]),
    Mission("find two orders", Orders, "List the orders. Cancel the one for chalk, and mark the one for rope shipped.",
            [("list_orders",), ("set_status", 102, "cancelled"), ("set_status", 101, "shipped")]),
    Mission("order, then ship", Orders, "Order 9 of rope, and mark that new order as shipped. Then cancel order 101.",
            [("place_order", "rope", 9), ("set_status", 104, "shipped"), ("set_status", 101, "cancelled")]),
    Mission("order the stock", Orders, "Check the stock of lantern, and order exactly that many. Cancel order 103 too.",
            [("get_stock", "lantern"), ("place_order", "lantern", 7), ("set_status", 103, "cancelled")]),
    Mission("out of stock", Orders, "Cancel every order whose product has none in stock.",
            [("list_orders",), ("get_stock", "rope"), ("get_stock", "chalk"), ("get_stock", "lantern"),
             ("set_status", 102, "cancelled")]),

    Mission("three events", Calendar, "Add an event called Run at 08:00 on Monday, on Wednesday and on Friday.",
            [("add_event", "Run", day, "08:00") for day in ("Monday", "Wednesday", "Friday")]),
    Mission("add, move, delete", Calendar,
            "Add Lunch on Friday at 12:30, move event 1 to Wednesday at 10:00, and delete event 4.",
            [("add_event", "Lunch", "Friday", "12:30"), ("move_event", 1, "Wednesday", "10:00"), ("delete_event", 4)]),
    Mission("clear a day", Calendar, "Delete every event on Tuesday.",
            [("list_events", "Tuesday"), ("delete_event", 2), ("delete_event", 3)]),
    Mission("replace an event", Calendar, "Find the event Swim on Thursday and delete it. Add Yoga in its place.",
            [("list_events", "Thursday"), ("delete_event", 4), ("add_event", "Yoga", "Thursday", "07:15")]),
    Mission("move a day", Calendar, "Move all of Tuesday's events to Friday, each at the time that it has now.",
            [("list_events", "Tuesday"), ("move_event", 2, "Friday", "14:30"), ("move_event", 3, "Friday", "16:00")]),
    Mission("clear three days", Calendar, "Delete all events on Monday, Wednesday and Thursday.",
            [("list_events", "Monday"), ("list_events", "Wednesday"), ("list_events", "Thursday"),
             ("delete_event", 1), ("delete_event", 4)]),
]
# fmt: on


# The loop that most programs have, run on a task with this library and without it. It asks, runs whatever calls come
# back, and stops at the first reply without one. It uses nothing of this library's reading, so that it is the same on
# both sides.

Ask = Callable[[list[Json], list[Json]], Json]
"""From the messages and the tools to the assistant's message."""
Failure = Literal["error", "invalid call", "stall", "loop", "repeated change"]
"""What can be seen to go wrong, without knowing the right answer."""

MAX_TURNS = 8
MAX_TOKENS = 256


class RequestError(Exception):
    """The request ended in an error, which ends the loop."""


@dataclass
class Transcript:
    messages: list[Json]
    tools: list[Json]
    failures: Counter[Failure] = field(default_factory=Counter)
    error: str = ""
    is_right: bool = False

    def take_turn(self, ask: Ask) -> list[Json]:
        """The calls that the loop is to run."""
        try:
            message = ask(self.messages, self.tools)
        except RequestError as error:
            self.failures["error"] += 1
            self.error = str(error)
            return []
        self.messages = [*self.messages, message]
        calls: list[Json] = message.get("tool_calls") or []
        self.failures.update("invalid call" for call in calls if not self._is_valid(call["function"]))
        if not calls and self._is_stall(str(message.get("content") or "").strip()):
            self.failures["stall"] += 1
        return calls

    def _is_valid(self, function: Json) -> bool:
        arguments = loads(function["arguments"])
        return isinstance(arguments, dict) and is_valid(function["name"], arguments, self.tools)

    def _is_stall(self, text: str) -> bool:
        """It is empty, or ends in a colon, or has a call left in it as a tag, as code or as JSON."""
        names = "|".join(re.escape(tool["function"]["name"]) for tool in self.tools)
        return bool(re.search(rf'\A\Z|:\Z|<tool_call>|\b(?:{names})\(|"name": ?"(?:{names})"', text))


def attempt(mission: Mission, ask: Ask) -> Transcript:
    world = mission.world()
    tools = Toolset(list(world.tools.values())).to_openai()
    transcript = Transcript([{"role": "user", "content": mission.request}], tools)
    changes: set[str] = set()
    for _ in range(MAX_TURNS):
        calls = transcript.take_turn(ask)
        for call in calls:
            made = canonical([call["function"]["name"], loads(call["function"]["arguments"])])
            if made in changes:
                transcript.failures["repeated change"] += 1
            before = world.state
            transcript.messages = [*transcript.messages, _run(call, world.tools)]
            if world.state != before:
                changes.add(made)
        if not calls:
            break
    else:
        transcript.failures["loop"] += 1
    # A second write of the same text leaves the same state, but a second payment or mail would not.
    transcript.is_right = mission.is_done_in(world) and not transcript.failures["repeated change"]
    return transcript


def _run(call: Json, functions: Mapping[str, Callable[..., object]]) -> Json:
    try:
        result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    except Exception as error:  # the model is told, as most loops do
        result = f"Error: {error}"
    text = result if isinstance(result, str) else json.dumps(result)
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


# A task of several steps, attempted by the same loop with this library and without it.

_CALL_ID = re.compile(r'"(id|tool_call_id)": "[^"]*"')
_NO_REPLY = "the response is not a chat completion"


class Pair(NamedTuple):
    mission: Mission
    wrapped: Transcript
    plain: Transcript


def attempt_both(mission: Mission, model: Model, sample: int) -> Pair:
    """The two get one reply for one request, so that they part only where the library makes a difference."""
    replies: dict[str, Response] = {}
    fields = {**model.fields_for(sample), "max_tokens": MAX_TOKENS}

    def post(body: Json) -> Response:
        key = request_key(body)
        if key not in replies:
            replies[key] = model.post(body)
        return replies[key]

    def ask_plain(messages: list[Json], tools: list[Json]) -> Json:
        return with_tagged_calls(_message_of(post({**fields, "messages": messages, "tools": tools})))

    def ask_wrapped(messages: list[Json], tools: list[Json]) -> Json:
        try:
            return _message_of(model.wrapper.post({**fields, "messages": messages, "tools": tools}, post))
        except ToolCallError:
            raise RequestError("the model made no valid call, and gave no answer") from None
        except SHAPE_ERRORS:
            raise RequestError(_NO_REPLY) from None

    plain = attempt(mission, ask_plain)
    return Pair(mission, attempt(mission, ask_wrapped), plain)


def request_key(body: Json) -> str:
    """The same for two requests that differ only in the ids of their calls, which are random."""
    return _CALL_ID.sub("", json.dumps(body, sort_keys=True))


def _message_of(response: Response) -> Json:
    body = loads(response.body)
    if response.status != 200:
        reason = message_in(body or response.body.decode(errors="replace"))
        raise RequestError(f"status {response.status}: {reason[:200] or 'no message'}")
    with contextlib.suppress(*SHAPE_ERRORS):
        message = dict(body["choices"][0]["message"])
        if all(map(_is_in_shape, message.get("tool_calls") or ())):
            return message
    raise RequestError(_NO_REPLY)


def _is_in_shape(call: Json) -> bool:
    return all(isinstance(part, str) for part in (call["id"], call["function"]["name"], call["function"]["arguments"]))


# What the usual few lines get from a reply: the server's calls, and JSON between Hermes tags, unvalidated.

_TAGGED = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def with_tagged_calls(message: Json) -> Json:
    content = str(message.get("content") or "")
    bodies = map(loads, _TAGGED.findall(content))
    items = [item for body in bodies for item in (body if isinstance(body, list) else [body])]
    calls = [_call_of(item) for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)]
    if not calls:
        return message
    rest = _TAGGED.sub("", content).strip()
    return {**message, "content": rest or None, "tool_calls": [*(message.get("tool_calls") or ()), *calls]}


def _call_of(item: Json) -> Json:
    function = {"name": item["name"], "arguments": arguments_as_text(item.get("arguments", {}))}
    return {"id": new_id(), "type": "function", "function": function}
