"""Quoted strings, in JSON's spelling, Python's and Gemma's.

A string is never closed for the model and never altered. Its end is found first, and then its escapes are decoded.
"""

from __future__ import annotations

import json
import re
import unicodedata
from functools import partial

from ..buffer import Buffer, Reader
from ..patterns import GAP, Pattern, literally
from .builder import NO_FLOW, Notes, Spelling, TextFlow, verbatim

# What the backslashes in a quoted string mean. With only valid escapes, that is plain. One invalid escape raises the
# question of whether the writer escapes at all, and the string is then read by its own evidence.

_JSON_CODES = r'["\\/bfnrt]|u[0-9a-fA-F]{4}'
_CHARACTER_NAME = r"[A-Za-z0-9 -]{1,100}"
_PYTHON_CODES = (
    r"""["'\\abfnrtv\n]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}"""
    rf"|N\{{{_CHARACTER_NAME}\}}"
)
# The group is missing where the escape is invalid.
_JSON_ESCAPE = re.compile(rf"\\({_JSON_CODES})?")
_PYTHON_ESCAPE = re.compile(rf"\\({_PYTHON_CODES})?")
_LETTERS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\n": ""}

# "for c in s:\n" and "Plan A:\nUse" end a line; "D:\notes" is a drive.
_DRIVE = r"(?<![\w\\])[A-Za-z]:(?=\\(?![\"']|n|r\\n))|(?:^[a-z]|(?<![\w\\])[A-Z]):(?=\\n[a-z])"
_UNC = r"(?<![^\s\"'=])\\\\(?=[\w.-]+\\[\w$])"
_WINDOWS_PATH = re.compile(rf"""(?:{_DRIVE}|(?P<unc>{_UNC}))(?:[^"'<>|*?\\]|\\(?!["']))*""")
# In "A:\u597d" a character's code follows the colon, and no folder.
_PLAIN_DRIVE_PATH = re.compile(r"[A-Za-z]:(?!\\(?:u|U00[0-9a-fA-F]{2})[0-9a-fA-F]{4})(?:\\\w[\w .()-]*)+")

# Half of a surrogate pair waits for the other.
_UNFINISHED = re.compile(
    r"(?:\\u[dD][89abAB]..)?(?:\\(?:u.{0,3}|x.?|U.{0,7}|[0-7]{1,2}|N\{?|N\{" + _CHARACTER_NAME + ")?)?"
)
_DECODER = json.JSONDecoder()


def unescape(text: str, notes: Notes, *, python: bool) -> str:
    """The value of a string's inside, in JSON's spelling or Python's."""
    if not python:
        try:
            decoded: str = _DECODER.decode(f'"{text}"')
            return decoded
        except ValueError:
            if re.search(r"[\x00-\x1f]", text):
                notes.repair("raw_control_character")
    if "\\" not in text:
        return text
    escape = _PYTHON_ESCAPE if python else _JSON_ESCAPE
    if all(map(_is_valid, escape.finditer(text))) and not (python and is_plain_path(text)):
        return _decode(text, escape)
    notes.repair("invalid_escape")
    value = _read_by_evidence(text, escape, python=python)
    if value is None:
        notes.fail("a string mixes valid and invalid escapes, so its backslashes can be read in two ways")
    return value or ""


def is_plain_path(text: str) -> bool:
    r"""Whether a Python string's inside is a path such as `C:\temp\new`, though each escape in it is valid."""
    return bool(_PLAIN_DRIVE_PATH.fullmatch(text) and _WINDOWS_PATH.fullmatch(text))


def _is_valid(escape: re.Match[str]) -> bool:
    code = escape[1]
    return code is not None and (code[0] != "N" or _named(code) is not None)


def _named(code: str) -> str | None:
    """The character that a code such as `N{BULLET}` names, if there is one."""
    try:
        named = unicodedata.lookup(code[2:-1])
    except KeyError:
        return None
    return named if len(named) == 1 else None  # Python's strings do not take named sequences


