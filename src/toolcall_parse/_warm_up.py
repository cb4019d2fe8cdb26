"""Compiles the patterns ahead of time, for vLLM, whose event loop would stall on them."""

from __future__ import annotations

from ._api import StreamParser, extract
from ._formats import Formats, select
from ._formats.catalog import catalog_of
from ._grammars.base import CallToRender
from ._tools.toolset import Toolset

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
