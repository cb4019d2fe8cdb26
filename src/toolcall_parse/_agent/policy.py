"""What follows a try. This is the table in docs/turns.md, as pure functions of the tries so far."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.grammars.builder import excerpt
from .._core.reply import SHAPE_ERRORS, Json, is_stopped
from .._core.results import RejectedCall, ToolCall, doubts_about, format_of, identity_of, is_copy, is_unconfirmed
from .._results import (
    NO_ANSWER,
    Extraction,
    as_attempt,
    feedback_text,
    is_explained,
    sent_finish_of,
    up_to_first_rejection,
)
from .._wire.base import Request, latest_rounds
from .._wire.values import has_spoken, is_unset
from .faults import CHOICE_IGNORED, PARSER_FAILED, ServerError, is_dropped
from .guided import GUIDED, guesses_in, is_made_again, is_meant_again, repeats_last_round
from .plans import Plan, TurnSetup, is_emulated, is_guided, request_for
from .prompts import AGAIN, ANSWER, CALLS, MUST_CALL
from .reading import is_answer, is_blank, is_lost
from .remedies import PLAINEST, Remedy
from .tries import (
    ANNOUNCED,
    CUT,
    DOUBTS_ABOUT_CALLS,
    EMPTY,
    GUESSED,
    REPEATED_CALL,
    SILENT,
    STUCK,
    Try,
    calls_of,
    is_words,
    standings,
    still_shows_call,
)

REFUSED = "request_refused"
_DROPPED = "connection_dropped"
DOUBTS = ("unconfirmed", ANNOUNCED, REPEATED_CALL, GUESSED, SILENT)
"""The reply may be just what the model means, so it is asked only once in a turn."""
_FAULTS_OF_A_CALL = ("truncated", "malformed", "unknown_tool", "invalid_arguments")
FIRST_LOOP = 3
"""An equal call is asked about when it comes for the 3rd time, and then for the 6th, the 12th and so on."""

_REPLY_KEYS = {REPEATED_CALL: (CALLS, AGAIN, ANSWER), STUCK: (ANSWER,)}
_FEWEST_TOKENS = 16
"""No call fits a lower limit. Clients set one to test a connection."""
_REFUSALS = (400, 404, 415, 422, 500, 501)
"""Servers have no common words for a request that they cannot use, but these are their statuses."""
_MAY_BE_REFUSALS = (200, 400, 422, 500)
"""With these, an error that no row knows is tried in plainer forms. 200 is for one that came in a stream."""


def next_plan(task: TurnSetup, tries: Sequence[Try]) -> Plan | None:
    """`None` ends the turn."""
    last = tries[-1]
    if not last.was_taken:
        if last.has_shown:
            return None
        known = _after_refusal(task, last.plan, last.error) if last.error else None
        return known or _plainer(task, last)
    if last.plan.retries >= task.most_retries or not task.has_reply_to_read:
        return None
    found = standings(tries)
    reply = found[-1].result if found else None
    fault = _fault_to_ask_about(task, tries, reply)
    if fault is None or any(each.has_other_output for each in tries) or not task.request.may_be_retried:
        return None
    return _retry(task, tries, reply, fault)


def fault_in(task: TurnSetup, result: Extraction) -> str | None:
    """What is wrong with a reply: the name of a fault, or the reason for which its first bad call was rejected."""
    choice = task.request.choice
    calls, rest = up_to_first_rejection(result)
    if _is_cut(task, result):
        return CUT
    # The model makes such a call in its next turn, if it still wants to when it has the results.
    can_wait = bool(rest) and (is_copy(rest[0]) or (is_unconfirmed(rest[0]) and bool(calls)))
    if rest and isinstance(rest[0], RejectedCall) and not can_wait:
        return _fault_of(rest[0], task, lacks_call=not calls)
    if calls:
        return _doubt_about(calls, task)
    if is_explained(result):
        return None
    if choice.mode == "required":
        return CHOICE_IGNORED
    if is_blank(result):
        return SILENT if task.request.may_get_silence else EMPTY
    return ANNOUNCED if choice.mode == "auto" and result.stalled else None


def _doubt_about(calls: Sequence[ToolCall], task: TurnSetup) -> str | None:
    if is_made_again(calls, task.request) or _is_due(count_in_a_row(calls, task.request)):
        return REPEATED_CALL
    # Where a call is required, the model has no other way than to make its values up.
    may_decline = task.request.choice.mode == "auto"
    return GUESSED if may_decline and guesses_in(calls, task.request, task.tools) else None


def _is_cut(task: TurnSetup, result: Extraction) -> bool:
    """Whether the token limit took a call, or all that the model wrote. Of prose, the caller has what it asked for."""
    if sent_finish_of(result) != "length":
        return False
    limit = task.request.token_limit
    if isinstance(limit, int) and 0 < limit < _FEWEST_TOKENS:
        return False
    is_empty = not (result.tool_calls or result.reasoning or (result.content or "").strip())
    return is_empty or any(rejection.reason == "truncated" for rejection in result.rejected)


def _fault_of(rejection: RejectedCall, task: TurnSetup, *, lacks_call: bool) -> str:
    choice = task.request.choice
    if is_lost(rejection):
        return PARSER_FAILED
    if is_unconfirmed(rejection):
        return CHOICE_IGNORED if lacks_call and choice.mode == "required" else rejection.reason
    return CHOICE_IGNORED if rejection.name and not choice.allows(rejection.name) else rejection.reason


# A refusal: the same try again, with one more remedy


def is_refusal(error: ServerError) -> bool:
    return not error.is_generation and (error.status in _REFUSALS or error.fault is not None)


def _after_refusal(task: TurnSetup, plan: Plan, error: ServerError) -> Plan | None:
    if not is_refusal(error):
        return None
    if not error.fault and plan.fault == REFUSED:
        return None
    if error.status >= 500 and not error.fault:  # it may have been chance
        plan = plan._replace(forgotten=plan.forgotten | {Remedy.NO_REPLY_SCHEMA})
    known = error.fault.remedies if error.fault else ()
    # The server has taken the rest of a retry before.
    for remedy in [Remedy.NO_REPLY_SCHEMA, *known] if plan.retries else [*known, Remedy.NO_REPLY_SCHEMA]:
        mended = plan._replace(remedies=plan.remedies | {remedy})
        if remedy not in plan.remedies and is_another_request(task, mended, plan):
            return mended._replace(fault=error.fault.name if error.fault else "schema_refused")
    afresh = plan._replace(remedies=task.of_template, recalled=task.of_template, fault="remedy_refused")
    return afresh if plan.recalled and not plan.retries and is_another_request(task, afresh, plan) else None


def _plainer(task: TurnSetup, failed: Try) -> Plan | None:
    """For a failure that no row knows: the request's plainest form, and then emulation."""
    error, plan = failed.error, failed.plan
    if error:
        is_ours = not error.fault and error.status in _MAY_BE_REFUSALS and error.may_be_about_tools
    else:
        is_ours = is_dropped(failed.exception)
    was_refused = error is not None and 400 <= error.status < 500
    may_be_repeated = task.may_send_again and not plan.retries
    if not (is_ours and (was_refused or may_be_repeated)):
        return None
    emulation = Remedy.EMULATION if was_refused and not task.has_hosted_tools else Remedy.EMULATION_ONCE
    if not was_refused:  # it may have been chance, and a plain schema narrows what the model can send
        plan = plan._replace(forgotten=plan.forgotten | {Remedy.PLAIN_SCHEMAS})
    plainest = plan._replace(remedies=plan.remedies | PLAINEST, fault=REFUSED)
    if is_another_request(task, plainest, plan):
        return plainest
    # llama-server closes a connection after a stream, when the next request may already be on its way.
    if not error and plan.fault not in (REFUSED, _DROPPED):
        return failed.plan._replace(fault=_DROPPED)
    emulated = plainest._replace(remedies=plainest.remedies | {emulation, Remedy.NO_REPLY_SCHEMA})
    return emulated if is_another_request(task, emulated, plan) else None


