"""A request in the words that any model can be shown: its plainest form, and its tools and calls as text."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .._core import exact_json
from .._core.exact_json import dumps
from .._core.reply import Json, loads, without
from .._results import NO_ANSWER
from .._wire.base import Request, Round, ToolChoice, rounds_of
from .._wire.values import function_of, joined_content, parts_of, text_of

# The words in which tools, calls and results are put to a model whose server has no tools.

TAG = "tool_call"
OTHER_TAG = "function_call"
"""Ollama's parser for a model runs even with no tools, and would seize a call in the usual tag."""
FORMATS = ("hermes", "granite-20b", "openai-json", "bare-json")
"""Those that a reply is asked to be in, by the two tags and by a schema, and what is left of them with no tag."""
CALLS, AGAIN, ANSWER = "calls", "again", "answer"
"""The keys of a guided reply. The second is for calls that the model knows it has just made."""

_TOOLS = "You can call these tools:\n{tools}\n\n{form}"
_TAGGED_FORM = """{when} a line like this for each call:
<{tag}>{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}</{tag}>{how_many}"""
# The way out comes first. Told of it after the form, a small model calls a tool whatever it is asked.
_AS_NEEDED = """Reply in one of two ways.
1. If no tool does what is asked, answer in plain text.
2. If one does, write"""
_ONE_CALL = "\nMake only one call."
MUST_CALL = "You must call a tool now."
_GO_ON = "Unless you need more information, now answer my request in plain text."
_CALLS = '{"calls": [{"name": "tool_name", "arguments": {"parameter": "value"}}, ...]}'
_CALLS_OR_ANSWER = f"""Reply with one JSON object, in one of two forms.
1. To answer the user, or to ask for a value that you lack: {{"answer": "your words"}}
2. To call tools, with one entry for each call: {_CALLS}
You then get their results, and can call more. Never guess a value: look it up with a tool, or ask.
The tools may have nothing to do with the request. In that case call none, and give an answer."""
_CALLS_OR_QUESTION = f'Reply with one JSON object: {_CALLS}, or if you lack a value, {{"answer": "your words"}}'
_ONLY_CALLS = f"{MUST_CALL} Reply with one JSON object: {_CALLS}"
# What could be a tag or a template's special token. In JSON these occur only inside strings.
_MARKUP = re.compile(r"<(?![\s=\d])|\[(?=/|[A-Z]{2}|e~)|[✿◁\x85\u2028\u2029]")


class Prompt:
    """The model writes its calls between tags, and its answer as it likes."""

    def __init__(
        self, functions: Sequence[Json], choice: ToolChoice, hosted: Sequence[Json] = (), tag: str = TAG
    ) -> None:
        """`hosted` are the tools that the server runs itself, and that stay in the request."""
        self.hosted = list(hosted)
        self.functions = [function for function in functions if choice.allows(function["name"])]
        """Those that may be called."""
        if choice.names and not self.functions:
            raise ValueError(f"tool_choice names no tool that is offered: {list(choice.names)}")
        self._choice = choice
        self._tag = tag

    @property
    def instructions(self) -> str:
        """For the system prompt."""
        if not self.functions:
            return ""
        tools = "\n".join(_inert(without(function, "strict")) for function in self.functions)
        return _TOOLS.format(tools=tools, form=self.form)

    @property
    def form(self) -> str:
        """How to reply."""
        return _TAGGED_FORM.format(
            tag=self._tag,
            how_many=_ONE_CALL if self._choice.is_single else "",
            when=f"{MUST_CALL} Write" if self._choice.mode == "required" else _AS_NEEDED,
        )

    def calls(self, calls: Sequence[tuple[str, object]]) -> str:
        """Those of one turn, each as a name and arguments."""
        return "\n".join(f"<{self._tag}>{_call(*each)}</{self._tag}>" for each in calls)

    def result(self, name: str | None, text: str, *, is_last: bool) -> str:
        """`is_last` says that it ends the history."""
        told = f"The tool {_inert(name or 'tool')} returned: {_inert_text(text)}"
        if not (is_last and self.functions):
            return told
        return f"{told}\n\n{MUST_CALL if self._choice.mode == 'required' else _GO_ON}"


class GuidedPrompt(Prompt):
    """The whole reply is one JSON object, with calls or with an answer, so that a schema can hold the model to it."""

    @property
    def form(self) -> str:
        form = _ONLY_CALLS if self._choice.mode == "required" else _CALLS_OR_ANSWER
        return form + _ONE_CALL if self._choice.is_single else form

    @property
    def form_for_retry(self) -> str:
        """For a model that has its server's tools, and has just been told what was wrong with its call."""
        return _ONLY_CALLS if self._choice.mode == "required" else _CALLS_OR_QUESTION

    def calls(self, calls: Sequence[tuple[str, object]]) -> str:
        return f'{{"calls": [{", ".join(_call(*each) for each in calls)}]}}'

    def result(self, name: str | None, text: str, *, is_last: bool) -> str:
        """Whatever words follow a result, the model takes them as its cue to answer, though steps are left."""
        return super().result(name, text, is_last=False)


