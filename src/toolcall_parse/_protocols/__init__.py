"""The wire protocols. Each reads its own shapes into the neutral ones, and patches them with what was found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._reply import Reply
from .base import EventReader, Protocol
from .chat import CHAT
from .chat.reply import read_first

PROTOCOLS: dict[str, Protocol] = {protocol.name: protocol for protocol in (CHAT,)}


def protocol_at(path: str) -> Protocol | None:
    """The one that a POST to this path speaks."""
    return next((protocol for protocol in PROTOCOLS.values() if path.endswith(protocol.routes)), None)


def protocol_of(data: Mapping[str, Any]) -> Protocol:
    """The one that a response or a stream's event is in."""
    return CHAT


def read_reply(source: object) -> Reply:
    return read_first(source)


def event_reader_for(event: Mapping[str, Any]) -> EventReader:
    return protocol_of(event).event_reader()
