"""Whether a sentence only mentions a marker, as in "strip everything up to the </think> tag". It is prose then."""

from __future__ import annotations

import re

from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern

_LEADS_UP = re.compile(r"""(?:[\w,:] |["'(“]|[\u4e00-\u9fff]|\.\.\.|…)\Z""").search
_BEGINS_SENTENCE = re.compile(r"(?:\A|\n|[.!?] )\Z").search
_NAMES_IT = (
    r""" (?:and|or|tags?|tokens?|markers?|blocks?|elements?)\b|["')”]?[.,;:!?](?:\s|(?!.))|["')”]\s|\.\.\.|…"""
    "| ?(?:标[签记]|[和与或之，。])"
)
NAMES_IT = Pattern(_NAMES_IT)
"""What follows a marker only where it is mentioned."""
GOES_ON = Pattern(f"{_NAMES_IT}| [a-z(]")
"""Any more of the sentence. After an opening tag, that could as well be the text inside it."""
_WORD = Pattern(" [a-z]")


def is_in_sentence(buffer: Buffer) -> bool:
    return bool(_LEADS_UP(buffer.before(buffer.at, 3)))


def is_mentioned(buffer: Buffer, end: int, sequel: Pattern) -> Reader[bool]:
    """For the marker that starts here and ends at `end`."""
    return is_in_sentence(buffer) and (yield from _is_followed_by(buffer, end, sequel))


def is_subject(buffer: Buffer, end: int) -> Reader[bool]:
    """Whether it begins a sentence, as in "<|im_end|> ends a turn"."""
    return bool(_BEGINS_SENTENCE(buffer.before(buffer.at, 2))) and (yield from _is_followed_by(buffer, end, _WORD))


def _is_followed_by(buffer: Buffer, end: int, sequel: Pattern) -> Reader[bool]:
    start = buffer.at
    buffer.seek(end)
    found = yield from buffer.match(sequel)
    buffer.seek(start)
    return bool(found)


def is_mention_in(text: str, start: int, end: int) -> bool:
    """For a marker in a text that is all there. Either side may show it."""
    before = text[max(start - 3, 0) : start]
    is_led_up_to = _LEADS_UP(before) and not before[-1].isalpha()  # Chinese has no space that would show it
    return bool(is_led_up_to or GOES_ON.exact.match(text, end))
