"""What a release stored must open in every later one. That release itself wrote each file that is read here."""

import json
import pickle

from tests.support import RECORDINGS, ROOT, TOOLS, calls_of, hermes
from toolcall_parse import extract
from toolcall_parse._apps.cli import main

STORED = ROOT / "tests" / "stored"


def test_a_pickled_toolset():
    tools = pickle.loads((STORED / "toolset-0.1.0.pickle").read_bytes())
    run, count, search = tools.to_openai()
    assert (run, count["function"]["description"], search) == (TOOLS[1], "Count up.", {"type": "web_search"})
    result = extract(hermes("count", n="5") + hermes("run"), tools)
    assert (calls_of(result), len(result.rejected)) == ([{"name": "count", "arguments": {"n": 5}}], 1)


def test_the_replies_that_check_saved(capsys):
    saved = str(STORED / "check-0.1.0.jsonl")
    assert main(["extract", "--json", saved]) == 1
    first, second, third = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["tool_calls"][0]["function"] == {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    assert ("tool_calls" in second, third["content"]) == (False, "Hello.")
    assert main(["report", saved, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["replies"], report["calls"], sum(report["rejected"].values())) == (3, 1, 1)


def test_a_pickled_toolset_with_functions():
    tools = pickle.loads((STORED / "toolset-0.2.0.pickle").read_bytes())
    assert [tool["function"]["name"] for tool in tools.to_openai()] == ["shout", "Parcel", "ping"]
    assert tools.run(extract(hermes("shout", text="hi", times=2), tools))[0]["content"] == "HIHI"
    assert "too heavy" in extract(hermes("Parcel", grams=3000), tools).rejected[0].message


def test_a_pickled_format():
    acme = pickle.loads((STORED / "format-0.2.0.pickle").read_bytes())
    result = extract("<do run><with cmd>ls</with></do>", TOOLS, formats=[acme])
    assert (calls_of(result), result.tool_calls[0].format) == ([{"name": "run", "arguments": {"cmd": "ls"}}], "acme")


def test_the_log_of_the_proxy(capsys):
    assert main(["report", str(RECORDINGS / "proxy-log.jsonl"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    attempts = report["calls"] + sum(report["rejected"].values())
    assert (report["replies"], report["calls"], attempts, report["unreadable"]) == (60, 38, 62, 0)
    assert sum(report["turns"].values()) == 0
