"""Where a call counts: how it is marked, by where it stands. docs/parsing.md has the same table in words."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from .._formats.channels import Channel
from .._formats.record import Marking, Record
from .._text.patterns import Pattern


class Ruling(IntEnum):
    ACCEPT = 0
    HOLD = 1
    """It counts only if nothing follows it in the reply."""
    TEXT = 2


class Kind(IntEnum):
    ADDRESSED = 0
    """A message with a recipient."""
    MARKED = 1
    UNMARKED = 2
    BARE_CODE = 3
    """Unmarked, and no different from a line of a program."""
    IMPROVISED = 4


class Place(IntEnum):
    OPENS_REPLY = 0
    AFTER_PROSE = 1
    FENCE_OPENS_REPLY = 2
    """A block quote is like a fence."""
    FENCE_AFTER_PROSE = 3
    AMONG_CODE = 4
    """In a fence, after other text."""
    DRAFT = 5
    """In reasoning, or in a tag such as <thinking>."""
    TO_USER = 6


_ACCEPT, _HOLD, _TEXT = Ruling

# Where several rows apply, the strictest rules. After an invented result or turn, all is text.
# fmt: off
RULINGS = {
    #                         ADDRESSED  MARKED   UNMARKED  BARE_CODE  IMPROVISED
    Place.OPENS_REPLY:       (_ACCEPT,   _ACCEPT, _ACCEPT,  _HOLD,     _ACCEPT),
    Place.AFTER_PROSE:       (_ACCEPT,   _ACCEPT, _HOLD,    _TEXT,     _HOLD),
    Place.FENCE_OPENS_REPLY: (_ACCEPT,   _ACCEPT, _ACCEPT,  _TEXT,     _ACCEPT),
    Place.FENCE_AFTER_PROSE: (_HOLD,     _HOLD,   _HOLD,    _TEXT,     _HOLD),
    Place.AMONG_CODE:        (_HOLD,     _HOLD,   _TEXT,    _TEXT,     _TEXT),
    Place.DRAFT:             (_HOLD,     _HOLD,   _HOLD,    _HOLD,     _HOLD),
    Place.TO_USER:           (_ACCEPT,   _TEXT,   _TEXT,    _TEXT,     _TEXT),
}
# fmt: on

_KINDS = {
    Marking.RESERVED: Kind.MARKED,
    Marking.ADDRESS: Kind.ADDRESSED,
    Marking.WEAK: Kind.MARKED,
    Marking.NONE: Kind.UNMARKED,
}


def kind_of(record: Record, marking: Marking) -> Kind:
    return Kind.BARE_CODE if record.alone and not marking else _KINDS[marking]


@dataclass
class Fence:
    mark: str
    follows_prose: bool
    has_text: bool = False
    has_calls: bool = False
    is_dropped: bool = False
    """Its opener has left the content, with the calls that follow it."""
    calls_are_over: bool = False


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

    def ruling(self, kind: Kind, after_prose: bool, in_quote: bool) -> Ruling:
        if not (self.fence or in_quote):
            place = Place.AFTER_PROSE if after_prose else Place.OPENS_REPLY
        elif self.fence and self.fence.has_text:
            place = Place.AMONG_CODE
        else:
            place = Place.FENCE_AFTER_PROSE if after_prose else Place.FENCE_OPENS_REPLY
        ruling = RULINGS[place][kind]
        if self.is_reasoning or self.draft_closer:
            ruling = max(ruling, RULINGS[Place.DRAFT][kind])
        if not self.channel.holds_calls:
            ruling = max(ruling, RULINGS[Place.TO_USER][kind])
        return ruling

    @property
    def is_aside(self) -> bool:
        """Whether what is written here is only shown or imagined."""
        return bool(self.fence or self.draft_closer or self.channel.is_reasoning)

    @property
    def allows_no_calls(self) -> bool:
        return self.calls_are_over or bool(self.fence and self.fence.calls_are_over)

    def end_calls(self) -> None:
        """No call counts until the innermost fence, draft or reasoning ends."""
        if self.fence:
            self.fence.calls_are_over = True
        else:
            self.calls_are_over = True

    def end_draft(self) -> None:
        self.draft_closer = None
        self.fence = None
        self.calls_are_over = False
