"""From an attempt as written to a call that may be executed, or to the reason why not.

In this order: its syntax, its name, its arguments by their schema, and the tool's own validators.
"""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import cycle, pairwise
from typing import Any

from ..exact_json import dumps_unescaped, loads
from ..formats import Marking
from ..formats.builtin import SPECS
from ..grammars.braces import Braces
from ..grammars.builder import MAX_DEPTH, Attempt, Notes, excerpt
from ..grammars.markup import Marker, TagMarkup, unpaired
from ..grammars.objects import ARGUMENT_KEYS
from ..grammars.tags import Tags
from ..grammars.values import MAX_CALL_SIZE, TOO_LONG, is_too_deep
from ..patterns import Pattern
from ..reply import new_id
from ..results import Reason, RejectedCall, ToolCall, Verdict, call_in, identity_of
from ..schemas import Tool, ToolIndex
from ..schemas.alignment import align, respell_keys, strayed_key, type_tagged, unwrap, without_empty_key
from ..schemas.shapes import UNKNOWN, Shape
from ..templates import any_of

_log = logging.getLogger("toolcall_parse")
_PLAIN_NAME = re.compile(r"[\w-]+").fullmatch
_SURROGATE = re.compile("[\ud800-\udfff]")
_validate_call: Callable[[dict[str, Any]], ToolCall] = ToolCall.__pydantic_validator__.validate_python


