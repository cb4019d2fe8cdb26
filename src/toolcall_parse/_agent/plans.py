"""A plan says how a try differs from the caller's request. `request_for` makes the request that is sent."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from .._core.formats.selection import Formats, select
from .._core.reply import Json, is_hosted
from .._core.schemas import ToolIndex, lenient_index
from .._results import Extraction
from .._wire.base import Protocol, Request
from .plainest import emulated
from .prompts import ANSWER, CALLS, OTHER_TAG, TAG, GuidedPrompt, Prompt
from .remedies import FOR_ONE_TURN, Remedy, mended
from .schemas import reply_schema

# The caller's options, checked once.

Emulate = Literal["auto", "always", "guided", "never"]
GiveUp = Literal["call", "error"]
_DEFAULT_RETRIES = 2


@dataclass
class Settings:
    retries: int | None = None
    """`None` stands for the default, which depends on `stream_arguments`."""
    strict: bool = True
    emulate: Emulate = "auto"
    on_result: Callable[[Extraction], object] | None = None
    in_reasoning: bool | None = None
    formats: Formats | None = None
    repair: bool = True
    stream_arguments: bool = False
    give_up: GiveUp = "error"
    """What the caller gets where no call and no answer is left."""
    is_relayed: bool = False
    """The caller is across a connection, where silence runs into its timeout."""
    schemas: Mapping[str, Json] | None = None
    """The tools' parameters by name, where an SDK has left parts of them out of the request."""

    def __post_init__(self) -> None:
        if self.emulate not in get_args(Emulate):
            raise ValueError(f"emulate must be 'auto', 'always', 'guided' or 'never', not {self.emulate!r}")
        if self.retries is not None and not (isinstance(self.retries, int) and self.retries >= 0):
            raise ValueError(f"retries must be 0 or more, not {self.retries!r}")
        if self.stream_arguments and self.retries:
            raise ValueError("stream_arguments cannot be combined with retries: what was sent cannot be taken back")
        self.formats = select(self.formats)

    @property
    def most_retries(self) -> int:
        if self.retries is None:
            return 0 if self.stream_arguments else _DEFAULT_RETRIES
        return self.retries

    @property
    def parsing(self) -> Json:
        """The options of `extract`."""
        return {"in_reasoning": self.in_reasoning, "formats": self.formats, "repair": self.repair}


class TurnSetup(NamedTuple):
    """What stays the same for all tries of a turn."""

    protocol: Protocol
    request: Request
    tools: ToolIndex
    settings: Settings
    most_retries: int
    of_template: frozenset[Remedy] = frozenset()
    """The remedies without which the server would take the request, and leave part of it out."""

    @property
    def is_sent_again(self) -> bool:
        """By the caller's SDK, after a failure."""
        return self.most_retries < self.settings.most_retries

    @property
    def has_hosted_tools(self) -> bool:
        return self.request.without_hosted_tools() is not self.request

    @property
    def may_send_again(self) -> bool:
        """After a failure in which the model may have run, and with it a hosted tool. An SDK also does that itself."""
        is_first_time = self.most_retries > 0 and not self.is_sent_again
        return is_first_time and self.request.may_be_retried and not self.has_hosted_tools

    @property
    def has_reply_to_read(self) -> bool:
        """If not, only a refusal is our affair."""
        return self.request.wants_reply and bool(self.tools.by_name) and self.request.choice.mode != "hosted"

    @property
    def may_emulate(self) -> bool:
        return self.settings.emulate != "never" and bool(self.tools.functions) and self.request.may_be_emulated

    @property
    def may_guide(self) -> bool:
        """Whether a schema for the whole reply would take nothing from what the caller asks for."""
        request = self.request
        has_own_form = request.answer_schema is not None or request.last_speaker == "assistant"
        # Inside a JSON string, a stop word such as "\nUser:" would never match.
        needs_plain_answer = request.has_stop_words and request.choice.mode == "auto"
        wants_calls = request.choice.mode in ("auto", "required")
        return self.may_emulate and wants_calls and not (has_own_form or needs_plain_answer)


