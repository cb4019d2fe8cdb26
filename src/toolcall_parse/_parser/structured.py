"""The calls that the server parsed itself. They are no more trusted than text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from .._grammars.base import MAX_DEPTH, Attempt
from .._grammars.extent import MAX_CALL_SIZE
from .._grammars.values import decode, is_too_deep, set_arguments
from .._text.buffer import Buffer
from .ledger import Ledger
from .sources import as_dict

_TRAILING_TOKENS = re.compile(r"""(?<=[}"])(?:\s*(?:<[^<>\s"]{1,64}>|\[[A-Z_]{1,32}\]|```)){1,8}\s*\Z""")
_HOLDS_ARGUMENTS = re.compile(r"[{(]|<[^/|]")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_WIRE_FIELDS = ("index", "id", "type", "function", "name", *_ARGUMENT_KEYS, "format", "repairs", "span")
_TAIL = 600


class _Entry:
    def __init__(self) -> None:
        self.id = self.name = ""
        self.index: int | None = None
        self.pieces: list[str] = []
        self.extras: dict[str, Any] = {}

    def is_followed_by(self, call_id: str, name: str, arguments: str) -> bool:
        """Whether a delta with this entry's `index` starts another call: some servers never count up."""
        if call_id and self.id and call_id != self.id:
            return bool(name)
        if not (name and self.pieces and self.pieces[-1].rstrip().endswith("}")):
            return False
        if name == self.name and not arguments.lstrip().startswith("{") and (arguments or call_id == self.id != "0"):
            return False
        trial = Attempt()
        decode("".join(self.pieces), trial)
        return trial.fault != "truncated"


class ServerCalls:
    """Collects them, whole or from the deltas of a stream."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._entries: list[_Entry] = []
        self._latest: dict[object, _Entry] = {}

    def add(self, call: Mapping[str, Any], *, is_whole: bool) -> None:
        function = as_dict(call.get("function")) or call
        call_id, name = str(call.get("id") or ""), str(function.get("name") or "")
        arguments = _as_text(next((function[key] for key in _ARGUMENT_KEYS if function.get(key) is not None), None))
        entry = None if is_whole else self._latest.get(call.get("index"))
        if entry is None or entry.is_followed_by(call_id, name, arguments):
            entry = self._latest[call.get("index")] = _Entry()
            self._entries.append(entry)
        entry.id = entry.id or call_id
        entry.name += name if name != entry.name else ""
        entry.extras.update(
            (key, value) for key, value in call.items() if key not in _WIRE_FIELDS and value is not None
        )
        if arguments:
            entry.pieces.append(arguments)
            if entry.index is None:
                entry.index = self._ledger.announce(entry.name)
            self._ledger.preview(entry.index, arguments)

    def as_sent(self) -> list[dict[str, Any]]:
        """The calls that the deltas add up to, unchecked."""
        functions = ({"name": entry.name, "arguments": "".join(entry.pieces)} for entry in self._entries)
        pairs = zip(self._entries, functions, strict=True)
        return [{"id": entry.id, "type": "function", "function": function, **entry.extras} for entry, function in pairs]

    def attempts(self, hit_length: bool, reread: Callable[[str], list[Attempt]]) -> list[Attempt]:
        """`reread` parses text, for when the server left a whole call in the name."""
        attempts = []
        for entry in self._entries:
            text = "".join(entry.pieces)
            attempt = Attempt(Buffer(text, final=True))
            attempt.name, attempt.id, attempt.extras, attempt.end = entry.name, entry.id, entry.extras, len(text)
            attempt.index = self._ledger.announce(entry.name) if entry.index is None else entry.index
            if not text.strip() and hit_length and entry is self._entries[-1]:
                attempt.cut()
            elif text.strip() and len(text) <= MAX_CALL_SIZE:
                _read_arguments(attempt, text)
            if not (attempt.arguments or attempt.fault) and _HOLDS_ARGUMENTS.search(entry.name):
                _adopt(attempt, reread(f"<tool_call>{entry.name}</tool_call>"))
            attempts.append(attempt)
        return attempts


def _as_text(arguments: Any) -> str:
    """Some servers send an object where the API has a string."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    if isinstance(arguments, dict | list) and is_too_deep(arguments):  # `json` could overflow the stack
        return "[" * (MAX_DEPTH + 1)
    return json.dumps(arguments, ensure_ascii=False)


def _read_arguments(attempt: Attempt, text: str) -> None:
    if tokens := _TRAILING_TOKENS.search(text, max(len(text) - _TAIL, 0)):
        text = text[: tokens.start()]
        attempt.repair("extra_closer")
    value = decode(text, attempt)
    if isinstance(value, str) and value.strip():
        attempt.repair("encoded_arguments")
    elif isinstance(value, dict) and not attempt.repairs:
        attempt.source = text
    set_arguments(attempt, value)


def _adopt(attempt: Attempt, found: list[Attempt]) -> None:
    if len(found) == 1 and not found[0].fault:
        inner = found[0]
        attempt.name, attempt.arguments, attempt.source, attempt.untyped = (
            inner.name,
            inner.arguments,
            None,
            inner.untyped,
        )
        attempt.repair("call_in_name")
