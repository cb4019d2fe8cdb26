"""Reads the calls at an opener, and hands them over as the place where they stand demands."""

from __future__ import annotations

from functools import lru_cache

from .._formats.catalog import Catalog
from .._formats.channels import PLAIN
from .._formats.openers import Opener
from .._formats.record import Marking
from .._formats.turns import RESULT_AFTER_CALL
from .._grammars.base import NotACall
from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, Pattern
from .._text.templates import any_of
from .._tools.toolset import ToolIndex
from .calls import CallList
from .checks import is_unfinished_draft, looks_like_calls
from .frame import Frame
from .improvised.delivery import take_run
from .improvised.reader import SENTENCE
from .line import Line
from .opening import NoBody, Opening, read_unusual_opening
from .output import Held
from .places import Ruling, Surroundings, kind_of
from .previews import Previews
from .prose import Prose
from .well_formed import read_last_calls

_LAST_FENCE = Pattern(rf"```(?={GAP}(?!.))")
_CALL_START = Pattern(r"[\w.-]{1,256}\(")
_MADE_UP_MARKER = Pattern(r"<\|\w{1,32}\|>|<{1,3}[A-Z_]{0,32}(?:END|CALL)[A-Z_]{0,32}>{1,3}")


class CallReader:
    has_read_calls = False
    _calls_are_over = False
    _has_looked_ahead = False

    def __init__(
        self, buffer: Buffer, catalog: Catalog, tools: ToolIndex | None, calls: CallList, previews: Previews | None
    ) -> None:
        self._calls = calls
        self._buffer = buffer
        self._catalog = catalog
        self._tools = tools
        self._previews = previews

    def start_again(self) -> None:
        self.has_read_calls = self._calls_are_over = False

    def end_calls(self, around: Surroundings) -> None:
        """Someone else's words begin. In a fence, a draft or reasoning, they are only imagined until it ends."""
        if around.is_aside:
            around.end_calls()
        else:
            self._calls_are_over = True

    def read(self, opener: Opener, prose: Prose, line: Line, settled: CallList | None) -> Reader[bool]:
        """Read a frame here, or else stay here. Calls that are accepted are `settled` at once, if that is given."""
        buffer = self._buffer
        start = buffer.at
        if not (opener.records and self._may_call(prose.around)):
            return False
        usual = yield from buffer.match(opener.openings, opener.marking > Marking.NONE)
        if usual:
            opening: Opening | None = Opening(opener.openings.pick(usual))
        else:
            opening = yield from read_unusual_opening(buffer, self._catalog, opener, self._tools)
            if opener.marking and (not opening or opening.no_body is NoBody.UNREADABLE):
                end = buffer.at
                if buffer.reread(start) and (yield from self.read_improvised(prose, line, opener.marking)):
                    return True
                buffer.seek(end)
        if opening:
            prose.hand_over(start)
            if usual and self._take_last_calls(prose, line):
                return True
        frame = opening and (yield from self._read_frame(opening, start, prose, line))
        if not frame:
            buffer.reread(start)
            return False
        if settled and settled.waiting:
            settled.settle()
        if not buffer.is_spent:
            yield from self._read_aftermath(frame, prose)
        return True

    def read_improvised(self, prose: Prose, line: Line, marking: Marking = Marking.NONE) -> Reader[bool]:
        """Read what no format has, from an offered name or the dress before one, or else stay here."""
        if not (self._catalog.improvises and self._tools and self._may_call(prose.around)) or line.is_quote:
            return False
        is_marked = marking >= Marking.ADDRESS and not prose.is_in_sentence()
        is_read = yield from take_run(self._buffer, self._catalog, self._tools, self._calls, prose, is_marked)
        self.has_read_calls |= is_read
        return is_read

    def _may_call(self, around: Surroundings) -> bool:
        is_none_offered = self._tools is not None and not self._tools.by_name
        return not (self._calls_are_over or around.allows_no_calls or is_none_offered)

    def _read_frame(self, opening: Opening, start: int, prose: Prose, line: Line) -> Reader[Frame | None]:
        """Read and deliver it, unless it is only text."""
        around = prose.around
        ruling = around.ruling(kind_of(opening.record, opening.marking), prose.output.section.is_started, line.is_quote)
        if ruling is Ruling.TEXT:
            return None
        frame = Frame(self._buffer, self._catalog, self._tools, self._previews, opening, start, ruling is Ruling.HOLD)
        try:
            if opening.no_body:
                frame.note_no_body(opening.no_body)
            else:
                yield from frame.read()
            if frame.marking < Marking.ADDRESS or line.is_quote or around.is_aside:
                yield from self._check(frame, around, line)
        except NotACall:
            frame.abandon()
            return None
        prose.resume()
        self._deliver(frame, prose, ruling)
        return frame

    def _take_last_calls(self, prose: Prose, line: Line) -> bool:
        """Take the calls here at once if they are well formed and end the reply. That is tried only once."""
        is_plain_text = prose.around.channel is PLAIN and not (
            prose.around.is_aside or prose.around.is_reasoning or line.is_quote
        )
        if self._has_looked_ahead or self._previews or not (is_plain_text and self._buffer.is_final):
            return False
        self._has_looked_ahead = True
        attempts = read_last_calls(self._buffer, self._catalog, self._tools)
        if attempts:
            self._buffer.skip_to_end()
            prose.resume()
            prose.output.accept(attempts, "")
        return bool(attempts)

    def _check(self, frame: Frame, around: Surroundings, line: Line) -> Reader[None]:
        """Raise `NotACall` where what was read is only text."""
        if line.is_quote and frame.calls and "\n>" in self._buffer.slice(frame.start, self._buffer.at):
            frame.calls[-1].fail("the marks of a block quote stand in it")
        if is_unfinished_draft(frame, around):
            raise NotACall
        if frame.marking < Marking.ADDRESS and not (yield from looks_like_calls(frame, around, self._catalog)):
            raise NotACall
        if frame.record.alone and not frame.marking and self._catalog.improvises:
            # Bare code counts only as the whole reply. With other text after it, it is an improvised attempt.
            end = self._buffer.at
            char = yield from self._buffer.peek()
            if char and (yield from self._is_other_text(char)):
                raise NotACall
            self._buffer.seek(end)

    def _is_other_text(self, char: str) -> Reader[bool]:
        """Whether what begins with `char` is neither markup nor another call."""
        buffer = self._buffer
        if (yield from buffer.match(SENTENCE)):
            return True
        if char in self._catalog.line_markers or char in self._catalog.closer_starts:
            return False
        if char == "`":
            return not (yield from buffer.match(_LAST_FENCE))
        is_name = self._tools and (yield from buffer.match(self._tools.names.ahead))
        return not (is_name and (yield from buffer.match(_CALL_START)))

    def _deliver(self, frame: Frame, prose: Prose, ruling: Ruling) -> None:
        buffer, output, fence = self._buffer, prose.output, prose.around.fence
        if not frame.calls:
            output.note_markup()
            return
        self.has_read_calls = True
        attempts = [call.attempt(buffer) for call in frame.calls]
        if fence:
            fence.has_calls = True
            fence.is_dropped |= ruling is Ruling.ACCEPT
        if ruling is Ruling.ACCEPT:
            output.accept(attempts, frame.prose)
        else:
            output.hold(Held.CALLS, buffer.slice(frame.start, buffer.at), attempts, frame.prose)

    def _read_aftermath(self, frame: Frame, prose: Prose) -> Reader[None]:
        """Drop repeated closers, and notice a result that the model invents for its own call."""
        buffer, output, any_closer = self._buffer, prose.output, self._catalog.any_closer
        end = buffer.at
        while True:
            char = yield from buffer.peek()
            closer = char in self._catalog.closer_starts and (yield from buffer.match(any_closer))
            if not closer and char == "<" and output.is_holding and self._catalog.improvises:
                is_known = yield from buffer.match(self._catalog.stops)
                closer = not is_known and (yield from buffer.match(_MADE_UP_MARKER))
            if not closer and char == "`" and output.is_holding and not prose.around.fence:
                closer = self._catalog.improvises and (yield from buffer.match(_LAST_FENCE))
            if not closer:
                break
            text = prose.take_markup(buffer.end_of(closer))
            end = buffer.at
            if output.is_holding:
                output.hold(Held.DRESS, text)
        sequel = char and not prose.around.is_reasoning and frame.record.sequel
        if sequel and (yield from buffer.match(_sequel(sequel))):
            output.confirm()
            self._calls_are_over = True
        elif char and frame.calls and (yield from buffer.match(RESULT_AFTER_CALL)):
            self.end_calls(prose.around)
        buffer.seek(end)


@lru_cache(maxsize=16)
def _sequel(template: str) -> Pattern:
    return any_of([template])
