"""Real coding agents through the proxy: on a scripted model, and Codex's requests on real servers."""

import contextlib
import json
import re
import subprocess
import sys

import httpx
import pytest

from integration.agents import AGENTS, CLAUDE, CODEX, run_agent
from integration.servers import GRANITE, running_llama, running_ollama
from tests.support import ROOT, hermes, running_proxy
from tests.wire import Said

TASK = "Make the file."
MAKE = "echo hello > made.txt"
PATCH = "*** Begin Patch\n*** Add File: made.txt\n+hello\n*** End Patch\n"
NOTES = [sys.executable, str(ROOT / "integration/notes_server.py")]
CODEX_NOTES = ("-c", f"mcp_servers.notes={{command={json.dumps(NOTES[0])}, args={json.dumps(NOTES[1:])}}}")
LLAMA_PROPS = {"chat_template_caps": {"supports_tools": True}}
each_agent = pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.heading)


def called(name, **arguments):
    return Said(calls=[(name, json.dumps(arguments))])


def play(server, agent, *replies):
    """Returns the requests of the agent's own loop. It also asks for such things as a title."""
    script, requests = list(replies), []

    def reply(request):
        if f'"{agent.shell}\\"' not in json.dumps(request) and not request.get("tools"):
            return "A title"
        requests.append(request)
        return script.pop(0) if len(script) > 1 else script[0]

    server.play(reply)
    return requests


def run_proxied(agent, server, folder, *flags, options=()):
    with running_proxy(server.url, *options) as (_, url):
        return run_agent(agent, url, folder, TASK, *flags)


@each_agent
def test_a_run_goes_on_after_a_call_that_was_given_up_and_one_that_leaked(agent, server, tmp_path):
    bad = called(agent.shell)
    requests = play(server, agent, bad, bad, bad, hermes(agent.shell, **{agent.command_key: MAKE}), "Done.")
    assert "Done." in run_proxied(agent, server, tmp_path)
    assert (tmp_path / "work/made.txt").read_text() == "hello\n"
    assert f"'{agent.command_key}' is a required" in json.dumps(
        (requests[3].get("messages") or requests[3]["input"])[-2:]
    )


@each_agent
def test_a_model_that_never_gets_it_right_ends_the_run(agent, server, tmp_path):
    requests = play(server, agent, called(agent.shell))
    with contextlib.suppress(subprocess.CalledProcessError):
        run_proxied(agent, server, tmp_path, options=("--retries", "0"))
    reasons_shown = {json.dumps(request).count("What was rejected did not run") for request in requests}
    assert len(reasons_shown) == 4  # before each of the three stand-ins, and before the error


@each_agent
def test_a_healthy_run_sends_what_the_agent_sent(agent, server, tmp_path):
    """The agent's bodies hold ids and times, so those of one run are compared on both sides of the proxy."""
    play(server, agent, called(agent.shell, **{agent.command_key: MAKE}), "Done.")
    with running_proxy(server.url) as (_, url), type(server)() as tap:

        def forward(request):
            response = httpx.post(url.removesuffix("/v1") + tap.paths[-1], json=request, timeout=60)
            assert "toolcall_parse" not in response.text
            return [response.content] if request.get("stream") else response.json()

        tap.play(forward)
        assert "Done." in run_agent(agent, tap.url, tmp_path, TASK)
    assert sorted(map(json.dumps, server.requests)) == sorted(map(json.dumps, tap.requests))
    assert (tmp_path / "work/made.txt").exists()


def test_without_the_proxy_a_leaked_call_is_only_printed(server, tmp_path):
    server.play(hermes("exec_command", cmd=MAKE))
    assert "<tool_call>" in run_agent(CODEX, server.url, tmp_path, TASK)
    assert not (tmp_path / "work/made.txt").exists()