def _read_by_evidence(text: str, escape: re.Pattern[str], *, python: bool) -> str | None:
    paths = _WINDOWS_PATH.finditer(text)
    in_paths = [code for path in paths for code in escape.findall(path[0].removeprefix(path["unc"] or ""))]
    elsewhere = escape.findall(_WINDOWS_PATH.sub(" ", text))
    writer_escapes = any(code in ('"', "'", "\\") for code in (*in_paths, *elsewhere))
    if writer_escapes:
        # In "C:\\Users\me\new" the evidence points both ways, and \n may be a line break or not.
        is_doubtful = any(code not in ("", '"', "'", "\\") for code in in_paths)
        return None if is_doubtful else _decode(text, escape)
    if in_paths:
        # So it does in "os.chdir('C:\data')\nprint(1)".
        return None if any(elsewhere) else text
    if python or not any(elsewhere):
        return _decode(text, escape)
    return None


def _decode(text: str, escape: re.Pattern[str]) -> str:
    """Decode the valid escapes, and keep the other backslashes."""
    decoded = escape.sub(_character, text)
    return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _character(match: re.Match[str]) -> str:
    code = match[1]
    if code is None:
        return "\\"
    if code[0] in "xuU":
        return chr(int(code[1:], 16))
    if code[0] == "N":
        return _named(code) or match[0]
    if code.isdigit():
        return chr(int(code, 8))
    return _LETTERS.get(code, code)


def decode_start(text: str, *, python: bool) -> tuple[str, str]:
    """What the start of a string means, and the escape at its end that may be unfinished."""
    escapes = list((_PYTHON_ESCAPE if python else _JSON_ESCAPE).finditer(text))
    unfinished = (match.start() for match in escapes[-2:] if _UNFINISHED.fullmatch(text, match.start()))
    size = next(unfinished, len(text))
    return _decode(text[:size], _PYTHON_ESCAPE if python else _JSON_ESCAPE), text[size:]


# Where a string ends

STRING_START = Pattern(r'''([rRuU]?)("""|\'\'\'|"|'|\\")''')
_PLAIN_START = re.compile(r'()(")(?=[^"])')
_ESCAPED_QUOTE = '\\"'

# An unescaped quote belongs to the value only where it cannot be the string's end: it stands like
# an opening quote, and neither JSON's punctuation nor an operator follows. Such quotes come in
# pairs, except for an inch mark or an apostrophe.
_INNER_QUOTE = Pattern(
    r"""(?P<lone>(?<=\d") [a-z]|(?<=\w')\w)"""
    r"""|(?:(?<![\w.!?].)|(?<=\W[rfb].)|(?<=\\[nt].))(?:(?<=[(=].) )?"""
    r"""(?![\s,:+)\]}]|//|/\*|<[/|｜]|```|\.\w{1,32}\().""",
)
_NEXT_MEMBER = Pattern(rf"""{GAP},{GAP}(?:["'][\w-]{{1,64}}["']{GAP}:|\w{{1,64}}=["'])""")
# In f(a="</b>"[g(b="x"), the quote that would close the pair opens the first value of another call.
_CALL_HEAD = re.compile(r"\w\(\w+=(?:[^()]*[=\[{])?\Z")
_KEY_END = Pattern(rf"{GAP}:")
_TWO_READINGS = "its unescaped quotes can be read in two ways"

_DELIMITERS = {text: literally(text) for text in ('<|"|>', "<escape>")}
DELIMITER = literally(*_DELIMITERS)

_VERBATIM = Spelling(verbatim)
_JSON = Spelling(partial(decode_start, python=False))
_PYTHON = Spelling(partial(decode_start, python=True))


class _Quote:
    """One kind of closing quote."""

    def __init__(self, mark: str, inside: str, gate: str) -> None:
        self.mark = mark
        self.inside = re.compile(f"(?:{inside}){{0,1024}}", re.DOTALL)  # in bounded strides, to bound the memory
        self.closing = re.compile(re.escape(mark))
        self.gate = re.compile(gate)


def _plain_quote(mark: str) -> _Quote:
    char = mark[0]
    short_runs = f"|{char}{{1,2}}(?=[^{char}])" if len(mark) == 3 else ""
    return _Quote(mark, rf"[^\\{char}]+|\\.{short_runs}", rf"{char}(?<![^\\]\\{char})")


_QUOTES = {mark: _plain_quote(mark) for mark in ('"', "'", '"""', "'''")}
# The whole text was escaped once more, so a backslash of the value is four.
_QUOTES[_ESCAPED_QUOTE] = _Quote(_ESCAPED_QUOTE, r'[^\\]+|\\\\\\.|\\\\[^\\]|\\[^\\"]', '"')


