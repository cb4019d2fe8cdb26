"""What came of the trials, with the model's mistakes apart from the parser's."""

from __future__ import annotations

from collections import Counter
from typing import Any, get_args

from ..._core.reply import loads
from ..._core.results import Reason
from ..._results import Extraction
from . import Containing, Task, Trial
from .agent import Failure, Pair, Transcript, with_tagged_calls

Calls = list[tuple[str, Any]]
Row = tuple[str, object, object]
_HEADINGS = ("toolcall-parse", "regex + json.loads")


def report(description: str, trials: list[Trial]) -> str:
    results = [trial.result for trial in trials if trial.result]
    formats = Counter(call.format or "parsed by the server" for result in results for call in result.tool_calls)
    seen = ", ".join(f"{name} ({count})" for name, count in formats.most_common())
    rows = [("", *_HEADINGS), *_rows_of_calls(trials, results), *_rows_of_replies(trials)]
    return "\n".join([description, f"formats seen: {seen or 'none'}", "", *map(_line, rows), "", *_blame(trials)])


def _rows_of_calls(trials: list[Trial], results: list[Extraction]) -> list[Row]:
    calls = [call for result in results for call in result.tool_calls]
    reasons = Counter(rejection.reason for result in results for rejection in result.rejected)
    repaired = sum(bool(call.repairs) for call in calls)
    return [
        ("calls returned", len(calls), sum(len(_plain_calls(trial)) for trial in trials)),
        ("  clean", len(calls) - repaired, ""),
        ("  repaired", repaired, ""),
        *((f"rejected: {reason}", reasons[reason], "") for reason in get_args(Reason)),
    ]


def _rows_of_replies(trials: list[Trial]) -> list[Row]:
    right = sum(not _our_mistake(trial.task, trial.result) for trial in trials)
    rows: list[Row] = [(f"replies right, of {len(trials)}", right, sum(map(_is_plain_right, trials)))]
    if any(trial.delivered for trial in trials):
        rows.append(("  after asking again", sum(not _our_mistake(each.task, each.delivered) for each in trials), ""))
    return rows


def _blame(trials: list[Trial]) -> list[str]:
    by_model: dict[str, Counter[str]] = {}
    by_parser = [f"  {trial.task.name}: {trial.fault}" for trial in trials if trial.fault]
    for trial in trials:
        mistake = _our_mistake(trial.task, trial.result)
        if not mistake:
            continue
        if _is_plain_right(trial) and _plain_calls(trial):
            by_parser.append(f"  {trial.task.name}: missed a call that the regex got right")
        elif not trial.fault:
            by_model.setdefault(mistake, Counter())[trial.task.name] += 1
    return [
        f"the model's mistakes:{'' if by_model else ' none'}",
        *(f"  {tasks.total()} {mistake}: {', '.join(tasks)}" for mistake, tasks in by_model.items()),
        f"the parser's mistakes:{'' if by_parser else ' none'}",
        *by_parser,
    ]


def report_pairs(pairs: list[Pair]) -> str:
    wrapped = [pair.wrapped for pair in pairs]
    plain = [pair.plain for pair in pairs]
    labels = [f"finished, of {len(pairs)}", *(f"{kind}s" for kind in get_args(Failure))]
    rows = [("tasks of several steps", *_HEADINGS), *zip(labels, _counts(wrapped), _counts(plain), strict=True)]
    won = [pair.mission.name for pair in pairs if pair.wrapped.is_right > pair.plain.is_right]
    lost = [pair.mission.name for pair in pairs if pair.wrapped.is_right < pair.plain.is_right]
    return "\n".join([*map(_line, rows), "", *_one_side("with", won, wrapped), *_one_side("without", lost, plain)])


def _counts(transcripts: list[Transcript]) -> list[int]:
    failures = [sum(each.failures[kind] for each in transcripts) for kind in get_args(Failure)]
    return [sum(each.is_right for each in transcripts), *failures]


def _one_side(side: str, won: list[str], transcripts: list[Transcript]) -> list[str]:
    errors = Counter(each.error for each in transcripts if each.error)
    return [
        f"finished only {side} toolcall-parse: {', '.join(dict.fromkeys(won)) or 'none'}",
        *(f"  the commonest error {side} it: {error}" for error, _ in errors.most_common(1)),
    ]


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


def _is_plain_right(trial: Trial) -> bool:
    return not _mistake(trial.task, _plain_calls(trial), trial.choice["message"].get("content"))


def _plain_calls(trial: Trial) -> Calls:
    functions = [call["function"] for call in with_tagged_calls(trial.choice["message"]).get("tool_calls", ())]
    calls = [(function["name"], loads(function["arguments"])) for function in functions]
    return [call for call in calls if call[1] is not None]
