"""The files that the command line reads: text, saved replies and tools."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from .._protocols.framing import DONE, ServerSentEvents
from .._tools.toolset import Toolset
from .terminal import CommandError

_SSE_START = re.compile(r"\s*(?:data|event|id|retry|):")
_SPACE = re.compile(r"[\s\ufeff]*")


class Stream(list[Any]):
    """The chunks of one streamed reply."""


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            return file.read()
    except OSError as error:
        raise CommandError(f"cannot read {name_of(path)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CommandError(f"{name_of(path)} is not UTF-8 text; save it as UTF-8") from None


def read_tools(path: str) -> Toolset:
    """A list of tools, one tool, or any object with a `tools` list, such as a saved request."""
    values = [value for _, value in _json_values(read_text(path), path)]
    if not values:
        raise CommandError(f"{name_of(path)} is empty; write [] for no tools")
    tools = values[0].get("tools", values) if len(values) == 1 and isinstance(values[0], dict) else values
    try:
        return Toolset(tools[0] if len(tools) == 1 and isinstance(tools[0], list) else tools)
    except (TypeError, ValueError) as error:
        raise CommandError(f"{name_of(path)}: {error}") from None


def read_replies(path: str) -> Iterator[tuple[int, Any]]:
    """Each saved reply, with the line that it starts on."""
    text = read_text(path)
    if not text.strip():
        raise CommandError(f"{name_of(path)} is empty")
    if _SSE_START.match(text):
        yield 1, Stream(_chunks(text, path))
    else:
        yield from _json_values(text, path)


def _json_values(text: str, path: str) -> Iterator[tuple[int, Any]]:
    """One value or many, whether each is on a line or indented over several."""
    decoder, position, line, counted = json.JSONDecoder(), 0, 1, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            where, problem = getattr(error, "lineno", line), getattr(error, "msg", error)
            raise CommandError(f"{name_of(path)}, line {where}: not JSON ({problem})") from None
        yield line, value


def _chunks(text: str, path: str) -> Iterator[Any]:
    reader = ServerSentEvents()
    for number, line in enumerate(text.split("\n"), 1):
        # Each line is an event of its own, since captures often lose the blank lines between them.
        for data in reader.feed(f"{line}\n\n".encode()):
            if data == DONE:
                return
            try:
                chunk = json.loads(data)
            except (ValueError, RecursionError):
                raise CommandError(f"{name_of(path)}, line {number}: the event's data is not JSON") from None
            if isinstance(chunk, dict) and chunk.get("error"):
                raise CommandError(f"{name_of(path)}, line {number}: the server sent an error: {chunk['error']}")
            yield chunk
