"""A reply, or one chunk's share of it, in no protocol's shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class ServerCall(NamedTuple):
    """A call that the server parsed, or a piece of one."""

    slot: object
    """The same for the pieces of one call, if the server counts them at all."""
    id: str
    name: str
    arguments: str
    extras: dict[str, Any]


class Reply(NamedTuple):
    text: str
    reasoning: str
    calls: Sequence[ServerCall]
    extras: dict[str, Any]
    """The server's other fields, which go back to it with the history."""
    finish_reason: str | None


class Fields:
    """Adds up the fields of many chunks: text and lists grow, and anything else is replaced."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def add(self, fields: Mapping[str, Any]) -> None:
        for key, value in fields.items():
            earlier = self._values.get(key)
            if isinstance(value, str) and isinstance(earlier, _Pieces):
                earlier.append(value)
            elif isinstance(value, list) and type(earlier) is list:
                earlier.extend(value)
            elif isinstance(value, str):
                self._values[key] = _Pieces([value])
            else:
                self._values[key] = list(value) if isinstance(value, list) else value

    def joined(self) -> dict[str, Any]:
        return {key: "".join(value) if isinstance(value, _Pieces) else value for key, value in self._values.items()}


class _Pieces(list[str]):
    """Text that arrives in pieces."""
