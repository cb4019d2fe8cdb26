"""Histories and errors in each protocol's shape."""

import json

from tests import sdks, wire
from tests.wire import Said

LS = ("run", {"cmd": "ls"})
GOOD = Said(calls=[("run", '{"cmd": "ls"}')])
BAD = Said(calls=[("run", "{}")])
PEG = "The model produced output that does not match the expected peg-native format"
(ASK,) = sdks.QUESTION


def turns_in(request):
    return request.get("messages") or request["input"]


def error_body(api, message):
    if api == "ollama":
        return {"error": message}
    error = {"message": message, "type": "api_error"}
    return {"type": "error", "error": error} if api == "messages" else {"error": error}


def fails(api, message, status=500):
    return status, error_body(api, message)


def fails_late(api, message, said=None):
    """A stream breaks off with it, after all of `said`'s text. A whole request just gets the error."""

    def reply(request):
        if not request.get("stream", api == "ollama"):
            return fails(api, message)
        events = wire.events(api, said or Said())
        ends = ('"finish_reason": "', '.done"', '"response.completed"', '_stop"', '"message_delta"', '"done": true')
        last = next(n for n, event in enumerate(events) if any(end in json.dumps(event) for end in ends))
        named = {} if api in ("chat", "ollama") else {"type": "error"}
        return [*events[:last], {**named, **error_body(api, message)}]

    return reply


def step(api, call_id, name, arguments, result):
    """An earlier call and its result. With `None`, it has none."""
    results = wire.results(api, {call_id: result}) if result is not None else []
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    if api == "responses":
        return [{"type": "function_call", "call_id": call_id, "name": name, "arguments": text}, *results]
    if api == "messages":
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return [{"role": "assistant", "content": [block]}, *results]
    function = {"name": name, "arguments": arguments if api == "ollama" else text}
    return [{"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}, *results]


def named(api, name):
    if api == "chat":
        return {"type": "function", "function": {"name": name}}
    return {"type": "tool" if api == "messages" else "function", "name": name}


def choice(api, mode):
    return {"type": {"required": "any"}.get(mode, mode)} if api == "messages" else mode


def asks_for(api, schema):
    """The fields by which a request asks for an answer in JSON."""
    named = {"name": "answer", "schema": schema}
    return {
        "chat": {"response_format": {"type": "json_schema", "json_schema": named}},
        "responses": {"text": {"format": {"type": "json_schema", **named}}},
        "messages": {"extra_body": {"output_config": {"format": {"type": "json_schema", "schema": schema}}}},
        "ollama": {"format": schema},
    }[api]
