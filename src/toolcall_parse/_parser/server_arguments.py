"""What a server's `arguments` string holds: one object, perhaps dressed or repeated, or GPT's list of calls."""

from __future__ import annotations

import re
from typing import Any

from .._grammars.extent import MAX_CALL_SIZE
from .._grammars.literals import decode_object
from .._grammars.notes import Notes, excerpt
from .._grammars.sink import Attempt, Sink
from .._grammars.values import decode, set_arguments
from .._text.buffer import Buffer
from .._text.exact_json import canonical, dumps
from .._tools.toolset import ToolIndex

# Only markup that says nothing itself. A plain tag could be a parameter's name, as in <config>{"a": 1}</config>.
_DRESS = (
    r"`{3,8}(?:json[5c]?|javascript|js|python|py)?",
    r"`(?!`)",
    r"json",
    r"<\|(?:constrain|message|tool_call_argument_begin)\|>",
    r"<｜tool▁sep｜>",
    r"\[ARGS\]",
)
_LEADING_DRESS = re.compile(rf"(?:\s*(?:{'|'.join(_DRESS)})){{1,4}}\s*(?=\{{)", re.IGNORECASE)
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
    call = Sink(None, 0)
    call.name = name
    if form == "text":
        text = dumps({"input": text}, ensure_ascii=False)
    if is_cut:  # even if the server has closed its brackets
        call.cut()
    elif form == "lost":
        call.fail("the server could not read it, and discarded it")
    elif text.strip() and len(text) <= MAX_CALL_SIZE:
        _read_arguments(call, _undress(text, call))
    return _attempt_of(call, text)


def _attempt_of(call: Sink, text: str) -> Attempt:
    call.end = len(text)
    return call.attempt(Buffer(text, is_final=True))


def _undress(text: str, notes: Notes) -> str:
    dress = _LEADING_DRESS.match(text)
    if dress:
        text = text[dress.end() :]
        notes.repair("wrapped_arguments")
    tokens = _TRAILING_TOKENS.search(text, max(len(text) - _TAIL, 0))
    if tokens:
        text = text[: tokens.start()]
        if not dress:
            notes.repair("extra_closer")
    return text


def _read_arguments(call: Sink, text: str) -> None:
    value = _sole_object(text, call)
    if value is None:
        value = decode(text, call)
    _take_arguments(call, value, text)


def _take_arguments(call: Sink, value: Any, text: str) -> None:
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
    call = Sink(None, 0)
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
