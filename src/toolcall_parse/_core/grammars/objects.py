"""The two grammars of JSON: objects that hold a name and arguments, and arguments alone after a header.

The usual `{"name": "f", "arguments": {…}}` takes one match. Any other object is read member by member, since it may
also be an envelope around calls, a tool's definition, or only data.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from ..buffer import Reader
from ..patterns import BLANKS, GAP, NEVER, Pattern, compiled, either
from . import CallMarkers, CallToRender, Context, Grammar, NotACall
from .builder import CallBuilder, WellFormed, WellFormedBody, excerpt
from .sequence import OUTSIDE, read_sequence, well_formed_sequence
from .values import decode_object, next_token, read_arguments, read_scalar, read_value, skip_rest

NAME_KEYS = ("name", "tool_name", "function_name", "tool", "function", "action")
ARGUMENT_KEYS = (
    *("arguments", "parameters", "args", "params", "input", "kwargs"),
    *("action_input", "tool_input", "tool_args"),
)
"""Every key that stands for the arguments as a whole."""
_ID_KEYS = ("id", "tool_call_id", "call_id")
_LABELS = {"type": ("function", "tool_use", "tool_call", "function_call"), "role": ("assistant",)}
_ENVELOPE_KEYS = ("tool_calls", "tool_call")
_NESTING_KEYS = ("function", "function_call")
_MESSAGE_KEYS = ("role", "content", "thought")
_KNOWN_KEYS = frozenset((*NAME_KEYS, *ARGUMENT_KEYS, *_ID_KEYS, *_NESTING_KEYS, *_MESSAGE_KEYS, "type", "index"))
_CALL_ID = re.compile(r"(?:call|toolu|chatcmpl)[\w-]*|(?=.*[a-zA-Z])[a-zA-Z0-9]{9}")
_MAX_WRAPPING = 3


def _object_with(*keys: str) -> str:
    """The start of an object whose first key is one of these, however it is quoted or escaped."""
    return rf"""\{{\{{?(?:{GAP}\\n)?{GAP}\\?["']?{either(keys)}\\?["']?{GAP}:"""


_CALL_START = Pattern(_object_with(*NAME_KEYS, *ARGUMENT_KEYS, *_ID_KEYS, *_NESTING_KEYS, "type", "index"))
ENVELOPE_START = _object_with(*_ENVELOPE_KEYS, "function_call", *_MESSAGE_KEYS)
CALLS_START = rf"(?:\[{GAP})?{_CALL_START.source}"
KEYED_START = rf'\[{GAP}\{{{GAP}"[^"\n]{{1,128}}"{GAP}:{GAP}\{{'
_CALLS = Pattern(rf"(?:\[{GAP})?\{{")
# The first key follows the brace, and the others a comma.
_FIRST_KEY = compiled(rf"""{BLANKS}(["'])(\w{{1,32}})\1:{BLANKS}(?=[^ \t\r\n])""")
_NEXT_KEY = compiled(f",{_FIRST_KEY.pattern}")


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
        """The name and the key of the arguments, as they are nearly always written."""
        name = rf'"{self.name_key}": ?"([\w.-]{{1,128}})"'
        return Pattern(rf'\{{{name}, ?"{self.arguments_key}": ?(?=\{{)' if self.name_key else NEVER)

    def read(self, context: Context) -> Reader[None]:
        return read_sequence(context, _CALL_START, self.read_call)

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        return well_formed_sequence(opening, self._well_formed_at)

    def _well_formed_at(self, text: str, start: int) -> WellFormed | None:
        before, after = self._around_arguments
        first = before.match(text, start)
        if not first:
            return None
        arguments, end = decode_object(text, first.end())
        last = after.match(text, end)
        if arguments is None or not last or bool(first[1]) == bool(last[1]) or arguments.get("type") == "object":
            return None
        return first[1] or last[1], arguments, text[first.end() : end], False, start, last.end()

    @cached_property
    def _around_arguments(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """What stands before and after the arguments. The name is in one of the two."""
        name = rf'"{self.name_key}": ?"([\w.-]{{1,128}})"' if self.name_key else f"({NEVER})"
        before = rf'\{{{BLANKS}(?:{name},{BLANKS})?"{self.arguments_key}": ?(?=\{{)'
        return compiled(before), compiled(rf"(?:,{BLANKS}{name})?{BLANKS}\}}")

    def read_call(self, context: Context, depth: int = 0) -> Reader[None]:
        buffer = context.buffer
        call = context.begin_call()
        usual = yield from buffer.match(self._usual_start, by_words=True)
        if usual:
            call.name = usual[1]
            buffer.skip(len(usual[0]))
            yield from read_arguments(context, call, is_usually_encoded=self.envelope)
        else:
            buffer.skip(1)
        if usual and buffer.char == "}" and call.fault != "truncated":
            buffer.skip(1)
            call.end = buffer.at
        else:
            yield from _CallObject(self, context, call).read(depth, has_members=bool(usual))
        if call.arguments and call.arguments.get("type") == "object":
            _refuse_definition(context, call)

    def render(self, calls: list[CallToRender]) -> str:
        objects = [json.dumps(self._object_of(call), ensure_ascii=False) for call in calls]
        text = self.separator.join(objects) if self.separator else f"[{', '.join(objects)}]"
        return f'{{"tool_calls": {text}}}' if self.envelope else text

    def _object_of(self, call: CallToRender) -> dict[str, Any]:
        if self.envelope:
            function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
            return {"id": call.id, "type": "function", "function": function}
        if self.name_key is None:
            return {call.name: call.arguments}
        identity = {self.id_key: call.id} if self.id_key else {}
        return {**identity, self.name_key: call.name, self.arguments_key: call.arguments}


def _refuse_definition(context: Context, call: CallBuilder) -> None:
    """Arguments that are a schema show an echoed definition, unless the tool takes such."""
    arguments = call.arguments or {}
    key = "properties" if isinstance(arguments.get("properties"), dict) else "type"
    declared = context.parameters(call.name)
    if declared is None or key in declared or (key == "type" and len(arguments) > 1):
        return
    if not context.is_announced:
        raise NotACall
    call.fail("it repeats the tool's definition")


class _CallObject:
    """The members of one object, read one by one. It is a call, or an envelope around calls."""

    def __init__(self, grammar: Objects, context: Context, call: CallBuilder) -> None:
        self._grammar = grammar
        self._context = context
        self._buffer = context.buffer
        self._call = call
        self._is_envelope = False
        self._has_arguments = False
        """Whether arguments were written, even if they could not be read."""
        self._beside: list[str] = []
        """The keys that stood beside the arguments, and could have been meant as some."""

    def read(self, depth: int, has_members: bool) -> Reader[None]:
        """Read from just after the opening brace, or after a member, and check the whole."""
        context, call = self._context, self._call
        self._has_arguments = has_members
        yield from self._read_members(depth, has_members)
        call.end = self._buffer.at
        if self._is_envelope:
            for repair in call.repairs if context.calls else ():
                context.calls[-1].repair(repair)
            return
        if call.arguments is None and call.fault != "truncated" and not self._has_arguments:
            yield from self._end_without_arguments()
        if call.name is None:
            call.fail("it has no name")
        elif self._beside:
            # A key such as `id` is the call's own, unless the tool has such a parameter and it is not given.
            lacking = call.lacking(context.parameters(call.name))
            for key in (key for key in self._beside if key in lacking):
                call.fail(f"{excerpt(key)} stands outside its arguments")

    def _read_members(self, depth: int, has_members: bool) -> Reader[None]:
        while self._call.fault != "truncated":
            usual = self._buffer.take_now(_NEXT_KEY if has_members else _FIRST_KEY)
            if usual and usual[1] == "'":
                self._call.repair("single_quotes")
            key = usual[2] if usual else (yield from self._read_key(has_members))
            if key is None:
                return
            yield from self._read_member(key, depth)
            has_members = True

    def _read_key(self, has_members: bool) -> Reader[str | None]:
        """Move past the next key and its colon, or else past the object's end."""
        buffer, call = self._buffer, self._call
        previous = "value" if has_members else "{"
        while True:
            char = yield from next_token(buffer, call)
            if char not in ("}", ",") and not char == previous == "{":
                break
            buffer.skip(1)
            if char == "{":
                call.repair("doubled_braces")
            elif previous == ",":
                call.repair("trailing_comma")
            if char == "}":
                return None
            previous = char
        if char in ("{", "]") or (yield from self._context.at_edge(char)):
            yield from self._end_without_brace(char, after_comma=previous == ",")
            return None
        if previous == "value":
            call.repair("missing_comma")
        key = yield from read_scalar(self._context, call, is_key=True)
        if (yield from buffer.peek()) != ":" or not isinstance(key, str):
            call.fail("it is not a JSON object")
            yield from skip_rest(self._context, call)
            return None
        buffer.skip(1)
        yield from buffer.peek()
        return key

    def _read_member(self, key: str, depth: int) -> Reader[None]:
        grammar, call = self._grammar, self._call
        is_object = self._buffer.char == "{"
        is_first = call.name is None and call.arguments is None and not self._is_envelope
        if is_first and is_object and self._names_tool(key):
            call.name = key
            key = grammar.arguments_key
            if grammar.name_key:
                call.repair("key_spelling")

        if key in ARGUMENT_KEYS and not self._is_envelope:
            if key != grammar.arguments_key:
                call.repair("key_spelling")
            yield from read_arguments(self._context, call, is_usually_encoded=grammar.envelope)
        elif not (depth < _MAX_WRAPPING and (yield from self._read_wrapped(key, depth + 1, is_first))):
            yield from self._read_other_member(key)

    def _read_wrapped(self, key: str, depth: int, is_first: bool) -> Reader[bool]:
        """Read `"function": {…}` or `"tool_calls": […]`, if this member is one of those."""
        if key in _NESTING_KEYS and self._buffer.char == "{":
            self._note_nesting()
            self._buffer.skip(1)
            yield from self._read_members(depth, has_members=False)
            return True
        if key in _ENVELOPE_KEYS and is_first and (yield from self._buffer.match(_CALLS)):
            self._note_nesting()
            self._is_envelope = True
            self._context.begin_envelope()
            yield from read_sequence(self._context, _CALL_START, partial(self._grammar.read_call, depth=depth))
            return True
        return False

    def _read_other_member(self, key: str) -> Reader[None]:
        if not self._may_stand_beside(key):
            raise NotACall
        value = yield from read_value(self._context, self._call)
        if self._call.fault:
            return
        if value is None:
            if key not in _KNOWN_KEYS and not self._grammar.envelope:
                self._call.repair("extra_key")
        elif self._is_the_name(key, value):
            self._take_name(key, value)
        else:
            self._take_member(key, value)

    def _note_nesting(self) -> None:
        """The API's shape, inside the markers of a format that has another."""
        if self._context.is_announced and not self._grammar.envelope:
            self._call.repair("mixed_dialect")

    def _names_tool(self, key: str) -> bool:
        """Whether the key is the tool's name, as in {"f": {…}}."""
        return key not in _KNOWN_KEYS and (self._grammar.name_key is None or self._context.offers(key))

    def _may_stand_beside(self, key: str) -> bool:
        """With no marker, an unknown key shows that the object is only data, or a tool's definition."""
        if key in _KNOWN_KEYS or self._context.is_announced:
            return True
        return self._call.arguments is not None and key != "description"

    def _is_the_name(self, key: str, value: Any) -> bool:
        """Another name than the one that the call has is an argument that has strayed."""
        return (
            key in NAME_KEYS and isinstance(value, str) and self._call.name in (None, value) and not self._is_envelope
        )

    def _take_name(self, key: str, name: str) -> None:
        if self._call.name:
            self._call.repair("duplicate_key")
        self._call.name = name
        if key != self._grammar.name_key:
            self._call.repair("key_spelling")

    def _take_member(self, key: str, value: Any) -> None:
        """Take in a member other than the name and the arguments."""
        call = self._call
        is_label = value in _LABELS.get(key, ())
        if not is_label and not (key in _ID_KEYS and _CALL_ID.fullmatch(str(value))):
            self._beside.append(key)
        if key in _ID_KEYS:
            call.id = str(value)
        elif key in _MESSAGE_KEYS and self._grammar.envelope and isinstance(value, str) and call.name is None:
            if key != "role":
                self._context.add_prose(value)
        elif self._is_envelope:
            self._check_beside_calls(key)
        elif key != "index" and not is_label:
            call.fail(f"{excerpt(key)} stands outside its arguments")

    def _check_beside_calls(self, key: str) -> None:
        """After the calls in an envelope, a key may be one that slipped out of the last."""
        for last in self._context.calls[-1:]:
            if key in ARGUMENT_KEYS or key in (self._context.parameters(last.name) or ()):
                last.fail(OUTSIDE)

    def _end_without_arguments(self) -> Reader[None]:
        """Only a marked call may have none, and then no object may follow that could be them."""
        buffer, call = self._buffer, self._call
        if not self._context.is_announced:
            raise NotACall
        call.arguments = {}
        call.repair("missing_arguments")
        if (yield from buffer.peek()) == "{" and not (yield from buffer.match(_CALL_START)):
            call.fail(OUTSIDE)
            yield from read_value(self._context, call)
            call.end = buffer.at
        buffer.seek(call.end)

    def _end_without_brace(self, char: str, *, after_comma: bool) -> Reader[None]:
        """The object's last brace is missing. That loses nothing if the arguments, or the markers, closed."""
        context, buffer, call = self._context, self._buffer, self._call
        if char == "{" and not (yield from buffer.match(_CALL_START)):
            call.fail(OUTSIDE)
            yield from skip_rest(context, call)
            return
        is_whole = call.arguments is not None and call.name is not None and not after_comma
        was_stopped = buffer.is_cut_short and (not char or buffer.ends_within(context.markers.call_end))
        if not (char in ("{", "]") or (yield from context.is_closing()) or (is_whole and not was_stopped)):
            call.cut()
            return
        call.repair("missing_closer")
        call.is_open = char == "{"
        self._check_nothing_swallowed()

    def _check_nothing_swallowed(self) -> None:
        """The missing brace may be that of the arguments, which then end in the call's own `id` or `type`."""
        call = self._call
        last = next(reversed(call.arguments or {}), "")
        declared = self._context.parameters(call.name)
        is_the_calls = last in (*_ID_KEYS, "type", "index") and last not in self._beside and not call.id
        if is_the_calls and declared is not None and last not in declared:
            call.fail(f"a bracket is missing, so {excerpt(last)} could belong in two places")


# JSON arguments alone, after a header that has named the tool: `[TOOL_CALLS]f[ARGS]{…}`.


@dataclass(frozen=True)
class Header(Grammar):
    kind = "header and JSON"

    begins: str = r'\{|"\{'

    @property
    def start(self) -> str:
        return f"(?:{self.begins})"

    def read(self, context: Context) -> Reader[None]:
        return read_arguments(context, context.calls[-1])

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        text, start = opening.string, opening.start("body")
        arguments, end = decode_object(text, start)
        if arguments is None:
            return None
        return [(opening["name"], arguments, text[start:end], False, start, end)], end

    def render(self, calls: list[CallToRender]) -> str:
        return json.dumps(calls[0].arguments, ensure_ascii=False)
