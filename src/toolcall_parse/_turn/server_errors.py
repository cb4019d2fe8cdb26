"""The errors that can be worked around: refusals of a part of the request, and those that carry the model's text."""

from __future__ import annotations

import json
import re
from enum import Enum, auto
from typing import Any

from .._protocols.values import loads


class Refusal(Enum):
    TOOLS = auto()
    TOOL_CHOICE = auto()
    """Only this kind of `tool_choice` is refused."""
    REASONING = auto()
    """In the history, where the client has put what we delivered."""
    SCHEMA = auto()
    """The one by which we enforce a call."""


_UNWANTED = r"unsupported|not supported|not permitted|not allowed|extra_forbidden|unknown|unrecognized|unexpected"
_REFUSALS = {
    Refusal.TOOLS: re.compile(
        r"param requires --jinja flag|Unsupported param: tools\b|'type' of tool must be 'function'"  # llama.cpp
        r"|does not support tools"  # Ollama
        r"|requires --enable-auto-tool-choice|requires --tool-call-parser"  # vLLM
        r"|No endpoints found that support tool use"  # OpenRouter
        r"|grammar is not supported"  # TGI
    ),
    Refusal.TOOL_CHOICE: re.compile(
        r"No endpoints found that support the provided 'tool_choice'"  # OpenRouter
        r"|Invalid tool_choice type"  # LM Studio
    ),
    Refusal.REASONING: re.compile(
        rf"(?is)\A(?=.*reasoning_content)(?=.*(?:{_UNWANTED}))"  # Groq, Mistral
        r"|\bsignature\W.*\bthinking\b|\bthinking\W+signature\b"  # Messages, for a block that is not signed
        r"|\brs_tcp|input\[\d+\]\.content\W+array too long"  # Responses, for an item that it did not make
    ),
}
_TGI_TEXT = re.compile(r'Failed to parse generated text: .*? ("(?:[^"\\]|\\.)*")\Z', re.DOTALL)


def refusals_in(body: Any) -> list[Refusal]:
    message = message_in(body)
    return [refusal for refusal, pattern in _REFUSALS.items() if pattern.search(message)]


def generation_in(body: Any) -> str | None:
    """Ollama's and llama.cpp's parse errors hold only a part of the text, which must not be read as a call."""
    error = _error_of(body)
    is_about_tools = isinstance(error, dict) and error.get("code") != "json_validate_failed"
    if is_about_tools and isinstance(error.get("failed_generation"), str):  # Groq
        return str(error["failed_generation"])
    quoted = _TGI_TEXT.search(message_in(body))
    text = quoted and loads(quoted[1])
    return text if isinstance(text, str) else None


def message_in(body: Any) -> str:
    """Mistral's is a validator's report, under `message` or `detail`."""
    message = _error_of(body)
    while isinstance(message, dict):
        message = message.get("message") or message.get("detail")
    return json.dumps(message) if isinstance(message, list) else str(message or "")


def _error_of(body: Any) -> Any:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    return body.get("error") or body if isinstance(body, dict) else None
