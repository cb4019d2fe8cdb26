"""Strategies for calls, replies and chunkings."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from .._formats import ALL, FORMATS, IMPROVISED, Format, Formats, record_for, select
from .._text.exact_json import canonical
from .._tools.toolset import Tool, Toolset, index_of
from ._render import render
from ._values import values

_PROSE = (None, "Let me look.", "First things first: if 1 < 2, then [x] holds.")
_ANNOUNCEMENTS = (None, "Let me look.", "If 1 < 2, then [x] holds. I will check:")
"""A call with no marker counts only after prose of this kind."""
_TRIES = 5


@dataclass(frozen=True)
class Reply:
    """A model's text, with what it means."""

    text: str
    format: str | Format
    calls: list[dict[str, Any]]
    content: str | None


def calls(tools: Toolset | Iterable[Any]) -> st.SearchStrategy[dict[str, Any]]:
    """One valid call to one of the tools, as `{"name": …, "arguments": {…}}`."""
    index = index_of(tools)
    if index is None or not index.by_name:
        raise ValueError("calls cannot be made without tools")
    return st.one_of([_calls_to(name, tool) for name, tool in index.by_name.items()])


def _calls_to(name: str, tool: Tool) -> st.SearchStrategy[dict[str, Any]]:
    candidates = values(tool.schema.root, tool.schema.targets.__getitem__)
    arguments = candidates.filter(lambda value: not tool.validator.problem(value))
    return st.fixed_dictionaries({"name": st.just(name), "arguments": arguments})


def replies(tools: Toolset | Iterable[Any], formats: Formats | None = None) -> st.SearchStrategy[Reply]:
    """A reply with one to three different valid calls, in any of the formats, and sometimes prose before them."""
    selected = (item for item in select(formats) if item != IMPROVISED)
    chosen = [format for item in selected for format in (FORMATS if item == ALL else [item])]
    return _replies(st.lists(calls(tools), min_size=1, max_size=3, unique_by=canonical), chosen)


@st.composite
def _replies(
    draw: st.DrawFn, call_lists: st.SearchStrategy[list[dict[str, Any]]], formats: list[str | Format]
) -> Reply:
    format = draw(st.sampled_from(formats))
    prose = draw(st.sampled_from(_PROSE if record_for(format).marking else _ANNOUNCEMENTS))
    for _ in range(_TRIES):
        made = draw(call_lists)
        try:
            text = render(made, format)
        except ValueError:
            continue
        return Reply(f"{prose}\n{text}" if prose else text, format, made, prose)
    return reject()


def chunkings(text: str) -> st.SearchStrategy[list[str]]:
    """The text, cut into pieces: all of one size, or at any places."""
    even = st.integers(1, 8).map(lambda size: list(range(size, len(text), size)))
    uneven = st.lists(st.integers(0, len(text)), max_size=24).map(sorted)
    return (even | uneven).map(lambda cuts: [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)])
