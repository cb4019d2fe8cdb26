"""Sorts what the scanner finds into content, reasoning and calls.

A call that counts leaves the text, and any other stays in it. For a shown call, only what follows tells which. So
its text is held, and all text after it, until it is sure to stay or the reply ends.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

from ..grammars.builder import Attempt, Untyped
from ..results import Event, Flow, ReasoningDelta, RejectedCall, TextDelta, Verdict, blank_event, identity_of
from ..schemas import ToolIndex
from .judge import Judge, reject_copies
from .places import CallRun, Ruling, Sign
from .previews import Previews
from .search import Hints
from .words import Sense, has_prose

# The attempts that count, in order, and their verdicts. A verdict is given once nothing can take it back. The server's
# own calls come first, a call that the model began again counts once, and so does a direct copy.


class CallList:
    has_servers = False
    """The server has parsed a call of its own."""

    def __init__(self, tools: ToolIndex | None, repair: bool, previews: Previews | None) -> None:
        self.waiting: list[Attempt] = []
        """Attempts in the text that later input could still take back, or come before."""
        self.verdicts: list[Verdict] = []
        self._attempts: list[Attempt] = []
        """The one for each verdict."""
        self._tools = tools
        self._previews = previews
        self._judge = Judge(tools, repair)
        self._repair = repair
        self._from_server: list[Verdict] = []
        self._reported = 0
        self._seen: set[str | None] = set()
        self._may_have_copies = False
        self._late_repairs: list[tuple[int, str]] = []

    def add(self, attempt: Attempt) -> None:
        if self.waiting and was_abandoned(self.waiting[-1], attempt, self._tools):
            self.drop([self.waiting.pop()])
            attempt = attempt.with_repair("restarted")
        if self._previews:
            attempt = self._previews.complete(attempt)
        self.waiting.append(attempt)

    def drop(self, attempts: Sequence[Attempt]) -> None:
        """They get no verdict."""
        if self._previews:
            for attempt in attempts:
                self._previews.drop(attempt.number)

    def forget(self) -> None:
        """All that are waiting were drafts."""
        self.drop(self.waiting)
        self.waiting = []
        self._late_repairs = []

    def repair_last_before(self, position: int, name: str) -> None:
        """For what shows only after a call, when a stream may have given its verdict."""
        self._late_repairs.append((position, name))

    def settle(self) -> None:
        """Judge those that are waiting, unless the next call may yet show that the last was abandoned.

        From the first call that equals an earlier one, verdicts wait for the end, which shows whether it is a copy.
        """
        if not self._repair:  # a late repair would take a verdict back
            return
        ready = self.waiting
        self.waiting = [ready.pop()] if ready[-1].is_open else []
        for attempt in ready:
            identity = identity_of(self._decide(attempt))
            self._may_have_copies |= identity is not None and identity in self._seen
            self._seen.add(identity)
            if not self._may_have_copies:
                self._report()

    def add_from_server(self, attempts: Sequence[Attempt]) -> None:
        """They come before all that are waiting."""
        self._from_server = [self._decide(attempt) for attempt in attempts]

    def is_left_behind(self, attempt: Attempt) -> bool:
        """Whether the server has parsed this call, and left its text as well."""
        return (
            bool(self._from_server)
            and identity_of(Judge(self._tools, self._repair).decide(attempt)) in self._servers_identities
        )

    @cached_property
    def _servers_identities(self) -> set[str]:
        return set(filter(None, map(identity_of, self._from_server)))

    def close(self) -> None:
        for attempt in self.waiting:
            if self.is_left_behind(attempt):
                self.drop([attempt])
            else:
                self._decide(attempt)
        if self._late_repairs:
            self._add_late_repairs()
        if len(self.verdicts) > 1:
            reject_copies(self._attempts, self.verdicts)
        self._report()

    def _add_late_repairs(self) -> None:
        in_text = {attempt.span[1]: number for number, attempt in enumerate(self._attempts) if attempt.format}
        ends = sorted(in_text)
        for position, name in self._late_repairs:
            if count := bisect_right(ends, position):
                self._add_repair(in_text[ends[count - 1]], name)

    def _add_repair(self, number: int, name: str) -> None:
        verdict = self.verdicts[number]
        if isinstance(verdict, RejectedCall) or name in verdict.repairs:
            return
        if self._repair:
            verdict.repairs += (name,)
        else:
            self.verdicts[number] = self._judge.decide(self._attempts[number].with_repair(name))

    def _decide(self, attempt: Attempt) -> Verdict:
        self._attempts.append(attempt)
        self.verdicts.append(self._judge.decide(attempt))
        return self.verdicts[-1]

    def _report(self) -> None:
        if self._previews:
            for attempt, verdict in zip(self._attempts[self._reported :], self.verdicts[self._reported :], strict=True):
                self._previews.report(attempt, verdict)
            self._reported = len(self.verdicts)


# A call without its own end, followed by a new call to the same tool that repeats its arguments, was abandoned.


def was_abandoned(attempt: Attempt, following: Attempt, tools: ToolIndex | None) -> bool:
    if attempt.is_unconfirmed != following.is_unconfirmed:
        return False
    if not attempt.is_open or attempt.fault or _is_to_another_tool(following, attempt, tools):
        return False
    # One that cannot be read cannot be compared either, and may have been the new start.
    return bool(following.fault) or _repeats(following.arguments, attempt.arguments, True)


def _is_to_another_tool(following: Attempt, attempt: Attempt, tools: ToolIndex | None) -> bool:
    """A name that is missing, or that no tool has, may be the same name with a slip in it."""
    if following.name is None:
        return False
    if tools is None:
        return following.name != attempt.name
    return tools.names.resolve(following.name) not in (None, tools.names.resolve(attempt.name or ""))


def _repeats(whole: Any, part: Any, is_last: bool) -> bool:
    """Whether `whole` has all of `part`, whose last value may have stopped anywhere."""
    if isinstance(part, dict) and isinstance(whole, dict):
        last = next(reversed(part), None)
        return all(key in whole and _repeats(whole[key], part[key], is_last and key == last) for key in part)
    if isinstance(part, list) and isinstance(whole, list):
        is_long_enough = len(whole) >= len(part) if is_last else len(whole) == len(part)
        pairs = enumerate(zip(whole, part, strict=False), 1)
        return is_long_enough and all(_repeats(a, b, is_last and count == len(part)) for count, (a, b) in pairs)
    if is_last:
        return _spelling(whole).startswith(_spelling(part).rstrip("]}"))
    return _spelling(whole) == _spelling(part)


def _spelling(value: Any) -> str:
    """Alike in every grammar, since the new start may be in another."""
    text = value.text if isinstance(value, Untyped) else value
    written = text if isinstance(text, str) else json.dumps(value, ensure_ascii=False)
    return "".join(written.split())


# The two places where text ends up: the content and the reasoning.

_FEW_SPACES = 1024


class Section:
    """Joins pieces verbatim. Whitespace waits for visible text, since markup may yet trim it."""

    is_started = False
    follows_markup = False

    def __init__(self, delta: type[TextDelta | ReasoningDelta], events: list[Event] | None) -> None:
        self._delta = delta
        self._events = events
        self._parts: list[str] = []
        self._spaces = ""
        self._earlier_spaces: list[str] = []

    def write(self, text: str, is_muted: bool) -> None:
        """Text that `is_muted` gives no event."""
        visible = text.rstrip()
        if not visible:
            self.write_blank(text)
            return
        if self._earlier_spaces:
            self._join_spaces()
        shown = visible.lstrip() if self.follows_markup and not self.is_started else self._spaces + visible
        self._spaces = text[len(visible) :]
        self.is_started = True
        self._show(shown, is_muted)

    def write_blank(self, text: str) -> None:
        """Take whitespace, or other text that is trimmed like it."""
        if len(self._spaces) > _FEW_SPACES:  # adding to a long string again and again is quadratic
            self._earlier_spaces.append(self._spaces)
            self._spaces = ""
        self._spaces += text

    def open_flow(self, hints: Hints) -> Flow | None:
        """A way in for chunks that have no hint, if they need nothing but to be shown."""
        if not self.is_started or self._earlier_spaces:
            return None
        find_marker = hints.markers.search
        find_word = hints.words.search
        parts = self._parts
        kind = self._delta

        def flow(chunk: str) -> list[Event] | None:
            """Most chunks of a reply pass only through here, so it makes no call that it can spare."""
            text = self._spaces + chunk  # the search must also see the line break before a chunk
            hint = find_marker(text)
            if word := find_word(text):  # a name's first letters are enough to wait for, with no look-up
                hint = word if hint is None and word.end() == len(text) else hints.search(text, 0)
            if hint is None:
                visible = text.rstrip()
            elif hint.end() < len(text):
                return None
            else:  # what may be the start of a marker waits with the whitespace, for the next chunk to tell
                visible = text[: hint.start()].rstrip()
            if not visible:
                return self._flow_blank(text)
            self._spaces = "" if visible is text else text[len(visible) :]
            parts.append(visible)
            event = blank_event(kind)
            event.text = visible
            return [event]

        return flow

    def close_flow(self) -> int:
        """Give back the start of a marker that is waiting, and return its length."""
        size = len(self._spaces.lstrip())
        if size:
            self._spaces = self._spaces[:-size]
        return size

    def close(self, trim: bool) -> str | None:
        if self._spaces and not trim:
            self._join_spaces()
            self._show(self._spaces, is_muted=False)
        return "".join(self._parts) or None

    def _flow_blank(self, spaces: str) -> list[Event] | None:
        if len(spaces) > _FEW_SPACES:
            return None
        self._spaces = spaces
        return []

    def _join_spaces(self) -> None:
        self._spaces = "".join(self._earlier_spaces) + self._spaces
        self._earlier_spaces.clear()

    def _show(self, text: str, is_muted: bool) -> None:
        self._parts.append(text)
        if self._events is not None and text and not is_muted:
            self._events.append(self._delta(text))


# Holding text back


class Held(Enum):
    TEXT = auto()
    DECORATION = auto()
    """Leaves with a call that follows it, as a fence's opener does."""
    TOKEN = auto()
    """Leaves unless visible text follows."""


