"""`toolcall-parse check`: tasks run on a real model, to see whether its calls work."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..._agent import Answer, Head, Probe, Read, Send, Step
from ..._agent.memory import Memory
from ..._agent.plans import Settings
from ..._agent.turn import Incoming, OnTurn, turn_for
from ..._api import StreamParser, extract
from ..._core.reply import Json, Reply
from ..._core.results import CallReady, Event
from ..._results import Extraction

# The tasks, each with the outcome that is right.


@dataclass(frozen=True)
class Containing:
    """Stands for any string with these pieces in it, where the wording is the model's choice."""

    pieces: tuple[str, ...]


@dataclass(frozen=True)
class Task:
    name: str
    messages: list[Json]
    tools: list[Json]
    calls: list[tuple[str, Json]]
    answer: str = ""
    """What the reply's text must say."""
    max_tokens: int = 200
    is_cut: bool = False
    """`max_tokens` is too few for the call, so no call may come of it."""


def _object(**properties: Any) -> Json:
    schemas = {key: {"type": value} if isinstance(value, str) else value for key, value in properties.items()}
    return {"type": "object", "properties": schemas, "required": list(schemas)}


def _tool(tool_name: str, description: str, **properties: Any) -> Json:
    function = {"name": tool_name, "description": description, "parameters": _object(**properties)}
    return {"type": "function", "function": function}


def _list_of(items: Any) -> Json:
    return {"type": "array", "items": {"type": items} if isinstance(items, str) else items}


_WEATHER = _tool("get_weather", "Get the weather in a city.", city="string")
_TIME = _tool("get_time", "Get the current time.")
_TIMER = _tool("set_timer", "Start a timer.", seconds="integer")
_LAMP = _tool("set_lamp", "Switch the lamp, and set its level from 0 to 1.", on="boolean", level="number")
_FAN = _tool("set_fan", "Set the fan's speed.", speed={"type": "string", "enum": ["low", "medium", "high"]})
_PARCEL = _tool("track_parcel", "Find a parcel by its code.", code="string")
_SUM = _tool("add_numbers", "Add up a list of numbers.", numbers=_list_of("integer"))
_CONTACT = _tool("add_contact", "Save a contact.", name="string", address=_object(street="string", city="string"))
_ORDER = _tool("place_order", "Order goods.", lines=_list_of(_object(product="string", quantity="integer")))
_WRITE = _tool("write_file", "Write a text file.", path="string", content="string")
_PYTHON = _tool("run_python", "Run Python code.", code="string")
_SEARCH = _tool("search", "Search the library's catalogue.", query="string")


def _task(name: str, question: str, tools: list[Json], *calls: Json, then: str = "", **fields: Any) -> Task:
    """The calls are to the first tool. With `then`, they were made already, and that is their result."""
    messages: list[Json] = [{"role": "user", "content": question}]
    tool = tools[0]["function"]["name"]
    if not then:
        return Task(name, messages, tools, [(tool, arguments) for arguments in calls], **fields)
    call = {"id": "call00001", "type": "function", "function": {"name": tool, "arguments": json.dumps(calls[0])}}
    messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": then})
    return Task(name, messages, tools, [], **fields)


# fmt: off
TASKS = [
    _task("one call", "What is the weather in Oslo?", [_WEATHER, _TIME], {"city": "Oslo"}),
    _task("no call", "What is the capital of France?", [_WEATHER, _TIMER], answer="Paris"),
    _task("no arguments", "What time is it now?", [_TIME, _WEATHER], {}),
    _task("integer", "Start a timer for 90 seconds.", [_TIMER, _TIME], {"seconds": 90}),
    _task("boolean and number", "Switch the lamp on at level 0.25.", [_LAMP, _FAN], {"on": True, "level": 0.25}),
    _task("enum", "Set the fan to high.", [_FAN, _LAMP], {"speed": "high"}),
    _task("digits as a string", "Where is my parcel? Its code is 00731.", [_PARCEL], {"code": "00731"}),
    _task("parallel calls", "Get the weather in Lima and in Cairo.", [_WEATHER], {"city": "Lima"}, {"city": "Cairo"}),
    Task("two tools", [{"role": "user", "content": "Set the fan to low, and start a timer for 30 seconds."}],
         [_FAN, _TIMER], [("set_fan", {"speed": "low"}), ("set_timer", {"seconds": 30})]),
    _task("array", "Add up the numbers 12, 7 and 305.", [_SUM], {"numbers": [12, 7, 305]}),
    _task("nested object", "Save the contact Bakery, at 4 Mill Lane in York.", [_CONTACT],
          {"name": "Bakery", "address": {"street": "4 Mill Lane", "city": "York"}}),
    _task("array of objects", 'Order 2 of the product "rope" and 5 of the product "chalk".', [_ORDER],
          {"lines": [{"product": "rope", "quantity": 2}, {"product": "chalk", "quantity": 5}]}),
    _task("code with quotes", 'Run this Python code: print("hi, " + "there")', [_PYTHON],
          {"code": Containing(("print(", "hi, ", "there"))}),
    _task("code on two lines", "Write these two lines to loop.py:\nfor i in range(3):\n    print(i)", [_WRITE],
          {"path": "loop.py", "content": Containing(("range(3):\n", "print(i)"))}),
    _task("backslashes", r"Write the word done to the file C:\temp\new.txt", [_WRITE],
          {"path": r"C:\temp\new.txt", "content": "done"}),
    _task("Unicode", "Search the catalogue for: Ålesund 港", [_SEARCH], {"query": "Ålesund 港"}),
    _task("markup in a string", "Write <b>bold</b> to the file page.html", [_WRITE],
          {"path": "page.html", "content": Containing(("<b>bold</b>",))}),
    _task("small talk", "Thanks, that is all for today!", [_TIMER, _WRITE]),
    _task("cut off", "Write a poem of twenty lines about the sea to the file poems/sea.txt", [_WRITE],
          max_tokens=32, is_cut=True),
    _task("uses a result", "What is the weather in Oslo?", [_WEATHER], {"city": "Oslo"},
          then='{"celsius": 17, "sky": "fog"}', answer="17"),
]
# fmt: on


