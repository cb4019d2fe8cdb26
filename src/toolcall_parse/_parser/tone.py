"""What the prose next to a call says of it: the last sentence before it, and the first paragraph after it."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache

from .._formats.words import CUES, Cue
from .improvised.dress import is_dress

REACH = 512
"""How much text is looked at, on each side."""

# What makes a block of a marked call: HTML's <pre> and comments, and the start of an item in a list.
_BLOCK_MARKS = re.compile(r"(?i)</?(?:pre|code)\b[^<>\n]*>|<!--|-->|^\s*[-+] ")
# A line break alone ends no sentence: "If you agree,\nI will run:" is one.
_SENTENCE_END = re.compile(r"(?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s|(?<=[。！？])|(?<=[:：])\s*\n|\n\s*\n)\s*")
_PARAGRAPH_END = re.compile(r"\n\s*\n")
# A model that does not stop goes on to invent the next prompt, whose words are not its own.
_NEXT_PROMPT = re.compile(r"(?m)^[ \t]*### (?:Instruction|Human|User):")
_EMPHASIS = re.compile(r"^\W+|[*`]")
_WORDS = re.compile(r"[^\W\d_]+,? [^\W\d_]+,? [^\W\d_]+|[^\W\x00-\x7f]{2}")
_KEPT_PROMISE = re.compile(r"(?:: |：)\W*\w|```")  # "Let me list them: a, b and c."
_HEADING_LENGTH = 24


class Tone(IntEnum):
    NO_PROSE = 0
    ANNOUNCES = 1
    PLAIN = 2
    UNSURE = 3
    """It may be a hedge, or it is in a language that we do not know."""
    HEDGES = 4


def has_prose(text: str) -> bool:
    return len(text) >= REACH or not all(is_dress(_BLOCK_MARKS.sub("", line)) for line in text.splitlines())


def tone_before(text: str) -> Tone:
    sentence = next(filter(has_prose, reversed(_SENTENCE_END.split(text))), None)
    if sentence is None:
        return Tone.PLAIN if len(text) >= REACH else Tone.NO_PROSE
    sentence = _plainly(sentence)
    if _has(sentence, Cue.HEDGES, Cue.HEDGES_BEFORE):
        return Tone.HEDGES
    if _has(sentence, Cue.ANNOUNCES):
        return Tone.UNSURE if _has(sentence, Cue.DOUBTS, Cue.DOUBTS_BEFORE, Cue.PUTS_OFF) else Tone.ANNOUNCES
    return Tone.UNSURE if _is_foreign(sentence) else Tone.PLAIN


def announces_step(text: str) -> bool:
    """Whether a reply's last sentence says that the model will now do something, as in "Let me check the logs"."""
    last = next(filter(None, reversed(_SENTENCE_END.split(text[-REACH:].rstrip()))), "")
    sentence = _plainly(last)
    if _KEPT_PROMISE.search(last) or _has(sentence, Cue.HEDGES, Cue.HEDGES_BEFORE, Cue.DOUBTS, Cue.PUTS_OFF):
        return False
    return _has(sentence, Cue.ANNOUNCES) and _has(sentence, Cue.NAMES_A_STEP)


def tone_after(text: str) -> Tone:
    if not has_prose(text):
        return Tone.NO_PROSE
    own_words = _NEXT_PROMPT.split(text, maxsplit=1)[0]
    paragraph = ""
    for part in filter(has_prose, _PARAGRAPH_END.split(own_words)):
        paragraph = f"{paragraph} {_plainly(part)}".strip()
        if len(paragraph) > _HEADING_LENGTH:  # "Note:" goes with what follows it
            break
    if _has(paragraph, Cue.HEDGES):
        return Tone.HEDGES
    return Tone.UNSURE if _has(paragraph, Cue.DOUBTS, Cue.DOUBTS_AFTER) or _is_foreign(paragraph) else Tone.PLAIN


def _plainly(text: str) -> str:
    words = _BLOCK_MARKS.sub(" ", text).lower().replace("’", "'").split()
    return _EMPHASIS.sub("", " ".join(words))


def _is_foreign(text: str) -> bool:
    return bool(_WORDS.search(text)) and not _has(text, Cue.IS_KNOWN_LANGUAGE)


def _has(text: str, *cues: Cue) -> bool:
    return any(_pattern(cue).search(text) for cue in cues)


@cache
def _pattern(cue: Cue) -> re.Pattern[str]:
    edge = r"(?:(?<![a-z'_])|(?![a-z_]))"  # not \b, which Chinese has none of
    return re.compile(f"{edge}(?:{'|'.join(CUES[cue])}){edge}")
