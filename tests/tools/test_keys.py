"""A key is one that the tool declares, a respelling of one, or a reason to reject the call."""

import pytest

from tests.support import TOOLS, calls_of, hermes, parse_both_ways, tool
from toolcall_parse import extract
from toolcall_parse.testing import render

STEPS = {"type": "array", "items": {"properties": {"max_tries": {"type": "integer"}}}}
PURGE = [tool("purge", dry_run="boolean", filePath="string", steps=STEPS)]
LISTED = {"properties": {"a": {}}}


def read(schema, **arguments):
    return extract(hermes("f", **arguments), [{"name": "f", "parameters": schema}])


@pytest.mark.parametrize("format", ["hermes", "qwen-xml", "pythonic", "gemma4", "bare-json", "glm-47"])
def test_a_respelt_key_becomes_the_declared_one(format):
    text = render([("purge", {"dryRun": True, "FILE_PATH": "007", "steps": [{"max-tries": 2}]})], format)
    (call,) = parse_both_ways(text, PURGE).tool_calls
    assert call.args == {"dry_run": True, "filePath": "007", "steps": [{"max_tries": 2}]}
    assert call.repairs == ("argument_name",)
    assert extract(text, PURGE, repair=False).tool_calls == []


def test_also_in_a_servers_call_in_an_improvised_one_and_where_other_keys_are_allowed():
    sent = {"tool_calls": [{"function": {"name": "purge", "arguments": '{"dryRun": true}'}}]}
    for source in (sent, 'purge({"dryRun": true});'):
        assert extract(source, PURGE).tool_calls[0].args == {"dry_run": True}
    assert read({**LISTED, "additionalProperties": True}, A=1, b=2).tool_calls[0].args == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("declared", "written"),
    [
        (["dry_run"], {"dry_run": False, "dryRun": True}),
        (["dry_run"], {"DryRun": False, "dryRun": True}),
        (["dry_run", "dryrun"], {"dryRun": True}),
        (["dry_run"], {"dry": True}),
    ],
)
def test_a_key_with_no_one_reading_is_invalid(declared, written):
    (rejection,) = read({"properties": dict.fromkeys(declared, True)}, **written).rejected
    assert (rejection.reason, f"the properties {sorted(declared)}" in rejection.message) == ("invalid_arguments", True)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": "object"},
        {"properties": {}, "additionalProperties": True},
        {**LISTED, "additionalProperties": {"type": "integer"}},
        {**LISTED, "patternProperties": {"^b": {}}},
        {**LISTED, "required": ["b"]},
        {**LISTED, "if": {"required": ["a"]}, "then": {"properties": {"b": {}}}},
        {**LISTED, "dependencies": {"a": ["b"]}},
        {"anyOf": [LISTED, {"$ref": "#/$defs/b"}], "$defs": {"b": {"properties": {"b": {}}}}},
        {"allOf": [LISTED, {"unevaluatedProperties": True}]},
    ],
)
def test_a_key_that_the_schema_allows_for_is_kept(schema):
    assert read(schema, a=1, b=2).tool_calls[0].args == {"a": 1, "b": 2}


def test_only_the_top_level_is_closed():
    assert read({"properties": {"a": LISTED}}, a={"b": 2}).tool_calls


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, {"input": {"a": 1}}),
        ({**LISTED, "additionalProperties": True}, {"input": {"a": 1}}),
        ({**LISTED, "additionalProperties": True, "required": ["a"]}, {"a": 1}),
        (LISTED, {"a": 1}),
    ],
)
def test_a_wrapper_is_taken_off_only_where_it_cannot_be_an_argument(schema, expected):
    assert read(schema, input={"a": 1}).tool_calls[0].args == expected


@pytest.mark.parametrize("slip", ["<parameter=timeout1</parameter>", "<parameter=timeout 1</parameter>"])
@pytest.mark.parametrize("wrapper", ["<tool_call>{}</tool_call>", "{}"])
def test_a_key_that_has_run_into_its_value_is_not_dropped(wrapper, slip):
    result = parse_both_ways(wrapper.format(f"<function=run>{slip}<parameter=cmd>ls</parameter></function>"), TOOLS)
    assert calls_of(result) == []
    assert [each.reason for each in result.rejected] == ["malformed"]