class Judge:
    def __init__(self, tools: ToolIndex | None, repair: bool) -> None:
        self._tools = tools
        self._repair = repair
        self._ids: set[str] = set()

    def decide_all(self, attempts: Sequence[Attempt]) -> list[Verdict]:
        if len(attempts) == 1:
            return [self.decide(attempts[0])]
        verdicts = list(map(self.decide, attempts))
        reject_copies(attempts, verdicts)
        return verdicts

    def decide(self, attempt: Attempt) -> Verdict:
        verdict = self._take_as_written(attempt) or self._check(attempt)
        if not attempt.is_unconfirmed:
            return verdict
        target = f" to {excerpt(verdict.name)}" if verdict.name else ""
        message = (
            f"Your reply shows a call{target}, which was not run. If you meant to make it, send the call by itself. "
            "If you did not, answer without it."
        )
        return _reject(attempt, verdict.name, "unconfirmed", message, call_in(verdict))

    def _take_as_written(self, attempt: Attempt) -> ToolCall | None:
        """Most calls need no repair, and have just the types that their schema asks for."""
        name, arguments, tools = attempt.name, attempt.arguments, self._tools
        if attempt.fault or attempt.repairs or not (tools and name):
            return None
        tool = tools.by_name.get(name)
        start, end = attempt.span
        if tool is None or name in tools.own_checks or end - start > MAX_CALL_SIZE:
            return None
        if attempt.is_untyped:
            notes = Notes()
            arguments = type_tagged(arguments, tool.shape, notes)
            if notes.repairs:
                return None
        if not tool.validator.takes_as_is(arguments):
            return None
        text = attempt.source or dumps_unescaped(arguments)
        may_be_escaped = attempt.format is None and "\\u" in text
        return None if may_be_escaped or may_hold_debris(text) else self._call_of(attempt, name, text, ())

    def _check(self, attempt: Attempt) -> Verdict:
        notes = Notes()
        notes.repairs = attempt.repairs
        name, tool = self._resolve(attempt, notes)
        reason, problem = self._fault_of(attempt)
        if reason:
            advice = "send all of it again" if reason == "truncated" else "send it again, well formed"
            return _reject(attempt, name, reason, f"{_subject(name)} cannot be read: {problem}; {advice}.")
        assert name
        arguments, invalidity = self._read_arguments(attempt, name, tool, notes)
        self._check_reading(attempt, arguments, name, tool, notes)
        text = "" if notes.fault else _text_of(attempt, arguments, name, tool, notes)
        if notes.fault:
            return _reject(attempt, name, notes.fault, f"{_subject(name)} cannot be read: {notes.problem}.")
        return self._check_against_tools(attempt, name, self._call_of(attempt, name, text, notes.repairs), invalidity)

    def _check_against_tools(self, attempt: Attempt, name: str, call: ToolCall, invalidity: str | None) -> Verdict:
        if self._tools is not None and name not in self._tools.by_name and not self._may_be_unseen(attempt):
            nearest = self._tools.names.nearest(call.name)
            hint = f"; did you mean {nearest!r}?" if nearest else "."
            return _reject(attempt, name, "unknown_tool", f"There is no tool named {excerpt(call.name)}{hint}", call)
        own_check = self._tools.own_checks.get(name) if self._tools else None
        if own_check and not invalidity:
            invalidity = own_check(call.function.arguments)
        if invalidity:
            message = f"{_subject(name)} has invalid arguments: {invalidity}."
            rejection = _reject(attempt, name, "invalid_arguments", message, call)
            rejection._doubted_keys = () if own_check else self._doubted_keys(name, call)
            return rejection
        if call.repairs:
            _log.debug("repaired a call to %r: %s", name, ", ".join(call.repairs))
        return call

    def _doubted_keys(self, name: str, call: ToolCall) -> tuple[str, ...]:
        """The undeclared ones, if the schema itself takes the call."""
        assert self._tools
        validator = self._tools.by_name[name].validator
        arguments = loads(call.function.arguments)
        keys = validator.undeclared_keys(arguments)
        return tuple(keys) if keys and not validator.schema_problems(arguments) else ()

    def _may_be_unseen(self, attempt: Attempt) -> bool:
        return attempt.format is None and self._tools is not None and self._tools.has_unseen_tools

    def _resolve(self, attempt: Attempt, notes: Notes) -> tuple[str | None, Tool | None]:
        written = attempt.name
        if self._tools is None or written is None:
            return written, None
        if written in self._tools.by_name:
            return written, self._tools.by_name[written]
        name = self._tools.names.resolve(written)
        if name and written in self._tools.names.aliases:  # the server showed the tool under that name
            return name, self._tools.by_name[name]
        may_be_another_tool = self._may_be_unseen(attempt) and _PLAIN_NAME(written)  # `Search` beside our `search`
        if name is None or may_be_another_tool or not self._repair:
            return written, None
        notes.repair("tool_name")
        return name, self._tools.by_name[name]

    def _fault_of(self, attempt: Attempt) -> tuple[Reason | None, str]:
        start, end = attempt.span
        if end - start > MAX_CALL_SIZE:
            return "malformed", TOO_LONG
        if attempt.fault:
            return attempt.fault, attempt.problem
        if attempt.repairs and not self._repair:
            return "malformed", _damage(attempt.repairs)
        if not attempt.name or attempt.name.isspace():
            return "malformed", "it has no name"
        return None, ""

    def _read_arguments(
        self, attempt: Attempt, name: str, tool: Tool | None, notes: Notes
    ) -> tuple[dict[str, Any], str | None]:
        """The arguments with their types, and why they are invalid."""
        arguments = attempt.arguments
        if tool is None:
            return type_tagged(arguments, UNKNOWN, notes) if attempt.is_untyped else arguments, None
        if not tool.shape.keys.issuperset(arguments):
            arguments = unwrap(without_empty_key(arguments, notes), name, tool.shape, notes)
        arguments = respell_keys(arguments, tool.shape, notes)
        if attempt.is_untyped:
            arguments = type_tagged(arguments, tool.shape, notes)
            arguments = respell_keys(arguments, tool.shape, notes)  # a tag may have held JSON
        invalidity = tool.validator.problem(arguments)
        if not self._repair:
            return arguments, invalidity
        if invalidity:
            aligned = align(arguments, attempt.raw, tool.validator, notes)
            if aligned is not arguments:
                arguments = aligned
                invalidity = tool.validator.problem(arguments)
        return arguments, invalidity

    def _check_reading(
        self, attempt: Attempt, arguments: dict[str, Any], name: str, tool: Tool | None, notes: Notes
    ) -> None:
        if notes.repairs:
            check_one_reading(arguments, name, tool.shape if tool else UNKNOWN, notes)
            if not self._repair:
                notes.fail(_damage(notes.repairs))
        start, end = attempt.span
        could_be_deep = attempt.source is None and end - start > 2 * MAX_DEPTH
        if could_be_deep and is_too_deep(arguments):
            notes.fail_too_deep()

    def _call_of(self, attempt: Attempt, name: str, text: str, repairs: tuple[str, ...]) -> ToolCall:
        if not (name.isascii() and text.isascii()):
            name = sendable(name)
            text = sendable(text)
        call_id = attempt.id
        if call_id and _SURROGATE.search(call_id):
            call_id = None
        while not call_id or call_id in self._ids:
            call_id = new_id()
        self._ids.add(call_id)
        fields: dict[str, Any] = {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": text},
            "format": attempt.format,
            "repairs": repairs,
            "span": attempt.span if attempt.format else None,
        }
        return _validate_call({**attempt.extras, **fields} if attempt.extras else fields)


