"""What came of the trials, with the model's mistakes apart from the parser's."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, get_args

from .._protocols.values import loads
from .._reply import Json
from .._results import Extraction, Reason
from .tasks import Containing, Task
from .trial import Trial

Calls = list[tuple[str, Any]]
_TAGGED = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def report(description: str, trials: list[Trial]) -> str:
    results = [trial.result for trial in trials if trial.result]
    calls = [call for result in results for call in result.tool_calls]
    reasons = Counter(rejection.reason for result in results for rejection in result.rejected)
    formats = Counter(call.format or "parsed by the server" for call in calls)
    mistakes = [(trial, _our_mistake(trial.task, trial.result)) for trial in trials]
    plain = [_plain_calls(trial.choice["message"]) for trial in trials]
    plain_right = [
        not _mistake(t.task, found, t.choice["message"].get("content")) for t, found in zip(trials, plain, strict=True)
    ]
    rows: list[tuple[str, object, object]] = [
        ("", "toolcall-parse", "regex + json.loads"),
        ("calls returned", len(calls), sum(map(len, plain))),
        ("  clean", sum(not call.repairs for call in calls), ""),
        ("  repaired", sum(bool(call.repairs) for call in calls), ""),
        *((f"rejected: {reason}", reasons[reason], "") for reason in get_args(Reason)),
        (f"replies right, of {len(trials)}", sum(not mistake for _, mistake in mistakes), sum(plain_right)),
    ]
    if any(trial.delivered for trial in trials):
        rows.append(("  after asking again", sum(not _our_mistake(t.task, t.delivered) for t in trials), ""))
    by_model: dict[str, Counter[str]] = {}
    by_parser = [f"  {trial.task.name}: {trial.fault}" for trial in trials if trial.fault]
    for (trial, mistake), is_plain_right, found in zip(mistakes, plain_right, plain, strict=True):
        if mistake and is_plain_right and found:
            by_parser.append(f"  {trial.task.name}: missed a call that the regex got right")
        elif mistake and not trial.fault:
            by_model.setdefault(mistake, Counter())[trial.task.name] += 1
    return "\n".join(
        [
            description,
            f"formats seen: {', '.join(f'{name} ({count})' for name, count in formats.most_common()) or 'none'}",
            "",
            *(f"{label:28}{ours:>14}{theirs:>20}".rstrip() for label, ours, theirs in rows),
            "",
            f"the model's mistakes:{'' if by_model else ' none'}",
            *(f"  {tasks.total()} {mistake}: {', '.join(tasks)}" for mistake, tasks in by_model.items()),
            f"the parser's mistakes:{'' if by_parser else ' none'}",
            *by_parser,
        ]
    )


def _our_mistake(task: Task, result: Extraction | None) -> str:
    if result is None:
        return "not parsed"
    if result.rejected and not task.is_cut:
        return "with a call that had to be rejected"
    return _mistake(task, [(call.function.name, call.args) for call in result.tool_calls], result.content)


def _mistake(task: Task, calls: Calls, text: str | None) -> str:
    if calls and not task.calls:
        return "with a call that was not wanted"
    if task.calls and not calls:
        return "with no call"
    if len(calls) != len(task.calls) or not all(
        any(_fits([*call], [*wanted]) for call in calls) for wanted in task.calls
    ):
        return "with the wrong tool or arguments"
    return "" if task.answer.lower() in (text or "").lower() else "with the wrong answer"


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, Containing):
        return isinstance(value, str) and all(piece in value for piece in wanted.pieces)
    if isinstance(wanted, dict):
        return (
            isinstance(value, dict)
            and value.keys() == wanted.keys()
            and all(_fits(value[k], wanted[k]) for k in wanted)
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
    if isinstance(wanted, str):
        return isinstance(value, str) and value.strip().lower() == wanted.lower()
    return bool(value == wanted and isinstance(value, bool) == isinstance(wanted, bool))


def _plain_calls(message: Json) -> Calls:
    """What the usual few lines would get: the server's calls, and JSON between Hermes tags."""
    calls = [(call["function"]["name"], loads(call["function"]["arguments"])) for call in message.get("tool_calls", ())]
    for body in map(loads, _TAGGED.findall(message.get("content") or "")):
        items = body if isinstance(body, list) else [body]
        calls += [
            (item["name"], item.get("arguments", {})) for item in items if isinstance(item, dict) and "name" in item
        ]
    return [call for call in calls if call[1] is not None]
