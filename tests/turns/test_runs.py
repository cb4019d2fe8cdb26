"""A run of prose events takes a shorter way through a stream. The caller must not be able to tell."""

import json
import re
from unittest import mock

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import sdks, wire
from tests.support import TOOLS, hermes
from tests.wire import APIS, Said
from toolcall_parse import normalize_stream, wrap

WORDS = [
    "One",
    " two",
    " ",
    "\n\n",
    "é港",
    '"',
    "\\",
    "\u2028",
    "\0",
    "run",
    "<",
    "<think>",
    "</think>",
    "content",
    "m",
]
PIECES = st.lists(st.sampled_from([*WORDS, *WORDS, hermes("ping"), "<tool_call>"]), min_size=1, max_size=14)


def received(api, lines, **options):
    content_type = "application/x-ndjson" if api == "ollama" else "text/event-stream"

    def answer(request):
        if request.method == "GET":
            return httpx.Response(404)
        return httpx.Response(200, headers={"content-type": content_type}, content=iter(lines))

    client = wrap(httpx.Client(transport=httpx.MockTransport(answer)), strict=False, retries=0, **options)
    request = sdks.request_for(api, sdks.QUESTION, stream=True)
    return client.post(f"http://127.0.0.1:9{wire.PATHS[api]}", json=request).content


def events_in(body):
    text = re.sub(r'tcp\w{6}|(?<="created_at":)\s?[^,}]+', "0", body.decode())
    return list(map(json.loads, re.findall(r"(?m)^(?:data: )?(\{.*)$", text)))


def chat_line(delta, **choice):
    chunk = {"id": "1", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, **choice}]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=settings().max_examples * 3)
@given(pieces=PIECES, reasoning=st.sampled_from(["", "Hm, let me think about that for a while."]), flows=st.booleans())
def test_the_events_are_those_of_the_long_way(api, pieces, reasoning, flows):
    lines = [wire.encode(api, event) for event in wire.events(api, Said(pieces, reasoning=reasoning))]
    with_runs = events_in(received(api, lines, stream_arguments=flows))
    with mock.patch("toolcall_parse._agent.rewriter.run_from", return_value=None):
        assert with_runs == events_in(received(api, lines, stream_arguments=flows))


def test_prose_keeps_the_servers_own_bytes():
    lines = [chat_line({"content": word}, finish_reason=None) for word in ("So", " it", " is", " well", " known.")]
    assert b"".join(lines[2:]) in received("chat", [*lines, chat_line({}, finish_reason="stop")])


def test_a_role_that_comes_with_every_chunk_goes_out_once():
    lines = [chat_line({"role": "assistant", "content": word}) for word in ("So", " it", " is", " well", " known.")]
    deltas = [each["choices"][0]["delta"] for each in events_in(received("chat", [*lines, b"data: [DONE]\n\n"]))]
    assert sum("role" in delta for delta in deltas) == 1
    assert "".join(delta.get("content", "") for delta in deltas) == "So it is well known."


def test_the_ids_of_repeated_tokens_all_arrive():
    tokens = [("So", 1), (" so", 2), (" so", 2), ("\n", 3), ("\n", 3), ("\n", 3), ("On", 4)]
    lines = [chat_line({"content": text}, token_ids=[token]) for text, token in tokens]
    choices = [each["choices"][0] for each in events_in(received("chat", [*lines, b"data: [DONE]\n\n"]))]
    assert [token for choice in choices for token in choice.get("token_ids", ())] == [1, 2, 2, 3, 3, 3, 4]


def test_normalize_leaves_the_callers_chunks_as_they_were():
    chunks = wire.events("chat", Said(["So ", "it ", "is ", "well ", "known."]))
    before = json.dumps(chunks)
    texts = [
        choice["delta"].get("content", "") for each in normalize_stream(chunks, TOOLS) for choice in each["choices"]
    ]
    assert ("".join(texts), json.dumps(chunks)) == ("So it is well known.", before)
