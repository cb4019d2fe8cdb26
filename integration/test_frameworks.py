"""The recipes in the docs each complete a tool round trip."""

import io
import shutil

import mcp  # noqa: F401  It keeps the stderr of the moment of its import, which must not be one test's own
import pytest

from integration.recipes import run_recipe
from tests.support import ROOT, hermes

REFUSAL = (500, {"error": {"message": "tools param requires --jinja flag"}})
WRAPPED = ["Ollama", "pydantic-ai", "openai-agents", "LangChain", "smolagents", "LlamaIndex"]
ROUTES = {"Ollama": "/api/chat", "openai-agents": "/v1/responses"}


@pytest.mark.parametrize(
    ("framework", "refuses_tools"),
    [*((name, False) for name in [*WRAPPED, "LiteLLM", "MCP"]), *((name, True) for name in WRAPPED)],
)
def test_round_trip(server, capfd, monkeypatch, framework, refuses_tools):
    def model(request):
        if refuses_tools and "tools" in request:
            return REFUSAL
        if "17 degrees in Oslo" not in str(request):
            return hermes("get_weather", city="Oslo")
        return hermes("final_answer", answer="It is foggy.") if framework == "smolagents" else "It is foggy."

    monkeypatch.chdir(ROOT / "integration")
    server.play(model)
    run_recipe(framework, server.url)
    assert capfd.readouterr().out.strip() == "It is foggy."
    assert set(server.paths) == {ROUTES.get(framework, "/v1/chat/completions")}


@pytest.mark.parametrize(("answer", "is_saved"), [("y", True), ("n", False)])
def test_mcp_tools_run_beside_a_local_one(server, monkeypatch, tmp_path, answer, is_saved):
    shutil.copy(ROOT / "integration" / "weather_server.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    calls = [hermes("get_weather", city=city) for city in ("Thule", "Atlantis", "Oslo")]
    server.play("".join(calls) + hermes("save_note", text="Foggy."), hermes("get_weather", city="Rome"), "Done.")
    run_recipe("MCP", server.url)
    hung, failed, oslo, note, rome = [
        turn["content"] for turn in server.requests[-1]["messages"] if turn["role"] == "tool"
    ]
    assert ("timed out" in hung, failed.startswith("Error: ")) == (True, True)
    assert (oslo, rome) == ("17 degrees in Oslo", "17 degrees in Rome")
    assert (note == "Saved.", (tmp_path / "note.txt").exists()) == (is_saved, is_saved)
