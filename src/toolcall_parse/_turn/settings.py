"""The caller's options, checked once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from .._formats import Formats, select
from .._reply import Json
from .._results import Extraction

Emulate = Literal["auto", "always", "guided", "never"]
GiveUp = Literal["call", "error"]
_DEFAULT_RETRIES = 2


@dataclass
class Settings:
    retries: int | None = None
    """`None` stands for the default, which depends on `stream_arguments`."""
    strict: bool = True
    emulate: Emulate = "auto"
    on_result: Callable[[Extraction], object] | None = None
    in_reasoning: bool | None = None
    formats: Formats | None = None
    repair: bool = True
    stream_arguments: bool = False
    give_up: GiveUp = "error"
    """What the caller gets where no call and no answer is left."""
    is_relayed: bool = False
    """The caller is across a connection, where silence runs into its timeout."""
    schemas: Mapping[str, Json] | None = None
    """The tools' parameters by name, where an SDK has left parts of them out of the request."""

    def __post_init__(self) -> None:
        if self.emulate not in get_args(Emulate):
            raise ValueError(f"emulate must be 'auto', 'always', 'guided' or 'never', not {self.emulate!r}")
        if self.retries is not None and not (isinstance(self.retries, int) and self.retries >= 0):
            raise ValueError(f"retries must be 0 or more, not {self.retries!r}")
        if self.stream_arguments and self.retries:
            raise ValueError("stream_arguments cannot be combined with retries: what was sent cannot be taken back")
        self.formats = select(self.formats)

    @property
    def most_retries(self) -> int:
        if self.retries is None:
            return 0 if self.stream_arguments else _DEFAULT_RETRIES
        return self.retries

    @property
    def parsing(self) -> Json:
        """The options of `extract`."""
        return {"in_reasoning": self.in_reasoning, "formats": self.formats, "repair": self.repair}
