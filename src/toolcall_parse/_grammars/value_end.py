"""Where a tagged value ends. It is raw text, so any marker may also be part of it.

A value ends at its closer when another parameter or the call's end follows. A whole call quoted
inside it is passed over. Only when the reply has no such closer do the fallbacks apply.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from .._text.buffer import Reader
from .._text.patterns import GAP, NEVER, Choice, Pattern, shared
from .base import Attempt, Frame

_BETWEEN = rf"{GAP}(?:\\n{GAP})?"
_BOUNDARY = Pattern(r"[ \t\r]{0,64}(?:[\n<\[\]]|(?!.))")
_MISSPELT_CLOSER = r"</[^<>\s]{0,32}(?:param|arg|value|%s)[^<>\s]{0,32}>?\s{0,64}\Z"


class _Stop(Enum):
    CLOSER = auto()
    CALL_START = auto()
    OPENER = auto()
    CALL_END = auto()


@dataclass(frozen=True, eq=False)
class ValueMarkers:
    openers: list[Pattern]
    opener: str
    closer: Pattern
    plain_closer: str
    key_is_tag: bool

    def is_ambiguous(self, text: str) -> bool:
        """Whether `text`, as a value, might not read back."""
        if self.key_is_tag:
            return bool(re.search(f"{self.opener}|{self.plain_closer}", text))
        return bool(re.search(rf"{self.plain_closer}{_BETWEEN}[<\]/]|(?<![ `\"']){self.opener}", text))


@lru_cache(maxsize=256)
def _stops(markers: ValueMarkers, call_start: Pattern, call_end: Pattern) -> Choice[_Stop]:
    options = {
        _Stop.CLOSER: markers.plain_closer,
        _Stop.CALL_START: NEVER if markers.key_is_tag else call_start.source,
        _Stop.OPENER: markers.opener,
        _Stop.CALL_END: call_end.source,
    }
    # Every marker starts with one of these. Saying so lets `re` cross a long value at full speed.
    first = r"[<\]]"
    choice = Choice(((source, stop) for stop, source in options.items()), gate=first)
    choice.source = f"(?={first}){choice.source}"
    return choice


def call_ends_here(frame: Frame, markers: ValueMarkers) -> Reader[bool]:
    buffer = frame.buffer
    if (yield from buffer.match(frame.call_end())):
        return True
    began = buffer.ends_within(frame.call_end()) and not buffer.ends_within(shared(markers.opener))
    return began and not buffer.hit_length


def read_raw_value(
    frame: Frame, attempt: Attempt, markers: ValueMarkers, key: str, *, nested: bool
) -> Reader[tuple[int, bool]]:
    """Move to what follows the value. Return where it ends, and whether its closer was there."""
    buffer, start = frame.buffer, frame.buffer.at
    stops = _stops(markers, frame.call_start(), frame.call_end())
    seen = _Seen()
    while match := (yield from buffer.find(stops)):
        stop, at, after = stops.pick(match), buffer.at, buffer.offset + match.end()
        if stop is _Stop.CLOSER and markers.key_is_tag and _key_here(frame, [markers.closer]) != key:
            stop = _Stop.CALL_END if frame.call_end().exact.match(buffer.text, buffer.pos) else _Stop.CALL_START
            if stop is _Stop.CALL_START:
                buffer.seek(after)
                continue
        inner_key = _key_here(frame, markers.openers) if stop is _Stop.OPENER else None
        buffer.seek(after)
        if stop is _Stop.CLOSER:
            is_last = nested or (yield from _is_followed_by_structure(frame, markers))
            if is_last and not seen.quoting:
                if seen.next_parameter is None:
                    return at, True
                break
            seen.note_closer(at, after, is_last, unquotes=markers.key_is_tag)
        elif stop is _Stop.CALL_START or (markers.key_is_tag and inner_key == key):
            seen.quoting += 1
            seen.call_followed = seen.call_end is not None
        elif stop is _Stop.CALL_END:
            while (yield from buffer.take(shared(GAP + frame.call_end().source))):
                pass
            seen.note_call_end(at, buffer.at, bool((yield from buffer.match(_BOUNDARY))))
        elif not (seen.quoting or seen.next_parameter or seen.call_end) and _opens_line(frame, attempt, inner_key, at):
            seen.next_parameter = at
        attempt.holds_tags = True
    else:
        if not seen.ends_somewhere(frame):
            attempt.cut()
            return start, False
    return _fall_back(frame, attempt, seen, start, key)


@dataclass
class _Seen:
    """The markers passed so far, as far as the fallbacks need them."""

    quoting: int = 0
    """How many quoted calls are open."""
    stray_closer: bool = False
    next_parameter: int | None = None
    call_end: int | None = None
    call_followed: bool = False
    quoted_closer: tuple[int, int] | None = None
    """The first closer that would have ended the value, had a quoted call not been open."""
    call_ends: int = 0
    last_marker_end: int = 0

    def note_closer(self, at: int, after: int, is_last: bool, *, unquotes: bool) -> None:
        if not self.quoting:
            self.stray_closer, self.next_parameter = True, None
        elif unquotes:
            self.quoting -= 1
        elif is_last and not self.quoted_closer:
            self.quoted_closer = at, after

    def note_call_end(self, at: int, after: int, at_boundary: bool) -> None:
        self.call_ends += bool(self.quoted_closer)
        self.last_marker_end = after
        if self.quoting:
            self.quoting -= 1
        elif at_boundary and not self.call_followed:
            self.call_end = at

    def ends_somewhere(self, frame: Frame) -> bool:
        """Whether a reply without the value's closer still holds the end of the call."""
        buffer = frame.buffer
        if self.call_end is not None:
            return self.call_followed or not buffer.hit_length
        rest = buffer.slice(self.last_marker_end, buffer.end) if self.call_ends == 1 else "?"
        return bool(re.fullmatch(r"\s*(?:<[^<>\s]*>\s*)?", rest)) and not buffer.hit_length


