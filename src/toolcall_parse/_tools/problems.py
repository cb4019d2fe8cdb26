"""How a fault in a call's arguments is worded, whichever validator found it."""

from __future__ import annotations

from collections.abc import Iterable

from .._grammars.notes import excerpt

_MAX_MESSAGE = 200


def problem_at(path: Iterable[str | int], text: str) -> str:
    where = ".".join(map(str, path))
    if where:
        text = f"{excerpt(where)}: {text}"
    return text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]}…"
