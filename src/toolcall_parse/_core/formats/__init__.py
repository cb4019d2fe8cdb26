"""A format is data: the markers around a body, and the grammar that reads the body."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cached_property

from ..grammars import CallToRender, Grammar
from ..grammars.markup import LiteralMarkup, Markup, TagMarkup
from ..grammars.objects import Header, Objects
from ..grammars.tags import Tags
from ..patterns import GAP, Pattern, either
from ..templates import THEN, fill, pattern_of, variants

VARIANT = None
"""In place of a spec's models: it is one more spelling of the format of that name, read but never rendered."""


class Marking(IntEnum):
    """How surely a format's first marker announces a call."""

    NONE = 0
    """It has no marker of its own, so only an offered tool's name tells it from text."""
    WEAK = 1
    """The marker is also ordinary text, so the body must have the shape of a call."""
    ADDRESS = 2
    """The marker begins any message. One with a recipient is a call, on any channel."""
    RESERVED = 3


class Form(Enum):
    """What a call is wrapped in, as far as that has a say in where it counts."""

    MARKED = auto()
    LABELLED = auto()
    """A fence or a label of the format's own, such as `Action:`. Prose quotes these too, so the call is only shown."""
    BARE = auto()
    FENCED = auto()
    """A plain fence, which is a block."""


@dataclass(frozen=True, eq=False)
class FormatSpec:
    """Calls are written as `open (head body tail)+ close`; the markers are templates.

    All that stands before a body is the spec's *opening*. Openings tell all formats apart.
    """

    name: str
    models: str | None
    body: Grammar
    open: str = ""
    head: str = ""
    tail: str = ""
    close: str = ""
    between: str = ""
    """What is rendered between two calls."""
    repeats: bool = False
    """Each call is rendered with an `open` and a `close` of its own."""
    needs_open: bool = False
    """A head alone is not this format. Most are read even so."""
    marking: Marking = Marking.RESERVED
    form: Form = Form.BARE
    """That of a format with no marker."""
    needs_offer: bool = False
    """Its marker counts anywhere in a line, but what follows is judged as if it had none."""
    cue: str = ""
    """What a header that was cut off must hold to have been a call."""
    alone: bool = False
    """It counts only as the whole reply."""
    label: str = ""
    """How the model's notes before a call begin. They are part of the format, and so not prose."""
    invented_result_opener: str = ""
    """How a result that the model invents for its own call begins."""
    no_call: str = ""
    """The pseudo-tool that stands for no call."""
    repair: str = ""
    """Set where the spec is a known misspelling of the format."""
    is_custom: bool = False

    @cached_property
    def closers(self) -> list[str]:
        """The templates that may follow a body, in order."""
        return [closer for closer in [*self.tail.split(THEN), *self.close.split(THEN)] if closer]

    @cached_property
    def beginnings(self) -> list[str]:
        """How a call may begin: with the wrapper, or with the head where the wrapper is lost."""
        if self.open and (self.repair or self.needs_open):
            return list(variants(self.open))
        return [*variants(self.open), *variants(self.head)]

    @cached_property
    def opening(self) -> Pattern:
        """It captures the wrapper, the name and the id, and marks where the body begins."""
        return Pattern(self.opening_source(capture=True))

    @cached_property
    def head_alone(self) -> Pattern:
        """The opening of a later call inside the same wrapper."""
        return Pattern(self.opening_source(capture=True, with_wrapper=False))

    @cached_property
    def is_plain(self) -> bool:
        """Whether its calls need nothing but their name and their arguments, and no rule of their own."""
        has_slots = "{id" in self.head or "{name}" in self.tail
        return not (self.repair or self.no_call or self.alone or self.needs_offer or has_slots)

    @cached_property
    def body_start(self) -> Pattern:
        return Pattern(self.body.start)

    def opening_source(self, *, capture: bool = False, with_wrapper: bool = True) -> str:
        """A pattern for the opening and the first of the body."""
        body = self.body.start
        if self.tail and not self.body.names_calls:  # a call with no arguments has no body
            closers = (closer.replace("{name}", "{word}") for closer in self.closers if "`" not in closer)
            body = either([body, *map(closer_source, closers)])
        if capture:
            body = f"(?P<body>){body}"
        wrapper = f"{pattern_of(self.open)}{GAP}" if self.open and with_wrapper else ""
        if capture:
            wrapper = f"(?P<wrapper>{wrapper})"
        if not self.head:
            return wrapper + body
        optional = "" if self.needs_open else "?"
        return f"(?:{wrapper}){optional}{pattern_of(self.head, capture=capture)}{GAP}{body}"

    @cached_property
    def as_judged(self) -> FormatSpec:
        """The spec whose marking decides where its calls count."""
        return replace(self, marking=Marking.NONE) if self.needs_offer else self

    @cached_property
    def with_other_body(self) -> FormatSpec | None:
        """The spec with another body that models also put between its markers."""
        if self.marking < Marking.ADDRESS or self.repair:
            return None
        body: Grammar
        if isinstance(self.body, Objects):
            body = replace(self.body, begins=rf"(?:\[{GAP})?[{{\]]")
        elif isinstance(self.body, Header) and self.marking is Marking.ADDRESS:
            body = Header(begins="")
        elif isinstance(self.body, Tags):
            body = Header()
        else:
            return None
        return replace(self, body=body, repair="mixed_dialect")

    @cached_property
    def markup(self) -> Markup:
        assert isinstance(self.body, Tags)
        if self.is_custom:
            return LiteralMarkup(self.head, self.tail.replace("{name}", "{word}"), self.body.opener, self.body.closer)
        return TagMarkup([self.open, self.head, self.tail, self.close], [self.body.opener, self.body.closer])

    def render(self, calls: list[CallToRender]) -> str:
        if isinstance(self.body, Tags):
            self.body.check_values(self.markup, calls)
        if self.body.names_calls and not (self.head or self.repeats):
            texts = [self.body.render(calls)]
        else:
            texts = [self._render_one(call, number) for number, call in enumerate(calls)]
        if self.repeats:
            return self.between.join(self._wrap(text, call) for text, call in zip(texts, calls, strict=True))
        return self._wrap(self.between.join(texts), calls[0])

    def _render_one(self, call: CallToRender, number: int) -> str:
        head = fill(self.head, name=call.name, id=call.id, n=number)
        return head + self.body.render([call]) + fill(self.tail, name=call.name)

    def _wrap(self, text: str, call: CallToRender) -> str:
        return fill(self.open, word=call.name) + text + fill(self.close)


def closer_source(closer: str) -> str:
    """A closer that may be missing must still match something."""
    return either(map(pattern_of, variants(closer)))
