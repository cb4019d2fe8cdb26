"""The option `formats`: a user's own `Format`, made into a spec like the built-in ones, and the choice among them.

A pickled `Format` names this module, so the class must stay here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

from ..grammars import CallToRender
from ..grammars.builder import IMPROVISED
from ..grammars.objects import Header, Objects
from ..grammars.tags import Tags
from ..templates import escape
from . import VARIANT, FormatSpec
from .builtin import SPECS

_SLOT = re.compile(r"\{(name|arguments|call|parameters|key|value)\}")
_MAX_TEMPLATE = 1024
# Words and the punctuation of sentences, or one character of ASCII. Capitals and underscores make a word a marker.
_PROSE = re.compile(r"""[("'`]?(?:[^\W_]+(?:[\s,.:;!?'"’()，。：、！？-]{1,2}|\Z))*|[\x00-\x7f]|`{3}(?:json)?""")
_CAPITALS = re.compile(r"[A-Z]{3}")


@dataclass(frozen=True)
class Format:
    """A format of your own, for `formats=`. All but its slots is literal, and whitespace is optional.

    Args:
        name: What `ToolCall.format` says of its calls.
        template: One call, with `{name}` and `{arguments}` (a JSON object), with `{call}` (a JSON object that holds
            both), or with `{name}` and `{parameters}`.
        parameter: One of the `{parameters}`, with `{key}` and `{value}`.

    Raises:
        ValueError: The slots are not one of these sets, or the template could not be told from prose.
    """

    name: str
    template: str
    _: KW_ONLY
    parameter: str | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (self.name, self.template, self.parameter or "")):
            raise TypeError("a format's name and templates must be text")
        if not self.name.strip():
            raise ValueError("a format needs a name")
        try:
            spec_of(self)
        except ValueError as error:
            raise ValueError(f"format {self.name!r} cannot be used: {error}") from None


@lru_cache(maxsize=256)
def spec_of(format: Format) -> FormatSpec:
    literals, slots = _split(format.template)
    if slots[:1] not in (["call"], ["name"]) or slots[1:] not in _LATER_SLOTS[slots[0]]:
        raise ValueError("its template needs {call}, or {name} and then {arguments} or {parameters}")
    if ("parameters" in slots) != (format.parameter is not None):
        raise ValueError("{parameters} and parameter= go together")
    marker = literals[0].strip()
    if _PROSE.fullmatch(marker) and not _CAPITALS.search(marker):
        raise ValueError(f"it could not be told from prose, since it begins with {marker!r}; begin it with a marker")

    start = ("{apart}" if re.match(r"\w", marker, re.ASCII) else "") + escape(literals[0].lstrip())
    if slots == ["call"]:
        body = Objects(separator="\n")
        close = _closer(literals[1:])
        return FormatSpec(format.name, "", body, open=start, close=close, between="\n", repeats=True, is_custom=True)
    head = f"{start}{{gap}}{{name}}{escape(literals[1])}"
    tail = _closer(literals[2:])
    arguments = Header() if format.parameter is None else _tags(format.parameter, tail)
    spec = FormatSpec(format.name, "", arguments, head=head, tail=tail, between="\n", is_custom=True)
    opening = spec.opening.exact.match(spec.render([CallToRender("tool_1", {"key_1": "v"}, "")]))
    if not opening or opening["name"] != "tool_1" or tail.lstrip().startswith("{name}"):
        raise ValueError("its {name} or {key} runs into the text next to it; put a space or a sign between them")
    return spec


_LATER_SLOTS: dict[str, list[list[str]]] = {
    "call": [[]],
    "name": [["arguments"], ["parameters"], ["arguments", "name"], ["parameters", "name"]],
}


def _closer(literals: list[str]) -> str:
    template = "{name}".join(map(escape, literals)).rstrip()
    return template + "{before_no_word}" if template.endswith("```") else template  # "```tool" opens a fence


def _tags(parameter: str, tail: str) -> Tags:
    literals, slots = _split(parameter)
    if slots != ["key", "value"]:
        raise ValueError("its parameter needs {key} and then {value}")
    before, between, after = literals
    if not all(text.strip() for text in (before, between, after, tail)):
        raise ValueError("a value is raw text, so markers must stand around {key} and {value}, and end the call")
    padding = (between[len(between.rstrip()) :], after[: -len(after.lstrip())])
    return Tags(
        opener=f"{escape(before.lstrip())}{{gap}}{{plain_key}}{escape(between.rstrip())}",
        closer=escape(after.strip()),
        newlines="data" if any(padding) else "padding if both",
        padding=padding if any(padding) else None,
        after=after[len(after.rstrip()) :],
    )


def _split(template: str) -> tuple[list[str], list[str]]:
    """Its literal texts, and the slots between them."""
    if len(template) > _MAX_TEMPLATE:
        raise ValueError(f"a template is longer than the limit of {_MAX_TEMPLATE} characters")
    parts = _SLOT.split(template.removeprefix("\ufeff").replace("\r\n", "\n"))
    return parts[::2], parts[1::2]


# Choosing formats

FORMATS: dict[str, FormatSpec] = {spec.name: spec for spec in SPECS if spec.models is not VARIANT}
ALL = "all"

Formats = Iterable[str | Format] | Format
Selection = tuple[str | Format, ...]
"""Formats that have been checked: a user's own, the names of built-in ones, or `ALL`."""


def spec_for(format: str | Format) -> FormatSpec:
    """The spec that renders a format."""
    if isinstance(format, Format):
        return spec_of(format)
    if not isinstance(format, str):
        raise TypeError(f"a format must be a name or a Format, not {type(format).__name__}")
    try:
        return FORMATS[format.strip().lower()]
    except KeyError:
        raise ValueError(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}") from None


def select(formats: Formats | None) -> Selection:
    if formats is None:
        return (ALL,)
    listed = [formats] if isinstance(formats, str | Format) else list(formats)
    custom = dict.fromkeys(format for format in listed if isinstance(format, Format))
    names = {_name_of(format) for format in listed if not isinstance(format, Format)}
    return (*custom, *([ALL] if ALL in names else sorted(names)))


def specs_in(selection: Selection) -> list[FormatSpec]:
    """A user's own come first, so that they read what a built-in one could too."""
    custom = [spec_of(format) for format in selection if isinstance(format, Format)]
    return custom + [spec for spec in SPECS if ALL in selection or spec.name in selection]


def _name_of(format: str) -> str:
    name = format.strip().lower() if isinstance(format, str) else None
    return name if name in (ALL, IMPROVISED) else spec_for(format).name
