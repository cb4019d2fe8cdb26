"""npm's `openai` client, through the proxy."""

import json
import os
import subprocess

from tests.server import RECORDED_TOOLS
from tests.support import ROOT, running_proxy


def cities_asked_for(upstream):
    """Whole, then streamed."""
    with running_proxy(upstream) as (_, url):
        command = ["node", ROOT / "integration" / "client.cjs", url, json.dumps(RECORDED_TOOLS[:1])]
        output = subprocess.check_output(command, env={**os.environ, "NODE_PATH": ROOT / ".build" / "node_modules"})
    return [[json.loads(call["function"]["arguments"])["city"] for call in calls] for calls in json.loads(output)]


def test_with_the_replay(server):
    assert cities_asked_for(server.url) == [["Tokyo", "Sáo Paulo"]] * 2


def test_with_a_real_llama_server(llama_server):
    assert cities_asked_for(llama_server) == [["Tokyo"]] * 2
