"""Where the parts of a reply that are not its own voice open and close: reasoning, channels, drafts and code fences.

Each function starts at a marker. `end` is where that marker ends.
"""

from __future__ import annotations

import re
from functools import cache

from .._formats.catalog import Catalog
from .._formats.markers import NEXT_HEADER, Channel
from .._text.buffer import Buffer, Reader
from .._text.patterns import Pattern
from .call_reader import LINE_END
from .context import GOES_ON, Line, is_mentioned
from .output import Held
from .places import Fence, Zone
from .prose import Prose

_TAG_NAME = re.compile(r"\w+")


def open_channel(buffer: Buffer, prose: Prose, line: Line, channel: Channel, end: int) -> Reader[bool]:
    prose.hand_over(buffer.at)
    if channel.is_reasoning:
        if prose.around.channel.is_reasoning and prose.output.reasoning.is_started:
            return False
        if not line.is_blank and not (yield from prose.is_closed_later(channel.closer)):
            return False  # in mid-sentence it is only mentioned
    prose.take_markup(end)
    prose.output.note_markup()
    prose.enter(channel)
    return True


def close_channel(buffer: Buffer, prose: Prose, catalog: Catalog) -> Reader[bool]:
    closer = yield from buffer.match(prose.around.channel.closer)
    if not closer:
        return False
    end = buffer.end_of(closer)
    may_be_mention = yield from is_mentioned(buffer, end, GOES_ON)
    if may_be_mention and (yield from prose.is_closed_later(prose.around.channel.closer, end)):
        return False
    prose.take_markup(end)
    prose.output.note_markup()
    prose.enter(prose.base_channel)
    stray = prose.output.run and (yield from buffer.match(catalog.any_closer))
    if stray:  # the reasoning was closed inside the last call's markers
        prose.output.extend_run(prose.take_markup(buffer.end_of(stray)))
    return True


def close_at_header(buffer: Buffer, prose: Prose) -> Reader[bool]:
    """As in `to=self<|message|>Need the hour. to=clock<|message|>`. The header is left to be read."""
    if not (prose.around.channel.ends_at_header and (yield from buffer.match(NEXT_HEADER))):
        return False
    prose.take_markup(buffer.at)
    prose.enter(prose.base_channel)
    return True


def is_only_mentioned(buffer: Buffer, prose: Prose, end: int) -> Reader[bool]:
    """Whether the tag of a draft or a result stands in a sentence, and is never closed."""
    if not prose.is_in_sentence():
        return False
    return not (yield from prose.is_closed_later(_closer_of_tag(buffer, end)))


def open_draft(buffer: Buffer, prose: Prose, end: int) -> Reader[None]:
    """The tag stays text."""
    if prose.around.is_aside or (yield from is_only_mentioned(buffer, prose, end)):
        return
    closer = _closer_of_tag(buffer, end)
    prose.output.write(prose.take_markup(end))
    prose.around.draft_closer = closer


def close_draft(buffer: Buffer, prose: Prose, end: int) -> None:
    around, output = prose.around, prose.output
    if not (around.draft_closer and buffer.match_now(around.draft_closer.exact)):
        return
    tag = prose.take_markup(end)
    if output.run:  # a call before it still ends the reply
        output.hold(Held.TEXT, tag)
    else:
        output.write(tag)
    around.end_draft()
    prose.start_anew()


def _closer_of_tag(buffer: Buffer, end: int) -> Pattern:
    name = _TAG_NAME.findall(buffer.slice(buffer.at, end))[0]
    return _closing_tag(name.lower())


@cache
def _closing_tag(name: str) -> Pattern:
    return Pattern(f"(?i:</{name}>)", ["</"])


# Markdown's code blocks: where they open and close.

_OPENER = Pattern(r"(`{3,64}|~{3,64})(?:[\w+#.-]{1,32}[ :][^\n`<\[]{0,128}| ?[\w+#.-]{0,32}[ \t\r]{0,64})\n")
_CLOSER = Pattern(rf"(`{{3,64}}|~{{3,64}})(?={LINE_END.source}|<)")
_LANGUAGE = re.compile(r"[`~ ]*([\w+#.-]*)")


def open_fence(buffer: Buffer, prose: Prose) -> Reader[bool]:
    opener = yield from buffer.match(_OPENER, by_words=True)
    if opener:
        prose.output.hold(Held.DECORATION, prose.take_markup(buffer.end_of(opener)))
        language = _LANGUAGE.findall(opener[0])[0]
        zone = Zone.BLOCK if prose.output.section.is_started else Zone.PROSE
        prose.around.fence = Fence(opener[1], language, prose.text_before(), zone)
        prose.start_anew()
    return bool(opener)


def close_fence(buffer: Buffer, prose: Prose, fence: Fence) -> Reader[bool]:
    closer = yield from buffer.match(_CLOSER)
    if not closer or not closer[1].startswith(fence.mark):
        return False
    text = prose.take_markup(buffer.end_of(closer))
    prose.around.fence = None
    if fence.has_calls and prose.output.run and not prose.output.run.after:
        prose.output.extend_run(text)
    else:
        prose.output.write(text)
        prose.note_block_end()
    return True
