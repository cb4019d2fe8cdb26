"""`toolcall-parse extract` and `toolcall-parse formats`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .._api import extract
from .._formats import FORMATS, IMPROVISED
from .._logs.rows import Entry, read_entries
from .._logs.values import Unreadable
from .._protocols.chat.reply import REASONING_FIELDS
from .._protocols.values import SHAPE_ERRORS
from .._reply import Reply
from .._results import Extraction
from .explain import explain
from .inputs import name_of, open_lines, read_text, read_tools, toolset_in
from .terminal import CommandError, one_line, to_json

_REJECTED = 1
_UNREADABLE = 2


def run_extract(arguments: Namespace) -> int:
    if arguments.file == arguments.tools == "-":
        raise CommandError("the reply and the tools cannot both come from standard input")
    tools = read_tools(arguments.tools) if arguments.tools else None
    status = 0
    for entry in _entries(arguments.file) if arguments.json else [Entry(1, Reply(read_text(arguments.file)))]:
        try:
            if isinstance(entry, Unreadable):
                raise ValueError(entry.problem)
            result = extract(entry.reply, tools or toolset_in(entry))
        except SHAPE_ERRORS as error:
            print(one_line(f"toolcall-parse: {name_of(arguments.file)}, line {entry.line}: {error}"), file=sys.stderr)
            status = _UNREADABLE
            continue
        _show(entry, result, arguments)
        status = max(status, _REJECTED if result.rejected else 0)
    return status


def run_formats(arguments: Namespace) -> int:
    width = max(map(len, FORMATS))
    for name, format in FORMATS.items():
        print(f"{name:{width}}  {format.models}")
    print(f"{IMPROVISED:{width}}  any other call to an offered tool")
    return 0


def _entries(path: str) -> Iterator[Entry | Unreadable]:
    is_empty = True
    with open_lines(path) as file:
        for entry in read_entries(file):
            is_empty = False
            if isinstance(entry, Unreadable) or (isinstance(entry, Entry) and entry.is_first_choice):
                yield entry
    if is_empty:
        raise CommandError(f"{name_of(path)} is empty")


def _show(entry: Entry, result: Extraction, arguments: Namespace) -> None:
    where = f" (line {entry.line})" if arguments.json else ""
    if arguments.explain:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(explain(entry.reply.text, result, colour=colour) + where, flush=True)
        return
    print(to_json(_message(result)), flush=True)
    for rejection in result.rejected:
        print(f"rejected ({rejection.reason}): {to_json(rejection.message)[1:-1]}{where}", file=sys.stderr)


def _message(result: Extraction) -> dict[str, Any]:
    message = result.to_message()
    if result.reasoning and not any(field in message for field in REASONING_FIELDS):
        message["reasoning_content"] = result.reasoning
    return message
