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
_LANGUAGE = re.compile(r"[`~ ]*([\w+#.-]*)")


def open_fence(buffer: Buffer, prose: Prose) -> Reader[bool]:
    opener = yield from buffer.match(_OPENER, by_words=True)
    if opener:
        prose.output.hold(Held.DRESS, prose.take_markup(buffer.end_of(opener)))
        language = _LANGUAGE.findall(opener[0])[0]
        prose.around.fence = Fence(opener[1], language, prose.text_before(), prose.output.section.is_started)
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


def pass_plain_block(buffer: Buffer, prose: Prose, hints: Gate) -> bool:
    """Pass a whole block in one step, if it follows prose and none of `hints` is in it. Most blocks are such."""
    start = buffer.at
    section = prose.output.section
    if prose.output.is_holding or not section.is_started:
        prose.hand_over(start)
    is_opened = section.is_started and not prose.output.is_holding and buffer.take_now(_PLAIN_OPENER)
    if is_opened and buffer.skip_to(hints) and buffer.take_now(_PLAIN_CLOSER):
        prose.note_block_end()
        return True
    buffer.seek(start)
    return False
