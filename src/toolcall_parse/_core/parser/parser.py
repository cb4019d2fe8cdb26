"""One reply, from its three sources: the text, the server's reasoning, and the server's calls.

The text and the reasoning each have a scanner, and all their attempts go to one list of calls. Only at the end is it
known which count, since a server's own call outranks one that the text only shows.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ..buffer import Buffer, Reader, run
from ..formats.catalog import TOKEN, Catalog, is_special, stem_of
from ..grammars.builder import IMPROVISED, Attempt
from ..grammars.objects import NAME_KEYS
from ..reply import Fields, Json, Origin, Reply, is_clean, loads, speaks_of_calls, standard
from ..results import Event, Flow, Parsed, PreviewMode, always_wake
from ..schemas import ToolIndex
from .output import CallList, Output
from .places import CallRun, Ruling, sense_before
from .previews import JsonPreviews, Previews
from .prose import is_mention_in
from .scanner import Scanner
from .search import glued_starts
from .server_calls import ServerCalls, TextReader, read_call
from .words import REACH, Sense

OtherOutput = Callable[[Json, Sequence[Json]], bool]
"""Whether a reply's other fields and its items hold such output as a hosted tool's call. Only its protocol knows."""


class Parser:
    _events: list[Event] | None = None
    _previews: Previews | None = None
    _reasoning: tuple[Scanner, Reader[None]] | None = None
    _server_calls: ServerCalls | None = None
    _extras: Fields | None = None
    _finish_reason: str | None = None
    _origin: Origin | None = None
    _is_previewing = False
    """The chunks that are being set aside are shown as arguments."""
    _scanner: Scanner | None = None
    _reader: Reader[None]

    def __init__(
        self,
        catalog: Catalog,
        tools: ToolIndex | None,
        in_reasoning: bool | None,
        repair: bool,
        text: str = "",
        previews: PreviewMode | None = None,
    ) -> None:
        """Takes the whole `text` at once, or with `previews` makes events as it comes."""
        if previews:
            self._events = []
            self._previews = (JsonPreviews if previews == "json" else Previews)(tools, self._events)
        self._catalog = catalog
        self._tools = tools
        self._calls = CallList(tools, repair, self._previews)
        self._buffer = Buffer(text)
        self._in_reasoning = in_reasoning
        if previews:
            self._start_scanner()

    def wake(self, set_aside: str, chunk: str) -> Flow:
        """Parse this chunk. Return a filter that passes later chunks until one could hold a marker."""
        buffer, previews = self._buffer, self._previews
        assert previews
        assert self._scanner
        self.append(set_aside, chunk)
        gate = next(self._reader)
        if previews.is_showing:
            previews.catch_up(buffer)
        self._is_previewing = False
        if gate is None or previews.needs_every_chunk:
            return always_wake
        if self._scanner.prose.flow:
            return self._scanner.prose.flow
        if previews.is_showing and buffer.at == buffer.end:
            self._is_previewing = True
            return previews.open_flow(gate)
        return lambda chunk: None if gate.search(chunk) else []

    def append(self, set_aside: str, chunk: str) -> None:
        if self._is_previewing and self._previews:
            self._previews.skip(len(set_aside))
        self._buffer.extend(set_aside, chunk)

    def take_events(self) -> list[Event]:
        """Those that have not been returned yet."""
        if not self._events:
            return []
        events = self._events[:]
        self._events.clear()
        return events

    def add_reasoning(self, reply: Reply) -> None:
        """Take the first part of a reply or a chunk. Its text comes next, and then `add_structure`."""
        if self._scanner:
            self._scanner.hold_verdicts()
        if not reply.reasoning:
            return
        if self._reasoning is None:
            scanner = self._scanner_for(Buffer(), None, True)
            scanner.keep_to_reasoning()
            self._reasoning = scanner, scanner.scan()
            self._in_reasoning = False
            if self._scanner:
                self._scanner.start_outside_reasoning()
        scanner, reader = self._reasoning
        scanner.buffer.extend("", reply.reasoning)
        next(reader)

    def add_structure(self, reply: Reply, *, is_whole: bool) -> None:
        self._finish_reason = reply.finish_reason or self._finish_reason
        if reply.origin:
            self._add_origin(reply.origin)
        if reply.extras:
            self._extras = self._extras or Fields()
            self._extras.add(reply.extras)
        for call in reply.calls:
            self._server_calls = self._server_calls or ServerCalls(self._previews, self._tools)
            self._calls.has_servers = True
            self._server_calls.add(call, is_whole=is_whole)

    def finish(self, finish_reason: str | None, has_other_output: OtherOutput) -> Parsed:
        """All of the reply is here."""
        finish_reason = standard(finish_reason or self._finish_reason)
        is_cut_short = not is_clean(finish_reason)
        self._buffer.finish(is_cut_short)
        output = self._finish_text()
        if self._server_calls:
            self._calls.add_from_server(self._server_calls.attempts(is_cut_short, self._read_text))
        is_beside_call = self._server_calls is not None
        content, reasoning = output.close(is_cut_short, is_beside_call)
        if self._reasoning:
            is_followed = any((is_beside_call, self._calls.waiting, output.content.is_started, reasoning))
            if earlier := self._finish_reasoning(is_cut_short, is_followed):
                reasoning = earlier + (reasoning or "")
        if not (is_beside_call or self._calls.waiting or self._calls.verdicts):
            self._look_for_lost_call(content, finish_reason, has_other_output)
        self._calls.close()
        extras = self._extras.joined() if self._extras else None
        if self._tools and self._tools.addresses:
            self._origin = (self._origin or Origin()).with_addresses(self._tools.addresses)
        return Parsed(self._calls.verdicts, content, reasoning, finish_reason, extras, self._origin)

    def _look_for_lost_call(
        self, content: str | None, finish_reason: str | None, has_other_output: OtherOutput
    ) -> None:
        if self._tools is not None and not self._tools.by_name:
            return
        lost = None
        if content and self._scanner and not self._scanner.has_read_calls:  # any that it read were talk
            text = self._buffer.slice(0, self._buffer.end)
            lost = remains_in(content, text, self._catalog, self._tools, self._read_text)
        if lost is None and speaks_of_calls(finish_reason):
            extras = self._extras.joined() if self._extras else {}
            is_hosted = has_other_output(extras, self._origin.items if self._origin else ())
            lost = None if is_hosted else read_call("", "", "lost", is_cut=False)
        if lost:
            self._calls.add(lost)

    def _add_origin(self, origin: Origin) -> None:
        earlier = self._origin.addresses if self._origin else {}
        self._origin = origin._replace(addresses={**earlier, **origin.addresses})

    def _finish_text(self) -> Output:
        scanner = self._scanner or self._start_scanner()
        next(self._reader, None)
        return scanner.prose.output

    def _start_scanner(self) -> Scanner:
        self._scanner = self._scanner_for(self._buffer, self._previews, self._in_reasoning)
        self._reader = self._scanner.scan()
        return self._scanner

    def _scanner_for(self, buffer: Buffer, previews: Previews | None, in_reasoning: bool | None) -> Scanner:
        return Scanner(buffer, self._catalog, self._tools, self._calls, previews, self._events, in_reasoning)

    def _finish_reasoning(self, is_cut_short: bool, is_followed: bool) -> str | None:
        assert self._reasoning
        scanner, reader = self._reasoning
        scanner.buffer.extend("", "")
        scanner.buffer.finish(is_cut_short)
        next(reader, None)
        return scanner.prose.output.close(is_cut_short, is_followed)[1]

    def _read_text(self, text: str) -> list[Attempt]:
        calls = CallList(self._tools, True, None)
        scanner = Scanner(Buffer(text, is_final=True), self._catalog, self._tools, calls, None, None, None)
        run(scanner.scan())
        scanner.prose.output.close(is_cut_short=False, is_beside_call=False)
        return calls.waiting


# A last look at a reply in which no call was found, for what is left of one. It only ever gives a rejection. Servers
# and tokenizers drop a call's first tokens, or the line break before it. What they leave fits no format, and the loop
# would take it for an answer. The text stays in the content, since a stream has shown it.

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
