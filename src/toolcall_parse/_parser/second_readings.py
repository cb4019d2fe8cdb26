"""Second readings that show only in a call's arguments as a whole."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .._grammars.notes import Notes, excerpt
from .._grammars.objects import ARGUMENT_KEYS
from .._tools.placement import strayed_key
from .._tools.shapes import Shape

_BRACKET_REPAIRS = frozenset(("missing_closer", "extra_closer", "doubled_braces"))
# How C:\temp starts once its \t has become a tab.
_DECODED_PATH = re.compile(r"[A-Za-z]:[\b\f\n\r\t][a-z]")


def check_one_reading(arguments: dict[str, Any], name: str, shape: Shape, notes: Notes) -> None:
    lacks_closer = "missing_closer" in notes.repairs
    if not _BRACKET_REPAIRS.isdisjoint(notes.repairs):
        key = strayed_key(arguments, shape, lacks_closer=lacks_closer)
        if key is not None:
            notes.fail(f"a bracket is missing or extra, so {excerpt(key)} could belong in two places")
    if lacks_closer and any(_is_call_to(name, value) for value in _values_in(arguments)):
        notes.fail("a bracket is missing, and it begins again inside its own arguments")
    if "invalid_escape" in notes.repairs and any(map(_is_decoded_path, _values_in(arguments))):
        notes.fail("its backslashes are not escaped, so a path can be read in two ways")


def _values_in(value: Any) -> Iterator[Any]:
    """The value, and all that it holds."""
    pending = [value]
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)


def _is_call_to(name: str, value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return name in (value.get("name"), value.get("tool_name")) and any(key in value for key in ARGUMENT_KEYS)


def _is_decoded_path(value: Any) -> bool:
    return isinstance(value, str) and bool(_DECODED_PATH.match(value))
