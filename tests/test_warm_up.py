"""After the vLLM plugin's start-up, a stream has next to nothing left to compile, with `re` or with `regex`."""

import subprocess
import sys

SCRIPT = """
import re
import regex

sources = set()


def watch(module, name):
    compile = getattr(module, name)
    setattr(module, name, lambda source, *flags: sources.add(source) or compile(source, *flags))


watch(re, "_compile")  # every function of `re` goes through it
watch(regex, "compile")

from toolcall_parse import StreamParser, Toolset
from toolcall_parse._api import warm_up

warm_up(["hermes"])
known = set(sources)
parser = StreamParser(Toolset([{"name": f"tool_{number}"} for number in range(200)]), formats=["hermes"])
for character in 'Ok, tool_7 it is. <tool_call>{"name": "tool_7", "arguments": {}}</tool_call>':
    parser.feed(character)
parser.close()
print(len(parser.result.tool_calls), sum(map(len, map(str, known))), sum(map(len, sources - known)))
"""


def test_the_patterns_are_compiled_before_the_first_stream():
    calls, before, after = map(int, subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split())
    assert calls == 1
    assert after < 500 < before  # characters of patterns
