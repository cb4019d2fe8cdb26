"""Sends a request in a form that the server takes, and remembers what it refused."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from .._protocols.base import Request
from .._protocols.prompt import Prompt
from .._protocols.values import loads
from .._reply import Json
from .._tools.toolset import ToolIndex
from .enforcement import call_schema
from .memory import ServerFacts
from .props import drops_tools
from .server_errors import Refusal, refusals_in
from .settings import Emulate
from .steps import Head, ReadAll, Send, Steps

_log = logging.getLogger("toolcall_parse")
# Servers have no common words for a schema that they cannot use. Any of these is worth one try without it.
_MAY_REFUSE_SCHEMA = (400, 404, 415, 422, 500, 501)


class Sender:
    def __init__(self, original: Request, tools: ToolIndex, mode: Emulate, facts: ServerFacts) -> None:
        self._original = original
        self._tools = tools
        self._mode = mode if tools.functions and original.may_be_emulated else "never"
        self._facts = facts
        choice = original.choice
        self._kind_of_choice = choice.mode if choice.names is None else "named"

    @property
    def is_emulating(self) -> bool:
        is_refused = Refusal.TOOLS in self._facts.refusals or self._kind_of_choice in self._facts.refused_choices
        return self._mode == "always" or (self._mode == "auto" and is_refused)

    def ask_for_props(self, base_url: str) -> Steps[None]:
        if self._mode == "auto" and not self._facts.was_asked:
            drops = yield from drops_tools(base_url, str(self._original.body.get("model")))
            if drops:
                self._remember(Refusal.TOOLS)
            self._facts.was_asked = drops is not None

    def send(self, request: Request, forced: Sequence[str] | None, *, is_retry: bool) -> Steps[Head]:
        """Under emulation, the reply must be a call to one of the tools in `forced`, or with none to any."""
        may_force = forced is not None and Refusal.SCHEMA not in self._facts.refusals
        was_forced = False
        while True:
            was_emulating = self.is_emulating
            plain = self._adapted(request)
            sent = plain.constrained(self._schema(forced or ())) if may_force and was_emulating else plain
            head: Head = yield Send(None if sent.body is self._original.body else sent.body, is_retry)
            if head.status < 400:
                if was_forced and sent is plain:
                    self._remember(Refusal.SCHEMA)
                return head
            for refusal in refusals_in(loads((yield ReadAll()))):
                self._remember(refusal)
            if self._adapted(request).body != plain.body:
                continue
            if sent is plain or head.status not in _MAY_REFUSE_SCHEMA:
                return head
            was_forced = True
            may_force = False

    def _adapted(self, request: Request) -> Request:
        if Refusal.REASONING in self._facts.refusals:
            request = request.without_reasoning()
        return request.emulated(self._prompt()) if self.is_emulating else request

    def _prompt(self) -> Prompt:
        takes_tools = Refusal.TOOLS not in self._facts.refusals
        return Prompt(self._tools.functions, self._original.choice, self._tools.hosted if takes_tools else ())

    def _schema(self, names: Sequence[str]) -> Json:
        allowed = self._prompt().functions
        return call_schema([function for function in allowed if function["name"] in names] or allowed)

    def _remember(self, refusal: Refusal) -> None:
        if refusal is Refusal.TOOL_CHOICE:
            self._facts.refused_choices.add(self._kind_of_choice)
        else:
            self._facts.refusals.add(refusal)
        model = self._original.body.get("model")
        _log.info("the server of %r does not take our %s, so requests go without", model, refusal.name.lower())
