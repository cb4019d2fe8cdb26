"""Dress is what may stand around an improvised call: punctuation, tags, and words that only say "a call"."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from ..._text.patterns import Pattern

TOKEN = Pattern(r"(?u:\w{1,64})|`{3,8}|<[/|｜!]?|.")
MAX_TOKENS = 96

_CALL_WORDS = frozenset(("tool", "tools", "function", "functions", "call", "calls", "invoke", "action", "api"))
_OTHER_WORDS = frozenset(
    (
        *("assistant", "commentary", "analysis", "to", "calling", "tooluse", "toolcall", "toolcalls", "functioncall"),
        *("using", "running", "executing", "invoking", "command", "method"),
        *("json", "python", "xml", "yaml", "code", "type", "name", "recipient", "with", "id", "functools"),
        *("arguments", "args", "parameter", "parameters", "params", "input"),
    )
)
_KNOWN_PARTS = _CALL_WORDS | _OTHER_WORDS | {"default", "use", "uses", "mcp"}
_SHOWING_TAGS = frozenset(("example", "examples", "code", "pre", "samp", "blockquote", "del", "s", "q", "output"))
_PUNCTUATION = frozenset("""[]{}()"'`,;:=.>/|*@\\\ufeff""")
_SYMBOLS_AND_BRACKETS = ("So", "Sm", "Ps", "Pe", "Pi", "Pf")
_WORD = re.compile(r"\w+")
_LAST_WORD = re.compile(r"""[`'"*(]{0,3} ,?(\w+)""")
_WORD_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


class Dress:
    """Takes tokens for as long as they are dress, and keeps count of what they open."""

    brackets = 0
    """Opened less closed. So are `tags`."""
    tags = 0
    is_in_fence = False
    has_backtick = False
    has_tag = False
    has_call_word = False
    has_odd_tag = False
    """A tag that says nothing of calls, and so could as well hold data."""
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
        self._tag = token
        self._is_tag_odd = token in ("<", "</")
        self._last_word = ""
        self.has_tag = True
        self.tags += (token == "<") - (token == "</")
        return token != "<!"

    def _add_word(self, word: str) -> bool:
        folded = word.lower()
        is_first = not self._last_word
        self.has_call_word |= says_call(word)
        is_known = folded in _OTHER_WORDS or says_call(word) or (self._last_word, folded) == ("tool", "use")
        self._last_word = folded
        if not self.is_in_tag:
            return is_known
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
        return not _CALL_WORDS.isdisjoint(parts)
    return not _CALL_WORDS.isdisjoint(parts) and _KNOWN_PARTS.issuperset(parts)


def is_dress(text: str) -> bool:
    dress = Dress()
    return all(dress.add(token[0]) for token in TOKEN.exact.finditer(text))


def ends_in_sentence(text: str) -> bool:
    """Whether an ordinary word ends it, apart from a space and quotes."""
    last = _LAST_WORD.match(text[::-1])
    return bool(last and _is_plain(last[1][::-1]) and "<" not in text.rpartition("\n")[2])


def _is_plain(word: str) -> bool:
    return not (word.lower() in _OTHER_WORDS or word.lower() == "use" or says_call(word))


def _last_plain_word(text: str) -> int:
    """Where to start from: nothing before a word that is no dress matters."""
    backwards = text[::-1]
    for word in _WORD.finditer(backwards):
        if _is_plain(word[0][::-1]) and "<" not in backwards[word.end() :].partition("\n")[0]:
            return len(text) - word.end()
    return 0


def split_off(text: str) -> tuple[int, Dress]:
    """Where the dress that ends `text` begins, and that dress. The rest of a line of prose is no part of it."""
    start = 0
    dress = Dress()
    is_line_dress = True
    for token in TOKEN.exact.finditer(text, _last_plain_word(text)):
        if token[0] == "\n" and not is_line_dress:
            dress = Dress()
            is_line_dress = True
        elif not dress.add(token[0]):
            start = token.end()
            dress = Dress()
            is_line_dress = False
    return start, dress
