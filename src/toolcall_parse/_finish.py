"""Why generation ended, in the words of many servers."""

from __future__ import annotations

import re

_SPEAKS_OF_CALLS = re.compile("(?i)tool_call|function_call|tool_use").search
_CLEAN = frozenset(
    (
        *("stop", "tool_calls", "function_call", "tool_call", "tool_use", "end_turn", "stop_sequence"),
        *("eos", "eos_token", "complete", "completed", "pause_turn"),
    )
)
_TOKEN_LIMIT = ("length", "max_tokens")
_FAILURES = frozenset(
    (
        *("length", "model_length", "max_output_tokens", "model_context_window_exceeded", "incomplete"),
        *("content_filter", "safety", "recitation", "refusal", "sensitive", "guardrail_intervened"),
        *("error", "failed", "abort", "aborted", "cancelled", "canceled", "timeout", "insufficient_system_resource"),
        *("schema_enforcement_failed", "repetition", "server_timeout"),
    )
)


def is_clean(reason: str | None) -> bool:
    """Whether the model was let finish. A reason that we do not know is no proof of that."""
    return not reason or reason.strip().lower() in _CLEAN


def standard(reason: str | None) -> str | None:
    return "length" if reason and reason.strip().lower() in _TOKEN_LIMIT else reason


def is_stopped(reason: str | None) -> bool:
    """Whether the server says that it cut the reply short, at the token limit or by a failure."""
    return bool(reason and reason.strip().lower() in _FAILURES)


def speaks_of_calls(reason: str | None) -> bool:
    """Such as "tool_calls", or Gemini's "function_call_filter: MALFORMED_FUNCTION_CALL"."""
    return reason is not None and _SPEAKS_OF_CALLS(reason) is not None


def with_calls(reason: str | None) -> str:
    """The finish reason of a reply that has calls. A cut or a failure stays visible."""
    return reason if reason and is_stopped(reason) else "tool_calls"
