"""Several calls in one body: in a list, or simply one after another."""

from __future__ import annotations

from collections.abc import Callable

from .._text.buffer import Reader
from .._text.patterns import GAP, Pattern
from .base import Frame, NotACall
from .values import skip_rest

# What shows that a call's arguments went on after its last bracket: another member, another
# object, a method call, or the rest of a string.
OVERFLOW = Pattern(
    rf""",?{GAP}["'][^"'\n]{{1,128}}["']{GAP}:|,{GAP}\w{{1,64}}{GAP}[:=]|,? ?\{{|\.\w{{1,32}}\("""
    r"""|[^\n<{("']{0,200}["'][^\n<{(]{0,200}[})]"""
)
OUTSIDE = "an argument stands outside its arguments"


def read_sequence(frame: Frame, item: Pattern, read_item: Callable[[Frame], Reader[None]]) -> Reader[None]:
    buffer, attempts = frame.buffer, frame.attempts
    listed = (yield from buffer.peek()) == "["
    buffer.pos += listed
    earlier, end, separator = len(attempts), buffer.at, ""
    while True:
        char = yield from buffer.peek()
        begun = len(attempts) > earlier
        if listed and char == "]":
            buffer.pos += 1
            if separator and begun:
                attempts[-1].repair("trailing_comma")
            return
        if char in (",", ";") and not separator:
            separator = char
            buffer.pos += 1
            continue
        if listed and begun and char in ("}", ")"):
            attempts[-1].repair("extra_closer")
            buffer.pos += 1
        elif (char == "{" and (listed or not begun)) or (yield from buffer.match(item)):
            # An unmarked call on a line of its own is judged on its own.
            if begun and not (listed or separator or frame.is_enclosed) and "\n" in buffer.slice(end, buffer.at):
                break
            yield from read_item(frame)
        elif (separator == "," or not begun) and buffer.ends_within(item):
            cut = frame.begin()
            cut.cut()
            buffer.pos = len(buffer.text)
            cut.end = buffer.at
            return
        elif not listed:
            break
        elif (yield from frame.at_edge(char)):
            if begun and char:
                attempts[-1].repair("missing_closer")
            break
        else:
            buffer.seek(end if begun else buffer.at)
            yield from _reject_rest_of_list(frame, begun)
            return
        end, separator = buffer.at, ""
    buffer.seek(end)


def _reject_rest_of_list(frame: Frame, begun: bool) -> Reader[None]:
    if not frame.explicit:
        raise NotACall
    if begun and (yield from frame.buffer.match(OVERFLOW)):
        attempt = frame.attempts[-1]
        attempt.fail(OUTSIDE)
    else:
        attempt = frame.begin()
        attempt.fail("an item in its list is not a call")
    if not (yield from skip_rest(frame, 1)):
        attempt.cut()
    attempt.end = frame.buffer.at
