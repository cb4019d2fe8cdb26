"""Tests against real outside software. Each has a make target that sets it up."""

import contextlib
import os
import subprocess

import pytest

from tests.conftest import server  # noqa: F401
from tests.support import ROOT, free_port, wait_until_up

BUILD = ROOT / ".build"


@pytest.fixture(scope="session")
def running_llama(tmp_path_factory):
    """`with running_llama(*flags) as base_url` runs a real llama-server, offline and on loopback."""
    program = os.environ.get("LLAMA_SERVER", BUILD / "llama/bin/llama-server")
    # A router would also offer the models in the user's own cache.
    environment = {**os.environ, "LLAMA_CACHE": str(tmp_path_factory.mktemp("llama-cache"))}

    @contextlib.contextmanager
    def run(*flags):
        port = free_port()
        command = [program, "--offline", "--host", "127.0.0.1", "--port", str(port), "-c", "4096", "-np", "1", *flags]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                wait_until_up(f"http://127.0.0.1:{port}/health", seconds=300)
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                process.terminate()

    return run


@pytest.fixture(scope="module", params=["--jinja", "--no-jinja"])
def llama_server(request, running_llama):
    """The base URL of a real llama-server with SmolLM2-1.7B-Instruct."""
    with running_llama("-m", BUILD / "model.gguf", request.param) as base_url:
        yield base_url


@pytest.fixture
def llama_router(running_llama, tmp_path):
    """The base URL of a router with no model loaded yet. The template of "granite" has tools; that of "small", none."""
    for name in ("small.gguf", "granite.gguf"):
        (tmp_path / name).symlink_to(BUILD / name)
    with running_llama("--models-dir", tmp_path) as base_url:
        yield base_url


@pytest.fixture
def small_llama_server(running_llama):
    """The base URL of a real llama-server with SmolLM2-135M-Instruct."""
    with running_llama("-m", BUILD / "small.gguf") as base_url:
        yield base_url
