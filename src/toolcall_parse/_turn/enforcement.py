"""The JSON schema of a call, by which a server with grammars can force one that the prompt only asks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._reply import Json

FORMATS = ("hermes", "bare-json")
"""Those that an emulated reply is asked to be in, by the prompt and by the schema."""


def call_schema(functions: Sequence[Json]) -> Json:
    calls = []
    definitions = {}
    for number, function in enumerate(functions):
        parameters = _moved({"type": "object", **(function.get("parameters") or {"properties": {}})}, "#")
        arguments = _moved(parameters, f"#/$defs/tool{number}")
        if arguments != parameters:
            definitions[f"tool{number}"] = arguments
            arguments = {"$ref": f"#/$defs/tool{number}"}
        properties = {"name": {"const": function["name"]}, "arguments": arguments}
        calls.append(
            {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
        )
    schema = calls[0] if len(calls) == 1 else {"anyOf": calls}
    return {**schema, "$defs": definitions} if definitions else schema


def _moved(schema: Any, root: str) -> Any:
    """With its references to itself pointing below `root`, and no patterns: llama-server fails on most, and late."""
    if isinstance(schema, list):
        return [_moved(item, root) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved(value, root) for key, value in schema.items()}
    if isinstance(moved.get("pattern"), str):
        del moved["pattern"]
    reference = schema.get("$ref")
    if isinstance(reference, str) and (reference == "#" or reference.startswith("#/")):
        moved["$ref"] = root + reference[1:]
    return moved
