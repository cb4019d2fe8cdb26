"""One turn: from the caller's request to valid calls, an answer or an error. `turn.py` is the place to start.

Here is what a turn asks of whoever does its I/O. Each step's docstring says what the answer is. An error in a step is
thrown into the turn, which may have a way to go on.
"""

from __future__ import annotations

from collections.abc import Generator
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from .._core.reply import Json

T = TypeVar("T")


class Head(NamedTuple):
    status: int
    content_type: str
    response: Any
    """The HTTP client's own object, which only it looks into."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class Probe(NamedTuple):
    """Ask the same server about itself. The status and the body."""

    url: str
    seconds: float | None
    """How long to wait, or with `None` as long as for the caller's request."""
    body: Json | None = None
    """With one, it is a POST."""


class Send(NamedTuple):
    """POST this body, or with `None` the caller's own. The response's `Head`."""

    body: Json | None


class Read(Enum):
    ALL = auto()
    """The whole body of the last response."""
    MORE = auto()
    """The next bytes of the last response, or `None` at its end."""


class LongWork:
    """It needs no answer. A driver that serves many turns does the work up to the next step in a thread."""


READ_ALL, READ_MORE, LONG_WORK = Read.ALL, Read.MORE, LongWork()


class Answer(NamedTuple):
    """Give the caller this response, with this body, or with `None` its own."""

    head: Head
    body: bytes | None
    content_type: str = "application/json"
    continues: bool = False
    """More follows, as `bytes`."""
    is_final: bool = False
    """It is an error for which the SDK must not send the request again."""


Step = Probe | Send | Read | LongWork | Answer | bytes
Steps = Generator[Step, Any, T]
