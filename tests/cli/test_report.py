"""`toolcall-parse report`, the logs that it and `extract --json` read, and `serve --log`."""

import json
import os
import pty
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import sdks, wire
from tests.server import DONE, chunk, completion
from tests.support import TOOLS, hermes, running_proxy, tool
from tests.wire import APIS, Said
from toolcall_parse._apps import json_values as values
from toolcall_parse._apps.cli import main

LEAK = hermes("run", cmd="ls")
REPLIES = [
    Said("Hello."),
    Said(calls=[("run", '{"cmd": "ls"}')]),
    Said(LEAK),
    Said(hermes("run", cmd="ls", timeout="5")),
    Said(hermes("run") + hermes("nope")),
    Said(LEAK[:-17], is_cut=True),
]
TOTALS = {
    "replies": 6,
    "calls": 3,
    "clean": 1,
    "left_in_text": 1,
    "repaired": 1,
    "rejected": {"truncated": 1, "unknown_tool": 1, "invalid_arguments": 1},
    "unreadable": 0,
}


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def capture(api, said):
    return b"".join(wire.encode(api, event) for event in wire.events(api, said)).decode()


def totals(found):
    return {key: found[key] for key in TOTALS}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    (folder / "tools").write_text(json.dumps(TOOLS))
    return folder


@pytest.fixture
def command(folder, capsys):
    def command(name, log, *flags, has_tools=True):
        (folder / "log").write_bytes(log if isinstance(log, bytes) else log.encode())
        status = main([name, str(folder / "log"), *flags, *(["--tools", str(folder / "tools")] * has_tools)])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def report(command):
    def report(log, **options):
        status, out, _ = command("report", log, "--json", **options)
        assert status == 0
        return json.loads(out)

    return report


