"""A call without its own end, followed by a new call to the same tool that repeats its arguments, was abandoned."""

from __future__ import annotations

import json
from typing import Any

from .._grammars.sink import Attempt, Untyped
from .._tools.toolset import ToolIndex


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
