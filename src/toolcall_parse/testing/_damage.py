"""The slips that models make in syntax. None touches a name or a value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from hypothesis import strategies as st

from .._formats import record_for
from .._formats.record import Record
from .._grammars.braces import Braces
from .._grammars.tags import Tags
from .._text.templates import fill
from ._strategies import Reply

_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
# Each slip: what it finds between the strings, and what it writes there.
_BRACKET_SLIPS = [
    (r"[}\])](?=[}\])\s]*(?:<|\[[A-Z]|`|\Z))", ""),
    (r"\}(?=[}\]\s]*(?:<|\[[A-Z]|`|\Z))", "}}"),
    (r"(?<=[\w\"}\]])(?=[})](?:[}\])\s,]|<|\Z))", ","),
    (r'(?<="),(?= "\w+":)', ""),
]
_KEY_SLIPS = ("{}", "'{}'")


def damaged(reply: Reply) -> st.SearchStrategy[Reply]:
    """The reply with one slip in its syntax. A parser may return its calls or reject them, but never alter them."""
    format, text, start = record_for(reply.format), reply.text, len(reply.content or "")
    edits = [*_marker_slips(format, text), *_body_slips(format, text, start)]
    texts = [text[:begin] + new + text[end:] for begin, end, new in edits] or [text]
    return st.sampled_from(texts).map(lambda slipped: replace(reply, text=slipped))


def _marker_slips(format: Record, text: str) -> Iterator[tuple[int, int, str]]:
    if (closer := fill(format.close or format.tail).strip()) and text.endswith(closer):
        yield len(text) - len(closer), len(text), ""
        yield len(text) - len(closer) // 2, len(text), ""
        yield len(text), len(text), closer


def _body_slips(format: Record, text: str, start: int) -> Iterator[tuple[int, int, str]]:
    body = format.body
    if isinstance(body, Tags):
        yield from () if body.key_is_tag else _lost_closers(body, text, start)
        return
    if isinstance(body, Braces) and not body.delimiter:
        return
    string = f"{re.escape(body.delimiter)}.*?{re.escape(body.delimiter)}" if isinstance(body, Braces) else _JSON_STRING
    strings = list(re.compile(string, re.DOTALL).finditer(text, start))
    for pattern, new in _BRACKET_SLIPS:
        for match in re.compile(pattern).finditer(text, start):
            if not any(string.start() < match.end() and match.start() < string.end() for string in strings):
                yield *match.span(), new
    for key in strings:
        if re.fullmatch(r'"\w+":', text[key.start() : key.end() + 1]):
            yield from ((*key.span(), spelling.format(key[0][1:-1])) for spelling in _KEY_SLIPS)


def _lost_closers(body: Tags, text: str, start: int) -> Iterator[tuple[int, int, str]]:
    """Only of plain values: without its closer, one that holds a tag or ends a line has other readings."""
    frame = "\n" if body.newlines == "padding" else ""
    element = f"{body.any_opener.source}{frame}[^<>\n]*[^<>\\s]({frame}{body.any_closer.source})"
    for match in re.compile(element).finditer(text, start):
        yield *match.span(1), ""
