"""The calls that the server parsed itself. They are no more trusted than text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from .._grammars.extent import MAX_CALL_SIZE
from .._grammars.notes import Notes
from .._grammars.sink import Attempt, Sink
from .._grammars.values import decode, set_arguments
from .._reply import ServerCall
from .._text.buffer import Buffer
from .previews import Previews

_TRAILING_TOKENS = re.compile(r"""(?<=[}"])(?:\s*(?:<[^<>\s"]{1,64}>|\[[A-Z_]{1,32}\]|```)){1,8}\s*\Z""")
_HOLDS_ARGUMENTS = re.compile(r"[{(]|<[^/|]")
_TAIL = 600

TextReader = Callable[[str], list[Attempt]]


class _Pieces:
    """One call, as its pieces add up."""

    id = ""
    name = ""
    number: int | None = None

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.extras: dict[str, Any] = {}

    def add(self, piece: ServerCall) -> None:
        self.id = self.id or piece.id
        if piece.name != self.name:
            self.name += piece.name
        self.extras.update(piece.extras)
        if piece.arguments:
            self.texts.append(piece.arguments)

    def is_followed_by(self, piece: ServerCall) -> bool:
        """Whether a piece with this call's index starts another call: some servers never count up."""
        if piece.id and self.id and piece.id != self.id:
            return bool(piece.name)
        if not (piece.name and self.texts and self.texts[-1].rstrip().endswith("}")):
            return False
        # Some repeat the name with every piece.
        may_go_on = piece.arguments or piece.id == self.id != "0"
        if piece.name == self.name and may_go_on and not piece.arguments.lstrip().startswith("{"):
            return False
        notes = Notes()
        decode("".join(self.texts), notes)
        return notes.fault != "truncated"


class ServerCalls:
    """Collects them, whole or from the pieces of a stream."""

    def __init__(self, previews: Previews | None = None) -> None:
        self._previews = previews
        self._calls: list[_Pieces] = []
        self._latest: dict[object, _Pieces] = {}

    def add(self, piece: ServerCall, *, is_whole: bool) -> None:
        call = None if is_whole else self._latest.get(piece.slot)
        if call is None or call.is_followed_by(piece):
            call = self._latest[piece.slot] = _Pieces()
            self._calls.append(call)
        call.add(piece)
        if piece.arguments and self._previews:
            if call.number is None:
                call.number = self._previews.announce(call.name)
            self._previews.show_from_server(call.number, piece.arguments)

    def as_sent(self) -> list[ServerCall]:
        """The calls that the pieces add up to, unchecked."""
        calls = enumerate(self._calls)
        return [ServerCall(index, call.id, call.name, "".join(call.texts), call.extras) for index, call in calls]

    def attempts(self, is_cut_short: bool, read_text: TextReader) -> list[Attempt]:
        """`read_text` finds calls in text, for when the server left a whole one in the name."""
        attempts = []
        for call in self._calls:
            attempt = _read(call, is_cut_short and call is self._calls[-1])
            if not (attempt.arguments or attempt.fault) and _HOLDS_ARGUMENTS.search(call.name):
                attempt = _adopt(attempt, read_text(f"<tool_call>{call.name}</tool_call>"))
            if self._previews:
                number = self._previews.announce(call.name) if call.number is None else call.number
                attempt = attempt._replace(number=number)
                self._previews.complete_from_server(attempt)
            attempts.append(attempt)
        return attempts


def _read(pieces: _Pieces, may_be_cut: bool) -> Attempt:
    text = "".join(pieces.texts)
    call = Sink(None, 0)
    call.name = pieces.name
    call.id = pieces.id
    call.end = len(text)
    if not text.strip():
        if may_be_cut:
            call.cut()
    elif len(text) <= MAX_CALL_SIZE:
        _read_arguments(call, text)
    return call.attempt(Buffer(text, is_final=True))._replace(extras=pieces.extras)


def _read_arguments(call: Sink, text: str) -> None:
    tokens = _TRAILING_TOKENS.search(text, max(len(text) - _TAIL, 0))
    if tokens:
        text = text[: tokens.start()]
        call.repair("extra_closer")
    value = decode(text, call)
    if isinstance(value, str) and value.strip():
        call.repair("encoded_arguments")
    elif isinstance(value, dict) and not call.repairs:
        call.source = text
    set_arguments(call, value)


def _adopt(attempt: Attempt, found: list[Attempt]) -> Attempt:
    if len(found) != 1 or found[0].fault:
        return attempt
    inner = found[0]
    repairs = (*attempt.repairs, "call_in_name")
    return attempt._replace(
        name=inner.name, arguments=inner.arguments, source=None, is_untyped=inner.is_untyped, repairs=repairs
    )
