"""Strings in which a server's own parser has run on past a value's end."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from typing import Any

from .._formats import RECORDS
from .._formats.record import closer_source
from .._grammars.tags import Tags
from .._text.patterns import GAP, either
from .._text.templates import pattern_of


def leaking_key(arguments: dict[str, Any], tool: str, absent: Collection[str]) -> str | None:
    """The key of a string that holds its own closing tag, and then a call's closer or an absent parameter."""
    for key, text in arguments.items():
        if isinstance(text, str) and ("</" in text or "<|" in text) and _runs_on(text, key, tool, absent):
            return key
    return None


def _runs_on(text: str, key: str, tool: str, absent: Collection[str]) -> bool:
    value_opener, value_closer, call_closer = _tags()
    absent_opener = rf"<(?:[^<>\n]{{0,48}}[\s\"'=]|\w*key>)?{either(map(re.escape, absent))}[\"']?[\s<>]"
    sequel = re.compile(rf"{GAP}(?:{call_closer}|</{re.escape(tool)}>|{absent_opener})")
    depth = 0
    for tag in re.finditer(rf"(<{re.escape(key)}[\s>]|{value_opener})|</{re.escape(key)}>|{value_closer}", text):
        if tag[1]:
            depth += 1
        elif depth:  # it closes a tag that the string opened itself
            depth -= 1
        elif sequel.match(text, tag.end()):
            return True
    return False


@cache
def _tags() -> tuple[str, str, str]:
    """A value's opener, its closer and a call's closer, in any tagged format."""
    formats = [(format, format.body) for format in RECORDS if isinstance(format.body, Tags)]
    fixed = [(format, body) for format, body in formats if not body.key_is_tag]
    return (
        either(pattern_of(body.opener) for _, body in fixed),
        either(pattern_of(body.closer) for _, body in fixed),
        either(closer_source(closer) for format, _ in fixed for closer in format.closers),
    )
