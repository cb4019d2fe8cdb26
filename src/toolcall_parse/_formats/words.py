"""What a sentence says of the call beside it, in English and Chinese: that the model acts now, or that it does not.

Neither pattern lists the verbs that a model might use. Intent can make a call run, so it is read by the sentence's
structure. A hedge only ever holds a call back. A sentence that has neither, as in another language, decides nothing.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cache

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
