"""What the backslashes in a quoted string mean.

With only valid escapes, that is plain. One invalid escape raises the question of whether the writer
escapes at all, and the string is then read by its own evidence.
"""

from __future__ import annotations

import json
import re
import unicodedata

from .notes import Notes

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
_PLAIN_DRIVE_PATH = re.compile(r"[A-Za-z]:(?:\\\w[\w .()-]*)+")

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
    is_plain_path = python and _PLAIN_DRIVE_PATH.fullmatch(text) and _WINDOWS_PATH.fullmatch(text)
    if all(map(_is_valid, escape.finditer(text))) and not is_plain_path:
        return _decode(text, escape)
    notes.repair("invalid_escape")
    value = _read_by_evidence(text, escape, python=python)
    if value is None:
        notes.fail("a string mixes valid and invalid escapes, so its backslashes can be read in two ways")
    return value or ""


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
