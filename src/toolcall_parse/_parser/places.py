"""Where a call counts. docs/reference/parsing.md has the same table in words.

A call is *made* when a format's own marker begins it in ordinary text, and then it counts. Any other call is only
*shown*: it has no marker, or it stands in a block such as a fence. Then the prose around it decides.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from .._formats.markers import Channel
from .._formats.words import CUES, Cue
from .._grammars.builder import Attempt
from .._text.patterns import Pattern
from .decoration import is_decoration

# What the prose next to a call says of it: the last sentence before it, and the first paragraph after it.

REACH = 512
"""How much text is looked at, on each side."""

# What makes a block of a marked call: HTML's <pre> and comments, and the start of an item in a list.
_BLOCK_MARKS = re.compile(r"(?i)</?(?:pre|code)\b[^<>\n]*>|<!--|-->|^\s*[-+] ")
# A line break alone ends no sentence: "If you agree,\nI will run:" is one.
_SENTENCE_END = re.compile(r"(?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s|(?<=[。！？])|(?<=[:：])\s*\n|\n\s*\n)\s*")
_NEW_CLAUSE = re.compile(r"\n(?=I'll |I will |Let)")  # as under a heading, which has no full stop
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
    INTENDS = 2
    """It may be an announcement, in words that we are not sure of."""
    PLAIN = 3
    UNSURE = 4
    """It may be a hedge, or it is in a language that we do not know."""
    HEDGES = 5


def has_prose(text: str) -> bool:
    return len(text) >= REACH or not all(is_decoration(_BLOCK_MARKS.sub("", line)) for line in text.splitlines())


def tone_before(text: str, language: str = "") -> Tone:
    sentence = next(filter(has_prose, reversed(_SENTENCE_END.split(text))), None)
    if sentence is None:
        return Tone.PLAIN if len(text) >= REACH else Tone.NO_PROSE
    sentence = _plainly(_NEW_CLAUSE.sub("; ", sentence))
    if _has(sentence, Cue.HEDGES, Cue.HEDGES_BEFORE):
        return Tone.UNSURE if _still_announces(sentence) else Tone.HEDGES
    announces = _has(sentence, Cue.ANNOUNCES)
    if not (announces or _has(sentence, Cue.INTENDS)):
        return Tone.UNSURE if _is_foreign(sentence) else Tone.PLAIN
    if _has(sentence, Cue.DOUBTS, Cue.DOUBTS_BEFORE, Cue.PUTS_OFF) or _is_about_its_code(sentence, language):
        return Tone.UNSURE
    return Tone.ANNOUNCES if announces else Tone.INTENDS


def announces_step(text: str) -> bool:
    """Whether a reply's last sentence says that the model will now do something, as in "Let me check the logs"."""
    last = next(filter(None, reversed(_SENTENCE_END.split(text[-REACH:].rstrip()))), "")
    sentence = _plainly(last)
    if not _has(sentence, Cue.NAMES_A_STEP):  # as in most answers, which then need no other list
        return False
    if _KEPT_PROMISE.search(last) or _has(sentence, Cue.DOUBTS, Cue.PUTS_OFF):
        return False
    if _has(sentence, Cue.HEDGES, Cue.HEDGES_BEFORE) and not _still_announces(sentence):
        return False
    return _has(sentence, Cue.ANNOUNCES, Cue.INTENDS)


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


def _still_announces(sentence: str) -> bool:
    """Despite a word that is often a hedge, as in "To avoid a clash, I'll rename it"."""
    return _has(sentence, Cue.ANNOUNCES) and not _has(sentence, Cue.OVERRULES)


def _is_about_its_code(text: str, language: str) -> bool:
    return language.lower().startswith("py") and _has(text, Cue.SPEAKS_OF_CODE)


def _is_foreign(text: str) -> bool:
    return bool(_WORDS.search(text)) and not _has(text, Cue.IS_KNOWN_LANGUAGE)


def _has(text: str, *cues: Cue) -> bool:
    return any(_pattern(cue).search(text) for cue in cues)


@cache
def _pattern(cue: Cue) -> re.Pattern[str]:
    edge = r"(?:(?<![a-z'_])|(?![a-z_]))"  # not \b, which Chinese has none of
    return re.compile(f"{edge}(?:{'|'.join(CUES[cue])}){edge}")


# The table


class Ruling(IntEnum):
    CALL = 0
    UNCONFIRMED = 1
    TALK = 2


_CALL, _UNCONFIRMED, _TALK = Ruling

# fmt: off
_AFTER =            (Tone.NO_PROSE, Tone.PLAIN,   Tone.UNSURE,  Tone.HEDGES)
_RULINGS = {  # by the prose before the call, and then by that after it
    Tone.NO_PROSE:  (_CALL,         _CALL,        _UNCONFIRMED, _TALK),
    Tone.ANNOUNCES: (_CALL,         _UNCONFIRMED, _UNCONFIRMED, _UNCONFIRMED),
    Tone.INTENDS:   (_UNCONFIRMED,  _UNCONFIRMED, _UNCONFIRMED, _UNCONFIRMED),
    Tone.UNSURE:    (_UNCONFIRMED,  _UNCONFIRMED, _UNCONFIRMED, _TALK),
    Tone.PLAIN:     (_UNCONFIRMED,  _TALK,        _TALK,        _TALK),
    Tone.HEDGES:    (_TALK,         _TALK,        _TALK,        _TALK),
}
# fmt: on

