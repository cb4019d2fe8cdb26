"""Which tool a written name means. Never the nearest one: a wrong call is worse than a missed one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from .._text.patterns import Pattern, either

_MAX_NAME = 512
_MARKUP = re.compile(r"<\|channel\|>\w*|<\|constrain\|>\w*|<[^<>]*>|\[[A-Z_]+\]|[\"'`*]|\(\)")
_KNOWN_NAMESPACE = r"(?:functions|default_api|tools)\."
# Kimi's call counter, as written and as some servers sanitise it, and Harmony's channel with its token stripped.
_AFFIXES = re.compile(r"(.+):\d+|functions_(.+)_\d+|(.+)(?:commentary|analysis)")


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._folded: dict[str, list[str]] = {}
        for name in self._exact:
            self._folded.setdefault(_fold(name), []).append(name)
        self.first_characters = "".join({name[0] for name in self._exact}) + "<fdtp"
        """Those of `ahead`."""

    @cached_property
    def ahead(self) -> Pattern:
        """Matches where an offered name begins."""
        source = rf"(?:<|print\()?(?:{_KNOWN_NAMESPACE})?{either(map(re.escape, self._exact))}"
        starts = [*self._exact, "functions.", "default_api.", "tools."]
        return Pattern(source, ["<", *starts, *(f"print({start}" for start in starts)])

    @cached_property
    def whole(self) -> Pattern:
        """Matches an offered name, also with Markdown's `\\_`. Not in a word, an assignment or a sentence's code."""
        spellings = {*self._exact, *(name.replace("_", "\\_") for name in self._exact)}
        longest_first = sorted(spellings, key=lambda name: (-len(name), name))
        return Pattern(rf"(?<![\w-])(?<! = )(?<!\w `){either(map(re.escape, longest_first))}(?![\w-]|\\_)", spellings)

    @cached_property
    def closing_tag(self) -> Pattern:
        return Pattern(f"</{self.whole.source}>", ["</"])

    def resolve(self, written: str, *, any_namespace: bool = True) -> str | None:
        if written in self._exact:
            return written
        for reading in _readings(written, any_namespace) if len(written) <= _MAX_NAME else ():
            if reading in self._exact:
                return reading
            if matches := self._folded.get(_fold(reading)):
                return matches[0] if len(matches) == 1 else None
        return None

    def may_be_called_in(self, text: str) -> bool:
        """Whether `whole` matches anywhere. Its own search is slow, since it begins by looking behind."""
        for name in self.whole.prefixes:
            position = text.find(name)
            while position >= 0:
                if self.whole.exact.match(text, position):
                    return True
                position = text.find(name, position + len(name))
        return False

    def begins_one(self, text: str) -> bool:
        return any(name.startswith(text) for name in self._exact)

    def nearest(self, written: str) -> str | None:
        """For a message only."""
        from difflib import get_close_matches

        *_, plain = _readings(written[:_MAX_NAME], any_namespace=True)
        close = get_close_matches(_fold(plain), self._folded, n=1)
        return self._folded[close[0]][0] if close else None


def _readings(written: str, any_namespace: bool) -> Iterator[str]:
    """The name with more and more set aside."""
    yield (name := _MARKUP.sub("", written).strip())
    if affixed := _AFFIXES.fullmatch(name):
        yield re.sub(f"^{_KNOWN_NAMESPACE}", "", name)
        yield (name := affixed[affixed.lastindex or 0])
    while namespace := re.match(r"[\w-]+(?:\.|::?|/)" if any_namespace else _KNOWN_NAMESPACE, name):
        yield (name := name[namespace.end() :])


def _fold(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.casefold())
