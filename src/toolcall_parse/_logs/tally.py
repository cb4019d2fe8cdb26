"""What became of the calls in a log. Its size does not grow with the log's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from .._events import Reason, RejectedCall, Verdict, format_of
from .._reply import Json
from .._results import Extraction, verdicts_of
from .._turn.record import Outcome, Summary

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
