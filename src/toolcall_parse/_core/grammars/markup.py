"""A format's own markers, where they show inside a tagged value.

A value is raw text, so a marker in it may be data or a slip of the model's. It is data in mid-text
(`END = "</parameter>"`) and where it pairs up. Unpaired at the value's edge, or next to another
marker, it is a slip. And the opener of a parameter that the call lacks is never data.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ..patterns import NEVER, Alternatives, Pattern, compiled, either
from ..templates import any_of, fill, pattern_of, prefixes_of, variants
from .builder import Untyped

# In a template, what follows "<" up to the attributes. DeepSeek V4.1 has a space in it.
_STEM = re.compile(r"</?((?:[^\s<>={}\[\]]|(?<=｜) |\{suffix\})+)")
_ATTRIBUTES = r"(?:[ =][^<>\n]{0,200}(?=>))?>?"
# Kimi K3 spells one tag with two tokens: <|open|>call tool="f"<|sep|>.
_SECOND_TOKEN = r"(?:(?<=\|>)\w[^<>\n]{0,200}<\|sep\|>)?"
_CLOSES = re.compile(r"^/|\|close\||_end\b")
_DIRECTION = re.compile(r"^/|open|close|_begin|_end|[|｜‖]")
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


class Markup(ABC):
    """`tag_names` are the tags of a format that names them after the tool, which comes first, and its keys."""

    @abstractmethod
    def may_be_in(self, text: str) -> bool:
        """A quick look, which is false for most values."""

    @abstractmethod
    def markers(self, text: str, tag_names: Sequence[str] = ()) -> list[Marker]: ...

    @abstractmethod
    def _begins_marker(self, text: str, position: int) -> bool:
        """Whether one begins there, though it may be broken."""

    @abstractmethod
    def _opens_call(self, text: str, marker: Marker, tag_names: Sequence[str]) -> bool: ...

    @abstractmethod
    def _openers(self, keys: str | None, tag_names: Sequence[str]) -> list[str]:
        """Patterns for a parameter's opener, whole or broken, given one for its key. `None` stands for any key."""

    def has_slip(self, text: str, tag_names: Sequence[str] = ()) -> bool:
        """Whether an unpaired marker stands at an edge of the value, or next to another marker."""
        markers = self.markers(text, tag_names)
        starts = {marker.start for marker in markers}
        follows_marker = {_after_blanks(text, marker.end) for marker in markers}
        first = _after_blanks(text, 0)
        for marker in unpaired(markers):
            after = _after_blanks(text, marker.end)
            # "</parameter> ends a value" only talks about the marker.
            is_at_start = marker.start == first and not _STARTS_SENTENCE.match(text, marker.end)
            has_neighbour = marker.start in follows_marker or after in starts or self._begins_marker(text, after)
            if is_at_start or after == len(text) or has_neighbour:
                return True
        return False

    def swallowed(self, text: str, key: str, lacking: Collection[str] | None, tag_names: Sequence[str]) -> str | None:
        """One of the `lacking` keys, if its opener shows in the value of `key`. With `None`, any key could be one."""
        keys = None if lacking is None else rf"(?P<key>{either(map(re.escape, lacking))})(?![\w-])"
        text = self._without_quoted_calls(text, tag_names)
        for pattern in self._openers(keys, tag_names):
            found = re.search(pattern, text)
            if found:
                return found["key"]
        if keys is None or lacking is None:
            return None
        # After a closer, any dialect's opener will do: '</parameter>\n=cwd>', '</cmd><parameter name="cwd">'.
        tagged_key = re.compile(rf"""(?:(?<![\w-])|(?<=name)|(?<=key)){keys}["']{{0,2}}(?:[<>]| \w+=)""")
        bare_key = re.compile(rf"{keys} ?[:=]")
        reach = _KEY_REACH + max(map(len, lacking))
        for marker in unpaired(self.markers(text, [*tag_names, key])):
            found = tagged_key.search(text, marker.start + len("</") + len(marker.name), marker.end + reach)
            found = found or bare_key.match(text, _after_blanks(text, marker.end))
            if found and marker.closes:
                return found["key"]
        return None

    def _without_quoted_calls(self, text: str, tag_names: Sequence[str]) -> str:
        kept = []
        position = 0
        for opener, closer in _pairs(self.markers(text, tag_names)):
            if self._opens_call(text, opener, tag_names):
                kept.append(text[position : opener.start])
                position = closer.end
        return " ".join([*kept, text[position:]])


class TagMarkup(Markup):
    """Markers that look like XML's tags, and are known by their names whatever else is broken in them."""

    def __init__(self, around: Iterable[str], parameter: Iterable[str]) -> None:
        """Takes the templates around a call's parameters, and those of one parameter."""
        self._parameter_stems = either(map(pattern_of, _stems(parameter)))
        self._stems = either(map(pattern_of, [*_stems(around), *_stems(parameter)]))
        self._broken = re.compile(rf"[^\w\s<]{{0,2}}</?{self._stems}")
        self._parameter = re.compile(rf"</?{self._parameter_stems}(?!call|tools)")
        self._fixed_tags = self._tags(NEVER)

    def may_be_in(self, text: str) -> bool:
        return "<" in text

    def markers(self, text: str, tag_names: Sequence[str] = ()) -> list[Marker]:
        tags = self._tags(either(map(re.escape, tag_names))) if tag_names else self._fixed_tags
        return [
            Marker(*tag.span(), _DIRECTION.sub("", tag[1]), bool(_CLOSES.search(tag[1])), tag[0].endswith(">"))
            for tag in tags.finditer(text)
            if not tag[0].endswith("/>")
        ]

    def _tags(self, names: str) -> re.Pattern[str]:
        return re.compile(rf"<(/?(?:{self._stems}(?![\w-])|{names}(?=>))){_ATTRIBUTES}{_SECOND_TOKEN}")

    def _begins_marker(self, text: str, position: int) -> bool:
        return bool(self._broken.match(text, position))

    def _opens_call(self, text: str, marker: Marker, tag_names: Sequence[str]) -> bool:
        return marker.name == tag_names[0] if tag_names else not self._parameter.match(text, marker.start)

    def _openers(self, keys: str | None, tag_names: Sequence[str]) -> list[str]:
        if keys is None:  # then only one that no sentence leads up to counts
            return [rf"""<(?<![ `"']<){self._parameter_stems}{_BEFORE_KEY}(?P<key>[\w-]+)["']?[<>]"""]
        openers = [rf"<(?:{self._parameter_stems}|parameter|\w{{1,16}}_key){_BEFORE_KEY}{keys}"]
        if tag_names:
            openers.append(rf"<{keys}>")
        if "key" in self._parameter_stems:  # its first half may be lost: "cwd</arg_key>"
            openers.append(rf"(?<![\w-]){keys}</{self._parameter_stems}(?<=key)")
        return openers


