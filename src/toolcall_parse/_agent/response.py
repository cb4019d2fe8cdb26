"""The caller's side of a turn: one response, however many tries it took.

A stream begins with the first try that streams. Its opening events say nothing, so a later try can still take its
place. While anything is held back, the caller must hear that we are there.
"""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, pairwise
from typing import Literal, NamedTuple

from .._core import exact_json
from .._core.caches import BoundedCache
from .._core.reply import Json, new_id
from .._core.results import Function, ToolCall
from .._results import Extraction, origin_of, with_verdicts
from .._wire.base import MissingTurns, Request, rounds_of
from .._wire.framing import COMMENT
from .._wire.values import function_of
from . import Answer, Head, Steps
from .faults import ServerError, message_in
from .plans import Plan, TurnSetup
from .policy import DOUBTS, fault_in, problem_in
from .reading import ReplyReader, deliver
from .rewriter import Rewriter
from .tries import CUT, EMPTY, Try, calls_of, can_stand

QUIET_SECONDS = 0.5
_BAD_GATEWAY = 502


class Ending(NamedTuple):
    results: Mapping[int, Extraction]
    """By the index of their choice."""
    usage: Json | None
    record: Json | None


class CallersResponse:
    has_begun = False
    rewriter: Rewriter | None = None
    """That of the caller's stream, once it has begun."""

    def __init__(self, task: TurnSetup, missing_turns: MissingTurns) -> None:
        self._task = task
        self._missing_turns = missing_turns
        self._framing = task.protocol.framing
        self._last_sent = time.monotonic()

    # While tries run

    def stream(self, head: Head, reader: ReplyReader) -> Steps[Rewriter]:
        """Begin the caller's stream, or go on with it for a try that replaces the one before."""
        task = self._task
        if self.rewriter:
            self.rewriter.restart(reader)
        else:
            self.rewriter = Rewriter(task.protocol, task.request, reader, task.settings)
            yield from self._begin(head, self._framing.content_type)
        return self.rewriter

    def begin_whole(self, head: Head) -> Steps[None]:
        """Its status must be known. JSON may begin with spaces."""
        if not self.has_begun:
            yield from self._begin(head, "application/json")

    def send(self, events: Iterable[Json], end: bytes = b"") -> Iterator[bytes]:
        if data := self.due(b"".join(map(self._framing.encode, events)) + end):
            yield data

    def due(self, data: bytes) -> bytes:
        """What to send now: the data, or with none a sign of life, if the caller has heard nothing for a while."""
        now = time.monotonic()
        if data:
            self._last_sent = now
        elif self.has_begun and now - self._last_sent > QUIET_SECONDS:
            return self.beat()
        return data

    def beat(self) -> bytes:
        self._last_sent = time.monotonic()
        if self.rewriter is None:
            return b" "
        event = self.rewriter.stream.keep_alive()
        return self._framing.encode(event) if event else COMMENT

    def _begin(self, head: Head, content_type: str) -> Steps[None]:
        self.has_begun = True
        self._last_sent = time.monotonic()
        yield Answer(_as_success(head), b"", content_type, continues=True)

    # The end

    def finish(self, base: Try, ending: Ending) -> Steps[None]:
        """`base` is the try whose response the results are written into."""
        assert base.head
        if self.rewriter is None and base.error and self._task.request.is_streamed:
            yield from self.stream(base.head, ReplyReader(None, {}))
        if self.rewriter:
            yield from self._finish_stream(self.rewriter, base, ending)
        else:
            yield from self._finish_whole(base, ending)

    def fail(self, head: Head, error: ServerError, *, is_final: bool) -> Steps[None]:
        """Pass on the server's own error."""
        if self.rewriter is None:
            is_disguised = error.fault and head.status < 400  # an SDK would take it for a reply
            yield Answer(head._replace(status=_BAD_GATEWAY) if is_disguised else head, None, is_final=is_final)
        elif isinstance(error.body, dict) and error.body.get("error"):
            yield from self.send([error.body])
        else:
            yield from self.send(
                [self._task.protocol.error_event(_BAD_GATEWAY, "upstream_error", message_in(error.body))]
            )

    def note_delivered(self, base: Try, response: Json) -> None:
        """A server that stores its responses has `base`'s, and not the caller's."""
        stored = origin_of(base.result).items if base.result and not base.error else ()
        self._task.request.note_missing_turns(stored, response, self._missing_turns)

    def _finish_stream(self, rewriter: Rewriter, base: Try, ending: Ending) -> Steps[None]:
        rewriter.stream.usage = ending.usage
        rewriter.is_whole |= not rewriter.results  # its own try failed, and another has taken over
        events = rewriter.finish(ending.results, ending.record)
        self.note_delivered(base, rewriter.stream.whole or {})
        yield from self.send(events, self._framing.end)

    def _finish_whole(self, base: Try, ending: Ending) -> Steps[None]:
        assert base.head
        assert base.whole
        task = self._task
        deliveries = [deliver(result, only_valid=task.settings.strict) for result in ending.results.values()]
        patched = task.protocol.patch(base.whole, deliveries)
        if ending.usage:
            patched = task.protocol.with_usage(patched, ending.usage)
        if ending.record:
            patched = task.protocol.with_record(patched, ending.record)
        self.note_delivered(base, patched)
        if self.has_begun:
            yield exact_json.dumps(patched).encode()
        elif base.is_as_sent and patched == base.whole:
            yield Answer(base.head, None)
        else:
            yield Answer(_as_success(base.head), exact_json.dumps(patched).encode())


