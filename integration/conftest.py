"""Tests against real outside software. Each has a make target that sets it up."""

import contextlib
import os
import subprocess

import pytest

from tests.conftest import server  # noqa: F401
from tests.support import ROOT, free_port, wait_until_up

BUILD = ROOT / ".build"
GRANITE = BUILD / "granite.gguf"
SMOL = BUILD / "model.gguf"
OLLAMA = BUILD / "ollama/bin/ollama"
GRANITE_TEMPLATE = """{{ if .Tools }}<|start_of_role|>system<|end_of_role|>You are a helpful assistant with these tools.
<tools>
{{ range .Tools }}{{ json . }}
{{ end }}</tools>

For each tool call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call><|end_of_text|>
{{ end }}{{ range .Messages }}<|start_of_role|>{{ if eq .Role "tool" }}user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response>{{ else }}{{ .Role }}<|end_of_role|>{{ .Content }}{{ end }}{{ if .ToolCalls }}%s
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
SMOL_TEMPLATE = """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
MISNAMED_TOOL = """{"type": "function", "function": {"name": "forecast", "description": "Get the weather in a city.",
"parameters": {{ json .Function.Parameters }} } }"""
OLLAMA_MODELS = {
    "my-model": (GRANITE, GRANITE_TEMPLATE % "<tool_call>"),
    # Ollama takes the call marker from the template. With another than the model writes, every call leaks.
    "leaky": (GRANITE, GRANITE_TEMPLATE % "[TOOL_CALLS]"),
    # Its template shows a tool under another name. Ollama discards a call to a name that was not offered.
    "swallowing": (GRANITE, GRANITE_TEMPLATE.replace("{{ json . }}", MISNAMED_TOOL) % "<tool_call>"),
    "toolless": (SMOL, SMOL_TEMPLATE),
}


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


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    home = tmp_path_factory.mktemp("ollama")
    host = f"127.0.0.1:{free_port()}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    with subprocess.Popen(
        [OLLAMA, "serve"], env=environment, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as process:
        try:
            wait_until_up(f"http://{host}/")
            for name, (weights, template) in OLLAMA_MODELS.items():
                options = "PARAMETER temperature 0\nPARAMETER num_predict 60"
                (home / "Modelfile").write_text(f'FROM {weights}\n{options}\nTEMPLATE """{template}"""\n')
                subprocess.run([OLLAMA, "create", name], cwd=home, env=environment, capture_output=True, check=True)
            yield f"http://{host}/v1"
        finally:
            process.terminate()
