"""The loop of a turn: make a try, let the policy plan the next, and give the caller the best of them.

A turn is a generator of steps and does no I/O itself, so sync, async, the proxy and `check` all share it.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .._core.reply import SHAPE_ERRORS, Json
from .._core.schemas import ToolIndex, lenient_index
from .._results import Extraction, ToolCallError
from .._wire import protocol_at
from .._wire.base import Request
from .._wire.values import function_of
from . import READ_MORE, Answer, Steps
from .faults import CUT_PROMPT_WARNING, cut_length
from .memory import Memory
from .one_try import one_try
from .plans import Plan, Settings, TurnSetup, is_emulated
from .policy import FIRST_LOOP, REFUSED, count_in_a_row, failure_to_pass_on, is_another_request, is_refusal, next_plan
from .probes import remedies_for_ollama, with_guidance
from .reading import is_blank
from .record import TurnRecord, record_for_caller, record_of, remedy_names
from .remedies import Remedy
from .response import CallersResponse, Ending
from .stand_ins import with_reasons, with_stand_ins
from .tries import REPEATED_CALL, Try, best_of, calls_of, can_stand, total_usage, usage_for_caller

OnTurn = Callable[[TurnRecord], object]
_log = logging.getLogger("toolcall_parse")
_server_log = logging.getLogger("toolcall_parse.server")
"""For faults in the server's set-up, and loops. The proxy, which silences the other, shows these."""
_SDK_RETRIES = "x-stainless-retry-count"


class Incoming(NamedTuple):
    """A request as the caller sends it."""

    url: str
    body: object
    headers: Mapping[str, str] = {}


def turn_for(sent: Incoming, settings: Settings, memory: Memory, on_turn: OnTurn | None = None) -> Turn | None:
    """`None` if it is not ours to act on. What we do not understand is for the server to take or refuse."""
    url = sent.url.partition("#")[0].partition("?")[0]
    protocol = protocol_at(url)
    if not (protocol and isinstance(sent.body, dict)):
        return None
    try:
        request = protocol.request_of(url, sent.body)
        if not (request and (request.tools or request.has_history_to_mend) and request.choice.is_understood):
            return None
        task = TurnSetup(protocol, request, _tools_for(request, settings), settings, _retries_for(sent, settings))
    except SHAPE_ERRORS:
        return None
    route = next(route for route in protocol.routes if url.endswith(route))
    return Turn(task, url.removesuffix(route), memory, on_turn)


def _tools_for(request: Request, settings: Settings) -> ToolIndex:
    tools = request.tools
    if settings.schemas:
        tools = [_with_schema(function_of(tool), settings.schemas) for tool in tools]
    index = lenient_index(tools)
    return index.with_unseen_tools() if request.has_unseen_tools else index


def _with_schema(function: Json, schemas: Mapping[str, Json]) -> Json:
    return {"function": {**function, "parameters": schemas.get(function["name"], function.get("parameters"))}}


def _retries_for(sent: Incoming, settings: Settings) -> int:
    """Each time that an SDK sends a request again counts as a retry of ours, or the two would multiply."""
    sent_before = sent.headers.get(_SDK_RETRIES, "")
    return settings.most_retries - (int(sent_before) if sent_before.isdecimal() else 0)


