"""What a grammar tells whoever shows arguments while they arrive. These base classes show nothing."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .._text.buffer import Buffer


class Spelling(NamedTuple):
    """How a value's text is written."""

    decode: Callable[[str], tuple[str, str]]
    """From written text to what it surely means, and the rest, which more text could change."""
    padding: re.Pattern[str] | None = None
    """What may stand before the value without being part of it."""
    is_untyped: bool = False
    is_json: bool = False


class TextFlow:
    """The text of one value, on its way to a preview."""

    def advance(self) -> None:
        """All before the buffer's position belongs to the value."""

    def end(self, position: int) -> None:
        """The value's text ends there."""


class Preview:
    def open(self, bracket: str) -> None:
        """An object or an array begins."""

    def close(self) -> None:
        """It ends."""

    def key(self, key: str) -> None:
        """A member begins."""

    def text(self, buffer: Buffer, spelling: Spelling) -> TextFlow:
        """A value's text begins at the buffer's position."""
        return NO_FLOW

    def value(self, value: Any) -> None:
        """A member or an item is whole, however much of it has been told already."""


NO_PREVIEW = Preview()
NO_FLOW = TextFlow()


def verbatim(text: str) -> tuple[str, str]:
    return text, ""


def before_blanks(text: str) -> tuple[str, str]:
    """Whitespace at the end may turn out to stand after the value."""
    size = max(len(text.rstrip()), len(text) - 80)
    return text[:size], text[size:]
