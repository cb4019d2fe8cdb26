"""Real servers, offline and on loopback. Each gives its base URL."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tests.support import ROOT, free_port, wait_until_up

BUILD = ROOT / ".build"
GRANITE = BUILD / "granite.gguf"
SMOL = BUILD / "model.gguf"
SMOL3 = BUILD / "smollm3-q4.gguf"
NO_THINKING = ("--chat-template-kwargs", '{"enable_thinking": false}')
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
SMOL3_TEMPLATE = """<|im_start|>system
## Metadata

Reasoning Mode: /no_think

## Custom Instructions

{{ or .System "You are a helpful AI assistant." }}
{{ if .Tools }}
### Tools

You may call these functions:

<tools>
{{ range .Tools }}{{ json . }}
{{ end }}</tools>

For each call, return a json object within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
<think>

</think>
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
<think>

</think>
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
    "smollm3": (SMOL3, SMOL3_TEMPLATE),
}


@contextlib.contextmanager
def running_llama(*flags: str | Path) -> Iterator[str]:
    program = os.environ.get("LLAMA_SERVER", BUILD / "llama/bin/llama-server")
    port = free_port()
    command = [program, "--offline", "--host", "127.0.0.1", "--port", str(port), "-c", "4096", "-np", "1", *flags]
    # A router would also offer the models in the user's own cache.
    with tempfile.TemporaryDirectory() as cache, running(command, {**os.environ, "LLAMA_CACHE": cache}) as process:
        wait_until_up(f"http://127.0.0.1:{port}/health", process=process)
        yield f"http://127.0.0.1:{port}/v1"


@contextlib.contextmanager
def running_ollama(*models: str) -> Iterator[str]:
    """`models` are names in `OLLAMA_MODELS`."""
    host = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
        with running([OLLAMA, "serve"], environment):
            wait_until_up(f"http://{host}/")
            for name in models:
                weights, template = OLLAMA_MODELS[name]
                options = "PARAMETER temperature 0\nPARAMETER num_predict 60"
                Path(home, "Modelfile").write_text(f'FROM {weights}\n{options}\nTEMPLATE """{template}"""\n')
                subprocess.run([OLLAMA, "create", name], cwd=home, env=environment, capture_output=True, check=True)
            yield f"http://{host}/v1"


@contextlib.contextmanager
def running(command: Sequence[str | Path], environment: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
