"""Arguments, read by their schema: only where they are invalid as written, and exactly one result is valid."""

import datetime
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests import sdks, wire
from tests.support import exact, hermes
from toolcall_parse import Toolset, extract, normalize

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ORDER = {"enum": ["newest_first", "date", "12"]}


def listing(items, **more):
    return {"type": "array", "items": items, **more}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


STOP = record("town", town=STRING, dry_run={"type": "boolean"}, sights=listing(STRING))
TAGGED = {
    "oneOf": [record("kind", "id", kind={"const": kind}, id=id) for kind, id in (("user", STRING), ("row", INTEGER))]
}
TREE = {
    "anyOf": [
        record("leaf", leaf=STRING),
        *(record(key, "op", op={"const": key * 3}, **{key: {"$ref": "#/$defs/tree"}}) for key in "ab"),
    ]
}


def tools_for(schema, *required):
    return [{"name": "f", "parameters": {**record(*required, v=schema), "$defs": {"tree": TREE, "stop": STOP}}}]


def from_server(arguments, tools, **options):
    call = {"id": "a", "function": {"name": "f", "arguments": json.dumps(arguments)}}
    return extract({"role": "assistant", "tool_calls": [call]}, tools, **options)


ALIGNED = [
    (ORDER, "NEWEST-FIRST", "newest_first", "enum_spelling"),
    ({"anyOf": [ORDER, {"type": "null"}]}, "newestFirst", "newest_first", "enum_spelling"),
    (STRING, 7, "7", "number_as_string"),
    (ORDER, 12, "12", "number_as_string"),
    ({"type": ["string", "null"]}, -1.5, "-1.5", "number_as_string"),
    (listing(STRING), "red-wine", ["red-wine"], "wrapped_in_list"),
    (listing(INTEGER), "5", [5], "wrapped_in_list"),
    (listing(ORDER), "Date", ["date"], "wrapped_in_list"),
    (listing(STRING), {"item": ["a", "b"]}, ["a", "b"], "wrapped_in_list"),
    (listing(record(a=STRING)), {"item": {"a": "x"}}, [{"a": "x"}], "wrapped_in_list"),
    (listing({"$ref": "#/$defs/stop"}), {"Town": 1, "dryRun": True}, [{"town": "1", "dry_run": True}], "argument_name"),
    (STOP, {"town": "a", "dry_run": None, "sights": ""}, {"town": "a"}, "omitted_empty"),
    (STOP, {"town": "a", "dry_run": None, "dryRun": True}, {"town": "a", "dry_run": True}, "omitted_empty"),
    (STOP, '{"town": "a", "sights": null}', {"town": "a"}, "coerced_type"),
    (TAGGED, {"kind": "User", "id": 7}, {"kind": "user", "id": "7"}, "number_as_string"),
    (TAGGED, {"kind": "row", "id": "7"}, {"kind": "row", "id": 7}, "coerced_type"),
    ({"allOf": [record(a=STRING), record(b=ORDER)]}, {"a": 1, "b": "DATE"}, {"a": "1", "b": "date"}, "enum_spelling"),
    ({"if": record("a"), "then": record(b=STRING)}, {"a": 1, "b": 2}, {"a": 1, "b": "2"}, "number_as_string"),
    ({"additionalProperties": STRING}, {"PORT": 80}, {"PORT": "80"}, "number_as_string"),
    ({"prefixItems": [STRING, INTEGER]}, [1, "2"], ["1", 2], "number_as_string"),
    ({"anyOf": [INTEGER, listing(INTEGER)]}, "5", 5, "coerced_type"),
]


