"""The changes by which a request gets past a server that refused it.

Each is a pure function on a request, in any protocol. It changes only what has its fault, so it can be applied to every
later request, and it loses nothing that the user or a tool said.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from functools import partial, wraps
from typing import Any

from .._core.reply import Json, without
from .._core.schemas import definition_of, offers_in
from .._wire.base import Request, ToolChoice
from .._wire.values import function_of, parts_of
from . import plainest, schemas

Rewrite = Callable[[Request], Request]

_MAX_NAME = 64
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_CHANNEL_TAGS = re.compile(r"(?:<\|start\|>\w*)?<\|channel\|>\w*|<\|(?:message|end|return)\|>")
_SOME_REASONING = " "  # Kimi refuses ""
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_SCHEMA_KEYS = ("parameters", "input_schema")


class Remedy(Enum):
    """Its name, in lower case, is what the logs show. Its value is what docs/troubleshooting.md says of it."""

    # These decide how tools are emulated and a reply is guided, in `plans.py`.
    EMULATION = "describes the tools in the prompt"
    EMULATION_ONCE = "describes the tools in the prompt, for this turn"
    OTHER_TAG = "asks for another tag than `<tool_call>`"
    REPLY_SCHEMA = "holds the reply to calls or an answer, with a schema"
    NO_REPLY_SCHEMA = "leaves the form of the reply to the prompt"
    # The others are applied in the order of `_REWRITES`.
    PLAIN_FUNCTIONS = "sends `custom` and `namespace` tools, and their calls, as plain functions"
    WELL_FORMED_SCHEMAS = "puts right such parts as `true` or a null description"
    INLINED_REFERENCES = "inlines a schema's references"
    PLAIN_SCHEMAS = "inlines references, and gives each value one type and no null"
    LOOSER_SCHEMAS = "leaves out patterns, formats and large bounds"
    COMMON_KEYWORDS = "leaves out patterns, formats and rare keywords"
    ONE_OBJECT = "folds the branches into one object"
    ONLY_ALLOWED_TOOLS = "offers only the tools that `tool_choice` allows"
    PLAIN_CHOICE = 'offers only the named tool, as "required"'
    NO_CHOICE = "leaves out `tool_choice`, and enforces it itself"
    PLAIN_NAMES = "gives the tool a plain, short name on the way"
    OBJECT_ARGUMENTS = "sends the history's arguments as objects"
    NO_CHANNEL_TAGS = "leaves out Harmony's channel tags"
    PLAIN_HISTORY = "sends the history in its plainest form"
    CALLS_AS_TEXT = "writes the history's calls and results as text"
    ONE_SYSTEM_MESSAGE = "joins the system messages at the start"
    NO_SYSTEM_MESSAGE = "moves the system message into the user's first turn"
    USER_LAST = 'adds "Go on." as the last turn'
    NO_REASONING = "leaves reasoning out of the history"
    NO_REASONING_BESIDE_TEXT = "leaves out reasoning where a turn has text too"
    RENAMED_REASONING = "sends the history's `reasoning_content` as `reasoning` too"
    SOME_REASONING = "sends a placeholder for missing reasoning"
    THINKING_DISABLED = "switches thinking off"
    NO_THINKING = "leaves out the fields that ask for thinking"
    SIGNATURES = "sends Gemini's placeholder for a signature"
    NO_LOGPROBS = "leaves out `logprobs`"
    NO_GRAMMAR = "leaves out `grammar`"


FOR_ONE_TURN = frozenset(
    (Remedy.EMULATION_ONCE, Remedy.OTHER_TAG, Remedy.REPLY_SCHEMA, Remedy.ONLY_ALLOWED_TOOLS, Remedy.USER_LAST)
)
"""These would harm a request that does not need them, so they are not remembered."""
PLAINEST = frozenset((Remedy.PLAIN_FUNCTIONS, Remedy.PLAIN_SCHEMAS, Remedy.PLAIN_NAMES, Remedy.PLAIN_HISTORY))


def mended(request: Request, remedies: Collection[Remedy]) -> Request:
    for remedy, rewrite in _REWRITES.items() if remedies else ():
        if remedy in remedies:
            request = rewrite(request)
    return request


def _on_a_copy(edit: Callable[[Request], None]) -> Rewrite:
    """Makes a pure function of one that edits a request in place."""

    @wraps(edit)
    def rewrite(request: Request) -> Request:
        edited = type(request)(copy.deepcopy(request.body))
        edit(edited)
        return request if edited.body == request.body else edited

    return rewrite


def _without_fields(*keys: str, unless: Callable[[Request], bool] = lambda request: False) -> Rewrite:
    return lambda request: request if unless(request) else type(request)(without(request.body, *keys))


# Tools


def _functions_in(tools: list[Json]) -> Iterator[Json]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _functions_in(tool["tools"])
        elif tool.get("type") in (None, "function") or "input_schema" in tool:
            yield function_of(tool)


def _functions_offered_by(tool: Json) -> list[Json]:
    return [offer.function for offer in offers_in(definition_of(tool))]


def _change_schemas(change: Callable[[Any], Any], request: Request) -> None:
    for function in _functions_in(request.tools):
        function.update({key: change(function[key]) for key in _SCHEMA_KEYS if key in function})


def _with_schemas(change: Callable[[Any], Any]) -> Rewrite:
    return _on_a_copy(partial(_change_schemas, change))


@_on_a_copy
def _well_formed_schemas(request: Request) -> None:
    for function in _functions_in(request.tools):
        for key in [key for key, value in function.items() if value is None]:
            del function[key]
    _change_schemas(partial(schemas.rewritten, change=schemas.well_formed), request)


def plain_names(request: Request) -> dict[str, str]:
    """Another name for each tool, offered or called before, whose own has a dot or is too long."""
    functions = [function_of(tool) for tool in request.tools] + list(map(function_of, _calls_of(request)))
    names = dict.fromkeys(function["name"] for function in functions if isinstance(function.get("name"), str))
    renamed: dict[str, str] = {}
    for name in names:
        plain = _NOT_IN_NAMES.sub("_", name)
        is_taken = plain != name and (plain in names or plain in renamed.values())
        if is_taken or len(plain) > _MAX_NAME:
            plain = f"{plain[: _MAX_NAME - 9]}_{plainest.digest(name, 8)}"
        if plain != name:
            renamed[name] = plain
    return renamed


@_on_a_copy
def _rename_tools(request: Request) -> None:
    renamed = plain_names(request)
    choice = request.body.get("tool_choice")
    chosen = [choice, *(choice.get("allowed_tools") or choice).get("tools", ())] if isinstance(choice, dict) else []
    for holder in map(function_of, [*request.tools, *chosen, *_calls_of(request), *_results_of(request)]):
        holder.update({key: renamed[holder[key]] for key in ("name", "tool_name") if holder.get(key) in renamed})


def _only_allowed_tools(request: Request) -> Request:
    choice = request.choice
    if choice.mode == "none":
        return request.without_tools()
    return _plain_choice(request)


def _plain_choice(request: Request) -> Request:
    """A named tool becomes the only tool, and "required"."""
    choice = request.choice
    if choice.mode == "hosted" or "tool_choice" not in request.body:
        return request
    tools = [tool for tool in request.body.get("tools") or () if _may_stay(tool, choice)]
    return (request.changed(tools=tools) if choice.names and tools else request).with_choice(choice.mode)


def _may_stay(tool: Json, choice: ToolChoice) -> bool:
    offers = offers_in(definition_of(tool))
    if not offers:  # the server runs it
        return choice.mode != "required"
    return any(choice.allows(offer.function["name"]) for offer in offers)


def _no_choice(request: Request) -> Request:
    return type(request)(without(_only_allowed_tools(request).body, "tool_choice"))


# Calls and results in the history


def _calls_of(request: Request) -> list[Json]:
    return [call for turn in request.turns for call in request.calls_in(turn)]


def _results_of(request: Request) -> list[Json]:
    return [result for turn in request.turns for result in request.results_in(turn)]


@_on_a_copy
def _object_arguments(request: Request) -> None:
    for call in _calls_of(request):
        if not str(call.get("type")).startswith("custom"):  # its input is free text
            arguments = request.arguments_of(call)
            function_of(call)[request.keys.arguments] = arguments if isinstance(arguments, dict) else {}


@_on_a_copy
def _signatures(request: Request) -> None:
    """Gemini wants one on the first call of each turn, and has a word for a call that it did not make."""
    for turn in request.turns:
        for call in (turn.get("tool_calls") or [])[:1]:
            call["extra_content"] = call.get("extra_content") or _NO_SIGNATURE


# The assistant's messages


def _answers_of(request: Request) -> list[Json]:
    return [turn for turn in request.turns if turn.get("role") == "assistant"]


@_on_a_copy
def _no_channel_tags(request: Request) -> None:
    for turn in _answers_of(request):
        content = turn.get("content")
        for holder in [turn, *content] if isinstance(content, list) else [turn]:
            for key in ("content", "text", *request.growing_fields):
                if isinstance(holder.get(key), str):
                    holder[key] = _CHANNEL_TAGS.sub("", holder[key])


def _no_reasoning_beside_text(request: Request) -> Request:
    """gpt-oss has one place for either, in a turn with calls."""
    fields = ("thinking", "reasoning", "reasoning_content")
    turns = [
        without(turn, *fields) if turn.get("tool_calls") and turn.get("content") else turn for turn in request.turns
    ]
    return request.with_turns(turns)


@_on_a_copy
def _some_reasoning(request: Request) -> None:
    if "reasoning_content" in request.growing_fields:
        for turn in _answers_of(request):
            turn["reasoning_content"] = turn.get("reasoning_content") or turn.get("reasoning") or _SOME_REASONING


def _renamed_reasoning(request: Request) -> Request:
    def renamed(turn: Json) -> Json:
        return {"reasoning": turn["reasoning_content"], **turn} if turn.get("reasoning_content") else turn

    return request.with_turns(list(map(renamed, request.turns)))


def _thinking_disabled(request: Request) -> Request:
    """For a server that wants the real reasoning, where the history no longer has it."""
    if all(_has_reasoning(turn) for turn in _answers_of(request)):
        return request
    return request.changed(thinking={"type": "disabled"})


def _has_reasoning(turn: Json) -> bool:
    has_block = any(part.get("type") == "thinking" for part in parts_of(turn.get("content")))
    return has_block or bool(str(turn.get("reasoning_content") or "").strip())


def _user_last(request: Request) -> Request:
    if request.turns and request.role_of(request.turns[-1]) == "user":
        return request
    is_after_result = request.turns and request.role_of(request.turns[-1]) == "tool"
    text = f" My request was: {request.question}" if is_after_result and request.question else ""
    return request.with_turns([*request.turns, request.said("user", plainest.GO_ON + text)])


# Each stands before those whose fault it can cause: dropping reasoning may leave an empty turn.
_REWRITES: dict[Remedy, Rewrite] = {
    Remedy.PLAIN_FUNCTIONS: lambda request: request.with_plain_functions(_functions_offered_by),
    Remedy.WELL_FORMED_SCHEMAS: _well_formed_schemas,
    Remedy.INLINED_REFERENCES: _with_schemas(schemas.inlined),
    Remedy.PLAIN_SCHEMAS: lambda request: _with_schemas(schemas.plain)(_well_formed_schemas(request)),
    Remedy.LOOSER_SCHEMAS: _with_schemas(partial(schemas.rewritten, change=schemas.loosened)),
    Remedy.COMMON_KEYWORDS: _with_schemas(partial(schemas.rewritten, change=schemas.with_common_keywords)),
    Remedy.ONE_OBJECT: _with_schemas(schemas.as_one_object),
    Remedy.ONLY_ALLOWED_TOOLS: _only_allowed_tools,
    Remedy.PLAIN_CHOICE: _plain_choice,
    Remedy.NO_CHOICE: _no_choice,
    Remedy.PLAIN_NAMES: _rename_tools,
    Remedy.NO_CHANNEL_TAGS: _no_channel_tags,
    Remedy.NO_REASONING: lambda request: request.without_reasoning(),
    Remedy.CALLS_AS_TEXT: plainest.with_calls_as_text,
    Remedy.USER_LAST: _user_last,
    Remedy.PLAIN_HISTORY: plainest.with_plain_history,
    Remedy.OBJECT_ARGUMENTS: _object_arguments,
    Remedy.ONE_SYSTEM_MESSAGE: plainest.with_one_system_message,
    Remedy.NO_SYSTEM_MESSAGE: plainest.with_no_system_message,
    Remedy.NO_REASONING_BESIDE_TEXT: _no_reasoning_beside_text,
    Remedy.RENAMED_REASONING: _renamed_reasoning,
    Remedy.SOME_REASONING: _some_reasoning,
    Remedy.THINKING_DISABLED: _thinking_disabled,
    Remedy.NO_THINKING: _without_fields("think", "thinking", "reasoning", "reasoning_effort"),
    Remedy.SIGNATURES: _signatures,
    Remedy.NO_LOGPROBS: _without_fields(
        "logprobs", "top_logprobs", unless=lambda request: not (request.tools and request.is_streamed)
    ),
    Remedy.NO_GRAMMAR: _without_fields("grammar", unless=lambda request: not request.tools),
}
