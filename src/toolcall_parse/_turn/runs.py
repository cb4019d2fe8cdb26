"""Most of a stream is runs of events that differ only in their text. Those need not be taken apart one by one.

The protocol's stream sees a run's first event. Each later one goes out as that one did, or as the server's own bytes.
When the run ends, the stream is told of them all as one event.
"""

from __future__ import annotations

from collections.abc import Sequence
from json.decoder import scanstring  # type: ignore[attr-defined]
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, NamedTuple

from .._protocols.base import Delta, Path
from .._protocols.framing import Framing
from .._reply import Json, Reply

_CHANGING_ALWAYS = frozenset(("created_at", "sequence_number", "obfuscation"))
_CHANGING = ("created", *_CHANGING_ALWAYS)
"""The fields that say nothing of the reply, and differ from one event to the next."""
_PLACEHOLDER = "\0"
_PLACEHOLDER_JSON = encode_basestring_ascii(_PLACEHOLDER)


class Mould(NamedTuple):
    """What stands around the text of a run's events, as they come and as they go out. It spares decoding them."""

    before: str
    """With the text's opening quote."""
    after: str
    sent_before: str
    sent_after: str

    def text_in(self, data: str) -> str | None:
        if not data.startswith(self.before):
            return None
        text: str
        text, end = scanstring(data, len(self.before))
        return text if data[end:] == self.after else None

    def around(self, text: str) -> bytes:
        return f"{self.sent_before}{encode_basestring_ascii(text)}{self.sent_after}".encode()


class Run:
    _sent: Json | None = None
    """What went out for the first event, if that showed text."""
    _sent_path: Path = ()
    _shows_reasoning = False
    _is_as_sent = False

    def __init__(self, first: Json, path: Path, *, is_reasoning: bool) -> None:
        self.is_reasoning = is_reasoning
        """It is the server's own, which passes as it is."""
        self.texts: list[str] = []
        self._shown: list[str] = []
        self._path = path
        self._first_text = _value_at(first, path)
        self._like = _with_value(first, path, self._first_text)
        self._holder = _value_at(self._like, path[:-1])
        self._changing = [key for key in _CHANGING if key in first]

    def follow(self, sent: Json, shown: Delta, paths: Sequence[Path]) -> bool:
        """Take `sent` as the model for what goes out, if it has just one text."""
        text = self._first_text if self.is_reasoning else shown.text or shown.reasoning
        path = _path_to(text, sent, paths)
        if path is None or shown.pieces or (shown.text and shown.reasoning):
            return False
        self._sent, self._sent_path = sent, path
        self._shows_reasoning = bool(shown.reasoning)
        self._is_as_sent = _with_value(sent, path, self._first_text) == self._like
        return True

    def text_in(self, event: Json) -> str | None:
        """`None` if the event is not one of the run."""
        text = _value_at(event, self._path)
        like = self._like
        self._holder[self._path[-1]] = text
        for key in self._changing:
            like[key] = event.get(key)
        # With the same text, a field that depends on it, such as `token_ids`, would be the same too.
        return text if event == like and type(text) is str and text != self._first_text else None

    def take(self, text: str, shown: Delta) -> str | None:
        """What goes out for one more text. `None` if that is of another kind than for the first, which ends the run."""
        reasoning, content, pieces = shown
        own, other = (reasoning, content) if self._shows_reasoning else (content, reasoning)
        if other or pieces or (own and self._sent is None):
            return None
        self.texts.append(text)
        self._shown.append(own)
        return own

    def event_for(self, event: Json, text: str, shown: str) -> Json:
        if shown == text and self._is_as_sent:
            return event
        assert self._sent
        rewritten = _with_value(self._sent, self._sent_path, shown)
        rewritten.update((key, event.get(key)) for key in self._changing if key in rewritten)
        return rewritten

    def mould_of(self, data: str, framing: Framing) -> Mould | None:
        """From the JSON of one of its events. With a field that changes each time, no other would fit."""
        if self._sent is None or not _CHANGING_ALWAYS.isdisjoint([*self._like, *self._sent]) or "\n" in data:
            return None
        text = self._holder[self._path[-1]]
        around = data.split(encode_basestring_ascii(text) if data.isascii() else encode_basestring(text))
        sent = _with_value(self._sent, self._sent_path, _PLACEHOLDER)
        hollow = framing.frame(_PLACEHOLDER_JSON.join(around), sent) if self._is_as_sent else framing.encode(sent)
        sent_around = hollow.decode().split(_PLACEHOLDER_JSON)
        if not len(around) == len(sent_around) == 2:
            return None
        return Mould(f'{around[0]}"', around[1], *sent_around)

    def as_one(self) -> tuple[Json, Delta]:
        """The later events, and what was shown of them."""
        shown = "".join(self._shown)
        event = _with_value(self._like, self._path, "".join(self.texts))
        return event, Delta(reasoning=shown) if self._shows_reasoning else Delta(text=shown)


def run_from(event: Json, piece: Reply, shown: Delta, sent: Sequence[Json], paths: Sequence[Path]) -> Run | None:
    """The one that may begin with this event, which added `piece` to the reply. `paths` are where text can stand."""
    if piece.calls or bool(piece.text) == bool(piece.reasoning) or len(sent) > 1:
        return None
    path = _path_to(piece.text or piece.reasoning, event, paths)
    if path is None:
        return None
    run = Run(event, path, is_reasoning=bool(piece.reasoning))
    is_followed = run.follow(sent[0], shown, paths) if sent else not run.is_reasoning
    return run if is_followed else None


def _path_to(text: str, event: Json, paths: Sequence[Path]) -> Path | None:
    return next((path for path in paths if text and _value_at(event, path) == text), None)


def _value_at(holder: Any, path: Path) -> Any:
    try:
        for key in path:
            holder = holder[key]
    except (LookupError, TypeError):
        return None
    return holder


def _with_value(event: Json, path: Path, value: object) -> Json:
    """A copy of as much as holds the value."""
    copied = event.copy()
    holder: Any = copied
    for key in path[:-1]:
        holder[key] = holder[key].copy()
        holder = holder[key]
    holder[path[-1]] = value
    return copied
