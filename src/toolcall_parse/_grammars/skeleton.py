"""A value's brackets, commas and colons, with its strings and numbers lifted out.

json-repair changes strings, so it sees only this skeleton, in which each is a numbered slot. Its
answer is accepted only if it differs from what was written by commas and added closers.
"""

from __future__ import annotations

import json
from typing import Any

from .base import MAX_DEPTH, Attempt

_OPENER_OF = {"}": "{", "]": "[", ")": "("}
_DOUBLED = "{{"
_UNREADABLE = "its brackets, commas and colons have no single reading"


class Skeleton:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._tokens: list[str] = []
        self._values: list[Any] = []
        self._last = ""
        self.stack: list[str] = []
        self._sizes: list[int] = []

    @property
    def wants_key(self) -> bool:
        return bool(self.stack) and self.stack[-1][0] == "{" and self._last != ":"

    @property
    def lacks_comma(self) -> bool:
        return self._last not in ("", "{", "[", ",", ":")

    def add(self, value: Any) -> None:
        self._begin_item(f'"{len(self._values)}"')
        self._values.append(value)

    def open(self, char: str) -> None:
        if char == self._last == "{" and self.stack[-1] != _DOUBLED:
            self._attempt.repair("doubled_braces")
            char = _DOUBLED
        else:
            self._begin_item("{" if char == "{" else "[")
        self.stack.append(char)
        self._sizes.append(0)
        if len(self.stack) > MAX_DEPTH:
            self._attempt.fail_too_deep()

    def punctuate(self, char: str) -> None:
        if not self.lacks_comma:
            self._attempt.fail(f"a value is missing before {char!r}")
        self._write(char)
        self._sizes[-1] += 1

    def can_close(self, char: str) -> bool:
        return _OPENER_OF[char] in self.stack

    def close(self, char: str) -> None:
        while (opener := self.stack.pop())[0] != _OPENER_OF[char]:
            self._sizes.pop()
            self._attempt.repair("missing_closer")
        if not self._sizes.pop() and opener == "(" and self._last != "[":
            self._attempt.fail("it holds an expression, not a value")
        if self._last == ",":
            self._attempt.repair("trailing_comma")
        if opener != _DOUBLED:
            self._write("}" if char == "}" else "]")

    def build(self) -> Any:
        if self.stack:
            self._attempt.repair("missing_closer")
            if self._last in ("", "{", "[", ":"):
                self._attempt.fail("a value is missing at its end")
        if self._attempt.fault:
            return None
        rebuilt: list[str] = []
        try:
            value = self._restore(_mend("".join(self._tokens)), rebuilt)
        except (ValueError, TypeError, LookupError, RecursionError):
            value, rebuilt = None, []
        if not _only_adds_closers(rebuilt, [token for token in self._tokens if token != ","]):
            self._attempt.fail(_UNREADABLE)
        return value

    def _begin_item(self, token: str) -> None:
        if self.lacks_comma:
            self._attempt.repair("missing_comma")
            self._tokens.append(",")
        self._write(token)

    def _write(self, token: str) -> None:
        self._tokens.append(token)
        self._last = token

    def _restore(self, node: Any, tokens: list[str]) -> Any:
        """Put the values back, listing the tokens on the way."""
        if isinstance(node, list):
            tokens.append("[")
            items = [self._restore(item, tokens) for item in node]
            tokens.append("]")
            return items
        if isinstance(node, dict):
            tokens.append("{")
            members: dict[str, Any] = {}
            for slot, item in node.items():
                key = self._restore(slot, tokens)
                tokens.append(":")
                self._attempt.put(members, key, self._restore(item, tokens))
                if not isinstance(key, str):
                    self._attempt.fail(_UNREADABLE)
            tokens.append("}")
            return members
        tokens.append(f'"{node}"')
        return self._values[int(node)]


def _mend(skeleton: str) -> Any:
    try:
        return json.loads(skeleton)
    except ValueError:
        import json_repair

        return json_repair.loads(skeleton, skip_json_loads=True)


def _only_adds_closers(rebuilt: list[str], written: list[str]) -> bool:
    position = 0
    for token in rebuilt:
        if position < len(written) and token == written[position]:
            position += 1
        elif token not in ("}", "]"):
            return False
    return position == len(written)
