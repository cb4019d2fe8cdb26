"""One slipped token never gives a wrong call, and a fair share of such replies is still read."""

import os
import random

import pytest

from tests.slips import is_another_rendering, restarts, token_slips
from tests.support import parse_both_ways, tool
from toolcall_parse import Toolset, extract
from toolcall_parse._core.formats.selection import FORMATS


def spec(**properties):
    return tool("", **properties)["function"]["parameters"]


TOOLS = Toolset(
    [
        tool("mail", ["to"], to={"type": "array", "items": {"type": "string"}}, text="string", draft="boolean"),
        tool("patch", ["file"], file="string", before="string", after="string", count="integer"),
        tool("book", room="string", slot=spec(day="string", hours=spec(start="integer", end="integer")), note={}),
        tool("order", lines={"type": "array", "items": spec(sku="string", boxes="integer")}, rush="boolean"),
    ]
)
CALLS = [
    ("mail", {"to": ["ada@example.org", "bo"], "text": 'Say "yes", please: it\'s {due}.', "draft": True}),
    ("mail", {"text": "Hello,\n\nsee C:\\temp.\n", "to": ["bo"]}),
    ("patch", {"file": "src/a b.py", "before": "    x = y[0] // 2", "after": "# gone", "count": 12}),
    ("patch", {"after": "<li>one</li>\n</ul>", "before": "", "file": "i.html"}),
    ("book", {"slot": {"hours": {"start": 9, "end": 11}, "day": "Mon"}, "room": "Attic"}),
    ("book", {"room": "7", "slot": {"hours": {"start": 9}, "day": "Tue"}}),
    ("order", {"lines": [{"boxes": 2, "sku": "A-1"}, {"sku": "B-2"}], "rush": False}),
]
OTHER = ("patch", {"file": "b.txt"})
SAMPLE = int(os.environ.get("SLIPS", 100))
# With no marker of its own, a call with a slip in its name or brackets is mostly just text.
LEAST_RECOVERED = {True: 0.12, False: 0.02}


def slipped_replies(format):
    """Each with the calls that were meant."""
    for call in CALLS:
        try:
            yield from (([call], text) for text in restarts(call, format))
            for calls in ([call], [call, OTHER]):
                yield from ((calls, text) for text in token_slips(calls, format))
        except ValueError:  # the format cannot represent it
            continue


# Its strings have no delimiters, so nearly any slip in it writes another string.
@pytest.mark.parametrize("format", [name for name in FORMATS if name != "gemma-stripped"])
def test_a_slip_gives_the_calls_that_were_meant_or_none(format):
    replies = list(slipped_replies(format))
    sample = random.Random(format).sample(replies, min(SAMPLE, len(replies)))
    recovered = 0
    for number, (meant, text) in enumerate(sample):
        result = extract(text, TOOLS) if number % 20 else parse_both_ways(text, TOOLS)
        found = [(call.function.name, call.args) for call in result.tool_calls]
        assert all(call in meant for call in found) or is_another_rendering(text, found, format), text
        recovered += all(call in found for call in meant)
    assert recovered >= LEAST_RECOVERED[FORMATS[format].marking > 1] * len(sample)
