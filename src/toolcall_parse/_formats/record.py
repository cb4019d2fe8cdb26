"""A format is data: the markers around a body, and the grammar that reads the body."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from .._grammars.base import Call, Grammar
from .._grammars.markup import Markup
from .._grammars.tags import Tags
from .._text.templates import fill


class Marking(IntEnum):
    """How surely a format's first marker announces a call."""

    NONE = 0
    """It has no marker of its own, so only an offered tool's name tells it from text."""
    WEAK = 1
    """The marker is also ordinary text, so the body must have the shape of a call."""
    ADDRESS = 2
    """The marker begins any message. One with a recipient is a call, on any channel."""
    RESERVED = 3


@dataclass(frozen=True, eq=False)
class Format:
    """Calls are written as `open (head body tail)+ close`; the markers are templates.

    Several records may share a name. The one that names its models is rendered and listed.
    """

    name: str
    models: str
    body: Grammar
    open: str = ""
    head: str = ""
    tail: str = ""
    close: str = ""
    between: str = ""
    """What is rendered between two calls."""
    repeats: bool = False
    """Each call is rendered with an `open` and a `close` of its own."""
    marking: Marking = Marking.RESERVED
    cue: str = ""
    """What a header that was cut off must hold to have been a call."""
    alone: bool = False
    """It counts only as the whole reply."""
    sequel: str = ""
    """How a result that the model invents for its own call begins."""
    no_call: str = ""
    """The pseudo-tool that stands for no call."""
    repair: str = ""
    """Set where the record is a known misspelling of the format."""

    @cached_property
    def markup(self) -> Markup:
        assert isinstance(self.body, Tags)
        return Markup([self.open, self.head, self.tail, self.close], [self.body.opener, self.body.closer])

    def render(self, calls: list[Call]) -> str:
        if isinstance(self.body, Tags):
            self.body.check_values(self.markup, calls)
        if self.body.names_calls and not (self.head or self.repeats):
            units = [self.body.render(calls)]
        else:
            units = [self._unit(call, number) for number, call in enumerate(calls)]
        if self.repeats:
            return self.between.join(self._enclose(unit, call) for unit, call in zip(units, calls, strict=True))
        return self._enclose(self.between.join(units), calls[0])

    def _unit(self, call: Call, number: int) -> str:
        head = fill(self.head, name=call.name, id=call.id, n=number)
        return head + self.body.render([call]) + fill(self.tail, name=call.name)

    def _enclose(self, text: str, call: Call) -> str:
        return fill(self.open, word=call.name) + text + fill(self.close)