def _as_success(head: Head) -> Head:
    return head if head.is_success else head._replace(status=200)


# What became of a turn, for the caller, the logs and `check`. No summary holds an argument or the model's text.

Outcome = Literal["mended", "unchanged", "gave_up"]
"""With "unchanged", the model was asked and its reply stands."""

_MAX_MODEL = 100
_UNKNOWN_ERROR = "server_error"


class Summary(NamedTuple):
    outcome: Outcome
    faults: list[str]
    remedies: list[str]
    tries: int


class TurnRecord(NamedTuple):
    request: Request
    tries: Sequence[Try]
    result: Extraction | None
    """`None` if the turn ended in the last try's failure."""
    summary: Summary | None
    """`None` for a turn in which we had nothing to do."""

    def __str__(self) -> str:
        model = repr(str(self.request.body.get("model"))[:_MAX_MODEL])
        if self.summary is None:
            return f"a turn of {model}"
        outcome, faults, remedies, tries = self.summary
        verb = {"mended": "mended", "unchanged": "left unchanged", "gave_up": "gave up"}[outcome]
        details = f"fault {', '.join(faults)}; remedy {', '.join(remedies) or 'none'}; tries {tries}"
        return f"{verb} a turn of {model}: {details}"


def record_of(task: TurnSetup, tries: Sequence[Try], result: Extraction | None) -> TurnRecord:
    faults = [each.plan.fault for each in tries if each.plan.fault]
    remedies = [name for before, after in pairwise(tries) for name in remedy_names(before, after.plan)]
    for each in tries:
        if each.result and each.error and each.error.fault:
            faults.append(each.error.fault.name)
            remedies.append("read_from_error")
    has_only_calls = result is not None and bool(result.tool_calls) and not result.rejected
    left = None if has_only_calls and not faults else _fault_left(task, tries[-1], result)
    if not faults and left in (None, _UNKNOWN_ERROR, *DOUBTS):
        return TurnRecord(task.request, tries, result, None)
    outcome: Outcome = "mended"
    if left:
        faults.append(left)
        outcome = "unchanged" if left in DOUBTS else "gave_up"
    summary = Summary(outcome, _distinct(faults), _distinct(remedies), len(tries))
    return TurnRecord(task.request, tries, result, summary)


def record_for_caller(
    results: Iterable[Extraction], usage: Json | None, turns: Sequence[TurnRecord] = ()
) -> Json | None:
    """The field `toolcall_parse`, or `None` for a healthy reply. `turns` has one for each choice."""
    summaries = [turn.summary for turn in turns if turn.summary]
    tries = [each for turn in turns for each in turn.tries]
    faults = [fault for summary in summaries for fault in summary.faults]
    remedies = [remedy for summary in summaries for remedy in summary.remedies]
    remedies += sorted(remedy.name.lower() for each in tries for remedy in each.plan.recalled)
    repairs: list[str] = []
    for result in results:
        faults += [rejection.reason for rejection in result.rejected]
        remedies += ["read_from_text" for call in calls_of(result) if call.format]
        repairs += [repair for call in calls_of(result) for repair in call.repairs]
    if not (faults or remedies or repairs):
        return None
    count = 1 + len(tries) - len(turns)  # all choices came of one request
    names = {"faults": _distinct(faults), "remedies": _distinct(remedies), "repairs": _distinct(repairs)}
    return {**names, "tries": count, "usage": usage}


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


def remedy_names(before: Try, plan: Plan) -> list[str]:
    added = sorted(remedy.name.lower() for remedy in plan.remedies - before.plan.remedies)
    return ["asked_again", *added] if plan.retries > before.plan.retries else added


def _fault_left(task: TurnSetup, last: Try, result: Extraction | None) -> str | None:
    if result:
        return fault_in(task, result)
    if last.error and last.error.fault:
        return last.error.fault.name
    return _UNKNOWN_ERROR if last.has_failed else None


# Behind the proxy, a call that could not be mended is delivered as one that no tool has. An HTTP error ends an agent's
# run. A call to an unknown tool does not: the agent answers it and asks the model again.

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
