"""A number keeps its digits through every format and protocol, and up to a `Decimal` parameter."""

import json
from decimal import Decimal

import httpx
import pytest
from pydantic import BaseModel

from tests.support import TOOLS, parse_both_ways, stream
from toolcall_parse import ArgumentsDelta, Toolset, extract, wrap
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import render

LONG = "1234567890123456789.55"


def call_with(number, format):
    return render([("plan-trip", {"speed": 7.25})], format).replace("7.25", number)


@pytest.mark.parametrize("number", [LONG, "1.10", "-1E+2", "1e-999"])
@pytest.mark.parametrize("format", FORMATS)
def test_in_every_format_and_in_its_preview(format, number):
    text = call_with(number, format)
    (call,) = parse_both_ways(text).tool_calls
    _, events = stream(text, previews="json")
    preview = "".join(event.text for event in events if isinstance(event, ArgumentsDelta))
    assert json.loads(call.function.arguments, parse_float=str) == {"speed": number}
    assert json.loads(preview, parse_float=str) == {"speed": number}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (f'<function=plan-trip>{{"speed": {LONG},}}</function>', LONG),
        (f'<function=plan-trip>{{"speed": "{LONG}"}}</function>', LONG),
        ("[plan-trip(speed=+1_234_567_890_123_456_789.55)]", LONG),
        ("[plan-trip(speed=-.50)]", "-0.50"),
        ("[plan-trip(speed=007.e1)]", "7.0e1"),
    ],
)
def test_through_a_repair(text, number):
    assert extract(text, TOOLS).tool_calls[0].function.arguments == f'{{"speed": {number}}}'


@pytest.mark.parametrize(
    ("number", "is_whole"),
    [("5.00", True), ("0.5e1", True), ("50e-1", True), (LONG, False), ("5.00000000000000000001", False)],
)
def test_only_a_whole_number_is_an_integer(number, is_whole):
    text = f"<function=run><parameter=cmd>ls</parameter><parameter=timeout>{number}</parameter></function>"
    assert bool(extract(text, TOOLS).tool_calls) == is_whole


class Line(BaseModel):
    price: Decimal | None


def pay(amount: Decimal, lines: list[Line], note: float | str):
    return f"{amount} {lines[0].price} {note!r}"


def test_up_to_a_decimal_parameter():
    tools = Toolset([pay])
    result = extract(f'[pay(amount={LONG}, lines=[{{"price": 1.10}}], note=1.50)]', tools)
    assert tools.run(result)[0]["content"] == f"{LONG} 1.10 1.5"


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("path", ["/v1/messages", "/api/chat"])
def test_where_a_protocol_has_arguments_as_an_object(server, path, is_streamed):
    server.play(call_with(LONG, "qwen-xml"))
    tools = Toolset(TOOLS).to_tools("messages" if "messages" in path else "ollama")
    request = {"model": "m", "messages": [], "tools": tools, "stream": is_streamed}
    with httpx.Client() as client:
        text = wrap(client).post(server.url.removesuffix("/v1") + path, json=request).text
    assert LONG in text
    assert "<function" not in text