def _text_of(attempt: Attempt, arguments: dict[str, Any], name: str, tool: Tool | None, notes: Notes) -> str:
    """The arguments as JSON. Debris in them fails a server's call, and is data in any other."""
    source = attempt.source if arguments is attempt.arguments else None
    text = source or dumps_unescaped(arguments)
    is_from_server = attempt.format is None
    if is_from_server and attempt.raw.endswith(MARKUP_IS_DATA):
        return text
    # In JSON, a server may have escaped the markup. Go's encoder does.
    key = key_with_debris(arguments, name, tool) if is_from_server or may_hold_debris(text) else None
    if key is None:
        return text
    if not is_from_server:
        return text + MARKUP_IS_DATA
    notes.fail(f"the markup of a call has run into {excerpt(key)} or its value")
    return text


def sendable(text: str) -> str:
    """A lone surrogate cannot be sent back as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _damage(repairs: tuple[str, ...]) -> str:
    return f"it is not as its format has it ({', '.join(repairs)})"


def _subject(name: str | None) -> str:
    return f"The call to {excerpt(name)}" if name else "A tool call"


def _reject(
    attempt: Attempt, name: str | None, reason: Reason, message: str, call: ToolCall | None = None
) -> RejectedCall:
    _log.debug("rejected a call as %s: %s", reason, message)
    span = attempt.span if attempt.format else None
    sent = _as_sent(attempt) if attempt.name and attempt.format is None else None
    is_in_content = attempt.is_unconfirmed or attempt.stays_in_content
    return RejectedCall(reason, name, attempt.raw, message, call, span, is_in_content, sent, attempt.format)


def _as_sent(attempt: Attempt) -> ToolCall:
    function = {"name": sendable(attempt.name or ""), "arguments": sendable(attempt.raw)}
    return _validate_call({**(attempt.extras or {}), "id": sendable(attempt.id or new_id()), "function": function})


# Second readings that show only in a call's arguments as a whole.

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


# Markup that a server's own parser has left in a string or a key, where it ran on past the value's end. Markup in mid-
# text is data, and so is all that is balanced. It is debris where it runs to the string's end, as in `ls</parameter>`,
# or opens a parameter that the call lacks. So is a piece of a special token at the string's edge: `<|North pier<|`.

MARKUP_IS_DATA = "\t"
"""Follows the arguments of a call that we read from text, if they look like debris. No server's parser ran on there,
and that must still be known when the call is read again, from the history or from a wrapped client. Whitespace is the
only thing that JSON ignores and every client keeps."""

_TAG_START = re.compile(r"<[/|｜a-z]").search
_SPECIAL_TOKEN = re.compile(r"<[|｜]|<escape>|<\w+\|>").match
# With a space beside it, `<|` is an operator.
_BEGINS_WITH_PIECE = re.compile(r"""<[|｜](?![^\s<>]{0,64}>)\S|"\|>""").match
_ENDS_WITH_PIECE = re.compile(r"\S<[|｜][^\s<>]{0,32}\Z").search
_LONGEST_PIECE = 36


