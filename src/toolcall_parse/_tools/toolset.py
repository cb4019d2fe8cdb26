"""The tools on offer, compiled once."""

from __future__ import annotations

import copy
import json
import marshal
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, overload

from .definitions import definition_of
from .names import Names
from .shapes import Shapes


class Tool:
    def __init__(self, schema: Any) -> None:
        # jsonschema takes longer to import than all the rest.
        from .linking import link
        from .validation import Validator

        if not isinstance(schema, dict):
            raise ValueError("its parameters are not an object")
        self.schema = link(schema)
        self.validator = Validator(self.schema)
        self.shape = Shapes(self.schema.targets).of(self.schema.root)


class ToolIndex:
    """What the parser asks of the offered tools."""

    def __init__(self, by_name: dict[str, Tool]) -> None:
        self.by_name = by_name
        self.names = Names(by_name)

    def find(self, written: str) -> Tool | None:
        """The tool that a written name means."""
        return self.by_name.get(written) or self.by_name.get(self.names.resolve(written) or "")


class Toolset:
    """Tools with their validators built once. Picklable, and safe to share among threads.

    Takes OpenAI chat or Responses tools, Anthropic or MCP tools, pydantic models and typed functions.
    """

    def __init__(self, tools: Iterable[Any]) -> None:
        if isinstance(tools, str | bytes | Mapping):
            raise TypeError(f"tools must be a list of tools, not {type(tools).__name__}")
        self._definitions = copy.deepcopy([definition_of(tool) for tool in tools])
        by_name: dict[str, Tool] = {}
        for function in (definition["function"] for definition in self._definitions if "function" in definition):
            name = function["name"]
            if name in by_name:
                raise ValueError(f"two tools are named {name!r}")
            try:
                by_name[name] = _compile(json.dumps(function.get("parameters") or {}))
            except (ValueError, TypeError, RecursionError) as error:
                raise ValueError(f"the schema of tool {name!r} cannot be used: {error}") from None
        self._index = ToolIndex(by_name)

    def to_openai(self) -> list[Any]:
        """The tools, as `tools=` in a chat request takes them."""
        return copy.deepcopy(self._definitions)

    def __reduce__(self) -> tuple[type[Toolset], tuple[list[dict[str, Any]]]]:
        return Toolset, (self._definitions,)

    def __repr__(self) -> str:
        return f"<Toolset of {', '.join(self._index.by_name) or 'no tools'}>"


Tools = Toolset | Iterable[Any] | None


def toolset_of(tools: Tools) -> Toolset | None:
    """A plain list is looked up by its value, so a list that changed is never stale."""
    if tools is None or isinstance(tools, Toolset):
        return tools
    if isinstance(tools, str | bytes | Mapping):
        return Toolset(tools)
    listed = list(tools)
    try:
        return _from_data(marshal.dumps(listed, 2))  # version 2 writes equal data alike
    except ValueError:
        definitions = [_definition_of_code(tool) if callable(tool) else definition_of(tool) for tool in listed]
        return _from_json(json.dumps(definitions, default=dict))


@overload
def index_of(tools: Toolset) -> ToolIndex: ...
@overload
def index_of(tools: Tools) -> ToolIndex | None: ...
def index_of(tools: Tools) -> ToolIndex | None:
    toolset = tools if isinstance(tools, Toolset) else toolset_of(tools)
    return None if toolset is None else toolset._index


@lru_cache(maxsize=128)
def _from_data(data: bytes) -> Toolset:
    return Toolset(marshal.loads(data))


@lru_cache(maxsize=128)
def _from_json(text: str) -> Toolset:
    return Toolset(json.loads(text))


@lru_cache(maxsize=1024)
def _compile(schema: str) -> Tool:
    return Tool(json.loads(schema))


_definition_of_code = lru_cache(maxsize=1024)(definition_of)
