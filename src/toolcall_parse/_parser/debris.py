"""Markup that a server's own parser has left in a string or a key, where it ran on past the value's end.

Markup in mid-text is data, and so is a pair of tags. It is debris where it runs to the string's end, as in
`ls</parameter>`, or opens a parameter that the call lacks.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from .._formats import RECORDS
from .._formats.record import Marking
from .._grammars.braces import Braces
from .._grammars.markup import Marker, TagMarkup, unpaired
from .._grammars.tags import Tags
from .._text.patterns import Pattern
from .._text.templates import any_of

SEAL = "\t"
"""Ends the arguments of a call that we read ourselves, if its data looks like debris. No server's parser ran on there,
and that must still be known when the call is read again, from the history or from a wrapped client."""

may_hold_debris = re.compile(r"<[/|｜a-z]").search
_SPECIAL_TOKEN = re.compile(r"<[|｜]|<escape>|<\w+\|>").match


def key_with_debris(arguments: dict[str, Any], tool: str, declared: Collection[str]) -> str | None:
    lacking = [key for key in declared if key not in arguments]
    for key, value in arguments.items():
        texts = filter(may_hold_debris, _strings_in({key: value}))
        if any(_runs_to_the_end(text, tool) or _opens_one_of(lacking, text, key) for text in texts):
            return key
    return None


def _strings_in(value: Any) -> Iterator[str]:
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, str):
            yield item


def _runs_to_the_end(text: str, tool: str) -> bool:
    markers = unpaired(_markup().markers(text, [tool]))
    if not markers:
        return False
    last = markers[-1]
    if not text[last.end :].strip() and (last.closes or _SPECIAL_TOKEN(text, last.start)):
        return True
    return _has_opened_another_value(text, markers)


def _has_opened_another_value(text: str, markers: list[Marker]) -> bool:
    """Whether only markup leads from a closer to a value that is still open: `</parameter>…<parameter=line>pwd`."""
    follows_closer = False
    for earlier, marker in pairwise(markers):
        is_next = not text[earlier.end : marker.start].strip()
        follows_closer = is_next and (follows_closer or earlier.closes)
        if follows_closer and _value_opener().exact.match(text, marker.start):
            return True
    return False


def _opens_one_of(lacking: list[str], text: str, key: str) -> bool:
    return bool(lacking and _markup().swallowed(text, key, lacking, ()))


@cache
def _markup() -> TagMarkup:
    """That of all formats at once, since nothing says which one the server parsed."""
    records = [record for record in RECORDS if record.marking is Marking.RESERVED]
    around = [template for record in records for template in (record.open, record.head, record.tail, record.close)]
    around += [record.body.delimiter for record in records if isinstance(record.body, Braces)]
    return TagMarkup(around, [template for body in _tagged_bodies() for template in (body.opener, body.closer)])


@cache
def _value_opener() -> Pattern:
    return any_of(body.opener for body in _tagged_bodies())


def _tagged_bodies() -> list[Tags]:
    return [record.body for record in RECORDS if isinstance(record.body, Tags) and not record.body.key_is_tag]
