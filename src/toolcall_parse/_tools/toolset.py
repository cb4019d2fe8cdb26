"""`Toolset`, and the caches that make a plain list of tools nearly as quick as one.

A list is looked up by its value, and each schema by its text. A pickled `Toolset` names this module, so the class must
stay here.
"""

from __future__ import annotations

import copy
import inspect
import json
import logging
import marshal
import pickle
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, overload

from .._protocols import dialect_named
from .._reply import Json
from .._results import Extraction, ToolCall
from .._text.caches import cached
from .bindings import Binding, Described
from .definitions import describe, describe_again, is_understood, usable_definitions
from .index import UNUSABLE, Tool, ToolIndex
from .names import Names

_log = logging.getLogger("toolcall_parse.tools")
_MANY_TOOLS = 256


class Toolset:
    """Tools with their validators built once. Picklable, and safe to share among threads.

    Takes OpenAI chat or Responses tools, Anthropic or MCP tools, pydantic models, typed functions and other callables,
    and the tools of LangChain, openai-agents and smolagents.
    """

    def __init__(self, tools: Iterable[Any]) -> None:
        if isinstance(tools, str | bytes | Mapping):
            raise TypeError(f"tools must be a list of tools, not {type(tools).__name__}")
        described = list(map(describe, tools))
        self._definitions = copy.deepcopy([tool.definition for tool in described])
        self._index = ToolIndex(self._definitions, self._compile)
        self._index.bindings = _bindings_in(described)

    @staticmethod
    def _compile(name: str, schema: str) -> Tool:
        return _compile(schema)

    def to_openai(self) -> list[Any]:
        """The tools, as `tools=` in a chat request takes them."""
        return copy.deepcopy(self._definitions)

    def to_tools(self, api: str) -> list[Any]:
        """The tools for a request in "chat", "responses", "messages" or "ollama", or for "transformers"."""
        dialect = dialect_named(api)
        return [dialect.tool(tool) if "function" in tool else tool for tool in self.to_openai()]

    def run(
        self,
        result: Extraction,
        *,
        api: str | None = None,
        approve: Callable[[ToolCall], bool] | None = None,
        fallback: Callable[[str, dict[str, Any]], object] | None = None,
        max_chars: int | None = None,
    ) -> list[Any]:
        """Run the valid calls in order, up to the first that is rejected, is refused or raises.

        Returns a result for every call, then any feedback. After an interruption, the same `result` runs nothing again,
        and gives the results so far.

        Args:
            result: What `extract` returned.
            api: The protocol to answer in. By default it is the reply's own.
            approve: Says whether a call may run, just before it would.
            fallback: Takes the name and the arguments of a call to a tool that has no function.
            max_chars: A longer result keeps its start and its end.
        """
        from .dispatch import Dispatch  # keeps `import toolcall_parse` quick

        return Dispatch(self._index, result, api, approve, fallback, max_chars).run()

    async def arun(
        self,
        result: Extraction,
        *,
        api: str | None = None,
        approve: Callable[[ToolCall], bool | Awaitable[bool]] | None = None,
        fallback: Callable[[str, dict[str, Any]], object] | None = None,
        max_chars: int | None = None,
        timeout: float | None = None,
        concurrent: bool = False,
    ) -> list[Any]:
        """The same, where any function may be async. A tool that is not runs in a thread.

        `timeout` is in seconds, for each call. With `concurrent`, all calls run at once, and none holds back another.
        """
        from .dispatch import Dispatch

        return await Dispatch(self._index, result, api, approve, fallback, max_chars).arun(timeout, concurrent)

    def __reduce__(self) -> tuple[Any, ...]:
        return Toolset, (list(map(plain, self._definitions)),), references_to(self._index.bindings) or None

    def __setstate__(self, references: dict[str, bytes]) -> None:
        self._index.bindings = bindings_from(references)

    def __copy__(self) -> Toolset:
        return self  # nothing changes it, and a copy by way of pickle could lose functions

    def __deepcopy__(self, memo: object) -> Toolset:
        return self

    def __repr__(self) -> str:
        return f"<Toolset of {', '.join(self._index.by_name) or 'no tools'}>"


class _LenientToolset(Toolset):
    @staticmethod
    def _compile(name: str, schema: str) -> Tool:
        try:
            return _compile(schema)
        except UNUSABLE as error:
            return _partly_checked(json.dumps([name, schema, str(error)]))


class _LateTool(Tool):
    """Is compiled when a call first needs it."""

    def __init__(self, name: str, schema: str) -> None:
        self._name = name
        self._source = schema

    def __getattr__(self, attribute: str) -> Any:
        compiled = _LenientToolset._compile(self._name, self._source)
        vars(self).update(vars(compiled))
        return getattr(compiled, attribute)


class _LargeToolset(Toolset):
    """Few of so many tools are ever called. Compiled, they would make each garbage collection stall a proxy."""

    _compile = staticmethod(_LateTool)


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
        described = list(map(describe_again, listed))
    toolset = _copy_of(_from_data(_as_data([tool.definition for tool in described])))
    toolset._index.bindings = _bindings_in(described)
    return toolset


