"""What a retry says to the model."""

from __future__ import annotations

from .._grammars.builder import excerpt
from .._protocols.prompt import AGAIN, MUST_CALL
from .._reply import Json
from .._results import NO_ANSWER, Extraction, as_attempt, feedback_text, up_to_first_rejection
from .delivery import is_blank
from .faults import CHOICE_IGNORED, PARSER_FAILED
from .guided_calls import GUIDED, guesses_in
from .plans import TurnSetup, is_guided
from .tries import ANNOUNCED, CUT, DOUBTS_ABOUT_CALLS, EMPTY, GUESSED, REPEATED_CALL, SILENT, STUCK, Try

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
