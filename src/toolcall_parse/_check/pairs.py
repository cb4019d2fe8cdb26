"""A task of several steps, attempted by the same loop with this library and without it."""

from __future__ import annotations

import contextlib
import json
import re
from typing import NamedTuple

from .._protocols.values import SHAPE_ERRORS, loads
from .._reply import Json
from .._results import ToolCallError
from .._turn.errors import message_in
from .agent import MAX_TOKENS, RequestError, Transcript, attempt
from .missions import Mission
from .plain import with_tagged_calls
from .trial import Model
from .wrapped import Response

_CALL_ID = re.compile(r'"(id|tool_call_id)": "[^"]*"')
_NO_REPLY = "the response is not a chat completion"


class Pair(NamedTuple):
    mission: Mission
    wrapped: Transcript
    plain: Transcript


def attempt_both(mission: Mission, model: Model, sample: int) -> Pair:
    """The two get one reply for one request, so that they part only where the library makes a difference."""
    replies: dict[str, Response] = {}
    fields = {**model.fields_for(sample), "max_tokens": MAX_TOKENS}

    def post(body: Json) -> Response:
        key = request_key(body)
        if key not in replies:
            replies[key] = model.post(body)
        return replies[key]

    def ask_plain(messages: list[Json], tools: list[Json]) -> Json:
        return with_tagged_calls(_message_of(post({**fields, "messages": messages, "tools": tools})))

    def ask_wrapped(messages: list[Json], tools: list[Json]) -> Json:
        try:
            return _message_of(model.wrapper.post({**fields, "messages": messages, "tools": tools}, post))
        except ToolCallError:
            raise RequestError("the model made no valid call, and gave no answer") from None
        except SHAPE_ERRORS:
            raise RequestError(_NO_REPLY) from None

    plain = attempt(mission, ask_plain)
    return Pair(mission, attempt(mission, ask_wrapped), plain)


def request_key(body: Json) -> str:
    """The same for two requests that differ only in the ids of their calls, which are random."""
    return _CALL_ID.sub("", json.dumps(body, sort_keys=True))


def _message_of(response: Response) -> Json:
    body = loads(response.body)
    if response.status != 200:
        reason = message_in(body or response.body.decode(errors="replace"))
        raise RequestError(f"status {response.status}: {reason[:200] or 'no message'}")
    with contextlib.suppress(*SHAPE_ERRORS):
        message = dict(body["choices"][0]["message"])
        if all(map(_is_in_shape, message.get("tool_calls") or ())):
            return message
    raise RequestError(_NO_REPLY)


def _is_in_shape(call: Json) -> bool:
    return all(isinstance(part, str) for part in (call["id"], call["function"]["name"], call["function"]["arguments"]))
