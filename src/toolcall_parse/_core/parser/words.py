"""The text around a call: what a sentence says of it, and what is no sentence at all."""

from __future__ import annotations

import re
import unicodedata
from enum import Enum, auto
from functools import cache, lru_cache

from ..patterns import GAP, Pattern

# What a sentence says of the call beside it, in English and Chinese: that the model acts now, or that it does not.
# Neither pattern lists the verbs that a model might use. Intent can make a call run, so it is read by the sentence's
# structure. A hedge only ever holds a call back. A sentence that has neither, as in another language, decides nothing.

REACH = 512
"""How much text is looked at, on each side of a call."""

# Each entry matches whole words, in lower-case text.
_Words = tuple[str, ...]

_INTENT: _Words = (
    # "I'll be here" is a state, and no act.
    r"(?<!and )(?<!and then )(?:let me(?! know)|let's|i'll|i will|i(?:'m| am) going to)(?! not| be (?!\w+ing))",
    r"please [\w ]{1,24} while i",
    r"(?:(?<!\w)|现在|先|请)让我|我(?:来|将|会|先|现在|这就|马上)",  # "邮件让我" is "the email tells me to"
)
_INTENT_BEFORE_MARKER: _Words = ("(?<!and )(?:(?:i|we) (?:first |now )?need to|i can|we can|we'll|we will)", "我需要")
_UNDOES_INTENT: _Words = (
    "(?<!check )(?<!see )if|unless|(?<!at )once|until|as (?:soon|long) as|^when|(?:when|whenever|after) you",
    r"not|\w+n't|cannot|never|from now on|[?？]",
    "如果|假如|若|不|没|以后",
)
_HEDGE: _Words = (
    # It refuses.
    "(?:i|we)(?: won't| will not|'ll not| refuse)",
    r"(?:not|\w+n't|cannot|never|nothing)(?: \w+){0,2} (?:run|running|execut\w+|send|sent|do this|do that)",
    "(?:[不没未别勿]|无法|拒绝).{0,2}(?:运行|执行|调用)",
    # It asks for leave.
    r"(?<!how )(?:shall|should|may|can) i|(?:want|like) me to|(?:please|you|your) (?:confirm|approv)\w*",
    r"(?:ok|okay|ahead|proceed)[\w ]*\?|请确认|是否(?:继续|执行|运行)|要我|可以吗",
    # It reports the past.
    "(?:was|were|earlier|already|said).*:$|(?:this|that) (?:is|was) what i|(?:已经|之前|刚才)(?:运行|执行|调用)",
    # It gives an example.
    "for example|for instance|an example|(?:examples?|usage|syntax|would be):$|例如|比如|示例",
    r"(?:like so|(?:like|\w+[^s]s) this(?: \w+)?):$",  # "It looks like this:", "The template produces this:"
)
_REQUEST: _Words = (r"[?？](?![\w=])|please(?! wait| [\w ]{1,24} while i\b)|let me know|请(?!稍|求)",)

# A line break ends no sentence that goes on: "If you agree,\nI will run:" is one.
_SENTENCE_END = re.compile(r"(?:(?<=[.!?])(?<!e\.g\.)\s|(?<=[。！？])|(?<![,，\r])\r?\n(?![a-z])|(?<=:)\s*\n)\s*")
_QUOTATION = re.compile(r"""(?s)```.*?```|`[^`\n]+`|“[^“”]*”|(?<!\w)"[^\s"][^"]*"|(?<!\w)'\w(?:[^'\n]|\b'\b)*'(?!\w)""")
_ITEM_OR_QUOTE = re.compile(r"\s*(?:[-+*•>] |\d+[.)] )")
_KEPT_PROMISE = re.compile(r"[:：]\s*\S")  # "Let me list them: a, b and c."


class Sense(Enum):
    NO_PROSE = auto()
    INTENT = auto()
    HEDGE = auto()
    OTHER = auto()


def sense_of_end(text: str, *, is_before_marker: bool = False) -> Sense:
    """That of its last sentence. With the words of both, as in "Let me find an example", it is neither."""
    text = _QUOTATION.sub("…", text).rstrip()
    sentence = _last_sentence(text)
    is_hedge = _has(_HEDGE, sentence)
    has_words_of_intent = _has(_INTENT, sentence) or (is_before_marker and _has(_INTENT_BEFORE_MARKER, sentence))
    if not has_words_of_intent:
        return Sense.HEDGE if is_hedge else Sense.OTHER
    is_own_voice = not (_ITEM_OR_QUOTE.match(text.rpartition("\n")[2]) or '"' in sentence)
    is_undone = is_hedge or _has(_UNDOES_INTENT, sentence)
    return Sense.INTENT if is_own_voice and not is_undone else Sense.OTHER


def takes_back(paragraph: str) -> bool:
    """Whether it hedges on the call before it. A colon at its end leads on: "The result looks like this:"."""
    return _has(_HEDGE, _plainly(paragraph).rstrip(":"))


def announces_step(text: str) -> bool:
    """Whether a reply ends in intent or in a colon, and asks the user nothing."""
    own_words = _QUOTATION.sub("…", text).rstrip("` \t\r\n")
    end = own_words[-REACH:]
    sentence = _last_sentence(end)
    is_open_promise = sense_of_end(end) is Sense.INTENT and not _KEPT_PROMISE.search(sentence)
    return (is_open_promise or sentence.endswith(":")) and not _has(_REQUEST, _plainly(own_words))


def sentence_starts(text: str) -> list[int]:
    return [0, *(end.end() for end in _SENTENCE_END.finditer(text) if end.end() < len(text))]


def _last_sentence(text: str) -> str:
    return _plainly(text[sentence_starts(text)[-1] :])


def _plainly(text: str) -> str:
    return " ".join(text.lower().replace("’", "'").replace("：", ":").replace("*", "").split())


def _has(words: _Words, text: str) -> bool:
    return _pattern_of(words).search(text) is not None


@cache
def _pattern_of(words: _Words) -> re.Pattern[str]:
    edge = r"(?:(?<![a-z'_])|(?![a-z_]))"  # not \b, which Chinese has none of
    return re.compile(f"{edge}(?:{'|'.join(words)}){edge}")


# Decoration is what may stand around an improvised call: punctuation, tags, and words that only say "a call".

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
