"""Each fault that a real llama-server or Ollama can be made to show: first with a plain client, then wrapped."""

import httpx
import pytest

from integration.servers import GRANITE, running_llama
from tests import sdks, wire
from tests.turns.support import named, step
from toolcall_parse import extract, wrap

ASK = {"role": "user", "content": "What is the weather in Tokyo?"}
HELLO = {"role": "user", "content": "Hello!"}
TOKYO = [("get_weather", {"city": "Tokyo"})]
STRING = {"type": "string"}
NO_LATE_SYSTEM = """{%- for message in messages %}{%- if message.role == 'system' and not loop.first %}
{{- raise_exception('System message must be at the beginning.') }}{%- endif %}{%- endfor %}"""
NO_SYSTEM_NO_TOOLS = """{%- for message in messages %}
{%- if message.role == 'system' %}{{ raise_exception('System role not supported') }}{%- endif %}
{%- if (message.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Conversation roles must alternate') }}
{%- endif %}{{- '<|start_of_role|>' + message.role + '<|end_of_role|>' + message.content + '<|end_of_text|>\\n' }}
{%- endfor %}{{- '<|start_of_role|>assistant<|end_of_role|>' }}"""


def function(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def weather(city=STRING, description="Get the current weather in a city."):
    return [function("get_weather", description, city=city)]


BOTH = [*weather(), function("get_time", "Get the time in a city.", city=STRING)]


def outcome(client, url, api, history, tools, **fields):
    """The calls, or the error's status and text."""
    limits = {"options": {"temperature": 0}} if api == "ollama" else {"temperature": 0}
    body = sdks.request_for(api, history, model="my-model", tools=sdks.tools_for(api, tools), stream=False, **limits)
    response = client.post(url.removesuffix("/v1") + wire.PATHS[api], json={**body, **fields})
    if response.is_error:
        return f"{response.status_code} {response.text}"
    if fields.get("stream"):
        return response.text
    return [(call.name, call.args) for call in extract(response.json()).tool_calls if call.format is None]


@pytest.fixture
def both():
    def both(url, api="chat", history=(ASK,), tools=None, **fields):
        with httpx.Client(timeout=600) as plain:
            found = [
                outcome(each, url, api, list(history), tools or weather(), **fields) for each in (plain, wrap(plain))
            ]
        print(f"\n  plain:   {str(found[0])[:200]!r}\n  wrapped: {str(found[1])[:200]!r}")
        return found

    return both


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """With granite's own template, which is made to refuse a late system message as Qwen3.5's does."""
    with running_llama("-m", GRANITE) as url:
        own = httpx.get(url.replace("/v1", "/props")).json()["chat_template"]
    template = tmp_path_factory.mktemp("llama") / "strict.jinja"
    template.write_text(NO_LATE_SYSTEM + own)
    with running_llama("-m", GRANITE, "-n", "60", "--chat-template-file", template) as url:
        yield url


def after(api, arguments):
    return [ASK, *step(api, "a", "get_weather", arguments, "Invalid JSON. Call it again.")]


@pytest.mark.parametrize(
    ("api", "fields", "message"),
    [
        ("chat", {"history": after("chat", '{"city": "Tok')}, "Failed to parse tool call arguments as JSON"),
        ("responses", {"history": after("responses", "")}, "Failed to parse tool call arguments as JSON"),
        ("chat", {"history": [ASK, {"role": "system", "content": "Be brief."}]}, "must be at the beginning"),
        (
            "responses",
            {"history": [{"role": "developer", "content": "Be brief."}, ASK], "instructions": "Help."},
            "must be at the beginning",
        ),
        ("chat", {"history": [HELLO, {"role": "assistant"}, ASK]}, "must contain either"),
        ("chat", {"tools": weather({**STRING, "pattern": "[A-Z]"})}, "Pattern must start with"),
        ("messages", {"tools": weather({**STRING, "pattern": "[A-Z]"})}, "Pattern must start with"),
        ("chat", {"tools": weather(True)}, "Unrecognized schema"),
        ("chat", {"tools": weather(description=None)}, "Failed to parse tools"),
        ("chat", {"tool_choice": "any"}, "Invalid tool_choice"),
        ("chat", {"grammar": 'root ::= "a"'}, "custom grammar"),
        ("chat", {"logprobs": True, "stream": True}, "logprobs is not supported"),
    ],
)
def test_llama_refuses(api, fields, message, llama, both):
    plain, wrapped = both(llama, api, **fields)
    assert message in plain
    assert '"tool_calls"' in wrapped if fields.get("stream") else isinstance(wrapped, list)
    assert "history" in fields or fields.get("stream") or wrapped == TOKYO


def test_llama_drops_a_grammar_with_a_large_bound_and_the_call_is_still_checked(llama, both):
    assert both(llama, tools=weather({**STRING, "maxLength": 9000})) == [TOKYO, TOKYO]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_llama_ignores_a_named_tool(api, llama, both):
    plain, wrapped = both(llama, api, tools=BOTH, tool_choice=named(api, "get_time"))
    assert (plain, wrapped) == (TOKYO, [("get_time", {"city": "Tokyo"})])


def test_llama_with_a_template_that_has_no_tools_and_no_system_role(tmp_path, both):
    (tmp_path / "bare.jinja").write_text(NO_SYSTEM_NO_TOOLS)
    with running_llama("-m", GRANITE, "-n", "60", "--chat-template-file", tmp_path / "bare.jinja") as url:
        plain, wrapped = both(url, history=[HELLO, ASK])
    assert ("must alternate" in plain, wrapped) == (True, TOKYO)


@pytest.mark.parametrize(
    ("api", "fields", "message"),
    [
        ("chat", {"history": after("chat", "")}, "invalid tool call arguments"),
        ("responses", {"history": after("responses", '{"city": "Tok')}, "failed to parse function call arguments"),
        ("ollama", {"history": after("ollama", '{"city": "Tokyo"}')}, "Value looks like object"),
        ("ollama", {"tools": weather(True)}, "cannot unmarshal"),
        ("ollama", {"think": True}, "does not support thinking"),
    ],
)
def test_ollama_refuses(api, fields, message, ollama, both):
    plain, wrapped = both(ollama, api, **fields)
    assert message in plain
    assert wrapped == TOKYO or ("history" in fields and isinstance(wrapped, list))


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_ollama_ignores_a_named_tool(api, ollama, both):
    plain, wrapped = both(ollama, api, tools=BOTH, tool_choice=named(api, "get_time"))
    assert (plain, wrapped) == (TOKYO, [("get_time", {"city": "Tokyo"})])


def test_ollama_ignores_required_and_none(ollama, both):
    plain, wrapped = both(ollama, history=[HELLO], tool_choice="required")
    assert (plain, [name for name, _ in wrapped]) == ([], ["get_weather"])
    assert both(ollama, tool_choice="none") == [TOKYO, []]


@pytest.mark.parametrize("api", wire.APIS)
def test_ollama_swallows_a_call(api, ollama, both):
    assert both(ollama, api, model="swallowing") == [[], TOKYO]
