"""Tests against real outside software. Each has a make target that sets it up."""

import contextlib
import os
import subprocess

import pytest

from tests.conftest import server  # noqa: F401
from tests.support import ROOT, free_port, wait_until_up


@pytest.fixture(scope="module", params=["--jinja", "--no-jinja"])
def llama_server(request):
    """The base URL of a real llama-server with SmolLM2-1.7B-Instruct."""
    port, build = free_port(), ROOT / ".build"
    command = [
        os.environ.get("LLAMA_SERVER", build / "llama/bin/llama-server"),
        "-m",
        build / "model.gguf",
        request.param,
    ]
    command += ["--host", "127.0.0.1", "--port", str(port), "-c", "4096", "-np", "1"]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(process.terminate)
        wait_until_up(f"http://127.0.0.1:{port}/health", seconds=300)
        yield f"http://127.0.0.1:{port}/v1"
