"""Behind the proxy, a call that could not be mended is delivered as one that no tool has.

An HTTP error ends an agent's run. A call to an unknown tool does not: the agent answers it and asks the model again.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from .._core import exact_json
from .._core.caches import BoundedCache
from .._core.reply import Json, new_id
from .._core.results import Function, ToolCall
from .._results import Extraction, with_verdicts
from .._wire.base import Request, rounds_of
from .._wire.values import function_of
from .plans import TurnSetup
from .policy import fault_in, problem_in
from .tries import CUT, EMPTY, calls_of, can_stand

NAME = "rejected_call"
MOST_IN_A_ROW = 3
_NAMES = re.compile(rf"{NAME}(?:_\d+)?")


class StandIn(NamedTuple):
    error: str
    in_a_row: int = 1


StandIns = BoundedCache[str, StandIn]
"""Those that were delivered, by id. opencode sends one back with another name and other arguments."""


def with_reasons(task: TurnSetup, delivered: StandIns) -> Request:
    """The agent says only that there is no such tool. The model is to hear why its own call did not run."""
    request = task.request
    if not any(_stand_in_of(call, task, delivered) for turn in request.turns for call in request.calls_in(turn)):
        return request
    request = type(request)(copy.deepcopy(request.body))
    for past in rounds_of(request):
        for call, result in past.answered:
            if stand_in := _stand_in_of(call, task, delivered):
                result[request.keys.result] = stand_in.error
    return request


def with_stand_ins(task: TurnSetup, results: Sequence[Extraction], delivered: StandIns) -> list[Extraction] | None:
    """One for each choice, or `None` if a reply stands or the caller is to get an error."""
    # Beside a call that has flowed in part, an agent might complete that one and run it.
    is_wanted = task.settings.give_up == "call" and task.settings.strict and not task.settings.stream_arguments
    if not (is_wanted and all(_is_lost(task, result) for result in results)):
        return None
    name = _free_name(task)
    in_a_row = _count_in_a_row(task, delivered) + 1
    if in_a_row > MOST_IN_A_ROW or not task.request.choice.allows(name):
        return None
    replaced = []
    for result in results:
        tool = next((rejection.name for rejection in result.rejected), None) or ""
        error = problem_in(task, result, fault_in(task, result) or EMPTY)
        arguments = exact_json.dumps({"tool": tool, "error": error}, ensure_ascii=False)
        call = ToolCall(id=new_id(), function=Function(name=name, arguments=arguments))
        delivered.put(call.id, StandIn(error, in_a_row), len(error))
        replaced.append(with_verdicts(result, [call], "tool_calls"))
    return replaced


def _is_lost(task: TurnSetup, result: Extraction) -> bool:
    return not can_stand(result, task.request) or (not calls_of(result) and fault_in(task, result) == CUT)


def _free_name(task: TurnSetup) -> str:
    names = (NAME if number == 1 else f"{NAME}_{number}" for number in count(1))
    return next(name for name in names if not _may_be_a_tool(name, task))


def _may_be_a_tool(name: str, task: TurnSetup) -> bool:
    """Agents put a name's letter case right, as we do."""
    names = [*task.tools.by_name, *(address.name for address in task.tools.addresses.values())]
    names += [str(function_of(tool).get("name")) for tool in task.request.body.get("tools") or ()]
    return name in map(str.lower, names) or task.tools.find(name) is not None


def _stand_in_of(call: Json, task: TurnSetup, delivered: StandIns) -> StandIn | None:
    """Another worker may have delivered it, so its name counts too."""
    if known := delivered.get(str(call.get(task.request.keys.call_id))):
        return known
    name = str(function_of(call).get("name"))
    if not _NAMES.fullmatch(name) or _may_be_a_tool(name, task):
        return None
    arguments = task.request.arguments_of(call)
    error = arguments.get("error") if isinstance(arguments, dict) else None
    return StandIn(error) if isinstance(error, str) else None


def _count_in_a_row(task: TurnSetup, delivered: StandIns) -> int:
    """Only another call ends a row. Agents write their own reminders as a user's turn, and join turns."""
    request = task.request
    in_a_row = 0
    for turn in request.turns:
        for call in request.calls_in(turn):
            stand_in = _stand_in_of(call, task, delivered)
            in_a_row = max(in_a_row + 1, stand_in.in_a_row) if stand_in else 0  # the server may hold earlier ones
    return in_a_row
