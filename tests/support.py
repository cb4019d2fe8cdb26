"""What many tests share: a few tools, and ways to compare results."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from toolcall_parse import CallReady, CallRejected, ReasoningDelta, StreamParser, TextDelta, extract
from toolcall_parse._core.formats.markers import REASONING_CLOSERS
from toolcall_parse._core.templates import any_of

ROOT = Path(__file__).parent.parent
RECORDINGS = ROOT / "tests" / "recordings"
DEADLINE = 300
"""Seconds to wait for something that must happen. Only a failing test waits that long, however busy the machine."""


def tool(name, /, required=(), **properties):
    schemas = {key: {"type": value} if isinstance(value, str) else value for key, value in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def open_tool(name):
    """It says nothing of its parameters, so it takes any."""
    return {"type": "function", "function": {"name": name}}


TOOLS = [
    tool("ping"),
    tool("run", ["cmd"], cmd="string", timeout="integer"),
    tool("save", path="string", body="string"),
    tool(
        "plan-trip",
        speed="number",
        fast="boolean",
        stops={"type": "array", "items": {"type": "string"}},
        home={"type": "object", "properties": {"town": {"type": "string"}, "floor": {"type": ["integer", "null"]}}},
    ),
]


def hermes(name, /, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def calls_of(result):
    return [{"name": call.function.name, "arguments": call.args} for call in result.tool_calls]


def exact(value):
    """For comparing, since == takes true for 1."""
    return json.dumps(value, sort_keys=True)


def outcome(result):
    calls = [(c.function.name, c.function.arguments, c.format, c.repairs, c.span) for c in result.tool_calls]
    rejected = [(r.reason, r.name, r.raw) for r in result.rejected]
    return calls, rejected, result.content, result.reasoning, result.finish_reason


def stream(chunks, tools=TOOLS, finish_reason=None, **options):
    parser = StreamParser(tools, **options)
    events = [event for chunk in chunks for event in parser.feed(chunk)] + parser.close(finish_reason)
    return parser.result, events


def parse_both_ways(text, tools=TOOLS, finish_reason=None, chunks=None, **options):
    """The whole text's result, having checked that a stream, and its events, agree with it."""
    whole = extract(text, tools, finish_reason=finish_reason, **options)
    streamed, events = stream(text if chunks is None else chunks, tools, finish_reason, **options)
    assert outcome(streamed) == outcome(whole)
    assert [event.call for event in events if isinstance(event, CallReady)] == streamed.tool_calls
    assert [event.rejection for event in events if isinstance(event, CallRejected)] == streamed.rejected
    check_text_events(text, whole, events, options.get("in_reasoning"))
    return whole


def check_text_events(text, result, events, in_reasoning):
    shown = "".join(event.text for event in events if isinstance(event, TextDelta))
    thought = "".join(event.text for event in events if isinstance(event, ReasoningDelta))
    content, reasoning = result.content or "", result.reasoning or ""
    if (shown, thought) == (content, reasoning):
        return
    # Reasoning with no opening tag is known as such only at its closer, when a stream has shown its start as text.
    assert in_reasoning is None
    closer = any_of(REASONING_CLOSERS).exact.search(text)
    assert closer
    assert shown.endswith(content)
    assert reasoning.endswith(thought)
    too_early = shown.removesuffix(content)
    before = text[: closer.start()]
    if re.fullmatch(r"[\w .,!?]*", before) and "assistant" not in before:  # none of it can have been held back
        assert too_early.startswith(before.rstrip())
    unread = iter(text)
    assert all(char in unread for char in "".join((too_early + thought).split())), "nothing is made up or shown twice"


@contextlib.contextmanager
def running_proxy(upstream, *flags):
    """The process and base URL of a real `toolcall-parse serve`."""
    port = free_port()
    command = [sys.executable, "-m", "toolcall_parse", "serve", "--upstream", upstream, "--port", str(port), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            wait_until_up(f"http://127.0.0.1:{port}/health", process=process)
            yield process, f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_up(url, seconds=DEADLINE, process=None):
    """With a `process`, its exit ends the wait at once."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=seconds):
            return
        if process and process.poll() is not None:
            raise ChildProcessError(f"the server exited with {process.returncode}: {process.communicate()[0]}")
        time.sleep(0.1)
    raise TimeoutError(url)
