"""Every format and every reasoning marker, as data."""

from __future__ import annotations

from collections.abc import Iterable

from .builtin import IMPROVISED, RECORDS
from .custom import Format, record_of
from .record import VARIANT, Record

__all__ = [
    "ALL",
    "FORMATS",
    "IMPROVISED",
    "RECORDS",
    "Format",
    "Formats",
    "Selection",
    "record_for",
    "records_in",
    "select",
]

FORMATS: dict[str, Record] = {record.name: record for record in RECORDS if record.models is not VARIANT}
ALL = "all"

Formats = Iterable[str | Format] | Format
Selection = tuple[str | Format, ...]
"""Formats that have been checked: a user's own, the names of built-in ones, or `ALL`."""


def record_for(format: str | Format) -> Record:
    """The record that renders a format."""
    if isinstance(format, Format):
        return record_of(format)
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


def records_in(selection: Selection) -> list[Record]:
    """A user's own come first, so that they read what a built-in one could too."""
    custom = [record_of(format) for format in selection if isinstance(format, Format)]
    return custom + [record for record in RECORDS if ALL in selection or record.name in selection]


def _name_of(format: str) -> str:
    name = format.strip().lower() if isinstance(format, str) else None
    return name if name in (ALL, IMPROVISED) else record_for(format).name
