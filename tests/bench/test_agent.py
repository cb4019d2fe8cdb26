"""The agent benchmark's judge and relay. The benchmark itself needs real models: `make bench-agent`."""

import json

import httpx
import pytest

from bench.agent.arms import PLAIN, WRAP, running_arm
from bench.agent.bfcl import Question
from bench.agent.relay import Relay
from bench.agent.results import Run, table
from tests.support import free_port, hermes, tool

TOOLS = [tool("book", ["city"], city="string", nights="integer", guest="object")]
MESSAGES = [{"role": "user", "content": "Book Bergen, and New York for two nights."}]
BERGEN = {"book": {"city": ["Bergen"], "nights": ["", 1], "guest": ["", {"age": [30], "name": ["", "A"]}]}}
NEW_YORK = {"book": {"city": ["New York", "NYC"], "nights": [2]}}


def replying(*calls, content=None):
    functions = [{"name": "book", "arguments": json.dumps(arguments)} for arguments in calls]
    return lambda *_: {"content": content, "tool_calls": [{"function": function} for function in functions]}


@pytest.mark.parametrize(
    ("wanted", "ask", "is_right"),
    [
        ([BERGEN], replying({"city": "bergen."}), True),
        ([BERGEN], replying({"city": "Bergen", "nights": 1, "guest": {"age": 30}}), True),
        ([BERGEN], replying({"city": "Bergen", "guest": {"age": 31}}), False),
        ([BERGEN], replying({"city": "Bergen", "nights": 2}), False),
        ([BERGEN], replying({"city": "Bergen", "view": "sea"}), False),
        ([BERGEN], replying({"city": "Bergen"}, {"city": "Bergen"}), False),
        ([NEW_YORK], replying({"city": "NYC"}), False),
        ([NEW_YORK], replying({"city": "NYC", "nights": "2"}), False),
        ([BERGEN, NEW_YORK], replying({"city": "NYC", "nights": 2}, {"city": "Bergen"}), True),
        ([BERGEN, NEW_YORK], replying({"city": "Bergen"}, {"city": "Bergen"}), False),
        ([], replying(content="I cannot do that."), True),
        ([], replying(content=""), False),
        ([], replying({"city": "Bergen"}), False),
    ],
)
def test_the_judge(wanted, ask, is_right):
    assert Question("q", MESSAGES, TOOLS, wanted).attempt(ask).is_right == is_right


def test_arms_share_a_reply_and_a_second_run_asks_nothing(server, tmp_path):
    server.play(hermes("book", city="Bergen"))
    question, file = Question("q", MESSAGES, TOOLS, [BERGEN]), tmp_path / "replies"
    for _ in range(2):
        runs = []
        with Relay(server.url.removesuffix("/v1"), file) as relay:
            for arm in (PLAIN, WRAP):
                with running_arm(arm, relay.url, "m", "") as ask:
                    runs.append(Run(arm, "parallel", "q", question.attempt(ask), relay.take_exchanges()))
        assert len(server.requests) == 1
        rows = table(runs).splitlines()
        assert {"| **right** | 0 of 1 | 1 of 1 |", "| stalls | 1 | 0 |", "| tokens | 7 | 7 |"} <= {*rows}
        assert "| won, lost against plain | 0, 0 | 1, 0 |" in rows
        file.write_text(file.read_text() + '\n["/v1/chat')


def test_a_server_that_is_down_stops_the_run(tmp_path):
    with Relay(f"http://127.0.0.1:{free_port()}", tmp_path / "replies") as relay:
        with pytest.raises(httpx.RemoteProtocolError):
            httpx.post(f"{relay.url}/v1/chat/completions", json={"messages": MESSAGES})
        with pytest.raises(httpx.ConnectError):
            relay.take_exchanges()
