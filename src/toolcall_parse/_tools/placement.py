"""Whether the arguments stand where the schema expects them, and under the keys that it declares."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from operator import is_
from typing import Any

from .._grammars.notes import Notes
from .._grammars.sink import Untyped
from .._grammars.values import decode
from .shapes import UNKNOWN, Shape

_WRAPPERS = ("arguments", "input")
_OTHER_WRAPPERS = ("args", "parameters", "params", "properties", "kwargs")
"""These are wrappers only around keys that the tool declares."""


def unwrap(arguments: dict[str, Any], shape: Shape, notes: Notes) -> dict[str, Any]:
    """Take the arguments out of a lone `arguments` or `input` that the tool cannot take as one of them."""
    while len(arguments) == 1:
        ((key, value),) = arguments.items()
        may_be_argument = key in shape.keys or (shape.takes_other_keys and not shape.required)
        if may_be_argument or key not in (*_WRAPPERS, *_OTHER_WRAPPERS):
            break
        trial = Notes()
        inner = _object_in(value, trial)
        if inner is None or not (key in _WRAPPERS or (inner and shape.properties.issuperset(inner))):
            break
        arguments = inner
        for repair in ("wrapped_arguments", *trial.repairs):
            notes.repair(repair)
    return arguments


def respell_keys(value: Any, shape: Shape, notes: Notes) -> Any:
    """Write `dryRun` as `dry_run`, at any depth. Returns `value` itself if no key changes."""
    if shape is UNKNOWN or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        items = [respell_keys(item, shape.member(index), notes) for index, item in enumerate(value)]
        return value if all(map(is_, items, value)) else items
    declared_as = respellings(value, shape)
    members = {}
    for written, item in value.items():
        key: str = declared_as.get(written) or written
        members[key] = respell_keys(item, shape.member(key), notes) if isinstance(item, dict | list) else item
    if declared_as:
        notes.repair("argument_name")
    return members if declared_as or not all(map(is_, members.values(), value.values())) else value


def respellings(written: Collection[str], shape: Shape) -> dict[str, str]:
    """For each undeclared key, the one absent key that it differs from only in letter case, `_` or `-`."""
    if shape.keys.issuperset(written):
        return {}
    undeclared = _by_letters(key for key in written if key not in shape.keys)
    absent = _by_letters(shape.keys.difference(written))
    pairs = ((keys, absent.get(letters, [])) for letters, keys in undeclared.items())
    return {keys[0]: declared[0] for keys, declared in pairs if len(keys) == len(declared) == 1}


def _by_letters(keys: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key in keys:
        groups.setdefault(key.casefold().replace("_", "").replace("-", ""), []).append(key)
    return groups


def _object_in(value: Any, trial: Notes) -> dict[str, Any] | None:
    text = value.text if isinstance(value, Untyped) else value
    if isinstance(text, str) and text.lstrip().startswith("{"):
        value = decode(text, trial)
    return value if isinstance(value, dict) and not trial.fault else None


def strayed_key(value: Any, shape: Shape, *, lacks_closer: bool) -> str | None:
    """A key that a mended bracket may have put in the wrong object, since the one next to it lacks such a key."""
    if not isinstance(value, dict | list):
        return None
    for place, member in value.items() if isinstance(value, dict) else enumerate(value):
        key = strayed_key(member, shape.member(place), lacks_closer=lacks_closer)
        if key is None and isinstance(value, dict):
            key = _strayed_between(value, shape, member, shape.member(place), lacks_closer)
        if key is not None:
            return key
    return None


def _strayed_between(
    outer: dict[str, Any], shape: Shape, inner: Any, inner_shape: Shape, lacks_closer: bool
) -> str | None:
    """Compare an object with each one that a bracket at the end of its member `inner` closes."""
    is_last = inner is next(reversed(outer.values()))
    while isinstance(inner, dict | list):
        keys: list[str] = list(inner) if isinstance(inner, dict) else []
        for key in keys:
            # Where both objects declare it, only the last key could be either's.
            fits_both = lacks_closer and is_last and key == keys[-1] and len(keys) > 1
            if key in shape.properties and key not in outer and (key not in inner_shape.properties or fits_both):
                return key
        for key in sorted(inner_shape.properties - shape.properties):
            if key in outer and key not in keys:
                return key
        if not inner:
            return None
        place: Any = keys[-1] if keys else len(inner) - 1
        inner = inner[place]
        inner_shape = inner_shape.member(place)
    return None
