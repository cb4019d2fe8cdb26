"""Where a call counts. docs/reference/parsing.md has the same table in words.

A call is *made* when a format's own marker begins it in ordinary text, and then it counts. Any other call is only
*shown*: it has no marker, or it stands in a block such as a fence. Then the prose around it decides.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ..formats import Form
from ..formats.markers import Channel
from ..grammars.builder import Attempt
from ..patterns import Pattern
from .words import REACH, Sense, has_prose, sense_of_end, sentence_starts, takes_back

# The prose next to a call: the last sentence before it, and the first paragraph after it.

_PARAGRAPH_END = re.compile(r"\n\s*\n")
# A model that does not stop goes on to invent the next prompt, whose words are not its own.
_NEXT_PROMPT = re.compile(r"(?m)^[ \t]*### (?:Instruction|Human|User):")
_HEADING_LENGTH = 24


def sense_before(text: str, *, is_marked: bool = False) -> Sense:
    end = len(text)
    for start in reversed(sentence_starts(text)):
        if has_prose(text[start:end]):
            return sense_of_end(text[:end], is_before_marker=is_marked)
        end = start
    return Sense.OTHER if len(text) >= REACH else Sense.NO_PROSE


def sense_after(text: str) -> Sense:
    if not has_prose(text):
        return Sense.NO_PROSE
    own_words = _NEXT_PROMPT.split(text, maxsplit=1)[0]
    paragraph = ""
    for part in filter(has_prose, _PARAGRAPH_END.split(own_words)):
        paragraph = f"{paragraph} {part}".strip()
        if len(paragraph) > _HEADING_LENGTH:  # "Note:" goes with what follows it
            break
    return Sense.HEDGE if takes_back(paragraph) else Sense.OTHER


# The table


class Ruling(Enum):
    CALL = auto()
    UNCONFIRMED = auto()
    TALK = auto()


_QUOTES = ("'", '"', "`")
_LANGUAGE_OF_CALLS = re.compile(r"(?i)|(?:json|py|tool|function|plain).*|xml|te?xt")


class Sign(Enum):
    """What shows that a run is calls."""

    SHAPE = auto()
    """Only an offered name and its arguments."""
    LABEL = auto()
    """A label or a fence of the format's own, such as `Action:`. Or a marker, in a block."""
    SLIPPED = auto()
    """What is left of a marker, as in `{…}</tool_call>`. So it is no talk just because another call has a whole one."""
    MARKER = auto()
    """A marker outside any block. It is in a run only because it is a draft or in doubt."""


_PRECEDENCE = (Sign.SLIPPED, Sign.SHAPE, Sign.LABEL, Sign.MARKER)
"""Which one calls with several signs have together. A slip must not get lost, and otherwise the weakest counts."""


@dataclass(eq=False)
class CallRun:
    """Calls with no prose between them, whose ruling waits for what follows."""

    attempts: list[Attempt]
    before: Sense
    sign: Sign = Sign.SHAPE
    is_in_block: bool = False
    is_draft: bool = False
    """It stands in reasoning, so it counts only if nothing follows it."""
    is_doubtful: bool = False
    """It could as well be part of a sentence, a program or a document, so it is at most unconfirmed."""
    language: str = ""
    """What its fence names."""
    after: str = ""
    is_followed: bool = False
    """By more than `after` holds: by other calls, or by whatever the model was not let write."""

    def ruling(self) -> Ruling:
        if self.is_draft and (self.after or self.is_followed):
            return Ruling.TALK
        if self.sign is Sign.MARKER:
            return Ruling.CALL
        after = sense_after(self.after)
        if after is Sense.NO_PROSE and self.is_followed:
            after = Sense.OTHER
        ruling = self._by_the_table(after)
        return Ruling.UNCONFIRMED if ruling is Ruling.CALL and self.is_doubtful else ruling

    def _by_the_table(self, after: Sense) -> Ruling:
        is_first = self.before is Sense.NO_PROSE
        is_last = after is Sense.NO_PROSE
        if is_first and is_last:
            return Ruling.CALL
        if Sense.HEDGE in (self.before, after) or not _LANGUAGE_OF_CALLS.fullmatch(self.language):
            return Ruling.TALK
        if is_first and not self.is_in_block:
            return Ruling.CALL
        if is_last and self.before is Sense.INTENT and (self.sign is Sign.LABEL or not self.is_in_block):
            return Ruling.CALL
        if self.before is Sense.OTHER and self.sign is Sign.SHAPE and not is_last:
            return Ruling.TALK
        return Ruling.UNCONFIRMED

    @property
    def yields_to_made_call(self) -> bool:
        return self.sign in (Sign.SHAPE, Sign.LABEL)

    def join(self, other: CallRun) -> None:
        self.attempts += other.attempts
        signs = (self.sign, other.sign)
        self.sign = next(sign for sign in _PRECEDENCE if sign in signs)
        self.is_in_block |= other.is_in_block
        self.is_doubtful |= other.is_doubtful
        self.after = ""

    def take_text(self, text: str) -> bool:
        """Take what follows it, and say whether that settles its ruling."""
        self.after = (self.after + text).lstrip()[:REACH]
        if self.is_draft:
            return bool(self.after)
        if len(self.after) == REACH:
            return True
        if "\n" not in text or self._by_the_table(Sense.OTHER) is not Ruling.TALK:  # a hedge may yet come
            return False
        whole_lines = self.after.rpartition("\n")[0]  # a stream cuts words: "Too" is prose, and "Tool" is not
        return has_prose(whole_lines)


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

    def run_of(self, attempts: list[Attempt], form: Form) -> CallRun:
        is_marked = form in (Form.MARKED, Form.LABELLED)
        before = sense_before(self.text_before, is_marked=is_marked)
        is_among_text = self.is_among_text
        if is_among_text and self.fence and str(self.text_in_block).endswith(_QUOTES):
            before = Sense.HEDGE  # it is a string in a program
        elif is_among_text and before is Sense.NO_PROSE:
            before = Sense.OTHER
        sign = Sign.LABEL if is_marked else Sign.SHAPE
        return CallRun(
            attempts,
            before,
            Sign.MARKER if form is Form.MARKED and not self.is_in_block else sign,
            is_in_block=self.is_in_block or form is Form.FENCED,
            is_draft=self.is_draft,
            is_doubtful=is_among_text,
            language=self.fence.language if self.fence else "",
        )


@dataclass
class Fence:
    mark: str
    language: str
    text_before: str
    zone: Zone
    has_calls: bool = False
    has_text: bool = False
    """Text came before its calls, so its marks stay in the content."""


class Zone(Enum):
    """What can begin a call at the scanner's position, besides a marker."""

    PROSE = auto()
    """A line's start, or an offered name anywhere."""
    BLOCK = auto()
    """A line's start. This is a fence that follows prose."""
    PROGRAM = auto()
    """Nothing. This is such a fence, below a line of code."""
    MESSAGE = auto()
    """A line's start, or the header of the next message."""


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
    def zone(self) -> Zone:
        if self.channel.ends_at_header:
            return Zone.MESSAGE
        return self.fence.zone if self.fence else Zone.PROSE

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
