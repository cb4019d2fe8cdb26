"""Whether what a frame holds was meant as calls. The less it is marked, the more it must look like them."""

from __future__ import annotations

import re
from functools import lru_cache

from .._formats.catalog import Catalog
from .._formats.channels import STRIPPED_ROLE
from .._formats.record import Marking
from .._grammars.base import NotACall
from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, Pattern
from .._text.templates import pattern_of
from .._tools.toolset import ToolIndex
from .frame import Frame
from .improvised.reader import SENTENCE
from .places import Place, Surroundings

LINE_END = Pattern(r"[ \t\r]{0,64}(?:\n|(?!.))")
LAST_FENCE = Pattern(rf"```(?={GAP}(?!.))")
_CALL_START = Pattern(r"[\w.-]{1,256}\(")
_CODE_END = Pattern(r"[^\w\n`]{0,4}`")
_FILLER = re.compile(r" [a-z]+[ ,.]|[,.…]|\s?\{? ?(?:\.\.\.|…)|</|\{\"name\": ?[<.…]")
_SPECIAL_TOKEN = re.compile(r"<[|｜]|\[[A-Z_]{4,}\]|✿")
_CLOSER_LENGTH = 64


def check_frame(
    frame: Frame, around: Surroundings, place: Place, catalog: Catalog, tools: ToolIndex | None
) -> Reader[None]:
    """Raise `NotACall` where what was read is only text."""
    if place.is_quote and frame.calls and "\n>" in frame.text:
        frame.calls[-1].fail("the marks of a block quote stand in it")
    if _is_unfinished_draft(frame, around) or (place.is_in_sentence and _is_mentioned(frame, catalog, tools)):
        raise NotACall
    if frame.marking < Marking.ADDRESS and not (yield from _looks_like_calls(frame, around, catalog)):
        raise NotACall
    # Bare code counts only as the whole reply. With other text after it, it is an improvised attempt.
    is_bare_code = frame.record.alone and not frame.marking and catalog.improvises
    if is_bare_code and (yield from _is_followed_by_text(frame.buffer, catalog, tools)):
        raise NotACall


def check_inline_code(frame: Frame) -> Reader[None]:
    """Raise `NotACall` unless these are whole calls, and the code does not end with them as it would if meant."""
    is_whole = frame.calls and not any(call.fault for call in frame.calls)
    if not is_whole or (yield from frame.buffer.match(_CODE_END)):
        raise NotACall


def has_remains_of_markup(text: str, catalog: Catalog) -> bool:
    """Whether a call with no opener has only lost it, as `{…}</tool_call>` and `run[ARGS]{…}` have."""
    if _SPECIAL_TOKEN.search(text):
        return True
    return text.endswith(">") and bool(catalog.any_closer.exact.search(text, max(len(text) - _CLOSER_LENGTH, 0)))


def _is_mentioned(frame: Frame, catalog: Catalog, tools: ToolIndex | None) -> bool:
    """As in "between <tool_call> and </tool_call> tags"."""
    if any(call.arguments or call.fault == "truncated" for call in frame.calls):
        return False
    marker = catalog.any_opener.exact.match(frame.text)
    if not marker or not _FILLER.match(frame.text, marker.end()):
        return False
    return not (tools and tools.names.may_be_called_in(frame.text))


def _is_followed_by_text(buffer: Buffer, catalog: Catalog, tools: ToolIndex | None) -> Reader[bool]:
    """Whether what comes next is neither markup nor another call."""
    end = buffer.at
    char = yield from buffer.peek()
    if (yield from buffer.match(SENTENCE)):
        is_text = True
    elif not char or char in catalog.line_markers or char in catalog.closer_starts:
        is_text = False
    elif char == "`":
        is_text = not (yield from buffer.match(LAST_FENCE))
    else:
        is_name = tools and (yield from buffer.match(tools.names.ahead))
        is_text = not (is_name and (yield from buffer.match(_CALL_START)))
    buffer.seek(end)
    return is_text


def _is_unfinished_draft(frame: Frame, around: Surroundings) -> bool:
    """Whether a draft was left unfinished, so that reading it ran on past the end of the reasoning."""
    closer = around.channel.closer if around.channel.is_reasoning else around.draft_closer
    if not closer or not any(call.fault for call in frame.calls):
        return False
    return bool(closer.exact.search(frame.text))


def _looks_like_calls(frame: Frame, around: Surroundings, catalog: Catalog) -> Reader[bool]:
    """For a frame that no marker announced."""
    buffer, calls = frame.buffer, frame.calls
    is_offered = any(call.name and frame.offers(call.name) for call in calls)
    if frame.marking is Marking.WEAK:
        if not calls:
            return False
        is_cut = buffer.is_cut_short and buffer.is_spent and calls[-1].fault == "truncated"
        return is_offered or is_cut or not any(call.fault for call in calls)
    says_no_call = frame.record.no_call and not calls
    if not (is_offered or frame.is_announced or says_no_call):
        return False
    return buffer.is_spent or (yield from _stands_alone(frame, around, catalog))


def _stands_alone(frame: Frame, around: Surroundings, catalog: Catalog) -> Reader[bool]:
    """Whether nothing but markup follows it on its line, or in its fence."""
    buffer = frame.buffer
    end = buffer.at
    if not (yield from buffer.match(LINE_END)):
        marker = _marker_after_blanks(catalog)
        if not (yield from buffer.match(marker)) and not buffer.ends_within(marker):
            return False
    if around.fence or (frame.record.close and not frame.is_closed):
        if (yield from buffer.peek()) not in ("", "<", "`", "~"):
            return False
        buffer.seek(end)
    return True


@lru_cache(maxsize=64)
def _marker_after_blanks(catalog: Catalog) -> Pattern:
    return Pattern(rf"[ \t]{{0,64}}{catalog.edges.source}|{pattern_of(STRIPPED_ROLE)}")
