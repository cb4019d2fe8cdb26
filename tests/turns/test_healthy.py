"""A healthy turn is one request, and its bytes in both directions are those in `recordings/healthy.json`.

After a change that is meant to alter them, `python -m tests.turns.test_healthy` records them again.
"""

import json
import re

import httpx
import pytest

from tests import sdks, wire
from tests.server import Server
from tests.support import DEADLINE, RECORDINGS, hermes
from tests.wire import APIS, Said
from toolcall_parse import extract, wrap

RECORDED = RECORDINGS / "healthy.json"
LEAK = hermes("run", cmd="ls")
REPLIES = {
    "answer": (Said(["Two ", "files.\n"]), {}),
    "call": (Said("On it.", [("run", '{"cmd":  "ls"}')], "Hm."), {}),
    "leak": (Said(["<think>Hm.</think>", "On it.\n", LEAK]), {}),
    "emulated": (Said([LEAK]), {"emulate": "always"}),
}
NAMES = [f"{api} {reply} {mode}" for api in APIS for reply in REPLIES for mode in ("whole", "streamed")]


def history(api):
    earlier = extract(wire.whole(api, Said("First this.", [("ping", "{}"), ("run", '{"cmd": "pwd"}')])))
    results = wire.results(api, {"call_0": "pong", "call_1": "/tmp"})
    return [*sdks.QUESTION, *earlier.to_history(), *results, {"role": "user", "content": "Go on."}]


def play(name, server):
    """What the server and the caller received. A request that passes untouched is `None`."""
    api, reply, mode = name.split()
    said, options = REPLIES[reply]
    server.play(said)
    request = sdks.request_for(api, history(api), stream=mode == "streamed")
    sent = json.dumps(request, indent=1).encode()
    with httpx.Client(timeout=DEADLINE, verify=sdks.TLS) as client:
        response = wrap(client, **options).post(server.url.removesuffix("/v1") + wire.PATHS[api], content=sent)
    (received,) = server.bodies
    texts = [None if received == sent else received.decode(), response.text]
    return [text and re.sub(r"tcp\w{6}", "tcpRANDOM", text) for text in texts]


@pytest.mark.parametrize("name", NAMES)
def test_its_bytes_stay_the_same(name, server, monkeypatch):
    monkeypatch.setattr("toolcall_parse._agent.response.QUIET_SECONDS", DEADLINE)
    assert play(name, server) == json.loads(RECORDED.read_text())[name]


if __name__ == "__main__":
    recorded = {}
    for name in NAMES:
        with Server() as fresh:
            recorded[name] = play(name, fresh)
    RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")
