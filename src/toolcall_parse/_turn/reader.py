"""Reads a reply as its request has it: with the caller's options, and held to `tool_choice`."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .._api import extract
from .._events import RejectedCall, ToolCall, Verdict, format_of, is_unconfirmed
from .._parser.server_calls import ServerCalls
from .._protocols.prompt import ToolChoice
from .._reply import Fields, Json, Reply, ServerCall, loads
from .._results import Extraction, sent_finish_of, verdicts_of, with_verdicts
from .._tools.index import ToolIndex
from .._tools.validation import fits
from .delivery import is_lost
from .guided_answer import AnswerSplitter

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
