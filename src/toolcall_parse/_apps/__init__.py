"""The programs: the command line, the proxy, `check` and `report`. Here is what they read and print."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from .._core.schemas import ToolIndex, lenient_index
from .._tools.toolset import Toolset, index_of
from .._wire.values import is_list_of_objects
from .logs import Entry

# Model text is not trusted, so nothing that a terminal would act on is printed raw.

_BAR_WIDTH = 30
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class CommandError(Exception):
    """A usage or file error: one line for the user, and exit status 2."""


@contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(f'{error.name} is not installed; in your clone, run: pip install ".[{extra}]"') from None


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def to_json(value: object, indent: int | None = None) -> str:
    return printable(json.dumps(value, ensure_ascii=False, indent=indent))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def progress_bar(done: int, total: int) -> str:
    return f"[{'#' * (_BAR_WIDTH * min(done, total) // total):{_BAR_WIDTH}}]"


# The files that the command line reads: text, logs and tools.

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
