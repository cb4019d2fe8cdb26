"""JSON whose numbers keep their digits. A float would round 1234567890123456789.55, and make 1.1 of 1.10."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from typing import Any

_encode_unescaped = json.JSONEncoder(ensure_ascii=False).encode
_encode_sorted = json.JSONEncoder(sort_keys=True).encode
_COMPACT = (",", ":")
_encode_compact = json.JSONEncoder(separators=_COMPACT, check_circular=False).encode
_HAS_FLOAT = re.compile(r"[:,\[]-?(?:\d+[.e]|Inf)").search


class Digits(float):
    """A number that Python would write in another way than it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def __str__(self) -> str:
        return float.__repr__(self)

    def is_integer(self) -> bool:
        """`5.00` is one. `5.00000000000000000001` is not, though its float is."""
        mantissa, _, exponent = self.text.lower().partition("e")
        whole, _, fraction = mantissa.lstrip("-").partition(".")
        significant = (whole + fraction).rstrip("0")
        return not significant or len(significant) <= len(whole) + int(exponent or 0)


def number(text: str) -> float:
    """The value of a JSON number that has a fraction or an exponent."""
    value = float(text)
    if repr(value) == text:
        return value
    digits = Digits(value)
    digits.text = text
    return digits


_DECODER = json.JSONDecoder(parse_float=number)


def loads(text: str | bytes) -> Any:
    """`json.loads` would build a decoder each time."""
    return _DECODER.decode(text if isinstance(text, str) else text.removeprefix(BOM_UTF8).decode())


def dumps(value: Any, **options: Any) -> str:
    """Takes the options of `json.dumps`, which has no way to write a float but its own."""
    if isinstance(value, Digits):
        return value.text
    if not _holds_digits(value):
        return json.dumps(value, **options)
    if isinstance(value, list):
        return f"[{', '.join([dumps(item, **options) for item in value])}]"
    keys = sorted(value) if options.get("sort_keys") else value
    members = [f"{dumps(key, **options)}: {dumps(value[key], **options)}" for key in keys]
    return f"{{{', '.join(members)}}}"


def dumps_unescaped(value: Any) -> str:
    """With `ensure_ascii=False`, for which `json.dumps` would build an encoder each time."""
    return dumps(value, ensure_ascii=False) if _holds_digits(value) else _encode_unescaped(value)


def dumps_compact(value: Any) -> str:
    """The same with no spaces. Only where the text has a fraction or an exponent can digits have been lost."""
    text = _encode_compact(value)
    return dumps(value, separators=_COMPACT) if _HAS_FLOAT(text) and _holds_digits(value) else text


def canonical(value: Any) -> str:
    """For comparing values, since `==` takes true for 1."""
    return dumps(value, sort_keys=True) if _holds_digits(value) else _encode_sorted(value)


def _holds_digits(value: Any) -> bool:
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, Digits):
            return True
    return False
