"""The loop of a turn: make a try, let the policy plan the next, and give the caller the best of them.

A turn is a generator of steps and does no I/O itself, so sync, async, the proxy and `check` all share it.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from .._protocols import protocol_at
from .._protocols.base import Protocol, Request
from .._protocols.values import function_of
from .._reply import Json
from .._results import Extraction, ToolCallError
from .._tools.toolset import lenient_toolset
from .delivery import has_failed, is_blank
from .faults import CUT_PROMPT_WARNING, cut_length
from .memory import Memory
from .one_try import one_try
from .plans import Plan, TurnSetup
from .policy import next_plan
from .record import TurnRecord, record_of, remedy_names
from .remedies import FOR_ONE_TURN
from .response import CallersResponse
from .settings import Settings
from .steps import Answer, ReadMore, Steps
from .tries import Try, best_of, total_usage

OnTurn = Callable[[TurnRecord], object]
_log = logging.getLogger("toolcall_parse")
_server_log = logging.getLogger("toolcall_parse.server")
"""For faults in the server's set-up. The proxy, which silences the other, shows these."""


def turn_for(url: str, body: object, settings: Settings, memory: Memory, on_turn: OnTurn | None = None) -> Turn | None:
    """`None` if a POST of this body to this URL is not ours to act on."""
    parts = urlsplit(url)
    protocol = protocol_at(parts.path)
    request = protocol.request_of(parts.path, body) if protocol and isinstance(body, dict) else None
    if not (protocol and request and (request.tools or request.has_history_to_mend)):
        return None
    route = next(route for route in protocol.routes if parts.path.endswith(route))
    base_url = parts._replace(path=parts.path.removesuffix(route), query="").geturl()
    return Turn(protocol, base_url, request, settings, memory, on_turn)


class Turn:
    is_retrying = False
    """The wait is of our making."""
    output: CallersResponse
    _task: TurnSetup

    def __init__(
        self,
        protocol: Protocol,
        base_url: str,
        request: Request,
        settings: Settings,
        memory: Memory,
        on_turn: OnTurn | None,
    ) -> None:
        self._protocol = protocol
        self._base_url = base_url
        self._original = request
        self._settings = settings
        self._added_calls = memory.added_calls
        self._on_turn = on_turn
        self._model = str(request.body.get("model"))
        self._facts = memory.of(base_url + protocol.routes[0], self._model)

    def run(self) -> Steps[None]:
        request = self._original.with_recovered_calls(self._added_calls)
        task = self._task = TurnSetup(self._protocol, request, lenient_toolset(self._tools_of(request)), self._settings)
        self.output = CallersResponse(task, self._added_calls)
        if self._protocol.may_be_llama_server and task.may_emulate and self._settings.emulate == "auto":
            yield from self._facts.ask_for_props(self._base_url, self._model)
        first = yield from self._try(Plan(self._facts.remedies))
        tries = yield from self._go_on(first)
        choices = [tries]
        for other in _base_of(tries).other_choices:
            choices.append((yield from self._go_on(other)))
        yield from self._finish(choices)

    def _tools_of(self, request: Request) -> list[Json]:
        schemas = self._settings.schemas
        if not schemas:
            return request.tools
        functions = [function_of(tool) for tool in request.tools]
        return [
            {"function": {**function, "parameters": schemas.get(function["name"], function.get("parameters"))}}
            for function in functions
        ]

    def _go_on(self, first: Try) -> Steps[list[Try]]:
        tries = [first]
        while plan := next_plan(self._task, tries):
            remedies = ", ".join(remedy_names(tries[-1], plan))
            _log.info("try %d with %r ended in %s; next: %s", len(tries), self._model, plan.fault, remedies)
            yield from self._begin_retry(tries)
            tries.append((yield from self._try(plan)))
        return tries

    def _try(self, plan: Plan) -> Steps[Try]:
        made = yield from one_try(self._task, plan, self.output, self._original)
        was_taken = made.result or not made.has_failed or (made.error and made.error.is_generation)
        if was_taken:
            self._facts.remedies |= plan.remedies - FOR_ONE_TURN
        self._warn_of_cut_prompt(made)
        for choice in (made, *made.other_choices):
            if choice.result and self._settings.on_result:
                self._settings.on_result(choice.result)
        return made

    def _warn_of_cut_prompt(self, made: Try) -> None:
        if self._facts.has_cut_a_prompt or not isinstance(made.usage, dict):
            return
        if length := cut_length(self._task.request.body, made.usage):
            self._facts.has_cut_a_prompt = True
            _server_log.warning(CUT_PROMPT_WARNING, length)

    def _begin_retry(self, tries: list[Try]) -> Steps[None]:
        """Without a sign of life, two waits that each fit the caller's timeout would add up."""
        self.is_retrying = True
        base = _base_of(tries)
        best = best_of(tries, self._task.tools)
        may_end_in_error = best is None or is_blank(best) or (self._settings.strict and has_failed(best))
        is_only_choice = not (base.index or base.other_choices)
        if self._settings.is_relayed and base.head and base.is_as_sent and is_only_choice and not may_end_in_error:
            yield from self.output.begin_whole(base.head)
        if self.output.has_begun:
            yield self.output.beat()

    def _finish(self, choices: list[list[Try]]) -> Steps[None]:
        self.is_retrying = False
        records = [record_of(self._task, tries, best_of(tries, self._task.tools)) for tries in choices]
        for record in records:
            self._report(record)
        results = {record.tries[0].index: record.result for record in records if record.result}
        unanswered = [record for record in records if record.result is None]
        if unanswered:
            yield from self._pass_on(unanswered[0].tries[-1])
            return
        if self._settings.strict:
            _raise_if_empty(results.values())
        every_try = [each for tries in choices for each in tries]
        yield from self.output.finish(_base_of(choices[0]), results, total_usage(every_try))
        last = every_try[-1]
        was_streamed_to_its_end = not (last.error or last.exception or last.whole)
        if was_streamed_to_its_end:
            yield from _drain()

    def _pass_on(self, last: Try) -> Steps[None]:
        if last.exception:
            raise last.exception
        assert last.head
        if last.error:
            are_used_up = 0 < last.plan.retries == self._settings.most_retries
            yield from self.output.fail(last.head, last.error, is_final=bool(last.error.fault) or are_used_up)
        else:
            yield Answer(last.head, None)

    def _report(self, record: TurnRecord) -> None:
        if record.summary:
            _log.log(logging.WARNING if record.summary.outcome == "gave_up" else logging.INFO, "%s", str(record))
        if self._on_turn:
            self._on_turn(record)


def _raise_if_empty(results: Iterable[Extraction]) -> None:
    for result in results:
        if is_blank(result) and not result.rejected:
            raise ToolCallError(result)


def _base_of(tries: list[Try]) -> Try:
    """The one whose response the caller gets, with whatever later ones added."""
    return next((each for each in reversed(tries) if each.plan.replaces and each.result), tries[0])


def _drain() -> Steps[None]:
    """A connection can be used again only once its response has been read to the end."""
    with contextlib.suppress(Exception):
        while (yield ReadMore()) is not None:
            pass
