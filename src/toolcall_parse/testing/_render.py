"""Calls, written out as text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .._formats import Format, spec_for
from .._grammars.base import CallToRender
from .._protocols.values import as_dict


def render(calls: Iterable[Any], format: str | Format) -> str:
    """The text in which a model of that format would make these calls.

    Args:
        calls: `{"name": …, "arguments": {…}}` dicts, `(name, arguments)` pairs, or tool calls in OpenAI's shape.
        format: A name from `toolcall-parse formats`, or your own `Format`.

    Raises:
        ValueError: The format cannot represent a name, key or value.
    """
    spec = spec_for(format)
    listed = [_call_of(call, number) for number, call in enumerate(calls)]
    try:
        return spec.render(listed) if listed else ""
    except ValueError as error:
        raise ValueError(f"{spec.name} cannot represent these calls: {error}") from None


def _call_of(call: Any, number: int) -> CallToRender:
    data = as_dict(call) or dict(zip(("name", "arguments"), call, strict=True))
    function = data.get("function", data)
    arguments = function.get("arguments") or {}
    # Through JSON, so that tuples become lists and anything else raises here.
    arguments = json.loads(arguments if isinstance(arguments, str) else json.dumps(arguments, allow_nan=False))
    return CallToRender(function["name"], arguments, data.get("id") or f"call{number:05}")
