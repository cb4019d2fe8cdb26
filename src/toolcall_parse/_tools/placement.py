"""Whether the arguments stand where the schema expects them."""

from __future__ import annotations

from typing import Any

from .._grammars.notes import Notes
from .._grammars.objects import ARGUMENT_KEYS, NAME_KEYS
from .._grammars.sink import Untyped
from .._grammars.values import decode
from .shapes import Shape

_WRAPPERS = (*ARGUMENT_KEYS, "properties")  # a model may copy the last from the schema


def unwrap(
    arguments: dict[str, Any], name: str, shape: Shape, notes: Notes, *, is_closed: bool = False
) -> dict[str, Any]:
    """Take the arguments out of `{"arguments": …}`, or out of an echo of the whole call to `name`.

    A key that the tool could take as an argument is no wrapper. With `is_closed`, it takes only those that it declares.
    """
    may_be_argument = shape.takes_other_keys and not (shape.required or is_closed)
    while wrapper := next((key for key in _WRAPPERS if key in arguments and key not in shape.keys), None):
        others = {key: value for key, value in arguments.items() if key != wrapper}
        is_wrapper = _is_echo(others, name) if others else not may_be_argument
        trial = Notes()
        inner = _object_in(arguments[wrapper], trial) if is_wrapper else None
        if inner is None:
            break
        arguments = inner
        for repair in ("wrapped_arguments", *trial.repairs):
            notes.repair(repair)
    return arguments


def _is_echo(members: dict[str, Any], name: str) -> bool:
    """Whether they only name the call, as in {"type": "function", "name": "run"}."""
    texts = {key: value.text if isinstance(value, Untyped) else value for key, value in members.items()}
    if texts.get("type") == "function":
        del texts["type"]
    return bool(texts) and all(key in NAME_KEYS and text in (name, f"functions.{name}") for key, text in texts.items())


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
