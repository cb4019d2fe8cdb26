"""A try as a value, and what several of them add up to.

The valid calls of an earlier try stand. A later one can only take the place of what was rejected.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, dropwhile
from typing import NamedTuple

from .._core.reply import Json, Reply, is_stopped, new_id
from .._core.results import Doubt, ToolCall, Verdict, as_sent, doubts_about, format_of, identity_of, is_unconfirmed
from .._results import Extraction, sent_finish_of, up_to_first_rejection, verdicts_of, with_verdicts
from .._wire.base import Request
from . import Head
from .faults import ServerError
from .plans import Plan
from .reading import assembled, beyond, has_failed, is_answer, is_blank, with_doubts_allowed, without_doubts

# What can be wrong with a reply, apart from a rejected call.
EMPTY = "empty_reply"
SILENT = "silent_reply"
ANNOUNCED = "announced_step"
CUT = "cut_reply"
REPEATED_CALL = "repeated_call"
GUESSED = "guessed_value"
STUCK = "stuck"
DOUBTS_ABOUT_CALLS = (REPEATED_CALL, GUESSED, STUCK)


class Try(NamedTuple):
    """One request, and what came of it. With no result and no failure, its response is not ours to read."""

    plan: Plan
    head: Head | None = None
    result: Extraction | None = None
    error: ServerError | None = None
    """Beside a result, the error that it was read from."""
    exception: Exception | None = None
    usage: Json | None = None
    whole: Json | None = None
    """The response, unless it was streamed."""
    is_as_sent: bool = False
    """That is the server's own, with nothing restored or made up."""
    pieces: Sequence[Reply] = ()
    """The reply before it was mended."""
    has_shown: bool = False
    """The caller has seen some of its text or reasoning."""
    has_other_output: bool = False
    """Such as a hosted tool's call, which has run."""
    choice_index: int = 0
    """Where the request asked for several."""
    other_choices: Sequence[Try] = ()

    @property
    def reply(self) -> Reply:
        return self.pieces[0] if self.whole else assembled(self.pieces, is_whole=True)

    @property
    def has_failed(self) -> bool:
        return self.result is None and bool(self.error or self.exception)

    @property
    def was_taken(self) -> bool:
        """Whether the server took the request, even if it then failed on what the model wrote."""
        return not self.has_failed or (self.error is not None and self.error.is_generation)


def calls_of(result: Extraction) -> list[ToolCall]:
    return up_to_first_rejection(result)[0]


def is_words(result: Extraction) -> bool:
    """Whether it could stand as the model's answer."""
    return is_answer(result) and not is_blank(result)


def still_shows_call(retry: Extraction, earlier: Extraction) -> bool:
    """Whether the model only talks of its rejected call, as in: Sorry, that should be remove(path="docs")."""
    if not is_answer(retry) or is_answer(earlier):
        return False
    names = {rejection.name for rejection in earlier.rejected if rejection.name}
    written = (rf'\b{name}\((?:\w+ ?=|\{{)|"name": ?"{name}"' for name in map(re.escape, names))
    is_written = any(re.search(pattern, retry.content or "") for pattern in written)
    return is_written or any(is_unconfirmed(each) and each.name in names for each in retry.rejected)


def can_stand(result: Extraction, request: Request) -> bool:
    """Whether the caller can have it, and needs no error in its place."""
    if has_failed(result):  # where no call is allowed, one in the text is still text
        return request.choice.mode == "none" and all(map(format_of, result.rejected))
    return not is_blank(result) or request.may_get_silence


class Standing(NamedTuple):
    """The reply as it stood after a try."""

    result: Extraction
    last_try: Try


def standings(tries: Sequence[Try]) -> list[Standing]:
    """One for each try that brought something."""
    found: list[Standing] = []
    asked_about: set[Doubt] = set()
    for each in tries:
        if each.result is None or (found and is_blank(each.result) and not is_blank(found[-1].result)):
            continue
        if found and still_shows_call(each.result, found[-1].result):
            continue
        result = with_doubts_allowed(each.result, asked_about)
        asked_about.update(*map(doubts_about, verdicts_of(result)))
        if found and not is_blank(found[-1].result):
            result = _with_retry(found[-1].result, result, each.plan.fault)
        found.append(Standing(result, each))
    return found


