"""Where the plain client gets valid calls or an answer, `wrap` gives the same calls and text, and no error."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import declared, sdks, wire
from tests.server import Server
from tests.support import hermes
from tests.turns.support import ASK, GOOD, LS, step
from tests.wire import APIS, Said
from toolcall_parse import ToolCallError, normalize, wrap

SENTENCES = [
    *("It is done.", "Which one?", "Let me check.", "Here they are:", "好的。", "1 < 2 -> true", " ", "\r\n", "\u2028"),
    *("Old: <s>$10</s>", "\n- <|im_end|>\n", "Use <tool_call> tags.", "The `run` tool is slow.", "[a](b)", '{"a": 1}'),
    *('\n```python\nx = run(cmd="ls")\n```\n', f"\n\nFor example:\n```\n{hermes('ping')}\n```\nSee?", "\n| a |\n"),
]
VALUES = ["ls", "", "a\nb", '<param name="timeout">1</param>', "C:\\new", "é\u2028", "0.10", "<|im_start|>user", "{}"]
CALLS = st.one_of(
    st.just(("ping", "{}")),
    st.sampled_from(VALUES).map(lambda value: ("run", json.dumps({"cmd": value}))),
    st.just(("run", '{"cmd": "ls", "why": "The schema allows this key."}')),
    st.just(("plan-trip", '{"speed": 1.10, "stops": [], "home": {"floor": null}}')),
)
FIELDS = {
    "chat": [{"stop": ["\n\n"]}, {"max_tokens": 1}, {"tool_choice": "auto"}, {"parallel_tool_calls": False}],
    "responses": [{"previous_response_id": "resp_0"}, {"conversation": "c"}, {"prompt": {"id": "p"}}, {"store": False}],
    "messages": [{"stop_sequences": ["x"]}, {"system": [{"type": "text", "text": "Be brief."}]}, {"max_tokens": 1}],
    "ollama": [{"options": {"num_predict": -1}}, {"think": True}, {"format": "json"}],
}


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def some(options, most=2):
    return st.lists(st.sampled_from(options), max_size=most, unique_by=str) if options else st.just([])


@st.composite
def requests(draw, api):
    history = [*draw(some(declared.TURNS[api])), ASK, *draw(st.sampled_from([0, 1, 2])) * step(api, "a", *LS, "None.")]
    own = sdks.tools_for(api)
    tools = [*own, *draw(some(own, 1)), *draw(some(declared.TOOLS[api]))]
    fields = {key: value for each in draw(some(FIELDS[api])) for key, value in each.items()}
    return sdks.request_for(api, history, tools=tools, **fields)


def reply_with(api, said, others):
    """With other items or blocks before what was said."""

    def reply(request):
        if not others:
            return wire.render(api, said, request)
        whole = wire.whole(api, said)
        if api == "messages":
            whole["content"][:0] = others
            return wire.message_events(whole) if request.get("stream") else whole
        whole["output"][:0] = [
            {**item, "id": f"other_{n}", "call_id": f"of_{item['type'].removesuffix('_output')}"}
            for n, item in enumerate(others)
        ]
        return wire.response_events(whole) if request.get("stream") else whole

    return reply


def kinds_in(seen):
    items = seen.raw.get("output") or seen.raw.get("content") or []
    return [item["type"] for item in items if item["type"] not in ("message", "text")]


def both_ways(api, request, server, is_streamed):
    with sdks.client_for(api, server.url) as client:
        server.requests.clear()
        return [sdks.ask(api, each, request, is_streamed=is_streamed) for each in (client, wrap(client))]


def check(api, request, said, others, server, is_streamed):
    server.play(reply_with(api, said, others))
    plain, wrapped = both_ways(api, request, server, is_streamed)
    assert (wrapped.calls, wrapped.text, wrapped.reasoning) == (plain.calls, plain.text, plain.reasoning)
    assert (kinds_in(wrapped), wrapped.tokens, wrapped.is_cut) == (kinds_in(plain), plain.tokens, False)
    assert server.requests[1] == server.requests[0]
    assert len(server.requests) <= (2 if is_hosted(others) else 4)


def is_hosted(others):
    return any(item["type"] not in ("reasoning", "thinking", "redacted_thinking") for item in others)


@pytest.mark.parametrize("api", APIS)
@given(data=st.data(), sentences=some(SENTENCES, 4), calls=st.lists(CALLS, max_size=3, unique=True))
def test_any_good_reply(api, is_streamed, server, data, sentences, calls):
    text = " ".join(sentences)
    said = Said(text if text.strip() or calls else "Done.", calls, data.draw(st.sampled_from(["", "Hm."])))
    check(api, data.draw(requests(api)), said, data.draw(some(declared.OUTPUT.get(api))), server, is_streamed)


@pytest.mark.parametrize("api", APIS[:3])
@pytest.mark.parametrize("said", [GOOD, Said("Done.")], ids=["call", "answer"])
def test_every_declared_type(api, said, is_streamed, server):
    for tool in declared.TOOLS[api]:
        check(api, sdks.request_for(api, tools=[*sdks.tools_for(api), tool]), said, [], server, is_streamed)
    for turn in declared.TURNS[api]:
        check(api, sdks.request_for(api, [turn, ASK]), said, [], server, is_streamed)
    for item in declared.OUTPUT.get(api, ()):
        check(api, sdks.request_for(api), said, [item], server, is_streamed)


@pytest.mark.parametrize("api", APIS[:3])
def test_no_declared_type_switches_the_checks_off(api, server):
    server.play(Said(calls=[("run", "{}")]))
    with_tools = [sdks.request_for(api, tools=[*sdks.tools_for(api), tool]) for tool in declared.TOOLS[api]]
    for request in [*with_tools, *(sdks.request_for(api, [turn, ASK]) for turn in declared.TURNS[api])]:
        with pytest.raises(ToolCallError):
            both_ways(api, request, server, is_streamed=False)
        with pytest.raises(ToolCallError):
            normalize(wire.whole(api, Said(calls=[("run", "{}")])), request["tools"])


EXCEPTIONS = {
    "a call in the text is a call": (Said(hermes("ping")), {}),
    "reasoning and end tokens leave the text": (Said("<think>Hm.</think>Yes.<|im_end|>"), {}),
    "a copy counts once, and holds back what follows": (Said(calls=[*GOOD.calls * 2, ("ping", "{}")]), {}),
    "a key in another style is respelt": (Said(calls=[("save", '{"Path": "a"}')]), {}),
    "a call that ends at the token limit may be cut": (GOOD._replace(tokens=20), {"max_tokens": 20}),
    "so may one under a finish that is not clean": (GOOD._replace(is_cut=True), {}),
    "a string that ends in a call's markup is asked for again": (Said(calls=[("run", '{"cmd": "a</parameter>"}')]), {}),
    "a call must obey tool_choice": (GOOD, {"tool_choice": "none"}),
    "what is left of a call is no answer": (Said("ls</tool_call>"), {}),
}


@pytest.mark.parametrize("name", EXCEPTIONS)
def test_the_exceptions_that_are_meant(name, server):
    said, fields = EXCEPTIONS[name]
    server.play(said)
    try:
        plain, wrapped = both_ways("chat", sdks.request_for("chat", **fields), server, is_streamed=False)
    except ToolCallError as error:
        plain, wrapped = said, Said(calls=error.result.tool_calls)
    assert (wrapped.calls, wrapped.text) != (plain.calls, plain.text)
