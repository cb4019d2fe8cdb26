"""Runs the valid calls of one reply, up to the first rejected one, and writes the turns that answer it."""

from __future__ import annotations

import asyncio
import inspect
import logging
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from .._protocols import dialect_named
from .._protocols.base import Feedback, Outcome
from .._reply import Json
from .._results import (
    NO_ANSWER,
    Extraction,
    ToolCall,
    attempts_for_history,
    call_to_write,
    feedback_text,
    origin_of,
    up_to_first_rejection,
)
from .bindings import Binding

if TYPE_CHECKING:
    from .toolset import ToolIndex

_log = logging.getLogger("toolcall_parse.tools")
_NOT_RUN = "Not run, since a call before it was rejected."


class Dispatch:
    """Making one raises for the caller's mistakes, so that either every call is tried or none is."""

    def __init__(self, tools: ToolIndex, result: Extraction, api: str | None) -> None:
        if not isinstance(result, Extraction):
            raise TypeError(f"expected what `extract` returns, not {type(result).__name__}")
        self._tools = tools
        self._result = result
        self._dialect = dialect_named(api or origin_of(result).api)
        self._jobs = [(call, self._binding_for(call.name)) for call in result.tool_calls]
        _, rest = up_to_first_rejection(result)
        self._held_back = {verdict.id for verdict in rest if isinstance(verdict, ToolCall)}

    def run(self) -> list[Json]:
        for call, binding in self._jobs:
            if binding.call is None:
                raise TypeError(f"tool {call.name!r} is async, so use `await tools.arun(result)`")
        return self._turns([self._run(call, binding) for call, binding in self._jobs])

    async def arun(self) -> list[Json]:
        return self._turns([await self._arun(call, binding) for call, binding in self._jobs])

    def _binding_for(self, name: str) -> Binding:
        binding = self._tools.bindings.get(name)
        if binding is None or not (binding.call or binding.call_async):
            raise ValueError(f"this Toolset has no function that it can run for the tool {name!r}")
        return binding

    def _run(self, call: ToolCall, binding: Binding) -> Outcome:
        assert binding.call
        if call.id in self._held_back:
            return self._outcome(call, _NOT_RUN, is_error=True)
        try:
            value = _consumed(binding.call(self._checked(call)))
        except Exception as error:
            return self._failure(call, error)
        if inspect.iscoroutine(value):  # a plain function, such as a decorator's, can hide that it is async
            value.close()
            raise TypeError(f"tool {call.name!r} is async, so use `await tools.arun(result)`")
        return self._outcome(call, _text_of(value))

    async def _arun(self, call: ToolCall, binding: Binding) -> Outcome:
        if call.id in self._held_back:
            return self._outcome(call, _NOT_RUN, is_error=True)
        try:
            if binding.call_async:
                value = binding.call_async(self._checked(call))
            else:
                assert binding.call
                value = await asyncio.to_thread(binding.call, self._checked(call))
            if inspect.isawaitable(value):
                value = await value
            value = [item async for item in value] if inspect.isasyncgen(value) else _consumed(value)
        except Exception as error:
            return self._failure(call, error)
        return self._outcome(call, _text_of(value))

    def _checked(self, call: ToolCall) -> ToolCall:
        """The reply may have been read with other tools, or with none."""
        problem = self._tools.by_name[call.name].validator.problem(call.args)
        if problem:
            raise ValueError(f"invalid arguments: {problem}")
        return call

    def _failure(self, call: ToolCall, error: Exception) -> Outcome:
        _log.warning("the tool %r raised %s", call.name, type(error).__name__)
        _log.debug("its traceback, which may show its arguments", exc_info=error)
        return self._outcome(call, f"Error: {type(error).__name__}: {error}", is_error=True)

    def _outcome(self, call: ToolCall, text: str, *, is_error: bool = False) -> Outcome:
        sendable = text.encode(errors="backslashreplace").decode()  # a file's name can hold a lone surrogate
        return Outcome(call_to_write(call, self._result, self._dialect.name), sendable, is_error)

    def _turns(self, outcomes: list[Outcome]) -> list[Json]:
        feedback = None
        if self._result.rejected:
            attempts = attempts_for_history(self._result).strip()
            feedback = Feedback(attempts or NO_ANSWER, feedback_text(self._result, holds_back=True))
        return self._dialect.results(outcomes, feedback)


def _consumed(value: Any) -> Any:
    """A generator's code runs only now, and may raise."""
    return list(value) if inspect.isgenerator(value) else value


def _text_of(value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    try:
        return to_json(value, fallback=str, inf_nan_mode="strings").decode()
    except Exception:  # such as bytes that are not text. The tool has run, so the model must not be told that it failed
        return repr(value)