def read_string(buffer: Buffer, notes: Notes, *, python: bool = False, is_value: bool = True) -> Reader[str]:
    """Read the string that starts here. Only a value may have unescaped quotes in it."""
    opening = buffer.take_now(_PLAIN_START) or (yield from buffer.take(STRING_START))
    assert opening
    quote = _QUOTES[opening[2]]
    is_raw = opening[1] in ("r", "R")
    if not python or quote.mark == _ESCAPED_QUOTE:
        _note_spelling(opening[0], notes)
    python = python or quote.mark[0] == "'"

    start = buffer.at
    flow = NO_FLOW
    if is_value and quote.mark != _ESCAPED_QUOTE:
        flow = notes.preview.text(buffer, _spelling(is_raw, python))
    is_closed = yield from _reach(buffer, quote, flow)
    if is_closed and is_value and len(quote.mark) == 1 and buffer.char not in (",", "}"):
        is_closed = yield from _pass_inner_quotes(buffer, notes, quote, start)
    elif not is_closed:
        notes.cut()
    if not is_closed:
        return ""

    end = buffer.at - len(quote.mark)
    flow.end(end)
    text = buffer.slice(start, end)
    if is_raw:
        return text
    if quote.mark == _ESCAPED_QUOTE:
        text = re.sub(r'\\(["\\])', r"\1", text)
    return unescape(text, notes, python=python)


def read_delimited(buffer: Buffer, notes: Notes) -> Reader[str | None]:
    """Read the raw string that starts here between two of Gemma's delimiters, if one does."""
    opening = yield from buffer.take(DELIMITER)
    if not opening:
        return None
    start = buffer.at
    flow = notes.preview.text(buffer, _VERBATIM)
    closing = yield from buffer.find(_DELIMITERS[opening[0]], on_wait=flow.advance)
    text = buffer.slice(start, buffer.at)
    if closing:
        buffer.skip(len(closing[0]))
    return text


def pass_json_string(buffer: Buffer) -> Reader[bool]:
    """Move from just after an opening quote to just after the next that is not escaped, if there is one."""
    return _reach(buffer, _QUOTES['"'], NO_FLOW)


def _note_spelling(opening: str, notes: Notes) -> None:
    if opening.endswith(_ESCAPED_QUOTE):
        notes.repair("escaped_json")
    elif opening == "'":
        notes.repair("single_quotes")
    elif opening != '"':
        notes.repair("python_literal")


def _spelling(is_raw: bool, python: bool) -> Spelling:
    if is_raw:
        return _VERBATIM
    return _PYTHON if python else _JSON


def _reach(buffer: Buffer, quote: _Quote, flow: TextFlow) -> Reader[bool]:
    """Move past the next closing quote, if there is one."""
    while True:
        stride = buffer.take_now(quote.inside)
        if buffer.take_now(quote.closing):
            return True
        if stride and stride.end() > stride.start() and buffer.at < buffer.end:
            continue
        if buffer.is_final:
            buffer.skip_to_end()
            return False
        flow.advance()
        yield quote.gate if buffer.at == buffer.end else None


def _pass_inner_quotes(buffer: Buffer, notes: Notes, quote: _Quote, start: int) -> Reader[bool]:
    """From just after a quote, move past the one that ends the string. False if none does, or two could."""
    has_inner = False
    while True:
        inner = yield from buffer.match(_INNER_QUOTE)
        if not inner:
            break
        notes.repair("unescaped_quotes")
        has_inner = True
        is_reached = yield from _reach(buffer, quote, NO_FLOW)
        if is_reached and inner["lone"] is None:
            if (yield from _could_end_at_pair(buffer, start)):
                notes.fail(_TWO_READINGS)
                return False
            is_reached = yield from _reach(buffer, quote, NO_FLOW)
        if not is_reached:
            notes.cut()
            return False
    if has_inner and (yield from buffer.match(_KEY_END)):  # ["a"f{"key": holds the start of another call
        notes.fail(_TWO_READINGS)
        return False
    return True


def _could_end_at_pair(buffer: Buffer, start: int) -> Reader[bool]:
    """Whether the quote that was just passed could as well belong to the call's own syntax."""
    end = buffer.at - 1
    if _CALL_HEAD.search(buffer.slice(max(start, end - 160), end)):
        return True
    holds_json = buffer.slice(start, start + 1) in "{["
    return not holds_json and bool((yield from buffer.match(_NEXT_MEMBER)))
