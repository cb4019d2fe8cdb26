"""The attempts that count, in order, and their verdicts.

A verdict is given once nothing can take it back. The server's own calls come first, a call that the model began again
counts once, and so does a direct copy.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .._events import RejectedCall, Verdict, identity_of
from .._grammars.builder import Attempt, Untyped
from .._tools.index import ToolIndex
from .judge import Judge, reject_copies
from .previews import Previews


class CallList:
    has_servers = False
    """The server has parsed a call of its own."""

    def __init__(self, tools: ToolIndex | None, repair: bool, previews: Previews | None) -> None:
        self.waiting: list[Attempt] = []
        """Attempts in the text that later input could still take back, or come before."""
        self.verdicts: list[Verdict] = []
        self._attempts: list[Attempt] = []
        """The one for each verdict."""
        self._tools = tools
        self._previews = previews
        self._judge = Judge(tools, repair)
        self._repair = repair
        self._from_server: list[Verdict] = []
        self._reported = 0
        self._seen: set[str | None] = set()
        self._may_have_copies = False
        self._late_repairs: list[tuple[int, str]] = []

    def add(self, attempt: Attempt) -> None:
        if self.waiting and was_abandoned(self.waiting[-1], attempt, self._tools):
            self.drop([self.waiting.pop()])
            attempt = attempt.with_repair("restarted")
        if self._previews:
            attempt = self._previews.complete(attempt)
        self.waiting.append(attempt)

    def drop(self, attempts: Sequence[Attempt]) -> None:
        """They get no verdict."""
        if self._previews:
            for attempt in attempts:
                self._previews.drop(attempt.number)

    def forget(self) -> None:
        """All that are waiting were drafts."""
        self.drop(self.waiting)
        self.waiting = []
        self._late_repairs = []

    def repair_last_before(self, position: int, name: str) -> None:
        """For what shows only after a call, when a stream may have given its verdict."""
        self._late_repairs.append((position, name))

    def settle(self) -> None:
        """Judge those that are waiting, unless the next call may yet show that the last was abandoned.

        From the first call that equals an earlier one, verdicts wait for the end, which shows whether it is a copy.
        """
        if not self._repair:  # a late repair would take a verdict back
            return
        ready = self.waiting
        self.waiting = [ready.pop()] if ready[-1].is_open else []
        for attempt in ready:
            identity = identity_of(self._decide(attempt))
            self._may_have_copies |= identity is not None and identity in self._seen
            self._seen.add(identity)
            if not self._may_have_copies:
                self._report()

    def add_from_server(self, attempts: Sequence[Attempt]) -> None:
        """They come before all that are waiting."""
        self._from_server = [self._decide(attempt) for attempt in attempts]

    def is_left_behind(self, attempt: Attempt) -> bool:
        """Whether the server has parsed this call, and left its text as well."""
        return (
            bool(self._from_server)
            and identity_of(Judge(self._tools, self._repair).decide(attempt)) in self._servers_identities
        )

    @cached_property
    def _servers_identities(self) -> set[str]:
        return set(filter(None, map(identity_of, self._from_server)))

    def close(self) -> None:
        for attempt in self.waiting:
            if self.is_left_behind(attempt):
                self.drop([attempt])
            else:
                self._decide(attempt)
        if self._late_repairs:
            self._add_late_repairs()
        if len(self.verdicts) > 1:
            reject_copies(self._attempts, self.verdicts)
        self._report()

    def _add_late_repairs(self) -> None:
        in_text = {attempt.span[1]: number for number, attempt in enumerate(self._attempts) if attempt.format}
        ends = sorted(in_text)
        for position, name in self._late_repairs:
            if count := bisect_right(ends, position):
                self._add_repair(in_text[ends[count - 1]], name)

    def _add_repair(self, number: int, name: str) -> None:
        verdict = self.verdicts[number]
        if isinstance(verdict, RejectedCall) or name in verdict.repairs:
            return
        if self._repair:
            verdict.repairs += (name,)
        else:
            self.verdicts[number] = self._judge.decide(self._attempts[number].with_repair(name))

    def _decide(self, attempt: Attempt) -> Verdict:
        self._attempts.append(attempt)
        self.verdicts.append(self._judge.decide(attempt))
        return self.verdicts[-1]

    def _report(self) -> None:
        if self._previews:
            for attempt, verdict in zip(self._attempts[self._reported :], self.verdicts[self._reported :], strict=True):
                self._previews.report(attempt, verdict)
            self._reported = len(self.verdicts)


# A call without its own end, followed by a new call to the same tool that repeats its arguments, was abandoned.


def was_abandoned(attempt: Attempt, following: Attempt, tools: ToolIndex | None) -> bool:
    if attempt.is_unconfirmed != following.is_unconfirmed:
        return False
    if not attempt.is_open or attempt.fault or _is_to_another_tool(following, attempt, tools):
        return False
    # One that cannot be read cannot be compared either, and may have been the new start.
    return bool(following.fault) or _repeats(following.arguments, attempt.arguments, True)


def _is_to_another_tool(following: Attempt, attempt: Attempt, tools: ToolIndex | None) -> bool:
    """A name that is missing, or that no tool has, may be the same name with a slip in it."""
    if following.name is None:
        return False
    if tools is None:
        return following.name != attempt.name
    return tools.names.resolve(following.name) not in (None, tools.names.resolve(attempt.name or ""))


def _repeats(whole: Any, part: Any, is_last: bool) -> bool:
    """Whether `whole` has all of `part`, whose last value may have stopped anywhere."""
    if isinstance(part, dict) and isinstance(whole, dict):
        last = next(reversed(part), None)
        return all(key in whole and _repeats(whole[key], part[key], is_last and key == last) for key in part)
    if isinstance(part, list) and isinstance(whole, list):
        is_long_enough = len(whole) >= len(part) if is_last else len(whole) == len(part)
        pairs = enumerate(zip(whole, part, strict=False), 1)
        return is_long_enough and all(_repeats(a, b, is_last and count == len(part)) for count, (a, b) in pairs)
    if is_last:
        return _spelling(whole).startswith(_spelling(part).rstrip("]}"))
    return _spelling(whole) == _spelling(part)


def _spelling(value: Any) -> str:
    """Alike in every grammar, since the new start may be in another."""
    text = value.text if isinstance(value, Untyped) else value
    written = text if isinstance(text, str) else json.dumps(value, ensure_ascii=False)
    return "".join(written.split())
