"""Real coding agents, set up and started as docs/agents.md prints it, with telemetry and updates off."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from integration.servers import BUILD
from tests.support import ROOT

_PAGE = (ROOT / "docs" / "agents.md").read_text(encoding="utf-8")
_FILE = re.compile(r"^`([^`]+)`[^\n]*:\n\n```\w+\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^```sh\n(.*?)\n```$", re.DOTALL | re.MULTILINE)
_PACKAGES = BUILD / "agents/node_modules"
_SWITCHES = (
    *("DO_NOT_TRACK", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING", "PI_OFFLINE"),
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    *(f"OPENCODE_DISABLE_{part}" for part in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")),
)
_OFFLINE = {
    **dict.fromkeys(_SWITCHES, "1"),
    "PI_TELEMETRY": "0",
    "QWEN_USAGE_STATISTICS_ENABLED": "false",
    "npm_config_offline": "true",
}
_CODEX_OFFLINE = (
    "-c check_for_update_on_startup=false -c analytics.enabled=false -c feedback.enabled=false "
    "-c otel.metrics_exporter=none"
)


class Agent(NamedTuple):
    heading: str
    unattended: str
    """The flags with which it takes a task and asks nobody."""
    shell: str
    command_key: str = "command"


CODEX = Agent("Codex", f"exec --skip-git-repo-check --sandbox workspace-write {_CODEX_OFFLINE}", "exec_command", "cmd")
CLAUDE = Agent("Claude Code", "--allowedTools Bash -p", "Bash")
PI = Agent("pi", "-p", "bash")
AGENTS = [
    CLAUDE,
    CODEX,
    Agent("opencode", "run", "bash"),
    Agent("Qwen Code", "--approval-mode yolo -p", "run_shell_command"),
    PI,
    Agent("The AI SDK", "", "bash"),
]


def run_agent(agent: Agent, base_url: str, folder: Path, task: str, *flags: str, seconds: float = 120) -> str:
    """What it prints. `folder` is its home, and it works in `folder / "work"`."""
    work = folder / "work"
    work.mkdir(parents=True, exist_ok=True)
    section = _PAGE.split(f"\n## {agent.heading}\n")[1].partition("\n## ")[0]
    section = section.replace("http://127.0.0.1:8787", base_url.removesuffix("/v1"))
    for name, text in _FILE.findall(section):
        path = work / name.replace("~", str(folder))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    if not (folder / "node_modules").exists():
        (folder / "node_modules").symlink_to(_PACKAGES)
    programs = os.pathsep.join([str(_PACKAGES / ".bin"), str(BUILD / "node/bin"), os.environ["PATH"]])
    environment = {"PATH": programs, "HOME": str(folder), "TERM": "dumb", **_OFFLINE}
    command = f"exec env {_COMMAND.search(section)[1]} {agent.unattended} {shlex.join([*flags, task])}"
    return subprocess.check_output(
        command, shell=True, cwd=work, env=environment, stdin=subprocess.DEVNULL, text=True, timeout=seconds
    )
