"""Python calls with keyword arguments: `[f(k="v"), g()]`. They are parsed, never evaluated.

Models that were only prompted for this form also write `["f(k=1)"]`, `f({"k": 1})` and, as Markdown, `f\\_g(k=1)`.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ..buffer import Reader
from ..patterns import GAP, Pattern, compiled
from . import CallMarkers, CallToRender, Context, Grammar
from .builder import IMPROVISED, CallBuilder, WellFormed, WellFormedBody
from .sequence import read_sequence, well_formed_sequence
from .strings import is_plain_path
from .values import NOTHING, next_token, python_value_at, read_arguments, read_value, skip_rest

_LETTER = r"[^\x00-,./:-@\[-^`{-\x7f]"  # ASCII punctuation is out, apart from - and _
_PLAIN_NAME = rf"{_LETTER}(?:{_LETTER}|\.){{0,127}}"
_PLAIN_KEY = rf"{_LETTER}{{1,128}}"
_NAME = rf"{_LETTER}(?:{_LETTER}|\.|\\_){{0,127}}"
_KEY = rf"(?:{_LETTER}|\\_){{1,128}}"
_PRINT = rf"print\((?={_NAME}\()"
_CALL_START = Pattern(rf"(?:{_PRINT})?{_NAME}\({GAP}(?:[){{]|{_KEY}{GAP}=(?!=))")
_ITEM_START = Pattern(f"[\"']?{_CALL_START.source}")
_HEAD = Pattern(rf"""(?P<quote>["']?)(?P<print>{_PRINT})?(?P<name>{_NAME})\(""")
_KEYWORD = Pattern(rf"({_KEY}){GAP}=(?!=)")
# The first keyword follows the bracket, and the others a comma.
_USUAL_KEYWORD = compiled(rf"(?:(?<=\()|, ?)({_PLAIN_KEY})=(?=[^=])")
_USUAL_HEAD = compiled(rf"(?!print\(|default_api\.)({_PLAIN_NAME})(?<!\.call)\(")
_QUOTE = Pattern("[\"']")
_ESCAPED_UNDERSCORE = "\\_"
_CLOSING = Pattern(rf"{GAP}\)")


@dataclass(frozen=True)
class Python(Grammar):
    kind = "Python calls"
    names_calls = True

    separator: str | None = None
    """What joins calls that are not in a list."""
    suffix: str = ""

    @property
    def start(self) -> str:
        return _CALL_START.source if self.separator else rf"\[{GAP}{_ITEM_START.source}"

    def read(self, context: Context) -> Reader[None]:
        return read_sequence(context, _ITEM_START if context.buffer.char == "[" else _CALL_START, _read_call)

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        return well_formed_sequence(opening, _well_formed_at)

    def render(self, calls: list[CallToRender]) -> str:
        for key in (key for call in calls for key in call.arguments):
            if not re.fullmatch(_PLAIN_KEY, key):
                raise ValueError(f"{key!r} cannot be a Python keyword argument")
        texts = [f"{call.name}{self.suffix}({_keywords(call.arguments)})" for call in calls]
        return self.separator.join(texts) if self.separator else f"[{', '.join(texts)}]"


def _well_formed_at(text: str, start: int) -> WellFormed | None:
    head = _USUAL_HEAD.match(text, start)
    if not head:
        return None
    arguments = {}
    position = head.end()
    while not text.startswith(")", position):
        keyword = _USUAL_KEYWORD.match(text, position)
        if not keyword or keyword[1] in arguments:
            return None
        arguments[keyword[1]], position = python_value_at(text, keyword.end())
        if arguments[keyword[1]] is NOTHING:
            return None
    return head[1], arguments, None, False, start, position + 1


def _read_call(context: Context) -> Reader[None]:
    buffer = context.buffer
    call = context.begin_call()
    head = yield from buffer.take(_HEAD)
    if head:
        name = unescaped(head["name"])
        call.name = name if context.offers(name) else name.removeprefix("default_api.").removesuffix(".call")
        yield from read_brackets(context, call, head["name"], is_in_string=bool(head["quote"]))
        if head["print"]:
            yield from buffer.take(_CLOSING)
        if head["quote"]:
            yield from buffer.take(_QUOTE)
    else:
        call.fail("it is not a Python call")
        yield from read_value(context, call)
    call.end = buffer.at


def unescaped(name: str) -> str:
    return name.replace(_ESCAPED_UNDERSCORE, "_")


def read_brackets(context: Context, call: CallBuilder, written_name: str, *, is_in_string: bool) -> Reader[None]:
    """Read from just after a call's opening bracket to just after its closing one."""
    buffer = context.buffer
    start = buffer.at
    if (yield from buffer.peek()) == "{":
        yield from _read_object(context, call)
    else:
        yield from _read_keywords(context, call)
    is_markdown = _ESCAPED_UNDERSCORE in written_name
    if is_in_string or is_markdown:
        call.repair(IMPROVISED)
    if is_in_string and re.search(r"""\\[^"']""", buffer.slice(start, buffer.at)):
        call.fail("it stands in a string, so its backslashes can be read in two ways")
    if is_markdown and "\\" in repr(list((call.arguments or {}).values())):
        call.fail("it is escaped as Markdown, so its backslashes can be read in two ways")


def _read_object(context: Context, call: CallBuilder) -> Reader[None]:
    yield from read_arguments(context, call)
    call.repair(IMPROVISED)
    if call.fault == "truncated":
        return
    if (yield from next_token(context.buffer, call)) == ")":
        context.buffer.skip(1)
    else:
        call.fail("more than one object stands between its brackets")
        yield from skip_rest(context, call)


def _read_keywords(context: Context, call: CallBuilder) -> Reader[None]:
    buffer = context.buffer
    context.begin_arguments(call)
    call.begin_members(is_untyped=False)
    while True:
        keyword = buffer.take_now(_USUAL_KEYWORD)
        if not keyword and buffer.char != ")":
            keyword = yield from _take_keyword(context, call)
        if not keyword:
            break
        if _ESCAPED_UNDERSCORE in keyword[1]:
            call.repair(IMPROVISED)
        call.key(unescaped(keyword[1]))
        call.value((yield from read_value(context, call, python=True)))
    if buffer.char == ")":
        context.end_arguments(call)
        buffer.skip(1)
    else:
        yield from _end_without_bracket(context, call)
        context.end_arguments(call)


def _take_keyword(context: Context, call: CallBuilder) -> Reader[re.Match[str] | None]:
    buffer = context.buffer
    char = yield from next_token(buffer, call)
    lacks_comma = bool(call.arguments)
    if lacks_comma and char == ",":
        buffer.skip(1)
        char = yield from next_token(buffer, call)
        lacks_comma = False
    if (yield from context.at_edge(char)):
        return None
    keyword = yield from buffer.take(_KEYWORD)
    if keyword and lacks_comma:
        call.repair("missing_comma")
    return keyword


def _end_without_bracket(context: Context, call: CallBuilder) -> Reader[None]:
    char = context.buffer.char
    if char == "]":
        call.repair("missing_closer")
    elif (yield from context.at_edge(char)):
        call.repair("missing_closer")
        if not (yield from context.is_closing()):
            call.cut()
    else:
        call.fail("its arguments are not all of the form name=literal")
        yield from skip_rest(context, call)


def _keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{key}={_literal(value)}" for key, value in arguments.items())


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return _string(value) if isinstance(value, str) else repr(value)


def _string(value: str) -> str:
    written = json.dumps(value, ensure_ascii=False)
    if not is_plain_path(written[1:-1]):
        return written
    # "A:", a tab and "yes" would read as a drive and a folder, so the tab is written as its code.
    return written.replace(written[3:5], f"\\u{ord(value[2]):04x}", 1)
