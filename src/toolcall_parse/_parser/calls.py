"""The attempts that count, in order, and their verdicts."""

from __future__ import annotations

from collections.abc import Sequence

from .._grammars.sink import Attempt
from .._results import ToolCall, Verdict, call_in
from .._text.exact_json import canonical, loads
from .._tools.toolset import ToolIndex
from .abandoned import was_abandoned
from .judge import Judge
from .previews import Previews


class CallList:
    def __init__(self, tools: ToolIndex | None, repair: bool, previews: Previews | None) -> None:
        self.waiting: list[Attempt] = []
        """Attempts in the text that later input could still take back, or come before."""
        self.verdicts: list[Verdict] = []
        self._tools = tools
        self._previews = previews
        self._repair = repair
        self._echoes: set[str | None] = set()
        self._judge = Judge(tools, repair)

    def would_accept(self, attempt: Attempt) -> bool:
        return isinstance(self._try(attempt), ToolCall)

    def expect_echoes(self, attempts: Sequence[Attempt]) -> None:
        """Prose follows these improvised calls. If it writes one of them again, that is the same call."""
        self._echoes.update(_identity(self._try(attempt)) for attempt in attempts)
        self._echoes.discard(None)

    def _try(self, attempt: Attempt) -> Verdict:
        return Judge(self._tools, self._repair).decide(attempt)

    def add(self, attempt: Attempt) -> None:
        if self._echoes and _identity(self._try(attempt)) in self._echoes:
            self._drop(attempt)
            return
        if self.waiting and was_abandoned(self.waiting[-1], attempt, self._tools):
            self._drop(self.waiting.pop())
            attempt = attempt._replace(repairs=(*attempt.repairs, "restarted"))
        if self._previews:
            attempt = self._previews.complete(attempt)
        self.waiting.append(attempt)

    def forget(self) -> None:
        """All that are waiting were drafts."""
        self._echoes.clear()
        while self.waiting:
            self._drop(self.waiting.pop(0))

    def settle(self) -> None:
        """Judge those that are waiting, unless the next call may yet show that the last was abandoned."""
        ready = self.waiting
        self.waiting = [ready.pop()] if ready[-1].is_open else []
        for attempt in ready:
            self._record(attempt, self._judge.decide(attempt))

    def close(self, from_server: Sequence[Attempt]) -> None:
        """Judge the server's own calls, then all that are waiting."""
        parsed_by_server = set()
        for attempt in from_server:
            verdict = self._judge.decide(attempt)
            parsed_by_server.add(_identity(verdict))
            self._record(attempt, verdict)
        parsed_by_server.discard(None)
        for attempt in self.waiting:
            verdict = self._judge.decide(attempt)
            if parsed_by_server and _identity(verdict) in parsed_by_server:  # it left the text behind as well
                self._drop(attempt)
            else:
                self._record(attempt, verdict)

    def _record(self, attempt: Attempt, verdict: Verdict) -> None:
        self.verdicts.append(verdict)
        if self._previews:
            self._previews.report(attempt, verdict)

    def _drop(self, attempt: Attempt) -> None:
        if self._previews:
            self._previews.drop(attempt.number)


def _identity(verdict: Verdict) -> str | None:
    call = call_in(verdict)
    return canonical([call.function.name, loads(call.function.arguments)]) if call else None
