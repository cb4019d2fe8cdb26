"""Does the model get to see the conversation? Real chat templates, rendered by a real llama-server."""

import json
from pathlib import Path

import httpx
import pytest

from integration.servers import BUILD, running_llama
from tests.server import completion
from tests.support import DEADLINE
from tests.turns.support import step
from toolcall_parse import wrap

TEMPLATES = [path for path in sorted((BUILD / "templates").rglob("*.jinja")) if "training" not in path.name]
WORDS = ("Walrus", "Gannet", "Otter", "Heron", "Badger", "Plover", "Marten", "Curlew")
LINE = {"line": {"type": "string", "description": "A line."}}
SHAPES = {
    "wait": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
    "env": {"type": "object"},
    "tags": {"type": ["array", "null"]},
}


def said(role, word):
    return {"role": role, "content": word}


def played(word, result, call_id, **fields):
    call, answer = step("chat", call_id, "shell_job", {"line": word}, result)
    return [{**call, "content": None, **fields}, answer]


ASK = said("user", "Gannet")
FIRST = played("Otter", "Heron", "abcDEF120")
SECOND = played("Badger", "Plover", "abcDEF121")
BOTH = {**FIRST[0], "tool_calls": FIRST[0]["tool_calls"] + SECOND[0]["tool_calls"]}
LONG = "call_0f3a9c1e7b5d4a62"
PLAYS = {
    "first turn": ([said("system", "Curlew"), ASK], LINE),
    "one step": ([ASK, *FIRST], LINE),
    "two steps, with text and long ids": (
        [ASK, *played("Otter", "Heron", f"{LONG}0", content="On it."), *played("Badger", "Plover", f"{LONG}x0")],
        LINE,
    ),
    "two calls at once": ([ASK, BOTH, FIRST[1], SECOND[1]], LINE),
    "the user after a result": ([ASK, *FIRST, said("user", "Marten")], LINE),
    "a late system message": ([said("system", "Curlew"), ASK, *FIRST, said("system", "Marten")], LINE),
    "a schema as pydantic writes it": ([ASK], {**LINE, **SHAPES}),
}


def holds(server, messages, properties, wrapper):
    """Nothing is generated: a chat request goes to /apply-template, which refuses and renders in the same way."""
    prompts = [""]

    def relay(request):
        is_chat = request.url.path == "/v1/chat/completions"
        reply = server.request(
            request.method, "/apply-template" if is_chat else request.url.path, content=request.content
        )
        if is_chat and reply.is_success:
            prompts.append(reply.json()["prompt"])
            return httpx.Response(200, json=completion("It is done."))
        return httpx.Response(reply.status_code, json=reply.json())

    parameters = {"type": "object", "properties": properties, "required": ["line"]}
    tool = {"type": "function", "function": {"name": "shell_job", "description": "Walrus", "parameters": parameters}}
    body = {"model": "m", "messages": messages, "tools": [tool]}
    with httpx.Client(base_url=server.base_url, transport=httpx.MockTransport(relay)) as client:
        wrapper(client).post("/v1/chat/completions", json=body)
    return all(word in prompts[-1] for word in WORDS if word in json.dumps(body))


def plays_under(template: Path):
    """For each, whether it holds plain and wrapped. None under a template that cannot render a greeting."""
    flags = ("-m", BUILD / "granite.gguf", "--no-warmup", "--jinja", "--chat-template-file", template)
    try:
        with running_llama(*flags) as url, httpx.Client(base_url=url.removesuffix("/v1"), timeout=DEADLINE) as server:
            if "Gannet" not in server.post("/apply-template", json={"messages": [ASK]}).json().get("prompt", ""):
                return {}
            return {name: [holds(server, *play, each) for each in (lambda c: c, wrap)] for name, play in PLAYS.items()}
    except ChildProcessError:
        return {}


def test_the_prompt_holds_every_word_under_every_template():
    results = {(path.stem, name): held for path in TEMPLATES for name, held in plays_under(path).items()}
    plain, wrapped = map(sum, zip(*results.values(), strict=True))
    print(f"{len(results) // len(PLAYS)} templates; of {len(results)} plays, plain holds {plain} and wrap {wrapped}")
    if misses := [play for play, (_, is_held) in results.items() if not is_held]:
        pytest.fail(str(misses))
