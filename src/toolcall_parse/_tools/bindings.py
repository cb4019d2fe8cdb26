"""The Python behind a tool: what else checks its arguments, and what runs it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import ValidationError

from .._events import ToolCall
from .._reply import Json
from .._results import ToolError
from .plain import MAX_PROBLEMS, problem_at
from .reports import describe_error

# How a fault in a call's arguments is worded, whichever validator found it.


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
