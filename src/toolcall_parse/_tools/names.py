"""Which tool a written name means. Never the nearest one: a wrong call is worse than a missed one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from .._text.patterns import Pattern, either

_MAX_NAME = 512
_MARKUP = re.compile(r"<\|channel\|>\w*|<\|constrain\|>\w*|<[^<>]*>|\[[A-Z_]+\]|[\"'`*]|\(\)")
KNOWN_NAMESPACE = r"(?:functions|default_api|tools)\."
# What a server's parser leaves of the tags around a name: `function=run`, `run>`, `run</function`.
_TAG_REMAINS = re.compile(r"\A<?(?:function|name)=|(?:>|<[/|｜][\w|｜:▁]*)\Z")
_STYLED_NAME = re.compile(r"[A-Za-z][a-z0-9]*(?:[-_A-Z][a-z0-9]+)+")
_WORD_BREAK = re.compile(r"[-_]|(?<=[a-z0-9])(?=[A-Z])")
_LOWER_WITHOUT_HYPHENS = bytes(range(256)).lower().replace(b"-", b"_")
_ECHO = re.compile(r"(.{2,}?)\1+")
# Kimi's call counter, as written and as some servers sanitise it. Harmony's channel or content type, without its token.
_AFFIXES = re.compile(r"(.+):\d+|functions_(.+)_\d+|(.+?)\s*(?:commentary|analysis|\s(?=json|code))(?:\s*json|code)?")

MCP_START = "mcp__"
_MCP_PREFIX = rf"{MCP_START}[\w-]{{1,64}}?__"
# Inline code in a sentence is talk, except after a word such as "Calling".
_NAME_START = r"(?<![\w-])(?<! = )(?:(?<!\w `)|(?<=ng `))"
_NAME_END = r"(?![\w-]|\\_)"
is_name_start = re.compile(f"{_NAME_START}|(?<=__)", re.ASCII).match
_is_name_end = re.compile(_NAME_END, re.ASCII).match


class Names:
    def __init__(self, names: Iterable[str], aliases: Mapping[str, str]) -> None:
        """`aliases` are the other names under which servers show the tools of a namespace."""
        self._exact = dict.fromkeys(names)
        self.aliases = aliases
        self._spellings = [*self._exact, *aliases]
        self._folded: dict[str, list[str]] = {}
        for name in self._exact:
            self._folded.setdefault(_fold(name), []).append(name)
        self._noticed = {*self._spellings, *(other for name in self._exact for other in _in_other_styles(name))}
        """These begin an attempt. It is for `resolve` to say whether one means the tool."""
        self._in_lower_ascii = set(map(_in_lower_ascii, self._noticed))
        initials = "".join({name[0] for name in self._spellings})
        self.first_characters = initials + initials.swapcase() + "<fdtpm"
        """Those of `ahead` and `whole`."""

    @cached_property
    def ahead(self) -> Pattern:
        """Matches where an offered name begins."""
        source = rf"(?:<|print\()?(?:{KNOWN_NAMESPACE})?{either(map(re.escape, self._spellings))}"
        starts = [*self._spellings, "functions.", "default_api.", "tools."]
        return Pattern(source, ["<", *starts, *(f"print({start}" for start in starts)])

    @cached_property
    def whole(self) -> Pattern:
        """Matches an offered name in any letter case or style, with Markdown's `\\_`, or after an MCP prefix.

        Not in a word, an assignment or a sentence's code. A search finds only the usual spellings.
        """
        in_one_case = {name.lower() if name.isascii() else name for name in self._noticed}
        longest_first = sorted(in_one_case, key=lambda name: (-len(name), name))
        names = either(re.escape(name).replace("_", r"\\?_") for name in longest_first)
        source = rf"{_NAME_START}(?:{_MCP_PREFIX})??(?i:{names}){_NAME_END}"
        starts = [start for name in self._noticed for start in _usual_starts(name)]
        return Pattern(source, [MCP_START, *starts])

    @cached_property
    def closing_tag(self) -> Pattern:
        return Pattern(f"</{self.whole.source}>", ["</"])

    def resolve(self, written: str, *, any_namespace: bool = True) -> str | None:
        if written in self._exact:
            return written
        if len(written) > _MAX_NAME:
            return None
        # An unknown namespace is never set aside for an alias: `mail.delete` is not `files.delete`.
        for reading in _readings(written, any_namespace=False) if self.aliases else ():
            if reading in self.aliases:
                return self.aliases[reading]
        for reading in _readings(written, any_namespace):
            if reading in self._exact:
                return reading
            if matches := self._folded.get(_fold(reading)):
                return matches[0] if len(matches) == 1 else None
        return None

    def may_be_called_in(self, text: str) -> bool:
        """False only if `whole` matches nowhere. Its own search is slow, since it begins by looking behind."""
        text = text.replace("\\_", "_")
        return any(is_name_start(text, start) and _is_name_end(text, end) for start, end in self.spans_in(text))

    def spans_in(self, text: str) -> list[tuple[int, int]]:
        """Wherever one stands in any letter case, even inside a word. It compiles nothing.

        If the text escapes underscores as Markdown does, a name's first word stands for it.
        """
        names = self._in_lower_ascii
        if "\\" in text and "\\_" in text:
            names = {name.partition("_")[0] or "_" for name in names}
        folded = _in_lower_ascii(text)
        spans = []
        for name in names:
            start = folded.find(name)
            while start >= 0:
                spans.append((start, start + len(name)))
                start = folded.find(name, start + 1)
        return spans

    def begins_one(self, text: str) -> bool:
        return any(name.startswith(text) for name in self._spellings)

    def nearest(self, written: str) -> str | None:
        """For a message only."""
        from difflib import get_close_matches

        *_, plain = _readings(written[:_MAX_NAME], any_namespace=True)
        plain = re.sub(f"^{_MCP_PREFIX}", "", plain)
        close = get_close_matches(_fold(plain), self._folded, n=1)
        return self._folded[close[0]][0] if close else None


def _in_other_styles(name: str) -> list[str]:
    """`getWeather`, `GetWeather` and `get-weather` for `get_weather`, and the other way round."""
    if not _STYLED_NAME.fullmatch(name):
        return []
    words = [word.lower() for word in _WORD_BREAK.split(name)]
    capitalised = [word.capitalize() for word in words]
    return ["_".join(words), "-".join(words), "".join(capitalised), "".join([words[0], *capitalised[1:]])]


def _usual_starts(name: str) -> Iterator[str]:
    """How a name begins in the letter cases that models write, whichever of its underscores are escaped."""
    for spelling in (name, name.lower(), name.upper(), name.title(), name.capitalize()):
        first, *words = spelling.split("_")
        if not words:
            yield first
            continue
        yield f"{first}\\_"
        yield spelling
        for count in range(1, len(words)):
            yield "_".join([first, *words[:count]]) + "\\_"


def _readings(written: str, any_namespace: bool) -> Iterator[str]:
    """The name with more and more set aside."""
    yield (name := _MARKUP.sub("", written).strip())
    yield (name := _TAG_REMAINS.sub("", name).strip())
    if echo := _ECHO.fullmatch(name):  # a stream's reader added up a name that was sent again
        yield (name := echo[1])
    if affixed := _AFFIXES.fullmatch(name):
        yield re.sub(f"^{KNOWN_NAMESPACE}", "", name)
        yield (name := affixed[affixed.lastindex or 0])
    while namespace := re.match(r"[\w-]+(?:\.|::?|/)" if any_namespace else KNOWN_NAMESPACE, name):
        yield (name := name[namespace.end() :])


def _in_lower_ascii(text: str) -> str:
    """With "?" for any other character, so that positions stay the same. Bytes are lowered far faster than text."""
    return text.encode("ascii", "replace").translate(_LOWER_WITHOUT_HYPHENS).decode()


def _fold(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.casefold())
