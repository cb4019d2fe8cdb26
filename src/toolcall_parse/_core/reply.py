"""A reply, or one chunk's share of it, in no protocol's shape."""

from __future__ import annotations

import os
import random
import re
import string
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from . import exact_json
from .exact_json import canonical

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


# What every protocol's values have in common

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


# Why generation ended, in the words of many servers.

_SPEAKS_OF_CALLS = re.compile("(?i)tool_call|function_call|tool_use").search
_CLEAN = frozenset(
    (
        *("stop", "tool_calls", "function_call", "tool_call", "tool_use", "end_turn", "stop_sequence"),
        *("eos", "eos_token", "complete", "completed", "pause_turn"),
    )
)
_TOKEN_LIMIT = ("length", "max_tokens")
_FAILURES = frozenset(
    (
        *("length", "model_length", "max_output_tokens", "model_context_window_exceeded", "incomplete"),
        *("content_filter", "safety", "recitation", "refusal", "sensitive", "guardrail_intervened"),
        *("error", "failed", "abort", "aborted", "cancelled", "canceled", "timeout", "insufficient_system_resource"),
        *("schema_enforcement_failed", "repetition", "server_timeout"),
    )
)


def is_clean(reason: str | None) -> bool:
    """Whether the model was let finish. A reason that we do not know is no proof of that."""
    return not reason or reason.strip().lower() in _CLEAN


def standard(reason: str | None) -> str | None:
    return "length" if reason and reason.strip().lower() in _TOKEN_LIMIT else reason


def is_stopped(reason: str | None) -> bool:
    """Whether the server says that it cut the reply short, at the token limit or by a failure."""
    return bool(reason and reason.strip().lower() in _FAILURES)


def speaks_of_calls(reason: str | None) -> bool:
    """Such as "tool_calls", or Gemini's "function_call_filter: MALFORMED_FUNCTION_CALL"."""
    return reason is not None and _SPEAKS_OF_CALLS(reason) is not None


def with_calls(reason: str | None) -> str:
    """The finish reason of a reply that has calls. A cut or a failure stays visible."""
    return reason if reason and is_stopped(reason) else "tool_calls"


# The ids that we give to calls.

_PREFIX = "tcp"
_LENGTH = 9  # nine letters and digits is the only shape of id that Mistral's templates accept
_ALPHABET = ((string.ascii_letters + string.digits) * 5)[:256].encode()
# An id only has to differ from others, so it is not worth a system call. A forked child must not repeat its parent's.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    return _PREFIX + _random.getrandbits(48).to_bytes(6, "big").translate(_ALPHABET).decode()


def is_ours(call_id: object) -> bool:
    """Whether `new_id` made it, so that the server has never heard of that call."""
    return isinstance(call_id, str) and len(call_id) == _LENGTH and call_id.startswith(_PREFIX)
