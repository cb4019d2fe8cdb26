"""Tools as a program has them: written in Python, and run. Here: the code behind a tool, and the report of its call."""

from __future__ import annotations

import builtins
import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json

from .._core.reply import Json
from .._core.results import ToolCall
from .._core.schemas.plain import MAX_PROBLEMS, problem_at
from .._results import ToolError

# What a model is told of a call that ran: a value as text, an MCP result, or as much of an error as is safe.

_MCP_KEYS = {
    *("content", "isError", "structuredContent", "_meta", "resultType"),
    *("is_error", "structured_content", "meta", "result_type"),
}
_MAX_DEPTH = 4
"""How far into a result iterators are looked for. It may hold itself."""
_GAP = "\n[… {:,} characters left out …]\n"


class Report(NamedTuple):
    text: str
    is_error: bool = False


def consumed(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """With each iterator in it as a list. Its code runs only now, and what that raises is the tool's failure."""
    if isinstance(value, Iterator) or (depth and type(value) in (list, tuple)):
        return [consumed(item, max(depth - 1, 0)) for item in value]
    if depth and type(value) is dict:
        return {key: consumed(item, depth - 1) for key, item in value.items()}
    return value


def report_of_value(value: object) -> Report:
    if isinstance(value, str):
        return Report(str.__str__(value))
    try:
        return Report(to_json(value, fallback=str, inf_nan_mode="strings").decode())
    except Exception:  # such as bytes that are not text. The tool has run, so the model must not be told that it failed
        return Report(repr(value))


def report_of_error(error: Exception) -> Report:
    return Report(f"Error: {describe_error(error)}", is_error=True)


def describe_error(error: Exception) -> str:
    """A library's message stays out, since it may hold a secret, as an HTTP error's URL may hold a key."""
    if isinstance(error, ToolError):
        return str(error)
    name = type(error).__name__
    is_built_in = getattr(builtins, name, None) is type(error)
    if is_built_in:
        with contextlib.suppress(Exception):  # an argument's own `__str__` may raise
            return f"{name}: {error}"
    return name


def report_of_fallback(value: object) -> Report:
    """MCP's result is known by its fields, which its SDKs spell in two ways, so that none has to be imported."""
    if not _is_mcp_result(value):
        return report_of_value(value)
    texts = [_text_of_block(block) for block in _field(value, "content")]
    has_text = any(_field(block, "type") == "text" for block in _field(value, "content"))
    structured = _field(value, "structuredContent", "structured_content")
    if structured is not None and not has_text:
        texts.append(report_of_value(structured).text)
    text = "\n".join(texts)
    return report_of_error(ToolError(text)) if _field(value, "isError", "is_error") else Report(text)


def _is_mcp_result(value: object) -> bool:
    blocks = _field(value, "content")
    if not isinstance(blocks, list) or not all(_field(block, "type") for block in blocks):
        return False
    if isinstance(value, Mapping):
        return value.keys() <= _MCP_KEYS
    return _field(value, "isError", "is_error") is not None


def _text_of_block(block: object) -> str:
    """An image's base64 would fill the context, and tell the model nothing."""
    holder = _field(block, "resource") or block
    text = _field(holder, "text")
    if isinstance(text, str):
        return text
    label = _field(holder, "uri", "mimeType", "mime_type")
    return f"[{_field(block, 'type')}{f': {label}' if label else ''}; not shown]"


def _field(holder: object, *names: str) -> Any:
    values = (holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None) for name in names)
    return next((value for value in values if value is not None), None)


def shortened(report: Report, max_chars: int | None) -> Report:
    """Its start and its end, around a note. Only a limit too small for all three is overstepped."""
    text = report.text.encode(errors="backslashreplace").decode()  # a file's name can hold a lone surrogate
    if max_chars is None or len(text) <= max_chars:
        return report._replace(text=text)
    kept = max(max_chars - len(_GAP.format(len(text))), max_chars // 2)
    end = kept // 2
    parts = text[: kept - end], _GAP.format(len(text) - kept), text[len(text) - end :]
    return report._replace(text="".join(parts))


# The Python behind a tool: what else checks its arguments, and what runs it.


_log = logging.getLogger("toolcall_parse.tools")


class Binding(NamedTuple):
    source: object
    """What the caller gave as the tool."""
    validate: Callable[[str], object] | None = None
    """Takes the arguments as JSON, and raises if they are invalid."""
    call: Callable[[ToolCall], Any] | None = None
    call_async: Callable[[ToolCall], Any] | None = None

    def problem(self, arguments: str) -> str | None:
        """Why the arguments are invalid, in a few words."""
        try:
            if self.validate:
                self.validate(arguments)
        except ValidationError as error:
            return "; ".join(_describe(each["loc"], each["msg"]) for each in error.errors()[:MAX_PROBLEMS])
        except (ValueError, ToolError) as error:
            return _describe((), str(error))
        except Exception as error:  # pydantic lets a validator's other errors through, and no model output may raise
            _log.warning("a tool's validator raised %s, so its call is rejected", type(error).__name__)
            _log.debug("its traceback, which may show the arguments", exc_info=True)
            return _describe((), describe_error(error))
        return None


class Described(NamedTuple):
    definition: Json
    """The tool as a chat request offers it. A server's built-in tool has no `function`."""
    binding: Binding | None = None


def function_definition(name: str, description: str | None, parameters: Json) -> Json:
    described = {"description": description} if description else {}
    return {"type": "function", "function": {"name": name, **described, "parameters": parameters}}


def _describe(path: tuple[str | int, ...], message: str) -> str:
    return problem_at(path, message.removeprefix("Value error, ").rstrip("."))
