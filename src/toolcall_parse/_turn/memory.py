"""What one wrapped client, or one proxy worker, has learnt of its servers."""

from __future__ import annotations

from .._protocols.base import AddedCalls
from .server_errors import Refusal

_MAX_SERVERS = 1024


class ServerFacts:
    """Of one model behind one URL."""

    was_asked = False
    """Whether it has answered the question for `/props`."""

    def __init__(self) -> None:
        self.refusals: set[Refusal] = set()
        self.refused_choices: set[str] = set()


class Memory:
    def __init__(self) -> None:
        self._servers: dict[tuple[str, str], ServerFacts] = {}
        self.added_calls = AddedCalls()

    def of(self, url: str, model: str) -> ServerFacts:
        if len(self._servers) >= _MAX_SERVERS:
            self._servers.clear()
        return self._servers.setdefault((url, model), ServerFacts())
