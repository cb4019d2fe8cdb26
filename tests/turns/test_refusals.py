"""Servers that refuse a request. Each scripted one applies the real one's rule, so any request that fits it passes."""

import copy
import json
import re
from itertools import pairwise

import httpx
import pytest

from tests import sdks, wire
from tests.server import BREAK
from tests.support import DEADLINE, TOOLS, hermes, tool
from tests.turns.support import ASK, BAD, GOOD, PEG, fails, named, step, turns_in
from tests.wire import APIS, Said
from toolcall_parse import Toolset, wrap

LATE_SYSTEM = "System message must be at the beginning."
BROKEN = '"arguments": "{\\"broken'
GRAMMAR = "Failed to initialize samplers: failed to parse grammar"


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def post(server, is_streamed):
    """Posts a body as it is, since the SDKs would tidy it up, and gives the response. It keeps one wrapped client."""
    with httpx.Client(base_url=server.url.removesuffix("/v1"), timeout=DEADLINE, verify=sdks.TLS) as plain:
        client = wrap(plain)

        def post(api, **fields):
            return client.post(wire.PATHS[api], json=sdks.request_for(api, stream=is_streamed, **fields))

        yield post


def plain_tools(api):
    parameters = {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}
    return Toolset([{"name": "run", "parameters": parameters}]).to_tools(api)


def refusing(api, *rules):
    """Each rule is a test for a bad request, and the message for it."""

    def reply(request):
        message = next((message for is_bad, message in rules if is_bad(request)), None)
        if message:
            return fails(api, message, 400)
        return GOOD if "tools" in request else hermes("run", cmd="ls")

    return reply


def has_call(response):
    return response.status_code == 200 and '"run"' in response.text


def said(role, text):
    return {"role": role, "content": text}


def roles(request):
    """As a template gets them, with "call" for a turn that has calls."""
    found = ["system"] if request.get("system") or request.get("instructions") else []
    for turn in turns_in(request):
        content = turn.get("content")
        kinds = [block["type"] for block in content] if isinstance(content, list) else []
        if turn.get("tool_calls") or turn.get("type") == "function_call" or "tool_use" in kinds:
            found.append("call")
        elif turn.get("type") == "function_call_output" or "tool_result" in kinds:
            found += ["tool", *["user"] * ("text" in kinds)]
        else:
            found.append(turn["role"])
    return found


def breaks_alternation(request):
    counted = [role for role in roles(request) if role in ("user", "assistant")]
    return any(role != ("user", "assistant")[number % 2] for number, role in enumerate(counted))


def holds(text):
    return lambda request: text in json.dumps(request)


def ids_in(request):
    return re.findall(r'"(?:tool_call_id|tool_use_id|call_id|id)": "([^"]*)"', json.dumps(request))


def histories(api):
    done = step(api, "call_0", "ping", {}, "pong 1")
    both = [said("system", "rule 1"), ASK, said("system", "rule 2")]
    return {
        "late system": (both, lambda r: "system" in roles(r)[1:], LATE_SYSTEM),
        "developer": (
            [said("developer", "rule 1"), ASK],
            lambda r: "developer" in roles(r),
            "Unexpected message role.",
        ),
        "any system": (both, lambda r: "system" in roles(r), "System role not supported"),
        "two users": ([said("user", "word 1"), ASK], breaks_alternation, "Conversation roles must alternate"),
        "greeting": ([said("assistant", "Hi."), ASK], breaks_alternation, "Conversation roles must alternate"),
        "user after tool": (
            [ASK, *done, said("user", "word 1")],
            lambda r: ("tool", "user") in pairwise(roles(r)),
            "Unexpected role 'user' after role 'tool'",
        ),
        "no user": ([said("system", "rule 1")], lambda r: "user" not in roles(r), "no user query found in messages"),
        "two assistants": (
            [ASK, said("assistant", "a"), said("assistant", "b")],
            lambda r: roles(r)[-2:] == ["assistant"] * 2,
            "Cannot have 2 or more assistant messages at the end of the list.",
        ),
        "empty turn": (
            [said("user", "word 1"), said("assistant", ""), ASK],
            holds('"content": ""'),
            "the message at position 1 with role 'assistant' must not be empty",
        ),
        "ids": (
            [ASK, *done],
            lambda r: len(set(ids_in(r))) != 1 or not re.fullmatch("[a-zA-Z0-9]{9}", ids_in(r)[0]),
            "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9.",
        ),
        "no result": (
            [ASK, *step(api, "a", "ping", {}, None), said("user", "word 1")],
            lambda r: any(first == "call" != second != "tool" for first, second in pairwise(roles(r))),
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each",
        ),
        "no call": (
            [ASK, *done[1:]],
            lambda r: "tool" in roles(r),
            "Message has tool role, but there was no previous assistant message with a tool call!",
        ),
        "channel tags": (
            [said("user", "word 1"), said("assistant", "<|channel|>final<|message|>word 2"), ASK],
            holds("<|channel|>"),
            "You have passed a message containing <|channel|> tags in the content field.",
        ),
        "parts": (
            [said("user", "word 1"), said("assistant", [{"type": "text", "text": "word 2"}]), ASK],
            holds('"type": "text"'),
            "Message content as a list is only supported for user messages",
        ),
    }