def _fall_back(frame: Frame, attempt: Attempt, seen: _Seen, start: int, key: str) -> tuple[int, bool]:
    buffer = frame.buffer
    end = seen.next_parameter if seen.next_parameter is not None else seen.call_end
    if end is None:  # the quoted call was only an opener
        assert seen.quoted_closer
        end, resume = seen.quoted_closer
    else:
        resume = end
        attempt.repair("missing_closer")
    if not buffer.reread(resume):
        attempt.cut()
    elif seen.stray_closer:
        attempt.fail("a value's closing tag is followed by other text")
    elif resume == end:
        tail = max(start, end - 200)
        if misspelt := re.search(_MISSPELT_CLOSER % re.escape(key), buffer.slice(tail, end)):
            return tail + misspelt.start(), True
    return end, resume != end


def _key_here(frame: Frame, patterns: list[Pattern]) -> str | None:
    matches = (pattern.exact.match(frame.buffer.text, frame.buffer.pos) for pattern in patterns)
    return next((match["key"].strip() for match in matches if match), None)


def _is_followed_by_structure(frame: Frame, markers: ValueMarkers) -> Reader[bool]:
    buffer, after = frame.buffer, frame.buffer.at
    while (yield from buffer.peek()) == "\\" and (yield from buffer.take(shared(r"\\n"))):
        pass
    followed = bool((yield from buffer.match(shared(markers.opener)))) or (yield from call_ends_here(frame, markers))
    buffer.seek(after)
    return followed


def _opens_line(frame: Frame, attempt: Attempt, key: str | None, at: int) -> bool:
    """Whether the opener at `at` starts a line and names a parameter that the call still lacks."""
    declared = frame.parameters(attempt.name)
    if key in (attempt.arguments or ()) or (declared is not None and key not in declared):
        return False
    return frame.buffer.slice(max(at - 64, 0), at).rstrip(" \t").endswith("\n")
