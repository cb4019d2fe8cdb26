"""One JSON or Python value.

A regular one is decoded in a single step. Anything else is read token by token into a skeleton, which is mended
without its strings and numbers, so that no repair can change one.
"""

from __future__ import annotations

import json
import math
import re
from functools import lru_cache
from itertools import accumulate
from typing import Any

from ..buffer import Buffer, Reader, run
from ..exact_json import number as exact_number
from ..patterns import Pattern, literally
from . import Bounds, Context
from .builder import MAX_DEPTH, NO_PREVIEW, CallBuilder, Notes, excerpt
from .strings import STRING_START, pass_json_string, read_delimited, read_string

# Numbers and constants, and values so regular that one step reads them.

NOTHING: Any = object()
"""No value, since `None` is one."""
MAX_DIGITS = 4300
"""What Python itself converts."""

_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_DIGITS = r"[0-9](?:_?[0-9])*"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
_PYTHON_INTEGER = re.compile(
    r"[+-]?(?:[1-9](?:_?[0-9])*|0(?:_?0)*|0[xX](?:_?[0-9a-fA-F])+|0[oO](?:_?[0-7])+|0[bB](?:_?[01])+)"
)
_PYTHON_FLOAT = re.compile(rf"[+-]?(?:(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS})(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT})")
_TOO_LARGE = 10**MAX_DIGITS
# A short scalar with no escapes. What follows it shows that it has ended.
_PLAIN_SCALAR = re.compile(
    r"""(?:"(?P<double>[^"\\\x00-\x1f]{0,256})"|'(?P<single>[^'\\\x00-\x1f]{0,256})'"""
    r"|(?P<integer>-?(?:0|[1-9][0-9]{0,17}))|(?P<word>[\w.+-]{1,32}))(?=[,)}]|\n|\](?!<))",
    re.ASCII,
)
_SHORT_VALUE = 2048


def literal(word: str, *, python: bool = False) -> Any:
    """The constant or finite number that `word` spells, or `NOTHING`."""
    if word in _CONSTANTS:
        return _CONSTANTS[word] if python or word.islower() else NOTHING
    if _is_too_long(word):
        return NOTHING
    try:
        number = _NUMBER.fullmatch(word)
        if number:
            return _finite(word) if number.lastindex else int(word)
        return _python_number(word) if python else NOTHING
    except ValueError:
        return NOTHING


def _python_number(word: str) -> Any:
    if _PYTHON_FLOAT.fullmatch(word):
        return _finite(_as_json(word))
    if not _PYTHON_INTEGER.fullmatch(word):
        return NOTHING
    number = int(word, 0)
    # Hexadecimal can spell a number that has too many digits to be written as JSON.
    return number if abs(number) < _TOO_LARGE else NOTHING


def _as_json(python_float: str) -> str:
    """`+.5` as `0.5`, `1_000.` as `1000.0`."""
    mantissa, letter, exponent = python_float.replace("_", "").lower().partition("e")
    whole, _, fraction = mantissa.lstrip("+-").partition(".")
    sign = "-" if mantissa.startswith("-") else ""
    return f"{sign}{whole.lstrip('0') or 0}.{fraction or 0}{letter}{exponent}"


def take_regular_value(buffer: Buffer, notes: Notes, python: bool) -> Any:
    """Move past the value that starts here if nothing in it needs a closer look, or else return `NOTHING`."""
    if buffer.char not in ("{", "["):
        return _take_scalar(buffer, notes, python)
    if not buffer.is_final:
        return NOTHING
    value = NOTHING if python or buffer.match_now(_SINGLE_QUOTED) else take_json(buffer)
    return _take_unescaped(buffer, notes, python) if value is NOTHING else value


def take_json(buffer: Buffer) -> Any:
    """Move past the object or array that starts here if it is valid JSON, or else return `NOTHING`."""
    start = buffer.at
    value = buffer.take_json(_DECODER)
    if value is None or (buffer.at - start > 2 * MAX_DEPTH and is_too_deep(value)):
        buffer.seek(start)
        return NOTHING
    return value


