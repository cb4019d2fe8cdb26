"""The errors that can be worked around: refusals of `tools`, and those that carry the model's whole text."""

from __future__ import annotations

import json
import re
from enum import Enum, auto
from typing import Any


class Refusal(Enum):
    TOOLS = auto()
    TOOL_CHOICE = auto()
    """Only this request's `tool_choice` is refused."""


_REFUSALS = {
    Refusal.TOOLS: re.compile(
        r"param requires --jinja flag|Unsupported param: tools\b"  # llama.cpp
        r"|does not support tools"  # Ollama
        r"|requires --enable-auto-tool-choice|requires --tool-call-parser"  # vLLM
        r"|No endpoints found that support tool use"  # OpenRouter
        r"|grammar is not supported"  # TGI
    ),
    Refusal.TOOL_CHOICE: re.compile(
        r"No endpoints found that support the provided 'tool_choice'"  # OpenRouter
        r"|Invalid tool_choice type"  # LM Studio
    ),
}
_TGI_TEXT = re.compile(r'Failed to parse generated text: .*? ("(?:[^"\\]|\\.)*")\Z', re.DOTALL)


def refusal_in(body: Any) -> Refusal | None:
    message = message_in(body)
    return next((refusal for refusal, pattern in _REFUSALS.items() if pattern.search(message)), None)


def generation_in(body: Any) -> str | None:
    """Ollama's and llama.cpp's parse errors hold only a part of the text, which must not be read as a call."""
    error = _error_of(body)
    is_about_tools = isinstance(error, dict) and error.get("code") != "json_validate_failed"
    if is_about_tools and isinstance(text := error.get("failed_generation"), str):  # Groq
        return text
    if quoted := _TGI_TEXT.search(message_in(body)):
        text = loads(quoted[1])
        return text if isinstance(text, str) else None
    return None


def drops_tools(props: Any) -> bool:
    """Whether llama-server's `/props` shows a template that leaves `tools` out in silence."""
    capabilities = props.get("chat_template_caps") if isinstance(props, dict) else None
    return isinstance(capabilities, dict) and capabilities.get("supports_tools") is False


def loads(body: str | bytes) -> Any:
    """The JSON in a body, or `None`: what is not ours to read passes through."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _error_of(body: Any) -> Any:
    return body.get("error") or body if isinstance(body, dict) else None


def message_in(body: Any) -> str:
    error = _error_of(body)
    message = error.get("message") if isinstance(error, dict) else error
    return message if isinstance(message, str) else ""
