"""How one dialect writes a tagged key and value."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from .._text.patterns import NEVER, Pattern
from .._text.templates import any_of, fill, pattern_of
from .sink import Untyped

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