def lenient_toolset(tools: list[Json]) -> Toolset:
    """For a request on its way, which a tool that only we cannot use must not fail."""
    return _lenient_from_data(_as_data(tools))


def fits(value: Any, schema: Json) -> bool:
    """Whether any value fits a schema. One that we cannot use rules nothing out."""
    try:
        return not _compile(json.dumps(schema)).validator.schema_problems(value)
    except UNUSABLE:
        return True


def with_aliases(toolset: Toolset, aliases: Mapping[str, str]) -> Toolset:
    """The same tools, for a server that was given other names. Each of those leads to the tool's own."""
    aliased = _copy_of(toolset)
    index = aliased._index
    index.names = Names(index.by_name, {**index.names.aliases, **aliases})
    return aliased


def with_unseen_tools(toolset: Toolset) -> Toolset:
    opened = _copy_of(toolset)
    opened._index.has_unseen_tools = True
    return opened


def _copy_of(toolset: Toolset) -> Toolset:
    """With an index that may be changed."""
    copied = object.__new__(type(toolset))
    copied._definitions = toolset._definitions
    copied._index = copy.copy(toolset._index)
    return copied


@overload
def index_of(tools: Toolset) -> ToolIndex: ...
@overload
def index_of(tools: Tools) -> ToolIndex | None: ...
def index_of(tools: Tools) -> ToolIndex | None:
    toolset = tools if isinstance(tools, Toolset) else toolset_of(tools)
    return None if toolset is None else toolset._index


def _as_data(tools: list[Json]) -> bytes:
    try:
        return marshal.dumps(tools, 2)
    except ValueError:  # a subclass, such as that of the number 0.10, which keeps its digits
        return marshal.dumps(json.loads(json.dumps(tools, default=dict)), 2)


@cached
def _from_data(data: bytes) -> Toolset:
    return Toolset(marshal.loads(data))


@cached
def _lenient_from_data(data: bytes) -> Toolset:
    tools = marshal.loads(data)
    definitions = usable_definitions(tools)
    toolset = _LargeToolset(definitions) if len(tools) > _MANY_TOOLS else _LenientToolset(definitions)
    toolset._index.has_unseen_tools = not all(map(is_understood, tools))
    return toolset


@cached
def _compile(schema: str) -> Tool:
    return Tool(json.loads(schema))


@cached
def _partly_checked(facts: str) -> Tool:
    """One bad reference must not let every other argument through. The cache warns once."""
    name, schema, problem = json.loads(facts)
    _log.warning("calls to the tool %r are only partly checked, since its schema cannot be used: %s", name, problem)
    return Tool(_usable_part(json.loads(schema)))


def _usable_part(schema: Any) -> Json:
    """Each keyword that can be used by itself. A parameter that cannot keeps its name, and its type if it has one."""
    if not isinstance(schema, dict):
        return {}
    part = {keyword: value for keyword, value in schema.items() if _is_usable({keyword: value})}
    if isinstance(schema.get("properties"), dict):
        part["properties"] = {key: _usable_member(member) for key, member in schema["properties"].items()}
    has_lost_keywords = part.keys() < schema.keys()
    if has_lost_keywords:  # they may have declared more parameters
        part["additionalProperties"] = True
        part.pop("unevaluatedProperties", None)
    return part if _is_usable(part) else {}


def _usable_member(member: Any) -> Any:
    only_its_type = {"type": member.get("type")} if isinstance(member, dict) else {}
    return next(schema for schema in (member, only_its_type, {}) if _is_usable({"properties": {"key": schema}}))


def _is_usable(schema: Json) -> bool:
    try:
        Tool(schema)
    except UNUSABLE:
        return False
    return True


def _bindings_in(described: list[Described]) -> dict[str, Binding]:
    return {tool.definition["function"]["name"]: tool.binding for tool in described if tool.binding}


# What a pickled `Toolset` holds: the definitions, and the names of the functions and models that can be imported.
# Objects stay behind, since their state could be large or secret. Nothing here may keep a `Toolset` from being loaded.


def plain(definition: Json) -> Json:
    """Without the class that `openai.pydantic_function_tool` gives it, which holds a model."""
    return {**definition, "function": dict(definition["function"])} if "function" in definition else definition


def references_to(bindings: dict[str, Binding]) -> dict[str, bytes]:
    """Empty bytes for a tool that has no name to be imported by."""
    return {name: _reference_to(binding.source) for name, binding in bindings.items()}


def bindings_from(references: dict[str, bytes]) -> dict[str, Binding]:
    bindings = {}
    for name, reference in references.items():
        try:
            binding = describe(pickle.loads(reference)).binding
        except Exception:
            binding = None
        if binding:
            bindings[name] = binding
        else:
            _log.warning("the tool %r was unpickled without its code, so only its schema checks a call", name)
    return bindings


def _reference_to(source: object) -> bytes:
    try:
        return pickle.dumps(source) if inspect.isfunction(source) or inspect.isclass(source) else b""
    except (pickle.PicklingError, AttributeError):
        return b""