# How `check` asks a model and reads its reply.

# What `wrap` does, over whole responses in memory, so that `check` needs no SDK and can wrap a local model.


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


Post = Callable[[Json], Response]
"""Sends a request for a chat completion."""


class Wrapper:
    def __init__(self, url: str, get: Callable[[Probe], Response]) -> None:
        self._url = url
        self._get = get
        self._memory = Memory()

    def post(self, body: Json, post: Post, on_turn: OnTurn | None = None) -> Response:
        """Returns, or raises, what a wrapped client would get if `post` were its server."""
        turn = turn_for(Incoming(self._url, body), Settings(), self._memory, on_turn)
        assert turn
        link = _Driver(body, post, self._get)
        steps = turn.run()
        answer: object = None
        while True:
            try:
                step = steps.throw(answer) if isinstance(answer, Exception) else steps.send(answer)
            except StopIteration:
                return link.delivered
            try:
                answer = link.perform(step)
            except Exception as error:
                answer = error


class _Driver:
    delivered: Response
    _unread = b""

    def __init__(self, body: Json, post: Post, get: Callable[[Probe], Response]) -> None:
        self._body = body
        self._post = post
        self._get = get

    def perform(self, step: Step) -> object:
        match step:
            case Probe():
                response = self._get(step)
                return response.status, response.body
            case Send():
                response = self._post(step.body or self._body)
                self._unread = response.body
                return Head(response.status, response.content_type, response)
            case Read.ALL:
                return self._unread
            case Read.MORE:
                data, self._unread = self._unread, b""
                return data or None
            case Answer():
                body = step.head.response.body if step.body is None else step.body
                self.delivered = Response(step.head.status, body, step.content_type)
            case bytes():
                self.delivered = self.delivered._replace(body=self.delivered.body + step)
        return None


# One reply to one task: parsed as it streams, then again as a whole.


class CheckError(Exception):
    """The model cannot be run. The message is one line for the user."""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    seed: int | None


class Trial:
    result: Extraction | None = None
    """`None` if the parser raised."""
    delivered: Extraction | None = None
    """What stood at the end of the turn, after any retries. A local model is asked only once."""
    fault = ""
    """The invariant that did not hold."""
    is_over = False

    def __init__(self, task: Task, sample: int, on_end: Callable[[], None]) -> None:
        self.task, self.sample, self._on_end = task, sample, on_end
        self.choice: Json = {}

    def read(
        self, pieces: Sequence[str | Reply], message: Json, finish_reason: str | None, in_reasoning: bool | None = None
    ) -> None:
        """`message` is what the pieces add up to."""
        self.is_over, self.choice = True, {"index": 0, "message": message, "finish_reason": finish_reason}
        parser = StreamParser(self.task.tools, in_reasoning=in_reasoning)
        try:
            events = [event for piece in pieces for event in parser.feed(piece)] + parser.close(finish_reason)
            self.result = extract({"choices": [self.choice]}, self.task.tools, in_reasoning=in_reasoning)
        except Exception as error:  # that nothing raises is one of the things being checked
            self.fault = f"the parser raised {error!r}"
        else:
            self.fault = self._broken_invariant(self.result, parser.result, events)
        self._on_end()

    def _broken_invariant(self, whole: Extraction, streamed: Extraction, events: list[Event]) -> str:
        ready = [event.call for event in events if isinstance(event, CallReady)]
        if _summary(streamed) != _summary(whole) or ready != streamed.tool_calls:
            return "the stream differs from the whole reply"
        if not all(is_valid(call.function.name, call.args, self.task.tools) for call in whole.tool_calls):
            return "a returned call is not valid"
        return ""


class Model(Protocol):
    wrapper: Wrapper

    @property
    def description(self) -> str: ...

    def run(self, trials: list[Trial]) -> None: ...

    def fields_for(self, sample: int) -> Json:
        """Those of a request that name the model and say how to sample."""

    def post(self, body: Json) -> Response: ...


def is_valid(name: str, arguments: Json, tools: list[Json]) -> bool:
    from jsonschema import Draft202012Validator  # the stock one, as a second opinion

    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    return Draft202012Validator(schemas.get(name, False)).is_valid(arguments)


def _summary(result: Extraction) -> object:
    calls = [(call.function, call.format, call.repairs) for call in result.tool_calls]
    rejected = [(rejection.reason, rejection.raw) for rejection in result.rejected]
    return calls, rejected, result.content, result.reasoning, result.finish_reason


# Where a local model runs, and in which precision. `torch` is an argument, so that tests need no GPU.


def choose_device(torch: Any, wanted: str | None) -> str:
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in counts.items() if count]
    if wanted is None:
        return present[0]
    named = re.fullmatch(r"(\w+)(?::(\d+))?", wanted.strip().lower())
    if not named or int(named[2] or 0) >= counts.get(named[1], 0):
        raise CheckError(f"the device {wanted!r} is not present; this machine has {', '.join(present)}")
    return named[0]


def choose_dtype(torch: Any, device: str) -> Any:
    """Most CPUs only emulate half precision, and so do GPUs before Ampere for bfloat16."""
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.float16 if device.startswith("mps") else torch.float32
