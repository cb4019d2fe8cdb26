"""`toolcall-parse check`, against the loopback server. A real local model runs under `make e2e`."""

import json
import re
import sys
from types import SimpleNamespace

import pytest

from tests.server import DONE, chunk
from tests.support import free_port, hermes
from toolcall_parse import StreamParser
from toolcall_parse._apps.check import TASKS, CheckError, Containing, choose_device, choose_dtype
from toolcall_parse._apps.check.remote import RemoteModel
from toolcall_parse._apps.cli import main
from toolcall_parse.testing import render


def perfect(format):
    def reply(request):
        task = next(task for task in TASKS if task.messages == request["messages"])
        if task.is_cut:
            return render([("write_file", {"path": "a", "content": "x" * 200})], format)[:-100]
        text = json.dumps(task.calls, default=lambda value: isinstance(value, Containing) and " ".join(value.pieces))
        return render(json.loads(text), format) or task.answer or "Goodbye."

    return reply


@pytest.fixture
def check(server, capsys, monkeypatch):
    monkeypatch.setattr(RemoteModel, "diagnose", lambda self: [])  # it would take the scripted replies

    def check(*flags):
        status = main(["check", "--base-url", server.url, "--model", "m", "--limit", str(len(TASKS)), *flags])
        out, err = capsys.readouterr()
        return status, re.sub(" +", " ", out), err

    return check


@pytest.mark.parametrize(("format", "plain"), [("hermes", 20), ("qwen-xml", 4)])
def test_every_task_can_be_got_right(check, server, format, plain):
    server.play(perfect(format))
    status, out, err = check()
    assert (status, "20/20" in err) == (0, True)
    assert f"replies right, of 20 20 {plain}\n" in out
    assert "rejected: truncated 1\n" in out
    assert "the model's mistakes: none\nthe parser's mistakes: none" in out


def test_a_weak_model_is_no_failure_and_its_replies_read_back(check, server, tmp_path, capsys):
    parts = [{"index": 0, "id": "a", "function": {"name": "get_weather", "arguments": '{"city": '}}]
    parts.append({"index": 0, "function": {"arguments": '"Oslo"}'}})
    server.play([*(chunk(tool_calls=[part]) for part in parts), chunk("tool_calls"), DONE], hermes("get_weather"))
    status, out, _ = check("--limit", "1", "--samples", "2", "--seed", "5", "--save", str(tmp_path / "saved"))
    assert (status, [request["seed"] for request in server.requests]) == (0, [5, 6, 6, 6])
    assert "1 with a call that had to be rejected: one call" in out
    assert main(["extract", "--json", str(tmp_path / "saved")]) == 1
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["tool_calls"][0]["function"]["arguments"], "tool_calls" in second) == ('{"city": "Oslo"}', False)


def test_a_server_without_tools_gets_the_emulation_prompt(check, server):
    server.play((400, {"error": {"message": "m does not support tools"}}), hermes("get_weather", city="Oslo"))
    assert "with the emulation prompt" in check("--limit", "1")[1]


def test_a_turn_is_kept_going_and_the_first_reply_is_judged(check, server):
    failure = (500, {"error": {"message": "The output does not match the expected peg-native format"}})
    server.play(failure, hermes("get_weather"), hermes("get_weather", city="Oslo"))
    status, out, _ = check("--limit", "1")
    assert (status, "replies right, of 1 0 0\n after asking again 1\n" in out) == (0, True)


def test_it_names_itself_and_sends_no_seed_unless_asked(check, server):
    check("--limit", "1")
    assert ("seed" in server.requests[0], server.headers[0]["user-agent"][:15]) == (False, "toolcall-parse/")


@pytest.mark.parametrize(
    "reply",
    [
        (400, [{"error": {"code": 400, "message": "No such field."}}]),
        (422, {"object": "error", "message": {"detail": [{"msg": "No such field."}]}}),
        (401, {"detail": "No such field."}),
        [chunk(content="Hi"), {"error": {"message": "No such field."}}],
    ],
)
def test_an_error_in_any_shape_is_shown(check, server, reply):
    server.play(reply)
    status, _, err = check()
    assert (status, "No such field." in err) == (2, True)


