"""Calls, written out as text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .._formats import Format, record_for
from .._grammars.base import Call
from .._protocols.values import as_dict


def render(calls: Iterable[Any], format: str | Format) -> str:
    """The text in which a model of that format would make these calls.

    Args:
        calls: `{"name": …, "arguments": {…}}` dicts, `(name, arguments)` pairs, or tool calls in OpenAI's shape.
        format: A name from `toolcall-parse formats`, or your own `Format`.

    Raises:
        ValueError: The format cannot represent a name, key or value.
    """
    record = record_for(format)
    listed = [_call_of(call, number) for number, call in enumerate(calls)]
    try:
        return record.render(listed) if listed else ""
    except ValueError as error:
        raise ValueError(f"{record.name} cannot represent these calls: {error}") from None


def _call_of(call: Any, number: int) -> Call:
    data = as_dict(call) or dict(zip(("name", "arguments"), call, strict=True))
    function = data.get("function", data)
    arguments = function.get("arguments") or {}
    # Through JSON, so that tuples become lists and anything else raises here.
    arguments = json.loads(arguments if isinstance(arguments, str) else json.dumps(arguments, allow_nan=False))
    return Call(function["name"], arguments, data.get("id") or f"call{number:05}")
