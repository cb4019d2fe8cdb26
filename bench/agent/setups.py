"""The pairs of a model and a server that the benchmark starts by itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from integration.servers import GRANITE, NO_THINKING, SMOL, SMOL3, running_llama, running_ollama


class Setup(NamedTuple):
    name: str
    base_url: str
    model: str
    forge_backend: str


class _Model(NamedTuple):
    llama_flags: tuple[str | Path, ...]
    in_ollama: str


_MODELS = {
    "SmolLM3-3B": _Model(("-m", SMOL3, *NO_THINKING), "smollm3"),
    "SmolLM2-1.7B": _Model(("-m", SMOL), "toolless"),
    "granite-4.0-350m": _Model(("-m", GRANITE), "my-model"),
}
NAMES = [f"{model} on {server}" for model in _MODELS for server in ("llama-server", "Ollama")]


@contextlib.contextmanager
def running_setup(name: str) -> Iterator[Setup]:
    model_name, server = name.split(" on ")
    model = _MODELS[model_name]
    if server == "Ollama":
        with running_ollama(model.in_ollama) as base_url:
            yield Setup(name, base_url, model.in_ollama, "ollama")
    else:
        with running_llama(*model.llama_flags) as base_url:
            yield Setup(name, base_url, model_name, "llamaserver")
