"""A server's stream, made into the one that OpenAI would have sent.

Prose passes at once. The rest waits for the end, in the order that the SDK's accumulator needs:
the role once, each call whole, one finish chunk, and the usage last.
"""

from __future__ import annotations

from collections.abc import Iterator

from .._api import StreamParser
from .._events import Event, ReasoningDelta, TextDelta
from .._protocols.chat import REASONING_FIELDS
from .._results import Extraction, verdicts_of
from .._tools.toolset import Toolset
from .delivery import deliver
from .settings import Json, Settings

_PARSED = ("content", "tool_calls", "function_call")
_IDENTITY = ("id", "created", "model", "system_fingerprint")


class _Choice:
    def __init__(self, parser: StreamParser) -> None:
        self.parser = parser
        self.finish: tuple[Json, Json] | None = None
        """The chunk that gave the finish reason, and its choice."""
        self.reasoning_field: str | None = None

    def text_of(self, events: list[Event], *, reasoning: bool = True) -> Json:
        thought = "".join(event.text for event in events if isinstance(event, ReasoningDelta)) if reasoning else ""
        text = "".join(event.text for event in events if isinstance(event, TextDelta))
        fields = {self.reasoning_field or REASONING_FIELDS[0]: thought, "content": text}
        return {key: value for key, value in fields.items() if value}


class ChunkRewriter:
    usage: Json | None = None
    _has_shown_text = False

    def __init__(self, toolset: Toolset | None, settings: Settings) -> None:
        self._toolset, self._settings = toolset, settings
        self._choices: dict[int, _Choice] = {}
        self._identity: Json = {"object": "chat.completion.chunk"}
        self._trailing: list[Json] = []
        self.results: dict[int, Extraction] = {}

    @property
    def has_finished(self) -> bool:
        return any(choice.finish for choice in self._choices.values())

    def feed(self, chunk: Json) -> Iterator[Json]:
        self._identity.update((key, chunk[key]) for key in _IDENTITY if chunk.get(key) is not None)
        self.usage = chunk.get("usage") or self.usage
        if not chunk.get("choices"):
            if chunk.get("usage") or self.has_finished:
                self._trailing.append(chunk)
            else:
                yield chunk
        for choice in chunk.get("choices") or ():
            yield from self._feed_choice(chunk, choice)

    def restart(self, chunk: Json) -> Iterator[Json]:
        """Read the reply again from `chunk`, which holds all of it. Prose that was passed on is not repeated."""
        had_begun = bool(self._choices)
        if had_begun:
            self._choices = {0: _Choice(StreamParser(self._toolset, **self._settings.parsing))}
        has_shown_text = self._has_shown_text
        rewritten = list(self.feed({"choices": chunk["choices"]} if had_begun else chunk))
        yield from () if has_shown_text else rewritten

    def close(self, *, is_whole: bool) -> Iterator[Json]:
        """Pass on the text that was held back, and fill `results`. `is_whole` says that the server ended properly."""
        for index, choice in self._choices.items():
            # A stream that broke off is read as strictly as one that reached the token limit.
            events = choice.parser.close(None if choice.finish or is_whole else "length")
            self.results[index] = self._settings.report(choice.parser.result)
            if delta := choice.text_of(events, reasoning=not choice.reasoning_field):
                yield self._chunk(index, delta)

    def finish(self, *, is_whole: bool) -> list[Json]:
        """The calls in `results`, the finish reasons and the usage."""
        chunks = []
        for index, result in self.results.items():
            delivery, finish = deliver(result, strict=self._settings.strict), self._choices[index].finish
            if delivery.unparsed:
                chunks.append(self._chunk(index, {"content": delivery.unparsed}))
            for position, call in enumerate(delivery.calls):
                chunks.append(self._chunk(index, {"tool_calls": [{"index": position, **call}]}))
            if finish or is_whole or verdicts_of(result):
                reason_holds = (
                    finish or is_whole or any(rejection.reason == "truncated" for rejection in result.rejected)
                )
                reason = delivery.finish_reason if reason_holds or not delivery.calls else "tool_calls"
                chunk, choice = finish or ({}, {})
                chunks.append(self._chunk(index, {}, chunk, {**choice, "finish_reason": reason}))
        chunks += [{"choices": [], **chunk, **self._identity} for chunk in self._trailing]
        if self.usage and chunks:
            chunks[-1]["usage"] = self.usage
        return chunks

    def _feed_choice(self, chunk: Json, sent: Json) -> Iterator[Json]:
        index, delta = sent.get("index") or 0, sent.get("delta") or {}
        if (choice := self._choices.get(index)) is None:
            choice = self._choices[index] = _Choice(StreamParser(self._toolset, **self._settings.parsing))
            yield self._chunk(index, {"role": "assistant"}, chunk)
        others = {key: value for key, value in delta.items() if key not in (*_PARSED, "role") and value is not None}
        if field := next((field for field in REASONING_FIELDS if others.get(field)), None):
            choice.reasoning_field = field  # it passes as it is, but may end in a call
            choice.parser.feed({"choices": [{"delta": {field: others[field]}}]})
        parsed = {"delta": {key: delta.get(key) for key in _PARSED}, "finish_reason": sent.get("finish_reason")}
        for key, text in choice.text_of(choice.parser.feed({"choices": [parsed]})).items():
            others[key] = others.get(key, "") + text
        if others or sent.get("logprobs"):
            self._has_shown_text |= "content" in others
            yield self._chunk(index, others, chunk, {**sent, "finish_reason": None})
        if sent.get("finish_reason"):
            choice.finish = chunk, {key: value for key, value in sent.items() if key != "logprobs"}

    def _chunk(self, index: int, delta: Json, chunk: Json | None = None, choice: Json | None = None) -> Json:
        """A chunk with one choice, which keeps the server's other fields from `chunk` and `choice`."""
        choices = [{"finish_reason": None, **(choice or {}), "index": index, "delta": delta}]
        made = {**(chunk or {}), **self._identity, "choices": choices}
        made.pop("usage", None)
        return made
