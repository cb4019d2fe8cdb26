"""The calls that the server parsed itself. They are no more trusted than text.

A stream's pieces are first joined into calls, though servers number and repeat them in many ways. Then each
`arguments` string is read as a model's own would be.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..buffer import Buffer
from ..exact_json import canonical, dumps
from ..grammars.builder import Attempt, CallBuilder, Notes, excerpt
from ..grammars.values import MAX_CALL_SIZE, decode, decode_object, set_arguments
from ..reply import Form, ServerCall
from ..schemas import ToolIndex
from .previews import Previews

# What a server's `arguments` string holds: one object, perhaps decorated or repeated, or GPT's list of calls.

# Only markup that says nothing itself. A plain tag could be a parameter's name, as in <config>{"a": 1}</config>.
_DECORATION = (
    r"`{3,8}(?:json[5c]?|javascript|js|python|py)?",
    r"`(?!`)",
    r"json",
    r"<\|(?:constrain|message|tool_call_argument_begin)\|>",
    r"<｜tool▁sep｜>",
    r"\[ARGS\]",
)
_LEADING_DECORATION = re.compile(rf"(?:\s*(?:{'|'.join(_DECORATION)})){{1,4}}\s*(?=\{{)", re.IGNORECASE)
_TRAILING_TOKENS = re.compile(
    r"""(?<=[}"])(?:\s*(?:<[^<>\s"]{1,64}>|\[[A-Z_]{1,32}\]|`+(?!`)|</\w{1,32}\Z)){1,8}\s*\Z"""
)
# With none of the signs by which it could be more arguments, or the rest of a string that ended early.
_SENTENCE = re.compile(r"""\s*(?:[A-Z][a-z']|I |[^\x00-\x7f“”])[^"{}\[\]<>=:]*[.!:…。！：]\s*""")
_TAIL = 600
_VISIBLE = re.compile(r"[^ \t\r\n]")

_NAMESPACE = "functions."
_PARALLEL = "multi_tool_use.parallel"
_USE_KEYS = ("recipient_name", "parameters")


def read_call(name: str, text: str, form: str, *, is_cut: bool) -> Attempt:
    """`form` is that of a `ServerCall`."""
    call = CallBuilder(None, 0)
    call.name = name
    if form == "text":
        text = dumps({"input": text}, ensure_ascii=False)
    if is_cut:  # even if the server has closed its brackets
        call.cut()
    elif form == "lost":
        call.fail("the server could not read it, and discarded it")
    elif text.strip() and len(text) <= MAX_CALL_SIZE:
        _read_arguments(call, _undecorated(text, call))
    return _attempt_of(call, text)


def _attempt_of(call: CallBuilder, text: str) -> Attempt:
    call.end = len(text)
    return call.attempt(Buffer(text, is_final=True))


def _undecorated(text: str, notes: Notes) -> str:
    decoration = _LEADING_DECORATION.match(text)
    if decoration:
        text = text[decoration.end() :]
        notes.repair("wrapped_arguments")
    tokens = _TRAILING_TOKENS.search(text, max(len(text) - _TAIL, 0))
    if tokens:
        text = text[: tokens.start()]
        if not decoration:
            notes.repair("extra_closer")
    return text


def _read_arguments(call: CallBuilder, text: str) -> None:
    value = _sole_object(text, call)
    if value is None:
        value = decode(text, call)
    _take_arguments(call, value, text)


def _take_arguments(call: CallBuilder, value: Any, text: str) -> None:
    if isinstance(value, str) and value.strip():
        call.repair("encoded_arguments")
    elif isinstance(value, dict) and not call.repairs:
        call.source = text
    set_arguments(call, value)


def _sole_object(text: str, notes: Notes) -> dict[str, Any] | None:
    """The one valid JSON object that `text` holds: once or again, beside empty ones, or before a sentence."""
    found, end = _object_after(text, 0)
    if found is None or not _VISIBLE.search(text, end):
        return found
    repairs = []
    spelling = canonical(found)
    while _VISIBLE.search(text, end):
        if _SENTENCE.fullmatch(text, end):
            repairs.append("trailing_text")
            break
        other, end = _object_after(text, end)
        if other is None or (found and other and canonical(other) != spelling):
            return None
        if other and not found:  # a stream often begins a call with {}
            found = other
            spelling = canonical(other)
        repairs.append("repeated_arguments")
    for repair in repairs:
        notes.repair(repair)
    return found


def _object_after(text: str, position: int) -> tuple[dict[str, Any] | None, int]:
    visible = _VISIBLE.search(text, position)
    return decode_object(text, visible.start()) if visible else (None, position)


def is_parallel(name: str, tools: ToolIndex | None) -> bool:
    """Whether this is the wrapper in which GPT lists several calls, and not a tool of the caller's."""
    return name.removeprefix(_NAMESPACE) == _PARALLEL and not (_offers(tools, name) or _offers(tools, _PARALLEL))


def split_parallel(wrapper: Attempt, tools: ToolIndex | None) -> list[Attempt]:
    """One attempt for each of the wrapper's `tool_uses`, or else the wrapper itself with a fault."""
    if wrapper.fault:
        return [wrapper]
    uses = wrapper.arguments.get("tool_uses")
    if not (isinstance(uses, list) and uses and len(wrapper.arguments) == 1):
        return [wrapper._replace(fault="malformed", problem="its arguments are not just a list of 'tool_uses'")]
    return [_read_use(use, wrapper, tools) for use in uses]


def _read_use(use: Any, wrapper: Attempt, tools: ToolIndex | None) -> Attempt:
    call = CallBuilder(None, 0)
    call.repairs = (*wrapper.repairs, "parallel_wrapper")
    call.id = wrapper.id  # the judge leaves it to the first call, and gives the others new ones
    call.name = _recipient_of(use, tools)
    if call.name:
        _check_keys(use, call)
    else:
        call.fail("it names no recipient")
    written = use if call.fault else use.get("parameters", {})
    text = dumps(written, ensure_ascii=False)
    if not call.fault:
        _take_arguments(call, written, text)
    return _attempt_of(call, text)._replace(extras=wrapper.extras)


def _recipient_of(use: Any, tools: ToolIndex | None) -> str | None:
    name = use.get("recipient_name") if isinstance(use, dict) else None
    if not isinstance(name, str):
        return None
    return name if _offers(tools, name) else name.removeprefix(_NAMESPACE)


def _check_keys(use: dict[str, Any], notes: Notes) -> None:
    """Any other key may be an argument that has strayed."""
    for key in use:
        if key not in _USE_KEYS:
            notes.fail(f"{excerpt(key)} stands outside its 'parameters'")


def _offers(tools: ToolIndex | None, name: str) -> bool:
    return tools is not None and name in tools.by_name


# Joining the pieces

_HOLDS_ARGUMENTS = re.compile(r"[{(]|<[^/|]")

TextReader = Callable[[str], list[Attempt]]


class _JoinedCall:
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
        self._calls: list[_JoinedCall] = []
        self._latest: dict[object, _JoinedCall] = {}

    def add(self, piece: ServerCall, *, is_whole: bool) -> None:
        call = None if is_whole else self._latest.get(piece.slot)
        if call is None and self._calls and not (is_whole or piece.name or piece.id or piece.form == "lost"):
            call = self._latest[piece.slot] = self._calls[-1]  # some servers send a call's end under the next index
        if call is None or call.is_followed_by(piece):
            call = self._latest[piece.slot] = _JoinedCall()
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
