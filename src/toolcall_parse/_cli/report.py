"""`toolcall-parse report`."""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace
from typing import TextIO

from .._api import extract
from .._logs.rows import LoggedTurn, read_entries
from .._logs.tally import Tally
from .._logs.values import Unreadable
from .._protocols.values import SHAPE_ERRORS
from .._tools.toolset import Toolset
from .inputs import open_lines, read_tools, toolset_in
from .screen import screen
from .terminal import CommandError, progress_bar, to_json

_SECONDS_BETWEEN_BARS = 0.2


def run_report(arguments: Namespace) -> int:
    paths = arguments.files
    if arguments.tools == "-" and "-" in paths:
        raise CommandError("the log and the tools cannot both come from standard input")
    tools = read_tools(arguments.tools) if arguments.tools else None
    tally = Tally()
    for path in paths:
        with open_lines(path) as file:
            _add_up(file, f"{path}:" if len(paths) > 1 else "line ", tools, tally)
    print(to_json(tally.to_json(), indent=2) if arguments.json else screen(tally))
    return 0


def _add_up(file: TextIO, prefix: str, given_tools: Toolset | None, tally: Tally) -> None:
    progress = _Progress(file) if sys.stderr.isatty() else None
    for entry in read_entries(file):
        place = f"{prefix}{entry.line}"
        if progress:
            progress.show(entry.line)
        if isinstance(entry, Unreadable):
            tally.add_unreadable(place, entry.problem)
            continue
        if isinstance(entry, LoggedTurn):
            tally.add_turn(entry.summary, place)
            continue
        try:
            tools = toolset_in(entry) or given_tools
            result = extract(entry.reply, tools)
        except SHAPE_ERRORS as error:
            tally.add_unreadable(place, str(error))
        else:
            tally.add(result, entry.model, place, is_checked=tools is not None)
    if progress:
        progress.clear()


class _Progress:
    _next = 0.0

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size if file.seekable() else 0

    def show(self, line: int) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + _SECONDS_BETWEEN_BARS
            bar = progress_bar(self._file.buffer.tell(), self._size) if self._size else ""
            print(f"{bar} line {line:,}", end="\r", file=sys.stderr, flush=True)

    def clear(self) -> None:
        print("\x1b[K", end="", file=sys.stderr, flush=True)
