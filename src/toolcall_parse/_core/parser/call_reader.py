"""Reads the calls at an opener or an offered name, and hands them over as made, shown or in doubt.

It reads first and asks afterwards whether that was meant as calls. If not, it goes back, and the text stays prose.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

from ..buffer import Buffer, Reader
from ..formats import Form, Marking
from ..formats.catalog import Catalog, Opener
from ..formats.markers import RESULT_AFTER_CALL, STRIPPED_ROLE
from ..grammars import NotACall
from ..grammars.builder import IMPROVISED, Attempt, CallBuilder
from ..patterns import GAP, Pattern
from ..schemas import ToolIndex
from ..templates import any_of, pattern_of
from .call_block import CallBlock, NoBody, Opening, begins_call, read_unusual_opening
from .improvised import SENTENCE, read_improvised
from .output import CallList
from .places import CallRun, Place, Sign, Surroundings
from .previews import Previews
from .prose import Prose
from .words import LOOKBACK, Sense

# Whether what a block holds was meant as calls. The less it is marked, the more it must look like them.

LINE_END = Pattern(r"[ \t\r]{0,64}(?:\n|(?!.))")
LAST_FENCE = Pattern(rf"```(?={GAP}(?!.))")
_CALL_START = Pattern(r"[\w.-]{1,256}\(")
_CODE_END = Pattern(r"[^\w\n`]{0,4}`")
_FILLER = re.compile(r" [a-z]+[ ,.]|[,.…]|\s?\{? ?(?:\.\.\.|…)|</|\{\"name\": ?[<.…]")
_END_OF_CLAUSE = re.compile(r" [a-z]+[,.] ")
_SPECIAL_TOKEN = re.compile(r"<[|｜]|\[[A-Z_]{4,}\]|✿")
_CLOSER_LENGTH = 64


def check_block(
    block: CallBlock, around: Surroundings, place: Place, catalog: Catalog, tools: ToolIndex | None
) -> Reader[None]:
    """Raise `NotACall` where what was read is only text."""
    if place.is_quote and block.calls and "\n>" in block.text:  # each "> " would end up in a value
        block.calls[-1].fail("the marks of a block quote stand in it")
    if _is_unfinished_draft(block.calls, block.text, around) or (
        place.is_in_sentence and _is_mentioned(block, catalog, tools)
    ):
        raise NotACall
    if block.marking < Marking.ADDRESS and not (yield from _looks_like_calls(block, around, catalog)):
        raise NotACall
    # Bare code counts only as the whole reply. With other text after it, it is an improvised attempt.
    is_bare_code = block.spec.alone and not block.marking and catalog.improvises
    if is_bare_code and (yield from _is_followed_by_text(block.buffer, catalog, tools)):
        raise NotACall


def check_inline_code(block: CallBlock) -> Reader[None]:
    """Raise `NotACall` unless these are whole calls, and the code does not end with them as it would if meant."""
    is_whole = block.calls and not any(call.fault for call in block.calls)
    if not is_whole or (yield from block.buffer.match(_CODE_END)):
        raise NotACall


def has_remains_of_markup(text: str, catalog: Catalog) -> bool:
    """Whether a call with no opener has only lost it, as `{…}</tool_call>` and `run[ARGS]{…}` have."""
    if _SPECIAL_TOKEN.search(text):
        return True
    return text.endswith(">") and bool(catalog.any_closer.exact.search(text, max(len(text) - _CLOSER_LENGTH, 0)))


def _is_mentioned(block: CallBlock, catalog: Catalog, tools: ToolIndex | None) -> bool:
    """As in "between <tool_call> and </tool_call> tags"."""
    has_body = any(call.arguments or call.fault == "truncated" for call in block.calls)
    marker = catalog.any_opener.exact.match(block.text)
    if not marker or not (_END_OF_CLAUSE if has_body else _FILLER).match(block.text, marker.end()):
        return False
    return not (tools and tools.names.starts_in(block.text))


def _is_followed_by_text(buffer: Buffer, catalog: Catalog, tools: ToolIndex | None) -> Reader[bool]:
    """Whether what comes next is neither markup nor another call."""
    end = buffer.at
    char = yield from buffer.peek()
    if (yield from buffer.match(SENTENCE)):
        is_text = True
    elif not char or char in catalog.line_markers or char in catalog.closer_starts:
        is_text = False
    elif char == "`":
        is_text = not (yield from buffer.match(LAST_FENCE))
    else:
        is_name = tools and (yield from tools.names.is_ahead(buffer))
        is_text = not (is_name and (yield from buffer.match(_CALL_START)))
    buffer.seek(end)
    return is_text


def _is_unfinished_draft(calls: list[CallBuilder], text: str, around: Surroundings) -> bool:
    """Whether a draft was left unfinished, so that reading it ran on past the end of the reasoning."""
    closer = around.channel.closer if around.channel.is_reasoning else around.draft_closer
    if not closer or not any(call.fault for call in calls):
        return False
    return bool(closer.exact.search(text))


def _looks_like_calls(block: CallBlock, around: Surroundings, catalog: Catalog) -> Reader[bool]:
    """For a block that no marker announced."""
    buffer, calls = block.buffer, block.calls
    is_offered = any(call.name and block.offers(call.name) for call in calls)
    if block.marking is Marking.WEAK:
        if not calls:
            return False
        is_cut = buffer.is_cut_short and buffer.is_spent and calls[-1].fault == "truncated"
        return is_offered or is_cut or not any(call.fault for call in calls)
    says_no_call = block.spec.no_call and not calls
    if not (is_offered or block.is_announced or says_no_call):
        return False
    return buffer.is_spent or (yield from _stands_alone(block, around, catalog))


def _stands_alone(block: CallBlock, around: Surroundings, catalog: Catalog) -> Reader[bool]:
    """Whether nothing but markup follows it on its line, or in its fence."""
    buffer = block.buffer
    end = buffer.at
    if not (yield from buffer.match(LINE_END)):
        marker = _marker_after_blanks(catalog)
        if not (yield from buffer.match(marker)) and not buffer.ends_within(marker):
            return False
    if around.fence or (block.spec.close and not block.is_closed):
        if (yield from buffer.peek()) not in ("", "<", "`", "~"):
            return False
        buffer.seek(end)
    return True


@lru_cache(maxsize=64)
def _marker_after_blanks(catalog: Catalog) -> Pattern:
    return Pattern(rf"[ \t]{{0,64}}{catalog.edges.source}|{pattern_of(STRIPPED_ROLE)}")


# The reader

_MADE_UP_MARKER = Pattern(r"<\|\w{1,32}\|>|<{1,3}[A-Z_]{0,32}(?:END|CALL)[A-Z_]{0,32}>{1,3}")
_CUT_OPENER_LENGTHS = range(6, 48)
"""Anything shorter, such as "<tool", could still become any tag."""
_MOSTLY_NAMESPACE = re.compile(r"<\w+(?::\w{0,4})?")
"""Any word could be the namespace in `<ns:invoke`, so it does not count towards that length."""


class Voice(Enum):
    """Whose words the text is by now."""

    OWN = auto()
    IN_DOUBT = auto()
    """Someone else's turn has begun, but with no call before it, it may only be quoted."""
    INVENTED = auto()
    """After its own call, the model has gone on to write the result or the next turn. No later call counts."""