class Turn:
    is_retrying = False
    """The wait is of our making."""
    output: CallersResponse

    def __init__(self, task: TurnSetup, base_url: str, memory: Memory, on_turn: OnTurn | None) -> None:
        self._task = task
        self._original = task.request
        self.is_relayed = task.settings.is_relayed
        self._base_url = base_url
        self._url = base_url + task.protocol.routes[0]
        self._memory = memory
        self._on_turn = on_turn
        self._model = str(task.request.body.get("model"))
        self._facts = memory.of(self._url, self._model)

    @property
    def survives_a_drop(self) -> bool:
        return self._task.may_send_again

    def run(self) -> Steps[None]:
        missing_turns = self._memory.missing_turns
        task = self._task = self._task._replace(request=self._original.with_missing_turns(missing_turns))
        if task.settings.give_up == "call":
            task = self._task = task._replace(request=with_reasons(task, self._memory.stand_ins))
        self.output = CallersResponse(task, missing_turns)
        of_template = yield from self._remedies_for_silent_faults()
        self._task = task._replace(of_template=of_template)
        recalled = of_template | self._memory.recall(self._url, self._original)
        first = yield from self._try(Plan(recalled, recalled=recalled))
        tries = yield from self._go_on(first)
        choices = [tries]
        for other in _base_of(tries).other_choices:
            choices.append((yield from self._go_on(other)))
        yield from self._finish(choices)

    def _remedies_for_silent_faults(self) -> Steps[frozenset[Remedy]]:
        """None where they would change nothing, so that such a turn counts as healthy."""
        task = self._task
        if not task.protocol.may_be_llama_server:
            return remedies_for_ollama(task.request, task.tools)
        emulate = task.settings.emulate if task.may_emulate else "never"
        if emulate in ("always", "guided") or (emulate == "never" and not task.request.has_other_kinds):
            return frozenset()
        of_template = yield from self._facts.remedies_for_template(self._base_url, self._model)
        remedies = with_guidance(of_template, task) if emulate == "auto" else frozenset()
        if Remedy.EMULATION in remedies:
            return remedies
        remedies |= yield from self._facts.remedies_for_server(self._base_url, task.request, task.tools)
        return remedies if remedies and is_another_request(task, Plan(remedies), Plan(frozenset())) else frozenset()

    def _go_on(self, first: Try) -> Steps[list[Try]]:
        tries = [first]
        while plan := next_plan(self._task, tries):
            remedies = ", ".join(remedy_names(tries[-1], plan))
            _log.info("try %d with %r ended in %s; next: %s", len(tries), self._model, plan.fault, remedies)
            if plan.fault == REPEATED_CALL and tries[-1].result:
                self._warn_of_loop(tries[-1].result)
            yield from self._begin_retry(tries)
            tries.append((yield from self._try(plan)))
        return tries

    def _try(self, plan: Plan) -> Steps[Try]:
        made = yield from one_try(self._task, plan, self.output, self._original)
        self._learn_from(made)
        self._warn_of_cut_prompt(made)
        on_result = self._task.settings.on_result
        for choice in (made, *made.other_choices):
            if choice.result and on_result:
                on_result(choice.result)
        return made

    def _learn_from(self, made: Try) -> None:
        plan = made.plan
        if made.was_taken and not plan.retries:
            self._facts.unanswered = 0 if self._facts.template else self._facts.unanswered + 1
        if made.was_taken and plan.fault == REFUSED and not self._facts.has_needed_a_plainer_form:
            self._facts.has_needed_a_plainer_form = True
            form = "with its tools described in the prompt" if is_emulated(self._task, plan) else "in its plainest form"
            _server_log.warning("the server failed on a request for %r, and took it %s", self._model[:100], form)
        if made.was_taken and plan.remedies - plan.recalled - plan.forgotten:
            self._memory.learn(self._url, self._original, plan.remedies - self._task.of_template - plan.forgotten)
        elif plan.recalled and not plan.retries and made.error and is_refusal(made.error):
            self._memory.forget(self._url, self._original)
            self._facts.template = None

    def _warn_of_loop(self, result: Extraction) -> None:
        count = count_in_a_row(calls_of(result), self._task.request)
        if count > FIRST_LOOP:
            _server_log.warning("the model has made the same call %d times in a row, with the same result", count)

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
        best = best_of(tries, self._task.request)
        is_status_known = best and not is_blank(best.result) and self._can_stand(best.result)
        is_only_choice = not (base.choice_index or base.other_choices)
        if self._task.settings.is_relayed and base.head and base.is_as_sent and is_only_choice and is_status_known:
            yield from self.output.begin_whole(base.head)
        if self.output.has_begun:
            yield self.output.beat()

    def _can_stand(self, result: Extraction) -> bool:
        return can_stand(result, self._task.request) or not self._task.settings.strict

    # The end

    def _finish(self, choices: list[list[Try]]) -> Steps[None]:
        self.is_retrying = False
        base = _base_of(choices[0])
        bests = [best for tries in choices if (best := best_of(tries, self._task.request))]
        has_reply = any(self._can_stand(best.result) for best in bests)
        if not bests or (not has_reply and _is_servers_failure(choices[0][-1], bests[0].result)):
            self._report(record_of(self._task, choices[0], None))
            yield from self._pass_on(failure_to_pass_on(choices[0]))
            return
        records = [record_of(self._task, tries, best.result) for tries, best in zip(choices, bests, strict=True)]
        for record in records:
            self._report(record)
        results = [best.result for best in bests]
        stand_ins = with_stand_ins(self._task, results, self._memory.stand_ins)
        if not (has_reply or stand_ins):
            self.output.note_delivered(base, {})
            raise ToolCallError(bests[0].result)

        every_try = [each for tries in choices for each in tries]
        by_choice = {tries[0].choice_index: result for tries, result in zip(choices, stand_ins or results, strict=True)}
        told = record_for_caller(results, total_usage(every_try), records)
        yield from self.output.finish(base, Ending(by_choice, usage_for_caller(every_try, bests[0].last_try), told))
        last = every_try[-1]
        was_streamed_to_its_end = not (last.error or last.exception or last.whole)
        if was_streamed_to_its_end:
            yield from _drain()

    def _pass_on(self, last: Try) -> Steps[None]:
        if last.exception:
            raise last.exception
        assert last.head
        if last.error:
            # Behind the proxy, an error ends the agent's run unless the agent may try again.
            is_final = last.error.fault is not None and not self._task.settings.is_relayed
            yield from self.output.fail(last.head, last.error, is_final=is_final)
        else:
            self.output.note_delivered(last, {})
            yield Answer(last.head, None)

    def _report(self, record: TurnRecord) -> None:
        if record.summary:
            _log.log(logging.WARNING if record.summary.outcome == "gave_up" else logging.INFO, "%s", str(record))
        if self._on_turn:
            self._on_turn(record)


def _is_servers_failure(last: Try, best: Extraction) -> bool:
    """Whether the last try's error says more than we could, as a rate limit does."""
    is_models_fault = last.error is not None and last.error.is_generation
    return last.has_failed and (is_blank(best) or not is_models_fault)


def _base_of(tries: list[Try]) -> Try:
    """The one whose response the caller gets, with whatever later ones added."""
    return next((each for each in reversed(tries) if each.plan.replaces and each.result), tries[0])


def _drain() -> Steps[None]:
    """A connection can be used again only once its response has been read to the end."""
    with contextlib.suppress(Exception):
        while (yield READ_MORE) is not None:
            pass
