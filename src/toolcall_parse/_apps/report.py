"""`toolcall-parse report`."""

from __future__ import annotations

import os
import sys
import time
import unicodedata
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TextIO, get_args

from .._agent.record import Outcome, Summary
from .._api import extract
from .._core.reply import SHAPE_ERRORS, Json
from .._core.results import Reason, RejectedCall, Verdict, format_of
from .._core.schemas import ToolIndex
from .._results import Extraction, verdicts_of
from . import CommandError, one_line, open_lines, progress_bar, read_tools, to_json, tools_in
from .json_values import Unreadable
from .logs import LoggedTurn, read_entries

# What became of the calls in a log. Its size does not grow with the log's.

OUTCOMES = ("clean", "left_in_text", "repaired", "rejected")
"""From the best to the worst. A clean call is one that the server parsed, and that needed nothing."""
ASPECTS = ("model", "tool", "format", "repair", "reason")
TURN_OUTCOMES = get_args(Outcome)
TURN_ASPECTS = ("fault", "remedy")
_MAX_NAMES = 1000
_MAX_NAME = 200
_MAX_UNREADABLE = 1000


class Group:
    """The attempts, or the turns, that have something in common."""

    def __init__(self, outcomes: Sequence[str] = OUTCOMES) -> None:
        self.counts = dict.fromkeys(outcomes, 0)
        self.examples: dict[str, str] = {}
        """Where each outcome is first met."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def worst_example(self) -> str:
        return self.examples[max(self.examples, key=list(self.counts).index)]

    def add(self, outcome: str, place: str) -> None:
        self.counts[outcome] += 1
        self.examples.setdefault(outcome, place)

    def to_json(self) -> Json:
        return {**self.counts, "examples": self.examples}


class Tally:
    replies = 0
    without_attempt = 0
    unchecked = 0
    """The replies whose tools were not known."""
    unreadable = 0

    def __init__(self) -> None:
        self.all = Group()
        self.groups: dict[str, dict[str, Group]] = {aspect: {} for aspect in (*ASPECTS, *TURN_ASPECTS)}
        self.turns = Group(TURN_OUTCOMES)
        """Those that the proxy had to help."""
        self.problems: list[tuple[str, str]] = []
        """The place and the cause, for the first lines that could not be read."""

    def add(self, result: Extraction, model: object, place: str, *, is_checked: bool) -> None:
        self.replies += 1
        self.without_attempt += not verdicts_of(result)
        self.unchecked += not is_checked
        for verdict in verdicts_of(result):
            outcome = _outcome_of(verdict)
            self.all.add(outcome, place)
            for aspect, name in [("model", str(model or "(not named)")), *_aspects_of(verdict)]:
                self._group(aspect, name[:_MAX_NAME]).add(outcome, place)

    def add_turn(self, summary: Summary, place: str) -> None:
        self.turns.add(summary.outcome, place)
        for aspect, names in ("fault", summary.faults), ("remedy", summary.remedies):
            for name in names:
                self._group(aspect, name[:_MAX_NAME]).add(summary.outcome, place)

    def add_unreadable(self, place: str, problem: str) -> None:
        self.unreadable += 1
        if len(self.problems) < _MAX_UNREADABLE:
            self.problems.append((place, problem[:_MAX_NAME]))

    def to_json(self) -> Json:
        counts = self.all.counts
        reasons = self.groups["reason"]
        return {
            "replies": self.replies,
            "replies_without_attempt": self.without_attempt,
            "replies_without_tools": self.unchecked,
            "calls": self.all.total - counts["rejected"],
            "clean": counts["clean"],
            "left_in_text": counts["left_in_text"],
            "repaired": counts["repaired"],
            "rejected": {reason: reasons[reason].total for reason in get_args(Reason) if reason in reasons},
            "turns": self.turns.counts,
            "unreadable": self.unreadable,
            "unreadable_lines": [{"place": place, "problem": problem} for place, problem in self.problems],
            **{
                f"by_{aspect}": {name: group.to_json() for name, group in groups.items()}
                for aspect, groups in self.groups.items()
            },
        }

    def _group(self, aspect: str, name: str) -> Group:
        groups = self.groups[aspect]
        if name not in groups and len(groups) >= _MAX_NAMES:  # a model can make up any number of tools
            name = "(others)"
        return groups.get(name) or groups.setdefault(name, Group(TURN_OUTCOMES if aspect in TURN_ASPECTS else OUTCOMES))


def _outcome_of(verdict: Verdict) -> str:
    if isinstance(verdict, RejectedCall):
        return "rejected"
    if verdict.repairs:
        return "repaired"
    return "left_in_text" if verdict.format else "clean"


def _aspects_of(verdict: Verdict) -> list[tuple[str, str]]:
    shared = [("tool", verdict.name or "(no name)"), ("format", format_of(verdict) or "(by the server)")]
    if isinstance(verdict, RejectedCall):
        return [*shared, ("reason", verdict.reason)]
    return [*shared, *(("repair", repair) for repair in dict.fromkeys(verdict.repairs))]


_SECONDS_BETWEEN_BARS = 0.2


def run_report(arguments: Namespace) -> int:
    paths = arguments.files
    if arguments.tools == "-" and "-" in paths:
        raise CommandError("the log and the tools cannot both come from standard input")
    tools = read_tools(arguments.tools) if arguments.tools else None
    tally = Tally()
    for path in paths:
        with open_lines(path) as file:
            _add_up(file, f"{path}:" if len(paths) > 1 else "line ", tools, tally)
    print(to_json(tally.to_json(), indent=2) if arguments.json else screen(tally))
    return 0


def _add_up(file: TextIO, prefix: str, given_tools: ToolIndex | None, tally: Tally) -> None:
    progress = _Progress(file) if sys.stderr.isatty() else None
    for entry in read_entries(file):
        place = f"{prefix}{entry.line}"
        if progress:
            progress.show(entry.line)
        if isinstance(entry, Unreadable):
            tally.add_unreadable(place, entry.problem)
            continue
        if isinstance(entry, LoggedTurn):
            tally.add_turn(entry.summary, place)
            continue
        try:
            tools = tools_in(entry) or given_tools
            result = extract(entry.reply, tools)
        except SHAPE_ERRORS as error:
            tally.add_unreadable(place, str(error))
        else:
            tally.add(result, entry.model, place, is_checked=tools is not None)
    if progress:
        progress.clear()


class _Progress:
    _next = 0.0

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size if file.seekable() else 0

    def show(self, line: int) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + _SECONDS_BETWEEN_BARS
            bar = progress_bar(self._file.buffer.tell(), self._size) if self._size else ""
            print(f"{bar} line {line:,}", end="\r", file=sys.stderr, flush=True)

    def clear(self) -> None:
        print("\x1b[K", end="", file=sys.stderr, flush=True)


# A tally on one screen.

_NAME_WIDTH = 27
_BAR_WIDTH = 12
_MAX_ROWS = 4
_MAX_PROBLEMS = 3
_MAX_PLACES = 8
_TITLES = ("clean", "in text", "repaired", "rejected")
_SHADES = dict(zip(OUTCOMES, "·░▒█", strict=True))
_MEANINGS = ("clean", "left in the text", "repaired", "rejected")


def screen(tally: Tally) -> str:
    attempts = tally.all.total
    summary = f"{_count(tally.replies, 'reply', 'replies')}, {tally.without_attempt:,} with no attempt at a call"
    lines = [f"{summary}; {_count(attempts, 'attempt', 'attempts')}"]
    if attempts:
        lines += ["", *_outcomes(tally.all)]
        for aspect in ("model", "tool", "format"):
            lines += _split_rows(aspect, tally.groups[aspect])
        for aspect in ("repair", "reason"):
            lines += _share_rows(aspect, tally.groups[aspect], attempts)
    if tally.turns.total:
        lines += _turns(tally)
    if tally.unchecked:
        unchecked = _count(tally.unchecked, "reply", "replies")
        lines += ["", f"The tools of {unchecked} are not known, so their calls were not checked. Pass --tools."]
    if tally.unreadable:
        lines += ["", *_unreadable(tally)]
    return "\n".join(line.rstrip() for line in lines)


def _outcomes(group: Group) -> Iterator[str]:
    for outcome, meaning in zip(OUTCOMES, _MEANINGS, strict=True):
        count = group.counts[outcome]
        yield _share_row(meaning, count, group.total, _SHADES[outcome], group.examples.get(outcome, ""))


def _split_rows(aspect: str, groups: dict[str, Group]) -> Iterator[str]:
    titles = "".join(f"{title:>9}" for title in _TITLES) if aspect == "model" else ""
    yield ""
    yield f"{_heading(aspect, groups):{_NAME_WIDTH + 10}}{titles}"
    for name, group in _worst(groups):
        shares = "".join(f"{_percent(group.counts[outcome], group.total):>9}" for outcome in OUTCOMES)
        yield f"  {_fitted(name)}{group.total:>8,}{shares}  {_stacked_bar(group)}  {one_line(group.worst_example)}"


def _share_rows(aspect: str, groups: dict[str, Group], attempts: int) -> Iterator[str]:
    if groups:
        yield ""
        yield _heading(aspect, groups)
    shade = _SHADES["repaired" if aspect == "repair" else "rejected"]
    for name, group in _worst(groups):
        yield _share_row(name, group.total, attempts, shade, group.worst_example)


def _turns(tally: Tally) -> Iterator[str]:
    mended, unchanged, given_up = tally.turns.counts.values()
    turns = _count(tally.turns.total, "turn", "turns")
    yield ""
    yield f"{turns} needed help: {mended:,} mended, {unchanged:,} left unchanged, {given_up:,} given up"
    for aspect in TURN_ASPECTS:
        groups = tally.groups[aspect]
        if groups:
            yield ""
            yield _heading(aspect, groups)
        for name, group in _worst(groups):
            outcome = f"{group.counts['mended']:,} mended, {group.counts['gave_up']:,} given up"
            yield f"  {_fitted(name)}{group.total:>8,}  {outcome:{_BAR_WIDTH + 36}}{one_line(group.worst_example)}"


def _share_row(name: str, count: int, total: int, shade: str, example: str) -> str:
    width = _BAR_WIDTH + 9 * (len(OUTCOMES) - 1)  # so that the examples line up
    bar = shade * max(round(width * count / total), count > 0)
    return f"  {_fitted(name)}{count:>8,}{_percent(count, total):>9}  {bar:{width}}  {one_line(example)}"


def _heading(aspect: str, groups: dict[str, Group]) -> str:
    return f"by {aspect}" + (f" (the worst {_MAX_ROWS} of {len(groups):,})" if len(groups) > _MAX_ROWS else "")


def _worst(groups: dict[str, Group]) -> list[tuple[str, Group]]:
    def badness(item: tuple[str, Group]) -> list[int]:
        return list(reversed(item[1].counts.values()))

    return sorted(groups.items(), key=badness, reverse=True)[:_MAX_ROWS]


def _stacked_bar(group: Group) -> str:
    ends = [round(_BAR_WIDTH * count / group.total) for count in accumulate(group.counts.values())]
    bar = ""
    for outcome, end in zip(OUTCOMES, ends, strict=True):
        bar = bar.ljust(end, _SHADES[outcome])
    return bar


def _unreadable(tally: Tally) -> Iterator[str]:
    yield f"{_count(tally.unreadable, 'line', 'lines')} could not be read"
    places: dict[str, list[str]] = {}
    for place, problem in tally.problems:
        places.setdefault(problem, []).append(place)
    for problem, found in list(places.items())[:_MAX_PROBLEMS]:
        yield one_line(f"  {_listed(found)}: {problem}")
    others = [place for found in list(places.values())[_MAX_PROBLEMS:] for place in found]
    if others:
        yield one_line(f"  {_listed(others)}: other causes, which --json gives")


def _listed(places: list[str]) -> str:
    return ", ".join(places[:_MAX_PLACES]) + (", …" if len(places) > _MAX_PLACES else "")


def _percent(count: int, total: int) -> str:
    """A rare failure must not look like none."""
    share = 100 * count / total
    if 0 < share < 0.1:
        return "<0.1%"
    return ">99.9%" if 99.9 < share < 100 else f"{share:.1f}%"


def _count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def _fitted(name: str) -> str:
    """Exactly as many columns wide as its place."""
    name = one_line(name)
    if _columns(name) > _NAME_WIDTH:
        name = "…" + name[-_NAME_WIDTH:]  # the names of models and tools differ at their ends
        while _columns(name) > _NAME_WIDTH:
            name = "…" + name[2:]
    return name + " " * (_NAME_WIDTH - _columns(name))


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
