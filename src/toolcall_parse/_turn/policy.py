"""What follows a try. This is the table in docs/turns.md, as pure functions of the tries so far."""

from __future__ import annotations

from collections.abc import Sequence

from .._finish import is_stopped
from .._grammars.builder import excerpt
from .._protocols.base import Request, Round, rounds_of
from .._protocols.prompt import MUST_CALL
from .._protocols.values import SHAPE_ERRORS, function_of, loads
from .._reply import Json
from .._results import (
    NO_ANSWER,
    Extraction,
    RejectedCall,
    ToolCall,
    as_attempt,
    feedback_text,
    is_copy,
    is_explained,
    is_unconfirmed,
    sent_finish_of,
    taken_from_content,
    up_to_first_rejection,
)
from .._text.exact_json import canonical
from .delivery import is_answer, is_blank, is_lost
from .faults import CHOICE_IGNORED, PARSER_FAILED, ServerError
from .plans import Plan, TurnSetup, is_emulated, request_for
from .remedies import Remedy
from .tries import REPEATED_CALL, Try, is_words, standings

EMPTY = "empty_reply"
ANNOUNCED = "announced_step"
DOUBTS = ("unconfirmed", ANNOUNCED, REPEATED_CALL)
"""The reply may be just what the model means, so it is asked only once in a turn."""

# None of these may talk the model into a call that it did not want.
_FEEDBACK = {
    PARSER_FAILED: "The server could not read your reply, so nothing was run. Send it again, well formed.",
    EMPTY: "Your reply was empty, and nothing was run. Go on: give your answer, or call a tool if you need one.",
    ANNOUNCED: "You made no call, so nothing was run. If you need a tool, call it now. If not, give your answer.",
    REPEATED_CALL: (
        "Your last two turns called {names} with the same arguments and got the same result, so this call was not run. "
        "If you do need it again, send it again. If not, try something else, or give your answer."
    ),
    CHOICE_IGNORED: MUST_CALL,
}
_MUST_NOT_CALL = "Call no tool now. Answer in plain text."
# Servers have no common words for a schema that they cannot use. Any of these is worth one try without ours.
_MAY_REFUSE_SCHEMA = (400, 404, 415, 422, 500, 501)


def next_plan(task: TurnSetup, tries: Sequence[Try]) -> Plan | None:
    """`None` ends the turn."""
    last = tries[-1]
    if last.error and last.has_failed and not last.error.is_generation:
        return None if last.has_shown else _after_refusal(task, last.plan, last.error)
    may_retry = task.has_reply_to_read and task.request.may_be_retried
    if last.plan.retries >= task.settings.most_retries or not may_retry:
        return None
    reply = next(reversed(standings(tries, task.tools)), None)
    fault = _fault_to_ask_about(task, tries, reply)
    return _retry(task, tries, reply, fault) if fault else None


def fault_in(task: TurnSetup, result: Extraction) -> str | None:
    """What is wrong with a reply: the name of a fault, or the reason for which its first bad call was rejected."""
    choice = task.request.choice
    calls, rest = up_to_first_rejection(result)
    if rest and isinstance(rest[0], RejectedCall) and not is_copy(rest[0]):
        return _fault_of(rest[0], task, lacks_call=not calls)
    if calls:
        return REPEATED_CALL if _is_loop(calls, task.request) else None
    if is_explained(result):
        return None
    if choice.mode == "required":
        return CHOICE_IGNORED
    if is_blank(result):
        return EMPTY
    return ANNOUNCED if choice.mode == "auto" and result.stalled else None


def _fault_of(rejection: RejectedCall, task: TurnSetup, *, lacks_call: bool) -> str:
    choice = task.request.choice
    if is_lost(rejection):
        return PARSER_FAILED
    if is_unconfirmed(rejection):
        return CHOICE_IGNORED if lacks_call and choice.mode == "required" else rejection.reason
    return CHOICE_IGNORED if rejection.name and not choice.allows(rejection.name) else rejection.reason


# A refusal: the same try again, with one more remedy


def _after_refusal(task: TurnSetup, plan: Plan, error: ServerError) -> Plan | None:
    remedies = list(error.fault.remedies) if error.fault else []
    if error.status in _MAY_REFUSE_SCHEMA or error.fault:
        remedies.append(Remedy.NO_ENFORCING_SCHEMA)
    for remedy in remedies:
        mended = plan._replace(remedies=plan.remedies | {remedy})
        if remedy not in plan.remedies and _is_another_request(task, mended, plan):
            return mended._replace(fault=error.fault.name if error.fault else "schema_refused")
    return None


def _is_another_request(task: TurnSetup, mended: Plan, plan: Plan) -> bool:
    try:
        return _comparable(request_for(task, mended)) != _comparable(request_for(task, plan))
    except SHAPE_ERRORS:  # a history that no remedy can read is for the server to refuse
        return False


def _comparable(request: Request) -> Json:
    """The turns that we write for Responses get new ids each time."""
    return {**request.body, request.turns_field: [{**turn, "id": None} for turn in request.turns]}


# A generation that failed: ask the model again


