"""One JSON or Python value: a regular one in a single step, anything else token by token."""

from __future__ import annotations

import re
from typing import Any

from .._text.buffer import Buffer, Reader, run
from .base import Bounds, Context
from .extent import LONG_VALUE, passes_limit
from .literals import NOTHING, take_json, take_regular_value
from .notes import MAX_DEPTH, Notes, excerpt
from .preview import NO_PREVIEW
from .sink import Sink
from .skeleton import Skeleton
from .strings import pass_json_string
from .tokens import next_token, read_scalar, skip_rest

_MAX_ENCODINGS = 3
_NOT_SCALAR = re.compile(r"[^\w\s,:.+-]")


def read_value(bounds: Bounds, notes: Notes, *, python: bool = False) -> Reader[Any]:
    """Read to the value's end, even when it is past mending and the call has failed."""
    own_notes = Notes() if notes.fault else notes  # an earlier fault must not end this value early
    value = take_regular_value(bounds.buffer, own_notes, python)
    if value is NOTHING and not (python or bounds.buffer.is_final) and notes.preview is NO_PREVIEW:
        value = yield from _await_json(bounds.buffer)
    if value is not NOTHING:
        notes.preview.value(value)
        return value

    skeleton = Skeleton(own_notes)
    start = bounds.buffer.at
    while (yield from _read_token(bounds, own_notes, skeleton, python)) and not own_notes.fault:
        is_long = notes.count_piece() == LONG_VALUE
        if is_long and (yield from passes_limit(bounds.buffer, notes, start, skeleton.depth)):
            return None
    if own_notes.fault == "malformed":
        yield from skip_rest(bounds, own_notes, skeleton.depth)
    if own_notes.fault == "truncated":
        notes.cut()
    return skeleton.build()


def _read_token(bounds: Bounds, notes: Notes, skeleton: Skeleton, python: bool) -> Reader[bool]:
    """Whether the value goes on after it."""
    char = yield from next_token(bounds.buffer, notes)
    if char in bounds.edge_starts and (yield from bounds.at_edge(char)):
        yield from _end_at_edge(bounds, notes, skeleton)
        return False
    if char in "{[(" or (char in "}]),:" and skeleton.depth):
        return _take_punctuation(bounds.buffer, char, notes, skeleton, python)
    if python and skeleton.lacks_comma and not skeleton.wants_key:
        notes.fail("a comma or an operator is missing between two values")
    skeleton.add((yield from read_scalar(bounds, notes, is_key=skeleton.wants_key, python=python)))
    return skeleton.depth > 0


def _await_json(buffer: Buffer) -> Reader[Any]:
    """In a stream, follow only the strings and brackets of what looks like JSON, and decode it once it is whole."""
    start = buffer.at
    depth = 0
    if buffer.char not in ("{", "["):
        return NOTHING
    while depth <= MAX_DEPTH:
        if not buffer.skip_to(_NOT_SCALAR):
            if buffer.is_final:
                break
            yield _NOT_SCALAR
            continue
        char = buffer.char
        buffer.skip(1)
        if char in "{[":
            depth += 1
        elif char in "}]":
            depth -= 1
        elif char != '"' or not (yield from pass_json_string(buffer)):
            break
        if not depth:
            buffer.seek(start)
            return take_json(buffer)
    buffer.seek(start)
    return NOTHING


def _take_punctuation(buffer: Buffer, char: str, notes: Notes, skeleton: Skeleton, python: bool) -> bool:
    """Whether the value goes on after it."""
    if char in "{[(":
        if char == "(" and not python:
            notes.repair("python_literal")
        skeleton.open(char)
    elif char in ",:":
        skeleton.punctuate(char)
    elif skeleton.can_close(char):
        skeleton.close(char)
    elif char == "]":
        notes.repair("extra_closer")
    else:  # it closes the call, around a value that lacks its own closer
        return False
    buffer.skip(1)
    return skeleton.depth > 0


def _end_at_edge(bounds: Bounds, notes: Notes, skeleton: Skeleton) -> Reader[None]:
    if not (yield from bounds.is_closing()):
        notes.cut()
    elif not skeleton.depth:
        notes.fail("a value is missing at its end")


def read_arguments(context: Context, call: Sink, *, is_usually_encoded: bool = False) -> Reader[None]:
    """Read the JSON arguments that start here."""
    buffer = context.buffer
    start = buffer.at
    earlier = call.repairs
    call.repairs = ()  # only what is mended in the arguments keeps their text from standing as it is
    context.begin_arguments(call)
    value = yield from read_value(context, call)
    context.end_arguments(call)
    if isinstance(value, dict) and not call.repairs:
        call.source = buffer.slice(start, buffer.at)
    elif isinstance(value, str) and not is_usually_encoded:
        call.repair("encoded_arguments")
    elif value is None or value == []:
        call.repair("missing_arguments")
    if earlier:
        call.repairs = tuple(dict.fromkeys(earlier + call.repairs))
    set_arguments(call, value)


def set_arguments(call: Sink, value: Any) -> None:
    """Take `value` as the arguments, through any layers of encoding as a string."""
    if not isinstance(value, dict):
        value = _object_in(value, call)
    if value is NOTHING:
        call.fail("its arguments are not an object")
    elif call.arguments is None or repr(call.arguments) == repr(value):
        call.arguments = value
    else:
        call.fail("its arguments are given twice")


def _object_in(value: Any, notes: Notes) -> Any:
    layers = 0
    while isinstance(value, str) and value.strip() and not notes.fault:
        layers += 1
        value = decode(value, notes) if layers <= _MAX_ENCODINGS else NOTHING
    if layers > 1:
        notes.repair("encoded_arguments")
    if value is None or value == [] or isinstance(value, str):
        return {}
    return value if isinstance(value, dict) else NOTHING


def decode(text: str, notes: Notes, *, is_closed: bool = False) -> Any:
    """The one value that is all of `text`. `is_closed` says that nothing was cut from its end."""
    buffer = Buffer(text, is_final=True)
    value = take_json(buffer) if run(buffer.peek()) in ("{", "[") else NOTHING
    if value is NOTHING:
        value = run(read_value(TextBounds(buffer, is_closed), notes))
    rest = text[buffer.at :].strip()
    if rest:
        notes.repair("extra_closer")
    if rest.strip("}] \t\r\n"):
        notes.fail(f"{excerpt(rest)} follows the value")
    return value


class TextBounds:
    """The bounds of a value that has a text to itself, so that only the end is an edge."""

    edge_starts = ""

    def __init__(self, buffer: Buffer, is_closed: bool) -> None:
        self.buffer = buffer
        self._is_closed = is_closed

    def at_edge(self, char: str) -> Reader[bool]:
        yield from ()
        return not char

    def is_closing(self) -> Reader[bool]:
        yield from ()
        return self._is_closed
