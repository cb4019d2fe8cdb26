"""The tokens of a turn: what the caller is told, and what all its tries cost."""

from __future__ import annotations

from collections.abc import Sequence

from .._reply import Json
from .tries import Try

_OF_THE_PROMPT = ("prompt", "input", "cache")
"""A key that holds one of these words counts the prompt, in every protocol."""
_PROMPT_COUNTS = ("prompt_tokens", "input_tokens")


def usage_for_caller(tries: Sequence[Try], delivered: Try) -> Json | None:
    """That of the delivered try, with the first one's prompt. Agents take it for the size of their context."""
    first = next((each.usage for each in tries if each.usage), None)
    last = delivered.usage
    if not (first and last) or any(each.other_choices for each in tries):  # only the first counts all choices
        return first
    usage = {key: first.get(key, value) if _counts_prompt(key) else value for key, value in last.items()}
    for key in _PROMPT_COUNTS:
        if all(map(_is_count, (first.get(key), last.get(key), last.get("total_tokens")))):
            usage["total_tokens"] = last["total_tokens"] - last[key] + first[key]
    return usage


def total_usage(tries: Sequence[Try]) -> Json | None:
    total = None
    for each in tries:
        total = _added(total, each.usage) if total else each.usage
    return total


def _counts_prompt(key: str) -> bool:
    return any(word in key for word in _OF_THE_PROMPT)


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _added(total: Json, more: object) -> Json:
    if not isinstance(more, dict):
        return total
    added = dict(total)
    for key, value in total.items():
        if isinstance(value, dict):
            added[key] = _added(value, more.get(key))
        elif _is_count(value) and _is_count(more.get(key)):
            added[key] = value + more[key]
    return added
