"""After the vLLM plugin's start-up, a stream has next to nothing left to compile."""

import subprocess
import sys

SCRIPT = """
import regex
from toolcall_parse import StreamParser, Toolset
from toolcall_parse._warm_up import warm_up

warm_up(["hermes"])
tools, sizes, compile = Toolset([{"name": "ping"}]), [], regex.compile
regex.compile = lambda source, *flags: sizes.append(len(source)) or compile(source, *flags)
parser = StreamParser(tools, formats=["hermes"])
for character in 'Ok. <tool_call>{"name": "ping", "arguments": {}}</tool_call>':
    parser.feed(character)
parser.close()
print(len(parser.result.tool_calls), sum(sizes))
"""


def test_the_patterns_are_compiled_before_the_first_stream():
    calls, compiled = map(int, subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split())
    assert calls == 1
    assert compiled < 500  # characters of patterns; the markers alone are many thousands
