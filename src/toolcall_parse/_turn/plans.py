"""A plan says how a try differs from the caller's request. `request_for` makes the request that is sent."""

from __future__ import annotations

from typing import NamedTuple

from .._protocols.base import Protocol, Request
from .._protocols.prompt import OTHER_TAG, TAG, Prompt
from .._protocols.values import is_hosted
from .._reply import Json
from .._tools.index import ToolIndex
from .._tools.toolset import Toolset, index_of, lenient_toolset
from .plainest import emulated
from .remedies import FOR_ONE_TURN, Remedy, mended
from .schemas import call_schema
from .settings import Settings


class TurnSetup(NamedTuple):
    """What stays the same for all tries of a turn."""

    protocol: Protocol
    request: Request
    toolset: Toolset
    settings: Settings
    most_retries: int

    @property
    def tools(self) -> ToolIndex:
        return index_of(self.toolset)

    @property
    def is_sent_again(self) -> bool:
        """By the caller's SDK, after a failure."""
        return self.most_retries < self.settings.most_retries

    @property
    def has_reply_to_read(self) -> bool:
        """If not, only a refusal is our affair."""
        return self.request.wants_reply and bool(self.tools.by_name) and self.request.choice.mode != "hosted"

    @property
    def may_emulate(self) -> bool:
        return self.settings.emulate != "never" and bool(self.tools.functions) and self.request.may_be_emulated


class Plan(NamedTuple):
    remedies: frozenset[Remedy]
    fault: str | None = None
    """The name of what went wrong in the try before."""
    retries: int = 0
    """How many generations came before it. A refused request is none."""
    added_turns: tuple[Json, ...] = ()
    """The model's attempt, and what we say to it."""
    forced_calls: tuple[str, ...] = ()
    """Under emulation, the tool of each call that the reply must make."""
    replaces: bool = True
    """Nothing of the earlier tries stands. If something does, this one can only add to it."""
    recalled: frozenset[Remedy] = frozenset()
    """Those of the remedies that earlier turns needed, and this one may not."""
    forgotten: frozenset[Remedy] = FOR_ONE_TURN
    """Those that later turns must not take over."""


def is_emulated(task: TurnSetup, plan: Plan) -> bool:
    is_needed = Remedy.EMULATION in plan.remedies or Remedy.EMULATION_ONCE in plan.remedies
    return task.may_emulate and (is_needed or task.settings.emulate == "always")


def request_for(task: TurnSetup, plan: Plan) -> Request:
    request = task.request if plan.replaces else task.request.set_aside()
    if plan.retries:
        request = request.without_hosted_tools()
    if plan.added_turns:
        request = request.with_turns([*request.turns, *plan.added_turns])
    if is_emulated(task, plan):
        request = _emulated(request, task.tools, plan)
    return mended(request, plan.remedies)


def _emulated(request: Request, tools: ToolIndex, plan: Plan) -> Request:
    choice = request.choice
    takes_no_tools = Remedy.EMULATION in plan.remedies
    hosted = [] if takes_no_tools else [tool for tool in tools.hosted if not (plan.retries and is_hosted(tool))]
    functions = _loaded(tools.functions, request, [*plan.forced_calls, *(choice.names or ())])
    prompt = Prompt(functions, choice, hosted, OTHER_TAG if Remedy.OTHER_TAG in plan.remedies else TAG)
    request = emulated(request, prompt)
    if Remedy.NO_ENFORCING_SCHEMA in plan.remedies:
        return request
    forced = [function for function in prompt.functions if function["name"] in plan.forced_calls]
    if forced:
        return request.constrained(call_schema(forced, 1 if choice.is_single else len(plan.forced_calls)))
    return request.constrained(call_schema(prompt.functions)) if choice.mode == "required" else request


def _loaded(functions: list[Json], request: Request, wanted: list[str]) -> list[Json]:
    """Agents defer tools so that their prompt fits the context."""
    loaded = request.loaded_tools
    if loaded == request.tools:
        return functions
    names = {*index_of(lenient_toolset(loaded)).by_name, *wanted}
    return [function for function in functions if function["name"] in names]
