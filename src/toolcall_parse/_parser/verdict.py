"""From an attempt as written to a call that may be executed, or to the reason why not."""

from __future__ import annotations

import json
import logging
import os
import re
import string
from typing import Any

from .._grammars.base import Attempt, excerpt
from .._grammars.extent import MAX_CALL_SIZE, TOO_LONG
from .._grammars.values import is_too_deep
from .._results import Reason, RejectedCall, ToolCall
from .._tools.conversion import coerce, type_tagged
from .._tools.placement import strayed_key, unwrap
from .._tools.shapes import UNKNOWN, Shape
from .._tools.toolset import Tool, Toolset
from .leaks import leaking_key

_log = logging.getLogger("toolcall_parse")
# Nine letters and digits is the only shape of id that Mistral's templates accept.
_ID_ALPHABET = ((string.ascii_letters + string.digits) * 5)[:256].encode()
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_DECODED_PATH = re.compile(r"[A-Za-z]:[\b\f\n\r\t][a-z]")
_BODY_KEYS = ("arguments", "parameters", "args")
_BRACKET_REPAIRS = frozenset(("missing_closer", "extra_closer", "doubled_braces"))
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
            attempt.fault, attempt.problem = "malformed", TOO_LONG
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
        if tool:
            unwrap(attempt, tool.shape)
        arguments = attempt.arguments or {}
        if attempt.untyped:
            arguments = attempt.arguments = type_tagged(arguments, tool.shape if tool else UNKNOWN, attempt)
        deadline = tool.validator.deadline() if tool else 0
        problem = tool.validator.problem(arguments, deadline) if tool else None
        if tool and problem and self._repair:
            coerced = coerce(arguments, tool.shape, attempt)
            if "coerced_type" in attempt.repairs:
                attempt.arguments, attempt.source = coerced, None
                problem = tool.validator.problem(coerced, deadline)
        _check_one_reading(attempt, tool.shape if tool else UNKNOWN)
        if attempt.repairs != earlier and not self._repair:
            attempt.fail(f"its syntax is damaged ({', '.join(attempt.repairs)})")
        if attempt.source is None and attempt.size > 256 and is_too_deep(attempt.arguments or {}):
            attempt.fail_too_deep()
        return problem

    def _call_of(self, attempt: Attempt) -> ToolCall:
        arguments = attempt.source or _encode(attempt.arguments or {})
        call_id = attempt.id
        while not call_id or call_id in self._ids or _SURROGATE.search(call_id):
            call_id = new_id()
        self._ids.add(call_id)
        fields: dict[str, Any] = {
            "id": call_id,
            "type": "function",
            "function": {"name": _sendable(attempt.name or ""), "arguments": _sendable(arguments)},
            "format": attempt.format,
            "repairs": attempt.repairs,
            "span": attempt.span,
        }
        return ToolCall(**{**attempt.extras, **fields} if attempt.extras else fields)


def _check_one_reading(attempt: Attempt, shape: Shape) -> None:
    """Fail a call whose arguments, seen as a whole, could have been meant otherwise."""
    arguments = attempt.arguments or {}
    if not _BRACKET_REPAIRS.isdisjoint(attempt.repairs):
        key = strayed_key(arguments, shape, lacks_closer="missing_closer" in attempt.repairs)
        if key is not None:
            attempt.fail(f"a bracket is missing or extra, so {excerpt(key)} could belong in two places")
    if "missing_closer" in attempt.repairs and _holds_call(arguments, attempt.name):
        attempt.fail("a bracket is missing, and it begins again inside its own arguments")
    if "invalid_escape" in attempt.repairs and _has_decoded_path(arguments):
        attempt.fail("its backslashes are not escaped, so a path can be read in two ways")
    if attempt.format is None:
        key = leaking_key(arguments, attempt.name or "", shape.properties - arguments.keys())
        if key is not None:
            attempt.fail(f"the value of {excerpt(key)} runs on past its closing tag")


def _holds_call(value: Any, name: str | None) -> bool:
    if isinstance(value, list):
        return any(_holds_call(item, name) for item in value)
    if not isinstance(value, dict):
        return False
    names_tool = name in (value.get("name"), value.get("tool_name")) and any(key in value for key in _BODY_KEYS)
    return names_tool or any(_holds_call(item, name) for item in value.values())


def _has_decoded_path(value: Any) -> bool:
    """Whether some string starts as `C:\\temp` does once its `\\t` has become a tab."""
    if isinstance(value, dict | list):
        return any(map(_has_decoded_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_DECODED_PATH.match(value))


def _sendable(text: str) -> str:
    """A lone surrogate cannot be sent back as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def new_id() -> str:
    return os.urandom(9).translate(_ID_ALPHABET).decode()


def _subject(attempt: Attempt) -> str:
    return f"The call to {excerpt(attempt.name)}" if attempt.name else "A tool call"


def _reject(attempt: Attempt, reason: Reason, message: str, call: ToolCall | None = None) -> RejectedCall:
    return RejectedCall(reason, attempt.name, attempt.raw(), message, call, attempt.span)
