"""The wire protocols. Each reads its own shapes into the neutral ones, and patches them with what was found."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from .._core.reply import Reply
from .base import Protocol
from .values import as_dict, kind_of


@cache
def protocols() -> dict[str, Protocol]:
    """By name. They are imported on first use, which keeps `import toolcall_parse` quick."""
    from .chat import CHAT
    from .messages import MESSAGES
    from .ollama import OLLAMA
    from .responses_stream import RESPONSES

    return {protocol.name: protocol for protocol in (CHAT, RESPONSES, MESSAGES, OLLAMA)}


def dialect_named(api: str) -> Protocol:
    """For writing tools and histories, which is also done for chat templates."""
    from .chat import TEMPLATES

    dialects = {**protocols(), TEMPLATES.name: TEMPLATES}
    dialect = dialects.get(str(api).strip().lower())
    if dialect is None:
        raise ValueError(f"api must be one of {', '.join(map(repr, dialects))}, not {api!r}")
    return dialect


def protocol_at(path: str) -> Protocol | None:
    """The one that a POST to this path speaks."""
    return next((protocol for protocol in protocols().values() if path.endswith(protocol.routes)), None)


def protocol_of(data: Mapping[str, Any]) -> Protocol:
    """The one that a response or a stream's event is in. Chat has the most dialects, so it takes the rest."""
    for protocol in protocols().values():
        if protocol.recognises(data):
            return protocol
    return protocols()["chat"]


def read_reply(source: object) -> Reply:
    data = as_dict(source)
    reply = None if data is None else protocol_of(data).read_first(data)
    if reply is None:
        raise TypeError(f"expected text, an assistant message or a whole response, not {kind_of(source)}")
    return reply
