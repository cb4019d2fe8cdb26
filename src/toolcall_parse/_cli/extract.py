"""`toolcall-parse extract` and `toolcall-parse formats`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import Any

from .._api import StreamParser, extract
from .._formats import FORMATS, IMPROVISED
from .._protocols import read_reply
from .._protocols.chat.reply import REASONING_FIELDS, ChunkReader
from .._results import Extraction
from .._tools.toolset import Tools
from .explain import explain
from .inputs import Stream, name_of, read_replies, read_text, read_tools
from .terminal import CommandError, to_json


def run_extract(arguments: Namespace) -> int:
    if arguments.file == arguments.tools == "-":
        raise CommandError("the reply and the tools cannot both come from standard input")
    tools = read_tools(arguments.tools) if arguments.tools else None
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    any_rejected = False
    for line, reply in read_replies(arguments.file) if arguments.json else [(1, read_text(arguments.file))]:
        try:
            text, result = _parse(reply, tools)
        except (TypeError, ValueError) as error:
            raise CommandError(f"{name_of(arguments.file)}, line {line}: {error}") from None
        print(explain(text, result, colour=colour) if arguments.explain else to_json(_message(result)))
        for rejection in [] if arguments.explain else result.rejected:
            print(f"rejected ({rejection.reason}): {to_json(rejection.message)[1:-1]}", file=sys.stderr)
        any_rejected |= bool(result.rejected)
    return int(any_rejected)


def run_formats(arguments: Namespace) -> int:
    width = max(map(len, FORMATS))
    for name, format in FORMATS.items():
        print(f"{name:{width}}  {format.models}")
    print(f"{IMPROVISED:{width}}  any other call to an offered tool")
    return 0


def _parse(reply: Any, tools: Tools) -> tuple[str, Extraction]:
    if isinstance(reply, str):
        return reply, extract(reply, tools)
    if isinstance(reply, Stream):
        parser = StreamParser(tools)
        for chunk in reply:
            parser.feed(chunk)
        parser.close()
        return "".join(
            chunk if isinstance(chunk, str) else ChunkReader().read(chunk).text for chunk in reply
        ), parser.result
    text = read_reply(reply).text
    # A completion that `check --save` wrote carries the tools that were offered.
    return text, extract(reply, reply.get("tools") if tools is None and "choices" in reply else tools)


def _message(result: Extraction) -> dict[str, Any]:
    message = result.to_message()
    if result.reasoning and not any(field in message for field in REASONING_FIELDS):
        message["reasoning_content"] = result.reasoning
    return message
