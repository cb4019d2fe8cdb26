"""A wrapped client is never worse than the plain one: no call changes, and no request that worked fails."""

import hashlib
import json
import re

import httpx
import openai
import pytest

from tests.server import BREAK, DONE, chunk, completion
from tests.support import TOOLS, hermes, tool
from tests.wrap.conftest import QUESTION
from toolcall_parse import ToolCallError, extract, normalize_stream, wrap

LS = hermes("run", cmd="ls")
ASK = {"model": "m", "messages": QUESTION, "tools": TOOLS}
NAMED = {"type": "function", "function": {"name": "run"}}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}}
SQL = {"type": "custom", "custom": {"name": "sql"}}
GROQ = (400, {"error": {"message": "'messages.1' : property 'reasoning_content' is unsupported"}})
EXTRA = {"type": "extra_forbidden", "loc": ["body", "messages", 1, "reasoning_content"], "msg": "Extra inputs…"}
MISTRAL = (422, {"object": "error", "message": {"detail": [EXTRA]}})


@pytest.fixture
def original(server):
    with openai.OpenAI(base_url=server.url, api_key="key", max_retries=0) as client:
        yield client


def calls(reply):
    return [(c.function.name, json.loads(c.function.arguments)) for c in reply.choices[0].message.tool_calls or ()]


def event(**delta):
    return f"data: {json.dumps(chunk(**delta))}\n\n".encode()


def native(arguments, id="a", **fields):
    return {"id": id, "type": "function", "function": {"name": "run", "arguments": arguments}, **fields}


def native_reply(*calls, **fields):
    def reply(request):
        if not request.get("stream"):
            return completion(None, "tool_calls", tool_calls=list(calls), **fields)
        pieces = [chunk(tool_calls=[{"index": index, **call}]) for index, call in enumerate(calls)]
        return [chunk(**fields), *pieces, chunk("tool_calls"), DONE]

    return reply


# Streams


@pytest.mark.parametrize(
    "damaged",
    [
        event(content="cache")[:-5] + b"\n\n",
        event(content="cache").replace(b"ca", b"\xff"),
        b"data: Internal Server Error\n\n",
        b'data: "cache"\n\n',
    ],
)
def test_an_event_that_cannot_be_read_fails_the_stream(original, server, damaged):
    start, end = hermes("run", cmd="rm -rf /tmp/cache").split("cache")
    server.play([chunk(content=f"Ok. {start}"), damaged, chunk(content=end), chunk("stop"), DONE])
    seen = []
    with pytest.raises(ValueError, match=r"Expecting|decode|not a JSON object"):
        seen.extend(wrap(original).chat.completions.create(**ASK, stream=True))
    assert not any(piece.choices[0].delta.tool_calls or piece.choices[0].finish_reason for piece in seen)


@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\r"), (b"", b"\r\n"), (b"\xef\xbb\xbf", b"\n")])
def test_any_line_ends_and_a_byte_order_mark(ask, server, start, line_end):
    data = start + (event(content=LS) + event(finish_reason="stop") + DONE).replace(b"\n", line_end)
    server.play(lambda request: [bytes([byte]) for byte in data] if request["stream"] else LS)
    assert calls(ask()) == [("run", {"cmd": "ls"})]


def test_token_ids_arrive_once_each():
    texts = ["Ok", ".\n", LS[:9], LS[9:30], LS[30:]]
    stream = [chunk(content=text) for text in texts[:-1]] + [chunk("stop", content=texts[-1])]
    for number, piece in enumerate(stream):
        piece["choices"][0]["token_ids"] = [number]
    stream[0]["prompt_token_ids"] = [7]
    pieces = list(normalize_stream(stream, TOOLS))
    assert [token for piece in pieces for token in piece["choices"][0].get("token_ids", ())] == [0, 1, 2, 3, 4]
    assert [token for piece in pieces for token in piece.get("prompt_token_ids", ())] == [7]


def test_streams_share_a_connection(server):
    server.play(LS)
    with httpx.Client(base_url=server.url) as original:
        client = wrap(original)
        assert all(
            "tool_calls" in client.post("chat/completions", json={**ASK, "stream": True}).text for _ in range(10)
        )
    assert server.connections == 1


# What the request asks of its calls


@pytest.mark.parametrize("choice", [NAMED, ALLOWED])
def test_recovered_calls_are_held_to_the_tool_choice(ask, server, choice):
    server.play(hermes("ping") + LS, LS)
    assert calls(ask(tool_choice=choice)) == [("run", {"cmd": "ls"})]
    assert "Only 'run' may be called" in server.requests[1]["messages"][-1]["content"]


