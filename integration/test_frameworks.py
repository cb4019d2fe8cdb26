"""The recipes in the docs each complete a tool round trip."""

import pytest

from integration.recipes import run_recipe
from tests.support import hermes

REFUSAL = (500, {"error": {"message": "tools param requires --jinja flag"}})
ROUTES = {
    "Ollama": "/api/chat",
    "pydantic-ai": "/v1/chat/completions",
    "openai-agents": "/v1/responses",
    "LangChain": "/v1/chat/completions",
}


@pytest.mark.parametrize("refuses_tools", [False, True])
@pytest.mark.parametrize("framework", ROUTES)
def test_round_trip(server, capsys, framework, refuses_tools):
    def model(request):
        if refuses_tools and "tools" in request:
            return REFUSAL
        return "It is foggy." if "17 degrees in Oslo" in str(request) else hermes("get_weather", city="Oslo")

    server.play(model)
    run_recipe(framework, server.url)
    assert capsys.readouterr().out.strip() == "It is foggy."
    assert set(server.paths) == {ROUTES[framework]}
