"""`wrap`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .._formats import Formats
from .._results import Extraction
from .._turn.settings import Emulate, Settings

C = TypeVar("C")
_CLIENTS = "a client of the OpenAI, Anthropic or Ollama SDK, or an httpx or httpx2 client"


def wrap(
    client: C,
    *,
    retries: int | None = None,
    strict: bool = True,
    emulate: Emulate = "auto",
    on_result: Callable[[Extraction], object] | None = None,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
    stream_arguments: bool = False,
) -> C:
    """A client of the same type, through which any server's tool calls work as OpenAI's do.

    Args:
        client: A client of the OpenAI, Anthropic or Ollama SDK, or of httpx or httpx2. It is left as it was.
        retries: How often the model is asked again in a turn: 2 by default, or 0 with `stream_arguments`.
        strict: Raise `ToolCallError` if no call and no answer is left. `False` lets the server's invalid calls pass.
        emulate: When to describe the tools in the prompt. With "auto", when the server has no tool support.
        on_result: Receives every `Extraction`.
        stream_arguments: In a stream, send a call's arguments while they arrive. Only the last brace waits.

    The other options are those of `extract`.
    """
    from .ollama import wrap_ollama  # these keep `import toolcall_parse` quick
    from .shim import is_http_client, shim_for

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
    http_client = getattr(given, "_client", None)
    ollama = sys.modules.get("ollama")
    if is_http_client(given):
        given = shim_for(given, settings)
    elif ollama and isinstance(given, ollama.Client | ollama.AsyncClient):
        given = wrap_ollama(given, shim_for(http_client, settings))
    elif is_http_client(http_client) and hasattr(given, "with_options"):
        given = given.copy(http_client=shim_for(http_client, settings, getattr(given, "_prepare_request", None)))
    else:
        raise TypeError(f"wrap() takes {_CLIENTS}, not {type(client).__name__}")
    wrapped: C = given
    return wrapped
