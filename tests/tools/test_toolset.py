"""Tools of every kind, their names, and their schemas."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.support import TOOLS, exact, hermes, tool
from toolcall_parse import Toolset, extract

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def count(n: int, unit: Literal["a", "b"] = "a"):
    """Count up."""


class Count(BaseModel):
    """Count up."""

    n: int


class McpTool(BaseModel):
    name: str
    inputSchema: dict


def verdict(schema, value, **root):
    """The value as returned, or the message of its rejection."""
    tools = [{"name": "f", "parameters": {"type": "object", "properties": {"v": schema}, **root}}]
    result = extract(hermes("f", v=value), tools)
    return result.tool_calls[0].args["v"] if result.tool_calls else result.rejected[0].message


def tagged(schema, text):
    result = extract(
        f"<tool_call>f<arg_key>v</arg_key><arg_value>{text}</arg_value></tool_call>",
        [tool("f", v=schema)],
        repair=False,
    )
    return result.tool_calls[0].args["v"] if result.tool_calls else result.rejected[0].reason


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "count", "parameters": SCHEMA}},
        {"type": "function", "name": "count", "parameters": SCHEMA},
        {"name": "count", "input_schema": SCHEMA},
        {"name": "count", "inputSchema": SCHEMA},
        McpTool(name="count", inputSchema=SCHEMA),
        count,
        Count,
    ],
)
def test_every_kind_of_tool(definition):
    for tools in ([definition], pickle.loads(pickle.dumps(Toolset([definition])))):
        assert extract(hermes("count", n="5"), tools).tool_calls[0].args == {"n": 5}
        assert extract(hermes("count"), tools).rejected[0].reason == "invalid_arguments"
    (offered,) = Toolset([definition]).to_openai()
    assert (offered["type"], offered["function"]["parameters"]["required"]) == ("function", ["n"])


def test_a_docstring_is_the_description():
    assert [offered["function"]["description"] for offered in Toolset([count, Count]).to_openai()] == ["Count up."] * 2


def test_a_servers_built_in_tool_is_passed_along():
    assert Toolset([{"type": "web_search"}]).to_openai() == [{"type": "web_search"}]


def test_a_list_that_changed_is_not_stale():
    tools = [tool("f", v="integer")]
    assert [each.reason for each in extract(hermes("f", v="a"), tools).rejected] == ["invalid_arguments"]
    tools[0]["function"]["parameters"]["properties"]["v"]["type"] = "string"
    assert extract(hermes("f", v="a"), tools).tool_calls


@pytest.mark.parametrize(
    "tools",
    [
        [tool("bad"), tool("bad")],
        [tool("bad", v={"$ref": "#/$defs/missing"})],
        [tool("bad", v={"$ref": "http://schemas.invalid/v.json"})],
        [tool("bad", v={"pattern": "("})],
        [tool("bad", v={"type": "banana"})],
        [tool("bad", v={"minimum": "one"})],
        [{"name": "bad", "parameters": {"$ref": "#"}}],
        [{"name": "bad", "parameters": "text"}],
        [{"name": "bad", "parameters": {"$ref": "#/elsewhere", "elsewhere": {"type": "banana"}}}],
    ],
)
def test_the_callers_mistakes_raise_at_once_and_name_the_tool(tools):
    with pytest.raises(ValueError, match="'bad'"):
        extract("Just prose.", tools)


@pytest.mark.parametrize("tools", [tool("f"), "f", [5], ["f"]])
def test_what_is_not_a_list_of_tools(tools):
    with pytest.raises(TypeError):
        extract("", tools)


@pytest.mark.parametrize(
    "written", ["functions.plan-trip", "Plan_Trip", " 'plan trip' ", "a.b.plan-trip", "plan-trip<|channel|>commentary"]
)
def test_names_that_match(written):
    (call,) = extract(hermes(written), TOOLS).tool_calls
    assert (call.function.name, call.repairs) == ("plan-trip", ("tool_name",))
    assert extract(hermes(written), TOOLS, repair=False).rejected[0].reason == "unknown_tool"


@pytest.mark.parametrize("written", ["plan-trips", "plan", "pin", "ping.run.x", "run ping"])
def test_names_that_do_not(written):
    assert extract(hermes(written), TOOLS).rejected[0].reason == "unknown_tool"


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"type": "integer"}, "5", 5),
        ({"type": "boolean"}, "False", False),
        ({"type": ["string", "integer"]}, "5", "5"),
        ({"type": "array", "items": {"type": "number"}}, '["1.5", 2]', [1.5, 2]),
        ({"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]}, "5", 5),
        ({"allOf": [{"properties": {"a": {"$ref": "#/$defs/n"}}}]}, {"a": "5", "b": "5"}, {"a": 5, "b": "5"}),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "dict"}, {}, {}),
        ({"type": "STRING", "nullable": True, "enum": ["a"]}, None, None),
        ({"type": "object", "required": True}, {}, {}),
        ({"type": "array", "items": [{"type": "string"}, {"type": "int"}]}, ["1", "2"], ["1", 2]),
        ({"type": "object", "properties": {"a": {"default": 1}}}, {}, {}),
        ({"multipleOf": 0.01}, 19.99, 19.99),
        ({"pattern": r"^(?<word>\p{L}+)$"}, "été", "été"),
        ({"uniqueItems": True}, [1, True], [1, True]),
    ],
)
def test_values_that_are_accepted(schema, value, expected):
    assert exact(verdict(schema, value, **{"$defs": {"n": {"type": "integer"}}})) == exact(expected)


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        ({"type": "string"}, True, "not of type 'string'"),
        ({"type": "integer"}, "5.5", "not of type"),
        ({"type": "integer"}, "007", "not of type"),
        ({"type": "integer"}, True, "not of type"),
        ({"type": "number"}, "NaN", "not of type"),
        ({"type": "boolean"}, "no", "not of type"),
        ({"type": "array"}, '["cut', "not of type"),
        ({"type": "array"}, '["a", "b"', "not of type"),
        ({"enum": ["a"]}, "b", "not one of"),
        ({"enum": [1]}, True, "not one of"),
        ({"additionalProperties": False}, {"a": 1}, "'a' is not one of"),
        ({"pattern": r"^\d+$"}, "1\n", "does not match"),
        ({"pattern": r"^[\d]+$"}, "١", "does not match"),
        ({"pattern": "^(a|a)+$"}, "a" * 40 + "!", "limit of 1 s"),
        ({"uniqueItems": True}, [{"a": 1}, {"a": 1.0}], "repeated"),
        ({"minimum": 1, "exclusiveMinimum": True}, 1, "less than or equal"),
        ({"type": "integer"}, "x" * 100_000, "…"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_values_that_are_rejected_in_a_short_sentence(schema, value, message):
    rejection = verdict(schema, value)
    assert message in rejection
    assert len(rejection) < 300


@pytest.mark.parametrize(
    ("schema", "text", "expected"),
    [
        ("string", "007", "007"),
        ("string", " null\n", " null\n"),
        ("integer", " 7\n", 7),
        ("integer", "seven", "invalid_arguments"),
        ("boolean", "True", True),
        ("array", "['a', None]", ["a", None]),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"], "enum": ["None", None]}, "None", "None"),
        ({"type": ["string", "number"]}, "1.10", "1.10"),
        ({}, "5", 5),
        ({}, "007", "007"),
    ],
)
def test_typing_a_tag_is_reading_not_repair(schema, text, expected):
    assert exact(tagged(schema, text)) == exact(expected)


def test_without_repair_nothing_is_coerced():
    assert extract(hermes("run", cmd="a", timeout="5"), TOOLS, repair=False).rejected[0].reason == "invalid_arguments"


def test_a_recursive_model():
    class Tree(BaseModel):
        size: int
        branches: list["Tree"] = []

    tools = Toolset([Tree])
    assert tools.to_openai()[0]["function"]["parameters"]["type"] == "object"
    (call,) = extract(hermes("Tree", size=1, branches=[{"size": "2"}]), tools).tool_calls
    assert call.args == {"size": 1, "branches": [{"size": 2}]}


def test_one_toolset_serves_many_threads():
    tools = Toolset([tool("f", v={"type": "integer"}, w={"pattern": "^a+$"})])
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: extract(hermes("f", v=str(n), w="aa"), tools), range(200))
    assert [result.tool_calls[0].args["v"] for result in results] == list(range(200))


def test_in_a_tag_a_missing_bracket_is_mended_but_a_string_is_never_closed():
    text = "<function=plan-trip><parameter=stops>%s</parameter></function>"
    assert extract(text % '["a", "b"', TOOLS).tool_calls[0].args == {"stops": ["a", "b"]}
    assert extract(text % '["a", "b', TOOLS).tool_calls == []
