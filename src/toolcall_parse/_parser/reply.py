"""Sorts what the scanner finds into content, reasoning and calls.

Some calls count only if they end the reply: those in reasoning, and those that could be an example.
They are held, with the whitespace and fences around them, until visible text turns them back into
text or the end confirms them.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from .._events import ReasoningDelta, TextDelta
from .._grammars.base import Attempt
from .lanes import Lane
from .ledger import Ledger


class Hold(Enum):
    TEXT = auto()
    """Stays text, but does not count as prose."""
    FENCE = auto()
    """Leaves with the calls that it encloses."""
    TOKEN = auto()
    """Leaves unless visible text follows."""
    CALLS = auto()


class _Held(NamedTuple):
    kind: Hold
    lane: Lane
    text: str
    attempts: list[Attempt] | None = None
    prose: str = ""
    is_draft: bool = False


class Reply:
    has_markup = False
    in_draft = False

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.lane = self.content = Lane(TextDelta, ledger.events)
        self.reasoning = Lane(ReasoningDelta, ledger.events)
        self.held: list[_Held] = []

    def text(self, text: str) -> None:
        if not self.held:
            self.lane.write(text)
        elif text.isspace():
            self.hold(Hold.TEXT, text)
        else:
            self.release()
            self.lane.write(text)

    def markup(self) -> None:
        self.has_markup = self.content.follows_markup = self.reasoning.follows_markup = True

    def hold(self, kind: Hold, text: str, attempts: list[Attempt] | None = None, prose: str = "") -> None:
        if kind is Hold.CALLS and self.held and not self._is_from_here(self.held[0]):
            self._release_other_lane()
        self.held.append(_Held(kind, self.lane, text, attempts, prose, self.in_draft))

    def accept(self, attempts: list[Attempt], prose: str = "") -> None:
        """Take calls that nothing can turn back into text. Those that were held before them were drafts."""
        if self.held:
            if any(held.attempts for held in self.held):
                self.release()
            self.confirm()
        self.markup()
        if prose:
            self.lane.write(prose)
        for attempt in attempts:
            self.ledger.add(attempt)

    def release(self) -> None:
        """All that was held is text."""
        held, self.held = self.held, []
        for item in held:
            item.lane.write(item.text)

    def confirm(self) -> None:
        """The held calls count."""
        held, self.held = self.held, []
        self.markup()
        for item in held:
            if item.kind is Hold.TEXT or item.prose:
                item.lane.write(item.prose or item.text)
            for attempt in item.attempts or ():
                self.ledger.add(attempt)

    def close(self, *, is_last: bool) -> tuple[str | None, str | None]:
        """The content and the reasoning. Unless this text `is_last`, more follows it, or was to at the token limit."""
        if self.held:
            self._settle_held(is_last)
        return self.content.close(trim=self.has_markup), self.reasoning.close(trim=self.has_markup)

    def _settle_held(self, is_last: bool) -> None:
        last = next((held for held in reversed(self.held) if held.attempts), None)
        # Nothing but more of itself could have followed a call that was cut off.
        is_cut = last and last.attempts and last.attempts[-1].fault == "truncated" and last.lane is self.content
        if last and (is_last or is_cut):
            return self.confirm()
        if any(held.kind is Hold.TOKEN for held in self.held):
            self.markup()
        self.held = [held for held in self.held if held.kind is not Hold.TOKEN]
        return self.release()

    def _is_from_here(self, held: _Held) -> bool:
        return held.lane is self.lane and held.is_draft == self.in_draft

    def _release_other_lane(self) -> None:
        own = [held for held in self.held if self._is_from_here(held)]
        self.held = [held for held in self.held if not self._is_from_here(held)]
        self.release()
        self.held = own
