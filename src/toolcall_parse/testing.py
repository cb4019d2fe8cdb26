"""Write calls as any model would, and fuzz an agent loop with them. Needs the extra `testing`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from ._core.exact_json import canonical
from ._core.formats import Form, FormatSpec
from ._core.formats.markers import END_TOKENS
from ._core.formats.selection import ALL, FORMATS, Format, Formats, select, spec_for
from ._core.grammars import CallToRender
from ._core.grammars.braces import Braces
from ._core.grammars.builder import IMPROVISED
from ._core.grammars.tags import Tags
from ._core.reply import without
from ._core.schemas import Tool
from ._core.schemas.patterns import compile_pattern
from ._core.templates import fill
from ._tools.toolset import Toolset, index_of
from ._wire.values import as_dict

__all__ = ["Reply", "calls", "chunkings", "damaged", "render", "replies"]


def render(calls: Iterable[Any], format: str | Format) -> str:
    """The text in which a model of that format would make these calls.

    Args:
        calls: `{"name": …, "arguments": {…}}` dicts, `(name, arguments)` pairs, or tool calls in OpenAI's shape.
        format: A name from `toolcall-parse formats`, or your own `Format`.

    Raises:
        ValueError: The format cannot represent a name, key or value.
    """
    spec = spec_for(format)
    listed = [_call_of(call, number) for number, call in enumerate(calls)]
    try:
        return spec.render(listed) if listed else ""
    except ValueError as error:
        raise ValueError(f"{spec.name} cannot represent these calls: {error}") from None


def _call_of(call: Any, number: int) -> CallToRender:
    data = as_dict(call) or dict(zip(("name", "arguments"), call, strict=True))
    function = data.get("function", data)
    arguments = function.get("arguments") or {}
    # Through JSON, so that tuples become lists and anything else raises here.
    arguments = json.loads(arguments if isinstance(arguments, str) else json.dumps(arguments, allow_nan=False))
    return CallToRender(function["name"], arguments, data.get("id") or f"call{number:05}")


# Strategies for the values that a schema describes. What they miss, the validator filters out.

_MAX_DEPTH = 4
_PARTS = ("open", "head", "tail", "close", "opener", "closer", "delimiter")
_MARKERS = {
    fill(getattr(holder, part, ""), name="f", key="k", tag="k")
    for format in FORMATS.values()
    for holder in (format, format.body)
    for part in _PARTS
}
_AWKWARD = sorted({*_MARKERS, *END_TOKENS[:4], *"\"'\\\n\t {}[](),:=<>&`", "\r\n", "```", "<think>", "</think>"} - {""})
_LOOKALIKES = ["null", "true", "None", "007", "1.10", "5", "[]", '{"a": 1}']

strings = st.one_of(
    st.text(max_size=20),
    st.sampled_from(_LOOKALIKES),
    st.lists(st.sampled_from(_AWKWARD) | st.text("abc xyz", max_size=5), max_size=6).map("".join),
)
"""Any text, with a taste for what troubles parsers."""


def values(schema: Any, resolve: Callable[[str], Any], depth: int = 0) -> st.SearchStrategy[Any]:
    def inner(subschema: Any, deeper: int = 1) -> st.SearchStrategy[Any]:
        return st.deferred(lambda: values(subschema, resolve, depth + deeper))

    if not isinstance(schema, dict):
        return st.from_regex("[a-z]{2,8}s", fullmatch=True) | st.integers()
    if "$ref" in schema or "allOf" in schema:
        return inner(_merged(schema, resolve), 0)
    if "const" in schema or "enum" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    if key := _union_in(schema):
        rest = without(schema, key)
        return st.one_of([inner({"allOf": [rest, branch]}, 0) for branch in schema[key]])
    kind = schema.get("type", "object" if "properties" in schema or not depth else None)
    if isinstance(kind, list):
        return st.one_of([inner({**schema, "type": name}, 0) for name in kind])
    if kind == "object":
        return _objects(schema, inner, may_grow=depth < _MAX_DEPTH)
    if kind == "array":
        return _arrays(schema, inner, may_grow=depth < _MAX_DEPTH)
    return _scalars(kind, schema) if kind else inner(True)


def _union_in(schema: dict[str, Any]) -> str | None:
    return next((key for key in ("anyOf", "oneOf") if key in schema), None)


_Inner = Callable[[Any], st.SearchStrategy[Any]]


def _objects(schema: dict[str, Any], inner: _Inner, *, may_grow: bool) -> st.SearchStrategy[Any]:
    members = {key: inner(item) for key, item in schema.get("properties", {}).items()}
    required = {key: members.pop(key, inner(True)) for key in schema.get("required", ())}
    return st.fixed_dictionaries(required, optional=members if may_grow else {})


def _arrays(schema: dict[str, Any], inner: _Inner, *, may_grow: bool) -> st.SearchStrategy[Any]:
    if "prefixItems" in schema:
        return st.tuples(*map(inner, schema["prefixItems"])).map(list)
    least = schema.get("minItems", 0)
    most = min(schema.get("maxItems", least + 3), least + 3 if may_grow else least)
    return st.lists(inner(schema.get("items", True)), min_size=least, max_size=most)


def _scalars(kind: str, schema: dict[str, Any]) -> st.SearchStrategy[Any]:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if kind == "integer":
        return st.integers(None if low is None else math.ceil(low), None if high is None else math.floor(high))
    if kind == "number":
        return st.floats(low, high, allow_nan=False, allow_infinity=False)
    if kind != "string":
        return st.booleans() if kind == "boolean" else st.none()
    if "pattern" in schema:
        return _matching(schema["pattern"])
    if "minLength" in schema or "maxLength" in schema:
        return st.text(min_size=schema.get("minLength", 0), max_size=schema.get("maxLength"))
    return strings


def _matching(pattern: str) -> st.SearchStrategy[str]:
    """Hypothesis reads patterns with `re`. For one that it cannot read, such as `\\p{L}`, any text is tried."""
    translation = compile_pattern(pattern).translation
    for source, codec in ((pattern, "ascii"), (translation, "ascii"), (translation, "utf-8")):
        with suppress(re.error, InvalidArgument):
            strategy = st.from_regex(source, alphabet=st.characters(codec=codec))
            strategy.validate()
            return strategy
    return st.text(st.characters(categories=("L", "N")), max_size=8) | strings


def _merged(schema: dict[str, Any], resolve: Callable[[str], Any]) -> dict[str, Any]:
    merged = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    for part in [*schema.get("allOf", ()), *([resolve(schema["$ref"])] if "$ref" in schema else ())]:
        for key, value in _merged(part, resolve).items() if isinstance(part, dict) else ():
            if key == "properties":
                value = {**merged.get(key, {}), **value}
            merged[key] = [*merged.get(key, ()), *value] if key == "required" else value
    return merged


# Calls, replies and chunkings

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
    candidates = values(tool.validator.schema.root, tool.validator.schema.targets.__getitem__)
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
    prose = draw(st.sampled_from(_prose_before(spec_for(format))))
    for _ in range(_TRIES):
        made = draw(call_lists)
        try:
            text = render(made, format)
        except ValueError:
            continue
        return Reply(f"{prose}\n{text}" if prose else text, format, made, prose)
    return reject()


def _prose_before(format: FormatSpec) -> Sequence[str | None]:
    """What may stand before a call that is to count."""
    if format.marking:
        return _PROSE
    return [None] if format.form is Form.FENCED else _ANNOUNCEMENTS


def chunkings(text: str) -> st.SearchStrategy[list[str]]:
    """The text, cut into pieces: all of one size, or at any places."""
    even = st.integers(1, 8).map(lambda size: list(range(size, len(text), size)))
    uneven = st.lists(st.integers(0, len(text)), max_size=24).map(sorted)
    return (even | uneven).map(lambda cuts: [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)])


# The slips that models make in syntax. None touches a name or a value.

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
    format, text, start = spec_for(reply.format), reply.text, len(reply.content or "")
    edits = [*_marker_slips(format, text), *_body_slips(format, text, start)]
    texts = [text[:begin] + new + text[end:] for begin, end, new in edits] or [text]
    return st.sampled_from(texts).map(lambda slipped: replace(reply, text=slipped))


def _marker_slips(format: FormatSpec, text: str) -> Iterator[tuple[int, int, str]]:
    if (closer := fill(format.close or format.tail).strip()) and text.endswith(closer):
        yield len(text) - len(closer), len(text), ""
        yield len(text) - len(closer) // 2, len(text), ""
        yield len(text), len(text), closer


def _body_slips(format: FormatSpec, text: str, start: int) -> Iterator[tuple[int, int, str]]:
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
    block = "\n" if body.newlines == "padding" else ""
    opener = body.any_opener.source
    closer = body.any_closer.source
    # In `a</parameter>b</parameter>` the first is part of the value, which no slip may touch.
    is_last_closer = f"(?!(?:(?!{opener})[\\s\\S])*{closer})"
    element = f"{opener}{block}[^<>\n]*[^<>\\s]({block}{closer}){is_last_closer}"
    for match in re.compile(element).finditer(text, start):
        yield *match.span(1), ""
