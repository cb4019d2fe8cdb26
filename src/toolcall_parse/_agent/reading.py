"""One reply of a turn: read as its request has it, and made into what the caller gets."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from .._api import extract
from .._core.parser.server_calls import ServerCalls
from .._core.reply import Fields, Json, Reply, ServerCall, is_clean, is_stopped, loads
from .._core.results import (
    Doubt,
    RejectedCall,
    ToolCall,
    Verdict,
    as_sent,
    call_in,
    doubts_about,
    format_of,
    is_copy,
    is_unconfirmed,
)
from .._core.schemas import ToolIndex
from .._core.schemas.validation import fits
from .._results import (
    Extraction,
    ToolCallError,
    delivery_of,
    has_other_output,
    is_explained,
    origin_of,
    sent_finish_of,
    taken_from_content,
    up_to_first_rejection,
    verdicts_of,
    with_verdicts,
)
from .._wire import dialect_named
from .._wire.base import Delivery, ToolChoice
from .guided import AnswerSplitter

# Reads a reply as its request has it: with the caller's options, and held to `tool_choice`.

BARE_ARGUMENTS = "bare-arguments"
_ONLY_JSON = re.compile(r"(?is)[\s\ufeff]*(?:(`{3,})(?:json)?\s*)?(\{.*\}|\[.*\])\s*(?(1)\1\s*)")
_NO_CALL = "No tool may be called now."
_log = logging.getLogger("toolcall_parse")


class ReplyReader(NamedTuple):
    tools: ToolIndex | None
    parsing: Json
    """The options of `extract`."""
    choice: ToolChoice = ToolChoice()
    answer_schema: Json | None = None
    is_guided: bool = False

    @property
    def forced_tool(self) -> str | None:
        """The one that the reply must call, if there is no other that it could."""
        if self.tools is None or self.choice.mode != "required":
            return None
        allowed = list(filter(self.choice.allows, self.tools.by_name))
        return allowed[0] if len(allowed) == 1 else None

    def answer_splitter(self) -> AnswerSplitter:
        return AnswerSplitter(lambda text: extract(text, self.tools, **self.parsing))

    def read(self, reply: Reply) -> Extraction:
        if self.is_guided:
            splitter = self.answer_splitter()
            text = splitter.feed(reply.text, is_last=True).for_parser
            result = extract(reply._replace(text=text), self.tools, **self.parsing)
            return self.held_to_choice(splitter.added_to(result))
        if self.choice.mode != "none":
            return self.structured_answer(reply) or self.held_to_choice(extract(reply, self.tools, **self.parsing))
        # Where no call is wanted, text is only text, unless all of it is a call.
        result = extract(reply._replace(text="", reasoning=""), self.tools, **self.parsing)
        if unwanted := self._unwanted_call(reply):
            return with_verdicts(replace(result, reasoning=reply.reasoning or None), [unwanted])
        return self.held_to_choice(replace(result, content=reply.text or None, reasoning=reply.reasoning or None))

    def structured_answer(self, reply: Reply) -> Extraction | None:
        """The reply as an answer, if it is the JSON that the caller asked for, however much that looks like a call."""
        if self.answer_schema is None or self.choice.mode == "required" or reply.calls:
            return None
        answer = extract(reply, [], **self.parsing)
        found = _ONLY_JSON.fullmatch(answer.content or "")
        value = loads(found[2]) if found else None
        return answer if value is not None and fits(value, self.answer_schema) else None

    def held_to_choice(self, result: Extraction) -> Extraction:
        choice = self.choice
        if choice == ToolChoice():
            return result
        if all(map(is_lost, verdicts_of(result))):
            return self._as_forced_call(result)
        verdicts = [
            verdict if self._may_stand(verdict) else self._ruled_out(verdict) for verdict in verdicts_of(result)
        ]
        if choice.is_single and len(verdicts) > 1:
            kept = [verdict for verdict in verdicts if format_of(verdict) is None] or verdicts[:1]
            if len(kept) < len(verdicts):
                _log.warning(
                    "left out %d of the model's calls, since the request allows one", len(verdicts) - len(kept)
                )
            verdicts = kept
        return with_verdicts(result, verdicts)

    def _unwanted_call(self, reply: Reply) -> RejectedCall | None:
        if reply.calls or self.structured_answer(reply):
            return None
        found = extract(reply._replace(reasoning=""), self.tools, **self.parsing)
        if not found.tool_calls or found.rejected or found.content or found.reasoning:
            return None
        call = found.tool_calls[0]
        return RejectedCall(
            "unknown_tool", call.name, reply.text, _NO_CALL, span=(0, len(reply.text)), _format=call.format
        )

    def _may_stand(self, verdict: Verdict) -> bool:
        return not verdict.name or self.choice.allows(verdict.name) or is_unconfirmed(verdict)

    def _ruled_out(self, verdict: Verdict) -> Verdict:
        names = " or ".join(map(repr, self.choice.names or ()))
        message = f"Only {names} may be called now." if names else _NO_CALL
        if isinstance(verdict, RejectedCall):
            return replace(verdict, reason="unknown_tool", message=message)
        sent = None if verdict.format else verdict
        arguments = verdict.function.arguments
        return RejectedCall("unknown_tool", verdict.name, arguments, message, _as_sent=sent, _format=verdict.format)

    def _as_forced_call(self, result: Extraction) -> Extraction:
        """A forced tool is how frameworks ask for structured output, and a model may then write only the object."""
        text = result.content or ""
        name = self.forced_tool
        found = _ONLY_JSON.fullmatch(text) if name else None
        if not (name and found and found[2].startswith("{")):
            return result
        reply = Reply(calls=[ServerCall(0, "", name, found[2], {})], finish_reason=sent_finish_of(result))
        verdict = verdicts_of(extract(reply, self.tools, **self.parsing))[0]
        span = (0, len(text))
        if isinstance(verdict, ToolCall):
            verdict = verdict.model_copy(update={"format": BARE_ARGUMENTS, "span": span})
        else:
            verdict = replace(verdict, raw=text, span=span, _as_sent=None, _format=BARE_ARGUMENTS)
        return with_verdicts(replace(result, content=None), [verdict])


# The one reply that a stream's pieces add up to.


def assembled(pieces: Sequence[Reply], *, is_whole: bool) -> Reply:
    """Unless the server ended the stream properly or said why it finished, it counts as cut."""
    extras = Fields()
    calls = ServerCalls()
    finish_reason = None if is_whole else "length"
    origin = None
    for piece in pieces:
        extras.add(piece.extras)
        finish_reason = piece.finish_reason or finish_reason
        origin = piece.origin or origin
        for call in piece.calls:
            calls.add(call, is_whole=False)
    text = "".join(piece.text for piece in pieces)
    reasoning = "".join(piece.reasoning for piece in pieces)
    return Reply(text, reasoning, calls.as_sent(), extras.joined(), finish_reason, origin)


# From an extraction to what the caller gets: valid calls, or the model's answer, or an error.


def is_answer(result: Extraction) -> bool:
    """Whether it has no attempt at a call, apart from any that it may only show."""
    return all(is_unconfirmed(verdict) or is_copy(verdict) for verdict in verdicts_of(result))


def is_lost(verdict: Verdict) -> bool:
    """Whether it stands for a call that the server discarded."""
    return isinstance(verdict, RejectedCall) and not (verdict.name or verdict.raw)


def is_blank(result: Extraction) -> bool:
    """Whether the model finished and nothing came, or only reasoning."""
    if (result.content or "").strip() or not all(map(is_lost, verdicts_of(result))):
        return False
    return not is_explained(result)


def has_failed(result: Extraction) -> bool:
    """Whether no call, no answer and no other output is left. A cut reply says so by its finish reason."""
    calls, _ = up_to_first_rejection(result)
    return not (calls or is_answer(result) or is_stopped(sent_finish_of(result)) or has_other_output(result))


def raise_if_all_failed(results: Collection[Extraction]) -> None:
    """Of several choices, a bad one costs no good one."""
    if results and all(map(has_failed, results)):
        raise ToolCallError(next(iter(results)))


def with_doubts_allowed(result: Extraction, allowed: Set[Doubt]) -> Extraction:
    """With each call accepted that has no other fault than those."""

    def accepted(verdict: Verdict) -> Verdict:
        doubts = doubts_about(verdict)
        return (call_in(verdict) or verdict) if doubts and doubts <= allowed else verdict

    return with_verdicts(result, list(map(accepted, verdicts_of(result)))) if allowed else result


def without_doubts(result: Extraction) -> Extraction:
    """Where the model could not be asked, a doubt about the server's own call is no reason to hold it back."""
    if not result.rejected:
        return result
    doubts = (doubts_about(rejection) for rejection in result.rejected if format_of(rejection) is None)
    return with_doubts_allowed(result, set().union(*doubts))


