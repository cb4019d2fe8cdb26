"""Run one naive agent loop through each arm, on real models and servers."""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from integration.servers import BUILD
from toolcall_parse._apps.check.agent import MISSIONS, Mission, attempt

from . import bfcl
from .arms import ARMS, PLAIN, running_arm
from .missions import NO_CHANGE, NO_CHANGE_TUNING, TUNING, invented_values
from .relay import Relay
from .results import KINDS, NOTHING_TO_CHANGE, STEPS, Run, draw, table
from .setups import NAMES, Setup, running_setup

Task = bfcl.Question | Mission
_HELD_OUT, _TUNING = _HALVES = ("held-out", "tuning")


def main() -> None:
    arguments = _parser().parse_args()
    logging.getLogger("toolcall_parse").setLevel(logging.ERROR)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    tasks = [(kind, task) for kind in arguments.tasks for task in _tasks(kind, arguments.half, arguments.size)]
    runs_by_setup = {}
    for setup in _setups(arguments):
        runs = runs_by_setup[setup.name] = _run(setup, tasks, arguments)
        print(f"\n{setup.name}\n\n{table(runs)}", flush=True)
    draw(runs_by_setup, arguments.folder / "chart.png")


def _tasks(kind: str, half: str, size: int) -> Sequence[Task]:
    if kind == STEPS:
        return MISSIONS if half == _HELD_OUT else TUNING
    if kind == NOTHING_TO_CHANGE:
        return NO_CHANGE if half == _HELD_OUT else NO_CHANGE_TUNING
    questions = bfcl.questions(kind, size)
    return questions[1::2] if half == _HELD_OUT else questions[::2]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.agent", description=__doc__)
    add = parser.add_argument
    add("--base-url", help="a running server, whose URL ends in /v1; with any key in OPENAI_API_KEY")
    add("--model", help="that server's name for the model")
    add("--forge-backend", default="openai", help="what forge calls that server: llamaserver, ollama, vllm or openai")
    add("--setups", nargs="+", choices=NAMES, default=NAMES, help="those to start, if there is no --base-url")
    add("--arms", nargs="+", choices=ARMS, default=ARMS, help="plain always runs")
    add("--tasks", nargs="+", choices=KINDS, default=KINDS)
    add("--half", choices=_HALVES, default=_HELD_OUT)
    add("--size", type=int, default=20, help="tasks from each category of BFCL, in both halves together")
    add("--folder", type=Path, default=BUILD / "agent-runs", help="for the replies, the transcripts and the chart")
    return parser


def _setups(arguments: argparse.Namespace) -> Iterator[Setup]:
    if bool(arguments.base_url) != bool(arguments.model):
        sys.exit("--base-url and --model go together")
    if arguments.base_url:
        name = f"{arguments.model} on {arguments.base_url}"
        yield Setup(name, arguments.base_url, arguments.model, arguments.forge_backend)
        return
    for name in arguments.setups:
        with running_setup(name) as setup:
            yield setup


def _run(setup: Setup, tasks: list[tuple[str, Task]], arguments: argparse.Namespace) -> list[Run]:
    stem = re.sub(r"[^\w.]+", "-", setup.name)
    runs = []
    with contextlib.ExitStack() as stack:
        root_url = setup.base_url.rstrip("/").removesuffix("/v1")
        relay = stack.enter_context(Relay(root_url, arguments.folder / f"{stem}.replies.jsonl"))
        log = stack.enter_context((arguments.folder / f"{stem}.transcripts.jsonl").open("w", encoding="utf-8"))
        asks = {
            arm: stack.enter_context(running_arm(arm, relay.url, setup.model, setup.forge_backend))
            for arm in dict.fromkeys([PLAIN, *arguments.arms])
        }
        for number, (category, task) in enumerate(tasks, start=1):
            print(f"{setup.name}: {number}/{len(tasks)} {task.name}", file=sys.stderr, flush=True)
            for arm, ask in asks.items():
                transcript = attempt(task, ask) if isinstance(task, Mission) else task.attempt(ask)
                invented = invented_values(task, transcript) if isinstance(task, Mission) else 0
                runs.append(Run(arm, category, task.name, transcript, relay.take_exchanges(), invented))
                print(json.dumps(runs[-1]._asdict(), default=vars), file=log, flush=True)
    return runs


if __name__ == "__main__":
    main()