def test_a_broken_invariant_exits_1(check, server, monkeypatch):
    feed = StreamParser.feed
    monkeypatch.setattr(StreamParser, "feed", lambda self, piece: feed(self, piece) + feed(self, piece))
    server.play(perfect("hermes"))
    status, out, _ = check("--limit", "1")
    assert (status, "one call: the stream differs from the whole reply" in out) == (1, True)


def test_what_cannot_run_gets_one_line(check, server, capsys, monkeypatch):
    server.play((404, {"error": {"message": "model 'm' not found"}}))
    assert check()[::2] == (2, f"toolcall-parse: {server.url} failed with status 404: model 'm' not found\n")
    assert "cannot reach" in check("--base-url", f"http://127.0.0.1:{free_port()}/v1")[2]
    assert "must be 1 or more" in check("--limit", "0")[2]
    assert "cannot write" in check("--save", "no/such/folder")[2]
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main(["check", "--model", "m"]) == 2
    assert (
        capsys.readouterr().err
        == 'toolcall-parse: torch is not installed; in your clone, run: pip install ".[local]"\n'
    )


def test_it_begins_with_what_the_server_refuses_or_drops(server, capsys):
    def reply(request):
        if "tool_choice" in request or "'$ref'" in str(request):
            return 400, {"error": {"message": "Not\nthat.\x1b[2J"}}
        has_late_system = "system" in [turn["role"] for turn in request["messages"][1:]]
        return (500, {"error": {"message": "Out of memory."}}) if has_late_system else "A"

    server.play(reply)
    assert main(["check", "--base-url", server.url, "--model", "m", "--limit", "1"]) == 0
    out = capsys.readouterr().out
    findings = dict(line.strip().split(": ", 1) for line in out.split("\n\n")[0].splitlines()[1:])
    assert findings["tools"] == findings["two calls at once"] == "taken"
    assert findings["a schema with a reference and a null"].endswith("so wrap sends the request in its plainest form")
    assert findings["a named tool_choice"].endswith("so wrap describes the tools in the prompt")
    assert findings["a late system message"] == 'refused with "Out of memory.", and wrap cannot mend that'
    assert "\x1b" not in out

    server.props = {"chat_template_caps": {"supports_tool_calls": False}}
    main(["check", "--base-url", server.url, "--model", "m", "--limit", "1"])
    assert "a call and its result: the model might not see all of it, so wrap describes" in capsys.readouterr().out


def torch_with(gpus=0, mps=False, generation=8):
    cuda = SimpleNamespace(
        is_available=lambda: gpus > 0, device_count=lambda: gpus, get_device_capability=lambda _: (generation, 0)
    )
    backends = SimpleNamespace(mps=SimpleNamespace(is_available=lambda: mps))
    return SimpleNamespace(cuda=cuda, backends=backends, bfloat16="bf16", float16="fp16", float32="fp32")


@pytest.mark.parametrize(
    ("torch", "wanted", "expected"),
    [
        (torch_with(gpus=1, mps=True), None, ("cuda", "bf16")),
        (torch_with(gpus=2, generation=7), "CUDA:1", ("cuda:1", "fp16")),
        (torch_with(mps=True), None, ("mps", "fp16")),
        (torch_with(), None, ("cpu", "fp32")),
        (torch_with(gpus=1), "cpu", ("cpu", "fp32")),
    ],
)
def test_device_and_dtype(torch, wanted, expected):
    device = choose_device(torch, wanted)
    assert (device, choose_dtype(torch, device)) == expected


@pytest.mark.parametrize("wanted", ["cuda:1", "mps", "tpu", ""])
def test_an_absent_device(wanted):
    with pytest.raises(CheckError, match="not present; this machine has cuda, cpu"):
        choose_device(torch_with(gpus=1), wanted)
