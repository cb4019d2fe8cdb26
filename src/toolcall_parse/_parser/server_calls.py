"""The calls that the server parsed itself. They are no more trusted than text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from .._grammars.notes import Notes
from .._grammars.sink import Attempt
from .._grammars.values import decode
from .._reply import Form, ServerCall
from .._tools.toolset import ToolIndex
from .previews import Previews
from .server_arguments import is_parallel, read_call, split_parallel

_HOLDS_ARGUMENTS = re.compile(r"[{(]|<[^/|]")

TextReader = Callable[[str], list[Attempt]]


class _Pieces:
    """One call, as its pieces add up."""

    id = ""
    name = ""
    number: int | None = None
    form: Form = "json"

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.extras: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return "".join(self.texts)

    def add(self, piece: ServerCall) -> None:
        self.id = self.id or piece.id
        if piece.replaces:
            self.texts = []
            self.name = piece.name or self.name
        elif piece.name != self.name:
            self.name += piece.name
        self.extras.update(piece.extras)
        if piece.form != "json":
            self.form = piece.form
        if piece.arguments:
            self.texts.append(piece.arguments)

    def is_followed_by(self, piece: ServerCall) -> bool:
        """Whether a piece with this call's index starts another call: some servers never count up."""
        if piece.replaces:
            return False
        if piece.id and self.id and piece.id != self.id:
            return bool(piece.name)
        if self.form == "text" or not (piece.name and self.texts and self.texts[-1].rstrip().endswith("}")):
            return False
        # Some repeat the name with every piece.
        may_go_on = piece.arguments or piece.id == self.id != "0"
        if piece.name == self.name and may_go_on and not piece.arguments.lstrip().startswith("{"):
            return False
        if self._is_repeated_by(piece):
            return False
        notes = Notes()
        decode(self.text, notes)
        return notes.fault != "truncated"

    def _is_repeated_by(self, piece: ServerCall) -> bool:
        """Some end a stream with the whole call once more. Only its id tells that from a second, equal call."""
        has_same_id = piece.id == self.id and self.id not in ("", "0")
        return has_same_id and piece.name == self.name and not self.text.replace(piece.arguments, "").strip()


class ServerCalls:
    """Collects them, whole or from the pieces of a stream."""

    def __init__(self, previews: Previews | None = None, tools: ToolIndex | None = None) -> None:
        self._previews = previews
        self._tools = tools
        self._calls: list[_Pieces] = []
        self._latest: dict[object, _Pieces] = {}

    def add(self, piece: ServerCall, *, is_whole: bool) -> None:
        call = None if is_whole else self._latest.get(piece.slot)
        if call is None or call.is_followed_by(piece):
            call = self._latest[piece.slot] = _Pieces()
            self._calls.append(call)
        shown = call.text if piece.replaces else ""
        call.add(piece)
        more = piece.arguments[len(shown) :] if piece.arguments.startswith(shown) else ""
        if not (more and self._previews) or call.form == "text":
            return
        if call.number is not None:
            self._previews.show_from_server(call.number, more)
        elif not is_parallel(call.name, self._tools):  # the calls inside that one are shown once it is whole
            call.number = _begin_preview(self._previews, call.name, call.text)

    def as_sent(self) -> list[ServerCall]:
        """The calls that the pieces add up to, unchecked."""
        calls = enumerate(self._calls)
        return [ServerCall(index, call.id, call.name, call.text, call.extras, call.form) for index, call in calls]

    def attempts(self, is_cut_short: bool, read_text: TextReader) -> list[Attempt]:
        """`read_text` finds calls in text, for when the server left a whole one in the name."""
        attempts = []
        for call in self._calls:
            attempt = read_call(call.name, call.text, call.form, is_cut=is_cut_short and call is self._calls[-1])
            attempt = attempt._replace(id=call.id, extras=call.extras)
            if is_parallel(call.name, self._tools):
                if self._previews:
                    self._previews.drop(call.number)  # it has one if its arguments began before its name had ended
                attempts += [self._previewed(use, use.name, None) for use in split_parallel(attempt, self._tools)]
                continue
            if not (attempt.arguments or attempt.fault) and _HOLDS_ARGUMENTS.search(call.name):
                attempt = _adopt(attempt, read_text(f"<tool_call>{call.name}</tool_call>"))
            attempts.append(self._previewed(attempt, call.name, call.number))
        return attempts

    def _previewed(self, attempt: Attempt, name: str | None, number: int | None) -> Attempt:
        """Complete its preview. Without a `number`, none of it has been shown yet."""
        if not self._previews:
            return attempt
        if number is None:
            number = _begin_preview(self._previews, name, attempt.raw)
        attempt = attempt._replace(number=number)
        self._previews.complete_from_server(attempt)
        return attempt


def _begin_preview(previews: Previews, name: str | None, text: str) -> int:
    number = previews.announce(name)
    if text:
        previews.show_from_server(number, text)
    return number


def _adopt(attempt: Attempt, found: list[Attempt]) -> Attempt:
    if len(found) != 1 or found[0].fault:
        return attempt
    inner = found[0]
    repairs = (*attempt.repairs, "call_in_name")
    return attempt._replace(
        name=inner.name, arguments=inner.arguments, source=None, is_untyped=inner.is_untyped, repairs=repairs
    )
