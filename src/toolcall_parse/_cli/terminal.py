"""Model text is not trusted, so nothing that a terminal would act on is printed raw."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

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
