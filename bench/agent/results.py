"""What the arms achieved: a table for each set-up, and one chart of them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

from toolcall_parse._apps.check.agent import Failure, Transcript

from .arms import ARMS, FORGE, PLAIN, REGEX, WRAP
from .bfcl import CATEGORIES, NO_CALL
from .relay import Exchange

STEPS = "several steps"
NOTHING_TO_CHANGE = "nothing to change"
KINDS = (STEPS, NOTHING_TO_CHANGE, *CATEGORIES)


class Run(NamedTuple):
    """One arm's attempt at one task."""

    arm: str
    category: str
    task: str
    transcript: Transcript
    exchanges: list[Exchange]
    invented_values: int = 0

    @property
    def is_right(self) -> bool:
        return self.transcript.is_right

    @property
    def tokens(self) -> int:
        return sum(exchange.tokens for exchange in self.exchanges)

    @property
    def has_unwanted_call(self) -> bool:
        """Where nothing is to change, it may still look things up."""
        if self.category == NOTHING_TO_CHANGE:
            return not self.is_right
        return self.category == NO_CALL and bool(self.transcript.messages[-1].get("tool_calls"))


def table(runs: Sequence[Run]) -> str:
    by_arm = {arm: own for arm in ARMS if (own := [run for run in runs if run.arm == arm])}
    plain = {run.task: run for run in by_arm[PLAIN]}
    rows = [("", *by_arm), ("---",) * (len(by_arm) + 1)]

    def add(label: str, cell: Callable[[list[Run]], object]) -> None:
        rows.append((label, *(str(cell(own)) for own in by_arm.values())))

    def paired(own: list[Run]) -> str:
        changes = [run.is_right - plain[run.task].is_right for run in own]
        return f"{changes.count(1)}, {changes.count(-1)}"

    def cleared(own: list[Run]) -> str:
        return _share([not run.transcript.failures for run in own if plain[run.task].transcript.failures])

    def token_ratio(own: list[Run]) -> str:
        working = [run for run in own if plain[run.task].is_right]
        base = sum(plain[run.task].tokens for run in working)
        return f"{sum(run.tokens for run in working) / base:.2f}" if base else ""

    add("**right**", lambda own: _share([run.is_right for run in own]))
    for category in KINDS:
        add(category, lambda own, wanted=category: _share([run.is_right for run in own if run.category == wanted]))
    add("won, lost against plain", paired)
    add("calls where none was wanted", lambda own: sum(run.has_unwanted_call for run in own))
    add("invented values", lambda own: sum(run.invented_values for run in own))
    for failure in get_args(Failure):
        add(f"tasks with {failure}s", lambda own, kind=failure: sum(kind in run.transcript.failures for run in own))
    add("plain's visible failures that are gone", cleared)
    add("requests", lambda own: sum(len(run.exchanges) for run in own))
    add("tokens", lambda own: f"{sum(run.tokens for run in own):,}")
    add("tokens against plain, where it is right", token_ratio)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(runs_by_setup: dict[str, list[Run]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panel = figure.subplots()
    colours = {PLAIN: "0.75", REGEX: "0.5", FORGE: "tab:orange", WRAP: "tab:blue"}
    for position, (arm, colour) in enumerate(colours.items()):
        counts = [sum(run.is_right for run in runs if run.arm == arm) for runs in runs_by_setup.values()]
        places = [index + (position - 1.5) / 5 for index in range(len(counts))]
        have_run = [any(run.arm == arm for run in runs) for runs in runs_by_setup.values()]
        labels = [str(count) if has_run else "not run" for count, has_run in zip(counts, have_run, strict=True)]
        panel.bar_label(panel.bar(places, counts, width=1 / 5, label=arm, color=colour), labels)
    total = max(sum(run.arm == PLAIN for run in runs) for runs in runs_by_setup.values())
    panel.set_xticks(range(len(runs_by_setup)), [name.replace(" on ", "\non ") for name in runs_by_setup])
    panel.set(ylabel=f"tasks right, of {total}", ylim=(0, total))
    panel.legend(ncols=4)
    figure.savefig(path, dpi=100)


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}" if outcomes else ""