def decode_object(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """The valid JSON object that starts there, if one does, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start
    is_usable = type(value) is dict and not (end - start > 2 * MAX_DEPTH and is_too_deep(value))
    return (value if is_usable else None), end


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = [node.values() if isinstance(node, dict) else node for node in level]
        level = [item for items in members for item in items if isinstance(item, (dict, list))]
        if not level:
            return False
    return True


def python_value_at(text: str, start: int) -> tuple[Any, int]:
    """The regular value that starts there in a whole text, or `NOTHING`, and where it ends."""
    scalar = _PLAIN_SCALAR.match(text, start)
    if scalar:
        return _value_of(scalar, python=True), scalar.end()
    buffer = Buffer(text, is_final=True)
    buffer.seek(start)
    return take_regular_value(buffer, Notes(), python=True), buffer.at


def _take_scalar(buffer: Buffer, notes: Notes, python: bool) -> Any:
    scalar = buffer.match_now(_PLAIN_SCALAR)
    value = _value_of(scalar, python) if scalar else NOTHING
    if not scalar or value is NOTHING:
        return NOTHING
    if scalar.lastgroup == "single" and not python:
        notes.repair("single_quotes")
    buffer.skip(len(scalar[0]))
    return value


def _value_of(scalar: re.Match[str], python: bool) -> Any:
    kind = scalar.lastgroup
    if kind == "integer":
        return int(scalar[0])
    return literal(scalar[0], python=python) if kind == "word" else scalar[0][1:-1]


def _take_unescaped(buffer: Buffer, notes: Notes, python: bool) -> Any:
    """With no backslash and one kind of quote, Python's lists and dicts are JSON's but for that quote."""
    text = buffer.slice(buffer.at, buffer.at + _SHORT_VALUE)
    try:
        value, size = _DECODER.raw_decode(text.replace("'", '"'))
    except (ValueError, RecursionError):
        return NOTHING
    text = text[:size]
    if "\\" in text or ('"' in text and "'" in text) or (size > 2 * MAX_DEPTH and is_too_deep(value)):
        return NOTHING
    if "'" in text and not python:
        notes.repair("single_quotes")
    buffer.skip(size)
    return value


def _is_too_long(number: str) -> bool:
    return len(number) > MAX_DIGITS + number.startswith("-")


def _finite(text: str) -> float:
    number = exact_number(text)
    if _is_too_long(text) or not math.isfinite(number):
        raise ValueError(text)
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("duplicate key")
    return members


_SINGLE_QUOTED = re.compile(".'")
_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)


# The tokens of JSON and Python, with the comments between them.

_COMMENT_STARTS = ("/", "#", "\\")
_COMMENT = Pattern(r"//|#|/\*|\\[nrt]")
_COMMENT_END = literally("*/")
_LINE_END = literally("\r", "\n")
_AFTER_STRING = re.compile(r"""(["'])([\s,:}\])]*)\Z""")
_SIGNIFICANT = r"""[{(]{1,4096}|\[{2,4096}|[\[\])}]|(?<!\\)"|(?<![\w\\])'|\\\""""


def next_token(buffer: Buffer, notes: Notes) -> Reader[str]:
    """The next character that is not whitespace or a comment."""
    while True:
        char = yield from buffer.peek()
        opener = char in _COMMENT_STARTS and (yield from buffer.take(_COMMENT))
        if not opener:
            return char
        if char == "\\":  # a line break that was escaped with all the rest
            notes.repair("escaped_json")
        else:
            notes.repair("comment")
            yield from _pass_comment(buffer, notes, opener[0])


def read_scalar(bounds: Bounds, notes: Notes, *, is_key: bool = False, python: bool = False) -> Reader[Any]:
    buffer = bounds.buffer
    if buffer.char == '"' or (yield from buffer.match(STRING_START)):
        return (yield from read_string(buffer, notes, python=python, is_value=not is_key))
    match = yield from buffer.take(_word(bounds.edge_starts))
    word = match[0] if match else ""
    if is_key and word:
        notes.repair("bare_key")
        return word
    value = literal(word, python=True)
    if len(word) > MAX_DIGITS and value is NOTHING:
        notes.fail(f"a number is longer than the limit of {MAX_DIGITS} digits")
    elif value is NOTHING:
        notes.fail(f"{excerpt(word or buffer.char)} is not a value")
    elif not python and literal(word) is NOTHING:
        notes.repair("python_literal")
    return value


def skip_rest(bounds: Bounds, notes: Notes, depth: int = 1) -> Reader[None]:
    """Pass over what is left of `depth` open brackets, in a call that has failed."""
    buffer = bounds.buffer
    significant = _significant(bounds.edge_starts)
    while depth > 0:
        match = yield from buffer.find(significant)
        token = match[0] if match else ""
        if (yield from bounds.at_edge(token[:1])):
            if not (yield from bounds.is_closing()):
                notes.cut()
            return
        if token[-1] in "\"'":
            yield from read_string(buffer, Notes(), is_value=False)
            continue
        buffer.skip(len(token))
        if token[0] in "{[(":
            depth += len(token)
        elif token in "}])":
            depth -= 1


def _pass_comment(buffer: Buffer, notes: Notes, opener: str) -> Reader[None]:
    """A comment is one only where it cannot be more of a string, as it can in "echo "// hi" > a.js"."""
    start = buffer.at - len(opener)
    string_end = _AFTER_STRING.search(buffer.before(start, 64))
    closer = yield from buffer.find(_COMMENT_END if opener == "/*" else _LINE_END)
    if closer:
        buffer.skip(len(closer[0]))
    if not string_end:
        return
    quote, gap = string_end.groups()
    later_end = re.search(rf"(?<!\\){quote}\s*(?:[,}}\])]|\Z)", buffer.slice(start, buffer.at))
    if later_end or not gap:
        notes.fail("what looks like a comment could be more of the string before it")
        buffer.reread(start + (later_end.start() + 1 if later_end else len(opener)))


@lru_cache(maxsize=64)
def _word(edge_starts: str) -> Pattern:
    """A bare key, a number or a constant. It is a little longer than any number, so that too long a one shows."""
    return Pattern(rf"""[^\s,:{{}}\[\]()"'<`/#\\{re.escape(edge_starts)}]{{1,{MAX_DIGITS + 100}}}""")


@lru_cache(maxsize=64)
def _significant(edge_starts: str) -> Pattern:
    edges = "".join(f"|{re.escape(char)}" for char in edge_starts)
    return Pattern(_SIGNIFICANT + edges, "{}[]()\"'\\" + edge_starts)


# The limit on a call's size, and a quick look at whether a long value will pass it. Reading token by token costs
# microseconds for each, so a damaged value of many megabytes would take a minute to reach the limit. This only counts
# brackets, a block at a time.

MAX_CALL_SIZE = 16 * 1024 * 1024
TOO_LONG = f"it is longer than the limit of {MAX_CALL_SIZE >> 20} MiB"
LONG_VALUE = 10_000
"""After this many pieces of one call, a reader looks ahead."""

_SHORT_STRING = r""""[^"\\]{0,256}"|'[^'\\]{0,256}'|<\|"\|>[^<]{0,256}<\|"\|>|<escape>[^<]{0,256}<escape>"""
_ESCAPED_STRING = r'"(?:[^"\\]|\\.){0,256}"'
_STRINGS = re.compile(f"{_SHORT_STRING}|{_ESCAPED_STRING}", re.DOTALL)
_BLOCK = re.compile(rf"""(?:[^"'<`]{{1,256}}|{_STRINGS.pattern}){{0,1024}}""", re.DOTALL)
_TOKEN = re.compile(rf"{_STRINGS.pattern}|[{{}}\[\]()]", re.DOTALL)
_NOT_BRACKETS = re.compile(r"[^{}\[\]()]+")
_STEPS = {"{": 1, "[": 1, "(": 1, "}": -1, "]": -1, ")": -1}
_MARKER = Pattern(r"<[/|｜\w]|```")


def passes_limit(buffer: Buffer, notes: Notes, start: int, depth: int) -> Reader[bool]:
    """Whether `depth` open brackets stay open past the limit, counted from `start`. If so, fail and pass them."""
    here = buffer.at
    yield from _skip_brackets(buffer, depth)
    return _refuse_or_go_back(buffer, notes, start, here)


def ends_past_limit(buffer: Buffer, notes: Notes, start: int, end: Pattern) -> Reader[bool]:
    """The same for a call that has no brackets, only a marker at its `end`."""
    here = buffer.at
    yield from buffer.find(end)
    return _refuse_or_go_back(buffer, notes, start, here)


def _refuse_or_go_back(buffer: Buffer, notes: Notes, start: int, here: int) -> bool:
    if buffer.at - start > MAX_CALL_SIZE:
        notes.fail(TOO_LONG)
        return True
    buffer.seek(here)
    return False


def _skip_brackets(buffer: Buffer, depth: int) -> Reader[None]:
    """Move past the last of `depth` closers, or to a marker."""
    while (yield from buffer.peek()):
        block = buffer.match_now(_BLOCK)
        assert block
        if block[0]:
            brackets = _NOT_BRACKETS.sub("", _STRINGS.sub("", block[0]))
            depths = list(accumulate(map(_STEPS.__getitem__, brackets), initial=depth))
            if 0 in depths:
                ends = [token.end() for token in _TOKEN.finditer(block[0]) if token[0] in _STEPS]
                buffer.skip(ends[depths.index(0) - 1])
                return
            depth = depths[-1]
            buffer.skip(len(block[0]))
        elif buffer.char in "\"'":
            yield from read_string(buffer, Notes(), is_value=False)
        elif (yield from read_delimited(buffer, Notes())) is None:
            if (yield from buffer.match(_MARKER)):
                return
            buffer.skip(1)


# A value's brackets, commas and colons, with its strings and numbers lifted out. json-repair changes strings, so it
# sees only this skeleton, in which each is a numbered slot. Its answer is accepted only if it differs from what was
# written by commas and added closers.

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
                if not isinstance(key, str):
                    raise TypeError("the mending has put a value in a key's place")
                tokens.append(":")
                self._notes.put(members, key, self._restore(item, tokens))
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


# Reading a value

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


def read_arguments(context: Context, call: CallBuilder, *, is_usually_encoded: bool = False) -> Reader[None]:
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


def set_arguments(call: CallBuilder, value: Any) -> None:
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
