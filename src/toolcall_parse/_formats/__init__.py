"""Every format and every reasoning marker, as data."""

from collections.abc import Iterable

from . import code_formats, header_formats, object_formats, tag_formats
from .record import Format

RECORDS = [*object_formats.FORMATS, *header_formats.FORMATS, *tag_formats.FORMATS, *code_formats.FORMATS]
"""Where two records fit the same text, the earlier one reads it."""

FORMATS: dict[str, Format] = {record.name: record for record in RECORDS if record.models}


def format_named(name: str) -> Format:
    try:
        return FORMATS[name.strip().lower()]
    except KeyError:
        raise ValueError(f"unknown format {name!r}; the formats are {', '.join(FORMATS)}") from None


def format_names(formats: Iterable[str]) -> frozenset[str]:
    return frozenset(format_named(name).name for name in ([formats] if isinstance(formats, str) else formats))
