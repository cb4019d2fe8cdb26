"""Finds out what a server does to a request without saying so. It is asked with our sample, not the caller's words."""

from __future__ import annotations

import logging
from urllib.parse import urlencode, urlsplit

from .._core.reply import Json, loads
from .._core.schemas import ToolIndex
from .._wire.base import Request, ToolChoice
from .._wire.chat import ChatRequest
from . import Probe, Steps
from .faults import is_dropped, is_unreachable
from .plainest import emulated
from .plans import TurnSetup
from .prompts import Prompt
from .remedies import Remedy, mended

_log = logging.getLogger("toolcall_parse")
_PROBE_SECONDS = 5
_NOT_YET = (401, 503)  # llama-server answers 503 while it loads the model
_OTHER_HOSTS = ("api.openai.com", "api.anthropic.com")

_CHANGES = [
    frozenset(remedies)
    for remedies in (
        [],
        [Remedy.ONE_SYSTEM_MESSAGE],
        [Remedy.PLAIN_HISTORY],
        [Remedy.PLAIN_HISTORY, Remedy.CALLS_AS_TEXT],
        [Remedy.PLAIN_HISTORY, Remedy.EMULATION],
        [Remedy.PLAIN_HISTORY, Remedy.EMULATION, Remedy.NO_SYSTEM_MESSAGE],
    )
]
"""From the least to the most."""
_WORDS = [f"sample{letter}" for letter in "ABCDEFGHIJK"]
_FUNCTION = {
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


def _answer_to(probe: Probe, *, is_repeat: bool = False) -> Steps[tuple[int, bytes] | None]:
    """`None` if the server is not up yet. Asking never fails the caller's request, even if a hook of theirs raises."""
    try:
        answer: tuple[int, bytes] = yield probe
    except Exception as error:
        _log.debug("could not ask the server about itself: %s", type(error).__name__)
        if is_dropped(error) and not is_repeat:  # the server may have just closed a connection that was kept open
            return (yield from _answer_to(probe, is_repeat=True))
        return None if is_unreachable(error) else (404, b"")
    return answer


def remedies_for_template(base_url: str, model: str, props: Json) -> Steps[frozenset[Remedy]]:
    """The least change with which llama-server's prompt holds all of an ordinary conversation."""
    stated = _by_capabilities(props.get("chat_template_caps"))
    if "chat_template" not in props:
        return stated
    for remedies in _CHANGES:
        if Remedy.EMULATION in stated - remedies:  # the server would describe the tools in words of its own
            continue
        answer = yield from _answer_to(
            Probe(f"{_root_of(base_url)}/apply-template", _PROBE_SECONDS, _sample_for(model, remedies))
        )
        status, body = answer or (404, b"")
        prompt = _object_in(body).get("prompt")
        if isinstance(prompt, str) and all(word in prompt.replace("idsample", "") for word in _WORDS):
            may_guide = Remedy.CALLS_AS_TEXT in remedies and not (yield from _thinks(base_url, model, remedies, prompt))
            return remedies | {Remedy.REPLY_SCHEMA} if may_guide else remedies
        if prompt is None and status not in (400, 500):  # a front end may not pass it on
            break
    return stated | {Remedy.ONE_SYSTEM_MESSAGE}  # no capability says whether a late one is kept


def _thinks(base_url: str, model: str, remedies: frozenset[Remedy], prompt: str) -> Steps[bool]:
    """Whether the model does by default: the sample's prompt is then another with thinking switched off."""
    sample = {**_sample_for(model, remedies), "chat_template_kwargs": {"enable_thinking": False}}
    answer = yield from _answer_to(Probe(f"{_root_of(base_url)}/apply-template", _PROBE_SECONDS, sample))
    return bool(answer and _object_in(answer[1]).get("prompt", prompt) != prompt)


def with_guidance(of_template: frozenset[Remedy], task: TurnSetup) -> frozenset[Remedy]:
    """Where a template loses its calls, a model does best in guided turns. But one that thinks does worse in them."""
    options = task.request.body.get("chat_template_kwargs")
    asks_to_think = options.get("enable_thinking") if isinstance(options, dict) else None
    thinks = Remedy.REPLY_SCHEMA not in of_template if asks_to_think is None else asks_to_think
    needs_guidance = Remedy.CALLS_AS_TEXT in of_template and not thinks
    if needs_guidance and task.may_guide and task.protocol.llama_server_obeys_schema:
        return frozenset([Remedy.EMULATION, Remedy.REPLY_SCHEMA])
    return of_template - {Remedy.REPLY_SCHEMA}


def _by_capabilities(capabilities: object) -> frozenset[Remedy]:
    lacks = {name for name, has in capabilities.items() if has is False} if isinstance(capabilities, dict) else set()
    if "supports_tools" in lacks:
        return frozenset([Remedy.EMULATION])
    if "supports_tool_calls" in lacks:
        return frozenset([Remedy.CALLS_AS_TEXT, Remedy.REPLY_SCHEMA])
    return frozenset([Remedy.PLAIN_HISTORY] if "supports_parallel_tool_calls" in lacks else [])


def _sample_for(model: str, remedies: frozenset[Remedy]) -> Json:
    sample = ChatRequest({"model": model, "messages": SAMPLE, "tools": [SAMPLE_TOOL]})
    is_emulated = Remedy.EMULATION in remedies
    return mended(emulated(sample, Prompt([_FUNCTION], ToolChoice())) if is_emulated else sample, remedies).body


def remedies_for_ollama(request: Request, tools: ToolIndex) -> frozenset[Remedy]:
    """Those that it needs there. Ollama leaves out of the prompt whatever its own types have no field for."""
    has_reasoning = any(turn.get("reasoning_content") for turn in request.turns)
    needed = {
        Remedy.PLAIN_FUNCTIONS: request.has_other_kinds,
        Remedy.INLINED_REFERENCES: tools.has_references,
        Remedy.RENAMED_REASONING: has_reasoning and "reasoning" in request.growing_fields,
    }
    return frozenset(filter(needed.__getitem__, needed))


def is_ollama(base_url: str) -> Steps[bool | None]:
    """`None` if it must be asked again next time."""
    if not _may_be_local(base_url):
        return False
    answer = yield from _answer_to(Probe(f"{_root_of(base_url)}/api/version", _PROBE_SECONDS))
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
    answer = yield from _answer_to(Probe(url, _PROBE_SECONDS))
    if answer is None or answer[0] in _NOT_YET:
        return None
    if _is_router(*answer):
        # It loads the model before it answers, as it would for the request itself.
        answer = yield from _answer_to(Probe(f"{url}?{urlencode({'model': model})}", None))
        if answer is None or answer[0] != 200:
            return None
    return _object_in(answer[1])


def _is_router(status: int, body: bytes) -> bool:
    """It serves several models, and so speaks of a template only when one is named."""
    return _object_in(body).get("role") == "router" or (status in (400, 404) and b"model" in body)


def _object_in(body: bytes) -> Json:
    value = loads(body)
    return value if isinstance(value, dict) else {}
