"""`Toolset`, and every other way to give tools. A pickle names this module, so the class must stay here."""

from __future__ import annotations

import copy
import inspect
import logging
import marshal
import pickle
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, overload

import pydantic

from .._core.caches import cached
from .._core.reply import Json
from .._core.results import ToolCall
from .._core.schemas import PLAIN_KEYS, SCHEMA_KEYS, OwnCheck, ToolIndex, as_data, definition_of
from .._results import Extraction
from .._wire import dialect_named
from . import Binding, Described

_log = logging.getLogger("toolcall_parse.tools")


class Toolset:
    """Tools with their validators built once. Picklable, and safe to share among threads.

    Takes OpenAI chat or Responses tools, Anthropic or MCP tools, pydantic models, typed functions and other callables,
    and the tools of LangChain, openai-agents and smolagents.
    """

    def __init__(self, tools: Iterable[Any]) -> None:
        described = list(map(describe, _listed(tools)))
        self._definitions = copy.deepcopy([tool.definition for tool in described])
        self._index = ToolIndex(self._definitions)
        for tool in self._index.by_name.values():
            tool.compile()
        self._bind(_bindings_in(described))

    def _bind(self, bindings: dict[str, Binding]) -> None:
        self._bindings = bindings
        self._index.own_checks = _checks_of(bindings)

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

        return Dispatch(self._index, self._bindings, result, api, approve, fallback, max_chars).run()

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

        return await Dispatch(self._index, self._bindings, result, api, approve, fallback, max_chars).arun(
            timeout, concurrent
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Toolset, (list(map(plain, self._definitions)),), references_to(self._bindings) or None

    def __setstate__(self, references: dict[str, bytes]) -> None:
        self._bind(bindings_from(references))

    def __copy__(self) -> Toolset:
        return self  # nothing changes it, and a copy by way of pickle could lose functions

    def __deepcopy__(self, memo: object) -> Toolset:
        return self

    def __repr__(self) -> str:
        return f"<Toolset of {', '.join(self._index.by_name) or 'no tools'}>"


Tools = Toolset | Iterable[Any] | None


@overload
def index_of(tools: Toolset) -> ToolIndex: ...
@overload
def index_of(tools: Tools | ToolIndex) -> ToolIndex | None: ...
def index_of(tools: Tools | ToolIndex) -> ToolIndex | None:
    """A plain list is looked up by its value, so a list that changed is never stale."""
    if isinstance(tools, Toolset):
        return tools._index
    if tools is None or isinstance(tools, ToolIndex):
        return tools
    listed = _listed(tools)
    try:
        data = marshal.dumps(listed, 2)
    except ValueError:  # some are written in Python
        described = list(map(describe_again, listed))
        index = _from_data(as_data([tool.definition for tool in described]))
        return index.with_own_checks(_checks_of(_bindings_in(described)))
    return _from_data(data)


@cached
def _from_data(data: bytes) -> ToolIndex:
    return Toolset(marshal.loads(data))._index


def _listed(tools: Iterable[Any]) -> list[Any]:
    if isinstance(tools, str | bytes | Mapping):
        raise TypeError(f"tools must be a list of tools, not {type(tools).__name__}")
    return list(tools)


def _bindings_in(described: list[Described]) -> dict[str, Binding]:
    return {tool.definition["function"]["name"]: tool.binding for tool in described if tool.binding}


def _checks_of(bindings: Mapping[str, Binding]) -> dict[str, OwnCheck]:
    return {name: binding.problem for name, binding in bindings.items()}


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


# Every way to define a tool, turned into OpenAI's

_KINDS = (
    "an OpenAI, Anthropic or MCP tool, a pydantic model, a typed function, "
    "or a tool of LangChain, openai-agents or smolagents"
)


def describe(tool: object) -> Described:
    if not isinstance(tool, Mapping):
        return _describe_object(tool)
    model = getattr(tool.get("function"), "model", None)  # from `openai.pydantic_function_tool`
    return Described(definition_of(tool), describe_again(model).binding if model else None)


def describe_again(tool: Any) -> Described:
    """For a plain list, which comes with every reply. An object is not cached, since it can change."""
    is_code = inspect.isroutine(tool) or inspect.isclass(tool) or isinstance(tool, partial)
    return _describe_once(tool) if is_code else describe(tool)


_describe_once = lru_cache(maxsize=1024)(describe)


def _describe_object(tool: object) -> Described:
    from .python_tools import describe_callable, describe_framework_tool

    described = describe_framework_tool(tool)
    if described:
        return described
    if callable(tool):
        return describe_callable(tool)
    if isinstance(tool, pydantic.BaseModel):
        fields = tool.model_dump(by_alias=True, exclude_unset=True)
        # Any other may keep its schema where we do not look, and then every call would be valid.
        if fields.keys() & {"type", "function", *SCHEMA_KEYS} or type(tool).model_fields.keys() <= {*PLAIN_KEYS}:
            return Described(definition_of(fields))
    raise TypeError(f"a tool must be {_KINDS}, not {type(tool).__name__}")
