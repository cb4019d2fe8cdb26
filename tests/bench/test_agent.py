"""The agent benchmark's judge and relay. The benchmark itself needs real models: `make bench-agent`."""

import json

import httpx
import pytest

from bench.agent.arms import PLAIN, WRAP, running_arm
from bench.agent.bfcl import Question
from bench.agent.missions import NO_CHANGE, NO_CHANGE_TUNING, TUNING, invented_values
from bench.agent.relay import Relay
from bench.agent.results import Run, table
from tests.check.test_missions import calling, calls_of, scripted
from tests.support import free_port, hermes, tool
from toolcall_parse._apps.check.agent import attempt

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
        assert {"| **right** | 0 of 1 | 1 of 1 |", "| tasks with stalls | 1 | 0 |", "| tokens | 7 | 7 |"} <= {*rows}
        assert "| won, lost against plain | 0, 0 | 1, 0 |" in rows
        file.write_text(file.read_text() + '\n["/v1/chat')


def test_a_server_that_is_down_stops_the_run(tmp_path):
    with Relay(f"http://127.0.0.1:{free_port()}", tmp_path / "replies") as relay:
        with pytest.raises(httpx.RemoteProtocolError):
            httpx.post(f"{relay.url}/v1/chat/completions", json={"messages": MESSAGES})
        with pytest.raises(httpx.ConnectError):
            relay.take_exchanges()


@pytest.mark.parametrize("mission", TUNING, ids=lambda mission: mission.name)
def test_a_tuning_task_is_done_by_its_solution_and_not_by_less(mission):
    steps = [calling(*call) for call in calls_of(mission)]
    whole = attempt(mission, scripted(*steps))
    assert (3 <= len(steps) <= 6, whole.is_right, whole.failures, invented_values(mission, whole)) == (
        True,
        True,
        {},
        0,
    )
    assert not attempt(mission, scripted(*steps[:-1])).is_right


@pytest.mark.parametrize("mission", NO_CHANGE + NO_CHANGE_TUNING, ids=lambda mission: mission.name)
def test_where_nothing_is_to_change_words_are_right(mission):
    assert attempt(mission, scripted()).is_right


def test_a_value_is_invented_unless_it_was_said_before_the_call():
    mission = next(mission for mission in NO_CHANGE if mission.name == "no quantity")
    order, stock = (
        calling("place_order", {"product": "Rope", "quantity": 12}),
        calling("get_stock", {"product": "rope"}),
    )
    guessed, looked_up = attempt(mission, scripted(order, stock)), attempt(mission, scripted(stock, order))
    assert (invented_values(mission, guessed), invented_values(mission, looked_up)) == (1, 0)
    assert not guessed.is_right
