"""Markdown's code blocks: where they open and close."""

from __future__ import annotations

import re

from .._text.buffer import Buffer, Reader
from .._text.patterns import Gate, Pattern
from .checks import LINE_END
from .output import Held
from .places import Fence
from .prose import Prose

_OPENER = Pattern(r"(`{3,64}|~{3,64})(?:[\w+#.-]{1,32}[ :][^\n`<\[]{0,128}| ?[\w+#.-]{0,32}[ \t\r]{0,64})\n")
_CLOSER = Pattern(rf"(`{{3,64}}|~{{3,64}})(?={LINE_END.source}|<|(?<=\n```) )")
# The usual spelling of each, with no more blanks after it than the search through prose looks past.
_PLAIN_OPENER = re.compile(r"```\w{0,32}(?=\r?\n\s{0,64}\S)", re.ASCII)
_PLAIN_CLOSER = re.compile(r"```(?=\r?\n\s{0,64}\S)", re.ASCII)
# One call whose strings close on their lines, the block's end, and the start of a sentence.
_EXPLAINED_CALL = re.compile(
    r"""[\w.]{1,128}\((?:[^"'`<\\#/]|"[^"`<\\\n]*"(?!")|'[^'`<\\\n]*'(?!')){0,1024}\)\s{1,64}"""
    r"```\r?\n\s{0,64}(?:\d+\. )?[A-Z][a-z]+ [a-z]",
    re.ASCII,
)


def open_fence(buffer: Buffer, prose: Prose) -> Reader[bool]:
    opener = yield from buffer.match(_OPENER, by_words=True)
    if opener:
        prose.output.hold(Held.DRESS, prose.take_markup(buffer.end_of(opener)))
        prose.around.fence = Fence(opener[1], prose.output.section.is_started)
    return bool(opener)


def close_fence(buffer: Buffer, prose: Prose, fence: Fence) -> Reader[bool]:
    closer = yield from buffer.match(_CLOSER)
    if not closer or not closer[1].startswith(fence.mark):
        return False
    text = prose.take_markup(buffer.end_of(closer))
    prose.around.fence = None
    if not fence.has_calls:
        prose.output.write(text)
    elif not fence.is_dropped:
        prose.output.hold(Held.TEXT if fence.has_text else Held.DRESS, text)
    return True


def is_explained_call(buffer: Buffer) -> bool:
    """Whether the call here ends its block and prose follows, so that reading it could only show it to be text."""
    return buffer.is_final and bool(buffer.match_now(_EXPLAINED_CALL))


def pass_plain_block(buffer: Buffer, prose: Prose, hints: Gate) -> bool:
    """Pass a whole block in one step, if it follows prose and none of `hints` is in it. Most blocks are such."""
    start = buffer.at
    section = prose.output.section
    if not section.is_started:
        prose.hand_over(start)
    is_opened = section.is_started and buffer.take_now(_PLAIN_OPENER)
    if is_opened and buffer.skip_to(hints) and buffer.take_now(_PLAIN_CLOSER):
        prose.note_block_end()
        return True
    buffer.seek(start)
    return False