def may_hold_debris(text: str) -> bool:
    """A search for one character is far quicker than any other, and rules out most texts."""
    return ("<" in text and bool(_TAG_START(text))) or ("|" in text and '"|>' in text)


def key_with_debris(arguments: dict[str, Any], name: str, tool: Tool | None) -> str | None:
    lacking = [key for key in tool.shape.properties if key not in arguments] if tool else []
    for key, value in arguments.items():
        texts = filter(may_hold_debris, _strings_in({key: value}))
        if any(_has_debris(text, key, name, lacking) for text in texts):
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


def _has_debris(text: str, key: str, tool: str, lacking: list[str]) -> bool:
    if _BEGINS_WITH_PIECE(text) or _ENDS_WITH_PIECE(text[-_LONGEST_PIECE:]):
        return True
    is_balanced = not unpaired(_markup().markers(text, [tool, key]))
    if is_balanced:
        return False
    return _runs_to_the_end(text, tool) or bool(lacking and _markup().swallowed(text, key, lacking, ()))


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


@cache
def _markup() -> TagMarkup:
    """That of all formats at once, since nothing says which one the server parsed."""
    specs = [spec for spec in SPECS if spec.marking is Marking.RESERVED]
    around = [template for spec in specs for template in (spec.open, spec.head, spec.tail, spec.close)]
    around += [spec.body.delimiter for spec in specs if isinstance(spec.body, Braces)]
    return TagMarkup(around, [template for body in _tagged_bodies() for template in (body.opener, body.closer)])


@cache
def _value_opener() -> Pattern:
    return any_of(body.opener for body in _tagged_bodies())


def _tagged_bodies() -> list[Tags]:
    return [spec.body for spec in SPECS if isinstance(spec.body, Tags) and not spec.body.key_is_tag]


# A call, or a run of calls, that directly repeats the one before it counts once. Build, edit, build is no repeat.

MAX_RUN = 100


def reject_copies(attempts: Sequence[Attempt], verdicts: list[Verdict]) -> None:
    """Replaces their verdicts."""
    calls = [
        (call.function.name, json.loads(call.function.arguments)) if call else None for call in map(call_in, verdicts)
    ]
    if not _copies_in(calls):  # `==` is quick, but takes true for 1, so it can only rule copies out
        return
    for position in _copies_in(list(map(identity_of, verdicts))):
        verdict = verdicts[position]
        message = f"{_subject(verdict.name)} directly repeats an earlier one. If you do want it twice, send it again."
        verdicts[position] = _reject(attempts[position], verdict.name, "repeated", message, call_in(verdict))


def _copies_in(calls: Sequence[object]) -> set[int]:
    """Their positions. `None` equals nothing. After a repeat, the start of one more round is a copy too."""
    copies: set[int] = set()
    kept: list[int] = []
    loop: Iterator[object] | None = None
    for position, call in enumerate(calls):
        if loop and call == next(loop):
            copies.add(position)
            continue
        kept.append(position)
        size = _size_of_repeat([calls[index] for index in kept[-2 * MAX_RUN :]])
        loop = cycle([calls[index] for index in kept[-size:]]) if size else None
        for _ in range(size):
            copies.add(kept.pop())
    return copies


def _size_of_repeat(calls: list[object]) -> int:
    """How many of the last calls repeat those before them."""
    for size in range(1, len(calls) // 2 + 1):
        if calls[-1] == calls[-1 - size] and calls[-size:] == calls[-2 * size : -size] and None not in calls[-size:]:
            return size
    return 0
