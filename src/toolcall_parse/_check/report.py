"""What came of the trials, with the model's mistakes apart from the parser's."""

from __future__ import annotations

from collections import Counter
from typing import Any, get_args

from .._protocols.values import loads
from .._reply import Json
from .._results import Extraction, Reason
from .agent import Failure, Pair, with_tagged_calls
from .tasks import Containing, Task
from .trial import Trial

Calls = list[tuple[str, Any]]
Row = tuple[str, object, object]
_HEADINGS = ("toolcall-parse", "regex + json.loads")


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
    rows: list[Row] = [
        ("", *_HEADINGS),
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
            *map(_line, rows),
            "",
            f"the model's mistakes:{'' if by_model else ' none'}",
            *(f"  {tasks.total()} {mistake}: {', '.join(tasks)}" for mistake, tasks in by_model.items()),
            f"the parser's mistakes:{'' if by_parser else ' none'}",
            *by_parser,
        ]
    )


def report_pairs(pairs: list[Pair]) -> str:
    wrapped, plain = [pair.wrapped for pair in pairs], [pair.plain for pair in pairs]
    won = [pair.mission.name for pair in pairs if pair.wrapped.is_right > pair.plain.is_right]
    lost = [pair.mission.name for pair in pairs if pair.wrapped.is_right < pair.plain.is_right]
    rows: list[Row] = [
        ("tasks of several steps", *_HEADINGS),
        (f"finished, of {len(pairs)}", sum(each.is_right for each in wrapped), sum(each.is_right for each in plain)),
        *(
            (f"{kind}s", sum(each.failures[kind] for each in wrapped), sum(each.failures[kind] for each in plain))
            for kind in get_args(Failure)
        ),
    ]
    lines = [*map(_line, rows), ""]
    for side, names, transcripts in (("with", won, wrapped), ("without", lost, plain)):
        lines.append(f"finished only {side} toolcall-parse: {', '.join(dict.fromkeys(names)) or 'none'}")
        errors = Counter(each.error for each in transcripts if each.error)
        lines += [f"  the commonest error {side} it: {error}" for error, _ in errors.most_common(1)]
    return "\n".join(lines)


def _line(row: Row) -> str:
    label, ours, theirs = row
    return f"{label:28}{ours:>14}{theirs:>20}".rstrip()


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
    functions = [call["function"] for call in with_tagged_calls(message).get("tool_calls", ())]
    calls = [(function["name"], loads(function["arguments"])) for function in functions]
    return [call for call in calls if call[1] is not None]
