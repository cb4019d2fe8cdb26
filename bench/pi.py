"""How often the coding agent pi mends a file on SmolLM3-3B, through the proxy and without it.

Each result is appended to a file at once, so a run that was stopped goes on where it was.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from integration.agents import PI, run_agent
from integration.servers import BUILD, NO_THINKING, running_llama
from tests.support import running_proxy

RESULTS = BUILD / "pi.jsonl"
SERVER = ("-m", BUILD / "smollm3.gguf", "-c", "32768", "--temp", "0", "-n", "300")
SECONDS = 240
HOME = Path(tempfile.gettempdir(), "toolcall-parse-pi")
"""The path is in pi's prompt, which the server can keep only while it stays the same."""


class Task(NamedTuple):
    file: str
    code: str
    request: str
    output: str
    """What the file prints once it is right."""


TASKS = [
    Task("hello.py", 'print("helo")\n', 'In hello.py, replace "helo" with "hello".', "hello"),
    Task("port.py", "PORT = 80\nprint(PORT)\n", "Change PORT = 80 to PORT = 8080 in port.py.", "8080"),
    Task("add.py", "def add(a, b):\n    return a - b\n\n\nprint(add(2, 3))\n", "Read add.py and fix its bug.", "5"),
    Task("name.py", 'name = "Oslo"\nprint(nmae)\n', "name.py raises a NameError. Read it and fix it.", "Oslo"),
    Task("greet.py", 'print("good nihgt")\n', "Fix the typo in greet.py.", "good night"),
]


def mends(task: Task, base_url: str) -> bool:
    shutil.rmtree(HOME, ignore_errors=True)
    file = HOME / "work" / task.file
    file.parent.mkdir(parents=True)
    file.write_text(task.code)
    with contextlib.suppress(subprocess.SubprocessError):
        run_agent(PI, base_url, HOME, task.request, seconds=SECONDS)
    return subprocess.run([sys.executable, file], capture_output=True, text=True).stdout.strip() == task.output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emulate", default="auto", help="the proxy's flag")
    emulate = parser.parse_args().emulate
    RESULTS.touch()
    results = {(row["arm"], row["file"]): row["mended"] for row in map(json.loads, RESULTS.read_text().splitlines())}
    with (
        running_llama(*SERVER, *NO_THINKING) as direct,
        running_proxy(direct, "--emulate", emulate, "--log", BUILD / "pi-replies.jsonl") as (_, proxy),
    ):
        for arm, base_url in {"direct": direct, f"proxy --emulate {emulate}": proxy}.items():
            for task in TASKS:
                if (arm, task.file) not in results:
                    mended = results[arm, task.file] = mends(task, base_url)
                    with RESULTS.open("a") as file:
                        print(json.dumps({"arm": arm, "file": task.file, "mended": mended}), file=file)
            print(f"{arm}: {sum(results[arm, task.file] for task in TASKS)} of {len(TASKS)}", flush=True)


if __name__ == "__main__":
    main()
