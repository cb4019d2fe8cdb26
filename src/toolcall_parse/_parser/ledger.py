"""The attempts that count, in order, and the events that report them."""

from __future__ import annotations

import json

from .._events import ArgumentsDelta, CallReady, CallRejected, CallStarted, Event
from .._grammars.base import Attempt
from .._results import RejectedCall, ToolCall, call_in
from .._tools.toolset import Toolset
from .abandoned import was_abandoned
from .verdict import Judge


class Ledger:
    _count = 0
    _judge: Judge | None = None

    def __init__(self, toolset: Toolset | None, repair: bool, events: list[Event] | None) -> None:
        self.toolset, self.events = toolset, events
        self.waiting: list[Attempt] = []
        """Attempts in the text that later input could still take back, or come before."""
        self.verdicts: list[ToolCall | RejectedCall] = []
        self._repair = repair

    def announce(self, name: str | None) -> int:
        """Number an attempt, and preview its name."""
        index, self._count = self._count, self._count + 1
        if self.events is not None and name:
            self.events.append(CallStarted(index, (self.toolset and self.toolset._names.resolve(name)) or name))
        return index

    def preview(self, index: int, text: str) -> None:
        if self.events is not None and text:
            self.events.append(ArgumentsDelta(index, text))

    def add(self, attempt: Attempt) -> None:
        if self.waiting and was_abandoned(self.waiting[-1], attempt):
            self.waiting.pop()
            attempt.repair("restarted")
        self.waiting.append(attempt)
        if self.events is not None and attempt.index is None:
            attempt.index = self.announce(attempt.name)
            if attempt.name:
                self.preview(attempt.index, attempt.arguments_text())

    def settle(self, from_server: list[Attempt] | None = None, *, is_last: bool = False) -> None:
        """Judge the server's own calls, then all that were waiting."""
        if not (self.waiting or from_server):
            return
        attempts, self.waiting = [*from_server, *self.waiting] if from_server else self.waiting, []
        if not is_last and attempts[-1].is_open:  # the next call may show that it was abandoned
            self.waiting.append(attempts.pop())
        judge = self._judge = self._judge or Judge(self.toolset, self._repair)
        parsed_by_server: set[str] = set()
        for attempt in attempts:
            verdict = judge.decide(attempt)
            if from_server and (identity := _identity(attempt, verdict)):
                if attempt.format is None:
                    parsed_by_server.add(identity)
                elif identity in parsed_by_server:  # it left the text behind as well
                    continue
            self.verdicts.append(verdict)
            if self.events is not None:
                index = attempt.index or 0
                event = CallRejected(index, verdict) if isinstance(verdict, RejectedCall) else CallReady(index, verdict)
                self.events.append(event)


def _identity(attempt: Attempt, verdict: ToolCall | RejectedCall) -> str | None:
    call = call_in(verdict)
    return json.dumps([call.function.name, attempt.arguments or {}], sort_keys=True) if call else None