def failure_to_pass_on(tries: Sequence[Try]) -> Try:
    """Where our plainer forms failed too, the error about the caller's own request says most."""
    return [each for each in tries if each.plan.fault != REFUSED or not each.has_failed][-1]


def is_another_request(task: TurnSetup, mended: Plan, plan: Plan) -> bool:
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
    own_fault = fault_in(task, last.result)
    asked = {each.plan.fault for each in tries}
    if CUT in asked and (own_fault == CUT or is_answer(last.result)):
        return None
    if own_fault in (CUT, PARSER_FAILED):
        return own_fault
    if is_stopped(sent_finish_of(last.result)):
        return None
    fault = own_fault if reply is last.result else fault_in(task, reply)
    if fault == SILENT and _may_be_swallowed(task, last):
        return EMPTY
    has_earlier_calls = len(calls_of(reply)) > len(calls_of(last.result))
    if fault in DOUBTS_ABOUT_CALLS and has_earlier_calls:  # to ask would take back those that were accepted
        return None
    if _is_stuck(task, tries, fault):
        return STUCK
    if fault in DOUBTS:
        return fault if asked.isdisjoint(DOUBTS) else None
    if still_shows_call(last.result, reply):
        return fault
    has_declined = is_words(last.result) and not is_answer(reply)  # to mend a call that follows valid ones
    return None if has_declined else fault


