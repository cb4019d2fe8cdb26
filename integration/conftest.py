"""Tests against real outside software. Each has a make target that sets it up."""

import pytest

from integration.servers import BUILD, OLLAMA_MODELS, running_llama, running_ollama
from tests.conftest import server  # noqa: F401


@pytest.fixture(scope="module", params=["--jinja", "--no-jinja"])
def llama_server(request):
    """The base URL of a real llama-server with SmolLM2-1.7B-Instruct."""
    with running_llama("-m", BUILD / "model.gguf", request.param) as base_url:
        yield base_url


@pytest.fixture
def llama_router(tmp_path):
    """The base URL of a router with no model loaded yet. The template of "granite" has tools; that of "small", none."""
    for name in ("small.gguf", "granite.gguf"):
        (tmp_path / name).symlink_to(BUILD / name)
    with running_llama("--models-dir", tmp_path) as base_url:
        yield base_url


@pytest.fixture
def small_llama_server():
    """The base URL of a real llama-server with SmolLM2-135M-Instruct."""
    with running_llama("-m", BUILD / "small.gguf") as base_url:
        yield base_url


@pytest.fixture(scope="module")
def ollama():
    with running_ollama(*OLLAMA_MODELS) as base_url:
        yield base_url
