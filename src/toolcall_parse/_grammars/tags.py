"""Tagged keys and values: `<parameter=k>v</parameter>`. It is not XML: values are raw text."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from .._text.buffer import Reader
from .._text.patterns import BLANKS, NEVER, compiled
from .._text.templates import fill
from .base import Call, CallMarkers, Context, Grammar
from .markup import Markup
from .sink import WellFormedBody
from .tag_reader import TagReader, cdata_end
from .tag_syntax import LEADING_NEWLINE, TagSyntax
from .value_end import value_stops
from .value_text import has_slip, without_padding

_TYPE_NAMES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}


@dataclass(frozen=True, eq=False)
class Tags(TagSyntax, Grammar):
    kind = "tagged values"

    @property
    def start(self) -> str:
        line_end = r"[ \t]{0,64}\r?\n" if self.newlines == "padding" else ""
        return rf"(?:\\n)?{self.any_opener.source}{line_end}"

    def read(self, context: Context) -> Reader[None]:
        return TagReader(self, context).read()

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> WellFormedBody | None:
        start = end = opening.start("body")
        plain_parameter = _plain_parameter(self, markers)
        arguments: dict[str, Any] = {}
        while True:
            parameter = plain_parameter.match(opening.string, end)
            if not parameter:
                return [(opening["name"], arguments, None, True, start, end)], end
            key = self.key_of(parameter)
            if key in arguments:
                return None
            arguments[key] = self.typed(without_padding(self, parameter["value"]), parameter)
            end = parameter.end()

    def render(self, calls: list[Call]) -> str:
        texts = [value for value in calls[0].arguments.values() if isinstance(value, str)]
        if self.newlines == "padding if both" and any(map(LEADING_NEWLINE.match, texts)):
            # One padded value makes the call look like Qwen's, where each value's last line break is padding.
            return replace(self, newlines="padding").render(calls)
        return "".join(self._element(key, value) + self.after for key, value in calls[0].arguments.items())

    def check_values(self, markup: Markup, calls: list[Call]) -> None:
        """Raise `ValueError` for a value that would be read as a slip."""
        for value in (value for call in calls for value in call.arguments.values()):
            text = json.dumps(value, ensure_ascii=False) if self.nests else self._content(value)
            is_raw = not (self.cdata and text.startswith("<![CDATA["))
            if is_raw and has_slip(self, markup, text):
                raise ValueError("a value cannot have an unpaired marker at its edge, or next to another")

    def _element(self, key: str, value: Any) -> str:
        written = key.replace("&", "&amp;") if self.escapes_keys else key
        is_text = isinstance(value, str)
        stated = self.types[not is_text] if self.types else _TYPE_NAMES.get(type(value), "number")
        opener = fill(self.opener, key=written, tag=written, type=stated)
        opening = self.openers[0].exact.fullmatch(opener)
        if not opening or self.key_of(opening) != key:
            raise ValueError(f"{key!r} cannot be written in a tag")
        return opener + self._content(value) + fill(self.closer, tag=written)

    def _content(self, value: Any) -> str:
        if self.nests and value and isinstance(value, dict | list):
            return self._nested_elements(value)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        needs_cdata = self.cdata and isinstance(value, str) and re.search("[<&\n]", text)
        if needs_cdata and not cdata_end(self).exact.search(text):
            return f"<![CDATA[{text}]]>"
        if self._would_end_early(text):
            raise ValueError("a value cannot hold tags that would end it or begin another")
        if self.padding:
            return text.join(self.padding)
        if self.newlines == "padding":
            return f"\n{text}\n"
        return text

    def _nested_elements(self, value: dict[str, Any] | list[Any]) -> str:
        if isinstance(value, list):
            return "".join(self._element("item", item) for item in value)
        if list(value) == ["item"]:
            raise ValueError('an object whose only key is "item" reads as a list')
        return "".join(self._element(key, item) for key, item in value.items())

    def _would_end_early(self, text: str) -> bool:
        if self.any_opener.exact.search(text) or (self.cdata and "]]>" in text and "<" in text):
            return True
        # A closer is harmless before words, but not before what could be the next tag.
        before_tag = "" if self.key_is_tag else r"(?:\s|\\n)*(?:[<\]/]|\Z)"
        return bool(re.search(self.any_closer.source + before_tag, text))


@lru_cache(maxsize=256)
def _plain_parameter(syntax: TagSyntax, markers: CallMarkers) -> re.Pattern[str]:
    """A whole parameter with nothing in its value that a marker could begin with."""
    if syntax.nests or syntax.key_is_tag:
        return compiled(NEVER)
    marker_starts = re.escape("".join({prefix[0] for prefix in value_stops(syntax, markers).prefixes}))
    # The lookahead and its group keep the opener from being matched in a second way.
    opener = f"(?=(?P<opener>{syntax.openers[0].source}))(?P=opener)"
    cdata = "(?!.{0,16}CDATA)" if syntax.cdata else ""
    value = rf"(?!>){cdata}(?=(?P<value>[^{marker_starts}]*))(?P=value)(?<!\]\]>)"
    return compiled(f"{BLANKS}{opener}{value}{syntax.any_closer.source}")