def beyond(text: str, later: str) -> str:
    """What a later try's words add to the text. A model often begins with the same ones again."""
    if later.startswith(text):
        return later[len(text) :]
    return "" if later in text else f"\n\n{later}"


def deliver(result: Extraction, *, only_valid: bool) -> Delivery:
    """Unless `only_valid`, the server's own invalid calls pass, for the caller's validation."""
    for rejection in result.rejected:
        _log.warning("rejected a tool call as %s", rejection.reason)
    calls, rest = up_to_first_rejection(result)
    for verdict in () if only_valid else rest:
        call = _as_the_server_sent(verdict, result)
        if call is None:
            break
        calls.append(call)
    delivery = delivery_of(result, calls, origin_of(result).api)
    if calls:
        return delivery
    # What the model wrote as text is text again. A server's call never was text.
    attempts = "\n".join(rejection.raw for rejection in taken_from_content(result) if rejection.span)
    return delivery._replace(unparsed=f"\n{attempts}" if attempts and delivery.text else attempts)


def _as_the_server_sent(verdict: Verdict, result: Extraction) -> ToolCall | None:
    """`None` for a call that we found in text, one that was cut, and one that its protocol cannot hold."""
    call = as_sent(verdict)
    if call is None or call.format is not None:
        return None
    if isinstance(verdict, RejectedCall) and verdict.reason == "truncated" and not is_clean(sent_finish_of(result)):
        return None
    has_text_arguments = dialect_named(origin_of(result).api).has_text_arguments
    return call if has_text_arguments or isinstance(loads(call.function.arguments), dict) else None
