"""What the protocols share whose reply is a list of blocks or items, and whose stream always says that it is over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .._reply import Json, Reply, ServerCall
from .values import parts_of

UNFINISHED = "incomplete"
"""The finish reason until the server gives one, so that a stream that breaks off is read as cut."""
_TOKENS_OF_SILENCE = 3
"""A model that says nothing still spends a few tokens on ending its turn."""
_ORDINARY_KINDS = {
    *(None, "text", "thinking", "redacted_thinking", "tool_use"),
    *("message", "output_text", "reasoning", "function_call", "custom_tool_call"),
}
_OTHER_FIELDS = ("refusal", "audio", "images", "executed_tools")


def lost_calls(unexplained_tokens: object, finish_reason: str | None) -> list[ServerCall]:
    """For an empty reply. Ollama discards a call that it cannot read, and only its count of tokens shows that."""
    has_spoken = isinstance(unexplained_tokens, int) and unexplained_tokens > _TOKENS_OF_SILENCE
    return [ServerCall("lost", "", "", "", {}, "lost")] if has_spoken and finish_reason in ("stop", "length") else []


def has_other_output(extras: Mapping[str, object], items: Sequence[Json]) -> bool:
    """Whether a reply has more than text, reasoning and our calls: a refusal, audio, or a hosted tool's call."""
    parts = [part for item in items if item.get("type") == "message" for part in parts_of(item.get("content"))]
    kinds = {each.get("type") for each in (*items, *parts)}
    return bool(kinds - _ORDINARY_KINDS) or any(map(extras.get, _OTHER_FIELDS))


def joined(pieces: Iterable[Reply]) -> Reply:
    whole = Reply()
    for piece in pieces:
        whole = Reply(
            whole.text + piece.text,
            whole.reasoning + piece.reasoning,
            [*whole.calls, *piece.calls],
            finish_reason=piece.finish_reason or whole.finish_reason,
            origin=piece.origin or whole.origin,
        )
    return whole


def spread(content: str, texts: Sequence[str]) -> list[str]:
    """`content` in as many pieces as `texts`. Those before and after the change stay as they are, citations and all."""
    if not texts:
        return []
    first = start = 0
    while first < len(texts) - 1 and content.startswith(texts[first], start):
        start += len(texts[first])
        first += 1
    last = len(texts) - 1
    end = len(content)
    while last > first and content.endswith(texts[last], start, end):
        end -= len(texts[last])
        last -= 1
    return [*texts[:first], content[start:end], *[""] * (last - first), *texts[last + 1 :]]


def reasoning_beyond(own: str, reasoning: str) -> str:
    """What was written in the text. The server's `own` may be signed, so it stays as it is, even with a call in it."""
    own = own.strip()
    reasoning = reasoning.strip()
    return reasoning[len(own) :].strip() if reasoning.startswith(own) else ""
