"""`toolcall-parse check`."""

from __future__ import annotations

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from .._check.agent import Pair, attempt_both
from .._check.missions import MISSIONS, Mission
from .._check.remote import RemoteModel
from .._check.report import report, report_pairs
from .._check.tasks import TASKS, Task
from .._check.trial import CheckError, Model, Sampling, Trial
from .terminal import CommandError, missing_extra, printable, progress_bar


def run_check(arguments: Namespace) -> int:
    logging.getLogger("toolcall_parse").addHandler(logging.NullHandler())  # the report tells of rejected calls
    _save(arguments, [], mode="a")  # a path that cannot be written must fail before the long part
    chosen = [*TASKS, *MISSIONS][: arguments.limit]
    try:
        model = _model(arguments)
        if isinstance(model, RemoteModel):
            print(printable("\n  ".join(["How the server takes…", *model.diagnose()])), end="\n\n", flush=True)
        has_fault = _check_replies(model, [each for each in chosen if isinstance(each, Task)], arguments)
        has_fault |= _check_missions(model, [each for each in chosen if isinstance(each, Mission)], arguments.samples)
    except CheckError as error:
        raise CommandError(str(error)) from None
    return int(has_fault)


def _check_replies(model: Model, tasks: list[Task], arguments: Namespace) -> bool:
    def show_progress() -> None:
        _show_progress(sum(trial.is_over for trial in trials), len(trials))

    trials = [Trial(task, sample, show_progress) for task in tasks for sample in range(arguments.samples)]
    try:
        show_progress()
        model.run(trials)
    finally:
        if ended := [trial for trial in trials if trial.is_over]:
            _save(arguments, ended, mode="w")
    print(printable(report(model.description, trials)), flush=True)
    return any(trial.fault for trial in trials)


def _check_missions(model: Model, missions: list[Mission], samples: int) -> bool:
    if not missions:
        return False
    pairs: list[Pair] = []
    for mission, sample in product(missions, range(samples)):
        _show_progress(len(pairs), len(missions) * samples)
        pairs.append(attempt_both(mission, model, sample))
    _show_progress(len(pairs), len(pairs))
    print(printable(f"\n{report_pairs(pairs)}"))
    return any(pair.wrapped.failures["invalid call"] for pair in pairs)


def _model(arguments: Namespace) -> Model:
    sampling = Sampling(arguments.temperature, arguments.seed)
    if arguments.base_url:
        if arguments.device:
            raise CommandError("--device is for a local model, and cannot go with --base-url")
        return RemoteModel(arguments.base_url, arguments.model, sampling)
    with missing_extra("local"):
        from .._check.local import LocalModel
    return LocalModel(arguments.model, arguments.device, sampling)


def _show_progress(done: int, total: int) -> None:
    bar = f"{progress_bar(done, total)} {done}/{total}"
    if done == total:
        print(bar, file=sys.stderr)
    elif sys.stderr.isatty():
        print(bar, end="\r", file=sys.stderr, flush=True)


def _save(arguments: Namespace, trials: Iterable[Trial], mode: str) -> None:
    if not arguments.save:
        return
    records = (
        {"task": t.task.name, "model": arguments.model, "tools": t.task.tools, "choices": [t.choice]} for t in trials
    )
    try:
        with Path(arguments.save).open(mode, encoding="utf-8") as file:
            file.writelines(f"{json.dumps(record)}\n" for record in records)
    except OSError as error:
        raise CommandError(f"cannot write {arguments.save}: {error.strerror}") from None