def _call(name: str, arguments: object) -> str:
    text = _inert_text(arguments or "{}") if isinstance(arguments, str) else _inert(arguments or {})
    return f'{{"name": {_inert(name)}, "arguments": {text}}}'


def _inert(value: Any) -> str:
    """One line of JSON that can neither close our framing nor pose as a turn."""
    return _defused(dumps(value, ensure_ascii=False))


def _inert_text(text: str) -> str:
    """The same for text. If it is JSON already, it is not encoded again."""
    return _inert(text) if loads(text) is None else _defused(re.sub(r"[\r\n]\s*", " ", text.strip()))


def _defused(json_text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


# A request's plainest form, which nearly every server takes and nearly every template shows in full. It loses nothing
# that anyone said, and making it plain again changes nothing. Each function here leaves alone a request that is already
# plain in its respect.

GO_ON = "Go on."
_NO_RESULT = "This call has no result. It may have been cancelled."
_MEDIA = "The tool also returned this:"
_NO_TOOLS = Prompt([], ToolChoice())
_PLAIN_ID = re.compile(r"[A-Za-z0-9]{9}")  # Mistral takes no other
_MEDIA_TYPES = ("image", "image_url", "input_image", "document", "file", "input_file", "input_audio")


def with_plain_history(request: Request) -> Request:
    """One system message at the start, then turns that alternate. A call has a turn, an id and a result of its own."""
    ids: set[str] = set()
    turns = [turn for each in rounds_of(request) for turn in _plain_round(each, request, ids)]
    plain = request.with_turns([_plain_turn(turn) for turn in turns if not _is_empty(turn, request)])
    if request.last_speaker == "tool" and plain.last_speaker == "assistant":  # or the model would continue its words
        plain = plain.with_turns([*plain.turns, request.said("user", GO_ON)])
    return _alternating(with_one_system_message(plain))


def with_calls_as_text(request: Request) -> Request:
    """For a template that shows the tools, but not the model's own calls to them."""
    has_calls = any(map(request.calls_in, request.turns))
    return with_plain_history(request.with_turns(list(_as_text(request.turns, request)))) if has_calls else request


def emulated(request: Request, prompt: Prompt) -> Request:
    """With the tools in the system message, and earlier calls and results as text."""
    request = request.without_tools()
    turns = list(_as_text(request.turns, request, prompt))
    if prompt.instructions:
        turns.append(request.said("system", prompt.instructions))
    plain = with_plain_history(request.with_turns(turns))
    return plain.changed(tools=prompt.hosted) if prompt.hosted else plain


def with_one_system_message(request: Request) -> Request:
    """It stays where the caller has put it. A server stores a turn, but not a field."""
    field = request.system_field or ""
    own = request.body.get(field)
    places = [place for place, turn in enumerate(request.turns) if _is_instruction(turn, request)]
    if not places or (places == [0] and not own):
        return request
    if isinstance(own, list):  # its blocks may be marked for a cache
        text, others = _system_apart(request.changed(**{field: None}))
        return request.with_turns(others).changed(**{field: [*own, {"type": "text", "text": f"\n\n{text}"}]})
    text, others = _system_apart(request)
    if own or (field and places[0] > 0):
        return request.with_turns(others).changed(**{field: text})
    return request.with_turns([request.said("system", text), *others])


def with_no_system_message(request: Request) -> Request:
    text, others = _system_apart(request)
    if not text:
        return request.with_turns(others)
    turns = [*request.merged([request.said("user", text), *others[:1]]), *others[1:]]
    return type(request)(without(request.with_turns(turns).body, request.system_field or ""))


def digest(text: str, length: int) -> str:
    """The same in each request, so that the server's prompt cache keeps working."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


# Calls and results


def _plain_round(past: Round, request: Request, ids: set[str]) -> Iterator[Json]:
    """`ids` are those that earlier calls have taken."""
    results = {id(call): result for call, result in past.answered}
    strays = past.strays
    media: list[Json] = []
    if request.continues_stored_history:  # their calls are with the server
        yield from map(request.turn_with_result, strays)
        strays = []
    for turn in past.turns:
        if not (request.calls_in(turn) or request.results_in(turn)):
            yield turn
        for position, call in enumerate(request.calls_in(turn)):
            call_id = _plain_id(call.get(request.keys.call_id), ids)
            yield request.turn_with_call(_plain_call(call, call_id, request), turn if position == 0 else None)
            result = results.get(id(call)) or request.results_in(request.result_for(call, _NO_RESULT))[0]
            result, shown = _media_apart(result, request)
            media += shown
            yield request.turn_with_result({**result, request.keys.result_id: call_id})
    if strays:
        yield from _as_text(list(map(request.turn_with_result, strays)), request)
    if media:
        yield _users_turn(_MEDIA, media, request)


def _plain_id(given: object, taken: set[str]) -> str:
    plain = str(given)
    while plain in taken or not _PLAIN_ID.fullmatch(plain):
        plain = digest(f"{plain} {len(taken)}", 9)
    taken.add(plain)
    return plain


def _plain_call(call: Json, call_id: str, request: Request) -> Json:
    """Servers read the history's arguments as an object, so any others go inside one. A custom tool's are free text."""
    call = {**call, request.keys.call_id: call_id}
    if isinstance(request.arguments_of(call), dict) or str(call.get("type")).startswith("custom"):
        return call
    function = function_of(call)
    arguments = function.get(request.keys.arguments)
    wrapped = {"unreadable": arguments} if arguments else {}
    written = exact_json.dumps(wrapped, ensure_ascii=False) if request.has_text_arguments else wrapped
    mended = {**function, request.keys.arguments: written}
    return mended if function is call else {**call, "function": mended}


def _media_apart(result: Json, request: Request) -> tuple[Json, list[Json]]:
    parts = parts_of(result.get(request.keys.result))
    media = [part for part in parts if part.get("type") in _MEDIA_TYPES]
    others = [part for part in parts if part.get("type") not in _MEDIA_TYPES]
    content = text_of(others) if all("text" in part for part in others) else others
    return {**result, request.keys.result: content}, media


def _as_text(turns: Sequence[Json], request: Request, prompt: Prompt = _NO_TOOLS) -> Iterator[Json]:
    names: dict[object, str] = {}
    for turn in turns:
        calls, results = request.calls_in(turn), request.results_in(turn)
        if calls:
            shown = list(map(request.name_and_arguments, calls))
            names.update(
                (call.get(request.keys.call_id) or "", name) for call, (name, _) in zip(calls, shown, strict=True)
            )
            yield request.turn_with_words(turn, prompt.calls(shown))
        elif not results:
            yield turn
        for result in results:
            name = names.get(result.get(request.keys.result_id)) or result.get("name") or result.get("tool_name")
            told = prompt.result(name, request.words_in(result), is_last=turn is turns[-1] and result is results[-1])
            fields = {key: result[key] for key in request.growing_fields if result.get(key)}
            _, media = _media_apart(result, request)
            yield {**fields, **_users_turn(told, media, request, result.get("cache_control"))}


def _users_turn(text: str, media: list[Json], request: Request, caching: object = None) -> Json:
    part = {"type": request.text_type, "text": text, **({"cache_control": caching} if caching else {})}
    return {"role": "user", "content": [part, *media] if media or caching else text}


# Turns and their order


def _is_empty(turn: Json, request: Request) -> bool:
    content = joined_content(turn.get("content"))
    has_content = content.strip() if isinstance(content, str) else content
    has_more = request.calls_in(turn) or any(map(turn.get, ("images", "audio", "refusal", "function_call")))
    return turn.get("role") == "assistant" and not (has_content or has_more)


def _plain_turn(turn: Json) -> Json:
    if not turn.get("tool_calls"):
        turn = without(turn, "tool_calls")
    if turn.get("role") == "developer" and "tools" not in turn:
        turn = {**turn, "role": "system"}
    parts = parts_of(turn.get("content"))
    is_only_text = parts and all(without(part, "text") == {"type": "text"} for part in parts)
    return {**turn, "content": joined_content(*([part] for part in parts))} if is_only_text else turn


def _is_instruction(turn: Json, request: Request) -> bool:
    """A system message that adds or withdraws tools is more than its text, and stays where it is."""
    return request.role_of(turn) == "system" and not request.tool_changes_in(turn)


def _system_apart(request: Request) -> tuple[str, list[Json]]:
    """All that the system says, and the other turns."""
    contents = [request.body.get(request.system_field or "")]
    contents += [turn.get("content") for turn in request.turns if _is_instruction(turn, request)]
    text = "\n\n".join(filter(None, (text_of([part]) for content in contents for part in parts_of(content))))
    return text, [turn for turn in request.turns if not _is_instruction(turn, request)]


def _alternating(request: Request) -> Request:
    turns = []
    last_role = None
    for turn in request.merged(request.turns):
        role = request.role_of(turn)
        if role == "user" and last_role == "tool":
            turns.append(request.said("assistant", NO_ANSWER))
        elif role == "assistant" and last_role is None and not request.continues_stored_history:
            turns.append(request.said("user", GO_ON))
        if role not in ("system", "other"):
            last_role = role
        turns.append(turn)
    return request.with_turns(turns)
