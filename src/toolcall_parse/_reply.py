"""A reply, or one chunk's share of it, in no protocol's shape."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from ._text import exact_json
from ._text.exact_json import canonical

Json = dict[str, Any]
Form = Literal["json", "text", "lost"]
_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Address(NamedTuple):
    """How a call to a tool is written, where a function's name does not say it all."""

    name: str
    namespace: str | None = None
    is_custom: bool = False
    """It takes free text, which we hold as the argument `input`."""

    @property
    def flat(self) -> str:
        """The one name that a model is shown, and that a result has."""
        return f"{self.namespace}__{self.name}" if self.namespace else self.name


class Origin(NamedTuple):
    """What is needed to write a result back in the protocol that it came in."""

    api: str = "chat"
    items: Sequence[Json] = ()
    """The reply's blocks or items, as they came. A stream's reader adds to them as it goes."""
    addresses: Mapping[str, Address] = _NOTHING

    def with_addresses(self, more: Mapping[str, Address]) -> Origin:
        return self._replace(addresses={**self.addresses, **more})


class ServerCall(NamedTuple):
    """A call that the server parsed, or a piece of one."""

    slot: object
    """The same for the pieces of one call, if the server counts them at all."""
    id: str
    name: str
    arguments: str
    extras: Json
    form: Form = "json"
    """How the arguments came. "text" is a custom tool's free text, and "lost" a call that was discarded."""
    replaces: bool = False
    """These are all of its arguments, whatever the earlier pieces said."""


class Reply(NamedTuple):
    text: str = ""
    reasoning: str = ""
    calls: Sequence[ServerCall] = ()
    extras: Mapping[str, Any] = _NOTHING
    """The server's other fields, which go back to it with the history."""
    finish_reason: str | None = None
    origin: Origin | None = None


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


def identity(name: object, arguments: object) -> str:
    """The same for equal calls, however their arguments are spaced or ordered."""
    return canonical([name, arguments])


SHAPE_ERRORS = (TypeError, ValueError, LookupError, AttributeError, RecursionError)
"""What reading raises where a field has another type than its protocol gives it."""
_RUN_BY_THE_CALLER = re.compile(r"(?:bash|text_editor|computer|memory|wait)_\d+")  # Anthropic defines these


def loads(body: str | bytes) -> Any:
    """The JSON in a body, or `None`: what is not ours to read passes through."""
    try:
        return exact_json.loads(body)
    except (ValueError, RecursionError):
        return None


def without(fields: Mapping[str, Any], *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def is_of_another_kind(tool: Mapping[str, Any]) -> bool:
    """Whether the server defines it, as it does a search. Only its `type` tells: some such tools have `parameters`."""
    return tool.get("type") not in (None, "function", "custom", "namespace") and "function" not in tool


def is_hosted(tool: Mapping[str, Any]) -> bool:
    """Whether it is of another kind, and its calls do not come as a function's do."""
    return is_of_another_kind(tool) and not _RUN_BY_THE_CALLER.fullmatch(str(tool["type"]))
