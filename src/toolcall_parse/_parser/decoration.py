"""Decoration is what may stand around an improvised call: punctuation, tags, and words that only say "a call"."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from .._formats.words import REACH
from .._text.patterns import GAP, Pattern

_LONGEST_WORD = 64
TOKEN = Pattern(rf"(?u:\w{{1,{_LONGEST_WORD}}})|`{{3,8}}|-{{3,64}}|<[/|｜!]?|.")
MAX_TOKENS = 96
LOOKBACK = 256
"""How much of the text before a name is looked at."""
ARGUMENTS_FIRST = Pattern(rf"""\{{{GAP}["'](?:arguments|parameters)["']{GAP}:""")
"""The one improvised call that does not start from its name."""

CALL_WORDS = frozenset(("tool", "tools", "function", "functions", "call", "calls", "invoke", "action", "api"))
LABEL_WORDS = frozenset(
    (
        *("assistant", "commentary", "analysis", "to", "calling", "tooluse", "toolcall", "toolcalls", "functioncall"),
        *("using", "running", "executing", "invoking", "command", "method"),
        *("json", "python", "xml", "yaml", "code", "type", "name", "recipient", "with", "id", "functools"),
        *("arguments", "args", "parameter", "parameters", "params", "input"),
    )
)
CALLING_VERBS = ("calling", "running", "executing", "invoking")
LOOSE_WORDS = frozenset(("now", "run", "runs", "execute", "executes", "called", "uses", "await", "begin", "end"))
"""Prose and programs use these too, so an attempt among them is at most unconfirmed. So is one after `calling the`."""

_ANNOUNCEMENTS = tuple(f"{verb} {link}" for verb in CALLING_VERBS for link in ("the ", "`"))
_LOOSE_SIGNS = frozenset("%$")
_KNOWN_PARTS = CALL_WORDS | LABEL_WORDS | {"default", "use", "uses", "mcp"}
_SHOWING_TAGS = frozenset(("example", "examples", "code", "pre", "samp", "blockquote", "del", "s", "q", "output"))
_PUNCTUATION = frozenset("""[]{}()"'`,;:=.>/|*@\\\ufeff\ufe0f\u200d""")  # the last two are parts of emoji
_SYMBOLS_AND_BRACKETS = ("So", "Sm", "Ps", "Pe", "Pi", "Pf")
# What makes a block of a marked call: HTML's <pre> and comments, and the start of an item in a list.
_BLOCK_MARKS = re.compile(r"(?i)</?(?:pre|code)\b[^<>\n]*>|<!--|-->|^\s*[-+] ")
_WORD = re.compile(r"\w+")
_LAST_WORD = re.compile(r"""[`'"*(]{0,3} ,?(\w+)""")
_FULL_STOP = re.compile(r"\.[ \[]").match
_WORD_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


class Decoration:
    """Takes tokens for as long as they are decoration, and keeps count of what they open."""

    brackets = 0
    """Opened less closed. So are `tags`."""
    tags = 0
    is_in_fence = False
    has_backtick = False
    has_tag = False
    has_call_word = False
    has_odd_tag = False
    """A tag that says nothing of calls, and so could as well hold data."""
    is_loose = False
    """It holds one of the loose words or signs."""
    may_be_loose = True
    """If not, a loose word or sign ends the decoration."""
    _tag = ""
    """How the tag that is being read began."""
    _is_tag_odd = False
    _last_word = ""

    def __init__(self) -> None:
        self.odd_words: set[str] = set()
        """Those that only a tag excuses."""

    @property
    def is_in_tag(self) -> bool:
        return bool(self._tag)

    def add(self, token: str) -> bool:
        if token == " ":
            return True
        if token[0] == "<":
            return self._open_tag(token)
        if token[0].isalnum() or token[0] == "_":
            return self._add_word(token)
        if token in (">", "\n"):
            self.has_odd_tag |= self.is_in_tag and self._is_tag_odd
            self._tag = ""
        elif token.startswith("```"):
            self.is_in_fence = not self.is_in_fence
            return True
        elif token.startswith("---"):
            return True
        elif token in _LOOSE_SIGNS and not self.is_in_tag:
            return self._add_loose()
        self.brackets += (token in "[{(") - (token in "]})")
        self.has_backtick |= token == "`"
        is_symbol = not token.isascii() and unicodedata.category(token) in _SYMBOLS_AND_BRACKETS
        return token.isspace() or token in _PUNCTUATION or is_symbol or self.is_in_tag

    @property
    def is_in_closing_tag(self) -> bool:
        return self._tag == "</"

    def add_name(self) -> bool:
        """False where it is only an attribute of an odd tag, as in `<div class="shell">`."""
        is_attribute = self._tag == "<" and self._is_tag_odd and bool(self._last_word)
        self._is_tag_odd = False
        return not is_attribute

    def _open_tag(self, token: str) -> bool:
        if self.is_in_tag and self._last_word in map(str.lower, self.odd_words):
            return False  # a broken parameter, such as <parameter=timeout1</parameter>
        self._tag = token
        self._is_tag_odd = token in ("<", "</")
        self._last_word = ""
        self.has_tag = True
        self.tags += (token == "<") - (token == "</")
        return token != "<!"

    def _add_loose(self) -> bool:
        self.is_loose |= self.may_be_loose
        return self.may_be_loose

    def _add_word(self, word: str) -> bool:
        folded = word.lower()
        is_first = not self._last_word
        self.has_call_word |= says_call(word)
        is_known = folded in LABEL_WORDS or says_call(word) or (self._last_word, folded) == ("tool", "use")
        is_loose = folded in LOOSE_WORDS or (folded == "the" and self._last_word in CALLING_VERBS)
        self._last_word = folded
        if not self.is_in_tag:
            return is_known or (is_loose and self._add_loose())
        if is_known:
            self._is_tag_odd = False
        else:
            self.odd_words.add(word)
        return not (is_first and folded in _SHOWING_TAGS)


@lru_cache(maxsize=4096)
def says_call(word: str) -> bool:
    """Whether it is a word such as `call`, `toolName` or `END_TOOL_BLOCK`. A program's `run_tool` is not."""
    parts = [part.lower() for part in _WORD_PARTS.findall(word)]
    if word.isupper():
        return not CALL_WORDS.isdisjoint(parts)
    return not CALL_WORDS.isdisjoint(parts) and _KNOWN_PARTS.issuperset(parts)


def has_prose(text: str) -> bool:
    return len(text) >= REACH or not all(_is_decoration(_BLOCK_MARKS.sub("", line)) for line in text.splitlines())


def begins_with_prose(line: str) -> bool:
    """A quick look, which is true only where `has_prose` is."""
    word = _WORD.match(line)
    return _is_plain(word[0][:_LONGEST_WORD]) if word else line.startswith("#")


def _is_decoration(text: str) -> bool:
    """Not a loose word such as "Run:", and not a tag that belongs to a larger document."""
    decoration = Decoration()
    decoration.may_be_loose = False
    return all(decoration.add(token[0]) for token in TOKEN.exact.finditer(text)) and not decoration.has_odd_tag


def ends_in_sentence(text: str) -> bool:
    """Whether an ordinary word ends it, apart from a space and quotes, or any word and the start of inline code."""
    last = _LAST_WORD.match(text[::-1])
    if not last or text.lower().endswith(_ANNOUNCEMENTS):
        return False
    if text.endswith(" `"):
        return True
    return _is_plain(last[1][::-1]) and "<" not in text.rpartition("\n")[2]


def _is_plain(word: str) -> bool:
    folded = word.lower()
    return not (folded in LABEL_WORDS or folded in LOOSE_WORDS or folded == "use" or says_call(word))


def _last_plain_word(text: str) -> int:
    """Where to start from: nothing before a word that is no decoration matters."""
    backwards = text[::-1]
    for found in _WORD.finditer(backwards):
        word = found[0][::-1]
        if word == "the" or not _is_plain(word):  # "the" is decoration in "Calling the"
            continue
        may_be_in_tag = "<" in backwards[found.end() :].partition("\n")[0]
        if not may_be_in_tag:
            return len(text) - found.end()
    return 0


def _ends_sentence(token: re.Match[str], decoration: Decoration) -> bool:
    """Whether it is a word before a full stop, as in "I will make the call. ". `functions.` is not."""
    return token[0].isalpha() and not decoration.has_tag and bool(_FULL_STOP(token.string, token.end()))


def split_off(text: str) -> tuple[int, Decoration]:
    """The decoration that ends `text`, after where it begins. The rest of a line of prose is no part of it."""
    start = 0
    decoration = Decoration()
    is_line_decoration = True
    for token in TOKEN.exact.finditer(text, _last_plain_word(text)):
        closes_prose = decoration.tags < 0 and decoration.has_odd_tag  # as </details> does
        if token[0] == "\n" and (decoration.is_loose or closes_prose or not is_line_decoration):
            if decoration.is_loose or closes_prose:  # on a line of their own, as in "Calling the tool:", they are prose
                start = token.start()
            decoration = Decoration()
            is_line_decoration = True
        elif not decoration.add(token[0]) or (not is_line_decoration and _ends_sentence(token, decoration)):
            start = token.end()
            decoration = Decoration()
            decoration.may_be_loose = False  # "I will do it now:" is all one sentence
            is_line_decoration = False
        elif token[0] == ".":
            decoration.may_be_loose = True
    return start, decoration
