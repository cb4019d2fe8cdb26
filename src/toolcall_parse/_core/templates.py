r"""Markers are written once, as templates, and both read and rendered from them.

    {name}        a slot, from `_SLOTS`
    (a || b)      alternatives, of which the first is rendered
    (a || )       rendered, but may be missing
    (a)?          read, but not rendered
    \(            the character itself

Reading is lenient where models and detokenizers differ: whitespace is optional and may follow any
tag or pad a quoted name, attribute quotes may be single or missing, `｜` may be doubled, ASCII or
`‖`, and `▁` may be an underscore or a space.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from .patterns import GAP, Pattern, either

_NAME_CHARACTER = r"""[^\s<>{}\[\]()"'=,;`|\\]"""
_NAME = rf"(?![.:!?*]){_NAME_CHARACTER}{{1,128}}"
# One marker, not the ends of three tags. Before a space it is Python's prompt, or a block quote.
_CHEVRONS = "{chevrons}"
_BARS = "｜|‖"

# Each slot: the group that it fills, if any, and its pattern.
_SLOTS = {
    "{name}": ("name", rf"{_NAME}?(?!\w)"),
    "{spaced_name}": ("name", rf"{_NAME}(?: {_NAME}){{1,7}}"),
    "{id}": ("id", f"{_NAME_CHARACTER}{{0,128}}"),
    "{key}": ("key", r"""[^<>"'=\n]{1,128}?(?!\w)"""),
    "{plain_key}": ("key", r"(?u:[\w.-]{1,128}?)(?!\w)"),
    "{tag}": ("key", r"""[^\s<>"'=/!]{1,128}"""),
    "{type}": ("type", r"\w{1,16}"),
    "{word}": ("", _NAME),
    "{suffix}": ("", r"\w{1,32}"),
    "{n}": ("", r"\d{1,9}"),
    "{noise}": ("", r"[^<]{1,256}"),
    _CHEVRONS: ("", f">>>(?={_NAME_CHARACTER})"),
    # These match no text of their own.
    "{gap}": ("", GAP),
    "{line_break}": ("", r"(?<=\n)"),
    "{apart}": ("", r"(?<![\w.-])"),
    "{before_attribute}": ("", r"(?= \w{1,32}=)"),
    "{before_no_word}": ("", r"(?!\w)"),
    "{before_list}": ("", r"(?=\[)"),
    "{before_prose}": ("", r"(?![\w.:-]{1,128}[({])(?=[^\[{<`])"),
    "{before_channel}": ("", "(?=analysis|commentary|final| to=)"),
}
THEN = "{then}"
"""Stands between closers that follow each other, any of which may be missing."""
# What stands between these two is also the call's id.
_ID_START = "{id_start}"
_ID_END = "{id_end}"

_OPEN = "("
_OR = " || "
_CLOSE = ")"
_SYNTAX = {_OPEN: "(?:", _OR: "|", _CLOSE: ")", _ID_END: ")"}
_LENIENT = {'"': """["']?""", "｜": f"[{_BARS}]{{1,2}}", "▁": "[▁_ ]"}
_TAKES_GAP = {">", _CLOSE, _ID_END, "{name}", "{key}", "{plain_key}", "{id}", "{word}"}
_TOKEN = re.compile(r"\\.|\{\w+\}| \|\| |\)\?|(?:(?! \|\| )\s)+|.", re.DOTALL)


def escape(text: str) -> str:
    """The template for exactly this text, apart from its whitespace."""
    return re.sub(r'[\\(){}|"｜▁]', r"\\\g<0>", text)


@lru_cache(maxsize=4096)
def pattern_of(template: str, *, capture: bool = False) -> str:
    tokens = _tokens(template.strip())
    parts = []
    for token, following in zip(tokens, [*tokens[1:], " "], strict=False):
        parts.append(_source_of(token, capture))
        takes_gap = token in _TAKES_GAP or (token == '"' and following == "{name}")
        if takes_gap and not following.isspace() and following not in (_OR, _CLOSE, _ID_END):
            parts.append(GAP)
    return "".join(parts)


def any_of(templates: Iterable[str]) -> Pattern:
    """Matches any of the templates, and can be searched for."""
    listed = list(templates)
    return Pattern(either(map(pattern_of, listed)), prefixes_of(listed))


def prefixes_of(templates: Iterable[str]) -> set[str]:
    """How their matches begin, as far as that is plain text."""
    return {prefix for template in templates for variant in variants(template) for prefix in _prefixes(variant)} - {""}


@lru_cache(maxsize=4096)
def variants(template: str) -> tuple[str, ...]:
    """The template once for each choice among its alternatives, less an empty one."""
    texts = ("".join(tokens).strip() for tokens in _expand(_tokens(template)))
    return tuple(dict.fromkeys(filter(None, texts)))


def fill(template: str, **slots: object) -> str:
    """The text that the template stands for."""
    pieces = []
    for token in next(_expand(_tokens(template))):
        if _is_slot(token):
            pieces.append(str(slots.get(token[1:-1].removeprefix("plain_"), "")))
        else:
            pieces.append(_literal(token))
    return "".join(pieces)


def _tokens(template: str) -> list[str]:
    """With `(a)?` spelt out as `( || a)`."""
    tokens: list[str] = []
    group_starts = []
    for token in _TOKEN.findall(template):
        if token == _OPEN:
            group_starts.append(len(tokens) + 1)
        elif token == _CLOSE:
            group_starts.pop()
        elif token == ")?":
            tokens.insert(group_starts.pop(), _OR)
            token = _CLOSE
        tokens.append(token)
    return tokens


def _expand(tokens: list[str]) -> Iterator[list[str]]:
    if _CLOSE not in tokens:
        yield tokens
        return
    end = tokens.index(_CLOSE)
    start = end - 1 - tokens[:end][::-1].index(_OPEN)
    choice: list[str] = []
    for token in [*tokens[start + 1 : end], _OR]:
        if token == _OR:
            yield from _expand([*tokens[:start], *choice, *tokens[end + 1 :]])
            choice = []
        else:
            choice.append(token)


def _source_of(token: str, capture: bool) -> str:
    if token == _ID_START:
        return "(?P<id>" if capture else "(?:"
    if token in _SLOTS:
        group, source = _SLOTS[token]
        return f"(?P<{group}>{source})" if capture and group else source
    if token.isspace():
        return GAP
    return _SYNTAX.get(token) or _LENIENT.get(token) or re.escape(_literal(token))


def _prefixes(variant: str) -> list[str]:
    prefix = ""
    for token in _tokens(variant.removeprefix("{apart}")):
        if token == "｜":
            return [prefix + bar for bar in _BARS]
        if token.isspace() or token in _LENIENT or _is_slot(token):
            break
        prefix += _literal(token)
        if token in _TAKES_GAP:
            break
    return [prefix]


def _is_slot(token: str) -> bool:
    return len(token) > 2 and token[0] == "{" and token != _CHEVRONS


def _literal(token: str) -> str:
    return ">>>" if token == _CHEVRONS else token.removeprefix("\\")
