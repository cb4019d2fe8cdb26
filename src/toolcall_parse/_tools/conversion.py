"""Gives a tag's text the type that the schema asks for, and finds arguments that stand in the wrong place.

What has no clear reading stays as it is, and then fails validation.
"""

from __future__ import annotations

import re
from typing import Any

from .._grammars.builder import Notes, Untyped
from .._grammars.literals import NOTHING, literal
from .._grammars.objects import ARGUMENT_KEYS, NAME_KEYS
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
    text = tag.text
    if tag.is_json and text.lstrip().startswith('"'):
        trial = Notes()
        value = decode(text, trial)
        return text if trial.fault or trial.repairs else value
    if "string" not in shape.types:
        return _as_other_than_string(text, shape.types, notes)
    if len(shape.types) == 1 or not _OTHER_VALUE.match(text) or text in shape.words:
        return text
    return _as_string_or_other(tag, shape.types)


def _as_other_than_string(text: str, types: frozenset[str], notes: Notes) -> Any:
    if "integer" in types and _SMALL_INTEGER(text):
        return int(text)
    if not text.strip() and (empty := types & {"array", "object"}):
        return [] if "array" in empty else {}
    value = parse_as(text, types | {"null"}, notes, is_closed=True)  # an optional value is then left out
    return text if value is NOTHING else value


def _as_string_or_other(tag: Untyped, types: frozenset[str]) -> Any:
    """Only the exact spelling of another value is that value: 1.10 stays text."""
    trial = Notes()
    value = parse_as(tag.text, types, trial, is_closed=False)
    if value is NOTHING or trial.repairs:
        return tag.text
    spellings = (str(value), str(value).lower().replace("none", "null"))
    is_exact = isinstance(value, dict | list) or tag.text in spellings
    return value if is_exact or tag.is_json else tag.text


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


# Whether the arguments stand where the schema expects them.

_WRAPPERS = (*ARGUMENT_KEYS, "properties")  # a model may copy the last from the schema


def without_empty_key(arguments: dict[str, Any], notes: Notes) -> dict[str, Any]:
    """gpt-oss writes `{"": {}}` for no arguments."""
    if arguments.get("", NOTHING) not in ("", None, {}, []):
        return arguments
    notes.repair("extra_key")
    return {key: value for key, value in arguments.items() if key}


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
        # Where both objects declare it, only the last key could be either's.
        either = keys[-1] if lacks_closer and is_last and len(keys) > 1 else None
        lacking = shape.properties - outer.keys()
        for key in keys:
            if key in lacking and (key == either or key not in inner_shape.properties):
                return key
        if strays := (inner_shape.properties - shape.properties).intersection(outer).difference(keys):
            return min(strays)
        if not inner:
            return None
        place: Any = keys[-1] if keys else len(inner) - 1
        inner = inner[place]
        inner_shape = inner_shape.member(place)
    return None
