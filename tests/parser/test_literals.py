"""Python's literals mean what they do to Python, and Gemma's enclosed keys are taken as written."""

import ast
import json
import random
import warnings

import pytest

from tests.support import exact, parse_both_ways, stream, tool
from toolcall_parse import ArgumentsDelta, extract

TOOLS = [tool("f", v={})]
NUMBERS = [
    "50_000_000",
    "0xFF",
    "-0x_f",
    "0o17",
    "0B1_0",
    "1e3",
    "1_0E-1_0",
    ".5",
    "5.",
    "5.e1",
    "+3",
    "+0",
    "00",
    "01e1",
]
TEXTS = ["a", " ", "é", "{x}", r"\n", r"\\", r"\'", r"\"", r"\x41", r"\101", r"\u00e9", r"\U0001F600", r"\N{BULLET}"]


def call(source):
    return f"<|python_start|>[f(v={source})]<|python_end|>"


def string(rng):
    quote = rng.choice(["'", '"', "'''", '"""'])
    return rng.choice(["", "", "r", "R", "u", "U"]) + quote + "".join(rng.choices(TEXTS, k=rng.randrange(4))) + quote


def value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 3)
    if kind < 3:
        return [rng.choice(NUMBERS), string(rng), rng.choice(["True", "False", "None"])][kind]
    items = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return f"[{', '.join(items)}]"
    if kind == 4:
        return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
    return "{" + ", ".join(f"{rng.choice('ru')}'k{n}': {item}" for n, item in enumerate(items)) + "}"


def as_python_reads(source):
    """As JSON, or `None` if it is no literal or JSON cannot hold it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return json.dumps({"v": ast.literal_eval(source)}, allow_nan=False, sort_keys=True)
    except (SyntaxError, ValueError, TypeError):
        return None


def as_we_read(result):
    assert len(result.tool_calls) + len(result.rejected) == 1
    return exact(result.tool_calls[0].args) if result.tool_calls else None


def test_values_agree_with_python():
    rng = random.Random(0)
    for source in (*NUMBERS, *(value(rng) for _ in range(400))):
        assert as_we_read(parse_both_ways(call(source), TOOLS)) == as_python_reads(source) is not None, source


def test_a_word_is_a_number_just_where_python_says_so():
    rng = random.Random(0)
    for _ in range(5000):
        source = rng.choice(["", "", "-", "+"]) + rng.choice(["", "", "", "0x", "0o", "0b"])
        source += "".join(rng.choices([*"00011789__..eEfj", "e-", "e+"], k=rng.randint(1, 6)))
        assert as_we_read(extract(call(source), TOOLS)) == as_python_reads(source), source


@pytest.mark.parametrize(
    "source",
    [
        "b'a'",
        "rb'a'",
        "f'{a}'",
        "{b'a': 1}",
        "1j",
        "1+2j",
        "1e999",
        "...",
        "{1, 2}",
        "set()",
        "{(1, 2): 3}",
        "007",
        "1__0",
        "١٢",
        pytest.param("0x" + "f" * 4000, id="too many digits"),
    ],
)
def test_what_json_cannot_hold_is_rejected(source):
    assert as_we_read(parse_both_ways(call(source), TOOLS)) is None


def test_a_named_character_is_previewed_whole():
    _, events = stream(call(r"'a\N{EM DASH}b'"), TOOLS, previews="json")
    assert json.loads("".join(event.text for event in events if isinstance(event, ArgumentsDelta))) == {"v": "a—b"}


def test_an_unknown_name_is_an_invalid_escape():
    (found,) = parse_both_ways(call(r"'\N{x}'"), TOOLS).tool_calls
    assert (found.args, found.repairs) == ({"v": r"\N{x}"}, ("invalid_escape",))


@pytest.mark.parametrize("quote", ['<|"|>', "<escape>", '"', "'"])
@pytest.mark.parametrize("key", ["fired:at", "a=b, {c}", " batch ", "http://x/<y>"])
def test_an_enclosed_gemma_key_is_taken_as_written(quote, key):
    text = f"<|tool_call>call:f{{v:{{n:1,{quote}{key}{quote}:2}}}}<tool_call|>"
    assert parse_both_ways(text, TOOLS).tool_calls[0].args == {"v": {"n": 1, key: 2}}
    for end in range(text.index("{") + 1, text.rindex("}") + 1):
        result = extract(text[:end], TOOLS, finish_reason="length")
        assert [rejection.reason for rejection in result.rejected] == ["truncated"], text[:end]