@pytest.mark.parametrize(("schema", "written", "meant", "repair"), ALIGNED)
def test_one_clear_reading(schema, written, meant, repair):
    tools = tools_for(schema)
    for result in from_server({"v": written}, tools), extract(hermes("f", v=written), tools):
        (call,) = result.tool_calls
        assert (exact(call.args), repair in call.repairs) == (exact({"v": meant}), True)
    assert [each.reason for each in from_server({"v": written}, tools, repair=False).rejected] == ["invalid_arguments"]


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (STRING, None),
        ({**STRING, "minLength": 1}, ""),
        (STRING, True),
        (ORDER, "newest"),
        (ORDER, "-date"),
        (ORDER, "1-2"),
        ({"enum": ["us", "US"]}, "Us"),
        ({"anyOf": [STRING, listing(INTEGER)]}, 7),
        ({"anyOf": [record("a", a=STRING), record("a", a=listing(INTEGER))]}, {"a": 7}),
        *((listing(STRING), text) for text in ("a, b", "a\nb", "红，绿", '["a"', '"a"]', "None", "", "- a", '{"a": 1')),
        (listing(STRING), ["a", None]),
        (listing(listing(INTEGER)), [1, 2]),
        (listing({}, maxItems=1), [1, 2]),
        (listing({"type": "object"}), {"0": {}, "1": {}}),
        (listing(record(a=STRING)), {}),
        (listing(record(a=STRING)), {"values": []}),
        (listing(STRING, minItems=2), "a"),
        ({"additionalProperties": STRING}, {"HOME": None}),
        ({"allOf": [record(a=STRING), {"required": ["a"]}]}, {"a": None}),
    ],
)
def test_no_reading_or_two(schema, written):
    assert [each.reason for each in from_server({"v": written}, tools_for(schema, "v")).rejected] == [
        "invalid_arguments"
    ]


@pytest.mark.parametrize(
    ("written", "meant"), [("1.10", "1.10"), ("1e3", "1e3"), ("1" * 30, "1" * 30), ("0xFF", None), ("50_000", None)]
)
def test_a_number_becomes_only_the_digits_that_were_written(written, meant):
    calls = extract(f"[f(v={written})]", tools_for(STRING)).tool_calls
    assert [call.args["v"] for call in calls] == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("schema", "text", "meant"),
    [(INTEGER, "null", {}), (INTEGER, "", {}), (listing(STRING), "None", {}), (listing(STRING), "red", {"v": ["red"]})],
)
def test_a_tags_text(schema, text, meant):
    (call,) = extract(f"<function=f>\n<parameter=v>\n{text}\n</parameter>\n</function>", tools_for(schema)).tool_calls
    assert call.args == meant


def test_an_empty_string_is_left_out_only_where_no_string_is_asked_for():
    def f(note: str = "-", since: datetime.date | None = None, limit: int = 5): ...

    assert from_server({"note": "", "limit": ""}, [f]).tool_calls[0].args == {"note": ""}
    assert from_server({"since": ""}, [f]).rejected[0].reason == "invalid_arguments"  # it may mean "clear the date"


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        *((listing(STRING), text) for text in ("ls -la /tmp", "a;b", "a\tb", "甲；乙", "a\u00a0b", " a")),
        ({"enum": ["kW", "MW"]}, "mW"),
        ({"enum": ["1m", "1h"]}, "1M"),
        ({"enum": ["MB/s"]}, "Mb/s"),
        ({"const": "m"}, "M"),
    ],
)
def test_what_may_mean_something_else_is_not_changed(schema, written):
    assert [each.reason for each in from_server({"v": written}, tools_for(schema)).rejected] == ["invalid_arguments"]


def test_a_short_word_inside_a_longer_member_may_change_its_case():
    assert (
        from_server({"v": "IN_PROGRESS"}, tools_for({"enum": ["in_progress"]})).tool_calls[0].args["v"] == "in_progress"
    )


def test_the_message_names_the_fault_that_has_no_reading():
    tools = [{"name": "f", "parameters": record("c", a=INTEGER, b=STRING, c=ORDER)}]
    (rejection,) = from_server({"a": None, "b": 5, "c": "oldest"}, tools).rejected
    assert "'oldest' is not one of" in rejection.message


