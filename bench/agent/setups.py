"""The pairs of a model and a server that the benchmark starts by itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from integration.servers import GRANITE, SMOL, running_llama, running_ollama


class Setup(NamedTuple):
    name: str
    base_url: str
    model: str
    forge_backend: str


_GRANITE, _SMOL = "granite-4.0-350m", "SmolLM2-1.7B"
_WEIGHTS = {_GRANITE: GRANITE, _SMOL: SMOL}
_IN_OLLAMA = {_GRANITE: "my-model", _SMOL: "toolless"}
NAMES = [f"{model} on {server}" for model in _WEIGHTS for server in ("llama-server", "Ollama")]


@contextlib.contextmanager
def running_setup(name: str) -> Iterator[Setup]:
    model, server = name.split(" on ")
    if server == "Ollama":
        with running_ollama(_IN_OLLAMA[model]) as base_url:
            yield Setup(name, base_url, _IN_OLLAMA[model], "ollama")
    else:
        with running_llama("-m", _WEIGHTS[model]) as base_url:
            yield Setup(name, base_url, model, "llamaserver")
