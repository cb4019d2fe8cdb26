"""References of every draft, for validation and for the types of values alike."""

import pytest

from tests.support import exact, hermes
from toolcall_parse import Toolset, extract

INTEGER = {"type": "integer"}
STRING = {"type": "string"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def tools_with(parameters):
    return Toolset([{"name": "f", "parameters": parameters}])


def pointing(reference, **root):
    return {"properties": {"v": {"$ref": reference}}, **root}


V_IS_AN_INTEGER = {
    "a pointer as $id": {"$schema": DRAFT_7, "properties": {"v": {"$id": "#/properties/v", **INTEGER}}},
    "a nested $id": {
        "properties": {"v": {"$id": "inner.json", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}},
        "$defs": {"n": STRING},
    },
    "draft 7 ignores an $id beside a $ref": {
        "$schema": DRAFT_7,
        "properties": {"v": {"$id": "inner.json", "$ref": "#/definitions/n", "definitions": {"n": STRING}}},
        "definitions": {"n": INTEGER},
    },
    "draft 4's id": {
        "$schema": DRAFT_4,
        "properties": {"v": {"id": "in.json", "allOf": [{"$ref": "#/definitions/n"}], "definitions": {"n": INTEGER}}},
        "definitions": {"n": STRING},
    },
    "id without a draft": pointing("#n", definitions={"a": {"id": "#n", **INTEGER}}),
    "an $id that pointers overlook": {
        "properties": {"v": {"$id": "Inner", "allOf": [{"$ref": "#/$defs/n"}]}},
        "$defs": {"n": INTEGER},
    },
    "a URN": pointing("urn:example:n", definitions={"a": {"$id": "urn:example:n", **INTEGER}}),
    "$anchor": pointing("#n", definitions={"a": {"$anchor": "n", **INTEGER}}),
    "an item of a tuple": pointing("#/definitions/t/items/0", definitions={"t": {"items": [INTEGER]}}),
    "additionalItems": pointing("#/x/additionalItems", x={"items": [STRING], "additionalItems": INTEGER}),
    "inside nullable": pointing("#/x/allOf/0", x={"nullable": True, "allOf": [INTEGER]}),
    "inside dependencies": pointing("#/dependencies/a/not", dependencies={"a": {"not": INTEGER}}),
    "escapes": pointing("#/definitions/a~1b~0%25%20c", definitions={"a/b~% c": INTEGER}),
    "OpenAPI": pointing("#/components/A", components={"A": {"$ref": "#/components/B"}, "B": {"type": "int"}}),
    "a boolean target": {"properties": {"v": {"anyOf": [{"$ref": "#/x"}, INTEGER]}}, "x": False},
    "properties named like keywords": {
        "properties": {"v": {"$ref": "#/properties/$id"}, "$id": INTEGER, "$ref": STRING, "nullable": True}
    },
    "a metaschema": pointing(f"{DRAFT_7}/definitions/nonNegativeInteger"),
    "$dynamicRef": {
        "$ref": "generic",
        "$defs": {
            "chosen": {"$dynamicAnchor": "T", **INTEGER},
            "generic": {
                "$id": "generic",
                "properties": {"v": {"$dynamicRef": "#T"}},
                "$defs": {"default": {"$dynamicAnchor": "T", **STRING}},
            },
        },
    },
}


@pytest.mark.parametrize("name", V_IS_AN_INTEGER)
def test_a_reference_serves_validation_coercion_and_tags(name):
    tools = tools_with(V_IS_AN_INTEGER[name])
    tag = "<tool_call>f<arg_key>v</arg_key><arg_value>5</arg_value></tool_call>"
    for text in (hermes("f", v=5), hermes("f", v="5"), tag):
        assert exact(extract(text, tools).tool_calls[0].args) == exact({"v": 5})
    assert extract(hermes("f", v="five"), tools).rejected[0].reason == "invalid_arguments"


def test_a_recursive_reference_leads_to_the_outermost_anchor():
    tree = {"$id": "tree", "$recursiveAnchor": True, "properties": {"child": {"$recursiveRef": "#"}}}
    tools = tools_with({"$recursiveAnchor": True, "$ref": "tree", "properties": {"n": INTEGER}, "$defs": {"t": tree}})
    assert extract(hermes("f", child={"n": "1"}), tools).tool_calls[0].args == {"child": {"n": 1}}
    assert "child.n" in extract(hermes("f", child={"n": "one"}), tools).rejected[0].message


def test_a_reference_inside_a_constant_is_data():
    data = {"$ref": "#/nowhere"}
    tools = tools_with({"properties": {"v": {"const": data}}})
    assert extract(hermes("f", v=data), tools).tool_calls[0].args == {"v": data}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (pointing("#/allOf/first", allOf=[{}]), "never fetched"),
        (pointing("#/minimum/0", minimum=1), "never fetched"),
        (pointing("#nowhere"), "never fetched"),
        (pointing(5), "never fetched"),
        (pointing("#/title", title="text"), "not of type"),
        ({"not": {"$ref": "#"}}, "leads only to itself"),
        ({"dependencies": {"a": {"$ref": "#"}}}, "leads only to itself"),
    ],
)
def test_a_reference_that_cannot_be_followed_raises_at_once(parameters, message):
    with pytest.raises(ValueError, match=message):
        tools_with(parameters)


def test_dynamic_anchors_cannot_multiply_without_limit():
    names = [f"r{number}" for number in range(9)]
    members = {name: {"$ref": name} for name in names}
    resources = {name: {"$id": name, "$dynamicAnchor": name, "properties": members} for name in names}
    with pytest.raises(ValueError, match="limit of 100"):
        tools_with(pointing("r0", definitions=resources))
