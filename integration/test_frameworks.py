"""The recipes in the docs each complete a tool round trip."""

import re

import pytest

from tests.support import ROOT, hermes

PAGE = (ROOT / "docs" / "frameworks.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n.*?^```python\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE))
REFUSAL = (500, {"error": {"message": "tools param requires --jinja flag"}})


@pytest.mark.parametrize("refuses_tools", [False, True])
@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents", "LangChain"])
def test_round_trip(server, capsys, framework, refuses_tools):
    def model(request):
        if refuses_tools and "tools" in request:
            return REFUSAL
        return (
            "It is foggy." if "17 degrees in Oslo" in str(request["messages"]) else hermes("get_weather", city="Oslo")
        )

    server.play(model)
    exec(RECIPES[framework].replace("http://127.0.0.1:8080/v1", server.url), {"__name__": __name__})
    assert capsys.readouterr().out.strip() == "It is foggy."
