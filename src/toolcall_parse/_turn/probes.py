"""What a server does to a request without saying so. It is asked with our own sample, not the caller's words."""

from __future__ import annotations

from urllib.parse import urlencode, urlsplit

from .._protocols.base import Request
from .._protocols.chat import ChatRequest
from .._protocols.prompt import Prompt, ToolChoice
from .._protocols.values import loads
from .._reply import Json
from .plainest import emulated
from .remedies import Remedy, mended
from .steps import Probe, Steps

_SECONDS = 5
_NOT_YET = (401, 503)  # llama-server answers 503 while it loads the model
_OTHER_HOSTS = ("api.openai.com", "api.anthropic.com")

_CHANGES = [
    frozenset(remedies)
    for remedies in (
        [],
        [Remedy.ONE_SYSTEM_MESSAGE],
        [Remedy.PLAIN_HISTORY],
        [Remedy.PLAIN_HISTORY, Remedy.EMULATION],
        [Remedy.PLAIN_HISTORY, Remedy.EMULATION, Remedy.NO_SYSTEM_MESSAGE],
    )
]
"""From the least to the most."""
_GUIDED = frozenset([Remedy.REPLY_SCHEMA])
"""For a template that shows the tools, but loses calls. A model that was not trained on tools does better with tags."""
_WORDS = [f"sample{letter}" for letter in "ABCDEFGHIJK"]
_FUNCTION: Json = {
    "name": "note",
    "description": "sampleA",
    "parameters": {"type": "object", "properties": {"text": {"type": "string", "description": "A text."}}},
}
SAMPLE_TOOL: Json = {"type": "function", "function": _FUNCTION}


def _calls(text: str | None, *words: str) -> Json:
    functions = {f"id{word}": {"name": "note", "arguments": f'{{"text": "{word}"}}'} for word in words}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id, function in functions.items()]
    return {"role": "assistant", "content": text, "tool_calls": calls}


SAMPLE = [
    {"role": "system", "content": "sampleB"},
    {"role": "user", "content": "sampleC"},
    _calls(None, "sampleD", "sampleE"),
    {"role": "tool", "tool_call_id": "idsampleD", "content": "sampleF"},
    {"role": "tool", "tool_call_id": "idsampleE", "content": "sampleG"},
    {"role": "system", "content": "sampleH"},
    {"role": "user", "content": "sampleI"},
    _calls("One more.", "sampleJ"),
    {"role": "tool", "tool_call_id": "idsampleJ", "content": "sampleK"},
]


def remedies_for_template(base_url: str, model: str, props: Json) -> Steps[frozenset[Remedy]]:
    """The least change with which llama-server's prompt holds all of an ordinary conversation."""
    stated = _by_capabilities(props.get("chat_template_caps"))
    if "chat_template" not in props:
        return stated
    guidance: frozenset[Remedy] = stated & _GUIDED
    for remedies in _CHANGES:
        if Remedy.EMULATION in stated - remedies:  # the server would describe tools or calls in words of its own
            continue
        answer = yield Probe(f"{_root_of(base_url)}/apply-template", _SECONDS, _sample_for(model, remedies))
        status, body = answer or (404, b"")
        prompt = _object_in(body).get("prompt")
        if isinstance(prompt, str) and all(word in prompt.replace("idsample", "") for word in _WORDS):
            return remedies | guidance if Remedy.EMULATION in remedies else remedies
        if Remedy.EMULATION not in remedies and _FUNCTION["description"] in (prompt or ""):
            guidance = _GUIDED
        if prompt is None and status not in (400, 500):  # a front end may not pass it on
            break
    return stated | {Remedy.ONE_SYSTEM_MESSAGE}  # no capability says whether a late one is kept


def _by_capabilities(capabilities: object) -> frozenset[Remedy]:
    lacks = {name for name, has in capabilities.items() if has is False} if isinstance(capabilities, dict) else set()
    if "supports_tools" in lacks:
        return frozenset([Remedy.EMULATION])
    if "supports_tool_calls" in lacks:
        return _GUIDED | {Remedy.EMULATION}
    return frozenset([Remedy.PLAIN_HISTORY] if "supports_parallel_tool_calls" in lacks else [])


def _sample_for(model: str, remedies: frozenset[Remedy]) -> Json:
    sample = ChatRequest({"model": model, "messages": SAMPLE, "tools": [SAMPLE_TOOL]})
    is_emulated = Remedy.EMULATION in remedies
    return mended(emulated(sample, Prompt([_FUNCTION], ToolChoice())) if is_emulated else sample, remedies).body


def remedies_for_ollama(request: Request) -> frozenset[Remedy]:
    """Those that it needs there. Ollama leaves out of the prompt whatever its own types have no field for."""
    has_reasoning = any(turn.get("reasoning_content") for turn in request.turns)
    needed = {
        Remedy.PLAIN_FUNCTIONS: request.has_other_kinds,
        Remedy.INLINED_REFERENCES: "'$ref'" in str(request.tools),
        Remedy.RENAMED_REASONING: has_reasoning and "reasoning" in request.growing_fields,
    }
    return frozenset(filter(needed.__getitem__, needed))


def is_ollama(base_url: str) -> Steps[bool | None]:
    """`None` if it must be asked again next time."""
    if not _may_be_local(base_url):
        return False
    answer = yield Probe(f"{_root_of(base_url)}/api/version", _SECONDS)
    return answer and _object_in(answer[1]).keys() == {"version"}


def _root_of(base_url: str) -> str:
    return base_url.removesuffix("/v1")


def _may_be_local(base_url: str) -> bool:
    parts = urlsplit(base_url)
    return (not parts.path or parts.path.endswith("/v1")) and parts.hostname not in _OTHER_HOSTS


def ask_for_props(base_url: str, model: str) -> Steps[Json | None]:
    """`None` if it must be asked again next time."""
    if not _may_be_local(base_url):
        return {}
    url = f"{_root_of(base_url)}/props"
    answer = yield Probe(url, _SECONDS)
    if answer is None or answer[0] in _NOT_YET:
        return None
    if _is_router(*answer):
        # It loads the model before it answers, as it would for the request itself.
        answer = yield Probe(f"{url}?{urlencode({'model': model})}", None)
        if answer is None or answer[0] != 200:
            return None
    return _object_in(answer[1])


def _is_router(status: int, body: bytes) -> bool:
    """It serves several models, and so speaks of a template only when one is named."""
    return _object_in(body).get("role") == "router" or (status in (400, 404) and b"model" in body)


def _object_in(body: bytes) -> Json:
    value = loads(body)
    return value if isinstance(value, dict) else {}
