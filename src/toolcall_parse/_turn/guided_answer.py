"""Takes the words of an answer out of a guided reply, `{"answer": "…"}`, while it arrives.

The model has said that they are no call, so nothing in them runs. The parser gets all other text: reasoning before the
object, the form for calls, and whatever the model writes where the server has ignored the schema.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from .._events import RejectedCall, ToolCall
from .._grammars.strings import decode_start
from .._protocols.prompt import AGAIN, ANSWER, CALLS
from .._results import Extraction, verdicts_of, with_verdicts
from .._text.patterns import GAP, Pattern

_OPENING = Pattern(rf'(?:```(?:json)?{GAP})?\{{{GAP}(?:"{ANSWER}"{GAP}:{GAP}"|(?P<calls>"{CALLS}"|"{AGAIN}"))')
# With no schema to hold it, a model may leave a quote unescaped, or add calls to the same object.
_CLOSING = Pattern(rf'"{GAP}(?:\}}(?:{GAP}```)?|(?P<calls>,{GAP}"{CALLS}"))')
_MAY_OPEN = re.compile(r"[`{]")
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_ENVELOPE_KEY = '"tool_calls"'
"""The parser knows the form for calls by this key. Asked to write that one, a model did worse."""
_ANY_WORD = "Yes"
_ONLY_SHOWN = "It stands in an answer, so it was not run."


class Split(NamedTuple):
    words: str
    for_parser: str


class AnswerSplitter:
    _place: Literal["before", "inside", "just past", "past"] = "before"

    def __init__(self, parse: Callable[[str], Extraction]) -> None:
        self._parse = parse
        self._before: list[str] = []
        self._words: list[str] = []
        self._held = ""

    def feed(self, text: str, *, is_last: bool = False) -> Split:
        self._held += text
        before = self._take_before(is_last) if self._place == "before" else ""
        words = self._take_words(is_last) if self._place == "inside" else ""
        if self._place == "just past":
            self._held = self._held.lstrip()
            self._place = "past" if self._held else "just past"
        after = self._take(len(self._held)) if self._place == "past" else ""
        self._words.append(words)
        return Split(words, before + after)

    def added_to(self, result: Extraction) -> Extraction:
        """`result` is what the parser made of the other text. An answer that would be a call is only a doubt."""
        words = "".join(self._words)
        if not words:
            return result
        shown = [] if verdicts_of(result) else list(map(_as_shown, self._parse(words).tool_calls))
        return with_verdicts(replace(result, content=words + (result.content or "")), [*verdicts_of(result), *shown])

    def _take_before(self, is_last: bool) -> str:
        end = len(self._held)
        for start in (each.start() for each in _MAY_OPEN.finditer(self._held)):
            if not is_last and _OPENING.is_undecided(self._held, start):
                end = start
                break
            opening = _OPENING.exact.match(self._held, start)
            if opening and self._begins_content("".join(self._before) + self._held[:start]):
                if opening["calls"]:
                    self._place = "past"
                    return self._take(opening.end())[: opening.start("calls")] + _ENVELOPE_KEY
                self._place = "inside"
                return self._take(opening.end())[:start].rstrip()
        if not (is_last or self._before or self._held[:end].strip()):  # blanks before an answer are no part of it
            return ""
        self._before.append(self._take(end))
        return self._before[-1]

    def _begins_content(self, before: str) -> bool:
        """Whether only reasoning or markers stand before it. The parser knows those of every model."""
        if not before.strip():
            return True
        so_far = self._parse(before + _ANY_WORD)
        return so_far.content == _ANY_WORD and not (so_far.tool_calls or so_far.rejected)

    def _take_words(self, is_last: bool) -> str:
        end = len(self._held)
        for start in (each.start() for each in _ESCAPE_OR_QUOTE.finditer(self._held) if each[0] == '"'):
            is_undecided = _CLOSING.is_undecided(self._held, start)
            closing = _CLOSING.exact.match(self._held, start)
            if closing and (is_last or not is_undecided):
                words, _ = decode_start(self._take(closing.end())[:start], python=False)
                self._held = ("{" + _ENVELOPE_KEY if closing["calls"] else "") + self._held
                self._place = "just past"
                return words
            if is_undecided:
                end = start
                break
        words, unfinished = decode_start(self._take(end), python=False)
        self._held = unfinished + self._held
        return words

    def _take(self, length: int) -> str:
        taken, self._held = self._held[:length], self._held[length:]
        return taken


def _as_shown(call: ToolCall) -> RejectedCall:
    raw = call.function.arguments
    return RejectedCall("unconfirmed", call.name, raw, _ONLY_SHOWN, call, _is_in_content=True, _format=call.format)
