"""A request's plainest form, which nearly every server takes and nearly every template shows in full.

It loses nothing that anyone said, and making it plain again changes nothing. Each function here leaves alone a request
that is already plain in its respect.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence

from .._core import exact_json
from .._core.reply import Json, without
from .._results import NO_ANSWER
from .._wire.base import Request, Round, ToolChoice, rounds_of
from .._wire.values import function_of, joined_content, parts_of, text_of
from .prompts import Prompt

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
