"""`toolcall-parse check`."""

from __future__ import annotations

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from .._check.remote import RemoteModel
from .._check.report import report
from .._check.tasks import TASKS
from .._check.trial import CheckError, Model, Sampling, Trial
from .terminal import CommandError, missing_extra, printable, progress_bar


def run_check(arguments: Namespace) -> int:
    logging.getLogger("toolcall_parse").addHandler(logging.NullHandler())  # the report tells of rejected calls
    tasks, samples = TASKS[: arguments.limit], range(arguments.samples)
    trials: list[Trial] = [Trial(task, sample, lambda: _show_progress(trials)) for task in tasks for sample in samples]
    _save(arguments, [], mode="a")  # a path that cannot be written must fail before the long part
    try:
        model = _model(arguments)
        _show_progress(trials)
        model.run(trials)
    except CheckError as error:
        raise CommandError(str(error)) from None
    finally:
        if ended := [trial for trial in trials if trial.is_over]:
            _save(arguments, ended, mode="w")
    print(printable(report(model.description, trials)))
    return int(any(trial.fault for trial in trials))


def _model(arguments: Namespace) -> Model:
    sampling = Sampling(arguments.temperature, arguments.seed)
    if arguments.base_url:
        if arguments.device:
            raise CommandError("--device is for a local model, and cannot go with --base-url")
        return RemoteModel(arguments.base_url, arguments.model, sampling)
    with missing_extra("local"):
        from .._check.local import LocalModel
    return LocalModel(arguments.model, arguments.device, sampling)


def _show_progress(trials: list[Trial]) -> None:
    done = sum(trial.is_over for trial in trials)
    bar = f"{progress_bar(done, len(trials))} {done}/{len(trials)}"
    if done == len(trials):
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
