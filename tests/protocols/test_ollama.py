import json
from typing import Annotated

import httpx
import pytest
from pydantic import Field

from tests import sdks
from tests.support import DEADLINE, TOOLS, hermes
from tests.wire import Said
from toolcall_parse import Toolset, wrap


def test_it_streams_unless_told_not_to_and_writes_ascii(server):
    server.play("a\u2028b " + hermes("ping"))
    request = {"model": "m", "messages": sdks.QUESTION, "tools": TOOLS}
    with httpx.Client(timeout=DEADLINE) as client:
        body = wrap(client).post(server.url.replace("/v1", "/api/chat"), json=request).content
    assert body.isascii()
    assert sdks.merged_lines(list(map(json.loads, body.splitlines())))[:2] == ("a\u2028b", [("ping", {})])
    assert server.gets == []


def test_wrapping_leaves_the_client_as_it_was(server):
    server.play(hermes("ping"))
    with sdks.client_for("ollama", server.url) as client:
        with wrap(client) as wrapped:
            assert type(wrapped) is type(client)
        assert not server.requests
        assert client.chat(**sdks.request_for("ollama")).message.content == hermes("ping")


def test_emulation_keeps_images_and_names_the_tool(ask, server):
    history = [
        {"role": "user", "content": "What is this?", "images": ["aGk="]},
        {"role": "assistant", "tool_calls": [{"function": {"name": "run", "arguments": {"cmd": "ls"}}}]},
        {"role": "tool", "tool_name": "run", "content": "a.txt"},
    ]
    server.play("Done.")
    ask("ollama", {"emulate": "always"}, history=history)
    _, question, call, result = server.requests[0]["messages"]
    assert question == history[0]
    assert call == {
        "role": "assistant",
        "content": '<tool_call>{"name": "run", "arguments": {"cmd": "ls"}}</tool_call>',
    }
    assert result["content"].startswith('The tool "run" returned: "a.txt"')


@pytest.mark.parametrize("replay", ["sync", "async"], indirect=True)
@pytest.mark.parametrize("as_function", [False, True])
def test_calls_are_checked_by_the_schema_that_its_sdk_was_given(as_function, replay, is_streamed):
    def pay(amount: Annotated[int, Field(le=100)], note: str = ""):
        """Pay."""

    def reply(asked):
        assert "100" not in json.dumps(asked["tools"])
        return Said(calls=[("pay", json.dumps({"amount": 5 if len(asked["messages"]) > 1 else 500}))])

    tools = [pay] if as_function else Toolset([pay]).to_tools("ollama")
    seen = replay("ollama", reply, sdks.request_for("ollama", tools=tools), is_streamed)
    assert seen.calls == [("pay", {"amount": 5})]
