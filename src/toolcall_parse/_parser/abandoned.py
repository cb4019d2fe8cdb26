"""A call without its own end, followed by a new call to the same tool that repeats its arguments, was abandoned."""

from __future__ import annotations

import json
from typing import Any

from .._grammars.base import Attempt, Untyped


def was_abandoned(attempt: Attempt, following: Attempt) -> bool:
    if not attempt.is_open or attempt.fault:
        return False
    if following.fault:  # it cannot be compared, and may have been the new start
        return following.name in (None, attempt.name)
    return following.name == attempt.name and _repeats(following.arguments or {}, attempt.arguments or {}, True)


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
