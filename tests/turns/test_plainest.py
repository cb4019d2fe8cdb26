"""A request's plainest form, and what a llama-server's template makes it need."""

import copy
import itertools
import json
import re

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import sdks, wire
from tests.server import completion
from tests.turns.support import ASK, step
from toolcall_parse import wrap
from toolcall_parse._agent import schemas
from toolcall_parse._agent.remedies import PLAINEST, mended
from toolcall_parse._wire import protocol_at
from toolcall_parse._wire.base import rounds_of

IMAGE = {
    "chat": {"type": "image_url", "image_url": {"url": "data:,picture"}},
    "responses": {"type": "input_image", "image_url": "data:,picture"},
    "messages": {"type": "image", "source": {"type": "url", "url": "data:,picture"}},
}
ids = st.sampled_from(["", "call_0", "call_1", "abcDEF123"])
calls = st.tuples(ids, st.sampled_from(["whole", "broken", "no result", "no call", "image"]))
moves = st.lists(st.sampled_from(["user", "assistant", "system", "developer", "empty"]) | st.lists(calls, min_size=1))


def together(api, turns):
    """Calls, or results, as one reply has them."""
    key = {"messages": "content", "responses": None}.get(api, "tool_calls")
    return [{**turns[0], key: [part for turn in turns for part in turn[key]]}] if turns and key in turns[0] else turns


def history_of(api, moves):
    """Each word begins with its speaker."""
    history = []
    for number, move in enumerate(moves):
        if isinstance(move, str):
            role = "assistant" if move == "empty" else move
            history.append(
                {"role": role, "content": "" if move == "empty" else f"{role.replace('developer', 'system')}_{number}"}
            )
            continue
        made, results = [], []
        for position, (call_id, kind) in enumerate(move):
            word, answer = f"assistant_{number}_{position}", f"tool_{number}_{position}"
            if kind == "image" and api in IMAGE:
                answer = [{"type": "input_text" if api == "responses" else "text", "text": answer}, IMAGE[api]]
            call, result = step(api, call_id, "files.run", f'{{"{word}' if kind == "broken" else {"cmd": word}, answer)
            made += [call] * (kind != "no call")
            results += [result] * (kind != "no result")
        history += together(api, made) + together(api, results)
    return history


def words_of(speaker, body):
    return re.findall(rf"{speaker}(?:_\d+)+", json.dumps(body))


@pytest.mark.parametrize("api", wire.APIS)
@given(moves=moves)
def test_the_plainest_form_loses_nothing_and_is_plain(api, moves):
    path = wire.PATHS[api]
    body = sdks.request_for(api, history_of(api, moves))
    before = copy.deepcopy(body)
    plain = mended(protocol_at(path).request_of(path, body), PLAINEST)
    assert body == before
    assert mended(plain, PLAINEST).body == plain.body

    for speaker in "user", "assistant", "system":
        assert words_of(speaker, plain.body) == words_of(speaker, body)
    assert sorted(words_of("tool", plain.body)) == sorted(words_of("tool", body))  # each follows its own call
    assert json.dumps(plain.body).count("picture") == json.dumps(body).count("picture")

    made = [call for turn in plain.turns for call in plain.calls_in(turn)]
    assert len({call[plain.keys.call_id] for call in made}) == len(made)
    assert "system" not in map(plain.role_of, plain.turns[1:])
    for past in rounds_of(plain):
        assert len(past.answered) == sum(len(plain.calls_in(turn)) for turn in past.turns) <= 1
        assert not past.strays
        assert "picture" not in json.dumps(past.answered)


STRING = {"type": "string"}
NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}


@pytest.mark.parametrize(
    ("member", "plain"),
    [
        ({"type": ["string", "null"], "default": None}, STRING),
        ({"anyOf": [{"type": "null"}, STRING], "description": "A."}, {**STRING, "description": "A."}),
        ({"type": ["integer", "number"]}, {"type": "number"}),
        ({"oneOf": [{**STRING, "const": "a"}, {**STRING, "enum": ["b"]}]}, {**STRING, "enum": ["a", "b"]}),
        (
            {"allOf": [{"$ref": "#/$defs/Node"}]},
            {"type": "object", "properties": {"next": {"type": "object"}}, "required": []},
        ),
        ({"$ref": "#/$defs/Node"}, {"type": "object", "properties": {"next": {"type": "object"}}}),
        ({"$ref": "#"}, {"type": "object"}),
        ({"enum": [{"$ref": "data"}]}, {"enum": [{"$ref": "data"}]}),
    ],
)
def test_a_plain_schema(member, plain):
    schema = {"type": "object", "properties": {"$ref": member}, "$defs": {"Node": NODE}}
    assert schemas.plain(schema) == {"type": "object", "properties": {"$ref": plain}}


def test_a_value_that_may_be_null_is_not_forced():
    schema = {"properties": {"a": {"anyOf": [STRING, {"type": "null"}]}, "b": STRING}, "required": ["a", "b"]}
    assert schemas.plain(schema)["required"] == ["b"]


