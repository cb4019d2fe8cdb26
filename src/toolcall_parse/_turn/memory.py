"""What one wrapped client, or one proxy worker, has learnt of its servers."""

from __future__ import annotations

import hashlib
import logging
import time
from urllib.parse import urlencode, urlsplit

from .._protocols.base import MissingTurns, Request
from .._protocols.values import loads
from .._text.caches import BoundedCache
from .giving_up import StandIns
from .remedies import Remedy
from .steps import Get, Steps

_log = logging.getLogger("toolcall_parse")
_TURNS = 20
_SECONDS = 300
_PROPS_SECONDS = 5
_MOST_UNANSWERED = 3
_NOT_YET = (401, 503)  # llama-server answers 503 while it loads the model
_OTHER_HOSTS = ("api.openai.com", "api.anthropic.com")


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
    unanswered = 0
    """How many turns it has served without an answer about its template."""
    template: Lesson | None = None
    _takes_only_functions: bool | None = None
    """It lasts as long as `template`."""

    def remedies_for_template(self, base_url: str, model: str) -> Steps[frozenset[Remedy]]:
        """llama-server's `/props` is the only sign that its template leaves `tools` out in silence."""
        lesson = self.template
        if lesson and lesson.use():
            return lesson.remedies
        props = yield from _ask_for_props(base_url, model)
        capabilities = (props or {}).get("chat_template_caps")
        self._takes_only_functions = True if capabilities else None
        drops = isinstance(capabilities, dict) and capabilities.get("supports_tools") is False
        if drops:
            _log.info("the template of %r has no tools, so they are described in the prompt", model)
        lesson = Lesson(frozenset([Remedy.EMULATION] if drops else []))
        self.template = lesson if props is not None or self.unanswered >= _MOST_UNANSWERED else None
        return lesson.remedies

    def takes_only_functions(self, base_url: str) -> Steps[bool]:
        """llama-server drops a `custom` or `namespace` tool in silence, and Ollama shows it with no parameters."""
        if self._takes_only_functions is None and _may_be_local(base_url):
            answer = yield Get(f"{base_url.removesuffix('/v1')}/api/version", _PROPS_SECONDS)
            self._takes_only_functions = None if answer is None else _object_in(answer[1]).keys() == {"version"}
        return bool(self._takes_only_functions)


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


def _may_be_local(base_url: str) -> bool:
    parts = urlsplit(base_url)
    return (not parts.path or parts.path.endswith("/v1")) and parts.hostname not in _OTHER_HOSTS


def _ask_for_props(base_url: str, model: str) -> Steps[dict[str, object] | None]:
    """`None` if it must be asked again next time."""
    if not _may_be_local(base_url):
        return {}
    url = f"{base_url.removesuffix('/v1')}/props"
    answer = yield Get(url, _PROPS_SECONDS)
    if answer is None or answer[0] in _NOT_YET:
        return None
    if _is_router(*answer):
        # It loads the model before it answers, as it would for the request itself.
        answer = yield Get(f"{url}?{urlencode({'model': model})}", None)
        if answer is None or answer[0] != 200:
            return None
    return _object_in(answer[1])


def _is_router(status: int, body: bytes) -> bool:
    """It serves several models, and so speaks of a template only when one is named."""
    return _object_in(body).get("role") == "router" or (status == 400 and b"model" in body)


def _object_in(body: bytes) -> dict[str, object]:
    value = loads(body)
    return value if isinstance(value, dict) else {}
