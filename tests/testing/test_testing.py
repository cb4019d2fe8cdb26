"""`toolcall_parse.testing`. The parser's own properties exercise it further."""

from typing import Annotated, Literal

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from tests.support import TOOLS, calls_of
from toolcall_parse import extract
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import Reply, calls, chunkings, damaged, render, replies


class Node(BaseModel):
    kind: Literal["leaf", "branch"]
    code: Annotated[str, Field(pattern="^[A-Z]{3}$")]
    size: Annotated[float, Field(gt=0, le=5)] | None = None
    children: list["Node"] = []


@given(calls([Node]))
def test_calls_fit_their_tools(call):
    Node.model_validate(call["arguments"])
    assert calls_of(extract(render([call], "hermes"), [Node])) == [call]


@given(chunkings("some text"))
def test_chunks_join_to_the_text(chunks):
    assert "".join(chunks) == "some text"


def test_damage_calls_for_repairs():
    unshrunk = settings(max_examples=2000, phases=[Phase.generate])
    found = find(replies(TOOLS, ["hermes"]).flatmap(damaged), lambda reply: "'name'" in reply.text, settings=unshrunk)
    assert ("single_quotes",) in [call.repairs for call in extract(found.text, TOOLS).tool_calls]


@given(st.data())
def test_damage_leaves_a_closer_that_is_part_of_a_value(data):
    made = [{"name": "save", "arguments": {"path": "a", "body": "0</arg_value>0"}}]
    reply = Reply(render(made, "glm-47"), "glm-47", made, None)
    assert "0</arg_value>0" in data.draw(damaged(reply)).text


def test_render_takes_calls_in_any_shape():
    text = render([("run", {"cmd": "ls"})], "glm-47")
    assert text == "<tool_call>run<arg_key>cmd</arg_key><arg_value>ls</arg_value></tool_call>"
    (call,) = extract(text).tool_calls
    assert render([call], "glm-47") == render([call.model_dump()], "glm-47") == text


def test_render_refuses_what_a_format_cannot_represent():
    with pytest.raises(ValueError, match="gemma4 cannot represent"):
        render([("run", {"cmd": 'a<|"|>b'})], "gemma4")


@pytest.mark.parametrize("format", FORMATS)
def test_a_rendered_call_needs_no_repair_and_names_its_format(format):
    (call,) = extract(render([("run", {"cmd": "ls"})], format), TOOLS, repair=False).tool_calls
    assert call.format == format
