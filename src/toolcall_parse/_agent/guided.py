"""A guided reply is one JSON object, with an answer or with calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from .._core.grammars.strings import decode_start
from .._core.patterns import GAP, Pattern
from .._core.reply import Json
from .._core.results import RejectedCall, ToolCall, Verdict, identity_of
from .._core.schemas import ToolIndex
from .._results import Extraction, verdicts_of, with_verdicts
from .._wire.base import Request, Round, latest_rounds
from .prompts import AGAIN, ANSWER, CALLS

# Takes the words of an answer out of a guided reply, `{"answer": "…"}`, while it arrives. The model has said that they
# are no call, so nothing in them runs. The parser gets all other text: reasoning before the object, the form for calls,
# and whatever the model writes where the server has ignored the schema.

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


def is_meant_again(reply: str) -> bool:
    """Whether its calls stand under the key for a repeat. An argument of that name comes later, and does not count."""
    opening = _OPENING.exact.search(reply)
    return opening is not None and opening["calls"] == f'"{AGAIN}"'


def _as_shown(call: ToolCall) -> RejectedCall:
    raw = call.function.arguments
    return RejectedCall("unconfirmed", call.name, raw, _ONLY_SHOWN, call, _is_in_content=True, _format=call.format)


# Checks on the calls of a guided reply. A schema makes every call valid, and leaves no blank for a value that the model
# lacks. So a guess looks like any other value, except that nobody has said it.

GUIDED = "guided"
"""The `format` of such a call."""
_AS_PARSED = "openai-json"
_MAY_DEPEND = "It may depend on the result of an earlier call, so it was not run."
_WORD = re.compile(r"\w+(?:\.\w+)*")
_LONGEST_GUESS = 100
"""A longer text is the model's own writing."""


def as_guided(result: Extraction, request: Request, tools: ToolIndex) -> Extraction:
    """With its calls labelled, and those held back that came too early, as in: read a.txt, write "a's text"."""
    verdicts: list[Verdict] = []
    for verdict in verdicts_of(result):
        if isinstance(verdict, ToolCall) and verdict.format == _AS_PARSED:
            verdict = verdict.model_copy(update={"format": GUIDED})
            earlier = [call for call in verdicts if isinstance(call, ToolCall) and call.name != verdict.name]
            if earlier and _may_depend_on(earlier, verdict, request, tools):
                raw = verdict.function.arguments
                verdict = RejectedCall("unconfirmed", verdict.name, raw, _MAY_DEPEND, verdict, _format=GUIDED)
        verdicts.append(verdict)
    return with_verdicts(result, verdicts)


def guesses_in(calls: Sequence[ToolCall], request: Request, tools: ToolIndex) -> Json:
    """The arguments of which not one word has been said, such as the id 123. "Oslo, Norway" is no guess for Oslo."""
    guesses = {}
    for call in (call for call in calls if call.format == GUIDED):
        said = _all_that_was_said(request, tools, call)
        for key, value in _required_arguments(call, tools).items():
            texts = [text for text in _texts_in(value) if len(text) <= _LONGEST_GUESS]
            if any(_is_guess(text, said) for text in texts):
                guesses[key] = value
    return guesses


def is_made_again(calls: Sequence[ToolCall], request: Request) -> bool:
    """Whether one was already made since the user last spoke. A model that is done may just begin again."""
    since_user = takewhile(lambda past: past.answered, latest_rounds(request))
    return any(call.format == GUIDED for call in calls) and _repeats(calls, since_user, request)


def repeats_last_round(calls: Sequence[ToolCall], request: Request) -> bool:
    """With no other call between them, as there is in: test, edit, test."""
    return _repeats(calls, islice(latest_rounds(request), 1), request)


def _repeats(calls: Sequence[ToolCall], rounds: Iterable[Round], request: Request) -> bool:
    made = {request.identity_of(call) for past in rounds for call, _ in past.answered}
    return not made.isdisjoint(map(identity_of, calls))


def _may_depend_on(earlier: Sequence[ToolCall], call: ToolCall, request: Request, tools: ToolIndex) -> bool:
    """`earlier` are the reply's calls to other tools."""
    values = set(_texts_in(_required_arguments(call, tools)))
    earlier_values = [set(_texts_in(_required_arguments(each, tools))) for each in earlier]
    follows_a_listing = not all(earlier_values)  # list_files(), delete("old.txt")
    is_about_the_same = any(values & each for each in earlier_values)  # read("a.log"), delete("a.log")
    if follows_a_listing or is_about_the_same:
        return True
    said = _all_that_was_said(request, tools, call)
    return not all(_is_in(value, said) for value in values)


def _required_arguments(call: ToolCall, tools: ToolIndex) -> Json:
    """The model was free to leave out any other, so that is its choice and no guess."""
    required = (_function_of(call, tools).get("parameters") or {}).get("required")
    return {key: value for key, value in call.args.items() if isinstance(required, list) and key in required}


def _function_of(call: ToolCall, tools: ToolIndex) -> Json:
    return next((function for function in tools.functions if function["name"] == call.name), {})


def _all_that_was_said(request: Request, tools: ToolIndex, call: ToolCall) -> str:
    """The tool's own definition counts, for its enums and its examples."""
    system = request.body.get(request.system_field or "")
    return "\n".join(_texts_in([system, request.turns, _function_of(call, tools)]))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(member)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        yield text.strip().casefold()


def _is_guess(text: str, said: str) -> bool:
    words = _WORD.findall(text)
    return bool(words) and not any(_is_in(word, said) for word in words)


def _is_in(text: str, said: str) -> bool:
    """12 is not in 4123, but 8 is in 08:00. Chinese has no gaps between words."""
    text = text.lstrip("0") or text
    return text in said and re.search(rf"(?<![a-z0-9])0*{re.escape(text)}(?![a-z0-9])", said) is not None
