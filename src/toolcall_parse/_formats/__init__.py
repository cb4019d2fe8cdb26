"""Every format and every reasoning marker, as data. This file turns the option `formats` into their specs."""

from __future__ import annotations

from collections.abc import Iterable

from .._grammars.builder import IMPROVISED
from .builtin import SPECS
from .custom import Format, spec_of
from .spec import VARIANT, FormatSpec

__all__ = [
    "ALL",
    "FORMATS",
    "IMPROVISED",
    "SPECS",
    "Format",
    "Formats",
    "Selection",
    "select",
    "spec_for",
    "specs_in",
]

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