@dataclass
class _HeldText:
    kind: Held
    section: Section
    is_muted: bool
    text: str
    run: CallRun | None = None
    """It leaves the text if this run counts."""
    prose: str = ""
    """What then takes its place: text for the user that was written among the calls."""


class Output:
    is_muted = False
    """The text is being read again, and a stream has shown it already."""
    run: CallRun | None = None
    """The last one, while what follows has a say in its ruling."""
    follows_made_call = False
    """The last calls were made ones."""
    _has_markup = False
    _has_made_call = False
    _holds_call = False
    """An earlier run counts, unless a call is made after all."""

    def __init__(self, calls: CallList, events: list[Event] | None) -> None:
        self._calls = calls
        self.content = Section(TextDelta, events)
        self.reasoning = Section(ReasoningDelta, events)
        self.section = self.content
        """The one that is being written."""
        self._held: list[_HeldText] = []
        self._loose: list[_HeldText] = []
        """The held decoration and tokens since the last call or visible text."""
        self._rulings: dict[CallRun, Ruling] = {}

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def has_call(self) -> bool:
        """Whether one counts, as the text stands so far."""
        return self._has_made_call or self._holds_call or bool(self.run and self.run.ruling() is Ruling.CALL)

    def enter(self, is_reasoning: bool) -> None:
        self.section = self.reasoning if is_reasoning else self.content

    def note_markup(self) -> None:
        self._has_markup = self.content.follows_markup = self.reasoning.follows_markup = True

    # Text

    def write(self, text: str) -> None:
        if not self._held:
            self.section.write(text, self.is_muted)
            return
        self.hold(Held.TEXT, text)
        if not text.isspace():
            self._loose = []
        if self.run and self.run.take_text(text):
            self.end_run()
        if not (self.run or self._holds_call or self._loose):
            self._release()

    def hold(self, kind: Held, text: str) -> None:
        """Take text that is not prose."""
        piece = _HeldText(kind, self.section, self.is_muted, text)
        self._held.append(piece)
        if kind is not Held.TEXT:
            self._loose.append(piece)

    # Calls

    def make(self, attempts: Sequence[Attempt], prose: str) -> None:
        """Take calls that count whatever follows."""
        self._has_made_call = self.follows_made_call = True
        if self._held or self._rulings:
            self._settle(is_beside_call=True)
        self.note_markup()
        if prose:
            self.section.write(prose, self.is_muted)
        for attempt in attempts:
            self._calls.add(attempt)

    def show(self, run: CallRun, text: str, prose: str) -> None:
        """Take calls whose ruling waits. With no prose since the last such calls, they join those."""
        self.follows_made_call = False
        if self.run and self.run.is_draft == run.is_draft and not has_prose(self.run.after):
            self.run.join(run)
        else:
            self.end_run(is_followed=True)
            self.run = run
        for piece in self._loose:
            piece.run = self.run
        self._loose = []
        self.extend_run(text, prose)

    def extend_run(self, text: str, prose: str = "") -> None:
        """Take more of the last calls' markup, such as their fence's closer."""
        self._held.append(_HeldText(Held.TEXT, self.section, self.is_muted, text, self.run, prose))

    def doubt(self, attempts: list[Attempt], text: str) -> None:
        """Take marked calls that something before them may have turned into text, such as a stray backtick."""
        self.follows_made_call = False
        self.end_run(is_followed=True)
        self._rulings[CallRun(attempts, Sense.OTHER, Sign.MARKER)] = Ruling.UNCONFIRMED
        self.write(text)

    def end_run(self, *, is_followed: bool = False) -> None:
        run, self.run = self.run, None
        if run:
            run.is_followed = is_followed
            self._rulings[run] = Ruling.TALK if self._has_made_call and run.yields_to_made_call else run.ruling()
            self._holds_call |= self._rulings[run] is Ruling.CALL

    # The end

    def close(self, is_cut_short: bool, is_beside_call: bool) -> tuple[str | None, str | None]:
        """The content and the reasoning. `is_beside_call` says that the server has parsed one."""
        if self.run:
            # Nothing but more of itself could have followed a call that was cut off.
            ends_in_cut_call = self.run.attempts[-1].fault == "truncated" and self.section is self.content
            has_no_prose = self.run.before is Sense.NO_PROSE and not self.run.is_draft
            self.end_run(is_followed=is_cut_short and not (ends_in_cut_call or has_no_prose))
        if self._held or self._rulings:
            self._settle(is_beside_call)
        return self.content.close(self._has_markup), self.reasoning.close(self._has_markup)

    def forget(self) -> None:
        """All of the text will be read again."""
        self.end_run()
        for run in self._rulings:
            self._calls.drop(run.attempts)

    def _settle(self, is_beside_call: bool) -> None:
        """Hand over the runs' calls, and the text that stays."""
        self.end_run()
        counting = set()
        for run, ruling in self._rulings.items():
            if ruling is Ruling.TALK or (is_beside_call and self._is_overruled(run)):
                self._calls.drop(run.attempts)
                continue
            if ruling is Ruling.CALL:
                counting.add(run)
            for attempt in run.attempts:
                self._calls.add(attempt._replace(is_unconfirmed=ruling is Ruling.UNCONFIRMED))

        leaving = [piece for piece in self._held if piece.run in counting]
        leaving += [piece for piece in self._loose if piece.kind is Held.TOKEN]
        for piece in leaving:
            piece.text = piece.prose
            self.note_markup()
        self._rulings, self._loose, self._holds_call = {}, [], False
        self._release()

    def _is_overruled(self, run: CallRun) -> bool:
        """Beside another call. The text of a call that the server has parsed as well leaves like any call's."""
        if run.is_draft:
            return True
        return run.yields_to_made_call and not all(map(self._calls.is_left_behind, run.attempts))

    def _release(self) -> None:
        for piece in self._held:
            piece.section.write(piece.text, piece.is_muted)
        self._held = []
