"""`toolcall-parse extract` and `formats`."""

import json
import subprocess
import sys

import pytest

from tests.support import RECORDINGS, TOOLS, hermes
from toolcall_parse._apps.cli import main


@pytest.fixture
def run(tmp_path, capsys):
    def run(reply, *flags, tools=TOOLS):
        (tmp_path / "reply").write_bytes(reply if isinstance(reply, bytes) else reply.encode())
        (tmp_path / "tools").write_text(json.dumps(tools))
        status = main(["extract", str(tmp_path / "reply"), "--tools", str(tmp_path / "tools"), *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize("name", ["leak.json", "leak.sse"])
@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n"), lambda text: text.replace("\n\n", "\n")]
)
def test_the_recordings_give_both_calls(run, name, saved):
    tools = {"tools": json.loads((RECORDINGS / "tools.json").read_text())}
    status, out, _ = run(saved((RECORDINGS / name).read_text()), "--json", tools=tools)
    assert (status, json.loads(out)["content"], len(json.loads(out)["tool_calls"])) == (0, None, 2)


def test_standard_input():
    command = [sys.executable, "-m", "toolcall_parse", "extract"]
    done = subprocess.run(
        command, input=f"<think>Hm</think>{hermes('ping')}", capture_output=True, text=True, check=True
    )
    message = json.loads(done.stdout)
    assert (message["tool_calls"][0]["function"]["name"], message["reasoning_content"]) == ("ping", "Hm")


def test_json_lines_give_a_line_each_and_a_rejection_exits_1(run):
    lines = [json.dumps(hermes("ping")), "", json.dumps({"content": hermes("nope")})]
    status, out, err = run("\n".join(lines), "--json")
    assert (status, len(out.splitlines())) == (1, 2)
    assert "unknown_tool" in err


def test_explain_marks_each_call(run):
    status, out, _ = run('Ok <tool_call>{"name": "ping",}</tool_call>' + hermes("run"), "--explain")
    assert status == 1
    for expected in (
        'Ok ⟦1 <tool_call>{"name": "ping",}</tool_call>⟧',
        "hermes; repairs: trailing_comma",
        "2 rejected: invalid",
    ):
        assert expected in out


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_control_characters_never_reach_the_terminal(run, flags):
    nasty = "\x1b[2J\x9b\x07\u202e"
    _, out, err = run(f'{nasty}<tool_call>{{"name": "{nasty}"}}</tool_call>', *flags)
    assert not set("\x1b\x9b\x07\u202e") & set(out + err)


@pytest.mark.parametrize(
    ("reply", "flags", "tools", "message"),
    [
        ('"a"\n{oops', ["--json"], TOOLS, "line 2: not JSON"),
        ("[1]", ["--json"], TOOLS, "line 1: expected text"),
        ("", ["--json"], TOOLS, "is empty"),
        ('data: {"error": {"message": "boom"}}\n\n', ["--json"], TOOLS, "boom"),
        ("a".encode("utf-16"), [], TOOLS, "not UTF-8"),
        ("a", [], [{"description": "nameless"}], "has no name"),
        ("a", ["--tools", "missing.json"], TOOLS, "cannot read missing.json"),
        ("a", ["--bogus"], TOOLS, "--bogus"),
    ],
)
def test_errors_are_one_line_and_exit_2(run, reply, flags, tools, message):
    status, _, err = run(reply, *flags, tools=tools)
    assert (status, len(err.splitlines())) == (2, 1)
    assert message in err


def test_formats_lists_all(capsys):
    assert main(["formats"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 86
