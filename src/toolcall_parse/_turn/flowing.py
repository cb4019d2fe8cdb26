"""`stream_arguments`: a call's arguments go out while they are written, all but the last brace."""

from __future__ import annotations

from collections.abc import Iterator

from .._events import ArgumentsDelta, CallReady, CallStarted, Event
from .._ids import new_id
from .._protocols.base import Choice, Delivery, Piece
from .._protocols.values import loads
from .._results import ToolCall
from .._text.exact_json import canonical
from .._tools.toolset import ToolIndex


class _Flow:
    ready: ToolCall | None = None
    _has_brace = False
    """One is held back, since it may be the last."""

    def __init__(self, call_id: str, name: str) -> None:
        self.id = call_id
        self.name = name
        self._sent: list[str] = []

    def add(self, text: str) -> str:
        """What can be sent now."""
        if self._has_brace:
            text = "}" + text
        self._has_brace = text.endswith("}")
        self._sent.append(text.removesuffix("}"))
        return self._sent[-1]

    def adds_up_to(self, call: ToolCall) -> bool:
        """A repair may have changed what was sent."""
        sent = loads("".join(self._sent) + "}")
        return call.function.name == self.name and canonical(sent) == canonical(loads(call.function.arguments))


class FlowingCalls:
    def __init__(self, tools: ToolIndex | None, choice: Choice) -> None:
        self._tools = tools
        self._choice = choice
        # OpenAI's SDK parses a strict tool's arguments as soon as another call begins, and would raise.
        has_strict_tool = tools and any(function.get("strict") for function in tools.functions)
        self._is_one_at_most = choice.is_single or has_strict_tool
        self._flows: dict[int, _Flow] = {}

    def pieces(self, events: list[Event], server_id: str | None = None) -> Iterator[Piece]:
        """`server_id` is that of the server's own call, where the events come from one."""
        for event in events:
            if isinstance(event, CallStarted) and self._may_flow(event.name):
                is_new = server_id and all(flow.id != server_id for flow in self._flows.values())
                flow = self._flows[event.index] = _Flow(server_id if server_id and is_new else new_id(), event.name)
                yield Piece(flow.id, flow.name, "")
            else:
                yield from self.continued([event])

    def continued(self, events: list[Event]) -> Iterator[Piece]:
        """The same for the calls that have begun. Any other will be sent whole."""
        for event in events:
            if isinstance(event, ArgumentsDelta) and event.index in self._flows:
                flow = self._flows[event.index]
                text = flow.add(event.text)
                if text:
                    yield Piece(flow.id, None, text)
            elif isinstance(event, CallReady) and event.index in self._flows:
                self._flows[event.index].ready = event.call

    def adopt_ids(self) -> None:
        """A call that has flowed keeps the id that it went out with. One that must be sent again needs another."""
        for flow in self._flows.values():
            if flow.ready and flow.adds_up_to(flow.ready):
                flow.ready.id = flow.id
            elif flow.ready and flow.ready.id == flow.id:
                flow.ready.id = new_id()

    def last_braces(self, delivery: Delivery) -> list[Piece]:
        begun = {flow.id for flow in self._flows.values()}
        return [Piece(call.id, None, "}") for call in delivery.calls if call.id in begun]

    def _may_flow(self, name: str) -> bool:
        is_plain = self._tools is None or (name in self._tools.by_name and name not in self._tools.addresses)
        return self._choice.allows(name) and is_plain and not (self._is_one_at_most and self._flows)