def test_references_cannot_multiply_a_schema():
    levels = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "ab"}} for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels}
    assert len(str(schemas.plain(schema))) < 10 * len(str(schema))


# Templates, each as a function that leaves something out of a request


def without_late_system(request):
    return request.get("tools"), [
        turn for n, turn in enumerate(request["messages"]) if not n or turn["role"] != "system"
    ]


def with_first_calls(request):
    return request.get("tools"), [
        {**turn, "tool_calls": turn.get("tool_calls", [])[:1]} for turn in request["messages"]
    ]


def without_calls(request):
    return request.get("tools"), [turn.get("content") for turn in request["messages"]]


def without_tools(request):
    return [turn.get("content") for turn in request["messages"]]


def without_system(request):
    return [turn.get("content") for turn in request["messages"] if turn["role"] != "system"]


ANYONE = "(?:system|user|assistant|tool)"
HISTORY = history_of("chat", ["system", "user", [("a", "whole"), ("b", "whole")], "system", "user"])


def ask_llama_server(template, history, capabilities=None, dropped=None):
    """The samples that it rendered, and the requests that it served."""
    samples, served = [], []
    numbers = itertools.count()

    def serve(request):
        if next(numbers) == dropped:
            raise httpx.RemoteProtocolError("Server disconnected without sending a response.")
        if request.method == "GET":
            return httpx.Response(200, json={"chat_template": "…", "chat_template_caps": capabilities or {}})
        body = json.loads(request.content)
        if request.url.path != "/apply-template":
            served.append(body)
            return httpx.Response(200, json=completion("Done."))
        samples.append(body)
        return httpx.Response(200, json={"prompt": json.dumps(template(body))}) if template else httpx.Response(404)

    with httpx.Client(transport=httpx.MockTransport(serve)) as client:
        post = wrap(client).post
        replies = [post("http://llama/v1/chat/completions", json=sdks.request_for("chat", history)) for _ in range(2)]
    return samples, served, replies[0].json()


@pytest.mark.parametrize(
    "template", [without_late_system, with_first_calls, without_calls, without_tools, without_system]
)
def test_the_model_sees_what_its_template_would_leave_out(template):
    samples, (request, _), _ = ask_llama_server(template, HISTORY)
    prompt = template(request)
    assert sorted(words_of(ANYONE, prompt)) == sorted(words_of(ANYONE, HISTORY))
    assert "plan-trip" in json.dumps(prompt)
    assert ("tools" in request) == (template in (without_late_system, with_first_calls))
    assert ("response_format" in request) == (template is without_calls)
    assert "user_1" not in json.dumps(samples)


@pytest.mark.parametrize(("template", "history"), [(lambda request: request, HISTORY), (with_first_calls, [ASK])])
def test_a_request_that_the_template_keeps_stays_as_it_is(template, history):
    samples, served, reply = ask_llama_server(template, history)
    assert served == [sdks.request_for("chat", history)] * 2
    assert "toolcall_parse" not in reply
    assert len(samples) == len(set(map(json.dumps, samples)))


@pytest.mark.parametrize("dropped", range(4))
def test_a_question_whose_connection_is_dropped_is_asked_again(dropped):
    _, (request, _), _ = ask_llama_server(without_tools, HISTORY, dropped=dropped)
    assert "plan-trip" in json.dumps(without_tools(request))


def test_where_no_sample_is_rendered_the_servers_own_account_counts():
    _, (request, _), _ = ask_llama_server(None, HISTORY, {"supports_tool_calls": False})
    assert "assistant_2_1" in json.dumps(without_calls(request))


@pytest.mark.parametrize("is_ollama", [True, False])
def test_ollama_is_sent_references_inlined_and_reasoning_by_its_name(is_ollama, ask, server):
    server.version = {"version": "0.24.0"} if is_ollama else None
    server.play("Done.")
    parameters = {"type": "object", "properties": {"to": {"$ref": "#/$defs/Name"}}, "$defs": {"Name": STRING}}
    history = [ASK, {"role": "assistant", "content": "Hi.", "reasoning_content": "Hm."}, ASK]
    ask("chat", history=history, tools=[{"type": "function", "function": {"name": "f", "parameters": parameters}}])
    (request,) = server.requests
    assert (request["tools"][0]["function"]["parameters"]["properties"]["to"] == STRING) == is_ollama
    assert (request["messages"][1].get("reasoning") == "Hm.") == is_ollama


def test_llama_swap_is_asked_about_the_model_by_name():
    def serve(request):
        if request.method == "POST":
            return httpx.Response(200, json=completion(str("tools" in json.loads(request.content))))
        if request.url.params.get("model") == "m":
            return httpx.Response(200, json={"chat_template_caps": {"supports_tools": False}})
        return httpx.Response(404, text="no model id could be identified")

    with httpx.Client(transport=httpx.MockTransport(serve)) as client:
        reply = wrap(client).post("http://swap/v1/chat/completions", json=sdks.request_for("chat")).json()
    assert reply["choices"][0]["message"]["content"] == "False"