class Plan(NamedTuple):
    remedies: frozenset[Remedy]
    fault: str | None = None
    """The name of what went wrong in the try before."""
    retries: int = 0
    """How many generations came before it. A refused request is none."""
    added_turns: tuple[Json, ...] = ()
    """The model's attempt, and what we say to it."""
    wanted_tools: tuple[str, ...] = ()
    """Those that the model has tried to call. It is shown them even if they are deferred."""
    reply_keys: tuple[str, ...] = (CALLS, ANSWER)
    """The forms that a guided reply may take."""
    replaces: bool = True
    """Nothing of the earlier tries stands. If something does, this one can only add to it."""
    recalled: frozenset[Remedy] = frozenset()
    """Those of the remedies that earlier turns needed, and this one may not."""
    forgotten: frozenset[Remedy] = FOR_ONE_TURN
    """Those that later turns must not take over."""


def is_emulated(task: TurnSetup, plan: Plan) -> bool:
    is_needed = Remedy.EMULATION in plan.remedies or Remedy.EMULATION_ONCE in plan.remedies
    return (is_needed or task.settings.emulate in ("always", "guided")) and task.may_emulate


def is_guided(task: TurnSetup, plan: Plan) -> bool:
    """Whether a schema holds the reply to calls or an answer. It would shut out any tool that it does not list."""
    is_wanted = Remedy.REPLY_SCHEMA in plan.remedies or task.settings.emulate == "guided"
    if is_emulated(task, plan):
        is_wanted = (is_wanted or task.request.choice.mode == "required") and not _hosted_tools(task, plan)
    else:
        is_wanted = is_wanted and not task.request.has_unseen_tools
    return is_wanted and Remedy.NO_REPLY_SCHEMA not in plan.remedies and task.may_guide


def request_for(task: TurnSetup, plan: Plan) -> Request:
    request = task.request if plan.replaces else task.request.set_aside()
    if plan.retries:
        request = request.without_hosted_tools()
    if plan.added_turns:
        request = request.with_turns([*request.turns, *plan.added_turns])
    if is_emulated(task, plan) or is_guided(task, plan):
        request = _prompted(request, task, plan)
    return mended(request, plan.remedies)


def _prompted(request: Request, task: TurnSetup, plan: Plan) -> Request:
    choice = request.choice
    functions = _loaded(task.tools.functions, request, [*plan.wanted_tools, *(choice.names or ())])
    if not is_guided(task, plan):
        tag = OTHER_TAG if Remedy.OTHER_TAG in plan.remedies else TAG
        return emulated(request, Prompt(functions, choice, _hosted_tools(task, plan), tag))
    prompt = GuidedPrompt(functions, choice)
    if is_emulated(task, plan):
        request = emulated(request, prompt)
    else:  # the tools and the history stay as they are, and with them the server's cache of the prompt
        *earlier, feedback = request.turns
        form = request.said("user", prompt.form_for_retry)
        request = request.with_turns([*earlier, *request.merged([feedback, form])])
    return request.constrained(reply_schema(prompt.functions, choice, plan.reply_keys))


def _hosted_tools(task: TurnSetup, plan: Plan) -> list[Json]:
    """Those that stay in an emulated request."""
    takes_no_tools = Remedy.EMULATION in plan.remedies
    return [] if takes_no_tools else [tool for tool in task.tools.hosted if not (plan.retries and is_hosted(tool))]


def _loaded(functions: list[Json], request: Request, wanted: list[str]) -> list[Json]:
    """Agents defer tools so that their prompt fits the context."""
    loaded = request.loaded_tools
    if loaded == request.tools:
        return functions
    names = {*lenient_index(loaded).by_name, *wanted}
    return [function for function in functions if function["name"] in names] or functions
