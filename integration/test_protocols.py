"""A tool round trip in each protocol, on a real llama-server and a real Ollama with granite-4.0-350m."""

import os
import subprocess

import pytest

from integration.recipes import run_recipe
from tests import sdks
from tests.support import ROOT, free_port, running_proxy, wait_until_up
from toolcall_parse import Toolset, extract, wrap

MODEL = ROOT / ".build/granite.gguf"
OLLAMA = ROOT / ".build/ollama/bin/ollama"
# Ollama takes a model's call marker from its template. With another than the model writes, every call leaks.
MODELFILE = '''FROM %s
PARAMETER temperature 0
PARAMETER num_predict 60
TEMPLATE """{{ if .Tools }}<|start_of_role|>system<|end_of_role|>You are a helpful assistant with access to these tools.
<tools>
{{ range .Tools }}{{ json . }}
{{ end }}</tools>

For each tool call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call><|end_of_text|>
{{ end }}{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}{{ if .ToolCalls }}%s
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
'''
MARKERS = {"my-model": "<tool_call>", "leaky": "[TOOL_CALLS]"}
PLACES = [("llama", api, "my-model") for api in ("chat", "responses", "messages")]
PLACES += [("ollama", api, model) for api in ("chat", "responses", "messages", "ollama") for model in MARKERS]


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 17 degrees and foggy in {city}."


TOOLS = Toolset([get_weather])


@pytest.fixture(scope="module")
def llama(running_llama):
    with running_llama("-m", MODEL, "--temp", "0", "-n", "60") as base_url:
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
            for name, marker in MARKERS.items():
                (home / "Modelfile").write_text(MODELFILE % (MODEL, marker))
                subprocess.run([OLLAMA, "create", name], cwd=home, env=environment, capture_output=True, check=True)
            yield f"http://{host}/v1"
        finally:
            process.terminate()


@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("emulate", ["never", "always"])
@pytest.mark.parametrize(("upstream", "api", "model"), PLACES)
def test_round_trip(request, upstream, api, model, emulate, is_streamed):
    history = [{"role": "user", "content": "What is the weather in Tokyo?"}]
    results = []

    def ask():
        body = sdks.request_for(api, history, model=model, tools=TOOLS.to_tools(api))
        return sdks.ask(api, client, body, is_streamed=is_streamed)

    with sdks.client_for(api, request.getfixturevalue(upstream)) as plain:
        client = wrap(plain, emulate=emulate, on_result=results.append)
        first = ask()
        assert (first.text, first.calls) == ("", [("get_weather", {"city": "Tokyo"})])
        was_recovered = results[0].tool_calls[0].format is not None
        if upstream == "ollama" or emulate == "never":  # llama-server may parse a call though it was sent no tools
            assert was_recovered == (emulate == "always" or model == "leaky")

        result = extract(first.raw, TOOLS)
        history += result.to_history() + TOOLS.run(result)
        second = ask()
    assert "17" in second.text
    assert not second.calls


@pytest.mark.parametrize(("api", "choice"), [("responses", "required"), ("messages", {"type": "any"})])
def test_a_required_call_is_emulated(llama, api, choice):
    body = sdks.request_for(api, [{"role": "user", "content": "Hello"}], tools=TOOLS.to_tools(api), tool_choice=choice)
    with sdks.client_for(api, llama) as plain:
        seen = sdks.ask(api, wrap(plain, emulate="always"), body, is_streamed=True)
    assert [name for name, _ in seen.calls] == ["get_weather"]


def test_the_ollama_recipe(ollama, capsys):
    run_recipe("Ollama", ollama)
    assert "17" in capsys.readouterr().out


def test_ollamas_command_line_works_through_the_proxy(ollama, tmp_path):
    with running_proxy(ollama) as (_, url):
        environment = {"HOME": str(tmp_path), "OLLAMA_HOST": url.removesuffix("/v1"), "OLLAMA_NO_CLOUD": "1"}
        assert b"leaky" in subprocess.check_output([OLLAMA, "list"], env=environment)
