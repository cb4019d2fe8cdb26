"""Every public name, argument, flag and route is a promise. A change here must only add, or stand in the changelog."""

import inspect
import subprocess
import sys

import pytest

import toolcall_parse
from tests.support import TOOLS, hermes
from toolcall_parse import testing
from toolcall_parse._apps.cli import build_parser
from toolcall_parse._apps.proxy import Config, create_app

OPTIONS = "in_reasoning=None, formats=None, repair=True"
SIGNATURES = {
    "extract": f"(source, tools=None, *, finish_reason=None, {OPTIONS})",
    "StreamParser": f"(tools=None, *, {OPTIONS}, previews='raw')",
    "Toolset": "(tools)",
    "wrap": f"(client, *, retries=None, strict=True, emulate='auto', on_result=None, {OPTIONS}, "
    "stream_arguments=False)",
    "normalize": f"(completion, tools, *, strict=True, {OPTIONS})",
    "normalize_stream": f"(chunks, tools, *, strict=True, {OPTIONS}, stream_arguments=False)",
    "ToolCallError": "(result)",
    "TextDelta": "(text)",
    "ReasoningDelta": "(text)",
    "CallStarted": "(index, name)",
    "ArgumentsDelta": "(index, text)",
    "CallReady": "(index, call)",
    "CallRejected": "(index, rejection)",
    "CallDropped": "(index)",
    "Format": "(name, template, *, parameter=None)",
}
TESTING = {
    "render": "(calls, format)",
    "calls": "(tools)",
    "replies": "(tools, formats=None)",
    "chunkings": "(text)",
    "damaged": "(reply)",
    "Reply": "(text, format, calls, content)",
}
MEMBERS = {
    "Extraction": "content feedback finish_reason reasoning rejected stalled to_dict to_history to_message tool_calls",
    "RejectedCall": "call message name raw reason span",
    "StreamParser": "close feed result",
    "Toolset": "arun run to_openai to_tools",
}
FLAGS = {
    "extract": "--tools --json --explain",
    "formats": "",
    "check": "--model --base-url --device --limit --samples --temperature --seed --save",
    "serve": "--upstream --host --port --workers --timeout --cors-origin --retries --strict --no-strict --give-up "
    "--emulate "
    "--in-reasoning --no-in-reasoning --formats --no-repair --stream-arguments --log",
    "report": "--tools --json",
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_names_and_signatures():
    assert set(toolcall_parse.__all__) == {*SIGNATURES, *MEMBERS, "ToolCall", "ToolError"}
    assert {name: signature(getattr(toolcall_parse, name)) for name in SIGNATURES} == SIGNATURES
    assert {name: signature(getattr(testing, name)) for name in testing.__all__} == TESTING
    assert signature(toolcall_parse.StreamParser.feed) == "(self, piece)"
    assert signature(toolcall_parse.StreamParser.close) == "(self, finish_reason=None)"
    assert list(toolcall_parse.ToolCall.model_fields) == ["id", "type", "function", "format", "repairs", "span"]


@pytest.mark.parametrize("name", MEMBERS)
def test_members(name):
    assert [member for member in dir(getattr(toolcall_parse, name)) if member[0] != "_"] == MEMBERS[name].split()


def test_flags_and_routes():
    commands = build_parser()._actions[-1].choices
    flags = {
        name: [flag for action in parser._actions[1:] for flag in action.option_strings]
        for name, parser in commands.items()
    }
    assert flags == {name: expected.split() for name, expected in FLAGS.items()}
    app = create_app(Config("http://127.0.0.1/v1", "127.0.0.1", [], 1, {}))
    assert [route.path for route in app.routes] == ["/health", "/v1/{path:path}", "/api/{path:path}", "/"]


def test_the_core_imports_no_extra():
    code = "import sys, toolcall_parse._apps.cli as m; m.build_parser(); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"openai", "httpx", "httpx2", "hypothesis", "torch", "transformers", "starlette", "uvicorn"}
    assert not modules & {"anthropic", "ollama"}


def test_an_ordinary_call_imports_only_what_it_needs():
    code = f"""
import sys, toolcall_parse
assert toolcall_parse.extract({hermes("run", cmd="ls")!r}, {TOOLS!r}).tool_calls
print(*sys.modules)
"""
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {
        "jsonschema",
        "referencing",
        "regex",
        "toolcall_parse._turn",
        "toolcall_parse._core.parser.scanner",
    }
