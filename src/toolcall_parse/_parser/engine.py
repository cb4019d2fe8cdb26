"""One reply, from its three sources to an `Extraction`: the content, the server's reasoning, the server's calls."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._events import Event
from .._finish import is_clean, standard
from .._formats import format_names
from .._formats.catalog import catalog_of
from .._grammars.base import Attempt
from .._results import Extraction, extraction_of
from .._text.buffer import Buffer, run
from .._tools.toolset import Tools, toolset_of
from .feeder import Feeder
from .ledger import Ledger
from .scanner import Scanner
from .sources import Message, joined, merge_extras
from .structured import ServerCalls


class Engine:
    _reasoning: Feeder | None = None
    _server_calls: ServerCalls | None = None
    _extras: dict[str, Any] | None = None
    _finish_reason: str | None = None

    def __init__(
        self, tools: Tools, in_reasoning: bool | None, formats: Iterable[str] | None, repair: bool, *, streams: bool
    ) -> None:
        toolset = toolset_of(tools)
        self._events: list[Event] = []
        self._catalog = catalog_of(None if formats is None else format_names(formats), toolset is not None)
        self._ledger = Ledger(toolset, repair, self._events if streams else None)
        self.content = Feeder(Scanner(Buffer(), self._catalog, self._ledger, in_reasoning), self._events)

    def expect_server_calls(self) -> None:
        """They come first in the result but may come last in a stream, so the calls in the text wait for them."""
        self.content.scanner.holds_verdicts = True

    def take_reasoning(self, text: str) -> list[Event]:
        """Take more of the server's reasoning field."""
        if self._reasoning is None:
            self._reasoning = Feeder(Scanner(Buffer(), self._catalog, self._ledger, True), self._events)
            self._reasoning.scanner.keep_to_reasoning()
            if not self.content.scanner.buffer.end:  # so the content does not start in reasoning
                self.content.scanner.in_reasoning = False
        return self._reasoning.wake(text)

    def take_structure(self, message: Message, *, is_whole: bool) -> None:
        """Take all of a message or a chunk but its text."""
        self._finish_reason = message.finish_reason or self._finish_reason
        if message.extras:
            self._extras = self._extras or {}
            merge_extras(self._extras, message.extras)
        for call in message.calls:
            self._server_calls = self._server_calls or ServerCalls(self._ledger)
            self._server_calls.add(call, is_whole=is_whole)

    def finish(self, text: str, finish_reason: str | None) -> Extraction:
        """Take the last of the content."""
        finish_reason = standard(finish_reason or self._finish_reason)
        hit_length = not is_clean(finish_reason)
        self.content.finish(text, hit_length=hit_length)
        reply = self.content.scanner.reply
        content, reasoning = reply.close(is_last=not hit_length)
        from_server = self._server_calls.attempts(hit_length, self._reread) if self._server_calls else None
        if self._reasoning:
            self._reasoning.finish("", hit_length=hit_length)
            is_followed = from_server or self._ledger.waiting or reply.content.is_started or reasoning
            _, earlier = self._reasoning.scanner.reply.close(is_last=not (hit_length or is_followed))
            reasoning = earlier + (reasoning or "") if earlier else reasoning
        self._ledger.settle(from_server, is_last=True)
        extras = self._extras and joined(self._extras)
        return extraction_of(self._ledger.verdicts, content, reasoning, finish_reason, extras)

    def _reread(self, text: str) -> list[Attempt]:
        ledger = Ledger(self._ledger.toolset, True, None)
        run(Scanner(Buffer(text, final=True), self._catalog, ledger, None).scan())
        return ledger.waiting
