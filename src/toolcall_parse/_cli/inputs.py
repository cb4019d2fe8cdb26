"""The files that the command line reads: text, logs and tools."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from .._logs.rows import Entry
from .._protocols.values import is_list_of_objects
from .._tools.index import ToolIndex, lenient_index
from .._tools.toolset import Toolset, index_of
from .terminal import CommandError

_SPACE = re.compile(r"[\s\ufeff]*")


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def open_lines(path: str, errors: str = "surrogateescape") -> TextIO:
    try:
        return open(
            sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", errors=errors, closefd=path != "-"
        )
    except OSError as error:
        raise CommandError(f"cannot read {name_of(path)}: {error.strerror}") from None


def read_text(path: str) -> str:
    try:
        with open_lines(path, errors="strict") as file:
            return file.read()
    except UnicodeDecodeError:
        raise CommandError(f"{name_of(path)} is not UTF-8 text; save it as UTF-8") from None


def tools_in(entry: Entry) -> ToolIndex | None:
    """The row's own tools. One that a server took and we cannot use is left unchecked, as under `wrap`."""
    if entry.tools is None:
        return None
    if not is_list_of_objects(entry.tools):
        raise TypeError("its tools are not a list of objects")
    return lenient_index(entry.tools)


def read_tools(path: str) -> ToolIndex:
    """A list of tools, one tool, or any object with a `tools` list, such as a saved request."""
    values = list(_json_values(read_text(path), path))
    if not values:
        raise CommandError(f"{name_of(path)} is empty; write [] for no tools")
    tools = values[0].get("tools", values) if len(values) == 1 and isinstance(values[0], dict) else values
    try:
        return index_of(Toolset(tools[0] if len(tools) == 1 and isinstance(tools[0], list) else tools))
    except (TypeError, ValueError) as error:
        raise CommandError(f"{name_of(path)}: {error}") from None


def _json_values(text: str, path: str) -> Iterator[Any]:
    """One value or many. Unlike in a log, any fault fails the whole file, since a lost tool would reject its calls."""
    position = 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = json.JSONDecoder().raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise CommandError(f"{name_of(path)}, line {error.lineno}: not JSON ({error.msg})") from None
        except (ValueError, RecursionError) as error:
            raise CommandError(f"{name_of(path)}: not JSON ({error})") from None
        yield value