_QUOTES = ("'", '"', "`")
_LANGUAGE_OF_CALLS = re.compile(r"(?i)|(?:json|py|tool|function|plain).*|te?xt")


@dataclass(eq=False)
class CallRun:
    """Calls with no prose between them, whose ruling waits for what follows."""

    attempts: list[Attempt]
    before: Tone
    is_shown: bool = True
    is_draft: bool = False
    """It stands in reasoning, so it counts only if nothing follows it."""
    is_doubtful: bool = False
    """It could as well be part of a sentence, a program or a document, so it is at most unconfirmed."""
    has_slipped: bool = False
    """It is a marked call that has lost its opener. So it is no talk just because another call has one."""
    language: str = ""
    """What its fence names."""
    after: str = ""
    is_followed: bool = False
    """By more than `after` holds: by other calls, or by whatever the model was not let write."""

    def ruling(self) -> Ruling:
        if self.is_draft and (self.after or self.is_followed):
            return _TALK
        if not self.is_shown:
            return _CALL
        if self.before in (Tone.PLAIN, Tone.UNSURE) and not _LANGUAGE_OF_CALLS.fullmatch(self.language):
            return _TALK
        after = max(tone_after(self.after), Tone.PLAIN if self.is_followed else Tone.NO_PROSE)
        ruling = _RULINGS[self.before][_AFTER.index(after)]
        return max(ruling, _UNCONFIRMED) if self.is_doubtful else ruling

    @property
    def yields_to_made_call(self) -> bool:
        return self.is_shown and not self.has_slipped

    def join(self, other: CallRun) -> None:
        self.attempts += other.attempts
        self.is_shown |= other.is_shown
        self.has_slipped |= other.has_slipped
        self.is_doubtful |= other.is_doubtful
        self.after = ""

    def take_text(self, text: str) -> bool:
        """Take what follows it, and say whether that settles its ruling."""
        self.after = (self.after + text).lstrip()[:REACH]
        if self.is_draft:
            return bool(self.after)
        if len(self.after) == REACH:
            return True
        needs_paragraph = self.before in (Tone.NO_PROSE, Tone.UNSURE)
        whole_lines = self.after.rpartition("\n")[0]  # a stream cuts words: "Too" is prose, and "Tool" is not
        return not needs_paragraph and "\n" in text and has_prose(whole_lines)


class Place(NamedTuple):
    """Where a call begins."""

    text_before: str
    """Back to the last call, and less what is in the block."""
    is_draft: bool = False
    is_in_sentence: bool = False
    text_in_block: str | None = None
    """What its block holds before it. `None` outside of any."""
    block_closer: Pattern | None = None
    """Set where the block may only have been left open."""
    is_quote: bool = False
    """It is on a line of a block quote or a table."""
    fence: Fence | None = None

    @property
    def is_in_block(self) -> bool:
        return self.text_in_block is not None

    @property
    def is_ordinary(self) -> bool:
        """A marked call is made here."""
        return not (self.is_draft or self.is_in_block)

    @property
    def repair(self) -> str | None:
        """What it is to take a call from here. Indentation is only whitespace."""
        if self.is_draft:
            return "in_reasoning"
        return "in_block" if self.fence or self.is_quote or self.block_closer else None

    @property
    def is_among_text(self) -> bool:
        return bool(self.text_in_block and has_prose(self.text_in_block))

    @property
    def is_among_code(self) -> bool:
        """Without a marker, a call here is just another line of the program."""
        return self.fence is not None and self.is_among_text

    @property
    def opens_reply(self) -> bool:
        return not (self.is_draft or self.is_among_text or has_prose(self.text_before))

    def without_label(self, label: str) -> Place:
        """A format's own label, such as ReAct's `Thought:`, and the text under it are not prose."""
        start = f"\n{self.text_before}".rfind(f"\n{label}") if label else -1
        return self._replace(text_before=self.text_before[:start]) if start >= 0 else self

    def run_of(self, attempts: list[Attempt], is_marked: bool) -> CallRun:
        language = self.fence.language if self.fence else ""
        before = tone_before(self.text_before, language)
        is_among_text = self.is_among_text
        if is_among_text and self.fence and str(self.text_in_block).endswith(_QUOTES):
            before = Tone.HEDGES  # it is a string in a program
        elif is_among_text and before is Tone.NO_PROSE:
            before = Tone.PLAIN
        is_shown = self.is_in_block or not is_marked
        return CallRun(attempts, before, is_shown, self.is_draft, is_among_text, language=language)


@dataclass
class Fence:
    mark: str
    language: str
    text_before: str
    follows_prose: bool
    has_calls: bool = False
    has_text: bool = False
    """Text came before its calls, so its marks stay in the content."""


class Surroundings:
    """What is open at the scanner's position, within one channel."""

    fence: Fence | None = None
    draft_closer: Pattern | None = None
    """The closer of the tag, such as `<thinking>`, that is open."""
    calls_are_over = False
    """Until this reasoning or draft ends."""

    def __init__(self, channel: Channel, is_reasoning: bool) -> None:
        self.channel = channel
        self.is_reasoning = is_reasoning

    @property
    def is_draft(self) -> bool:
        return self.is_reasoning or bool(self.draft_closer)

    @property
    def is_aside(self) -> bool:
        """Whether what is written here is only shown or imagined."""
        return bool(self.fence or self.draft_closer or self.channel.is_reasoning)

    def end_draft(self) -> None:
        self.draft_closer = None
        self.fence = None
        self.calls_are_over = False
