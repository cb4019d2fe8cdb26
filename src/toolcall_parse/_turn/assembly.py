"""The one reply that a stream's pieces add up to."""

from __future__ import annotations

from collections.abc import Sequence

from .._parser.server_calls import ServerCalls
from .._reply import Fields, Reply


def assembled(pieces: Sequence[Reply], *, is_whole: bool) -> Reply:
    """Unless the server ended the stream properly or said why it finished, it counts as cut."""
    extras = Fields()
    calls = ServerCalls()
    finish_reason = None if is_whole else "length"
    origin = None
    for piece in pieces:
        extras.add(piece.extras)
        finish_reason = piece.finish_reason or finish_reason
        origin = piece.origin or origin
        for call in piece.calls:
            calls.add(call, is_whole=False)
    text = "".join(piece.text for piece in pieces)
    reasoning = "".join(piece.reasoning for piece in pieces)
    return Reply(text, reasoning, calls.as_sent(), extras.joined(), finish_reason, origin)
