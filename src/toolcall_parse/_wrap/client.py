"""`wrap`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .._exchange.settings import Emulate, Settings
from .._formats import Formats
from .._results import Extraction

C = TypeVar("C")


def wrap(
    client: C,
    *,
    retries: int = 0,
    strict: bool = False,
    emulate: Emulate = "auto",
    on_result: Callable[[Extraction], object] | None = None,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> C:
    """A client of the same type, through which any server's tool calls work as OpenAI's do.

    Args:
        client: An OpenAI SDK client, or an httpx or httpx2 client, sync or async. It is left as it was.
        retries: How often a rejected call is asked for again.
        strict: Raise `ToolCallError` for a call that stays rejected.
        emulate: When to describe the tools in the prompt. With "auto", when the server has no tool support.
        on_result: Receives every `Extraction`.
        stream_arguments: In a stream, send a call's arguments while they arrive. Only the last brace waits.

    The other options are those of `extract`.
    """
    from .shim import shim_for  # keeps `import toolcall_parse` quick

    settings = Settings(
        retries=retries,
        strict=strict,
        emulate=emulate,
        on_result=on_result,
        in_reasoning=in_reasoning,
        formats=formats,
        repair=repair,
        stream_arguments=stream_arguments,
    )
    given: Any = client
    if hasattr(given, "chat") and hasattr(given, "_client"):
        given = given.copy(http_client=shim_for(given._client, settings, getattr(given, "_prepare_request", None)))
    else:
        given = shim_for(given, settings)
    wrapped: C = given
    return wrapped
