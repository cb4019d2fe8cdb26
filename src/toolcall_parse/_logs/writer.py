"""The proxy's log: a line for each reply as the server sent it, in no protocol's shape.

The last line of a turn that needed help also has its summary, under `turn`. With no reply, that line's `text` is null.
"""

from __future__ import annotations

import json
import logging
import os
from datetime import datetime, timezone
from typing import BinaryIO, get_args

from .._reply import Json, Reply, ServerCall
from .._turn.record import Outcome, Summary, TurnRecord

_log = logging.getLogger("uvicorn.error")


def open_log(path: str) -> BinaryIO:
    """Unbuffered, so that each turn is one write and those of several workers never mix. Only its owner may read it."""
    return open(path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600))


def write_turn(path: str, record: TurnRecord) -> None:
    """The file is opened each time, so that it can be rotated."""
    request = record.request
    identity = {"time": datetime.now(timezone.utc).isoformat(timespec="seconds"), "model": request.body.get("model")}
    rows = [{**identity, **_fields_of(each.reply), "tools": request.tools} for each in record.tries if each.result]
    if record.summary:
        rows = rows or [{**identity, "text": None}]
        rows[-1]["turn"] = record.summary._asdict()
    try:
        with open_log(path) as file:
            file.write("".join(f"{json.dumps(row)}\n" for row in rows).encode())
    except OSError as error:  # a full disk must not fail the request
        _log.warning("cannot write the log: %s", error.strerror)


def _fields_of(reply: Reply) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments, "form": call.form} for call in reply.calls]
    return {"text": reply.text, "reasoning": reply.reasoning, "server_calls": calls, "finish": reply.finish_reason}


def read_summary(row: Json) -> Summary | None:
    """Other logs may have a `turn` too, such as its number."""
    turn = row.get("turn")
    if not (isinstance(turn, dict) and turn.get("outcome") in get_args(Outcome)):
        return None
    return Summary(turn["outcome"], list(map(str, turn["faults"])), list(map(str, turn["remedies"])), turn["tries"])


def read_text_row(row: Json, finish_reason: str | None) -> Reply:
    """Such a line, or any other that has `text`."""
    calls = [
        ServerCall(index, "", call["name"], call["arguments"], {}, call["form"])
        for index, call in enumerate(row.get("server_calls") or ())
    ]
    return Reply(row["text"], row.get("reasoning") or "", calls, finish_reason=finish_reason)
