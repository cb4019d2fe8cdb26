"""`extract` and `StreamParser`: one parser, given the reply at once or in pieces.

`extract` first tries the shortcuts for an ordinary reply. A stream sets aside each chunk that cannot matter, and wakes
the parser only for one that could.
"""

from __future__ import annotations

import io
from functools import cache
from typing import TYPE_CHECKING, get_args

from ._core.formats.catalog import catalog_of
from ._core.formats.selection import Formats, select
from ._core.grammars import CallToRender
from ._core.parser.shortcuts import read_ordinary
from ._core.reply import Reply
from ._core.results import Event, Flow, PreviewMode, always_wake
from ._core.schemas import ToolIndex
from ._results import Extraction, extraction_of
from ._tools.toolset import Tools, Toolset, index_of
from ._wire import protocol_of, read_reply
from ._wire.base import EventReader
from ._wire.values import as_dict, has_other_output, not_an_event

if TYPE_CHECKING:
    from ._core.parser.parser import Parser


_EVERY_FORMAT = select(None)
_CLOSED = "the parser is closed; use a new one for each reply"
_PREVIEW_MODES = get_args(PreviewMode)


def extract(
    source: object,
    tools: Tools | ToolIndex = None,
    *,
    finish_reason: str | None = None,
    in_reasoning: bool | None = None,
    formats: Formats | None = None,
    repair: bool = True,
) -> Extraction:
    """Find, repair and validate the tool calls in one reply.

    Args:
        source: Text, `None`, an assistant message or a response in any protocol, as a dict or an SDK object.
        tools: What was offered. `None` leaves names and arguments unchecked; with `[]` nothing is a call.
        finish_reason: Why generation ended, if `source` does not say.
        in_reasoning: Whether the prompt already opened the reasoning block; `None` is "not known".
        formats: The only formats to look for: names, your own `Format`s, and "all" for every built-in one.
        repair: `False` rejects whatever would need a repair or a coercion.
    """
    index = index_of(tools)
    catalog = catalog_of(_EVERY_FORMAT if formats is None else select(formats), index is not None)
    if source is None or isinstance(source, str):
        reply = None
        text = source or ""
    else:
        reply = source if isinstance(source, Reply) else read_reply(source)
        text = reply.text
        finish_reason = finish_reason or reply.finish_reason
    parsed = read_ordinary(text, reply, catalog, index, in_reasoning, repair, finish_reason)
    if parsed:
        return extraction_of(*parsed)
    parser = _parser_class()(catalog, index, in_reasoning, repair, text)
    if reply:
        parser.add_reasoning(reply)
        parser.add_structure(reply, is_whole=True)
    return extraction_of(*parser.finish(finish_reason, has_other_output))


@cache
def _parser_class() -> type[Parser]:
    """A program that only meets ordinary replies need not wait for its import."""
    from ._core.parser.parser import Parser

    return Parser


class StreamParser:
    """Parses one reply as it arrives. Every chunking gives the whole text's result.

    With `previews="json"`, a call's `ArgumentsDelta` texts join to JSON in every format. The other options are
    `extract`'s.
    """

    _result: Extraction | None = None
    _events: EventReader | None = None

    def __init__(
        self,
        tools: Tools | ToolIndex = None,
        *,
        in_reasoning: bool | None = None,
        formats: Formats | None = None,
        repair: bool = True,
        previews: PreviewMode = "raw",
    ) -> None:
        if previews not in _PREVIEW_MODES:
            raise ValueError(f"previews must be 'raw' or 'json', not {previews!r}")
        index = index_of(tools)
        catalog = catalog_of(select(formats), index is not None)
        self._parser = _parser_class()(catalog, index, in_reasoning, repair, previews=previews)
        self._set_aside = io.StringIO()
        self._flow: Flow = always_wake

    @property
    def result(self) -> Extraction:
        """The whole reply, once `close` has been called."""
        if self._result is None:
            raise RuntimeError("the result is known only after close()")
        return self._result

    def feed(self, piece: object) -> list[Event]:
        """Take the next piece of text, or the next event of a stream in any protocol."""
        if not isinstance(piece, str):
            return self._feed_chunk(piece)
        if not piece:
            return []
        flow = self._flow  # calling the attribute in place takes longer, since Python first looks for a method
        events = flow(piece)
        if events is None:
            return self._wake(piece)
        self._set_aside.write(piece)
        return events

    def close(self, finish_reason: str | None = None) -> list[Event]:
        """End the reply. Without `finish_reason`, the one that a chunk gave is used."""
        if self._result is None:
            self._parser.append(self._take_set_aside(), "")
            self._result = extraction_of(*self._parser.finish(finish_reason, has_other_output))
            self._flow = always_wake
        return self._parser.take_events()

    def _wake(self, piece: str) -> list[Event]:
        if self._result is not None:
            raise RuntimeError(_CLOSED)
        self._flow = self._parser.wake(self._take_set_aside(), piece)
        return self._parser.take_events()

    def _take_set_aside(self) -> str:
        text = self._set_aside.getvalue()
        if text:
            self._set_aside = io.StringIO()
        return text

    def _feed_chunk(self, chunk: object) -> list[Event]:
        if self._result is not None:
            raise RuntimeError(_CLOSED)
        if chunk is None:  # what the SDK gives as a delta's content when there is none
            return []
        reply = chunk if isinstance(chunk, Reply) else self._read(chunk)
        self._parser.add_reasoning(reply)
        events = self._parser.take_events() + self.feed(reply.text)
        self._parser.add_structure(reply, is_whole=False)
        return events + self._parser.take_events()

    def _read(self, chunk: object) -> Reply:
        event = as_dict(chunk)
        if event is None:
            raise not_an_event(chunk)
        self._events = self._events or protocol_of(event).event_reader()
        return self._events.read(event)


# Compiles the patterns ahead of time, for vLLM, whose event loop would stall on them.

_TOOL = {"name": "f", "parameters": {"properties": {"k": {"type": "string"}, "n": {"type": "integer"}}}}
_CALLS = [CallToRender("f", {"k": "v", "n": 1}, "call00000")] * 2
_PROSE = "<think>Hm.</think>A `b` <c> [d].\n> e\nUser: f\n```sh\ng\n```\n<thinking>h</thinking>\n"


def warm_up(formats: Formats | None = None) -> None:
    """Reading a reply in each format compiles just what such replies need."""
    tools = Toolset([_TOOL])
    extract("[f(n='x')]", tools)  # an invalid call imports jsonschema
    catalog = catalog_of(select(formats), True)
    for pattern in (catalog.stripped_stops, catalog.edges, catalog.debris, catalog.unmarked, catalog.any_opener):
        pattern.compile()
    for spec in catalog.specs:
        if spec.models is not None:
            calls = spec.render(_CALLS)
            extract(calls, tools, formats=formats)
            for text in (f"{calls} Done.", _PROSE + calls[:-3]):
                parser = StreamParser(tools, formats=formats)
                for start in range(0, len(text), 5):
                    parser.feed(text[start : start + 5])
                parser.close()
