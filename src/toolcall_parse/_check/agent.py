"""The loop that most programs have: ask, run whatever calls come back, and stop at the first reply without one.

It uses nothing of this library's reading, so that the same loop can be run with and without it.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from .._protocols.values import loads
from .._reply import Json
from .._tools.toolset import Toolset
from .missions import Mission
from .trial import is_valid

Ask = Callable[[list[Json], list[Json]], Json]
"""From the messages and the tools to the assistant's message."""
Failure = Literal["error", "invalid call", "stall", "loop"]
"""What a client can see go wrong, without knowing the right answer."""

MAX_TURNS = 8
MAX_TOKENS = 256
FINISH = "finish"
"""A tool of this name ends the loop, for a caller who requires a call in every turn."""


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


def attempt(mission: Mission, ask: Ask, *more_tools: Callable[..., object]) -> Transcript:
    world = mission.world()
    tools = Toolset([*world.tools.values(), *more_tools]).to_openai()
    transcript = Transcript([{"role": "user", "content": mission.request}], tools)
    for _ in range(MAX_TURNS):
        calls = transcript.take_turn(ask)
        steps = [call for call in calls if call["function"]["name"] != FINISH or not more_tools]
        transcript.messages += [_run(call, world.tools) for call in steps]
        if not calls or steps != calls:
            break
    else:
        transcript.failures["loop"] += 1
    transcript.is_right = mission.is_done_in(world)
    return transcript


def _run(call: Json, functions: Mapping[str, Callable[..., object]]) -> Json:
    try:
        result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    except Exception as error:  # the model is told, as most loops do
        result = f"Error: {error}"
    text = result if isinstance(result, str) else json.dumps(result)
    return {"role": "tool", "tool_call_id": call["id"], "content": text}
