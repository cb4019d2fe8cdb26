"""What a server refuses or drops, and what `wrap` does about it. Each sample asks for a single token."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set

from .._reply import Json
from .._turn.faults import message_in
from .._turn.probes import SAMPLE, SAMPLE_TOOL
from .._turn.record import TurnRecord
from .._turn.remedies import PLAINEST, Remedy
from .._turn.tries import Try

_MAX_MESSAGE = 120
_SYSTEM, _ASK, _TWO_CALLS, _FIRST_RESULT, _SECOND_RESULT, _LATE_SYSTEM, _, _CALL, _RESULT = SAMPLE
_NESTED = {
    "type": "object",
    "properties": {"to": {"$ref": "#/$defs/Name"}, "cc": {"type": ["string", "null"], "default": None}},
    "$defs": {"Name": {"type": "string"}},
}
_SAMPLES: dict[str, Json] = {
    "tools": {"messages": [_SYSTEM, _ASK]},
    "a schema with a reference and a null": {
        "tools": [{"type": "function", "function": {**SAMPLE_TOOL["function"], "parameters": _NESTED}}]
    },
    "a named tool_choice": {"tool_choice": {"type": "function", "function": {"name": SAMPLE_TOOL["function"]["name"]}}},
    "a call and its result": {"messages": [_ASK, _CALL, _RESULT]},
    "two calls at once": {"messages": [_ASK, _TWO_CALLS, _FIRST_RESULT, _SECOND_RESULT]},
    "a late system message": {"messages": [_SYSTEM, _ASK, _CALL, _RESULT, _LATE_SYSTEM]},
}


def diagnosis(ask: Callable[[Json], TurnRecord]) -> Iterator[str]:
    """A line for each sample. `ask` must remember nothing of an earlier one."""
    for name, fields in _SAMPLES.items():
        record = ask({"messages": [_ASK], "tools": [SAMPLE_TOOL], "max_tokens": 1, **fields})
        yield f"{name}: {_finding(record.tries[0], record.tries[-1])}"


def _finding(first: Try, last: Try) -> str:
    if first.was_taken:
        remedies = first.plan.remedies
        return f"the model might not see all of it, so wrap {_in_words(remedies)}" if remedies else "taken"
    message = message_in(first.error.body) if first.error else str(first.exception)
    refusal = f'refused with "{" ".join(message.split())[:_MAX_MESSAGE]}"'
    if last.was_taken:
        return f"{refusal}, so wrap {_in_words(last.plan.remedies)}"
    return f"{refusal}, and wrap cannot mend that"


def _in_words(remedies: Set[Remedy]) -> str:
    if remedies & {Remedy.EMULATION, Remedy.EMULATION_ONCE}:
        return Remedy.EMULATION.value
    if remedies >= PLAINEST:
        return "sends the request in its plainest form"
    return ", and ".join(remedy.value for remedy in Remedy if remedy in remedies)
