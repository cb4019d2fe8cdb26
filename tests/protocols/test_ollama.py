import json

import httpx

from tests import sdks
from tests.support import DEADLINE, TOOLS, hermes
from toolcall_parse import wrap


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
