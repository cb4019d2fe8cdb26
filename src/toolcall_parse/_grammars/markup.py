"""A format's own markers, where they show inside a tagged value.

A value is raw text, so a marker in it may be data or a slip of the model's. It is data in mid-text
(`END = "</parameter>"`) and where it pairs up. Unpaired at the value's edge, or next to another
marker, it is a slip. And the opener of a parameter that the call lacks is never data.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .._text.patterns import NEVER, either
from .._text.templates import pattern_of, variants

# In a template, what follows "<" up to the attributes. DeepSeek V4.1 has a space in it.
_STEM = re.compile(r"</?((?:[^\s<>={}\[\]]|(?<=｜) |\{suffix\})+)")
_ATTRIBUTES = r"(?:[ =][^<>\n]{0,200}(?=>))?>?"
# Kimi K3 spells one tag with two tokens: <|open|>call tool="f"<|sep|>.
_SECOND_TOKEN = r"(?:(?<=\|>)\w[^<>\n]{0,200}<\|sep\|>)?"
_CLOSES = re.compile(r"^/|\|close\||_end\b")
_DIRECTION = re.compile(r"^/|open|close|_begin|_end|[|｜]")
_STARTS_SENTENCE = re.compile(r" [^\W\d]")
_BLANK = re.compile(r"(?:\s|\\n)*")
_LAST_CLOSING_TAG = re.compile(r"</([^\s<>]{0,64})>?\s{0,64}\Z")
_BEFORE_KEY = r"[^\w<]{0,8}(?:(?:argument|name|key)[^\w<]{0,8}){0,2}"
_KEY_REACH = 48


class Marker(NamedTuple):
    start: int
    end: int
    name: str
    """The same for an opener and its closer."""
    closes: bool
    is_whole: bool


class Markup:
    def __init__(self, around: Iterable[str], parameter: Iterable[str]) -> None:
        """Takes the templates around a call's parameters, and those of one parameter."""
        self._parameter_stems = either(map(pattern_of, _stems(parameter)))
        self._stems = either(map(pattern_of, [*_stems(around), *_stems(parameter)]))
        self._broken = re.compile(rf"[^\w\s<]{{0,2}}</?{self._stems}")
        self._is_parameter = re.compile(rf"</?{self._parameter_stems}(?!call|tools)").match

    def markers(self, text: str, names: Collection[str] = ()) -> list[Marker]:
        """Those in `text`. `names` are the tags of a format that names them after the tool and its keys."""
        named = rf"{either(map(re.escape, names))}(?=>)"
        pattern = rf"<(/?(?:{self._stems}(?![\w-])|{named})){_ATTRIBUTES}{_SECOND_TOKEN}"
        return [
            Marker(*match.span(), _DIRECTION.sub("", match[1]), bool(_CLOSES.search(match[1])), match[0][-1] == ">")
            for match in re.finditer(pattern, text)
            if not match[0].endswith("/>")
        ]

    def has_slip(self, text: str, names: Collection[str] = ()) -> bool:
        """Whether an unpaired marker stands at an edge of the value, or next to another marker."""
        markers = self.markers(text, names)
        starts = {marker.start for marker in markers}
        follows_marker = {_after_blanks(text, marker.end) for marker in markers}
        first = _after_blanks(text, 0)
        for marker in unpaired(markers):
            after = _after_blanks(text, marker.end)
            # "</parameter> ends a value" only talks about the marker.
            is_at_start = marker.start == first and not _STARTS_SENTENCE.match(text, marker.end)
            has_neighbour = marker.start in follows_marker or after in starts or self._broken.match(text, after)
            if is_at_start or after == len(text) or has_neighbour:
                return True
        return False

    def swallowed(self, text: str, key: str, absent: Collection[str] | None, names: Collection[str] = ()) -> str | None:
        """One of the `absent` keys, if its opener shows in the value of `key`, whole or broken."""
        if absent is None:  # any key could be one, so only an opener that no sentence leads up to counts
            glued = rf"""(?<![ `"'])<{self._parameter_stems}{_BEFORE_KEY}(?P<key>[\w-]+)["']?[<>]"""
            found = re.search(glued, self._without_quoted_calls(text, names))
            return found["key"] if found else None
        keys = rf"(?P<key>{either(map(re.escape, absent))})(?![\w-])"
        opener = rf"<(?:{self._parameter_stems}|parameter|\w{{1,16}}_key){_BEFORE_KEY}{keys}"
        own_tag = rf"<{keys}>" if names else NEVER
        # The opener's first half is lost: "cwd</arg_key>".
        second_half = rf"(?<![\w-]){keys}</{self._parameter_stems}(?<=key)"
        text = self._without_quoted_calls(text, names)
        for pattern in (opener, own_tag, second_half):
            if found := re.search(pattern, text):
                return found["key"]
        # After a closer, any dialect's opener will do: '</parameter>\n=cwd>', '</cmd><parameter name="cwd">'.
        tagged_key = re.compile(rf"""(?:(?<![\w-])|(?<=name)|(?<=key)){keys}["']{{0,2}}(?:[<>]| \w+=)""")
        bare_key = re.compile(rf"{keys} ?[:=]")
        for marker in unpaired(self.markers(text, [*names, key])):
            found = tagged_key.search(
                text, marker.start + len("</") + len(marker.name), marker.end + _KEY_REACH + max(map(len, absent))
            )
            found = found or bare_key.match(text, _after_blanks(text, marker.end))
            if found and marker.closes:
                return found["key"]
        return None

    def _without_quoted_calls(self, text: str, names: Collection[str]) -> str:
        kept = []
        position = 0
        for opener, closer in _pairs(self.markers(text, names)):
            is_call = opener.name == next(iter(names)) if names else not self._is_parameter(text, opener.start)
            if is_call:
                kept.append(text[position : opener.start])
                position = closer.end
        return " ".join([*kept, text[position:]])


def unpaired(markers: list[Marker]) -> list[Marker]:
    """Those that are neither one of a pair nor inside one."""
    pairs = _pairs(markers)
    found = []
    for marker in reversed(markers):
        while pairs and pairs[-1][0].start > marker.start:
            pairs.pop()
        if not pairs or pairs[-1][1].end <= marker.start:
            found.append(marker)
    return found[::-1]


def stray_closing_tag(text: str) -> re.Match[str] | None:
    """A closing tag of any name that ends `text`, and that nothing in it opened."""
    tag = _LAST_CLOSING_TAG.search(text, max(len(text) - 140, 0))
    if tag and tag[1] and re.search(rf"<{re.escape(tag[1])}[\s>]", text):
        return None
    return tag


def _pairs(markers: list[Marker]) -> list[tuple[Marker, Marker]]:
    """The outermost pairs, in order."""
    open_markers: defaultdict[str, list[Marker]] = defaultdict(list)
    pairs: list[tuple[Marker, Marker]] = []
    for marker in (marker for marker in markers if marker.is_whole):
        namesakes = open_markers[marker.name]
        if not marker.closes:
            namesakes.append(marker)
        elif namesakes:
            opener = namesakes.pop()
            while pairs and pairs[-1][0].start > opener.start:
                pairs.pop()
            if not pairs or pairs[-1][1].end <= opener.start:
                pairs.append((opener, marker))
    return pairs


def _stems(templates: Iterable[str]) -> list[str]:
    return [stem for template in templates for variant in variants(template) for stem in _STEM.findall(variant)]


def _after_blanks(text: str, position: int) -> int:
    blanks = _BLANK.match(text, position)
    assert blanks
    return blanks.end()
