"""Ollama's SDK keeps only a parameter's type, items and enum. Calls are checked by the schemas that it was given."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .._reply import Json
from .._tools.definitions import describe_again


def wrap_ollama(client: Any, shim: Any) -> Any:
    wrapped = copy.copy(client)  # its own `copy` copies a model
    wrapped._client = shim
    wrapped.chat = _chat_of(wrapped)
    return wrapped


def _chat_of(client: Any) -> Callable[..., Any]:
    def chat(*arguments: Any, tools: Any = None, **options: Any) -> Any:
        # A stream sends its request only when it is read, so each call needs a client of its own.
        tools = tools and list(tools)
        for_this_call = copy.copy(client)
        for_this_call._client = client._client.with_schemas(_schemas_of(tools or ()))
        return type(client).chat(for_this_call, *arguments, tools=tools, **options)

    return chat


def _schemas_of(tools: Any) -> dict[str, Json]:
    """A tool that we cannot describe is checked as the SDK sends it."""
    schemas = {}
    for tool in tools:
        with suppress(TypeError, ValueError, LookupError):
            if isinstance(tool, Mapping) or callable(tool):
                function = describe_again(tool).definition["function"]
                schemas[function["name"]] = json.loads(json.dumps(function["parameters"]))
    return schemas
