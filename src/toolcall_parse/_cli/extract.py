"""`toolcall-parse extract` and `toolcall-parse formats`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .._api import extract
from .._events import RejectedCall, ToolCall
from .._formats import FORMATS, IMPROVISED
from .._logs.rows import Entry, read_entries
from .._logs.values import Unreadable
from .._protocols.chat import REASONING_FIELDS
from .._reply import SHAPE_ERRORS, Reply
from .._results import Extraction, verdicts_of
from .inputs import name_of, open_lines, read_text, read_tools, tools_in
from .terminal import CommandError, one_line, printable, to_json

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
            result = extract(entry.reply, tools or tools_in(entry))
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


# `--explain`: the reply's text with each call marked, then what became of each.

_GREEN, _RED, _DIM = "32", "31", "2"


def explain(text: str, result: Extraction, *, colour: bool) -> str:
    def paint(code: str, piece: str) -> str:
        return f"\x1b[{code}m{piece}\x1b[0m" if colour else piece

    verdicts = sorted(verdicts_of(result), key=lambda verdict: verdict.span or (-1, -1))
    marked, notes, position = [], [], 0
    for number, verdict in enumerate(verdicts, 1):
        code = _GREEN if isinstance(verdict, ToolCall) else _RED
        if span := verdict.span:
            marked += [printable(text[position : span[0]]), paint(code, f"⟦{number} {printable(text[slice(*span)])}⟧")]
            position = span[1]
        headline, details = _describe(verdict)
        notes += [paint(code, f"{number} {printable(headline)}"), paint(_DIM, f"  {printable(details)}")]
    marked.append(printable(text[position:]))
    summary = (
        f"{len(result.tool_calls)} accepted, {len(result.rejected)} rejected; finish reason {result.finish_reason}"
    )
    return "\n\n".join(filter(None, ["".join(marked).strip("\n"), "\n".join(notes), printable(summary)]))


def _describe(verdict: ToolCall | RejectedCall) -> tuple[str, str]:
    if isinstance(verdict, RejectedCall):
        return f"rejected: {verdict.reason}", verdict.message
    origin = f"format {verdict.format}" if verdict.format else "parsed by the server"
    repairs = f"repairs: {', '.join(verdict.repairs)}" if verdict.repairs else "no repairs"
    return f"{verdict.function.name} {' '.join(verdict.function.arguments.splitlines())}", f"{origin}; {repairs}"
