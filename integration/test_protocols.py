"""A tool round trip in each protocol, on a real llama-server and a real Ollama.

Granite has tools of its own. SmolLM2, which has none, gets them by emulation.
"""

import subprocess

import pytest

from integration.recipes import run_recipe
from integration.servers import GRANITE, OLLAMA, SMOL, running_llama
from tests import sdks
from tests.support import running_proxy
from tests.wire import APIS
from toolcall_parse import Toolset, extract, wrap

PLACES = [("llama", "my-model", api) for api in APIS[:3]] + [("toolless_llama", "toolless", api) for api in APIS[:3]]
PLACES += [("ollama", model, api) for model in ("my-model", "leaky", "toolless") for api in APIS]


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 17 degrees and foggy in {city}."


TOOLS = Toolset([get_weather])


@pytest.fixture(scope="module")
def llama():
    with running_llama("-m", GRANITE, "-n", "60") as base_url:
        yield base_url


@pytest.fixture(scope="module")
def toolless_llama():
    with running_llama("-m", SMOL, "-n", "60") as base_url:
        yield base_url


@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(("upstream", "model", "api"), PLACES)
def test_round_trip(request, upstream, model, api, is_streamed):
    history = [{"role": "user", "content": "What is the weather in Tokyo?"}]
    results = []

    def ask():
        body = sdks.request_for(api, history, model=model, tools=TOOLS.to_tools(api))
        greedy = {} if api == "ollama" else {"extra_body": {"temperature": 0}}
        return sdks.ask(api, client, {**body, **greedy}, is_streamed=is_streamed)

    with sdks.client_for(api, request.getfixturevalue(upstream)) as plain:
        client = wrap(plain, on_result=results.append)
        first = ask()
        assert (first.text, first.calls) == ("", [("get_weather", {"city": "Tokyo"})])
        was_recovered = results[0].tool_calls[0].format is not None
        assert was_recovered == (model != "my-model")

        result = extract(first.raw, TOOLS)
        history += result.to_history() + TOOLS.run(result)
        second = ask()
    assert "17" in second.text
    assert not second.calls


def test_a_required_call_is_enforced_on_responses(small_llama_server):
    history = [{"role": "user", "content": "Hello"}]
    body = sdks.request_for("responses", history, tools=TOOLS.to_tools("responses"), tool_choice="required")
    with sdks.client_for("responses", small_llama_server) as plain:
        seen = sdks.ask("responses", wrap(plain), {**body, "temperature": 0}, is_streamed=True)
    assert [name for name, _ in seen.calls] == ["get_weather"]


def test_the_ollama_recipe(ollama, capsys):
    run_recipe("Ollama", ollama)
    assert "17" in capsys.readouterr().out


def test_ollamas_command_line_works_through_the_proxy(ollama, tmp_path):
    with running_proxy(ollama) as (_, url):
        environment = {"HOME": str(tmp_path), "OLLAMA_HOST": url.removesuffix("/v1"), "OLLAMA_NO_CLOUD": "1"}
        assert b"leaky" in subprocess.check_output([OLLAMA, "list"], env=environment)
