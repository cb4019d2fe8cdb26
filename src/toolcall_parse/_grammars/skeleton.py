"""A value's brackets, commas and colons, with its strings and numbers lifted out.

json-repair changes strings, so it sees only this skeleton, in which each is a numbered slot. Its
answer is accepted only if it differs from what was written by commas and added closers.
"""

from __future__ import annotations

import json
from typing import Any

from .notes import MAX_DEPTH, Notes

_OPENER_OF = {"}": "{", "]": "[", ")": "("}
_DOUBLED = "{{"
_UNREADABLE = "its brackets, commas and colons have no single reading"


class Skeleton:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._tokens: list[str] = []
        self._values: list[Any] = []
        self._last = ""
        self._stack: list[str] = []
        self._sizes: list[int] = []

    @property
    def depth(self) -> int:
        return len(self._stack)

    @property
    def wants_key(self) -> bool:
        return bool(self._stack) and self._stack[-1][0] == "{" and self._last != ":"

    @property
    def lacks_comma(self) -> bool:
        return self._last not in ("", "{", "[", ",", ":")

    def add(self, value: Any) -> None:
        if self.wants_key:
            self._notes.preview.key(str(value))
        elif not self._notes.fault:
            self._notes.preview.value(value)
        self._begin_item(f'"{len(self._values)}"')
        self._values.append(value)

    def open(self, char: str) -> None:
        if char == self._last == "{" and self._stack[-1] != _DOUBLED:
            self._notes.repair("doubled_braces")
            char = _DOUBLED
        else:
            bracket = "{" if char == "{" else "["
            self._begin_item(bracket)
            self._notes.preview.open(bracket)
        self._stack.append(char)
        self._sizes.append(0)
        if len(self._stack) > MAX_DEPTH:
            self._notes.fail_too_deep()

    def punctuate(self, char: str) -> None:
        if not self.lacks_comma:
            self._notes.fail(f"a value is missing before {char!r}")
        self._write(char)
        self._sizes[-1] += 1

    def can_close(self, char: str) -> bool:
        return _OPENER_OF[char] in self._stack

    def close(self, char: str) -> None:
        while self._stack[-1][0] != _OPENER_OF[char]:
            self._stack.pop()
            self._sizes.pop()
            self._notes.repair("missing_closer")
            self._notes.preview.close()
        opener = self._stack.pop()
        if not self._sizes.pop() and opener == "(" and self._last != "[":
            self._notes.fail("it holds an expression, not a value")
        if self._last == ",":
            self._notes.repair("trailing_comma")
        if opener != _DOUBLED:
            self._write("}" if char == "}" else "]")
            self._notes.preview.close()

    def build(self) -> Any:
        if self._stack:
            self._notes.repair("missing_closer")
            if self._last in ("", "{", "[", ":"):
                self._notes.fail("a value is missing at its end")
        if self._notes.fault:
            return None
        rebuilt: list[str] = []
        try:
            value = self._restore(_mend("".join(self._tokens)), rebuilt)
        except (ValueError, TypeError, LookupError, RecursionError):
            value = None
            rebuilt = []
        if not _only_adds_closers(rebuilt, [token for token in self._tokens if token != ","]):
            self._notes.fail(_UNREADABLE)
        return value

    def _begin_item(self, token: str) -> None:
        if self.lacks_comma:
            self._notes.repair("missing_comma")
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
                self._notes.put(members, key, self._restore(item, tokens))
                if not isinstance(key, str):
                    self._notes.fail(_UNREADABLE)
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
