"""Markers are written once, as templates, and both read and rendered from them.

    {name}      a slot, from `_SLOTS`
    «a¦b¦»      alternatives; the first is rendered, and an empty one makes the part optional
    ⟨…⟩         the part that is also the call's id
    a‖b         closers that follow each other, any of which may be missing

Reading is lenient where models and detokenizers differ: whitespace is optional and may follow
any tag, attribute quotes may be single or missing, `｜` may be doubled or ASCII, and `▁` may be
an underscore or a space.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from .patterns import GAP

NAME_CHAR = r"""[^\s<>{}\[\]()"'=,;`|\\]"""
NAME = rf"(?![.:!?*]){NAME_CHAR}{{1,128}}"

# Each slot: the group it fills, if any, and its pattern.
_SLOTS = {
    "{name}": ("name", rf"{NAME}?(?!\w)"),
    "{id}": ("id", f"{NAME_CHAR}{{0,128}}"),
    "{key}": ("key", r"""[^<>"'=\n]{1,128}?(?!\w)"""),
    "{tag}": ("key", r"""[^\s<>"'=/!]{1,128}"""),
    "{type}": ("type", r"\w{1,16}"),
    "{word}": ("", NAME),
    "{suffix}": ("", r"\w{1,32}"),
    "{n}": ("", r"\d{1,9}"),
    "{noise}": ("", r"[^<]{1,256}"),
    "{line_break}": ("", r"(?<=\n)"),
    "{apart}": ("", r"(?<![\w.-])"),
    "{before_list}": ("", r"(?=\[)"),
    "{before_channel}": ("", "(?=analysis|commentary|final| to=)"),
}
_LENIENT = {'"': """["']?""", "｜": "[｜|]{1,2}", "▁": "[▁_ ]", "«": "(?:", "¦": "|", "»": ")", "⟩": ")"}
_TOKEN = re.compile(r"\{\w+\}|\s+|.", re.DOTALL)
_SLOT = re.compile(r"\{(\w+)\}")
_ALTERNATIVES = re.compile("«([^«»]*)»")
_BEFORE_GAP = {">", "»", "⟩", "{name}", "{key}", "{id}", "{word}"}


@cache
def pattern_of(template: str, *, capture: bool = False) -> str:
    tokens = _TOKEN.findall(template.strip())
    parts = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if token in _SLOTS:
            group, source = _SLOTS[token]
            parts.append(f"(?P<{group}>{source})" if capture and group else source)
        elif token == "⟨":
            parts.append("(?P<id>" if capture else "(?:")
        else:
            parts.append(GAP if token.isspace() else _LENIENT.get(token) or re.escape(token))
        if token in _BEFORE_GAP and following.strip() not in ("", "¦", "»", "⟩"):
            parts.append(GAP)
    return "".join(parts)


def variants(template: str) -> list[str]:
    """The template once for each choice among its alternatives, less an empty one."""
    return list(dict.fromkeys(filter(None, map(str.strip, _expand(template)))))


def fill(template: str, **slots: object) -> str:
    plain = re.sub("[⟨⟩‖]", "", next(_expand(template)))
    return _SLOT.sub(lambda match: str(slots.get(match[1], "")), plain)


def _expand(template: str) -> Iterator[str]:
    if not (innermost := _ALTERNATIVES.search(template)):
        yield template
        return
    for choice in innermost[1].split("¦"):
        yield from _expand(template[: innermost.start()] + choice + template[innermost.end() :])
