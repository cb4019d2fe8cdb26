"""Where a frame stands, and so whether it is a call, an example, or not yet known."""

from __future__ import annotations

from dataclasses import dataclass

from .._formats.channels import STRIPPED_ROLE, Channel
from .._formats.record import Marking
from .._grammars.base import NotACall
from .._text.buffer import Reader
from .._text.patterns import Pattern, shared
from .._text.templates import pattern_of
from .frame import Frame
from .reply import Reply

LINE_END = Pattern(r"[ \t\r]{0,64}(?:\n|(?!.))")
_ROLE = pattern_of(STRIPPED_ROLE)


@dataclass
class Fence:
    mark: str
    has_text: bool = False
    has_calls: bool = False
    is_dropped: bool = False
    """Its opener has left the content, with the calls that follow it."""
    calls_are_over: bool = False


class Place:
    """What surrounds the scanner's position."""

    fence: Fence | None = None
    draft: Pattern | None = None
    """The closer of the tag, such as `<thinking>`, that is open."""
    in_quote = False
    calls_are_over = False
    """Until this reasoning or draft ends."""

    def __init__(self, reply: Reply, channel: Channel) -> None:
        self.reply, self.channel = reply, channel

    def is_tentative(self, frame: Frame) -> bool:
        """Whether the frame counts only if it ends the reply."""
        reply = self.reply
        if reply.lane is reply.reasoning or self.draft or (frame.format.alone and not frame.marking):
            return True
        return reply.content.is_started and (not frame.marking or self.fence is not None or self.in_quote)

    def check(self, frame: Frame) -> Reader[None]:
        """Raise `NotACall` where what was read is only text."""
        buffer, attempts = frame.buffer, frame.attempts
        if not self.channel.holds_calls and frame.marking is not Marking.ADDRESS:
            raise NotACall
        if self.in_quote and attempts and "\n>" in buffer.slice(frame.start, buffer.at):
            attempts[-1].fail("the marks of a block quote stand in it")
        draft_end = self.channel.closer if self.channel.is_reasoning else self.draft
        if frame.marking >= Marking.ADDRESS and not draft_end:
            return
        is_faulty = any(attempt.fault for attempt in attempts)
        if is_faulty and draft_end and draft_end.exact.search(buffer.slice(frame.start, buffer.at)):
            raise NotACall  # it was left unfinished, and ran on past the end of the reasoning
        if frame.marking >= Marking.ADDRESS:
            return
        is_offered = any(attempt.name and frame.offers(attempt.name) for attempt in attempts)
        if frame.marking is Marking.WEAK:
            is_cut = buffer.hit_length and buffer.is_spent and attempts and attempts[-1].fault == "truncated"
            if not attempts or (is_faulty and not is_offered and not is_cut):
                raise NotACall
        elif is_offered or frame.explicit or (frame.format.no_call and not attempts):
            yield from self._check_stands_alone(frame)
        else:
            raise NotACall

    def _check_stands_alone(self, frame: Frame) -> Reader[None]:
        buffer, fence, end = frame.buffer, self.fence, frame.buffer.at
        if (fence and fence.has_text) or (frame.format.alone and (fence or self.reply.lane.is_started)):
            raise NotACall
        if not (yield from buffer.match(LINE_END)):
            marker = shared(rf"[ \t]{{0,64}}{frame.catalog.edges.source}|{_ROLE}")
            if not (yield from buffer.match(marker)) and not buffer.ends_within(marker):
                raise NotACall
        if fence or (frame.format.close and not frame.is_closed):  # nothing else may share its fence
            if (yield from buffer.peek()) not in ("", "<", "`", "~"):
                raise NotACall
            buffer.seek(end)