@pytest.mark.parametrize(("says", "emulate"), [(called, "auto"), (hermes, "auto"), (hermes, "always")])
def test_codex_patches_and_calls_an_mcp_tool_on_a_server_of_plain_functions(server, tmp_path, says, emulate):
    server.props = LLAMA_PROPS
    server.play(says("apply_patch", input=PATCH), says("mcp__notes__look_up", key="Oslo"), "Done.")
    assert "Done." in run_proxied(CODEX, server, tmp_path, *CODEX_NOTES, options=("--emulate", emulate))
    assert (tmp_path / "work/made.txt").read_text() == "hello\n"
    last = server.requests[-1]
    assert "The note on Oslo says 42." in str(last["input"][-1])
    assert {tool["type"] for tool in last.get("tools", ())} <= {"function"}
    assert {item.get("type") for item in last["input"]} <= {None, "message", "function_call", "function_call_output"}


def test_claude_code_searches_for_a_tool_under_emulation(server, tmp_path):
    tool = "mcp__notes__look_up"
    config = json.dumps({"mcpServers": {"notes": {"command": NOTES[0], "args": NOTES[1:]}}})
    settings = json.dumps({"env": {"ENABLE_TOOL_SEARCH": "true"}, "permissions": {"allow": [tool]}})
    requests = play(server, CLAUDE, hermes("ToolSearch", query=f"select:{tool}"), hermes(tool, key="Oslo"), "Done.")
    flags = ("--mcp-config", config, "--settings", settings)
    assert "Done." in run_proxied(CLAUDE, server, tmp_path, *flags, options=("--emulate", "always"))
    assert ["Look up a note." in str(request["system"]) for request in requests] == [False, True, True]
    assert f"{tool} is loaded" in str(requests[1]["messages"])
    assert "The note on Oslo says 42." in str(requests[2]["messages"])


@pytest.fixture
def codex_request(server, tmp_path):
    """As Codex sends it after a patch and a call to an MCP tool."""
    server.play(hermes("apply_patch", input=PATCH), hermes("mcp__notes__look_up", key="Oslo"), "Done.")
    run_proxied(CODEX, server, tmp_path, *CODEX_NOTES)
    return {**server.requests[-1], "stream": False, "max_output_tokens": 1}


def test_the_prompt_of_a_real_llama_server_holds_every_tool_of_codex(codex_request, monkeypatch):
    tools = codex_request["tools"]
    names = {tool["name"] for tool in tools if tool["type"] != "namespace"}
    names |= {f"{tool['name']}__{member['name']}" for tool in tools for member in tool.get("tools", ())}
    assert {"apply_patch", "mcp__notes__look_up"} < names
    monkeypatch.setenv("LLAMA_SERVER_SLOTS_DEBUG", "1")
    with running_llama("-m", GRANITE, "-c", "16384") as direct, running_proxy(direct) as (_, url):
        assert httpx.post(f"{direct}/responses", json=codex_request, timeout=600).is_error
        httpx.post(f"{url}/responses", json=codex_request, timeout=600).raise_for_status()
        (slot,) = httpx.get(direct.replace("/v1", "/slots")).json()
    offered, history = slot["prompt"].split(TASK)
    assert names <= set(re.findall(r'"name": "(\w+)"', offered))
    assert "Add File: made.txt" in history
    assert "The note on Oslo says 42." in history


def test_a_real_ollama_takes_codexs_history_at_the_first_try(codex_request):
    few = [tool for tool in codex_request["tools"] if tool["name"] in ("apply_patch", "mcp__notes")]
    request = {**codex_request, "tools": few, "input": codex_request["input"][-5:]}
    with running_ollama("my-model") as direct, running_proxy(direct) as (_, url):
        assert httpx.post(f"{direct}/responses", json=request, timeout=600).is_error
        record = httpx.post(f"{url}/responses", json=request, timeout=600).raise_for_status().json()["toolcall_parse"]
    assert (record["remedies"], record["tries"]) == (["plain_functions"], 1)
