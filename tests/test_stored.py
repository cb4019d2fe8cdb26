"""What a release stored must open in every later one. That release itself wrote the files in `stored`."""

import json
import pickle

from tests.support import ROOT, TOOLS, calls_of, hermes
from toolcall_parse import extract
from toolcall_parse._cli.main import main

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
