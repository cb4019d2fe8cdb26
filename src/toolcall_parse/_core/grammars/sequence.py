"""Several calls in one body: in a list, or simply one after another."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..buffer import Reader
from ..patterns import BLANKS, GAP, Pattern
from . import Context, NotACall
from .builder import WellFormed, WellFormedBody
from .values import skip_rest

# What shows that a call's arguments went on after its last bracket: another member, another
# object, a method call, or the rest of a string.
OVERFLOW = Pattern(
    rf""",?{GAP}["'][^"'\n]{{1,128}}["']{GAP}:|,{GAP}\w{{1,64}}{GAP}[:=]|,? ?\{{|\.\w{{1,32}}\("""
    r"""|[^\n<{("']{0,200}["'][^\n<{(]{0,200}[})]"""
)
OUTSIDE = "an argument stands outside its arguments"

_SEPARATORS = (",", ";")
_LIST_START = re.compile(rf"\[{BLANKS}")
_NEXT_IN_LIST = re.compile(rf"{BLANKS}(?:,{BLANKS}|\])")
_CLOSING_TAG = re.compile(rf"{BLANKS}</")

ReadCall = Callable[[Context], Reader[None]]


def read_sequence(context: Context, call_start: Pattern, read_call: ReadCall) -> Reader[None]:
    """The body's first character is at hand."""
    if context.buffer.char == "[":
        return _read_list(context, call_start, read_call)
    return _read_run(context, call_start, read_call)


def well_formed_sequence(
    opening: re.Match[str], call_at: Callable[[str, int], WellFormed | None]
) -> WellFormedBody | None:
    """One well-formed call after `opening`, or a list of them."""
    text, position = opening.string, opening.start("body")
    if text[position] != "[":
        call = call_at(text, position)
        return ([call], call[-1]) if call else None
    calls = []
    separator = _LIST_START.match(text, position)
    while separator and not separator[0].endswith("]"):
        call = call_at(text, separator.end())
        if not call:
            return None
        calls.append(call)
        separator = _NEXT_IN_LIST.match(text, call[-1])
    return (calls, separator.end()) if separator else None


def _read_run(context: Context, call_start: Pattern, read_call: ReadCall) -> Reader[None]:
    """Calls with no brackets around them. The position ends just after the last."""
    buffer = context.buffer
    if buffer.char != "{" and not (yield from buffer.match(call_start)):
        _note_cut_call(context, call_start)
        return
    while True:
        yield from read_call(context)
        end = buffer.at
        if buffer.match_now(_CLOSING_TAG):
            return
        separator = yield from buffer.peek()
        ends_statement = separator == ";" and buffer.at == end
        if separator in _SEPARATORS:
            buffer.skip(1)
            yield from buffer.peek()
        if not (yield from buffer.match(call_start)):
            if separator == "," and _note_cut_call(context, call_start):
                return
            if ends_statement and context.calls:
                context.calls[-1].repair("extra_closer")
                end += 1
            break
        # An unmarked call on a line of its own is judged on its own.
        if separator not in _SEPARATORS and not context.is_enclosed and buffer.has_line_break(end):
            break
    buffer.seek(end)


def _read_list(context: Context, call_start: Pattern, read_call: ReadCall) -> Reader[None]:
    buffer = context.buffer
    buffer.skip(1)
    earlier = len(context.calls)
    while True:
        end = buffer.at
        separator = char = yield from buffer.peek()
        if separator in _SEPARATORS:
            buffer.skip(1)
            char = yield from buffer.peek()
        last = context.calls[-1] if len(context.calls) > earlier else None
        if char == "]":
            buffer.skip(1)
            if last and separator in _SEPARATORS:
                last.repair("trailing_comma")
            return
        if last and char in ("}", ")"):
            last.repair("extra_closer")
            buffer.skip(1)
        elif char == "{" or (yield from buffer.match(call_start)):
            if last and separator != ",":
                last.repair("missing_comma")
            yield from read_call(context)
        else:
            yield from _end_broken_list(context, call_start, end, separator, has_calls=bool(last))
            return


def _note_cut_call(context: Context, call_start: Pattern) -> bool:
    """If the text ends in what could have become a call, that is one that was cut off."""
    buffer = context.buffer
    if not buffer.ends_within(call_start):
        return False
    call = context.begin_call()
    call.cut()
    buffer.skip_to_end()
    call.end = buffer.at
    return True


def _end_broken_list(
    context: Context, call_start: Pattern, end: int, separator: str, *, has_calls: bool
) -> Reader[None]:
    """Neither a call nor the list's bracket is here. Its last item ended at `end`."""
    is_call_due = separator == "," or not has_calls
    if is_call_due and _note_cut_call(context, call_start):
        return
    buffer = context.buffer
    char = buffer.char
    if (yield from context.at_edge(char)):
        if has_calls:
            context.calls[-1].repair("missing_closer" if char else "missing_marker")
        buffer.seek(end)
        return
    if not context.is_announced:
        raise NotACall
    if has_calls:
        buffer.seek(end)
    if has_calls and (yield from buffer.match(OVERFLOW)):
        call = context.calls[-1]
        call.fail(OUTSIDE)
    else:
        call = context.begin_call()
        call.fail("an item in its list is not a call")
    yield from skip_rest(context, call)
    call.end = buffer.at