def best_of(tries: Sequence[Try], request: Request) -> Standing | None:
    """The latest calls, or else the first answer, since a later one answers us. `None` if no try has a result."""
    found = standings(tries)
    if not found:
        return None
    if len(found) == 1:
        return Standing(without_doubts(found[0].result), found[0].last_try)
    if calls_of(found[-1].result):
        return found[-1]
    answers = (each for each in found if is_words(each.result))
    others = (each for each in found if can_stand(each.result, request))
    return next(chain(answers, others), found[-1])


def _with_retry(earlier: Extraction, retry: Extraction, fault: str | None) -> Extraction:
    """The calls before the first rejected one stand, and the retry's take the place of the rest."""
    if fault in DOUBTS_ABOUT_CALLS:  # the model makes its calls again if it still wants them
        earlier = with_verdicts(earlier, [])
    calls, rest = up_to_first_rejection(earlier)
    offers = _without_repeats(verdicts_of(retry), calls)
    text = earlier.content or ""
    with_all_text = replace(earlier, content=text + beyond(text, retry.content or "") or None)
    if is_answer(retry) or not offers:
        # Words are no answer to a reply that was cut: the caller must learn of the cut.
        is_replaced = is_answer(retry) and not (calls or is_stopped(sent_finish_of(earlier)))
        if is_replaced:
            return with_verdicts(with_all_text, verdicts_of(retry), sent_finish_of(retry) or "stop")
        return with_all_text if calls else earlier
    if rest and is_unconfirmed(rest[0]) and not _is_about(rest, offers):
        return earlier
    _inherit(offers, calls, rest)
    return with_verdicts(with_all_text, [*calls, *offers], sent_finish_of(retry) or "stop")


def _without_repeats(offers: Sequence[Verdict], calls: Sequence[ToolCall]) -> Sequence[Verdict]:
    """A model often begins again with the calls that stand. Further on, an equal call is new: test, edit, test."""
    accepted = iter(map(identity_of, calls))
    return list(dropwhile(lambda offer: isinstance(offer, ToolCall) and identity_of(offer) in accepted, offers))


def _is_about(shown: Sequence[Verdict], offers: Sequence[Verdict]) -> bool:
    """Asked about a call that it only showed, a small model may call any other tool."""
    names = {verdict.name for verdict in shown}
    return any(offer.name in names for offer in offers)


def _inherit(offers: Sequence[Verdict], calls: Sequence[ToolCall], rest: Sequence[Verdict]) -> None:
    for call in filter(None, map(as_sent, offers)):
        if any(call.id == earlier.id for earlier in calls):
            call.id = new_id()  # some servers number the calls of every reply from 0
    # Gemini signs only a reply's first call, and wants that signature back.
    old, new = as_sent(rest[0]) if rest else None, as_sent(offers[0])
    if old and new and new.model_extra is not None:
        new.model_extra.update({**(old.model_extra or {}), **new.model_extra})


# The tokens of a turn: what the caller is told, and what all its tries cost.

_OF_THE_PROMPT = ("prompt", "input", "cache")
"""A key that holds one of these words counts the prompt, in every protocol."""
_PROMPT_COUNTS = ("prompt_tokens", "input_tokens")


def usage_for_caller(tries: Sequence[Try], delivered: Try) -> Json | None:
    """That of the delivered try, with the first one's prompt. Agents take it for the size of their context."""
    first = next((each.usage for each in tries if each.usage), None)
    last = delivered.usage
    if not (first and last) or any(each.other_choices for each in tries):  # only the first counts all choices
        return first
    usage = {key: first.get(key, value) if _counts_prompt(key) else value for key, value in last.items()}
    for key in _PROMPT_COUNTS:
        if all(map(_is_count, (first.get(key), last.get(key), last.get("total_tokens")))):
            usage["total_tokens"] = last["total_tokens"] - last[key] + first[key]
    return usage


def total_usage(tries: Sequence[Try]) -> Json | None:
    total = None
    for each in tries:
        total = _added(total, each.usage) if total else each.usage
    return total


def _counts_prompt(key: str) -> bool:
    return any(word in key for word in _OF_THE_PROMPT)


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _added(total: Json, more: object) -> Json:
    if not isinstance(more, dict):
        return total
    added = dict(total)
    for key, value in total.items():
        if isinstance(value, dict):
            added[key] = _added(value, more.get(key))
        elif _is_count(value) and _is_count(more.get(key)):
            added[key] = value + more[key]
    return added