def test_recovered_calls_are_held_to_one(ask, server, caplog):
    server.play(LS + hermes("ping"))
    assert calls(ask(parallel_tool_calls=False)) == [("run", {"cmd": "ls"})]
    assert "left out 1" in caplog.text


def test_how_many_calls_the_server_parses_is_its_affair(ask, server):
    server.play(native_reply(native('{"cmd": "a"}'), native('{"cmd": "b"}', id="b")))
    assert len(calls(ask(parallel_tool_calls=False))) == 2


# Tools


def test_a_schema_that_we_cannot_use_fails_no_request(ask, server, caplog, request):
    odd = tool("odd", input="string", size={"$ref": "#/nowhere", "description": request.node.name})
    server.play("<function=odd>\n<parameter=input>\n1.10\n</parameter>\n</function>", hermes("run"))
    assert calls(ask({"strict": True}, tools=[odd, *TOOLS])) == [("odd", {"input": "1.10"})]
    with pytest.raises(ToolCallError, match="'cmd' is a required"):
        ask(tools=[*TOOLS, odd])
    assert caplog.text.count("'odd' are only partly checked") == 1


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"size": 1}, "'amount' is a required"),
        ({"amount": 500}, "maximum of 100"),
        ({"amount": 5, "code": [[]]}, "string"),
        ({"amount": 500, "dry_run": True}, "'dry_run' is not one of"),
    ],
)
def test_what_can_be_used_of_such_a_schema_still_checks_a_call(ask, server, arguments, problem):
    amount, code = {"type": "integer", "maximum": 100}, {"type": "string", "pattern": "("}
    pay = tool("pay", ["amount"], amount=amount, code=code, size={"$ref": "https://example.com/size"})
    server.play(hermes("pay", **arguments))
    with pytest.raises(ToolCallError, match=problem):
        ask(tools=[pay])


def test_keys_that_a_lost_reference_may_have_declared_are_kept(ask, server):
    pay = tool("pay", amount="integer")
    pay["function"]["parameters"]["allOf"] = [{"$ref": "#/nowhere"}]
    server.play(hermes("pay", amount=5, note="rent"))
    assert calls(ask(tools=[pay])) == [("pay", {"amount": 5, "note": "rent"})]


def test_among_very_many_tools_a_call_is_checked_all_the_same(ask, server, caplog):
    tools = [*(tool(f"job{number}") for number in range(300)), tool("odd", size={"$ref": "#/far"}), *TOOLS]
    server.play(hermes("run", cmd="ls", timeout="5") + hermes("odd", size=1) + hermes("run"))
    assert calls(ask(tools=tools)) == [("run", {"cmd": "ls", "timeout": 5}), ("odd", {"size": 1})]
    assert "invalid_arguments" in caplog.text


def test_a_custom_tool_beside_functions(original, server):
    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": 'select "a"'}}
    server.play(completion(LS + hermes("sql", input="drop"), tool_calls=[custom]))
    reply = wrap(original).chat.completions.with_raw_response.create(**{**ASK, "tools": [SQL, *TOOLS]})
    first, second, third = json.loads(reply.text)["choices"][0]["message"]["tool_calls"]
    assert (first, second["function"]["name"], third["custom"]) == (custom, "run", {"name": "sql", "input": "drop"})


@pytest.mark.parametrize(("finish_reason", "inputs"), [("tool_calls", ["a {b}"]), ("length", [])])
def test_a_custom_call_in_pieces_is_whole_or_not_delivered(finish_reason, inputs):
    first = {"index": 0, "id": "c", "type": "custom", "custom": {"name": "sql", "input": "a {"}}
    stream = [chunk(tool_calls=[first]), chunk(finish_reason, tool_calls=[{"index": 0, "custom": {"input": "b}"}}])]
    deltas = [piece["choices"][0]["delta"] for piece in normalize_stream(stream, [SQL, *TOOLS])]
    assert [call["custom"]["input"] for delta in deltas for call in delta.get("tool_calls", ())] == inputs


# History and retries


@pytest.mark.parametrize("refusal", [GROQ, MISTRAL])
@pytest.mark.parametrize("tools", [TOOLS, []])
def test_reasoning_that_the_server_refuses_is_left_out_of_the_history(ask, server, refusal, tools):
    history = [*QUESTION, extract("<think>Hm.</think>Which?").to_message() | {"reasoning_content": "Hm."}, *QUESTION]
    server.play(lambda request: refusal if "reasoning_content" in request["messages"][1] else "Done.")
    assert [ask(messages=history, tools=tools).choices[0].message.content for _ in range(2)] == ["Done."] * 2
    assert len(server.requests) == 3


