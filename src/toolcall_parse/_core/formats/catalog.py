"""All the markers that are looked for, compiled into the few patterns that the parser needs.

What a marker can begin with is derived here, from the formats. Each pattern compiles on first use, so a program pays
only for the formats that it meets.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, lru_cache

from ..grammars.builder import IMPROVISED
from ..grammars.markup import Markup
from ..grammars.objects import Objects
from ..grammars.tags import Tags
from ..patterns import BLANKS, GAP, NEVER, Alternatives, Gate, Pattern, compiled, either, hint_for
from ..templates import THEN, any_of, escape, fill, pattern_of, prefixes_of, variants
from . import FormatSpec, Marking, closer_source
from .builtin import SPECS, foreign_bodies
from .markers import (
    BEFORE_NAME,
    CHANNELS,
    DRAFT_TAGS,
    END_TOKENS,
    LAST_TOKENS,
    NEXT_HEADER,
    REASONING_CLOSERS,
    RESULT_TAGS,
    SPEAKER_HINT,
    STRIPPED_ROLE,
    TURN_TOKENS,
    Channel,
    tags,
)
from .selection import ALL, Selection, specs_in

# The specs that begin alike. The scanner stops at their first marker, and their openings pick one.


def openings_of(specs: Iterable[FormatSpec], *, with_wrapper: bool = True) -> Alternatives[FormatSpec]:
    exact = [spec.as_judged for spec in dict.fromkeys(specs)]
    lenient = [spec.with_other_body for spec in exact if spec.with_other_body]
    return Alternatives((spec.opening_source(with_wrapper=with_wrapper), spec) for spec in [*exact, *lenient])


@dataclass(eq=False)
class Opener:
    templates: list[str] = field(default_factory=list)
    """The ways in which its first marker is written."""
    specs: list[FormatSpec] = field(default_factory=list)
    marking: Marking = Marking.NONE
    """How surely that marker alone announces a call."""

    @cached_property
    def marker(self) -> Pattern:
        return any_of(self.templates)

    @cached_property
    def openings(self) -> Alternatives[FormatSpec]:
        return openings_of(self.specs)

    @cached_property
    def mixed_openings(self) -> Alternatives[FormatSpec]:
        """Its heads with the parameters of another dialect."""
        tagged = (spec for spec in reversed(self.specs) if isinstance(spec.body, Tags) and not spec.repair)
        heads = {spec.head: spec for spec in tagged}.values()
        mixed = (replace(head, body=body, repair="mixed_dialect") for head in heads for body in foreign_bodies(head))
        return openings_of(mixed)

    @cached_property
    def addressed(self) -> list[FormatSpec]:
        """Its specs whose calls are messages with a recipient."""
        return [spec for spec in self.specs if spec.marking is Marking.ADDRESS]

    @cached_property
    def closers(self) -> list[str]:
        closers = (closer for spec in self.specs for closer in spec.closers)
        return [closer for closer in dict.fromkeys(closers) if "`" not in closer]


# The markers that follow a body, worked out once for each format.


class Closer(Enum):
    LAST = auto()
    INNER = auto()


class Closers:
    def __init__(self, spec: FormatSpec, outer: tuple[Opener, ...], name: str) -> None:
        """`outer` are the openers of other formats that stand around the call."""
        self._spec = spec
        self._own = [closer.replace("{name}", escape(name)) for closer in spec.closers if variants(closer)]
        self._outer = [closer.replace("{name}", "{word}") for opener in outer for closer in opener.closers]

    @cached_property
    def call_end(self) -> Pattern:
        templates = [*self._own, *self._outer]
        return Pattern(either(map(closer_source, templates)), prefixes_of(templates))

    @cached_property
    def call_start(self) -> Pattern:
        """The start of another call in the same format."""
        spec = self._spec
        between = f"(?:{pattern_of(spec.between)}{GAP})?" if spec.between.strip() else ""
        return Pattern(between + spec.opening_source(), prefixes_of([spec.between, spec.open, spec.head]))

    @cached_property
    def markup(self) -> Markup:
        return self._spec.markup

    @cached_property
    def each(self) -> Alternatives[Closer]:
        last = either(map(closer_source, self._outer or self._own[-1:]))
        return Alternatives([(last, Closer.LAST), (either(map(closer_source, self._own)), Closer.INNER)])

    def lacks_one(self, written: str, *, is_last_call: bool) -> bool:
        """Whether a closer that must follow a body is not in the text `written` after it."""
        spec = self._spec
        is_wrapper_due = is_last_call or spec.repeats
        due = spec.closers if is_wrapper_due else spec.tail.split(THEN)
        return not all(_is_met(closer.replace("{name}", "{word}")).search(written) for closer in due)

    @cached_property
    def all_in_order(self) -> re.Pattern[str]:
        if self._outer or not self._own:
            return compiled(NEVER)
        return compiled("".join(BLANKS + closer_source(closer) for closer in self._own))


@lru_cache(maxsize=512)
def _is_met(closer: str) -> re.Pattern[str]:
    """Servers drop the token that ends a turn, so any text meets such a closer."""
    return compiled("" if fill(closer) in END_TOKENS else pattern_of(closer))


@lru_cache(maxsize=512)
def closers_for(spec: FormatSpec, outer: tuple[Opener, ...], name: str) -> Closers:
    return Closers(spec, outer, name)


# The tags and special tokens that formats are made of, as they may be left in a text.

TOKEN = re.compile(
    r"<\|(?:open|close)\|>\w+"  # these tokens begin any part of a message, and the word says which
    r"|</?[|｜]{0,2}[A-Za-z][\w:▁|｜]{2,48}(?:(?<=｜) \w+)?>?"
    r"|\[/?[A-Z_]{4,24}\]\{?|✿[A-Z]{4,12}✿:?"
)
_SPECIAL = re.compile(r"[|｜✿]|\A<end_|\A\[.*[_{]")


def is_special(token: str) -> bool:
    """Whether no document has it. A tag such as <parameter> may be XML's, and [ARGS] a command's usage."""
    return bool(_SPECIAL.search(token))


def stem_of(token: str) -> str:
    """The same for an opener and its closer, and however its bars are written: "DSML" for `</｜DSML｜invoke>`."""
    return token.strip("<>/|｜[]{").partition("｜")[0].replace("▁", "_")


def stems_of_calls(specs: Iterable[FormatSpec]) -> frozenset[str]:
    """Less those that any other message has too."""
    templates = []
    for spec in specs:
        if spec.marking is Marking.RESERVED:
            templates += [spec.open, spec.head, *spec.closers]
            templates += [spec.body.opener, spec.body.closer] if isinstance(spec.body, Tags) else []
    others = [*END_TOKENS, *LAST_TOKENS, *TURN_TOKENS, *(channel.opener for channel in CHANNELS)]
    return _stems_in(templates) - _stems_in(others)


def _stems_in(templates: Iterable[str]) -> frozenset[str]:
    texts = (text for template in set(templates) for text in variants(template))
    return frozenset(stem_of(token) for text in texts for token in TOKEN.findall(text))


# The catalog

# Up to the first tag's end or slot, except where all of a format's markers start with the same token.
_FIRST_MARKER = re.compile(r"(?s)\]<\]minimax\[>\[<\w+|<\|open\|>\w+|.*?(?:(?<!-)>|\n|(?=\{(?:name|id|word|gap)\})|$)")
_BEGINS_PROSE = frozenset(f"{string.ascii_letters}-")
_NAME_FIRST = ("{name}", "{word}", "<{name}")
_FENCES = ("```", "~~~")
# A stream need not wake for a fence until its language is there.
_FENCE_HINT = r"`(?:\Z|`\Z|``(?:\w{0,16}\s{0,4}\Z)?)"
MAX_INDENT = 200
DECORATION_STARTS = "<[{"
"""What begins a line that could lead to an improvised call."""
_DEBRIS = rf"""[}}\])](?!<\]minimax)|["'>;,](?={GAP}</)|<\\/\w{{1,32}}>"""
_VALUE_SYNTAX = re.compile(r"""[\w\]{}()"',:/.+-]""", re.ASCII)


class Stop(Enum):
    """What the scanner stops at, besides openers and channels."""

    END_TOKEN = auto()
    LAST_TOKEN = auto()
    REASONING_CLOSER = auto()
    TURN = auto()
    RESULT_TAG = auto()
    DRAFT_TAG = auto()
    DRAFT_CLOSER = auto()


_TAG_START = "<{tag}(> || {before_attribute})"
_STOP_TEMPLATES = {
    Stop.TURN: TURN_TOKENS,
    Stop.RESULT_TAG: tags(RESULT_TAGS, _TAG_START),
    Stop.DRAFT_TAG: tags(DRAFT_TAGS, _TAG_START),
    Stop.DRAFT_CLOSER: tags(DRAFT_TAGS, "</{tag}>"),
    Stop.END_TOKEN: END_TOKENS,
    Stop.LAST_TOKEN: LAST_TOKENS,
    Stop.REASONING_CLOSER: list(REASONING_CLOSERS),
}
Meaning = Opener | Channel | Stop


class Catalog:
    def __init__(self, selection: Selection, knows_tools: bool) -> None:
        self.specs = specs_in(selection)
        self.improvises = knows_tools and (ALL in selection or IMPROVISED in selection)
        self.at_line_start = Opener()
        self.at_name = Opener()
        """Tried where a line starts with an offered name."""
        self.at_fence = Opener()
        self._marked: dict[str, Opener] = {}
        self._next_calls: dict[FormatSpec, Alternatives[FormatSpec]] = {}
        for spec in self.specs:
            is_envelope = isinstance(spec.body, Objects) and spec.body.envelope
            if spec.marking or knows_tools or is_envelope:
                for beginning in spec.beginnings or ["{name}" if spec.alone else "{", "["]:
                    self._file(spec, beginning)
        self.openers = sorted(self._marked.values(), key=_precedence)
        """Those that count anywhere in a line."""
        self.by_first_marker = {
            template: opener
            for opener in self.openers
            if opener.marking is Marking.RESERVED
            for template in opener.templates
            if not any(channel.opener.startswith(template) for channel in CHANNELS)  # as `<|recipient|>all` does
        }
        """Finds a marker that is spelt as usual, without the pattern for all of them."""
        self.line_starts = frozenset(template[0] for template in self.at_line_start.templates)

    def _file(self, spec: FormatSpec, beginning: str) -> None:
        is_word = beginning[0].isascii() and beginning[0].isalpha()
        if beginning.startswith(_NAME_FIRST):
            opener = self.at_name
        elif beginning.startswith(_FENCES[0]):
            opener = self.at_fence
        elif is_word or not spec.marking:
            opener = self.at_line_start
        else:
            beginning = _FIRST_MARKER.findall(beginning)[0].strip()
            same_marker = re.sub(r'[\s"\\]', "", beginning).replace("▁", "_").replace("｜", "|")
            opener = self._marked.setdefault(same_marker, Opener())
            opener.marking = max(opener.marking, spec.marking)
        opener.templates.append(beginning)
        opener.specs.append(spec)

    # In prose

    @cached_property
    def stops(self) -> Alternatives[Meaning]:
        """Every marker that means something in prose."""
        return _choice_of(list(self._meanings()))

    @cached_property
    def stripped_stops(self) -> Alternatives[Meaning]:
        """The same, in Harmony that has lost its special tokens."""
        return _choice_of([*self._meanings(), (STRIPPED_ROLE, Stop.END_TOKEN)])

    def _meanings(self) -> Iterator[tuple[str, Meaning]]:
        yield from ((channel.opener, channel) for channel in CHANNELS if not channel.opener[0].isalpha())
        yield from ((template, opener) for opener in self.openers for template in dict.fromkeys(opener.templates))
        yield from ((template, stop) for stop, templates in _STOP_TEMPLATES.items() for template in templates)

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that those markers begin with."""
        return frozenset(prefix[0] for prefix in self.stops.prefixes)

    @cached_property
    def line_markers(self) -> frozenset[str]:
        """Those of them that are tried at the start of a line before any unmarked form is."""
        return self.alphabet - _BEGINS_PROSE

    @cached_property
    def line_channels(self) -> Alternatives[Channel]:
        """Those that open with a word, and so only at the start of a line."""
        channels = [channel for channel in CHANNELS if channel.opener[0].isalpha()]
        options = ((pattern_of(channel.opener), channel) for channel in channels)
        return Alternatives(options, prefixes_of(channel.opener for channel in channels))

    @cached_property
    def line_start(self) -> Gate:
        """The start of a line that could begin a call or a turn. An offered name could too."""
        starts = {*prefixes_of(self.at_line_start.templates), *self.line_channels.prefixes, _FENCES[1], *BEFORE_NAME}
        starts.update(DECORATION_STARTS if self.improvises else ())
        return compiled(f"(?:{hint_for(starts)}|{SPEAKER_HINT})")

    @cached_property
    def prose_hint(self) -> Gate:
        """All in prose that needs a closer look, apart from names: what could be a marker, a fence, or such a line."""
        return self._with_lines(hint_for(self.stops.prefixes, apart=True))

    @cached_property
    def stripped_hint(self) -> Gate:
        """The same in Harmony without its tokens, where a role is glued to a word."""
        return self._with_lines(hint_for(self.stripped_stops.prefixes))

    @cached_property
    def message_hint(self) -> Gate:
        """The same inside a message that the next one's header may end."""
        return self._with_lines(hint_for(self.stops.prefixes | NEXT_HEADER.prefixes, apart=True))

    @cached_property
    def program_hint(self) -> Gate:
        """The same below a line of code, where a call with no marker is only more code."""
        return compiled(f"{hint_for(self.stops.prefixes, apart=True)}|{_FENCE_HINT}")

    def _with_lines(self, markers: str) -> Gate:
        lines = rf"\n[ \t\r]{{0,{MAX_INDENT}}}(?:\ufeff|{self.line_start.pattern})"
        return compiled(f"{markers}|{_FENCE_HINT}|{lines}")

    @cached_property
    def token_stems(self) -> frozenset[str]:
        return stems_of_calls(self.specs)

    @cached_property
    def reserved_opener(self) -> Pattern:
        reserved = (opener for opener in self.openers if opener.marking is Marking.RESERVED)
        return any_of(template for opener in reserved for template in opener.templates)

    # In and around a call

    @cached_property
    def any_opener(self) -> Alternatives[Opener]:
        prefixes = prefixes_of(template for opener in self.openers for template in opener.templates)
        return Alternatives(((opener.marker.source, opener) for opener in self.openers), prefixes)

    @cached_property
    def unmarked(self) -> Alternatives[FormatSpec]:
        """The bodies that may stand inside any other format's markers."""
        return openings_of(spec for spec in self.specs if not spec.marking and "<" not in spec.head)

    @cached_property
    def any_closer(self) -> Pattern:
        """The closers that models also write after another format's call."""
        return any_of(closer for spec in self._known_specs for closer in _telling_closers(spec))

    @cached_property
    def closer_starts(self) -> frozenset[str]:
        """Their first characters, less square brackets, which also begin a list or a link."""
        return frozenset(prefix[0] for prefix in self.any_closer.prefixes).difference("[]")

    @cached_property
    def any_parameter(self) -> Pattern:
        bodies = (spec.body for spec in self._known_specs if isinstance(spec.body, Tags))
        return any_of(body.opener for body in bodies if not body.key_is_tag)

    @cached_property
    def end_token(self) -> Pattern:
        return any_of([*END_TOKENS, *LAST_TOKENS])

    @cached_property
    def debris(self) -> Pattern:
        """What models leave between a body and its closers."""
        return Pattern(either([self.any_closer.source, _DEBRIS]), [*self.any_closer.prefixes, *"}])\"'>;,"])

    @cached_property
    def edges(self) -> Pattern:
        """Every marker that a value's brackets cannot run on past."""
        tokens = any_of([*END_TOKENS, *LAST_TOKENS, *REASONING_CLOSERS, _FENCES[0]])
        parts = [self.any_closer, tokens, *(opener.marker for opener in self.openers)]
        prefixes = (prefix for part in parts for prefix in part.prefixes)
        return Pattern(either(part.source for part in parts), prefixes)

    @cached_property
    def edge_starts(self) -> str:
        """Their first characters, less those that a value's own syntax has first claim on."""
        starts = {prefix[0] for prefix in self.edges.prefixes}
        return "".join(sorted(char for char in starts if char == "[" or not _VALUE_SYNTAX.match(char)))

    def next_calls(self, spec: FormatSpec) -> Alternatives[FormatSpec]:
        """How another call may begin inside the same wrapper."""
        if spec not in self._next_calls:
            wrappers = set(variants(spec.open))
            kin = [
                other
                for other in self.specs
                if other.head and (other.head == spec.head or wrappers.intersection(variants(other.open)))
            ]
            kin.sort(key=lambda other: other.name != spec.name)
            self._next_calls[spec] = openings_of(kin, with_wrapper=False)
        return self._next_calls[spec]

    @property
    def _known_specs(self) -> list[FormatSpec]:
        """A model mixes in the tags of built-in formats, whether or not those are looked for."""
        return [*(spec for spec in self.specs if spec.is_custom), *SPECS]


@lru_cache(maxsize=64)
def catalog_of(selection: Selection, knows_tools: bool) -> Catalog:
    return Catalog(selection, knows_tools)


def _precedence(opener: Opener) -> tuple[bool, int]:
    """A marker with a slot in it, or a user's that is the start of another, must not hide that other."""
    template = opener.templates[0]
    is_open_ended = opener.specs[0].is_custom and not template.endswith(">")
    return "{suffix}" in template, 1000 - len(template) if is_open_ended else 0


def _choice_of(meanings: list[tuple[str, Meaning]]) -> Alternatives[Meaning]:
    options: list[tuple[str, Meaning]] = [(pattern_of(template), meaning) for template, meaning in meanings]
    prefixes = prefixes_of(template for template, _ in meanings)
    return Alternatives(options, prefixes, shared=3)


def _telling_closers(spec: FormatSpec) -> Iterator[str]:
    """Those of a spec's closers that are markup wherever they stand."""
    value_closers = [spec.body.closer] if isinstance(spec.body, Tags) else []
    for template in [*spec.closers, *value_closers]:
        for closer in variants(template):
            is_generic = "{name}" in closer or "{tag}" in closer or closer.startswith((_FENCES[0], "/>"))
            is_text = spec.is_custom and (len(closer) < 3 or closer[0].isalnum())
            if not (is_generic or is_text) and closer not in (*END_TOKENS, *REASONING_CLOSERS):
                yield closer
