"""Where a tagged value ends. It is raw text, so any marker may also be part of it.

A value ends at its closer when another parameter or the call's end follows. A whole call quoted
inside it is passed over. Only when the reply has no such closer do the fallbacks apply: a line
that opens another declared parameter, or else the call's last closer.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, NEVER, Choice, Pattern, shared
from .base import Attempt, Frame
from .extent import LONG_VALUE, ends_past_limit

LITERAL_NEWLINE = Pattern(r"\\n")
_MARKER_OR_END = Pattern(rf"{GAP}(?:[<\[\]]|(?!.))")


@dataclass(frozen=True, eq=False)
class ValueMarkers:
    openers: list[Pattern]
    """They capture the key. Any after the first is a known misspelling."""
    opener: Pattern
    closer: Pattern
    plain_closer: str
    key_is_tag: bool

    def is_ambiguous(self, text: str) -> bool:
        """Whether `text`, as a value, might not read back."""
        if self.key_is_tag:
            return bool(re.search(f"{self.opener.source}|{self.plain_closer}", text))
        return bool(re.search(rf"{self.plain_closer}(?:\s|\\n)*(?:[<\]/]|\Z)|{self.opener.source}", text))


class _Stop(Enum):
    USUAL_END = auto()
    CLOSER = auto()
    CALL_START = auto()
    OPENER = auto()
    CALL_END = auto()


_CLOSERS = (_Stop.USUAL_END, _Stop.CLOSER)


@lru_cache(maxsize=256)
def _stops(markers: ValueMarkers, call_start: Pattern, call_end: Pattern) -> Choice[_Stop]:
    options = [
        (f"{markers.plain_closer}(?={GAP}(?:{markers.opener.source}|{call_end.source}))", _Stop.USUAL_END),
        (markers.plain_closer, _Stop.CLOSER),
        (NEVER if markers.key_is_tag else call_start.source, _Stop.CALL_START),
        (markers.opener.source, _Stop.OPENER),
        (call_end.source, _Stop.CALL_END),
    ]
    return Choice(options, first="<]")


def skip_blanks(buffer: Buffer) -> Reader[None]:
    """Pass what stands between two tags. GLM sometimes writes a backslash and an n there."""
    while (yield from buffer.peek()) == "\\" and (yield from buffer.take(LITERAL_NEWLINE)):
        pass


def call_ends_here(frame: Frame, markers: ValueMarkers) -> Reader[bool]:
    buffer = frame.buffer
    if (yield from buffer.match(frame.call_end())):
        return True
    if not markers.key_is_tag and (yield from buffer.match(frame.call_start())):
        return True
    return not buffer.hit_length and buffer.ends_within(frame.call_end()) and not buffer.ends_within(markers.opener)


class ValueEnd:
    """The search for the end of one value."""

    _quoted = 0
    """How many quoted calls, or elements named like this one, are open."""
    _has_passed_markers = False
    _has_stray_closer = False
    _next_parameter: int | None = None
    _call_end: int | None = None
    _call_follows = False
    _before_other_closer: tuple[int, int] | None = None
    """The span of the only closer so far, if another format's closer follows it."""

    def __init__(self, frame: Frame, attempt: Attempt, markers: ValueMarkers, key: str) -> None:
        self._frame, self._attempt, self._markers, self._key = frame, attempt, markers, key
        self._start = frame.buffer.at

    def find(self, *, nested: bool) -> Reader[tuple[int, bool]]:
        """Move to what follows the value. Return where it ends, and whether its closer was there."""
        frame, buffer = self._frame, self._frame.buffer
        stops = _stops(self._markers, frame.call_start(), frame.call_end())
        lead_end = 0
        while match := (yield from buffer.find(stops)):
            self._attempt.pieces += 1
            if self._attempt.pieces == LONG_VALUE:
                if (yield from ends_past_limit(buffer, self._attempt, frame.call_end())):
                    return self._start, False
                continue
            stop, key, at = *self._identify(stops.pick(match)), buffer.at
            # A call's lead may end in its closer, which must be seen too, and holds a shorter lead, which must not.
            buffer.pos = match.end() if stop is not _Stop.CALL_START else buffer.pos + 1
            if stop is _Stop.CALL_START and lead_end == (lead_end := buffer.offset + match.end()):
                continue
            if stop in _CLOSERS and not self._quoted:
                if stop is _Stop.USUAL_END or nested or (yield from self._is_followed_by_structure()):
                    return (at, True) if self._next_parameter is None else self._fall_back()
                yield from self._pass_stray_closer(at)
            elif stop in _CLOSERS:
                self._quoted -= self._markers.key_is_tag
            elif stop is _Stop.CALL_START or (stop is _Stop.OPENER and self._opens_another(key)):
                self._quoted += 1
                self._call_follows = self._call_end is not None
                if self._call_follows and self._markers in buffer.searched_in_vain:
                    return self._fall_back()
            elif stop is _Stop.CALL_END:
                yield from self._pass_call_end(at)
            elif stop is _Stop.OPENER and self._opens_parameter(key, at):
                self._next_parameter = at
            self._has_passed_markers = True
        # At the token limit, a closer that was passed may well have been part of the value.
        if self._before_other_closer and not buffer.hit_length and buffer.reread(self._before_other_closer[1]):
            return self._before_other_closer[0], True
        if self._call_end is None or buffer.hit_length:
            self._attempt.cut()
            return self._start, False
        if self._call_follows and not self._has_stray_closer:  # so a later value need not look that far again
            buffer.searched_in_vain |= {self._markers}
        return self._fall_back()

    def _identify(self, stop: _Stop) -> tuple[_Stop | None, str | None]:
        buffer, markers = self._frame.buffer, self._markers
        if stop is _Stop.OPENER:
            openings = (opener.exact.match(buffer.text, buffer.pos) for opener in markers.openers)
            return stop, next(filter(None, openings))["key"].strip()
        if stop in _CLOSERS and markers.key_is_tag:
            closing = markers.closer.exact.match(buffer.text, buffer.pos)
            if closing and closing["key"] != self._key:
                return _Stop.CALL_END if self._frame.call_end().exact.match(buffer.text, buffer.pos) else None, None
        return stop, None

    def _is_followed_by_structure(self) -> Reader[bool]:
        buffer, after = self._frame.buffer, self._frame.buffer.at
        yield from skip_blanks(buffer)
        opener = yield from buffer.match(self._markers.opener)
        is_followed = bool(opener) or (yield from call_ends_here(self._frame, self._markers))
        buffer.seek(after)
        return is_followed

    def _pass_stray_closer(self, at: int) -> Reader[None]:
        buffer, after = self._frame.buffer, self._frame.buffer.at
        yield from buffer.peek()
        is_closed = not self._has_passed_markers and (yield from buffer.match(self._frame.other_closers()))
        self._before_other_closer = (at, after) if is_closed else None
        self._has_stray_closer, self._next_parameter = True, None
        buffer.seek(after)

    def _pass_call_end(self, at: int) -> Reader[None]:
        buffer, closers = self._frame.buffer, 1
        while (yield from buffer.take(shared(GAP + self._frame.call_end().source))):
            closers += 1
        # One closer in the middle of a sentence is only mentioned.
        is_meant = closers > 1 or self._starts_line(at) or (yield from buffer.match(_MARKER_OR_END))
        if self._quoted:
            self._quoted -= 1
        elif is_meant and not self._call_follows:
            self._call_end = at

    def _opens_another(self, key: str | None) -> bool:
        """Whether the next closer belongs to this opener: a namesake, or part of a later call."""
        is_later = self._call_end is not None and not self._quoted
        return key == self._key or (is_later and key == self._attempt.name) if self._markers.key_is_tag else is_later

    def _opens_parameter(self, key: str | None, at: int) -> bool:
        """Whether the opener is the first to start a line and name a parameter that the call still lacks."""
        if self._quoted or self._next_parameter or self._call_end or not self._starts_line(at):
            return False
        declared = self._frame.parameters(self._attempt.name)
        return key != self._key and key not in (self._attempt.arguments or ()) and (declared is None or key in declared)

    def _starts_line(self, at: int) -> bool:
        return self._frame.buffer.slice(max(at - 64, 0), at).rstrip(" \t").endswith("\n")

    def _fall_back(self) -> tuple[int, bool]:
        buffer, attempt = self._frame.buffer, self._attempt
        end = self._next_parameter or self._call_end or self._start
        attempt.repair("missing_closer")
        if not buffer.reread(end):
            attempt.cut()
        elif self._has_stray_closer:
            attempt.fail("a value's closing tag is followed by other text")
        return end, False
