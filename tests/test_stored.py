"""What a release stored must open in every later one. That release itself wrote each file that is read here."""

import json
import pickle
import subprocess
import sys

import pytest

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


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_pickled_toolset_with_functions(release):
    tools = pickle.loads((STORED / f"toolset-{release}.pickle").read_bytes())
    assert [tool["function"]["name"] for tool in tools.to_openai()] == ["shout", "Parcel", "ping"]
    assert tools.run(extract(hermes("shout", text="hi", times=2), tools))[0]["content"] == "HIHI"
    assert "too heavy" in extract(hermes("Parcel", grams=3000), tools).rejected[0].message


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_pickled_format(release):
    acme = pickle.loads((STORED / f"format-{release}.pickle").read_bytes())
    result = extract("<do run><with cmd>ls</with></do>", TOOLS, formats=[acme])
    assert (calls_of(result), result.tool_calls[0].format) == ([{"name": "run", "arguments": {"cmd": "ls"}}], "acme")


@pytest.mark.parametrize("path", sorted(STORED.glob("*.pickle")), ids=lambda path: path.name)
def test_a_pickle_opens_before_the_package_is_imported(path):
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    name = subprocess.check_output([sys.executable, "-c", script], input=path.read_bytes(), cwd=ROOT)
    assert name.decode().strip().lower() == path.name.partition("-")[0]


def test_the_log_of_the_proxy_with_its_turns(capsys):
    assert main(["report", str(STORED / "proxy-log-0.3.0.jsonl"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["replies"], report["calls"], report["unreadable"]) == (7, 2, 0)
    assert report["turns"] == {"mended": 2, "unchanged": 0, "gave_up": 1}
    assert set(report["by_fault"]) == {"invalid_arguments", "unknown_tool", "tools_refused"}


def test_the_log_of_the_proxy(capsys):
    assert main(["report", str(RECORDINGS / "proxy-log.jsonl"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    attempts = report["calls"] + sum(report["rejected"].values())
    assert (report["replies"], report["calls"], attempts, report["unreadable"]) == (60, 38, 62, 0)
    assert sum(report["turns"].values()) == 0