LAYOUTS = {
    "lines": lines,
    "array": json.dumps,
    "indented array": lambda rows: json.dumps(rows, indent=2),
    "indented values": lambda rows: "\n".join(json.dumps(row, indent=4) for row in rows),
    "from Windows": lambda rows: "\ufeff" + lines(rows).replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_replies(report, command, api, layout, monkeypatch):
    monkeypatch.setattr(values, "_BLOCK", 50)
    log = LAYOUTS[layout]([wire.whole(api, said) for said in REPLIES])
    found = report(log)
    assert (totals(found), list(found["by_model"])) == (TOTALS, ["m"])
    status, out, _ = command("extract", log, "--json")
    assert (status, len(out.splitlines())) == (1, 6)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("is_raw", [False, True])
def test_every_stream_in_a_capture(report, api, is_raw):
    log = "".join(capture(api, said) if is_raw else lines(wire.events(api, said)) for said in REPLIES)
    found = report(log)
    assert (totals(found), list(found["by_model"])) == (TOTALS, ["m"])


def test_extract_gives_a_line_for_each_stream(command):
    log = capture("chat", Said(LEAK)) + DONE.decode() + capture("chat", Said(hermes("run"))) + DONE.decode()
    status, out, err = command("extract", log, "--json")
    assert (status, len(out.splitlines())) == (1, 2)
    assert f"(line {log.split(DONE.decode())[0].count(chr(10)) + 3})" in err


RESPONSES = {
    "object": wire.whole,
    "JSON text": lambda api, said: json.dumps(wire.whole(api, said)),
    "with a status": lambda api, said: {"status_code": 200, "body": wire.whole(api, said)},
    "events": wire.events,
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("shape", RESPONSES)
def test_pairs_bring_their_tools(report, api, shape):
    rows = [{"request": sdks.request_for(api), "response": RESPONSES[shape](api, said)} for said in REPLIES]
    assert totals(report(lines(rows), has_tools=False)) == TOTALS


def test_other_rows(report):
    turns = [*sdks.QUESTION, {"role": "assistant", "content": LEAK}, {"role": "tool", "content": LEAK}]
    rows = [
        {"messages": [*turns, {"role": "assistant", "content": "Done."}], "tools": json.dumps(TOOLS)},
        {"custom_id": "1", "response": {"status_code": 200, "body": completion(LEAK)}, "error": None},
        {"custom_id": "2", "response": None, "error": {"code": "batch_expired", "message": "Expired."}},
        {"text": '<tool_call>{"name": "run", "arguments": {"cmd": "ls"}', "finish": "length"},
        {"request": {"tools": [tool("other")]}, "response": capture("chat", Said(hermes("other")))},
        {"request": {}, "response": {"error": {"code": "tool_use_failed", "failed_generation": LEAK}}},
        {"choices": completion(LEAK)["choices"] * 2},
        LEAK,
    ]
    found = report(lines(rows))
    assert (found["replies"], found["calls"], found["rejected"]) == (9, 7, {"truncated": 1})
    assert found["unreadable_lines"] == [{"place": "line 3", "problem": "the server sent an error: Expired."}]


@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        (b'{"choices": [{"message": {"content": "cut', "not JSON"),
        (b'{"choices": [', "not JSON"),
        (b"2026-01-01 12:00 INFO started", "not int"),
        (b"[INFO] started", "not JSON"),
        (b'{"content": "caf\xe9"}', "not UTF-8"),
        (b'{"a": ' + b"[" * 100_000, "too deeply"),
        (b'{"level": "info"}', "expected text"),
        (b'{"role": "user", "content": "Hi"}', "role 'user'"),
        (b'{"content": "a", "tools": 5}', "not a list"),
        (b'{"content": 5}', "must be text"),
        (b'{"text": "a", "finish": 5}', "finish"),
        (b'{"content": "' + b"a" * 300_000 + b'"}', "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_odd_line_is_named_and_the_run_goes_on(report, command, odd, problem, monkeypatch):
    monkeypatch.setattr(values, "MAX_VALUE", 150_000)
    good = lines([completion(LEAK)]).encode()
    log = good + odd + b"\n" + good * 2
    found = report(log)
    assert (found["calls"], found["unreadable"], found["unreadable_lines"][0]["place"]) == (3, 1, "line 2")
    assert problem in found["unreadable_lines"][0]["problem"]
    assert "  line 2: " in command("report", log)[1]


def test_extract_goes_on_too_and_exits_2(command):
    status, out, err = command("extract", "oops\n" + lines([LEAK]), "--json")
    assert (status, len(out.splitlines()), "line 1: not JSON" in err) == (2, 1, True)


def test_nothing_inside_a_broken_indented_row_is_taken_for_a_reply(report):
    log = json.dumps([completion("first"), completion(LEAK)], indent=2).replace('"first"', "first")
    found = report(log)
    assert (found["replies"], found["calls"], found["unreadable"]) == (1, 1, 1)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_with_a_lost_event_gives_no_call(report, api):
    said = Said(['<tool_call>{"name": "run", "arguments": {"cmd": "rm -rf /tmp/', "cache", '"}}</tool_call>'])
    found = report(capture(api, said).replace('"cache"', "cache", 1) + capture(api, Said(hermes("ping"))))
    assert (list(found["by_tool"]), found["unreadable"]) == (["ping"], 1)


def test_a_stream_that_broke_off_is_not_joined_to_the_next(report):
    first = [chunk(role="assistant"), chunk(content='<tool_call>{"name": "run", "arguments": {"cmd": "rm -rf /')]
    second = [{**each, "id": "2"} for each in (chunk(content='"}}</tool_call>'), chunk("stop"))]
    found = report(lines(first + second))
    assert (found["replies"], found["calls"], found["rejected"]) == (2, 0, {"truncated": 1, "malformed": 1})


def test_streams_that_are_mixed_give_no_call(report):
    texts = ['<tool_call>{"name": "run", "arguments": {"cmd": "rm -rf ', "/", 'old"}}</tool_call>']
    found = report(lines({**chunk(content=text), "id": stream} for text, stream in zip(texts, "aba", strict=True)))
    assert (found["replies"], found["unreadable"]) == (0, 1)


KEYS = "choices message delta content tool_calls function name arguments type output done response request body text"
KEYS += " finish messages tools model error usage item index content_block server_calls reasoning role id"
WORDS = ["message", "message_start", "content_block_start", "response.completed", "tool_use", "function_call", LEAK]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(0, 9) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), JUNK, max_size=4), max_size=8))
def test_no_row_ends_the_run(folder, rows):
    (folder / "junk").write_text(lines(rows))
    assert main(["report", str(folder / "junk")]) == 0


