"""What the proxy prints and logs of the turns that it had to help."""

import json

import httpx

from tests import sdks
from tests.server import Server
from tests.support import DEADLINE, running_proxy
from tests.turns.support import BAD, GOOD, PEG, fails
from toolcall_parse._apps.cli import main


def test_a_line_for_each_turn_that_was_mended_or_given_up(tmp_path, capsys):
    log = tmp_path / "log"
    scripts = {
        "healthy": [GOOD],
        "weak\n\x1b[2J": [BAD, GOOD],
        "broken": [fails("chat", PEG)],
        "slow": ["Let me check.", "No."],
        "busy": [fails("chat", "Busy.", 503)],
    }
    with Server() as server, running_proxy(server.url, "--log", log, "--formats", "hermes") as (process, url):
        for model, script in scripts.items():
            server.play(*script)
            response = httpx.post(
                f"{url}/chat/completions", json=sdks.request_for("chat", model=model), timeout=DEADLINE
            )
            assert "x-should-retry" not in response.headers
        process.terminate()
        printed = [line.split(maxsplit=1)[1] for line in process.stdout.read().splitlines() if " a turn " in line]
    assert printed == [
        "mended a turn of 'weak\\n\\x1b[2J': fault invalid_arguments; remedy asked_again, reply_schema; tries 2",
        "gave up a turn of 'broken': fault parser_failed; remedy asked_again, emulation_once; tries 3",
        "left unchanged a turn of 'slow': fault announced_step; remedy asked_again; tries 2",
    ]

    assert main(["report", str(log), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["replies"], report["unreadable"]) == (5, 0)
    assert report["turns"] == {"mended": 1, "unchanged": 1, "gave_up": 1}
    assert (report["by_fault"]["parser_failed"]["gave_up"], report["by_remedy"]["asked_again"]["mended"]) == (1, 1)
    assert main(["report", str(log)]) == 0
    assert "3 turns needed help: 1 mended, 1 left unchanged, 1 given up" in capsys.readouterr().out
    assert main(["extract", "--json", str(log)]) == 1
    assert len(capsys.readouterr().out.splitlines()) == 5