def _is_stuck(task: TurnSetup, tries: Sequence[Try], fault: str | None) -> bool:
    """Asked about a guess or a repeat, the model brings another, or only copies its reply. It needs the user."""
    doubts = (GUESSED, REPEATED_CALL)
    if fault not in doubts or tries[-1].plan.fault not in doubts or task.request.choice.mode == "required":
        return False
    replies = [calls_of(each.result) for each in standings(tries)[-2:]]
    asked_about, answered = replies[0], replies[-1]
    if any(call.format != GUIDED for call in answered) or is_meant_again(tries[-1].reply.text):
        return False
    insists = set(map(identity_of, answered)) <= set(map(identity_of, asked_about))
    return not insists or repeats_last_round(answered, task.request)


def _may_be_swallowed(task: TurnSetup, blank: Try) -> bool:
    """In chat, only the count of tokens tells silence from a call that Ollama has discarded."""
    usage = blank.usage or {}
    is_explained = (blank.result and blank.result.reasoning) or not is_unset(usage.get("completion_tokens_details"))
    return not is_explained and has_spoken(usage.get(task.request.output_count))


def _retry(task: TurnSetup, tries: Sequence[Try], reply: Extraction | None, fault: str) -> Plan:
    is_one_of_several = any(each.choice_index or each.other_choices for each in tries)
    has_shown = any(each.has_shown for each in tries)
    is_from_nothing = reply is None or is_blank(reply)
    plan = Plan(
        remedies=tries[-1].plan.remedies | _remedies_for(fault, task, tries),
        fault=fault,
        recalled=tries[-1].plan.recalled,
        forgotten=tries[-1].plan.forgotten,
        retries=tries[-1].plan.retries + 1,
        wanted_tools=tuple(task.tools.names.resolve(each.name or "") or "" for each in reply.rejected) if reply else (),
        reply_keys=_REPLY_KEYS.get(fault, (CALLS, ANSWER)),
        replaces=is_from_nothing and not (has_shown or is_one_of_several),
    )
    # Asked what it meant, a model says what it thinks is wanted. So it gets the request anew, with one form for a call.
    if fault == "unconfirmed" and task.may_emulate and not is_emulated(task, tries[-1].plan):
        return plan._replace(remedies=plan.remedies | {Remedy.EMULATION_ONCE, Remedy.REPLY_SCHEMA})
    # With other tools, the question alone is a new request. A small model would only apologise for the old one.
    if is_from_nothing and is_emulated(task, plan) and not is_emulated(task, tries[-1].plan):
        return plan
    return plan._replace(added_turns=turns_to_add(task, tries[-1], reply, fault))


def _remedies_for(fault: str, task: TurnSetup, tries: Sequence[Try]) -> set[Remedy]:
    last = tries[-1]
    is_again = any(each.plan.fault == fault for each in tries)
    if fault == CHOICE_IGNORED:  # under emulation, a schema enforces a required call
        return {Remedy.EMULATION_ONCE if is_again else Remedy.ONLY_ALLOWED_TOOLS}
    # In chat, a call that Ollama has discarded looks like any other empty reply.
    may_be_swallowed = fault == EMPTY and is_again
    if is_again and _has_unreadable_call(last):  # the server's parser is a suspect too
        return {Remedy.EMULATION_ONCE}
    if fault in _FAULTS_OF_A_CALL and last.result:
        # Left free, a model apologises. But a schema would not let it insist on a key that its tool does not list.
        if any(map(doubts_about, last.result.rejected)):
            return set()
        return {Remedy.REPLY_SCHEMA, Remedy.EMULATION_ONCE} if is_words(last.result) else {Remedy.REPLY_SCHEMA}
    if fault != PARSER_FAILED and not may_be_swallowed:
        return set()
    if is_emulated(task, last.plan):
        return {Remedy.OTHER_TAG}
    if last.plan.retries + 1 < task.most_retries:
        return set()
    # Most models know the usual tag from their training, so it is given up only where it must be.
    is_seized = any(each.error and each.error.fault and each.error.fault.seizes_tag for each in tries)
    return {Remedy.EMULATION_ONCE, Remedy.OTHER_TAG} if is_seized else {Remedy.EMULATION_ONCE}


def _has_unreadable_call(made: Try) -> bool:
    """Or one whose arguments never came."""
    rejected = [each for each in made.result.rejected if format_of(each) is None] if made.result else ()
    return any(each.name and (each.reason == "malformed" or not each.raw) for each in rejected)


# Loops


def count_in_a_row(calls: Sequence[ToolCall], request: Request) -> int:
    """How often they have now been made, in rounds that all got one result. A new call is progress."""
    made = list(map(identity_of, calls))
    latest = None
    count = 1
    for past in latest_rounds(request):
        results = {request.identity_of(call): result.get(request.keys.result) for call, result in past.answered}
        outcome = [results[call] for call in made if call in results]
        if len(outcome) < len(made) or latest not in (None, outcome):
            break
        latest = outcome
        count += 1
    return count


