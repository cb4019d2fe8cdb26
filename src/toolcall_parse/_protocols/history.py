"""A request's history as rounds of calls and their results, in any protocol."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._reply import Json
from .base import Request


@dataclass
class Round:
    """What the assistant said in one go, and the results that follow it. A user's turn is a round with no calls."""

    turns: list[Json] = field(default_factory=list)
    answered: list[tuple[Json, Json]] = field(default_factory=list)
    """Each call that has a result, with that result."""
    unanswered: list[Json] = field(default_factory=list)
    strays: list[Json] = field(default_factory=list)
    """The turns whose results answer none of its calls."""


def rounds_of(request: Request) -> list[Round]:
    rounds = [Round()]
    last_role = None
    for turn in request.turns:
        role = request.role_of(turn)
        if role == "user" or (role == "assistant" and last_role != "assistant"):
            rounds.append(Round())
        if role not in ("system", "other"):
            last_role = role
        current = rounds[-1]
        current.turns.append(turn)
        current.unanswered += request.calls_in(turn)
        were_paired = [_pair(result, current, request) for result in request.results_in(turn)]
        if were_paired and not any(were_paired):
            current.strays.append(turn)
    return rounds


def _pair(result: Json, current: Round, request: Request) -> bool:
    """By id. Ollama's calls and results may have none, and then go by their order."""
    result_id = result.get(request.keys.result_id)
    for call in current.unanswered:
        call_id = call.get(request.keys.call_id)
        if call_id == result_id or not (call_id and result_id):
            current.unanswered.remove(call)
            current.answered.append((call, result))
            return True
    return False
