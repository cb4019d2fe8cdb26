"""Ollama cuts a prompt that is too long for its context, tools first, and says so only in its own log."""

from __future__ import annotations

from .._reply import Json
from .._text.exact_json import dumps

WARNING = (
    "the server read only %d tokens of a longer prompt, so the model may not have seen its tools. "
    "On Ollama, raise the context: set OLLAMA_CONTEXT_LENGTH where it runs, or num_ctx in the model or the options"
)
_COUNTS = ("prompt_tokens", "input_tokens", "prompt_eval_count")
_USUAL_SIZES = tuple(2**power for power in range(10, 19))
_KEPT_AT_THE_START = 5
_MOST_CHARACTERS_PER_TOKEN = 5


def cut_length(body: Json, usage: Json) -> int | None:
    """The prompt's tokens, if they are what Ollama keeps and too few for the request.

    Up to 0.24 at least, it keeps as many as the context holds. Later versions keep half as many.
    """
    count = next((usage[key] for key in _COUNTS if isinstance(usage.get(key), int)), 0)
    options = body.get("options")
    given = options.get("num_ctx") if isinstance(options, dict) else None
    sizes = (given, given // 2) if isinstance(given, int) else _USUAL_SIZES
    if not (count and any(0 <= count - size <= _KEPT_AT_THE_START for size in sizes)):
        return None
    return count if len(dumps(body, ensure_ascii=False)) > count * _MOST_CHARACTERS_PER_TOKEN else None
