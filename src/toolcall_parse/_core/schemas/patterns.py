"""JSON Schema's patterns are ECMAScript's. This translates them for the `regex` package.

Every token is written out anew, so nothing gains a meaning that it has only in Python. A pattern is read as under the
`u` flag, and what that flag forbids (`{id}`, `\\_`, `[\\w-.]`) as it is read without. Schemas also come from Python
and Rust, so `(?P<name>…)`, `(?i)`, `\\A`, `\\Z`, `\\z` and `\\pL` keep the meaning that they have there.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass

import regex

from ..caches import cached

Ranges = list[tuple[int, int]]

_LINE_ENDS = [(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)]
_SETS = {
    "d": [(0x30, 0x39)],
    "w": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
    "s": [
        *((0x09, 0x0D), (0x20, 0x20), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029)),
        *((0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000), (0xFEFF, 0xFEFF)),
    ],
}
_CONTROLS = {"b": 0x08, "t": 0x09, "n": 0x0A, "v": 0x0B, "f": 0x0C, "r": 0x0D}
_ANYTHING = r"[\s\S]"
_NOTHING = r"(?:(?!))"
_WORD = "[0-9A-Z_a-z]"
_ASSERTIONS = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
    r"\A": r"\A",
    r"\Z": r"\Z",
    r"\z": r"\Z",
}
_MAX_REPEAT = 2**31

_ASSERTION = regex.compile(r"\\[bBAZz]")
_OPERATOR = regex.compile(r"[|*+?]")
_REPEAT = regex.compile(r"\{([0-9]+)(,([0-9]*))?\}")
_CAPTURE = regex.compile(r"\((?!\?)|\(\?P?<(?![=!])(?P<name>[^>]+)>")
_GROUP = regex.compile(r"\(\?(?:[:=!>]|<[=!])")
_FLAGS = regex.compile(r"\(\?(?P<on>[aimsux]*)(?:-(?P<off>[imsx]*))?(?P<end>[:)])")
_COMMENT = regex.compile(r"\(\?#[^)]*\)")
_LAYOUT = regex.compile(r"\s+|#.*")
_BACKREFERENCE = regex.compile(r"\\(?P<number>[1-9][0-9]*)|\\k<(?P<name>[^>]+)>|\(\?P=(?P<name>[^)]+)\)")
_SET = regex.compile(r"\\([dDwWsS])")
_NEGATED_SET = regex.compile(r"\\([DWS])")
_PROPERTY = regex.compile(r"\\[pP](?:\{[\w=]+\}|[CLMNPSZ])")
_RANGE_DASH = regex.compile(r"-(?!\])")
_SURROGATE_PAIR = regex.compile(r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_HEXADECIMAL = regex.compile(r"\\(?|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{0*((?:10|[0-9a-fA-F]?)[0-9a-fA-F]{1,4})\})")
_OCTAL = regex.compile(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?)")
_CONTROL_LETTER = regex.compile(r"\\c([A-Za-z])")
_CONTROL_IN_CLASS = regex.compile(r"\\c([A-Za-z0-9_])")
_ESCAPED = regex.compile(r"\\([^c])")  # before a `c` that names no control, the backslash stands for itself
_ASTRAL = regex.compile("[\U00010000-\U0010ffff]")
# Half a pair, as in `\ud83d[\ude00-\ude4f]`, can match only where text is UTF-16 code units.
_HALF_A_PAIR = regex.compile(rf"(?:{_SURROGATE_PAIR.pattern}|\\\\)(*SKIP)(*FAIL)|\\u[dD][89a-fA-F][0-9a-fA-F]{{2}}")
_NEEDS_CODE_POINTS = regex.compile(r"\\[pPu]\{")


class SchemaPattern:
    """Raises `regex.error` for a pattern that is invalid."""

    def __init__(self, source: str) -> None:
        self._in_code_units = bool(_HALF_A_PAIR.search(source)) and not _NEEDS_CODE_POINTS.search(source)
        if self._in_code_units:
            source = _code_units(source)
        # A backreference can come before its group, so a first pass only finds the groups.
        first_pass = _Translator(source, self._in_code_units, all_captures=[])
        first_pass.translate()
        self.translation = _Translator(source, self._in_code_units, first_pass.captures).translate()
        self._compiled = regex.compile(self.translation, regex.VERSION0)

    def is_found_in(self, text: str, seconds: float) -> bool:
        if self._in_code_units:
            text = _code_units(text)
        return self._compiled.search(text, timeout=seconds) is not None


compile_pattern = cached(SchemaPattern)


@dataclass
class _PatternGroup:
    flags: set[str]
    number: int | None = None


class _Translator:
    def __init__(self, source: str, in_code_units: bool, all_captures: list[str | None]) -> None:
        self._source = source
        self._in_code_units = in_code_units
        self._all_captures = all_captures
        self._position = 0
        self._open_groups = [_PatternGroup(set())]
        self.captures: list[str | None] = []
        """The name of each capturing group so far."""

    def translate(self) -> str:
        parts = []
        while self._position < len(self._source):
            parts.append(self._token())
        return "".join(parts)

    def _token(self) -> str:
        flags = self._open_groups[-1].flags
        if self._take(_COMMENT):
            return ""
        if "x" in flags and self._take(_LAYOUT):
            return ""
        for read in (self._operator, self._backreference, self._group_start, self._group_end, self._class):
            translation = read()
            if translation is not None:
                return translation

        within_line = f"[^{_ranges(_LINE_ENDS)}]"
        if self._take_text("."):
            return _ANYTHING if "s" in flags else within_line
        if self._take_text("^"):
            return f"(?<!{within_line})" if "m" in flags else r"\A"
        if self._take_text("$"):
            return f"(?!{within_line})" if "m" in flags else r"\Z"
        found = self._take(_NEGATED_SET)
        if found:
            return f"[^{_ranges(_SETS[found[1].lower()])}]"
        member = self._member(_CONTROL_LETTER)
        if isinstance(member, int):
            return _literal(member)
        return f"[{member}]"

    def _operator(self) -> str | None:
        found = self._take(_OPERATOR)
        if found:
            return found[0]
        found = self._take(_ASSERTION)
        if found:
            return _ASSERTIONS[found[0]]
        found = self._take(_REPEAT)
        if not found:
            return None
        if found[3] and int(found[3]) >= _MAX_REPEAT:
            return f"{{{found[1]},}}"
        return found[0]

    def _backreference(self) -> str | None:
        found = _BACKREFERENCE.match(self._source, self._position)
        if not found:
            return None
        numbers = []
        for number, name in enumerate(self._all_captures, start=1):
            is_named = name is not None and name == found["name"]
            if is_named or str(number) == found["number"]:
                numbers.append(number)
        if found["name"] and not numbers and any(self._all_captures):
            raise regex.error(f"no group is named {found['name']!r}")
        is_plain_escape = not numbers and found[0].startswith("\\")
        if is_plain_escape:  # `\12` is then octal, and `\k` a letter
            return None

        self._position = found.end()
        # A group that has not matched, or is still open, counts as empty. In Python it would fail.
        still_open = {group.number for group in self._open_groups}
        references = [f"(?({number})\\{number})" for number in numbers if number not in still_open]
        return f"(?:{''.join(references)})"

    def _group_start(self) -> str | None:
        flags = self._open_groups[-1].flags
        found = self._take(_CAPTURE)
        if found:
            self.captures.append(found["name"])
            self._open_groups.append(_PatternGroup(flags, len(self.captures)))
            return "("
        found = self._take(_GROUP)
        if found:
            self._open_groups.append(_PatternGroup(flags))
            return found[0]
        found = self._take(_FLAGS)
        if found:
            return self._set_flags(flags.union(found["on"]).difference(found["off"] or ""), found["end"])
        if self._take_text("("):
            raise regex.error("unknown kind of group")
        return None

    def _set_flags(self, flags: set[str], end: str) -> str:
        """Only `i` is passed on. The others change how later tokens are translated."""
        if end == ":":
            self._open_groups.append(_PatternGroup(flags))
        else:
            self._open_groups[-1].flags = flags
        if "i" in flags:
            return f"(?i{end}"
        return "(?-i:" if end == ":" else "(?-i)"

    def _group_end(self) -> str | None:
        if not self._take_text(")"):
            return None
        if len(self._open_groups) == 1:
            raise regex.error("unbalanced parenthesis")
        self._open_groups.pop()
        return ")"

    def _class(self) -> str | None:
        if not self._take_text("["):
            return None
        is_negated = self._take_text("^")
        members = ""
        while not self._take_text("]"):
            members += self._class_range()
        if not members:
            return _ANYTHING if is_negated else _NOTHING
        return f"[^{members}]" if is_negated else f"[{members}]"

    def _class_range(self) -> str:
        first = self._member(_CONTROL_IN_CLASS)
        if not self._take(_RANGE_DASH):
            return _in_class(first)
        last = self._member(_CONTROL_IN_CLASS)
        if isinstance(first, int) and isinstance(last, int):
            return _ranges([(first, last)])
        return _in_class(first) + r"\-" + _in_class(last)  # `[\w-.]` has no range

    def _member(self, control: regex.Pattern[str]) -> int | str:
        """One character's code, or a set of characters as it is written inside a class."""
        found = self._take(_PROPERTY)
        if found:
            return found[0]
        found = self._take(_SET)
        if not found:
            return self._character(control)
        ranges = _SETS[found[1].lower()]
        return _ranges(ranges if found[1].islower() else _complement(ranges))

    def _character(self, control: regex.Pattern[str]) -> int:
        found = None if self._in_code_units else self._take(_SURROGATE_PAIR)
        if found:
            return ord(bytes.fromhex(found[1] + found[2]).decode("utf-16-be"))
        found = self._take(_HEXADECIMAL)
        if found:
            return int(found[1], 16)
        found = self._take(_OCTAL)
        if found:
            return int(found[1], 8)
        found = self._take(control)
        if found:
            return ord(found[1]) % 32
        found = self._take(_ESCAPED)
        if found:
            return _CONTROLS.get(found[1], ord(found[1]))
        if self._source[self._position : self._position + 2] in ("", "\\"):
            raise regex.error("it ends inside a class or an escape")
        self._position += 1
        return ord(self._source[self._position - 1])

    def _take(self, token: regex.Pattern[str]) -> regex.Match[str] | None:
        found = token.match(self._source, self._position)
        if found:
            self._position = found.end()
        return found

    def _take_text(self, text: str) -> bool:
        is_next = self._source.startswith(text, self._position)
        if is_next:
            self._position += len(text)
        return is_next


def _literal(code: int) -> str:
    character = chr(code)
    if character.isascii() and character.isalpha():
        return character
    return f"\\U{code:08x}"


def _in_class(member: int | str) -> str:
    return _literal(member) if isinstance(member, int) else member


def _ranges(ranges: Ranges) -> str:
    return "".join(f"{_literal(first)}-{_literal(last)}" for first, last in ranges)


def _complement(ranges: Ranges) -> Ranges:
    firsts = [0, *(last + 1 for _, last in ranges)]
    lasts = [*(first - 1 for first, _ in ranges), sys.maxunicode]
    return list(zip(firsts, lasts, strict=True))


def _code_units(text: str) -> str:
    return _ASTRAL.sub(_surrogates, text)


def _surrogates(character: regex.Match[str]) -> str:
    offset = ord(character[0]) - 0x10000
    return chr(0xD800 + offset // 0x400) + chr(0xDC00 + offset % 0x400)
