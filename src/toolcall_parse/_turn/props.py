"""llama-server's `/props`, the only sign that its template leaves `tools` out in silence."""

from __future__ import annotations

from urllib.parse import urlencode, urlsplit

from .._protocols.values import loads
from .steps import Get, Steps

_SECONDS = 5
_NOT_YET = (401, 503)  # it answers 503 while it loads the model
_OTHER_HOSTS = ("api.openai.com", "api.anthropic.com")


def drops_tools(base_url: str, model: str) -> Steps[bool | None]:
    """`None` if it must be asked again next time."""
    parts = urlsplit(base_url)
    if (parts.path and not parts.path.endswith("/v1")) or parts.hostname in _OTHER_HOSTS:
        return False
    url = f"{base_url.removesuffix('/v1')}/props"
    answer = yield Get(url, _SECONDS)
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