class CallReader:
    has_read_calls = False
    _voice = Voice.OWN
    _invention_start = 0
    """Where the marker ends that began what is invented."""

    def __init__(
        self, buffer: Buffer, catalog: Catalog, tools: ToolIndex | None, calls: CallList, previews: Previews | None
    ) -> None:
        self._calls = calls
        self._buffer = buffer
        self._catalog = catalog
        self._tools = tools
        self._previews = previews

    def start_again(self) -> None:
        self.has_read_calls = False
        self._voice = Voice.OWN

    def close(self) -> None:
        """A marker with nothing after it is how some formats stop, so only more text is an invention."""
        buffer, start = self._buffer, self._invention_start
        if self._voice is Voice.INVENTED and buffer.slice(start, buffer.end).strip():
            self._calls.repair_last_before(start, "invented_result")

    def end_calls(self, prose: Prose, marker_end: int) -> None:
        """A result or someone else's turn begins. In a fence that is only text, and in a draft it ends with that."""
        around = prose.around
        prose.hand_over(self._buffer.at)
        if around.fence or self._voice is Voice.INVENTED:
            return
        if around.is_aside:
            around.calls_are_over = True
        elif prose.output.has_call:
            self._voice = Voice.INVENTED
            self._invention_start = marker_end
        else:
            self._voice = Voice.IN_DOUBT

    def read(self, opener: Opener, prose: Prose, settled: CallList | None) -> Reader[bool]:
        """Read a block here, or else stay here. Calls that are made are `settled` at once, if that is given."""
        buffer = self._buffer
        start = buffer.at
        if not (opener.specs and self._may_call(prose)):
            return False
        by_words = opener.marking > Marking.NONE or opener is self._catalog.at_fence
        usual = yield from buffer.match(opener.openings, by_words)
        if not (usual or opener.marking or opener.addressed):  # as at the `[` of a link
            return False
        place = prose.place()
        opening: Opening | None
        if usual:
            opening = Opening(opener.openings.pick(usual))
        else:
            opening = yield from read_unusual_opening(buffer, self._catalog, opener, self._tools)
            if (yield from self._read_as_improvised(opener, opening, start, prose)):
                return True
        block = opening and (yield from self._read_block(opening, start, prose, place))
        if not block:
            buffer.reread(start)
            return False
        if settled and settled.waiting:
            settled.settle()
        if not buffer.is_spent:
            yield from self._skip_extra_closers(block, prose)
        return True

    def _read_as_improvised(self, opener: Opener, opening: Opening | None, start: int, prose: Prose) -> Reader[bool]:
        """After a marker with no body of any format, as in `<tool_call>run cmd="ls"</tool_call>`."""
        has_body = opening and opening.no_body is not NoBody.UNREADABLE
        if has_body or not opener.marking:
            return False
        end = self._buffer.at
        if self._buffer.reread(start) and (yield from self.read_improvised(prose, opener.marking)):
            return True
        self._buffer.seek(end)
        return False

    def read_in_inline_code(self, opener: Opener, prose: Prose) -> Reader[bool]:
        """Read marked calls that a stray backtick may have put there, or else stay here."""
        buffer, start = self._buffer, self._buffer.at
        may_call = self._may_call(prose) and prose.around.channel.holds_calls and not prose.around.is_aside
        usual = may_call and (yield from buffer.match(opener.openings, by_words=True))
        if not usual:
            return False
        opening = Opening(opener.openings.pick(usual))
        place = prose.place()
        block = CallBlock(buffer, self._catalog, self._tools, None, opening, start, is_held=True)
        try:
            yield from block.read()
            yield from check_block(block, prose.around, place, self._catalog, self._tools)
            yield from check_inline_code(block)
        except NotACall:
            buffer.reread(start)
            return False
        prose.resume()
        prose.output.doubt([call.attempt(buffer) for call in block.calls], buffer.slice(start, buffer.at))
        return True

    def read_improvised(self, prose: Prose, marking: Marking = Marking.NONE) -> Reader[bool]:
        """Read what no format has, from an offered name or the decoration before one, or else stay here."""
        buffer, start = self._buffer, self._buffer.at
        if not (self._catalog.improvises and self._tools and self._may_call(prose)):
            return False
        is_marked = marking >= Marking.ADDRESS and not prose.is_in_sentence()
        place = prose.place()
        if not prose.around.channel.holds_calls or place.is_quote or (place.is_among_code and not is_marked):
            return False
        try:
            text_before = prose.recent(LOOKBACK)
            found = yield from read_improvised(
                buffer, self._catalog, self._tools, text_before, is_marked, bool(place.fence)
            )
            if _is_unfinished_draft(found.calls, buffer.slice(start, buffer.at), prose.around):
                raise NotACall
        except NotACall:
            buffer.reread(start)
            return False
        for call in found.calls:
            call.repair(IMPROVISED)
        attempts = [call.attempt(buffer) for call in found.calls]
        yield from self._deliver(attempts, start, prose, place, found.form, is_doubtful=found.is_doubtful)
        return True

    def read_cut_opener(self, prose: Prose) -> bool:
        """Read the beginning of an opener that ends the reply, such as `<｜DSML｜function_calls`, or else stay here."""
        buffer, start = self._buffer, self._buffer.at
        if not _ends_in_opener(buffer, self._catalog):
            return False
        place = prose.place()
        is_ordinary = place.is_ordinary and not place.is_in_sentence and prose.around.channel.holds_calls
        if not (is_ordinary and self._may_call(prose)):
            return False
        call = CallBuilder(IMPROVISED, start)
        call.cut()
        buffer.skip_to_end()
        call.end = buffer.at
        prose.resume()
        if self._calls.has_servers and not buffer.is_cut_short:  # it is what the server left of its own call
            prose.output.note_markup()
        else:
            prose.output.make([call.attempt(buffer)], "")
        return True

    def _may_call(self, prose: Prose) -> bool:
        is_none_offered = self._tools is not None and not self._tools.by_name
        return not (self._voice is Voice.INVENTED or prose.around.calls_are_over or is_none_offered)

    def _read_block(self, opening: Opening, start: int, prose: Prose, place: Place) -> Reader[CallBlock | None]:
        """Read and deliver it, unless it is only text."""
        buffer, spec = self._buffer, opening.spec
        if not _may_stand_here(opening, prose, place):
            return None
        is_likely = (opening.marking and place.is_ordinary) or place.opens_reply
        is_held = self._voice is Voice.IN_DOUBT or not is_likely
        block = CallBlock(buffer, self._catalog, self._tools, self._previews, opening, start, is_held)
        try:
            if opening.no_body:
                block.note_no_body(opening.no_body)
            else:
                yield from block.read()
            yield from check_block(block, prose.around, place, self._catalog, self._tools)
        except NotACall:
            block.abandon()
            return None
        attempts = [call.attempt(buffer) for call in block.calls]
        if not attempts:
            prose.resume()
            prose.output.note_markup()
            return block
        form = Form.MARKED if block.marking else spec.form
        place = place.without_label(spec.label)
        yield from self._deliver(attempts, start, prose, place, form, among_calls=block.prose)
        return block

    def _deliver(
        self,
        attempts: list[Attempt],
        start: int,
        prose: Prose,
        place: Place,
        form: Form,
        *,
        is_doubtful: bool = False,
        among_calls: str = "",
    ) -> Reader[None]:
        """`among_calls` is text for the user that was written among them."""
        output = prose.output
        is_marked = form is Form.MARKED
        self.has_read_calls = True
        prose.resume()
        if repair := place.repair:
            attempts = [attempt.with_repair(repair) for attempt in attempts]
        if is_marked and place.is_ordinary and self._voice is Voice.OWN:
            output.make(attempts, among_calls)
            return
        text = self._buffer.slice(start, self._buffer.at)
        if is_marked and not place.is_draft and (yield from self._may_have_been_made(prose, place)):
            output.doubt(attempts, text)
            return
        run = place.run_of(attempts, form)
        run.is_doubtful |= is_doubtful
        self._show(run, text, prose, place, is_marked, among_calls)

    def _show(self, run: CallRun, text: str, prose: Prose, place: Place, is_marked: bool, among_calls: str) -> None:
        if self._voice is Voice.IN_DOUBT:
            run.is_doubtful = True
            if run.before is Sense.OTHER:
                run.before = Sense.HEDGE  # it is most likely that turn's or that result's own text
        if not (is_marked or place.is_in_block) and self._has_slipped(run, text, prose, place):
            run.sign = Sign.SLIPPED
        prose.output.show(run, text, among_calls)
        if fence := prose.around.fence:
            fence.has_text |= place.is_among_text
            fence.has_calls |= not fence.has_text

    def _has_slipped(self, run: CallRun, text: str, prose: Prose, place: Place) -> bool:
        """Whether an unmarked call is most likely a marked one with a slip in its markup."""
        follows_call = prose.output.follows_made_call and run.before is Sense.NO_PROSE
        is_broken = any(attempt.fault for attempt in run.attempts)
        if follows_call and (is_broken or "\n" not in place.text_before):  # </tool_call>{"name": …
            return True
        return has_remains_of_markup(text, self._catalog)

    def _may_have_been_made(self, prose: Prose, place: Place) -> Reader[bool]:
        """Whether nothing but a quoted turn, or a block that was left open, keeps a marked call from counting."""
        if not place.is_in_block:
            return True
        return place.block_closer is not None and not (yield from prose.is_closed_later(place.block_closer))

    def _skip_extra_closers(self, block: CallBlock, prose: Prose) -> Reader[None]:
        """Drop repeated closers, and notice a result that the model invents for its own call."""
        buffer, output = self._buffer, prose.output
        end = buffer.at
        is_made = output.follows_made_call
        while closer_end := (yield from self._extra_closer(prose)):
            text = prose.take_markup(closer_end)
            end = buffer.at
            if output.run:
                output.extend_run(text)
            elif is_made:
                self._calls.repair_last_before(end, "extra_marker")
            else:
                output.write(text)
        invented_result_opener = not prose.around.is_reasoning and block.spec.invented_result_opener
        own_result = invented_result_opener and (yield from buffer.match(_pattern_for(invented_result_opener)))
        result = own_result or (block.calls and (yield from buffer.match(RESULT_AFTER_CALL)))
        marker_end = buffer.end_of(result) if result else None
        buffer.seek(end)
        if own_result:  # the format's own label is not prose
            output.end_run()
        if marker_end:
            self.end_calls(prose, marker_end)

    def _extra_closer(self, prose: Prose) -> Reader[int | None]:
        """Move to the next visible text, and say where it ends if it is one more closer."""
        buffer, catalog = self._buffer, self._catalog
        char = yield from buffer.peek()
        closer = char in catalog.closer_starts and (yield from buffer.match(catalog.any_closer))
        if closer and (yield from begins_call(buffer, catalog)):
            return None
        if not closer and prose.output.run and catalog.improvises:
            if char == "<" and not (yield from buffer.match(catalog.stops)):  # <|end_call|>, <<END>>
                closer = yield from buffer.match(_MADE_UP_MARKER)
            elif char == "`" and not prose.around.fence:
                closer = yield from buffer.match(LAST_FENCE)
        return buffer.end_of(closer) if closer else None


def _ends_in_opener(buffer: Buffer, catalog: Catalog) -> bool:
    if not (buffer.is_final and buffer.end - buffer.at in _CUT_OPENER_LENGTHS):
        return False
    openers = catalog.reserved_opener
    if not buffer.ends_within(openers):
        return False
    rest = buffer.slice(buffer.at, buffer.end)
    if _MOSTLY_NAMESPACE.fullmatch(rest):  # `<minimax` begins a marker, and `<10000` does not
        return any(prefix.startswith(rest) for prefix in openers.prefixes)
    return True


def _may_stand_here(opening: Opening, prose: Prose, place: Place) -> bool:
    if not prose.around.channel.holds_calls:
        return opening.marking is Marking.ADDRESS
    if opening.marking:
        return True
    is_first_in_reply = not (place.fence or place.text_before.strip())
    return not place.is_among_code and (is_first_in_reply or not opening.spec.alone)


@lru_cache(maxsize=16)
def _pattern_for(template: str) -> Pattern:
    return any_of([template])
