"""Sorts what the scanner finds into content, reasoning and calls.

Some calls count only if they end the reply: drafts, and those that could be an example. They are
held, with the whitespace and fences around them, until visible text turns them back into text or
the end confirms them.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from .._events import Event, ReasoningDelta, TextDelta
from .._grammars.sink import Attempt
from .calls import CallList
from .sections import Section


class Held(Enum):
    TEXT = auto()
    """Stays text, but does not count as prose."""
    DRESS = auto()
    """Leaves with the calls that it encloses, as a fence does."""
    TOKEN = auto()
    """Leaves unless visible text follows."""
    CALLS = auto()


class _Item(NamedTuple):
    kind: Held
    section: Section
    is_draft: bool
    text: str
    attempts: Sequence[Attempt]
    prose: str
    """Text for the user that was written among the calls."""


class Output:
    in_draft = False
    _has_markup = False

    def __init__(self, calls: CallList, events: list[Event] | None) -> None:
        self._calls = calls
        self.content = Section(TextDelta, events)
        self.reasoning = Section(ReasoningDelta, events)
        self.section = self.content
        """The one that is being written."""
        self._held: list[_Item] = []

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def enter(self, is_reasoning: bool) -> None:
        self.section = self.reasoning if is_reasoning else self.content
        self.in_draft = False

    def write(self, text: str) -> None:
        if not self._held:
            self.section.write(text)
        elif text.isspace():
            self.hold(Held.TEXT, text)
        else:
            self._release()
            self.section.write(text)

    def note_markup(self) -> None:
        self._has_markup = self.content.follows_markup = self.reasoning.follows_markup = True

    def hold(self, kind: Held, text: str, attempts: Sequence[Attempt] = (), prose: str = "") -> None:
        if attempts and self._held and not self._is_from_here(self._held[0]):
            # Calls follow the reasoning or the draft, so those in it did not end the reply.
            own = [item for item in self._held if self._is_from_here(item)]
            self._held = [item for item in self._held if not self._is_from_here(item)]
            self._release()
            self._held = own
        self._held.append(_Item(kind, self.section, self.in_draft, text, attempts, prose))

    def keep_dress(self) -> None:
        """The dress that has been held since the last call stays text."""
        for index in reversed(range(len(self._held))):
            if self._held[index].kind in (Held.CALLS, Held.TOKEN):
                break
            self._held[index] = self._held[index]._replace(kind=Held.TEXT)

    def accept(self, attempts: Sequence[Attempt], prose: str) -> None:
        """Take calls that nothing can turn back into text. Those that were held before them were drafts."""
        if self._held:
            if any(item.attempts for item in self._held):
                self._release()
            self.confirm()
        self.note_markup()
        if prose:
            self.section.write(prose)
        for attempt in attempts:
            self._calls.add(attempt)

    def confirm(self) -> None:
        """The held calls count."""
        self.note_markup()
        for item in self._take_held():
            if item.kind is Held.TEXT or item.prose:
                item.section.write(item.prose or item.text)
            for attempt in item.attempts:
                self._calls.add(attempt)

    def close(self, is_last: bool) -> tuple[str | None, str | None]:
        """The content and the reasoning. Unless this text `is_last`, more follows it, or was to."""
        if self._held:
            self._settle_held(is_last)
        return self.content.close(self._has_markup), self.reasoning.close(self._has_markup)

    def _settle_held(self, is_last: bool) -> None:
        last = next((item for item in reversed(self._held) if item.attempts), None)
        # Nothing but more of itself could have followed a call that was cut off.
        is_cut = last and last.attempts[-1].fault == "truncated" and last.section is self.content
        if last and (is_last or is_cut):
            self.confirm()
            return
        if any(item.kind is Held.TOKEN for item in self._held):
            self.note_markup()
        self._held = [item for item in self._held if item.kind is not Held.TOKEN]
        self._release()

    def _release(self) -> None:
        """All that was held is text."""
        for item in self._take_held():
            item.section.write(item.text)

    def _take_held(self) -> list[_Item]:
        held = self._held
        self._held = []
        return held

    def _is_from_here(self, item: _Item) -> bool:
        return item.section is self.section and item.is_draft == self.in_draft