@pytest.mark.parametrize("name", histories("chat"))
def test_a_history_is_mended_with_no_word_lost_and_then_at_once(api, name, post, server):
    history, *rule = histories(api)[name]
    server.play(refusing(api, rule))
    assert has_call(post(api, history=history))
    refused, taken = server.requests
    assert len(taken["tools"]) == len(refused["tools"])
    for words in re.findall(r"(?:rule|word|pong) \d|List the files", json.dumps(history)):
        assert words in json.dumps(taken)
    assert has_call(post(api, history=history))
    assert len(server.requests) == (4 if name == "no user" else 3)


@pytest.mark.parametrize("name", histories("chat"))
def test_a_remembered_remedy_leaves_a_sound_request_alone(api, name, post, server):
    history, *rule = histories(api)[name]
    server.play(refusing(api, rule))
    post(api, history=history)
    sound = [ASK, *step(api, "abcDEF123", "ping", {}, "pong")]
    server.play(GOOD)
    post(api, history=sound)
    assert turns_in(server.requests[-1]) == sound


def with_arguments(arguments, **fields):
    call = {"id": "a", "type": "function", "function": {"name": "run", "arguments": arguments}}
    return [ASK, {"role": "assistant", "tool_calls": [call], **fields}, *wire.results("chat", {"a": "Done."})]


