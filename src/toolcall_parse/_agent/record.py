"""What became of a turn, for the caller, the logs and `check`. No summary holds an argument or the model's text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from .._core.reply import Json
from .._results import Extraction
from .._wire.base import Request
from .plans import Plan, TurnSetup
from .policy import DOUBTS, fault_in
from .tries import Try, calls_of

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
