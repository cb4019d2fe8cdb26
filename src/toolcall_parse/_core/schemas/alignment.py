"""Reads arguments by their schema, wherever there is just one way to read them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

from ..exact_json import canonical
from ..grammars.builder import Notes, Untyped
from ..grammars.objects import ARGUMENT_KEYS, NAME_KEYS
from ..grammars.values import NOTHING, decode, literal
from .plain import Budget, OverBudgetError
from .shapes import TYPE_OF, UNKNOWN, Shape
from .validation import Validator

if TYPE_CHECKING:
    from .keywords import Check


# Gives a tag's text the type that the schema asks for, and finds arguments that stand in the wrong place. What has no
# clear reading stays as it is, and then fails validation.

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


# Reads arguments by their schema: `"NEWEST"` for `"newest"`, `null` for an optional value, one item for a list. A value
# that fits its schema has one reading, itself. For any other, every rule is tried, in each branch of a union, and the
# results that fit are kept. The arguments change only if exactly one result is left. Each pair of a value and a schema
# is worked out once, so a recursive union costs no more than a plain object.

_CONTAINERS = frozenset((dict, list))
_SIGNS = re.compile(r"\A-|-\Z|\d+")
_LONG_WORD = re.compile(r"[^\W\d_]{3}")
_NUMBER = re.compile(r"(?<![\w.])-?\d[\w.+-]*")
_NOT_ONE_ITEM = re.compile(
    r"[\s,;，、；]"  # "red, green" may be two, and "ls -la /tmp" three
    r"""|\A[\[(<>"']|["'\]>]\Z"""  # what is left of a list that broke
    r"|\A(?:null|none)?\Z",  # it may be none
    re.IGNORECASE,
)


def respell_keys(value: Any, shape: Shape, notes: Notes) -> Any:
    """Write `dryRun` as `dry_run`, at any depth, even where the schema takes it. Returns `value` if no key changes."""
    if shape is UNKNOWN or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        if _CONTAINERS.isdisjoint(map(type, value)):
            return value
        items = [respell_keys(item, shape.member(index), notes) for index, item in enumerate(value)]
        return value if all(map(is_, items, value)) else items
    is_flat = _CONTAINERS.isdisjoint(map(type, value.values()))
    if is_flat and shape.keys.issuperset(value):  # as nearly every call is
        return value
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


def _by_letters(words: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for word in words:
        groups.setdefault(_letters_of(word), []).append(word)
    return groups


def _letters_of(word: str) -> str:
    return _without_joiners(word.casefold())


def _without_joiners(word: str) -> str:
    return word.replace("_", "").replace("-", "")


def _is_spelling_of(written: str, word: str) -> bool:
    """A sign is no spelling: "-date" sorts the other way than "date". Nor is "1-2" a way to write "12"."""
    if _letters_of(written) != _letters_of(word) or _SIGNS.findall(written) != _SIGNS.findall(word):
        return False
    # In a word of one or two letters, the case is the meaning: "mW" and "MW", "1m" and "1M".
    return bool(_LONG_WORD.search(word)) or _without_joiners(written) == _without_joiners(word)


def align(arguments: dict[str, Any], written: str, validator: Validator, notes: Notes) -> dict[str, Any]:
    """For arguments that are invalid. `written` is the call's text.

    With no one valid reading, each argument that has one still gets it, so that the model is told of the real fault.
    """
    with suppress(OverBudgetError, RecursionError, MemoryError), validator.checking(Budget()) as check:
        # "5" for a number or a list of numbers is 5. So reading strings by their type comes before any other rule.
        for only_types in (True, False):
            readings = _Aligner(check, written, only_types=only_types).readings_or_none(arguments, check.root)
            if len(readings) == 1 and isinstance(readings[0].value, dict):
                return _taken(readings[0], check.shapes.of(check.root), notes)
        each = _Aligner(check, written, only_types=False).each_member(arguments)
        return _taken(each, UNKNOWN, notes) if not check.fits(each.value, check.root) else arguments
    return arguments


def _taken(reading: _Reading, shape: Shape, notes: Notes) -> dict[str, Any]:
    for repair in reading.repairs:
        notes.repair(repair)
    # In {"dry_run": null, "dryRun": true}, the declared key is absent only now.
    arguments: dict[str, Any] = respell_keys(reading.value, shape, notes)
    return arguments


class _Reading(NamedTuple):
    value: Any
    repairs: tuple[str, ...] = ()

    def after(self, repairs: Iterable[str]) -> _Reading:
        return _Reading(self.value, tuple(dict.fromkeys([*repairs, *self.repairs])))


_LEFT_OUT = _Reading(NOTHING, ("omitted_empty",))


class _AmbiguousError(Exception):
    """A member has two readings, and so has all that holds it."""


class _Aligner:
    def __init__(self, check: Check, written: str, *, only_types: bool) -> None:
        self._check = check
        self._written = written
        self._only_types = only_types
        self._known: dict[tuple[int, int], list[_Reading]] = {}

    def readings_or_none(self, value: Any, schema: Any) -> list[_Reading]:
        try:
            return self._readings(value, schema)
        except _AmbiguousError:
            return []

    def each_member(self, arguments: dict[str, Any]) -> _Reading:
        shape = self._check.shapes.of(self._check.root)
        chosen = {}
        for key, value in arguments.items():
            readings = self.readings_or_none(value, shape.member(key).schema)
            is_left_out = not readings and _may_be_left_out(key, value, shape)
            chosen[key] = readings[0] if len(readings) == 1 else _LEFT_OUT if is_left_out else _Reading(value)
        return _object_of(chosen) if any(reading.repairs for reading in chosen.values()) else _Reading(arguments)

    def _readings(self, value: Any, schema: Any) -> list[_Reading]:
        """Those that fit the schema, each once."""
        if self._check.fits(value, schema):
            return [_Reading(value)]
        key = (id(value), id(schema))  # the check keeps each value that it has seen, so no id is used twice
        if key not in self._known and schema is not False:
            self._known[key] = []  # a list of lists of … would wrap the same item for ever
            candidates = [*self._converted(value, schema), *self._through_parts(value, schema)]
            fitting = [each for each in candidates if self._check.fits(each.value, schema)]
            self._known[key] = _distinct(fitting)
        return self._known.get(key, [])

    # The value itself, as another

    def _converted(self, value: Any, schema: dict[str, Any]) -> Iterator[_Reading]:
        if not schema.keys() & {"type", "enum", "const"}:  # its parts will say what is asked for
            return
        shape = self._check.shapes.of(schema)
        for converted in self._conversions(value, shape):
            notes = Notes()
            respelt = respell_keys(converted.value, shape, notes)
            fits = self._check.fits(respelt, schema)
            for reading in [_Reading(respelt)] if fits else self._through_parts(respelt, schema):
                yield reading.after([*converted.repairs, *notes.repairs])

    def _conversions(self, value: Any, shape: Shape) -> Iterator[_Reading]:
        if isinstance(value, str):
            notes = Notes()
            parsed = parse_as(value, shape.types - {"string"}, notes, is_closed=False)
            if parsed is not NOTHING:
                yield _Reading(parsed, (*notes.repairs, "coerced_type"))
        if self._only_types:
            return
        if isinstance(value, str):
            yield from (_Reading(word, ("enum_spelling",)) for word in shape.words if _is_spelling_of(value, word))
        is_number = TYPE_OF.get(type(value)) in ("integer", "number")
        if is_number and "string" in shape.types and repr(value) in self._numbers:  # 0xFF is not "255"
            yield _Reading(repr(value), ("number_as_string",))
        if "array" in shape.types:
            yield from (_Reading(items, ("wrapped_in_list",)) for items in _lists_for(value, shape.member(0)))

    @cached_property
    def _numbers(self) -> set[str]:
        return set(_NUMBER.findall(self._written))

    # What it holds

    def _through_parts(self, value: Any, schema: dict[str, Any]) -> list[_Reading]:
        """Its members are read first. Then it must fit each part of the schema, and some branch of each union."""
        readings = self._with_members_read(value, schema)
        parts = [*schema.get("allOf", ()), *([self._check.targets[schema["$ref"]]] if "$ref" in schema else ())]
        for branches in [*([part] for part in parts), *filter(None, map(schema.get, ("anyOf", "oneOf")))]:
            readings = [each for reading in readings for branch in branches for each in self._further(reading, branch)]
            readings = _distinct(readings)
        if "if" in schema:
            readings = [each for reading in readings for each in self._further(reading, self._case(reading, schema))]
        return readings

    def _further(self, reading: _Reading, schema: Any) -> list[_Reading]:
        return [each.after(reading.repairs) for each in self._readings(reading.value, schema)]

    def _case(self, reading: _Reading, schema: dict[str, Any]) -> Any:
        return schema.get("then" if self._check.fits(reading.value, schema["if"]) else "else", True)

    def _with_members_read(self, value: Any, schema: dict[str, Any]) -> list[_Reading]:
        if not isinstance(value, dict | list):
            return [_Reading(value)]
        shape = self._check.shapes.of(schema)
        if isinstance(value, dict) and not value.keys() >= set(schema.get("required", ())):
            return []
        found: dict[Any, list[_Reading]] = {}
        for place, member in value.items() if isinstance(value, dict) else enumerate(value):
            found[place] = self._member_readings(place, member, schema, shape)
            if not found[place]:
                return []
        if any(len(readings) > 1 for readings in found.values()):
            raise _AmbiguousError
        chosen = {place: readings[0] for place, readings in found.items()}
        if not any(reading.repairs for reading in chosen.values()):
            return [_Reading(value)]
        whole = _object_of(chosen)
        return [whole if isinstance(value, dict) else whole._replace(value=list(whole.value.values()))]

    def _member_readings(self, place: str | int, member: Any, schema: dict[str, Any], shape: Shape) -> list[_Reading]:
        member_schema = self._check.schema_of_member(place, schema)
        may_be_left_out = not self._only_types and _may_be_left_out(place, member, shape)
        if may_be_left_out and not self._check.fits(member, member_schema):
            return [_LEFT_OUT]
        return self._readings(member, member_schema)


def _may_be_left_out(place: str | int, value: Any, shape: Shape) -> bool:
    """Where a string is asked for, `""` may mean "clear this"."""
    if place not in shape.properties or place in shape.required:
        return False
    return value is None or (value == "" and "string" not in shape.member(place).types)


def _lists_for(value: Any, item: Shape) -> Iterator[list[Any]]:
    """The lists that it may stand for. XML makes `{"item": …}` of one."""
    if isinstance(value, dict) and value.keys() == {"item"}:
        inner = value["item"]
        yield from [inner] if isinstance(inner, list) else _lists_for(inner, item)
        if "item" not in item.keys:
            return
    if _is_one_item(value, item):
        yield [value]


def _is_one_item(value: Any, item: Shape) -> bool:
    if isinstance(value, str):
        may_be_object = value.lstrip().startswith("{") and "string" in item.types
        return not (may_be_object or _NOT_ONE_ITEM.search(value))
    if isinstance(value, dict):  # not {"0": …, "1": …}
        unknown = value.keys() - item.keys - respellings(value, item).keys()
        return bool(value) and (not unknown or item.takes_other_keys) and not all(map(str.isdigit, value))
    if isinstance(value, list):  # not one that merely has too many items
        return bool(value) and item.types <= {"array", "null"}
    return value is not None


def _object_of(members: dict[Any, _Reading]) -> _Reading:
    value = {place: reading.value for place, reading in members.items() if reading is not _LEFT_OUT}
    return _Reading(value).after(repair for reading in members.values() for repair in reading.repairs)


def _distinct(readings: list[_Reading]) -> list[_Reading]:
    if len({id(reading.value) for reading in readings}) <= 1:
        return readings[:1]
    return list({canonical(reading.value): reading for reading in reversed(readings)}.values())
