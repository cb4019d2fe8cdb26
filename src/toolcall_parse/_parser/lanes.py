"""Where text ends up: in the content or in the reasoning."""

from __future__ import annotations

from .._events import Event, ReasoningDelta, TextDelta


class Lane:
    """Joins pieces verbatim. Whitespace waits for visible text, since markup may yet trim it."""

    is_started = False
    follows_markup = False
    is_muted = False

    def __init__(self, delta: type[TextDelta | ReasoningDelta], events: list[Event] | None) -> None:
        self._delta, self._events = delta, events
        self._parts: list[str] = []
        self._spaces: list[str] = []

    def write(self, text: str) -> None:
        visible = text.rstrip()
        if not visible:
            self._spaces.append(text)
            return
        if self.follows_markup and not self.is_started:
            shown = visible.lstrip()
        else:
            shown = "".join([*self._spaces, visible]) if self._spaces else visible
        self._spaces = [text[len(visible) :]] if len(visible) < len(text) else []
        self.is_started = True
        self._show(shown)

    def write_blank(self, text: str) -> None:
        """Take text that is not whitespace, but is trimmed like it."""
        self._spaces.append(text)

    def flow(self, text: str) -> list[Event]:
        """`write`, for a streamed chunk of a lane that has started."""
        spaces, shown = self._spaces, text.rstrip()
        if spaces or shown != text:
            rest = text[len(shown) :]
            if shown and spaces:
                shown = "".join(spaces) + shown
                spaces.clear()
            if rest:
                spaces.append(rest)
            if not shown:
                return []
        self._parts.append(shown)
        return [self._delta(shown)]

    def close(self, *, trim: bool) -> str | None:
        if self._spaces and not trim:
            self._show("".join(self._spaces))
        return "".join(self._parts) or None

    def _show(self, text: str) -> None:
        self._parts.append(text)
        if self._events is not None and text and not self.is_muted:
            self._events.append(self._delta(text))
