"""The loop that most programs have, run on a task with this library and without it.

It asks, runs whatever calls come back, and stops at the first reply without one. It uses nothing of this library's
reading, so that it is the same on both sides.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .._ids import new_id
from .._protocols.values import arguments_as_text
from .._reply import SHAPE_ERRORS, Json, loads
from .._results import ToolCallError
from .._text.exact_json import canonical
from .._tools.toolset import Toolset
from .._turn.faults import message_in
from .missions import Mission
from .trial import Model, Response, is_valid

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
