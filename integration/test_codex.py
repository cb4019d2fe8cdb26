"""The real Codex CLI, set up as the recipe says, against a replay that leaks its calls."""

import os
import subprocess

import pytest

from integration.recipes import recipe
from tests.support import DEADLINE, ROOT, hermes, running_proxy

PATCH = "*** Begin Patch\n*** Add File: made.txt\n+hello\n*** End Patch\n"
OFFLINE = [
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "feedback.enabled=false",
    'otel.metrics_exporter="none"',
    'web_search="disabled"',
]


@pytest.fixture
def codex(tmp_path_factory, tmp_path):
    def run(base_url):
        home = tmp_path_factory.mktemp("home")
        (home / "config.toml").write_text(recipe("Codex", "toml").replace("http://127.0.0.1:8787/v1", base_url))
        command = [ROOT / ".build/codex/bin/codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write"]
        command += ["--enable", "apply_patch_freeform", *(f"--config={option}" for option in OFFLINE), "Go."]
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "CODEX_HOME": str(home)}
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, text=True, timeout=DEADLINE
        )

    return run


@pytest.mark.parametrize("emulate", ["never", "always"])
def test_leaked_calls_run_and_their_results_come_back(codex, server, tmp_path, emulate):
    server.play(hermes("exec_command", cmd="echo $((600 + 7))x"), hermes("apply_patch", input=PATCH), "Done.")
    with running_proxy(server.url, "--emulate", emulate) as (_, url):
        assert codex(url).strip() == "Done."
    _, after_shell, after_patch = (request["input"][-1] for request in server.requests)
    assert "607x" in str(after_shell)
    assert (tmp_path / "made.txt").read_text() == "hello\n"
    if emulate == "never":
        assert (after_shell["type"], after_patch["type"]) == ("function_call_output", "custom_tool_call_output")


def test_without_the_proxy_the_call_is_only_printed(codex, server):
    server.play(hermes("exec_command", cmd="echo hello"))
    assert "<tool_call>" in codex(server.url)
    assert len(server.requests) == 1