def _fault_to_ask_about(task: TurnSetup, tries: Sequence[Try], reply: Extraction | None) -> str | None:
    last = tries[-1]
    if last.result is None or reply is None:
        return last.error.fault.name if last.error and last.error.fault else None
    if is_stopped(sent_finish_of(last.result)):
        return None
    if fault_in(task, last.result) == PARSER_FAILED:
        return PARSER_FAILED
    fault = fault_in(task, reply)
    if fault in DOUBTS:
        return None if any(each.plan.fault in DOUBTS for each in tries) else fault
    has_declined = is_words(last.result) and not is_answer(reply)  # to mend a call that follows valid ones
    return None if has_declined else fault


def _retry(task: TurnSetup, tries: Sequence[Try], reply: Extraction | None, fault: str) -> Plan:
    is_one_of_several = any(each.index or each.other_choices for each in tries)
    has_shown = any(each.has_shown for each in tries)
    is_from_nothing = reply is None or is_blank(reply)
    plan = Plan(
        remedies=tries[-1].plan.remedies | _remedies_for(fault, task, tries),
        fault=fault,
        retries=tries[-1].plan.retries + 1,
        forced_calls=_calls_to_force(task, reply),
        replaces=is_from_nothing and not (has_shown or is_one_of_several),
    )
    # With other tools, the question alone is a new request. A small model would only apologise for the old one.
    if is_from_nothing and is_emulated(task, plan) and not is_emulated(task, tries[-1].plan):
        return plan
    return plan._replace(added_turns=(*_attempt(task, reply), task.request.said("user", _feedback(task, reply, fault))))


def _remedies_for(fault: str, task: TurnSetup, tries: Sequence[Try]) -> set[Remedy]:
    last = tries[-1]
    is_again = any(each.plan.fault == fault for each in tries)
    if fault == CHOICE_IGNORED:  # under emulation, a schema enforces a required call
        return {Remedy.EMULATION_ONCE if is_again else Remedy.ONLY_ALLOWED_TOOLS}
    # In chat, a call that Ollama has discarded looks like any other empty reply.
    may_be_swallowed = fault == EMPTY and is_again and not (last.result and last.result.reasoning)
    if fault != PARSER_FAILED and not may_be_swallowed:
        return set()
    if is_emulated(task, last.plan):
        return {Remedy.OTHER_TAG}
    if last.plan.retries + 1 < task.settings.most_retries:
        return set()
    # Most models know the usual tag from their training, so it is given up only where it must be.
    is_seized = any(each.error and each.error.fault and each.error.fault.seizes_tag for each in tries)
    return {Remedy.EMULATION_ONCE, Remedy.OTHER_TAG} if is_seized else {Remedy.EMULATION_ONCE}


def _attempt(task: TurnSetup, reply: Extraction | None) -> list[Json]:
    """What the model sent, as plain text."""
    if reply is None or is_blank(reply):
        return [task.request.said("assistant", NO_ANSWER)]
    attempt = as_attempt(reply, (), task.protocol.name)
    return task.protocol.history(attempt if attempt.content.strip() else attempt._replace(text=NO_ANSWER))


def _feedback(task: TurnSetup, reply: Extraction | None, fault: str) -> str:
    """The question is restated, since small models otherwise lose it: told that `city` is missing, they invent one."""
    calls, rest = up_to_first_rejection(reply) if reply else ([], [])
    if task.request.choice.mode == "none" and fault != PARSER_FAILED:
        problem = _MUST_NOT_CALL
    elif reply and rest and not is_blank(reply):
        problem = feedback_text(reply, holds_back=True)
    else:
        problem = _FEEDBACK[fault].format(names=" and ".join(dict.fromkeys(excerpt(call.name) for call in calls)))
    question = task.request.question
    return f"{problem}\n\nMy request was: {question}" if question else problem


def _calls_to_force(task: TurnSetup, reply: Extraction | None) -> tuple[str, ...]:
    """Those that the model is sure to have meant, since without a schema a small one only repeats its mistake.

    They must be to one tool. A call to another may need the first one's result, and would be forced to invent it.
    """
    rest = up_to_first_rejection(reply)[1] if reply and taken_from_content(reply) else []
    names = tuple(task.tools.names.resolve(verdict.name or "") or "" for verdict in rest)
    return names if len(set(names)) == 1 and all(names) and not any(map(is_unconfirmed, rest)) else ()


# Loops


def _is_loop(calls: Sequence[ToolCall], request: Request) -> bool:
    """Whether the two rounds before made each of these calls too, and got one result. A new call is progress."""
    rounds = rounds_of(request)[-2:]
    if len(rounds) < 2 or not all(each.answered for each in rounds):
        return False
    first, second = (_results_by_call(each, request) for each in rounds)
    made = [canonical([call.name, loads(call.function.arguments)]) for call in calls]
    return all(call in first and call in second and first[call] == second[call] for call in made)


def _results_by_call(past: Round, request: Request) -> dict[str, object]:
    results = {}
    for call, result in past.answered:
        function = function_of(call)
        arguments = function.get(request.keys.arguments)
        arguments = loads(arguments) if isinstance(arguments, str) else arguments
        results[canonical([function.get("name"), arguments])] = result.get(request.keys.result)
    return results