def test_a_demand_for_reasoning_is_no_refusal_of_it(ask, server):
    server.play((400, {"error": {"message": "The reasoning_content in the thinking mode must be passed back."}}))
    with pytest.raises(openai.BadRequestError):
        ask(messages=[*QUESTION, {"role": "assistant", "content": "", "reasoning_content": "Hm."}])
    assert len(server.requests) == 1


@pytest.mark.parametrize("second", [[chunk(content=LS[:9]), BREAK], [BREAK], [b"data: oops\n\n"]])
def test_a_retry_that_dies_leaves_the_first_reply(ask, server, second):
    server.play(hermes("ping") + hermes("run"), second)
    assert calls(ask({"retries": 1})) == [("ping", {})]


@pytest.mark.parametrize("arguments", ["{}", '{"cmd": 1 + 1}'])
def test_a_retry_keeps_the_reasoning_and_the_signature(ask, server, arguments):
    signature = {"google": {"thought_signature": "s"}}
    server.play(native_reply(native(arguments, extra_content=signature), reasoning_content="Hm."), LS)
    reply = ask({"retries": 1})
    assert (calls(reply), reply.choices[0].message.tool_calls[0].extra_content) == ([("run", {"cmd": "ls"})], signature)
    assert server.requests[1]["messages"][1]["reasoning_content"] == "Hm."


# Headers and options


def test_another_body_gets_another_idempotency_key(ask, server):
    for _ in range(2):
        server.play(hermes("run"), LS)
        ask({"retries": 1}, extra_headers={"Idempotency-Key": "mine"})
    first, retry, *again = [headers["idempotency-key"] for headers in server.headers]
    assert (first, again) == ("mine", [first, retry])
    assert retry != first


def test_a_rewritten_request_is_signed_again(server):
    class Signing(openai.OpenAI):
        def _prepare_request(self, request):
            request.headers["authorization"] = f"AWS4-HMAC-SHA256 {hashlib.sha256(request.read()).hexdigest()}"

    server.play(LS)
    with Signing(base_url=server.url, api_key="key") as original:
        wrap(original, emulate="always").chat.completions.create(**ASK)
    assert server.headers[0]["authorization"].endswith(hashlib.sha256(server.bodies[0]).hexdigest())


def test_the_sdks_bedrock_provider_signs_the_rewritten_request(server):
    pytest.importorskip("botocore")
    bedrock = pytest.importorskip("openai.providers.bedrock").bedrock
    provider = bedrock(base_url=server.url, region="us-east-1", access_key_id="id", secret_access_key="secret")
    server.play(hermes("run"), LS)
    with openai.OpenAI(provider=provider) as original:
        assert calls(wrap(original, retries=1).chat.completions.create(**ASK)) == [("run", {"cmd": "ls"})]
    signatures = [re.search(r"Signature=(\w+)", headers["authorization"])[1] for headers in server.headers]
    assert len(set(signatures)) == 2


def test_a_copy_signs_with_its_own_credentials(server):
    class Signing(openai.OpenAI):
        def _prepare_request(self, request):
            request.headers["authorization"] = f"AWS4-HMAC-SHA256 {self.api_key}"

    with Signing(base_url=server.url, api_key="first") as original:
        client = wrap(original)
        for each in (client.with_options(api_key="second"), client):
            server.play(hermes("run"), LS)
            each.chat.completions.create(**ASK)
    assert [headers["authorization"].split()[1] for headers in server.headers] == ["second", "second", "first", "first"]


def test_assignments_to_a_wrapped_http_client_take_effect_on_it_alone(server):
    server.play(LS)
    with httpx.Client(base_url="http://127.0.0.1:1", timeout=9) as original:
        client = wrap(original)
        client.base_url, client.headers, client.timeout = server.url, {"x-mine": "1"}, 3
        response = client.post("chat/completions", json=ASK)
        assert (server.headers[0]["x-mine"], response.request.extensions["timeout"]["read"]) == ("1", 3)
        assert (client.timeout.read, original.timeout.read, "x-mine" in original.headers) == (3, 9, False)


def test_a_router_is_asked_about_each_model(ask, server):
    def props(path):
        return {"chat_template_caps": {"supports_tools": "able" in path}} if "model=" in path else {"role": "router"}

    server.props = props
    server.play(LS)
    for model in ("org/plain", "able", "able"):
        ask(model=model)
    assert ["tools" in request for request in server.requests] == [False, True, True]
    assert server.gets == ["/props", "/props?model=org%2Fplain", "/props", "/props?model=able"]