class LiteralMarkup(Markup):
    """The markers of a user's format, which may look like anything."""

    def __init__(self, head: str, tail: str, opener: str, closer: str) -> None:
        self._opener_start = either(map(re.escape, prefixes_of([opener])))
        # An opener that has lost its end is known by its start, if that is more than a bracket.
        starts = either(re.escape(prefix) for prefix in prefixes_of([head, opener]) if len(prefix) > 2)
        roles = [(closer, "value", True), (tail, "call", True), (opener, "value", False), (head, "call", False)]
        options = [(pattern_of(template), (name, closes, True)) for template, name, closes in roles]
        self._markers = Alternatives([*options, (starts, ("", False, False))])
        self._start = compiled(either(map(re.escape, prefixes_of([head, tail, opener, closer]))))

    def may_be_in(self, text: str) -> bool:
        return bool(self._start.search(text))

    def markers(self, text: str, tag_names: Sequence[str] = ()) -> list[Marker]:
        matches = self._markers.exact.finditer(text)
        return [Marker(match.start(), match.end(), *self._markers.pick(match)) for match in matches]

    def _begins_marker(self, text: str, position: int) -> bool:
        return bool(self._markers.exact.match(text, position))

    def _opens_call(self, text: str, marker: Marker, tag_names: Sequence[str]) -> bool:
        return marker.name == "call"

    def _openers(self, keys: str | None, tag_names: Sequence[str]) -> list[str]:
        return [] if keys is None else [rf"{self._opener_start}(?:\W{{0,8}}|.{{0,32}}?\W){keys}"]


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


# How one dialect writes a tagged key and value.

LEADING_NEWLINE = re.compile(r"[ \t]{0,64}(\r?\n)")


@dataclass(frozen=True, eq=False)
class TagSyntax:
    opener: str
    closer: str
    newlines: Literal["data", "padding", "padding if both"] = "data"
    """What a line break at the edge of a value is."""
    padding: tuple[str, str] | None = None
    """Other whitespace that stands before and after a value."""
    after: str = "\n"
    """What is rendered after each value's closer."""
    broken_opener: str | None = None
    types: tuple[str, str] | None = None
    """How the opener's `{type}` spells a string and anything else, if not by JSON's type names."""
    cdata: bool = False
    has_entities: bool = False
    """Outside CDATA, `&amp;` and its like stand for their characters."""
    nests: bool = False
    escapes_keys: bool = False
    needs_declared: bool = False
    """A tag is known to be a parameter only if the tool declares it."""

    @cached_property
    def key_is_tag(self) -> bool:
        """Whether it writes `<key>value</key>`."""
        return "{tag}" in self.closer

    @cached_property
    def openers(self) -> list[Pattern]:
        """They capture the key. Any after the first is a known misspelling."""
        return [Pattern(pattern_of(opener, capture=True)) for opener in self._opener_templates]

    @cached_property
    def any_opener(self) -> Pattern:
        return any_of(self._opener_templates)

    @cached_property
    def named_closer(self) -> Pattern:
        """It captures the key, if it has one."""
        return Pattern(pattern_of(self.closer, capture=True))

    @cached_property
    def any_closer(self) -> Pattern:
        return any_of([self.closer])

    @cached_property
    def closer_remains(self) -> re.Pattern[str]:
        """The end of a closer that has lost its start, such as "/parameter>", at the end of a text."""
        closer = fill(self.closer)
        return re.compile(rf"{re.escape(closer[2:])}\s*\Z" if len(closer) > 4 else NEVER)

    @cached_property
    def padding_before(self) -> re.Pattern[str] | None:
        if self.padding:
            return re.compile(_whitespace(self.padding[0]))
        return None if self.newlines == "data" else LEADING_NEWLINE

    @cached_property
    def padding_after(self) -> re.Pattern[str]:
        return re.compile(rf"{_whitespace(self.padding[1] if self.padding else '')}\Z")

    def key_of(self, opening: re.Match[str]) -> str:
        key = opening["key"].strip()
        return key.replace("&quot;", '"').replace("&amp;", "&") if self.escapes_keys else key

    def typed(self, text: str, opening: re.Match[str]) -> str | Untyped:
        """A string, if the tag says that it is one."""
        stated = opening["type"] if "type" in opening.re.groupindex else None
        if stated is None:
            return Untyped(text)
        return text if stated == (self.types or ("string",))[0] else Untyped(text, is_json=True)

    @property
    def _opener_templates(self) -> list[str]:
        return [self.opener, self.broken_opener] if self.broken_opener else [self.opener]


def _whitespace(written: str) -> str:
    return written.replace("\n", r"\r?\n")
