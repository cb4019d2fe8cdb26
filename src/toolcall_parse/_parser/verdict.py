"""From an attempt as written to a call that may be executed, or to the reason why not."""

from __future__ import annotations

import json
import logging
import os
import re
import string
from typing import Any

from .._grammars.base import Attempt, excerpt
from .._grammars.values import is_too_deep
from .._results import Reason, RejectedCall, ToolCall
from .._tools.conversion import coerce, type_tagged
from .._tools.shapes import UNKNOWN, Shape
from .._tools.toolset import Tool, Toolset

MAX_CALL_SIZE = 16 * 1024 * 1024

_log = logging.getLogger("toolcall_parse")
# Nine letters and digits is the only shape of id that Mistral's templates accept.
_ID_ALPHABET = ((string.ascii_letters + string.digits) * 5)[:256].encode()
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_SURROGATE = re.compile("[\ud800-\udfff]")


class Judge:
    def __init__(self, toolset: Toolset | None, repair: bool) -> None:
        self._toolset, self._repair = toolset, repair
        self._ids: set[str] = set()

    def decide(self, attempt: Attempt) -> ToolCall | RejectedCall:
        verdict = self._decide(attempt)
        if isinstance(verdict, RejectedCall):
            _log.debug("rejected a call as %s: %s", verdict.reason, verdict.message)
        elif verdict.repairs:
            _log.debug("repaired a call to %r: %s", verdict.function.name, ", ".join(verdict.repairs))
        return verdict

    def _decide(self, attempt: Attempt) -> ToolCall | RejectedCall:
        if attempt.size > MAX_CALL_SIZE:
            attempt.fault, attempt.problem = "malformed", f"it is longer than the limit of {MAX_CALL_SIZE >> 20} MiB"
        elif attempt.repairs and not self._repair:
            attempt.fail(f"its syntax is damaged ({', '.join(attempt.repairs)})")
        if attempt.name is None or not attempt.name.strip():
            attempt.fail("it has no name")
        tool = self._find_tool(attempt)
        if attempt.fault:
            advice = "send all of it again" if attempt.fault == "truncated" else "send it again, well formed"
            return _reject(attempt, attempt.fault, f"{_subject(attempt)} cannot be read: {attempt.problem}; {advice}.")

        problem = self._check_arguments(attempt, tool)
        if attempt.fault:
            return _reject(attempt, attempt.fault, f"{_subject(attempt)} cannot be read: {attempt.problem}.")
        call = self._call_of(attempt)
        if self._toolset is not None and tool is None:
            nearest = self._toolset._names.nearest(call.function.name)
            hint = f"; did you mean {nearest!r}?" if nearest else "."
            return _reject(attempt, "unknown_tool", f"There is no tool named {excerpt(call.function.name)}{hint}", call)
        if problem:
            return _reject(attempt, "invalid_arguments", f"{_subject(attempt)} has invalid arguments: {problem}.", call)
        return call

    def _find_tool(self, attempt: Attempt) -> Tool | None:
        if self._toolset is None or attempt.name is None:
            return None
        name = self._toolset._names.resolve(attempt.name)
        if name is None or (name != attempt.name and not self._repair):
            return None
        if name != attempt.name:
            attempt.name = name
            attempt.repair("tool_name")
        return self._toolset._tools[name]

    def _check_arguments(self, attempt: Attempt, tool: Tool | None) -> str | None:
        """Type the arguments in place, and say what is wrong with them."""
        earlier = attempt.repairs
        arguments = attempt.arguments or {}
        if attempt.untyped:
            arguments = attempt.arguments = type_tagged(arguments, tool.shape if tool else UNKNOWN, attempt)
        if tool and "missing_closer" in attempt.repairs and (key := _strayed(arguments, tool.shape)):
            attempt.fail(f"a bracket is missing, so {excerpt(key)} could belong in two places")
        problem = tool.validator.problem(arguments) if tool else None
        if tool and problem and self._repair:
            coerced = coerce(arguments, tool.shape, attempt)
            if "coerced_type" in attempt.repairs:
                attempt.arguments, attempt.source = coerced, None
                problem = tool.validator.problem(coerced)
        if attempt.repairs != earlier and not self._repair:
            attempt.fail(f"its syntax is damaged ({', '.join(attempt.repairs)})")
        if attempt.source is None and attempt.size > 256 and is_too_deep(attempt.arguments or {}):
            attempt.fail_too_deep()
        return problem

    def _call_of(self, attempt: Attempt) -> ToolCall:
        arguments = attempt.source or _encode(attempt.arguments or {})
        if not arguments.isascii():  # a lone surrogate cannot be sent back as UTF-8
            arguments = _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", arguments)
        call_id = attempt.id
        while not call_id or call_id in self._ids:
            call_id = new_id()
        self._ids.add(call_id)
        fields: dict[str, Any] = {
            "id": call_id,
            "type": "function",
            "function": {"name": attempt.name, "arguments": arguments},
            "format": attempt.format,
            "repairs": attempt.repairs,
            "span": attempt.span,
        }
        return ToolCall(**{**attempt.extras, **fields} if attempt.extras else fields)


def _strayed(members: dict[str, Any], shape: Shape) -> str | None:
    """A key that a last, unclosed object does not declare, while the one around it does and lacks it."""
    key, last = next(reversed(members.items()), ("", None))
    if not isinstance(last, dict):
        return None
    inner = shape.member(key)
    outer_keys = (name for name in last if name in shape.properties and name not in members)
    return next((name for name in outer_keys if name not in inner.properties), None) or _strayed(last, inner)


def new_id() -> str:
    return os.urandom(9).translate(_ID_ALPHABET).decode()


def _subject(attempt: Attempt) -> str:
    return f"The call to {excerpt(attempt.name)}" if attempt.name else "A tool call"


def _reject(attempt: Attempt, reason: Reason, message: str, call: ToolCall | None = None) -> RejectedCall:
    return RejectedCall(reason, attempt.name, attempt.raw(), message, call, attempt.span)
