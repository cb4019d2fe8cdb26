"""The two places where text ends up: the content and the reasoning."""

from __future__ import annotations

from .._events import Event, Flow, ReasoningDelta, TextDelta, blank_event
from .._text.patterns import Gate

_FEW_SPACES = 1024


class Section:
    """Joins pieces verbatim. Whitespace waits for visible text, since markup may yet trim it."""

    is_started = False
    follows_markup = False

    def __init__(self, delta: type[TextDelta | ReasoningDelta], events: list[Event] | None) -> None:
        self._delta = delta
        self._events = events
        self._parts: list[str] = []
        self._spaces = ""
        self._earlier_spaces: list[str] = []

    def write(self, text: str, is_muted: bool) -> None:
        """Text that `is_muted` gives no event."""
        visible = text.rstrip()
        if not visible:
            self.write_blank(text)
            return
        if self._earlier_spaces:
            self._join_spaces()
        shown = visible.lstrip() if self.follows_markup and not self.is_started else self._spaces + visible
        self._spaces = text[len(visible) :]
        self.is_started = True
        self._show(shown, is_muted)

    def write_blank(self, text: str) -> None:
        """Take whitespace, or other text that is trimmed like it."""
        if len(self._spaces) > _FEW_SPACES:  # adding to a long string again and again is quadratic
            self._earlier_spaces.append(self._spaces)
            self._spaces = ""
        self._spaces += text

    def open_flow(self, gate: Gate) -> Flow | None:
        """A way in for chunks that do not pass the gate, if they need nothing but to be shown."""
        if not self.is_started or self._earlier_spaces:
            return None
        search = gate.search
        parts = self._parts
        kind = self._delta

        def flow(chunk: str) -> list[Event] | None:
            """Most chunks of a reply pass only through here, so it makes no call that it can spare."""
            text = self._spaces + chunk  # the gate must also see the line break before a chunk
            hint = search(text)
            if hint is None:
                visible = text.rstrip()
            elif hint.end() < len(text):
                return None
            else:  # what may be the start of a marker waits with the whitespace, for the next chunk to tell
                visible = text[: hint.start()].rstrip()
            if not visible:
                return self._flow_blank(text)
            self._spaces = "" if visible is text else text[len(visible) :]
            parts.append(visible)
            event = blank_event(kind)
            event.text = visible
            return [event]

        return flow

    def close_flow(self) -> int:
        """Give back the start of a marker that is waiting, and return its length."""
        size = len(self._spaces.lstrip())
        if size:
            self._spaces = self._spaces[:-size]
        return size

    def close(self, trim: bool) -> str | None:
        if self._spaces and not trim:
            self._join_spaces()
            self._show(self._spaces, is_muted=False)
        return "".join(self._parts) or None

    def _flow_blank(self, spaces: str) -> list[Event] | None:
        if len(spaces) > _FEW_SPACES:
            return None
        self._spaces = spaces
        return []

    def _join_spaces(self) -> None:
        self._spaces = "".join(self._earlier_spaces) + self._spaces
        self._earlier_spaces.clear()

    def _show(self, text: str, is_muted: bool) -> None:
        self._parts.append(text)
        if self._events is not None and text and not is_muted:
            self._events.append(self._delta(text))
