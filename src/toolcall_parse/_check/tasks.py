"""The tasks, each with the outcome that is right."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .._reply import Json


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
