"""The tags and special tokens that formats are made of, as they may be left in a text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._grammars.tags import Tags
from .._text.templates import variants
from .channels import CHANNELS, END_TOKENS, LAST_TOKENS
from .record import Marking, Record
from .turns import TURN_TOKENS

TOKEN = re.compile(
    r"<\|(?:open|close)\|>\w+"  # these tokens begin any part of a message, and the word says which
    r"|</?[|｜]{0,2}[A-Za-z][\w:▁|｜]{2,48}(?:(?<=｜) \w+)?>?"
    r"|\[/?[A-Z_]{4,24}\]\{?|✿[A-Z]{4,12}✿:?"
)
_SPECIAL = re.compile(r"[|｜✿]|\A<end_|\A\[.*[_{]")


def is_special(token: str) -> bool:
    """Whether no document has it. A tag such as <parameter> may be XML's, and [ARGS] a command's usage."""
    return bool(_SPECIAL.search(token))


def stem_of(token: str) -> str:
    """The same for an opener and its closer, and however its bars are written: "DSML" for `</｜DSML｜invoke>`."""
    return token.strip("<>/|｜[]{").partition("｜")[0].replace("▁", "_")


def stems_of_calls(records: Iterable[Record]) -> frozenset[str]:
    """Less those that any other message has too."""
    templates = []
    for record in records:
        if record.marking is Marking.RESERVED:
            templates += [record.open, record.head, *record.closers]
            templates += [record.body.opener, record.body.closer] if isinstance(record.body, Tags) else []
    others = [*END_TOKENS, *LAST_TOKENS, *TURN_TOKENS, *(channel.opener for channel in CHANNELS)]
    return _stems_in(templates) - _stems_in(others)


def _stems_in(templates: Iterable[str]) -> frozenset[str]:
    texts = (text for template in set(templates) for text in variants(template))
    return frozenset(stem_of(token) for text in texts for token in TOKEN.findall(text))
