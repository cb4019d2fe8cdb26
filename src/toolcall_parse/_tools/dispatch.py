"""Runs the calls of one reply, and writes the turns that answer it.

Every call has a report from the start, which changes as the call begins and ends. So wherever a run is
interrupted, the reports are true, and there is a result for each call.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import json
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from .._core.reply import Json
from .._core.results import ToolCall, save_edits
from .._core.schemas import ToolIndex
from .._results import (
    NO_ANSWER,
    Extraction,
    ToolError,
    attempts_for_history,
    call_to_write,
    feedback_text,
    origin_of,
    up_to_first_rejection,
)
from .._wire import dialect_named
from .._wire.base import Feedback, ToolResult
from . import Binding, Report, consumed, report_of_error, report_of_fallback, report_of_value, shortened

Approve = Callable[[ToolCall], Any]
Fallback = Callable[[str, Json], Any]
_T = TypeVar("_T")
_log = logging.getLogger("toolcall_parse.tools")
_CLEAN_UP_SECONDS = 0.1

_NOT_BEGUN = Report("Not run, since the program was interrupted.", is_error=True)
_BEGUN = Report("Error: the call was interrupted. It may or may not have taken effect.", is_error=True)
_TIMED_OUT = Report("Error: the call timed out. It may or may not have taken effect.", is_error=True)
_REFUSED = Report("Not run, since the user refused it.", is_error=True)
_AFTER_REJECTION = Report("Not run, since a call before it was rejected.", is_error=True)
_AFTER_REFUSAL = Report("Not run, since a call before it was refused.", is_error=True)
_AFTER_FAILURE = Report("Not run, since a call before it failed.", is_error=True)


class _Job(NamedTuple):
    call: ToolCall
    function: Callable[[ToolCall], Any] | None
    async_function: Callable[[ToolCall], Any] | None
    report_of: Callable[[Any], Report]


class Dispatch:
    """Making one raises for the caller's mistakes, so that either every call is tried or none is."""

    def __init__(
        self,
        tools: ToolIndex,
        bindings: Mapping[str, Binding],
        result: Extraction,
        api: str | None,
        approve: Approve | None,
        fallback: Fallback | None,
        max_chars: int | None,
    ) -> None:
        if not isinstance(result, Extraction):
            raise TypeError(f"expected what `extract` returns, not {type(result).__name__}")
        if max_chars is not None and (not isinstance(max_chars, int) or max_chars < 1):
            raise ValueError(f"max_chars must be a whole number of 1 or more, not {max_chars!r}")
        self._tools = tools
        self._bindings = bindings
        self._result = result
        self._dialect = dialect_named(api or origin_of(result).api)
        self._approve = _approve_all if approve is None else approve
        self._max_chars = max_chars
        self._reports = dict.fromkeys([call.id for call in result.tool_calls], _NOT_BEGUN)
        if result._interrupted_run is None:
            self._jobs = [self._job_for(call, fallback) for call in result.tool_calls]
        else:
            self._jobs = []
            self._reports.update({key: Report(*report) for key, report in result._interrupted_run.items()})

    def run(self) -> list[Json]:
        if inspect.iscoroutinefunction(self._approve):
            raise _needs_arun("approve")
        for job in self._jobs:
            if job.function is None:
                raise _needs_arun(f"tool {job.call.name!r}")
        with self._keeping_reports():
            for job in self._in_order():
                if self._is_approved(job, self._approve(job.call)):
                    self._run(job)
            return self._turns()

    async def arun(self, timeout: float | None, is_concurrent: bool) -> list[Json]:
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
        with self._keeping_reports():
            if is_concurrent:
                # A person can answer only one question at a time.
                approved = [job for job in self._jobs if await self._ask(job)]
                await asyncio.gather(*[self._arun_within(timeout, job) for job in approved])
            else:
                for job in self._in_order():
                    if await self._ask(job):
                        await self._arun_within(timeout, job)
            return self._turns()

    def _job_for(self, call: ToolCall, fallback: Fallback | None) -> _Job:
        save_edits(call)
        binding = self._bindings.get(call.name)
        if binding and (binding.call or binding.call_async):
            return _Job(call, binding.call, binding.call_async, report_of_value)
        if call.name not in self._tools.by_name:
            raise ValueError(f"this Toolset has no function and no schema for the tool {call.name!r}")
        if fallback is None:
            raise ValueError(f"this Toolset has no function to run for the tool {call.name!r}; pass `fallback`")

        def function(call: ToolCall) -> Any:
            return fallback(call.name, json.loads(call.function.arguments))

        if inspect.iscoroutinefunction(fallback):
            return _Job(call, None, function, report_of_fallback)
        return _Job(call, function, None, report_of_fallback)

    @contextlib.contextmanager
    def _keeping_reports(self) -> Iterator[None]:
        """After Ctrl-C or a cancellation, the next run of this result gives these reports, and repeats no call."""
        try:
            yield
        except BaseException as error:
            has_begun = any(report is not _NOT_BEGUN for report in self._reports.values())
            if has_begun or not isinstance(error, TypeError):  # after a mistake, the caller may try it another way
                self._result._interrupted_run = self._reports
            raise

    def _in_order(self) -> Iterator[_Job]:
        """Up to the first call that is rejected, is refused or fails: a delete may depend on the copy before it."""
        _, rest = up_to_first_rejection(self._result)
        after_rejection = {verdict.id for verdict in rest if isinstance(verdict, ToolCall)}
        skipped = None
        for job in self._jobs:
            key = job.call.id
            if skipped or key in after_rejection:
                self._reports[key] = skipped or _AFTER_REJECTION
                continue
            yield job
            if self._reports[key].is_error:
                skipped = _AFTER_REFUSAL if self._reports[key] is _REFUSED else _AFTER_FAILURE

    # Approval

    async def _ask(self, job: _Job) -> bool:
        answer = self._approve(job.call)
        return self._is_approved(job, await answer if inspect.isawaitable(answer) else answer)

    def _is_approved(self, job: _Job, answer: object) -> bool:
        if inspect.iscoroutine(answer):
            answer.close()
            raise _needs_arun("approve")
        if not isinstance(answer, bool | None):  # the "n" that `input` returns would count as true
            raise TypeError(f"approve must return True or False, not {type(answer).__name__}")
        if not answer:
            self._reports[job.call.id] = _REFUSED
        return bool(answer)

    # One call

    def _run(self, job: _Job) -> None:
        assert job.function
        pending = self._begin(job, job.function)
        if pending is not None:  # a plain function, such as a decorator's, can hide that it is async
            if inspect.iscoroutine(pending):
                pending.close()
            self._reports[job.call.id] = _NOT_BEGUN
            raise _needs_arun(f"tool {job.call.name!r}")

    async def _arun_within(self, timeout: float | None, job: _Job) -> None:
        """Not with `asyncio.wait_for`, which waits for ever on a function that ignores its cancellation."""
        if timeout is None:
            await self._arun(job)
            return
        task = asyncio.create_task(self._arun(job))
        try:
            done, _ = await asyncio.wait([task], timeout=timeout)
        finally:
            task.cancel()
        if done:
            task.result()
            return
        _log.warning("the tool %r took longer than %g s", job.call.name, timeout)
        await asyncio.wait([task], timeout=_CLEAN_UP_SECONDS)
        if self._reports[job.call.id] in (_NOT_BEGUN, _BEGUN):
            self._reports[job.call.id] = _TIMED_OUT

    async def _arun(self, job: _Job) -> None:
        if job.async_function:
            pending = self._begin(job, job.async_function)
        else:
            assert job.function
            self._reports[job.call.id] = _BEGUN  # a cancellation may come before its thread says so
            pending = await _in_thread(partial(self._begin, job, job.function))
        if pending is not None:
            with self._reporting_errors(job):
                self._end(job, await _awaited(pending))

    def _begin(self, job: _Job, function: Callable[[ToolCall], Any]) -> object:
        """Call it and report on it, or else return what has yet to be awaited."""
        self._reports[job.call.id] = _BEGUN
        with self._reporting_errors(job):
            self._check(job.call)
            value = function(job.call)
            if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                return value
            self._end(job, value)
        return None

    def _check(self, call: ToolCall) -> None:
        """The reply may have been read with other tools or with none, and the call may have been edited."""
        save_edits(call)
        problem = self._tools.by_name[call.name].validator.problem(json.loads(call.function.arguments))
        binding = self._bindings.get(call.name)
        if binding and not problem:
            problem = binding.problem(call.function.arguments)
        if problem:
            raise ToolError(f"invalid arguments: {problem}")

    def _end(self, job: _Job, value: object) -> None:
        self._reports[job.call.id] = shortened(job.report_of(consumed(value)), self._max_chars)

    @contextlib.contextmanager
    def _reporting_errors(self, job: _Job) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _log.warning("the tool %r raised %s", job.call.name, type(error).__name__)
            _log.debug("its traceback, which may show its arguments", exc_info=error)
            self._reports[job.call.id] = shortened(report_of_error(error), self._max_chars)

    # The answer

    def _turns(self) -> list[Json]:
        result = self._result
        reports = [self._reports[call.id] for call in result.tool_calls]
        outcomes = [
            ToolResult(call_to_write(call, result, self._dialect.name), *report)
            for call, report in zip(result.tool_calls, reports, strict=True)
        ]
        if not result.rejected:
            return self._dialect.results(outcomes, None)
        has_failure = any(report.is_error and report != _AFTER_REJECTION for report in reports)
        text = feedback_text(result, holds_back=_AFTER_REJECTION in reports, has_failure=has_failure)
        return self._dialect.results(outcomes, Feedback(attempts_for_history(result).strip() or NO_ANSWER, text))


def _approve_all(call: ToolCall) -> bool:
    return True


def _needs_arun(what: str) -> TypeError:
    return TypeError(f"{what} is async, so use `await tools.arun(result)`")


async def _awaited(value: Any) -> object:
    if inspect.isawaitable(value):
        value = await value
    return [item async for item in value] if isinstance(value, AsyncIterator) else value


def _in_thread(function: Callable[[], _T]) -> Awaitable[_T]:
    """Not `asyncio.to_thread`: a hung function would hold one of its few threads, and keep the program from ending."""
    future: Future[_T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return asyncio.wrap_future(future)