def _is_due(count: int) -> bool:
    """A model that polls is asked ever more rarely."""
    multiple, remainder = divmod(count, FIRST_LOOP)
    return not remainder and multiple.bit_count() == 1


# What a retry says to the model.

# None of these may talk the model into a call that it did not want, or make it doubt that its earlier ones ran.
_FEEDBACK = {
    PARSER_FAILED: "The server could not read your last reply, so no call in it was run. Send it again, well formed.",
    EMPTY: "Your last reply was empty. Go on: give your answer, or call a tool if you need one.",
    SILENT: "Your last reply was empty. What is done need not be done again. Give your answer, or take the next step.",
    ANNOUNCED: "Your last reply made no call. If you need a tool, call it now. If not, give your answer.",
    CUT: (
        "Your last reply reached the limit on its length, so the call that it was writing was not run. "
        "Make smaller calls: write a long text in parts, and send only the first part now."
    ),
    REPEATED_CALL: (
        "Your last turns called {names} with the same arguments and got the same result, so this call was not run. "
        "If you do need it again, send it again. If not, try something else, or give your answer."
    ),
    GUESSED: (
        "That call was not run: {guesses} is a guess, which neither I nor a tool has given. "
        "Call a tool that shows the real value, or ask me for it."
    ),
    STUCK: "Call no tool now. Tell me what is done, or ask me for what you lack.",
    CHOICE_IGNORED: MUST_CALL,
}
_MADE_AGAIN = (
    "You have already made that call, so it was not run again. "
    "If another part of my request is not done, make the call for that part. If all is done, answer. "
    f'Only to wait for a result to change, send it under the key "{AGAIN}".'
)
_CALL_OR_ANSWER = "If my request needs a tool, make the call, with no other text. If not, answer in plain text."
_MUST_NOT_CALL = "Call no tool now. Answer in plain text."
_MAX_QUOTE = 500
"""Of the user's question, and of a call that was cut. The retry must still fit the context."""


def turns_to_add(task: TurnSetup, last: Try, reply: Extraction | None, fault: str) -> tuple[Json, ...]:
    """The model's attempt, and our words about it."""
    said = task.request.said
    if fault == "unconfirmed":  # with no word of that reply
        return (said("user", _CALL_OR_ANSWER),)
    if fault in DOUBTS_ABOUT_CALLS and is_guided(task, last.plan):
        return said("assistant", last.reply.text.strip() or NO_ANSWER), said("user", problem_in(task, reply, fault))
    return *_attempt(task, reply, fault), said("user", _feedback(task, reply, fault))


def _attempt(task: TurnSetup, reply: Extraction | None, fault: str) -> list[Json]:
    """What the model sent, as plain text."""
    if reply is None or is_blank(reply):
        return [task.request.said("assistant", NO_ANSWER)]
    attempt = as_attempt(reply, (), task.protocol.name)
    if fault == CUT:
        attempt = attempt._replace(text=_shortened(attempt.text))
    return task.protocol.history(attempt if attempt.content.strip() else attempt._replace(text=NO_ANSWER))


def problem_in(task: TurnSetup, reply: Extraction | None, fault: str) -> str:
    """In words for the model."""
    calls, rest = up_to_first_rejection(reply) if reply else ([], [])
    if task.request.choice.mode == "none" and fault != PARSER_FAILED:
        return _MUST_NOT_CALL
    if fault == CUT:
        return _FEEDBACK[CUT] + (" The calls before it were accepted; do not repeat them." if calls else "")
    if fault == STUCK:
        return _FEEDBACK[fault]
    if fault == GUESSED:
        guesses = guesses_in(calls, task.request, task.tools).items()
        return _FEEDBACK[fault].format(guesses=" and ".join(f"{key} {excerpt(str(value))}" for key, value in guesses))
    if fault == REPEATED_CALL and calls[0].format == GUIDED:
        return _MADE_AGAIN
    if reply and rest and not is_blank(reply) and fault != REPEATED_CALL:
        return feedback_text(reply, holds_back=True)
    return _FEEDBACK[fault].format(names=" and ".join(dict.fromkeys(excerpt(call.name) for call in calls)))


def _feedback(task: TurnSetup, reply: Extraction | None, fault: str) -> str:
    """The question is restated, since small models otherwise lose it: told that `city` is missing, they invent one."""
    problem = problem_in(task, reply, fault)
    question = task.request.question
    return f"{problem}\n\nMy request was: {_shortened(question)}" if question else problem


def _shortened(text: str) -> str:
    """Its start and its end, since a question may stand on either side of what it is about."""
    if len(text) <= _MAX_QUOTE:
        return text
    half = (_MAX_QUOTE - 3) // 2
    return f"{text[:half]} … {text[-half:]}"