def test_a_recursive_union_takes_a_few_steps_at_each_level(monkeypatch):
    monkeypatch.setattr("toolcall_parse._core.schemas.plain.MAX_STEPS", 10_000)
    written, meant = {"leaf": 7}, {"leaf": "7"}
    for key in "ab" * 15:
        written, meant = {"op": key.upper() * 3, key: written}, {"op": key * 3, key: meant}
    assert from_server({"v": written}, tools_for({"$ref": "#/$defs/tree"})).tool_calls[0].args == {"v": meant}


KEYS = st.sampled_from(["town", "dry_run", "item", "id"])
LEAVES = st.sampled_from(
    [STRING, INTEGER, ORDER, STOP, TAGGED, {"type": "boolean"}, {"type": "null"}, {**STRING, "minLength": 1}]
)
schemas = st.recursive(
    LEAVES,
    lambda inner: (
        inner.map(listing)
        | st.builds(
            lambda members, n: record(*list(members)[:n], **members), st.dictionaries(KEYS, inner), st.integers(0, 1)
        )
        | st.builds(lambda key, *both: {key: list(both)}, st.sampled_from(["anyOf", "oneOf", "allOf"]), inner, inner)
    ),
    max_leaves=5,
)
SCALARS = [None, "", 7, "7", 1.5, True, "true", "date", "DATE", "newest-first", "a, b", "user", "Row", "[7]"]


def values_near(schema):
    """Mostly of the schema's own shape, so that many are valid or nearly so."""
    options = [st.sampled_from(SCALARS)]
    options += [values_near(branch) for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, ())]
    if "items" in schema:
        item = values_near(schema["items"])
        options += [st.lists(item, max_size=2), item, st.fixed_dictionaries({"item": item})]
    if "properties" in schema:
        members = {key: values_near(member) for key, member in schema["properties"].items()}
        required = {key: members.pop(key) for key in schema["required"]}
        options = [*options, *[st.fixed_dictionaries(required, optional=members)] * 3]
    return st.one_of(options)


@given(
    st.lists(schemas.flatmap(lambda schema: st.tuples(st.just(schema), values_near(schema))), min_size=5, max_size=10)
)
def test_valid_values_stay_and_aligned_ones_are_valid_and_stay(pairs):
    for schema, value in pairs:
        tools = tools_for(schema)
        is_valid = Draft202012Validator(tools[0]["parameters"]).is_valid
        calls = from_server({"v": value}, tools).tool_calls
        assert bool(from_server({"v": value}, tools, repair=False).tool_calls) == is_valid({"v": value})
        if is_valid({"v": value}):
            assert [(exact(call.args), call.repairs) for call in calls] == [(exact({"v": value}), ())]
        elif calls:
            (again,) = from_server(calls[0].args, tools).tool_calls
            assert is_valid(calls[0].args)
            assert calls[0].repairs
            assert (exact(again.args), again.repairs) == (exact(calls[0].args), ())


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "ollama"])
def test_what_is_delivered_stored_and_run_is_what_was_validated(api):
    def f(order_id: str, tags: list[str], limit: int = 10):
        return {"order_id": order_id, "tags": tags, "limit": limit}

    meant = {"order_id": "7", "tags": ["red"]}
    whole = wire.whole(api, wire.Said(calls=[("f", '{"orderId": 7, "tags": "red", "limit": null}')]))
    if api == "responses":
        whole["output"][0]["parsed_arguments"] = {"orderId": 7}
    tools = Toolset([f])
    result = extract(whole, tools)
    assert json.loads(result.tool_calls[0].function.arguments) == result.tool_calls[0].args == meant
    delivered = normalize(whole, tools)
    assert sdks.seen_in(api, delivered).calls == [("f", meant)]
    assert "orderId" not in json.dumps([delivered, result.to_history(), result.to_message()])
    assert json.dumps(json.dumps({**meant, "limit": 10}, separators=(",", ":"))) in json.dumps(tools.run(result))
