"""JSON objects that hold a name and arguments: `{"name": "f", "arguments": {…}}`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from .._text.buffer import Reader
from .._text.patterns import GAP, NEVER, Pattern, either
from .base import Attempt, Call, Frame, Grammar, NotACall, absent_parameters, excerpt
from .sequence import OUTSIDE, read_sequence
from .values import next_token, read_arguments, read_scalar, read_value, skip_rest

_NAME_KEYS = ("name", "tool_name", "function_name", "tool", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input", "tool_args")
_ID_KEYS = ("id", "tool_call_id", "call_id")
_LABELS = {"type": ("function", "tool_use", "tool_call", "function_call"), "role": ("assistant",)}
_ENVELOPE_KEYS = ("tool_calls", "tool_call")
_NESTING_KEYS = ("function", "function_call")
_MESSAGE_KEYS = ("role", "content", "thought")
_CALL_ID = re.compile(r"(?:call|toolu|chatcmpl)[\w-]*|(?=.*[a-zA-Z])[a-zA-Z0-9]{9}")
_MAX_WRAPPING = 3


def _opening(*keys: str) -> str:
    return rf"""\{{\{{?(?:{GAP}\\n)?{GAP}\\?["']?{either(keys)}\\?["']?{GAP}:"""


_CALL_START = _opening(*_NAME_KEYS, *_ARGUMENT_KEYS, *_ID_KEYS, *_NESTING_KEYS, "type", "index")
ENVELOPE_START = _opening(*_ENVELOPE_KEYS, "function_call", *_MESSAGE_KEYS)
CALLS_START = rf"(?:\[{GAP})?{_CALL_START}"
KEYED_START = rf'\[{GAP}\{{{GAP}"[^"\n]{{1,128}}"{GAP}:{GAP}\{{'
_CALL = Pattern(_CALL_START)
_CALLS = Pattern(rf"(?:\[{GAP})?\{{")


@dataclass(frozen=True)
class Objects(Grammar):
    kind = "JSON objects"
    names_calls = True

    name_key: str | None = "name"
    """`None` where the name is itself the key of the arguments."""
    arguments_key: str = "arguments"
    id_key: str | None = None
    separator: str | None = None
    """What joins calls that are not in a list."""
    envelope: bool = False
    begins: str | None = None

    @property
    def start(self) -> str:
        return self.begins or (r"\{" if self.separator else rf"\[{GAP}[{{\]]")

    @cached_property
    def _usual_start(self) -> Pattern:
        """The name and the key of the arguments, as they are nearly always written, in one stride."""
        name = rf'"{self.name_key}": ?"([\w.-]{{1,128}})"'
        return Pattern(rf'\{{{name}, ?"{self.arguments_key}": ?(?=\{{)' if self.name_key else NEVER)

    def read(self, frame: Frame, depth: int = 0) -> Reader[None]:
        return read_sequence(frame, _CALL, partial(self._read_call, depth=depth))

    def render(self, calls: list[Call]) -> str:
        objects = [json.dumps(self._object_of(call), ensure_ascii=False) for call in calls]
        text = self.separator.join(objects) if self.separator else f"[{', '.join(objects)}]"
        return f'{{"tool_calls": {text}}}' if self.envelope else text

    def _object_of(self, call: Call) -> dict[str, Any]:
        if self.envelope:
            function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
            return {"id": call.id, "type": "function", "function": function}
        if self.name_key is None:
            return {call.name: call.arguments}
        identity = {self.id_key: call.id} if self.id_key else {}
        return {**identity, self.name_key: call.name, self.arguments_key: call.arguments}

    def _read_call(self, frame: Frame, depth: int) -> Reader[None]:
        buffer, attempt = frame.buffer, frame.begin()
        yield from self._read_members(frame, attempt, depth)
        attempt.end = end = buffer.at
        if not frame.attempts or frame.attempts[-1] is not attempt:
            for repair in attempt.repairs:  # it was an envelope, and its calls are read
                frame.attempts[-1].repair(repair)
            return
        if attempt.arguments is None and attempt.fault != "truncated":
            if not frame.explicit:
                raise NotACall
            attempt.arguments = {}
            if (yield from buffer.peek()) == "{" and not (yield from buffer.match(_CALL)):
                attempt.fail(OUTSIDE)
                yield from read_value(frame, attempt)
                attempt.end = buffer.at
            buffer.seek(max(end, attempt.end))
        if attempt.name is None:
            attempt.fail("it has no name")
        elif attempt.beside and (lost := _lost_argument(frame, attempt)):
            attempt.fail(f"{excerpt(lost)} stands outside its arguments")
        elif _is_definition(frame, attempt):
            if not frame.explicit:
                raise NotACall
            attempt.fail("it repeats the tool's definition")

    def _read_members(self, frame: Frame, attempt: Attempt, depth: int) -> Reader[None]:
        buffer, previous = frame.buffer, "{"
        if attempt.name is None and (usual := (yield from buffer.match(self._usual_start, by_words=True))):
            attempt.name, buffer.pos, previous = usual[1], usual.end(), "value"
            yield from read_arguments(frame, attempt, encoded=self.envelope)
            if attempt.fault != "truncated" and buffer.text.startswith("}", buffer.pos):
                buffer.pos += 1
                return
        else:
            buffer.pos += 1
        while attempt.fault != "truncated":
            char = yield from next_token(buffer, attempt)
            if char in ("}", ",") or char == previous == "{":
                buffer.pos += 1
                if char == "{" or previous == ",":
                    attempt.repair("doubled_braces" if char == "{" else "trailing_comma")
                if char == "}":
                    return
                previous = char
            elif char == "{" or (yield from frame.at_edge(char)) or char == "]":
                yield from _end_without_brace(frame, attempt, char, previous)
                return
            else:
                if previous not in ("{", ","):
                    attempt.repair("missing_comma")
                key = yield from read_scalar(buffer, attempt, key=True)
                if (yield from buffer.peek()) != ":" or not isinstance(key, str):
                    attempt.fail("it is not a JSON object")
                    if not (yield from skip_rest(frame, 1)):
                        attempt.cut()
                    return
                buffer.pos += 1
                yield from buffer.peek()
                yield from self._read_member(frame, attempt, key, depth)
                previous = "value"

    def _read_member(self, frame: Frame, attempt: Attempt, key: str, depth: int) -> Reader[None]:
        buffer = frame.buffer
        is_object = buffer.text.startswith("{", buffer.pos)
        is_envelope = not frame.attempts or frame.attempts[-1] is not attempt
        is_blank = attempt.name is None and attempt.arguments is None and not is_envelope
        if is_blank and is_object and (self.name_key is None or frame.offers(key)) and key not in _KNOWN_KEYS:
            attempt.name, key = key, self.arguments_key
            if self.name_key:
                attempt.repair("key_spelling")

        if key in _ARGUMENT_KEYS and not is_envelope:
            if key != self.arguments_key:
                attempt.repair("key_spelling")
            yield from read_arguments(frame, attempt, encoded=self.envelope)
        elif key in _NESTING_KEYS and is_object and depth < _MAX_WRAPPING:
            yield from self._read_members(frame, attempt, depth + 1)
        elif key in _ENVELOPE_KEYS and is_blank and depth < _MAX_WRAPPING and (yield from buffer.match(_CALLS)):
            frame.attempts.pop()
            frame.explicit = True
            yield from self.read(frame, depth + 1)
        elif key in _KNOWN_KEYS or frame.explicit or (attempt.arguments is not None and key != "description"):
            value = yield from read_value(frame, attempt)
            self._note(frame, attempt, key, value, is_envelope)
        else:
            raise NotACall

    def _note(self, frame: Frame, attempt: Attempt, key: str, value: Any, is_envelope: bool) -> None:
        """Take in a member other than the arguments."""
        if attempt.fault or value is None:
            return
        if key in _NAME_KEYS and isinstance(value, str) and attempt.name in (None, value) and not is_envelope:
            attempt.name = value
            if key != self.name_key:
                attempt.repair("key_spelling")
            return
        is_label = value in _LABELS.get(key, ())
        if not is_label and not (key in _ID_KEYS and _CALL_ID.fullmatch(str(value))):
            attempt.beside += (key,)
        if key in _ID_KEYS:
            attempt.id = str(value)
        elif key in _MESSAGE_KEYS and self.envelope and isinstance(value, str) and attempt.name is None:
            frame.prose += value if key != "role" else ""
        elif is_envelope:
            if key in _ARGUMENT_KEYS or key in (frame.parameters(frame.attempts[-1].name) or ()):
                frame.attempts[-1].fail(OUTSIDE)
        elif key != "index" and not is_label:
            attempt.fail(f"{excerpt(key)} stands outside its arguments")


_KNOWN_KEYS = frozenset((*_NAME_KEYS, *_ARGUMENT_KEYS, *_ID_KEYS, *_NESTING_KEYS, *_MESSAGE_KEYS, "type", "index"))


def _end_without_brace(frame: Frame, attempt: Attempt, char: str, previous: str) -> Reader[None]:
    """The object's last brace is missing. That loses nothing if the arguments, or the frame, closed."""
    buffer = frame.buffer
    at_limit = buffer.hit_length and (not char or buffer.ends_within(frame.call_end()))
    has_all = attempt.arguments is not None and attempt.name is not None and previous != ","
    if char == "{" and not (yield from buffer.match(_CALL)):
        attempt.fail(OUTSIDE)
        if not (yield from skip_rest(frame, 1)):
            attempt.cut()
    elif char in ("{", "]") or (yield from frame.is_closing()) or (has_all and not at_limit):
        attempt.repair("missing_closer")
        attempt.is_open = char == "{"
        if key := _swallowed_member(frame, attempt):
            attempt.fail(f"a bracket is missing, so {excerpt(key)} could belong in two places")
    else:
        attempt.cut()


def _swallowed_member(frame: Frame, attempt: Attempt) -> str | None:
    """The call's own `id` or `type`, if the missing brace may be that of the arguments, which then end in it."""
    last = next(reversed(attempt.arguments or {}), "")
    declared = frame.parameters(attempt.name)
    is_the_calls = last in (*_ID_KEYS, "type", "index") and last not in attempt.beside and not attempt.id
    return last if is_the_calls and declared is not None and last not in declared else None


def _lost_argument(frame: Frame, attempt: Attempt) -> str | None:
    """A key such as `id` or `type` is the call's own, unless the tool has such a parameter and it is not given."""
    absent = absent_parameters(frame, attempt)
    return next((key for key in attempt.beside if key in absent), None)


def _is_definition(frame: Frame, attempt: Attempt) -> bool:
    arguments = attempt.arguments or {}
    key = "properties" if isinstance(arguments.get("properties"), dict) else "type"
    if arguments.get("type") != "object" or (key == "type" and len(arguments) > 1):
        return False
    declared = frame.parameters(attempt.name)
    return declared is not None and key not in declared