def test_the_screen(command):
    _, out, _ = command("report", lines(wire.whole("chat", said) for said in REPLIES))
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if line.startswith("  ")}
    assert out.startswith("6 replies, 1 with no attempt at a call; 6 attempts\n")
    assert rows["hermes"] == ["5", "0.0%", "20.0%", "20.0%", "60.0%", "░░▒▒▒███████", "line", "5"]
    assert rows["coerced_type"] == ["1", "16.7%", "▒▒▒▒▒▒", "line", "4"]
    assert rows["truncated"][-2:] == ["line", "6"]


def test_it_says_when_nothing_was_checked(command):
    assert "Pass --tools" in command("report", lines([LEAK]), has_tools=False)[1]


def test_several_files_are_told_apart(folder, capsys):
    for name in "ab":
        (folder / name).write_text(lines([hermes(name)]))
    assert main(["report", str(folder / "a"), str(folder / "b")]) == 0
    assert f"{folder / 'b'}:1" in capsys.readouterr().out
    assert main(["report", "missing"]) == 2


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_nothing_from_the_log_reaches_the_terminal_raw(folder, flags):
    nasty = "\x1b[2J\x9b\x07\u202e\r\nforged"
    unusable = [tool(nasty, v={"$ref": nasty}), tool("b", v={"type": nasty}), tool("c", v={"pattern": f"({nasty}"})]
    rows = [{"model": nasty, "content": hermes(nasty), "tools": unusable}, {"error": {"message": nasty}}, {nasty: 1}]
    (folder / "nasty").write_text(lines(rows))
    command = [sys.executable, "-m", "toolcall_parse", "report", folder / "nasty", *flags]
    shown = subprocess.check_output(command, stderr=subprocess.STDOUT).decode()
    assert not set("\x1b\x9b\x07\u202e\r") & set(shown)
    assert "\nforged" not in shown


@pytest.mark.parametrize("layout", ["lines", "array"])
def test_memory_does_not_grow_with_the_log(folder, layout):
    (folder / "large").write_text(LAYOUTS[layout]([{"text": "Hello.", "padding": "a" * 20_000}] * 500))
    main(["report", str(folder / "large")])  # what is imported or compiled on first use does not count
    tracemalloc.start()
    main(["report", str(folder / "large")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (folder / "large").stat().st_size / 5


def test_a_terminal_gets_a_progress_bar(folder):
    (folder / "log").write_text(lines([LEAK]))
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "toolcall_parse", "report", folder / "log"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert os.read(reader, 100).startswith(b"[###")
    os.close(reader)
    os.close(terminal)


def test_the_proxys_log_is_read_back(server, tmp_path, report):
    log = tmp_path / "log"
    with running_proxy(
        server.url, "--log", log, "--formats", "hermes", "--emulate", "never", "--retries", "0", "--no-strict"
    ) as (_, url):
        for api in APIS:
            with sdks.client_for(api, url) as client:
                for is_streamed in False, True:
                    for said in REPLIES:
                        server.play(said)
                        sdks.ask(api, client, sdks.request_for(api), is_streamed=is_streamed)
    rows = log.read_text().splitlines(keepends=True)
    for start in range(0, 48, 6):
        assert totals(report("".join(rows[start : start + 6]), has_tools=False)) == TOTALS
    assert (len(rows), log.stat().st_mode & 0o077, "List the files" in log.read_text()) == (48, 0, False)


def test_a_log_that_cannot_be_written_stops_the_proxy_at_once(capsys):
    assert main(["serve", "--upstream", "http://127.0.0.1:1/v1", "--port", "0", "--log", "no/such/log"]) == 2
    assert "cannot write no/such/log" in capsys.readouterr().err
