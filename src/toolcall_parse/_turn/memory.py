"""What one wrapped client, or one proxy worker, has learnt of its servers."""

from __future__ import annotations

import hashlib
import logging
from urllib.parse import urlencode, urlsplit

from .._protocols.base import AddedCalls
from .._protocols.values import loads
from .remedies import Remedy
from .steps import Get, Steps

_log = logging.getLogger("toolcall_parse")
_MAX_SERVERS = 1024
_PROPS_SECONDS = 5
_NOT_YET = (401, 503)  # llama-server answers 503 while it loads the model
_OTHER_HOSTS = ("api.openai.com", "api.anthropic.com")


class ServerFacts:
    """Of one model behind one URL."""

    remedies: frozenset[Remedy] = frozenset()
    """Those with which it took a request that it had refused."""
    has_cut_a_prompt = False
    _has_answered = False

    def ask_for_props(self, base_url: str, model: str) -> Steps[None]:
        """llama-server's `/props` is the only sign that its template leaves `tools` out in silence."""
        if not self._has_answered:
            drops = yield from _drops_tools(base_url, model)
            if drops:
                _log.info("the template of %r has no tools, so they are described in the prompt", model)
                self.remedies |= {Remedy.EMULATION}
            self._has_answered = drops is not None


class Memory:
    def __init__(self) -> None:
        self._servers: dict[bytes, ServerFacts] = {}
        self.added_calls = AddedCalls()

    def of(self, url: str, model: str) -> ServerFacts:
        key = hashlib.sha256(ascii((url, model)).encode()).digest()  # a proxy's callers may send any length
        if key not in self._servers and len(self._servers) >= _MAX_SERVERS:
            self._servers.clear()
        return self._servers.setdefault(key, ServerFacts())


def _drops_tools(base_url: str, model: str) -> Steps[bool | None]:
    """`None` if it must be asked again next time."""
    parts = urlsplit(base_url)
    if (parts.path and not parts.path.endswith("/v1")) or parts.hostname in _OTHER_HOSTS:
        return False
    url = f"{base_url.removesuffix('/v1')}/props"
    answer = yield Get(url, _PROPS_SECONDS)
    if answer is None or answer[0] in _NOT_YET:
        return None
    if _is_router(*answer):
        # It loads the model before it answers, as it would for the request itself.
        answer = yield Get(f"{url}?{urlencode({'model': model})}", None)
        if answer is None or answer[0] != 200:
            return None
    capabilities = _props_in(answer[1]).get("chat_template_caps")
    return isinstance(capabilities, dict) and capabilities.get("supports_tools") is False


def _is_router(status: int, body: bytes) -> bool:
    """It serves several models, and so speaks of a template only when one is named."""
    return _props_in(body).get("role") == "router" or (status == 400 and b"model" in body)


def _props_in(body: bytes) -> dict[str, object]:
    props = loads(body)
    return props if isinstance(props, dict) else {}
