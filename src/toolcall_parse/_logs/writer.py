"""The proxy's log: a line for each reply as the server sent it, in no protocol's shape."""

from __future__ import annotations

import json
import logging
import os
from datetime import datetime, timezone
from typing import BinaryIO

from .._protocols.base import Request
from .._reply import Json, Reply, ServerCall

_log = logging.getLogger("uvicorn.error")


def open_log(path: str) -> BinaryIO:
    """Unbuffered, so that each line is one write and those of several workers never mix. Only its owner may read it."""
    return open(path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600))


def write_reply(path: str, request: Request, reply: Reply) -> None:
    """The file is opened each time, so that it can be rotated."""
    row = {
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "model": request.body.get("model"),
        "text": reply.text,
        "reasoning": reply.reasoning,
        "server_calls": [{"name": call.name, "arguments": call.arguments, "form": call.form} for call in reply.calls],
        "finish": reply.finish_reason,
        "tools": request.tools,
    }
    try:
        with open_log(path) as file:
            file.write(f"{json.dumps(row)}\n".encode())
    except OSError as error:  # a full disk must not fail the request
        _log.warning("cannot write the log: %s", error.strerror)


def read_text_row(row: Json, finish_reason: str | None) -> Reply:
    """Such a line, or any other that has `text`."""
    calls = [
        ServerCall(index, "", call["name"], call["arguments"], {}, call["form"])
        for index, call in enumerate(row.get("server_calls") or ())
    ]
    return Reply(row["text"], row.get("reasoning") or "", calls, finish_reason=finish_reason)
