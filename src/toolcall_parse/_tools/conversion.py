"""From text to the type that the schema asks for. What has no clear reading stays text, and fails validation."""

from __future__ import annotations

import re
from typing import Any

from .._grammars.literals import NOTHING, literal
from .._grammars.notes import Notes
from .._grammars.sink import Untyped
from .._grammars.values import decode
from .shapes import TYPE_OF, Shape

_OTHER_VALUE = re.compile(r"\s*(?:[\d\[{(.+-]|true|false|null|none)", re.IGNORECASE)
_SMALL_INTEGER = re.compile("0|[1-9][0-9]{0,17}").fullmatch
_PYTHON_SPELLINGS = {"single_quotes", "python_literal"}


def type_tagged(value: Any, shape: Shape, notes: Notes) -> Any:
    """Give every tag's text its type. That is reading, not a repair."""
    if isinstance(value, Untyped):
        return _read_tag(value, shape, notes)
    if isinstance(value, dict):
        return {key: type_tagged(item, shape.member(key), notes) for key, item in value.items()}
    if isinstance(value, list):
        return [type_tagged(item, shape.member(index), notes) for index, item in enumerate(value)]
    return value


def stays_text(start: Untyped, shape: Shape) -> bool:
    """Whether a tag's text that begins like this is a string, however it goes on."""
    if "string" not in shape.types or (start.is_json and start.text.lstrip().startswith('"')):
        return False
    return len(shape.types) == 1 or not _OTHER_VALUE.match(start.text)


def _read_tag(tag: Untyped, shape: Shape, notes: Notes) -> Any:
    text, types = tag.text, shape.types
    if tag.is_json and text.lstrip().startswith('"'):
        trial = Notes()
        value = decode(text, trial)
        return text if trial.fault or trial.repairs else value
    if "string" not in types:
        if "integer" in types and _SMALL_INTEGER(text):
            return int(text)
        if not text.strip() and (empty := types & {"array", "object"}):
            return [] if "array" in empty else {}
        value = parse_as(text, types | {"null"}, notes, is_closed=True)  # an optional value is then left out
        return text if value is NOTHING else value
    if len(types) == 1 or not _OTHER_VALUE.match(text) or text in shape.words:
        return text
    # A string is allowed too, so only the exact spelling of another value is that value: 1.10 stays text.
    trial = Notes()
    value = parse_as(text, types, trial, is_closed=False)
    if value is NOTHING or trial.repairs:
        return text
    is_exact = isinstance(value, dict | list) or text in (str(value), str(value).lower().replace("none", "null"))
    return value if is_exact or tag.is_json else text


def parse_as(text: str, types: frozenset[str], notes: Notes, *, is_closed: bool) -> Any:
    """`NOTHING` if the text is none of these."""
    word, trial = text.strip(), Notes()
    if word.startswith(("{", "[", "(")) and types & {"array", "object"}:
        value = decode(word, trial, is_closed=is_closed)
    else:
        value = literal(word.lower() if word.lower() in ("true", "false", "null") else word, python=True)
    if isinstance(value, float) and "number" not in types and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if trial.fault or TYPE_OF.get(type(value)) not in types:
        return NOTHING
    for name in trial.repairs:
        if name not in _PYTHON_SPELLINGS:
            notes.repair(name)
    return value
