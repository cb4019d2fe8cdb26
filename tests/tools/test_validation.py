"""Keywords that look at several members at once, unions, and the limits."""

import inspect
import itertools
import sys
import time
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.support import exact, hermes, tool
from toolcall_parse import Toolset, extract
from toolcall_parse._core.schemas.patterns import SchemaPattern
from toolcall_parse._core.schemas.plain import Budget, OverBudgetError

LETTERS_ONLY = {"allOf": [{"patternProperties": {r"^\p{L}+$": True}}], "unevaluatedProperties": False}
EITHER_KEY = {
    "anyOf": [{"properties": {"a": {"const": 1}}}, {"properties": {"b": True}}],
    "unevaluatedProperties": False,
}


def problem(schema, value):
    result = extract(hermes("f", v=value), [tool("f", v=schema)], repair=False)
    return result.rejected[0].message if result.rejected else None


@pytest.mark.parametrize(
    ("schema", "good", "bad", "message"),
    [
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}, "'b' is a dependency of 'a'"),
        ({"dependencies": {"a": {"required": ["b"]}}}, {"c": 1}, {"a": 1}, "'b' is a required"),
        ({"dependencies": {"a": ["b"]}, "dependentRequired": {"a": ["c"]}}, {}, {"a": 1, "b": 2}, "'c' is a"),
        (LETTERS_ONLY, {"été": 1}, {"a1": 1}, "'a1' is not one of"),
        (EITHER_KEY, {"a": 1, "b": 2}, {"a": 2, "b": 2}, "'a' is not one of"),
        ({"items": [True], "unevaluatedItems": False}, [1], [1, 2], "'v.1': no item"),
        ({"items": [], "additionalItems": False}, [], [1], "at most 0"),
        ({"properties": {"a": False}}, {"b": 1}, {"a": 1}, "'a' is not allowed"),
        ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, 1.5, 1, "only one"),
        ({"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 1}]}, None, 0, "less than the minimum"),
        ({"type": "array", "items": {"type": "integer"}}, [1, 2.0], [1, True], "'v.1': True is not of type"),
    ],
)
def test_keywords(schema, good, bad, message):
    assert problem(schema, good) is None
    assert message in problem(schema, bad)


def test_the_limit_for_patterns_covers_unevaluated_properties():
    schema = {"unevaluatedProperties": False, "patternProperties": {"^(a|a)+$": True}}
    assert "limit of 1 s" in problem(schema, {"a" * 60 + "!": 1})


def test_a_search_that_times_out_just_short_of_the_limit_gets_only_what_is_left(monkeypatch):
    clock = [0.0]

    def never_ends(timeout):
        clock[0] += timeout * 0.99
        raise TimeoutError

    monkeypatch.setattr(time, "thread_time", lambda: clock[0])
    with pytest.raises(OverBudgetError):
        Budget().search(never_ends)
    assert 1 <= clock[0] < 1.1


def test_work_without_patterns_has_a_limit():
    schema = {"items": {"allOf": [{"minimum": -bound} for bound in range(300)]}}
    assert "limit of 2,000,000 steps" in problem(schema, [1] * 100_000)


def test_the_wall_clock_has_no_say(monkeypatch):
    hours = itertools.count(step=3600)
    monkeypatch.setattr(time, "monotonic", lambda: next(hours))
    assert problem({"items": {"pattern": "^a", "maxLength": 3}}, ["abc"] * 100) is None


def test_a_search_that_other_threads_have_timed_out_is_tried_again(monkeypatch):
    search = SchemaPattern.is_found_in

    def crowded(self, text, seconds):
        if seconds < 8:
            raise TimeoutError
        return search(self, text, seconds)

    monkeypatch.setattr(SchemaPattern, "is_found_in", crowded)
    assert problem({"pattern": "^a"}, "abc") is None
    assert "does not match" in problem({"pattern": "^a"}, "cba")


def filter_tool(discriminator):
    """pydantic writes `anyOf` for a plain union, and `oneOf` for one with a discriminator."""

    class Leaf(BaseModel):
        value: int
        op: Literal["leaf"]

    class And(BaseModel):
        args: list["Node"]
        op: Literal["and"]

    class Or(BaseModel):
        args: list["Node"]
        op: Literal["or"]

    class Not(BaseModel):
        args: list["Node"]
        op: Literal["not"]

    Node = Annotated[And | Or | Not | Leaf, Field(discriminator=discriminator)]

    class Filter(BaseModel):
        where: Node

    return Toolset([Filter])


def nested(value, depth):
    node = {"value": value, "op": "leaf"}
    for level in range(depth):
        node = {"args": [node], "op": ("not", "or", "and")[level % 3]}
    return node


@pytest.mark.parametrize("discriminator", [None, "op"])
def test_a_deep_call_to_a_recursive_union(discriminator):
    tools = filter_tool(discriminator)
    for written in (5, "5"):
        (call,) = extract(hermes("Filter", where=nested(written, 30)), tools).tool_calls
        assert exact(call.args) == exact({"where": nested(5, 30)})
    (rejection,) = extract(hermes("Filter", where=nested("five", 30)), tools).rejected
    assert "'five' is not of type 'integer'" in rejection.message


def test_a_deep_call_to_a_recursive_union_without_tags():
    branches = [{"properties": {"next": {"$ref": "#"}, "n": {"type": "integer"}}, "required": [key]} for key in "abc"]
    tools = [{"name": "f", "parameters": {"oneOf": branches, "unevaluatedProperties": {"type": "null"}}}]
    written = {"n": "5", "c": None}
    expected = {"n": 5, "c": None}
    for _ in range(30):
        written = {"next": written, "c": None}
        expected = {"next": expected, "c": None}
    assert exact(extract(hermes("f", **written), tools).tool_calls[0].args) == exact(expected)


def test_running_out_of_stack_at_any_point_is_a_rejection():
    tools = filter_tool(None)
    text = hermes("Filter", where=nested(5, 20))
    limit = sys.getrecursionlimit()
    used = len(inspect.stack(0))
    try:
        for spare in range(120, 150):
            sys.setrecursionlimit(used + spare)
            assert "nest too deeply" in extract(text, tools).rejected[0].message
    finally:
        sys.setrecursionlimit(limit)