@pytest.mark.parametrize(
    ("fields", "is_bad", "message"),
    [
        (
            {"history": with_arguments('{"cmd": "l')},
            holds('"arguments": "{\\"cmd'),
            "Failed to parse tool call arguments as JSON",
        ),
        ({"history": with_arguments("")}, holds('"arguments": ""'), "invalid tool call arguments"),
        (
            {"history": with_arguments("[1]")},
            holds('"arguments": "[1]"'),
            "messages[1].function.arguments must be a JSON object",
        ),
        ({"history": with_arguments("{}")}, holds('"{}"'), "TypeError: Can only get item pairs from a mapping."),
        (
            {"history": [ASK, {**said("assistant", "Hi."), "tool_calls": []}, ASK]},
            holds('"tool_calls": []'),
            "Invalid 'messages[1].tool_calls': empty array. Expected an array with minimum length 1",
        ),
        (
            {"history": with_arguments("{}", content="On it.", thinking="Hm.")},
            holds("Hm."),
            "Cannot pass both content and thinking in an assistant message with tool calls!",
        ),
        (
            {"history": with_arguments("{}", reasoning="Hm.")},
            lambda request: request["messages"][1].get("reasoning_content") != "Hm.",
            "thinking is enabled but reasoning_content is missing in assistant tool call message at index 1",
        ),
        (
            {"history": with_arguments("{}")},
            lambda request: request.get("thinking") != {"type": "disabled"},
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
        (
            {"history": with_arguments("{}")},
            lambda request: not holds("skip_thought_signature_validator")(request),
            "Function call is missing a thought_signature in functionCall parts.",
        ),
        ({"reasoning_effort": "low"}, holds("reasoning_effort"), '"m" does not support thinking'),
        ({"grammar": 'root ::= "a"'}, holds("root"), "Cannot use custom grammar constraints with tools."),
        ({"tool_choice": "any"}, holds('"any"'), "Invalid value for `tool_choice`: any!"),
        (
            {
                "tool_choice": {
                    "type": "allowed_tools",
                    "allowed_tools": {"mode": "auto", "tools": [named("chat", "run")]},
                }
            },
            lambda request: holds("allowed_tools")(request) or len(request["tools"]) > 1,
            "Invalid value for `function`: `None`",
        ),
    ],
)
def test_other_refusals_in_chat(fields, is_bad, message, post, server):
    server.play(refusing("chat", (is_bad, message)))
    assert has_call(post("chat", **fields))
    assert 2 <= len(server.requests) <= 3
    assert "tools" in server.requests[-1]


def test_a_field_is_left_out_only_where_it_is_refused(server):
    server.play(refusing("chat", (lambda r: r["stream"] and "logprobs" in r, "logprobs is not supported with tools")))
    with sdks.client_for("chat", server.url) as plain:
        create = wrap(plain).chat.completions.create
        list(create(**sdks.request_for("chat"), logprobs=True, stream=True))
        create(**sdks.request_for("chat"), logprobs=True, stream=False)
    assert ["logprobs" in request for request in server.requests] == [True, False, True]


def test_broken_arguments_in_responses(post, server):
    server.play(refusing("responses", (holds(BROKEN), "failed to parse function call arguments")))
    assert has_call(post("responses", history=[ASK, *step("responses", "a", "run", '{"broken', "Done.")]))


@pytest.mark.parametrize("api", APIS[:3])
def test_a_refused_tool_choice_is_enforced_by_us(api, post, server):
    server.play(fails(api, "Thinking mode does not support this tool_choice", 400), "Hello!", GOOD)
    assert has_call(post(api, tool_choice=named(api, "run")))
    assert [(len(each["tools"]), "tool_choice" in each) for each in server.requests[1:]] == [(1, False)] * 2


# Tools

STRING = {"type": "string"}
KEPT = {"pattern": {**STRING, "maxLength": 20}, "format": {"enum": [{"pattern": "a"}]}}


def runs(**cmd):
    return [
        {
            "type": "function",
            "function": {"name": "run", "parameters": {"type": "object", "properties": {"cmd": cmd, **KEPT}}},
        }
    ]


def with_parameters(**parameters):
    return [{"type": "function", "function": {"name": "run", "parameters": parameters}}]


@pytest.mark.parametrize(
    ("tools", "bad", "message"),
    [
        (runs(**STRING, maxLength=9000), "9000", GRAMMAR),
        (runs(anyOf=[{**STRING, "pattern": "^\\w+$"}]), "w+$", GRAMMAR),
        (
            runs(**STRING, pattern="ls"),
            '"pattern": "ls"',
            "JSON schema conversion failed:\nPattern must start with '^'",
        ),
        (
            runs(**STRING, format="shell"),
            "shell",
            "The provided JSON schema contains features not supported by xgrammar.",
        ),
        (runs(**STRING, description=None), "null", "Failed to parse tools: type must be string, but is null"),
        (
            with_parameters(properties={"cmd": True, **KEPT}),
            '"cmd": true',
            "json: cannot unmarshal bool into Go struct field .tools.function.parameters.properties of type api.Tool",
        ),
        (with_parameters(properties={"cmd": "string", **KEPT}), '"cmd": "string"', 'Unrecognized schema: "string"'),
        (
            with_parameters(
                oneOf=[
                    {"properties": {"cmd": STRING}, "required": ["cmd"]},
                    {"properties": KEPT, "required": ["format"]},
                ]
            ),
            "oneOf",
            "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
        ),
    ],
)
def test_a_schema_loses_only_what_the_server_cannot_take(api, tools, bad, message, post, server):
    server.play(refusing(api, (holds(bad), message)))
    assert has_call(post(api, tools=sdks.tools_for(api, tools)))
    _, taken = server.requests
    assert json.dumps(KEPT)[1:-1] in json.dumps(taken["tools"])


def test_the_callers_schema_still_checks_the_call(api, post, server):
    server.play(fails(api, GRAMMAR, 400), Said(calls=[("run", '{"cmd": "rm"}')]), GOOD)
    assert '"rm' not in post(api, tools=sdks.tools_for(api, runs(**STRING, pattern="^ls"))).text.replace("\\", "")
    assert len(server.requests) == 3


def test_tools_that_no_change_gets_through_are_emulated_for_one_turn(api, post, server):
    server.play(refusing(api, (lambda request: "tools" in request, GRAMMAR)))
    assert has_call(post(api))
    assert has_call(post(api))
    assert ["tools" in request for request in server.requests] == [True, False] * 2


@pytest.mark.parametrize("in_text", [False, True])
@pytest.mark.parametrize("name", ["files.list", "files.read", "mcp__" + "long_" * 15])
def test_the_caller_sees_only_its_own_names(api, name, in_text, post, server):
    def reply(request):
        names = re.findall(r'"name": "([^"]*)"', json.dumps(request))
        if not all(re.fullmatch(r"[\w-]{1,64}", each) for each in names):
            return fails(api, "Invalid 'tools[0].function.name': string does not match pattern.", 400)
        first, second = (each.get("function", each)["name"] for each in request["tools"])
        assert first != second
        return hermes(first) if in_text else Said(calls=[(first, "{}")])

    server.play(reply)
    forced = {} if api == "ollama" else {"tool_choice": named(api, name)}
    history = [ASK, *step(api, "a", name, {}, "Done.")]
    response = post(api, tools=sdks.tools_for(api, [tool(name), tool("files_read")]), history=history, **forced)
    assert set(re.findall(r'"name": ?"([^"]*)"', response.text)) == {name}


def test_a_response_repeats_the_callers_request_and_not_ours(post, server):
    def reply(request):
        if "tools" in request:
            return fails("responses", "m does not support tools", 400)
        echo = wire.response([wire.message_item("Hi.")], instructions=request["instructions"], tools=[])
        return wire.response_events(echo) if request["stream"] else echo

    server.play(reply)
    text = post("responses").text
    assert ("You can call" in text, "plan-trip" in text) == (False, True)


# Emulation


def test_emulation_for_a_template_with_no_system_role(api, post, server):
    rules = [
        (lambda r: "tools" in r, "m does not support tools"),
        (lambda r: "system" in roles(r), "System role not supported"),
    ]
    server.play(refusing(api, *rules, (breaks_alternation, "Conversation roles must alternate")))
    assert has_call(post(api, history=[ASK, *step(api, "a", "ping", {}, "pong")]))
    assert roles(server.requests[-1]) == ["user", "assistant", "user"]
    assert "You can call these tools" in json.dumps(turns_in(server.requests[-1])[0])


def test_emulation_keeps_reasoning_and_a_results_images(post, server):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = with_arguments("{}", reasoning_content="Hm.")
    history[-1]["content"] = [{"type": "text", "text": "A cat."}, image]
    server.play(fails("chat", "m does not support tools", 400), "Nice.")
    post("chat", history=history)
    *_, attempt, result = server.requests[-1]["messages"]
    assert (attempt["reasoning_content"], result["content"][-1]) == ("Hm.", image)
    assert "A cat." in result["content"][0]["text"]


def test_the_enforcing_schema_has_no_bounds_that_a_grammar_cannot_take(post, server):
    server.play(fails("chat", "m does not support tools", 400), hermes("run", cmd="ls"))
    post("chat", tools=runs(**STRING, maxLength=9000), tool_choice="required")
    assert "9000" not in json.dumps(server.requests[-1]["response_format"])


# Reading errors

INNER = {"error": {"code": 400, "message": LATE_SYSTEM}}
RAISED = "CallExpression in source:\n...<tool_call>{{ raise_exception('Sys...\n     ^\nError: Jinja Exception: "


@pytest.mark.parametrize(
    "error",
    [
        (400, {"object": "error", "message": LATE_SYSTEM}),
        (400, [INNER]),
        (200, INNER),
        (500, {"error": json.dumps(INNER)}),
        (500, {"error": f"llama-server chat error: {LATE_SYSTEM}"}),
        (400, {"error": f"Engine protocol predict request returned 400: {json.dumps(INNER)}"}),
        (400, {"error": f'Error rendering prompt with jinja template: "{LATE_SYSTEM}"'}),
        (400, {"error": {"message": f"Unable to generate parser for this template. {RAISED}{LATE_SYSTEM}"}}),
        (400, {"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps(INNER)}}}),
        (400, {"error": {"message": "Provider returned error", "metadata": {"raw": LATE_SYSTEM}}}),
        (400, {"error": {"message": "Param Incorrect", "param": LATE_SYSTEM}}),
        [INNER],
    ],
)
def test_any_envelope(error, post, server):
    server.play(error, GOOD)
    assert has_call(post("chat", history=[ASK, said("system", "Be brief.")]))
    assert roles(server.requests[1]) == ["system", "user"]


@pytest.mark.parametrize(
    "message",
    [
        "Failed to parse input at pos 3: m does not support tools",
        'Failed to parse input at pos 3: {"error": "m does not support tools"}',
        "error parsing tool call: raw='m does not support tools', err=x",
        "Failed to parse tool call arguments as JSON: last read: 'm does not support tools'",
        "Some new failure, in the model's output: m does not support tools",
        "[{'type': 'new', 'input': 'm does not support tools'}]",
    ],
)
def test_words_that_an_error_quotes_switch_nothing_on(message, post, server):
    server.play(fails("chat", message), GOOD)
    post("chat")
    assert has_call(post("chat"))
    assert all("tools" in request for request in server.requests)


def test_two_faults_are_both_mended_and_use_no_retry(api, post, server):
    server.play(fails(api, GRAMMAR, 400), fails(api, LATE_SYSTEM), fails(api, PEG), BAD, GOOD)
    history = [ASK, said("system", "Be brief.")]
    given = copy.deepcopy(history)
    assert has_call(post(api, history=history, tools=sdks.tools_for(api, [*runs(**STRING, maxLength=9000), TOOLS[0]])))
    assert ("9000" in json.dumps(server.requests[-1]), "system" in roles(server.requests[-1])[1:]) == (False, False)
    assert history == given


@pytest.mark.parametrize(
    ("status", "message", "is_marked"),
    [
        (500, LATE_SYSTEM, True),  # and there is none to move
        (500, "CUDA error: out of memory", False),
        (400, "This model's maximum context length is 4096 tokens", False),
        (500, "llama-server chat error: the request exceeds the available context size", False),
        (429, PEG, False),
    ],
)
def test_an_error_with_no_remedy_passes(api, status, message, is_marked, post, server):
    server.play(fails(api, message, status))
    response = post(api)
    assert (response.status_code, response.json()) == fails(api, message, status)
    assert ("x-should-retry" in response.headers, len(server.requests)) == (is_marked, 1)


def test_a_history_that_is_not_well_formed_gets_the_servers_error(post, server):
    server.play(fails("chat", "Conversation roles must alternate", 400))
    assert post("chat", history=[ASK, {"role": "assistant", "content": 5}, said("assistant", "a")]).status_code == 400


def test_a_remedy_that_did_not_help_is_forgotten(post, server):
    history = [ASK, said("system", "Be brief.")]
    server.play(fails("chat", LATE_SYSTEM))
    post("chat", history=history)
    server.play(GOOD)
    post("chat", history=history)
    assert server.requests[-1]["messages"] == history


def test_a_history_with_calls_is_mended_even_with_no_tools_on_offer(post, server):
    server.play(refusing("chat", (holds(BROKEN), "Failed to parse tool call arguments as JSON")))
    assert post("chat", history=with_arguments('{"broken'), tools=[]).status_code == 200


# Refusals that no row knows


def has_two_calls_in_a_turn(request):
    return any(len(turn.get("tool_calls") or ()) > 1 for turn in request["messages"])


def test_the_plainest_form_comes_first_and_is_remembered(post, server, caplog):
    first, second = step("chat", "a", "ping", {}, "pong 1"), step("chat", "b", "ping", {}, "pong 2")
    history = [ASK, {**first[0], "tool_calls": first[0]["tool_calls"] + second[0]["tool_calls"]}, first[1], second[1]]
    server.play(refusing("chat", (has_two_calls_in_a_turn, "No.")))
    assert has_call(post("chat", history=history))
    assert has_call(post("chat", history=history))
    assert list(map(has_two_calls_in_a_turn, server.requests)) == [True, False, False]
    assert roles(server.requests[-1]) == ["user", "call", "tool", "call", "tool"]
    assert caplog.text.count("in its plainest form") == 1


@pytest.mark.parametrize(("failure", "is_remembered"), [(400, True), (422, True), (500, False), (BREAK, False)])
def test_then_tools_are_emulated(api, failure, is_remembered, post, server):
    refusal = failure if failure is BREAK else fails(api, "No.", failure)
    server.play(lambda request: refusal if "tools" in request else hermes("run", cmd="ls"))
    assert has_call(post(api))
    assert has_call(post(api))
    assert ["tools" in request for request in server.requests[:4]] == [True, True, False, not is_remembered]


@pytest.mark.parametrize("emulate", ["auto", "always"])
def test_a_dropped_request_that_is_plain_already_is_sent_again_as_it_was(api, emulate, ask, server, caplog):
    server.play(BREAK, hermes("run", cmd="ls"))
    assert ask(api, {"emulate": emulate}, tools=plain_tools(api)).calls == [("run", {"cmd": "ls"})]
    assert server.bodies == server.bodies[:1] * 2
    assert not caplog.records


@pytest.mark.parametrize(("emulate", "has_tools"), [("auto", [True, True, False]), ("always", [False, False])])
def test_a_server_that_drops_every_request_gets_at_most_three(emulate, has_tools, server):
    server.play(BREAK)
    with httpx.Client(base_url=server.url) as client, pytest.raises(httpx.RemoteProtocolError):
        wrap(client, emulate=emulate).post("chat/completions", json=sdks.request_for("chat", tools=plain_tools("chat")))
    assert ["tools" in request for request in server.requests] == has_tools


def test_a_drop_by_chance_changes_no_later_request(post, server):
    history = [ASK, *step("chat", "call_1", "run", {"cmd": "pwd"}, "/")]  # the plainest form would change the id
    server.play(BREAK, hermes("run", cmd="ls"))
    assert has_call(post("chat", tools=plain_tools("chat")))
    assert has_call(post("chat", tools=plain_tools("chat"), history=history))
    assert server.requests[-1]["messages"] == history


def test_if_nothing_helps_the_caller_gets_the_first_error(api, post, server):
    server.play(fails(api, "First.", 400), fails(api, "Second.", 500), fails(api, "Third.", 422))
    response = post(api)
    assert ((response.status_code, response.json()), len(server.requests)) == (fails(api, "First.", 400), 3)


@pytest.mark.parametrize(
    ("error", "requests"),
    [
        ({"message": "No.", "param": "temperature"}, 1),
        ({"message": "No.", "code": "insufficient_quota"}, 1),
        ({"message": "The prompt is too long."}, 1),
        ({"message": "No.", "param": "tools[0].function"}, 3),
        ({"message": "No.", "param": "`text` is not set"}, 3),
    ],
)
def test_an_error_with_another_cause_passes_at_once(error, requests, post, server):
    server.play((400, {"error": error}))
    assert (post("chat").json(), len(server.requests)) == ({"error": error}, requests)


def test_a_request_in_which_a_hosted_tool_may_have_run_is_not_sent_again(post, server):
    server.play(fails("responses", "No."))
    assert post("responses", tools=[*sdks.tools_for("responses"), {"type": "web_search"}]).status_code == 500
    assert len(server.requests) == 1


def test_an_sdks_own_retries_do_not_multiply_ours(server):
    server.play(fails("chat", "No."))
    with sdks.client_for("chat", server.url) as plain, pytest.raises(Exception, match="No"):
        wrap(plain.with_options(max_retries=2)).chat.completions.create(**sdks.request_for("chat"))
    assert len(server.requests) == 3 + 2


def test_a_failure_that_may_have_been_chance_narrows_no_later_schema(api, post, server):
    tools = sdks.tools_for(api, runs(type=["string", "array"]))
    server.play(fails(api, "No."), GOOD)
    assert has_call(post(api, tools=tools))
    assert has_call(post(api, tools=tools))
    assert [request["tools"] == tools for request in server.requests] == [True, False, True]


def test_a_system_message_that_adds_a_tool_stays(post, server):
    adding = {"role": "system", "content": "", "tools": [tool("more")]}
    server.play(fails("chat", LATE_SYSTEM, 400), GOOD)
    post("chat", history=[ASK, adding, said("system", "Be brief.")])
    assert server.requests[-1]["messages"] == [said("system", "Be brief."), ASK, adding]


def test_with_no_retries_a_request_that_may_have_run_is_sent_once(ask, server):
    server.play(fails("chat", "No."))
    with pytest.raises(Exception, match="No"):
        ask("chat", {"retries": 0})
    assert len(server.requests) == 1
