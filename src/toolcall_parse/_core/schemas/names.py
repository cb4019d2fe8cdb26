"""Where an offered name stands in a text, and which tool it means.

Never the nearest one: a wrong call is worse than a missed one. Names are found by a look-up, and not by a pattern that
lists them, since a new set of tools would take many milliseconds to compile.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ..buffer import Buffer, Reader
from ..formats.markers import NAMESPACES
from ..patterns import NEVER, Pattern, compiled, either

_MAX_NAME = 512
_MARKUP = re.compile(r"<\|channel\|>\w*|<\|constrain\|>\w*|<[^<>]*>|\[[A-Z_]+\]|[\"'`*]|\(\)")
KNOWN_NAMESPACE = either(map(re.escape, NAMESPACES))
# What a server's parser leaves of the tags around a name: `function=run`, `run>`, `run</function`.
_TAG_REMAINS = re.compile(r"\A<?(?:function|name)=|(?:>|<[/|｜][\w|｜:▁]*)\Z")
_STYLED_NAME = re.compile(r"[A-Za-z][a-z0-9]*(?:[-_A-Z][a-z0-9]+)+")
_WORD_BREAK = re.compile(r"[-_]|(?<=[a-z0-9])(?=[A-Z])")
_ECHO = re.compile(r"(.{2,}?)\1+")
# Kimi's call counter, as written and as some servers sanitise it. Harmony's channel or content type, without its token.
_AFFIXES = re.compile(r"(.+):\d+|functions_(.+)_\d+|(.+?)\s*(?:commentary|analysis|\s(?=json|code))(?:\s*json|code)?")

_BEFORE_NAME = Pattern(rf"(?:<|print\()?{KNOWN_NAMESPACE}?")
_MCP_START = "mcp__"
_MCP_PREFIX = compiled(rf"{_MCP_START}[\w-]{{1,64}}?__")
_UNFINISHED_MCP_PREFIX = compiled(rf"{_MCP_START}[\w-]{{0,65}}\Z")
# Not in a word, in `x = run(`, or in a sentence's inline code, except after a word such as "Calling".
_is_name_start = compiled(r"(?<![\w-])(?<! = )(?:(?<!\w `)|(?<=ng `))").match
_NAME_END = r"(?![\w-]|\\_)"
_is_name_end = compiled(_NAME_END).match
_WORD_OR_SIGN = compiled(rf"[\w-]{{1,{_MAX_NAME}}}|\\_|.")
_LOOKBEHIND = len("ng `")
_TELLING_LETTERS = len(_MCP_START)


Written = tuple[str, bool]
"""The name at one place in a text, or "". And whether the text ends in what could still become one, or a longer one."""


class Names:
    def __init__(self, names: Iterable[str], aliases: Mapping[str, str]) -> None:
        """`aliases` are the other names under which servers show the tools of a namespace."""
        self._exact = dict.fromkeys(names)
        self.aliases = aliases
        self._spellings = {*self._exact, *aliases}
        self._folded: dict[str, list[str]] = {}
        for name in self._exact:
            self._folded.setdefault(_fold(name), []).append(name)
        styled = (other for name in self._exact for other in _in_other_styles(name))
        self._noticed = set(map(_plainly, [*self._spellings, *styled]))
        """These begin an attempt. It is for `resolve` to say whether one means the tool."""
        self._in_order = sorted([*self._noticed, _MCP_START])

    # Finding them

    @cached_property
    def hint(self) -> re.Pattern[str]:
        """Finds the words that begin with a name's first letters, as `[gw][er][ti]` does for `get` and `write`."""
        rest = ""
        for place in reversed(range(1, _TELLING_LETTERS)):
            letters = re.escape(_letters_at(place, self._in_order))
            options = [rf"[{letters}]{rest}" if letters else NEVER, r"\\", r"\Z"]
            if any(len(name) == place for name in self._noticed):
                options.append(_NAME_END)
            rest = either(options)
        return compiled(rf"[{re.escape(_letters_at(0, self._in_order))}](?<![\w-].){rest}")

    def look_up(self, text: str, start: int) -> Written:
        """An offered name in any letter case or style, with Markdown's `\\_`, or after an MCP prefix."""
        if not _is_name_start(text, start):
            return "", False
        name, may_go_on = self._longest_at(text, start)
        if name or not text.startswith(_MCP_START, start):
            return name, may_go_on
        prefix = _MCP_PREFIX.match(text, start)
        if prefix is None:
            return "", bool(_UNFINISHED_MCP_PREFIX.match(text, start))
        name, may_go_on_after_prefix = self._longest_at(text, prefix.end())
        return name and prefix[0] + name, may_go_on or may_go_on_after_prefix

    def _longest_at(self, text: str, start: int) -> Written:
        """Word by word, since a name may hold a dot or a space."""
        name = ""
        end = start
        while piece := _WORD_OR_SIGN.match(text, end):
            end = piece.end()
            so_far = _plainly(text[start:end]).removesuffix("\\")
            following = self._in_order[bisect_left(self._in_order, so_far, hi=len(self._in_order) - 1)]
            if not following.startswith(so_far):
                return name, False
            if so_far in self._noticed and piece[0] != "\\" and _is_name_end(text, end):
                name = text[start:end]
        return name, True

    def starts_in(self, text: str) -> list[int]:
        return [word.start() for word in self.hint.finditer(text) if self.look_up(text, word.start())[0]]

    def at(self, buffer: Buffer) -> Reader[str]:
        """The one that is written at the buffer's position, or "". It does not move."""
        before = buffer.before(buffer.at, _LOOKBEHIND)
        while True:
            name, may_go_on = self.look_up(before + buffer.slice(buffer.at, buffer.at + 2 * _MAX_NAME), len(before))
            if buffer.is_final or not may_go_on:
                return name
            yield None

    def is_ahead(self, buffer: Buffer) -> Reader[bool]:
        """Whether one is here as it was offered, as in `run{`, `<run>` or `print(default_api.run(`."""
        start = buffer.at
        name = yield from self.at(buffer)
        if name not in self._spellings:
            yield from buffer.take(_BEFORE_NAME)
            name = yield from self.at(buffer)
            buffer.seek(start)
        return name in self._spellings

    def begins_one(self, text: str) -> bool:
        return any(name.startswith(text) for name in self._spellings)

    # What they mean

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

    def nearest(self, written: str) -> str | None:
        """For a message only."""
        from difflib import get_close_matches

        *_, plain = _readings(written[:_MAX_NAME], any_namespace=True)
        plain = re.sub(f"^{_MCP_PREFIX.pattern}", "", plain)
        close = get_close_matches(_fold(plain), self._folded, n=1)
        return self._folded[close[0]][0] if close else None


def _in_other_styles(name: str) -> list[str]:
    """`getweather` for `get_weather`, and `get_weather` for `getWeather`. The letter case does not matter here."""
    if not _STYLED_NAME.fullmatch(name):
        return []
    words = _WORD_BREAK.split(name)
    return ["_".join(words), "".join(words)]


def _plainly(written: str) -> str:
    return written.lower().replace("\\_", "_").replace("-", "_")


def _letters_at(place: int, names: Iterable[str]) -> str:
    """In both cases."""
    letters = "".join(sorted({name[place : place + 1] for name in names})).replace("_", "_-")
    return "".join(dict.fromkeys(letters + letters.upper()))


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


def _fold(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.casefold())
