"""A last look at a reply in which no call was found, for what is left of one. It only ever gives a rejection.

Servers and tokenizers drop a call's first tokens, or the line break before it. What they leave fits no format, and the
loop would take it for an answer. The text stays in the content, since a stream has shown it.
"""

from __future__ import annotations

import re

from .._formats.catalog import TOKEN, Catalog, is_special, stem_of
from .._formats.words import REACH, Sense
from .._grammars.builder import IMPROVISED, Attempt
from .._grammars.objects import NAME_KEYS
from .._reply import loads
from .._text.buffer import Buffer
from .._tools.index import ToolIndex
from .context import is_mention_in
from .places import CallRun, Ruling, sense_before
from .search import glued_starts
from .server_calls import TextReader

_SHOWN = re.compile(
    r"(?s)(```|~~~).*?(?:\1|\Z)|`[^`\n]*`"  # code
    r"|<(pre|code)\b.*?(?:</\2>|\Z)|<!--.*?(?:-->|\Z)"  # HTML's blocks
    r"|(?m:^ {0,3}[>|][^\n]*)"  # a line of a quote or a table
    r"|(?:\A|(?<=\n\n))(?:(?: {4}|\t)[^\n]*\n?)+"  # an indented block
)
_NAMELESS_MESSAGE = re.compile(r"(?:assistant|commentary)[a-z]{0,16} ?\{\s*\"")  # Harmony, without any of its tokens
_CALL_END = "<|call|>"
"""Harmony ends only a call with it. Like any end token, it has left the content."""
_MAX_GLUED = 4
_SHORT_OBJECT = 200


def remains_in(content: str, text: str, catalog: Catalog, tools: ToolIndex | None, read: TextReader) -> Attempt | None:
    """`text` is the reply that the `content` was taken from, and `read` finds the calls in a part of it."""
    found = _stray_token(content, catalog) or _ended_as_call(text)
    if found is None and tools and catalog.improvises:
        found = _nameless(content) or _bare_name(content, tools) or _glued(content, tools, read)
    if found is None:
        return None
    start = max(text.rfind(found.raw), 0)
    buffer = Buffer(text, is_final=True)
    span = (start, start + len(found.raw))
    return found._replace(buffer=buffer, span=span, arguments_span=(start, start), stays_in_content=True)


def _attempt(content: str, start: int, end: int) -> Attempt:
    return Attempt(None, {}, None, False, IMPROVISED, Buffer(content, is_final=True), (start, end))


def _without_shown(content: str) -> str:
    """Blanked out, so that each position stays the same."""
    return _SHOWN.sub(lambda shown: "\0" * len(shown[0]), content)


def _stray_token(content: str, catalog: Catalog) -> Attempt | None:
    """A special token of a format, or one of its closing tags that nothing opened."""
    if not TOKEN.search(content):
        return None
    opened = set()
    for token in TOKEN.finditer(_without_shown(content)):
        stem = stem_of(token[0])
        if stem not in catalog.token_stems:
            continue
        is_closer = token[0].startswith("</")
        is_cut = not token[0].endswith((">", "]")) and not content[token.end() : token.end() + REACH].strip()
        is_stray = is_special(token[0]) or is_cut or (is_closer and stem not in opened)
        if is_stray and not is_mention_in(content, token.start(), token.end()):
            attempt = _attempt(content, token.start(), token.end())
            return attempt._replace(fault="malformed", problem="only a part of its markup arrived")
        if not is_closer:
            opened.add(stem)
    return None


def _ended_as_call(text: str) -> Attempt | None:
    end = len(text.rstrip())
    start = end - len(_CALL_END)
    if not text.endswith(_CALL_END, 0, end) or is_mention_in(text, start, end):
        return None
    return _attempt(text, start, end)._replace(fault="malformed", problem="only its end arrived")


def _nameless(content: str) -> Attempt | None:
    if not (_NAMELESS_MESSAGE.match(content) and content.rstrip().endswith("}")):
        return None
    return _attempt(content, 0, len(content))._replace(fault="malformed", problem="it has no name")


def _bare_name(content: str, tools: ToolIndex) -> Attempt | None:
    """A reply that is only {"name": "list_rooms"}."""
    members = loads(content) if len(content) < _SHORT_OBJECT and content.lstrip().startswith("{") else None
    if not (isinstance(members, dict) and len(members) == 1):
        return None
    ((key, name),) = members.items()
    tool = tools.by_name.get(name) if key in NAME_KEYS and isinstance(name, str) else None
    if tool is None or tool.shape.required or key in tool.shape.keys:
        return None
    return _attempt(content, 0, len(content))._replace(name=name, is_unconfirmed=True)


def _glued(content: str, tools: ToolIndex, read: TextReader) -> Attempt | None:
    """An offered name and its body with no space before them: `Let me lookrun_job{"line": "ls"}`."""
    starts = glued_starts(content, tools)
    visible = _without_shown(content) if starts else ""
    for start in [start for start in starts if visible[start] != "\0"][-_MAX_GLUED:]:
        before = content[max(start - REACH, 0) : start]
        attempts = read(content[start:])
        if attempts and attempts[0].span[0] == 0 and not _is_code(before, attempts[0]):
            after = content[start + attempts[-1].span[1] :].strip()[:REACH]
            if CallRun(attempts, sense_before(before), after=after).ruling() is not Ruling.TALK:
                return attempts[0]._replace(is_unconfirmed=True)
    return None


def _is_code(before: str, attempt: Attempt) -> bool:
    """As `Popen(cmd)` is, with `open` on offer. So are `rerun(a=1)` and `os.run(a=1)`, unless they are announced."""
    if attempt.fault and '{"' not in attempt.raw[:_SHORT_OBJECT]:
        return True
    line = before.rpartition("\n")[2].strip()
    may_be_name = line.isascii() and (" " not in line or line.endswith("."))
    is_announced = sense_before(before) is Sense.INTENT
    return may_be_name and attempt.raw.startswith(f"{attempt.name}(") and not is_announced
