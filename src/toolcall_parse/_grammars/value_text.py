"""From all that stands between a value's tags to the value. Any other markup there fails the call."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .markup import Markup, stray_closing_tag, unpaired
from .notes import Notes, excerpt
from .tag_syntax import LEADING_NEWLINE, TagSyntax

_DOUBLED_BRACKET = re.compile(r">\r?\n")
_SPECIAL_TOKEN = re.compile(r"<[|｜]\w")
_TAIL = 256


class ValueText:
    def __init__(self, syntax: TagSyntax, markup: Markup, notes: Notes, key: str, tag_names: Sequence[str]) -> None:
        self._syntax = syntax
        self._markup = markup
        self._notes = notes
        self._key = key
        self._tag_names = tag_names

    def read(self, text: str, has_whole_opener: bool, is_closed: bool) -> str:
        is_mended = not (has_whole_opener and is_closed)
        if not is_closed:
            text, is_closed = self._without_misspelt_closer(text)
        if not is_mended and self._markup.may_be_in(text):
            text = self._without_repeated_closer(self._without_repeated_opener(text))
        has_remains = is_mended and self._has_remains(text, is_closed)
        if has_remains or has_slip(self._syntax, self._markup, text, self._tag_names):
            self._notes.fail(f"the tags around {excerpt(self._key)} can be read in two ways")
        return without_padding(self._syntax, text) if is_closed else self._without_line_end(text)

    def _without_misspelt_closer(self, text: str) -> tuple[str, bool]:
        """The text, and whether such a closer ended it."""
        if not text.strip():
            self._notes.fail(f"the value of {excerpt(self._key)} is missing")
        tag = stray_closing_tag(text)
        if not tag:
            if self._syntax.closer_remains.search(text, max(len(text) - _TAIL, 0)):
                self._notes.fail(f"the closing tag of {excerpt(self._key)} is broken")
            return text, False
        if not re.search(f"param|arg|value|{re.escape(self._key)}", tag[1]):
            self._notes.fail(f"{excerpt(tag[0].strip())} may or may not be part of a value")
        return text[: tag.start()], True

    def _has_remains(self, text: str, is_closed: bool) -> bool:
        """With one of its own tags missing, any marker in the value may be what is left of that tag."""
        if not is_closed and _SPECIAL_TOKEN.search(text):
            return True
        return bool(self._markup.markers(text, self._tag_names) or unpaired(self._markup.markers(text, [self._key])))

    def _without_repeated_opener(self, text: str) -> str:
        syntax = self._syntax
        again = syntax.openers[0].exact.match(text, len(text) - len(text.lstrip()))
        if not again or syntax.key_of(again) != self._key or syntax.any_closer.exact.search(text):
            return text
        self._notes.repair("broken_tag")
        return text[again.end() :]

    def _without_repeated_closer(self, text: str) -> str:
        syntax = self._syntax
        closer = re.escape(f"</{self._key}>") if syntax.key_is_tag else syntax.any_closer.source
        closers = re.compile(rf"(?:{closer}\s*)+\Z").search(text, max(len(text) - _TAIL, 0))
        if not closers:
            return text
        rest = text[: closers.start()]
        # After a word and a space, after another tag, or alone, the closer may as well be the value's last word.
        may_be_data = not rest.strip() or re.search(r"\S[ \t]+\Z|>\s*\Z", rest[-_TAIL:])
        # "<parameter>" opens no parameter, but pairs up with "</parameter>".
        has_partner = syntax.any_opener.exact.search(rest) or closers[0].strip().replace("</", "<")[:-1] in rest
        if may_be_data or has_partner:
            return text
        self._notes.repair("extra_closer")
        return rest

    def _without_line_end(self, text: str) -> str:
        """The value, where the next tag follows it with no closer in between."""
        if self._syntax.padding:
            return without_padding(self._syntax, text.removesuffix("\n"))
        leading = LEADING_NEWLINE.match(text)
        newline = leading[1] if leading else "\n"
        if not text.endswith(newline):
            return without_padding(self._syntax, text)
        is_padded = leading and self._syntax.newlines != "data"
        value = text[leading.end() if leading and is_padded else 0 : -len(newline)]
        if _has_doubtful_end(value, is_padded=bool(is_padded)):
            self._notes.fail("a value lacks its closing tag, so its last line break can be read in two ways")
        return value


def without_padding(syntax: TagSyntax, text: str) -> str:
    before = syntax.padding_before
    if before is None:
        return text
    leading = before.match(text)
    start = leading.end() if leading else 0
    if syntax.padding:
        trailing = syntax.padding_after.search(text, max(start, len(text) - _TAIL))
        return text[start : trailing.start() if trailing else None]
    newline = leading[1] if leading else "\n"
    has_trailing = text.endswith(newline)
    if syntax.newlines == "padding if both" and not (leading and has_trailing):
        return text
    return text[start : -len(newline) if has_trailing else None]


def has_slip(syntax: TagSyntax, markup: Markup, text: str, tag_names: Sequence[str] = ()) -> bool:
    """Whether markup stands in a value where it cannot be data."""
    if syntax.nests:  # the token before each of its tags is never text
        return syntax.closer.partition("</")[0] in text
    if syntax.newlines != "data" and _DOUBLED_BRACKET.match(text):
        return True
    if syntax.cdata and "CDATA" in text and (text.rstrip().endswith("]]>") or "CDATA" in text[:16]):
        return True
    return markup.may_be_in(text) and markup.has_slip(text, tag_names)


def _has_doubtful_end(value: str, *, is_padded: bool) -> bool:
    """Whether the line break before a missing closer may be the value's own, or the value's last one be padding."""
    if value.lstrip()[:1] in ("{", "[") and value.rstrip()[-1:] in ("}", "]"):
        return False
    if is_padded:
        return value.endswith("\n") and "\n" not in value.rstrip()
    return "\n" in value
