"""What one wrapped client, or one proxy worker, has learnt of its servers."""

from __future__ import annotations

import hashlib
import logging
import time

from .._core.caches import BoundedCache
from .._core.schemas import ToolIndex
from .._wire.base import MissingTurns, Request
from . import Steps
from .probes import ask_for_props, is_ollama, remedies_for_ollama, remedies_for_template
from .remedies import Remedy
from .stand_ins import StandIns

_log = logging.getLogger("toolcall_parse")
_TURNS = 20
_SECONDS = 300
_MOST_UNANSWERED = 3


class Lesson:
    """The remedies that a server needed. It may be restarted or replaced, so they last only a while."""

    def __init__(self, remedies: frozenset[Remedy]) -> None:
        self.remedies = remedies
        self._turns_left = _TURNS
        self._end = time.monotonic() + _SECONDS

    def use(self) -> bool:
        """Count a turn, and say whether it still holds for that."""
        self._turns_left -= bool(self.remedies)  # that a server needs nothing can do no harm
        return self._turns_left >= 0 and time.monotonic() < self._end


class ServerFacts:
    """Of one model behind one URL."""

    has_cut_a_prompt = False
    has_needed_a_plainer_form = False
    unanswered = 0
    """How many turns it has served without an answer about its template."""
    template: Lesson | None = None
    _is_llama_server = False
    _is_ollama: bool | None = None
    """These last as long as `template`."""

    def remedies_for_template(self, base_url: str, model: str) -> Steps[frozenset[Remedy]]:
        lesson = self.template
        if lesson and lesson.use():
            return lesson.remedies
        props = yield from ask_for_props(base_url, model)
        self._is_llama_server = "chat_template_caps" in (props or {})
        self._is_ollama = False if self._is_llama_server else None
        lesson = Lesson((yield from remedies_for_template(base_url, model, props or {})))
        if lesson.remedies:
            _log.info(
                "the template of %r needs %s", model, ", ".join(sorted(each.name.lower() for each in lesson.remedies))
            )
        self.template = lesson if props is not None or self.unanswered >= _MOST_UNANSWERED else None
        return lesson.remedies

    def remedies_for_server(self, base_url: str, request: Request, tools: ToolIndex) -> Steps[frozenset[Remedy]]:
        """For what it leaves out of this request under any template. It is asked who it is only where that matters."""
        if self._is_llama_server:
            return frozenset([Remedy.PLAIN_FUNCTIONS] if request.has_other_kinds else [])
        remedies = remedies_for_ollama(request, tools)
        if remedies and self._is_ollama is None:
            self._is_ollama = yield from is_ollama(base_url)
        return remedies if self._is_ollama else frozenset()


class Memory:
    def __init__(self) -> None:
        self._servers: BoundedCache[bytes, ServerFacts] = BoundedCache()
        self._lessons: BoundedCache[bytes, Lesson] = BoundedCache()
        self.missing_turns = MissingTurns()
        self.stand_ins = StandIns()

    def of(self, url: str, model: str) -> ServerFacts:
        key = _key_of(url, model)
        facts = self._servers.get(key)
        if facts is None:
            facts = ServerFacts()
            self._servers.put(key, facts)
        return facts

    def recall(self, url: str, request: Request) -> frozenset[Remedy]:
        """The remedies with which the server took a request of this kind."""
        lesson = self._lessons.get(_kind_of(url, request)) if self._lessons else None
        return lesson.remedies if lesson and lesson.use() else frozenset()

    def learn(self, url: str, request: Request, remedies: frozenset[Remedy]) -> None:
        self._lessons.put(_kind_of(url, request), Lesson(remedies))

    def forget(self, url: str, request: Request) -> None:
        self._lessons.drop(_kind_of(url, request))


def _kind_of(url: str, request: Request) -> bytes:
    """One caller's odd schema or `tool_choice` must not change the requests of all others."""
    return _key_of(url, request.body.get("model"), request.tools, request.body.get("tool_choice"))


def _key_of(*parts: object) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()  # a proxy's callers may send any length
