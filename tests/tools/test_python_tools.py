"""Tools that are written in Python: what is offered, what is valid, and what is pickled."""

import copy
import dataclasses
import datetime
import functools
import pickle
import textwrap
import threading
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

import openai
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, WithJsonSchema, field_validator

from tests import sdks
from tests.support import hermes, parse_both_ways
from toolcall_parse import Toolset, extract, wrap

T = TypeVar("T")
SUMMARY = "Move a file.\n\nIt stays whole."
SECTIONS = {
    "google": "Args:\n    old: Where it is.\n    new (str): Where it goes.\n",
    "numpy": "Parameters\n----------\nold : str\n    Where it is.\nnew\n    Where it goes.",
    "rest": ":param old: Where it is.\n:param str new: Where it goes.\n:return: None",
}


def offered(tool):
    return Toolset([tool]).to_openai()[0]["function"]


def told(tools, text):
    return [turn["content"] for turn in tools.run(extract(text, tools))]


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


def halve(n: Annotated[int, AfterValidator(even)]):
    return n // 2


class Span(BaseModel):
    model_config = ConfigDict(strict=True)
    since: datetime.date

    @field_validator("since")
    def is_known(cls, since):
        return {2026: since}[since.year]


@pytest.mark.parametrize("style", SECTIONS)
def test_parameters_are_described_by_the_docstring(style):
    def move(old: str, new: Annotated[str, WithJsonSchema({"description": "Its own."})]): ...

    move.__doc__ = f"{SUMMARY}\n\n{SECTIONS[style]}"
    function = offered(move)
    assert function["description"] == SUMMARY
    assert [each["description"] for each in function["parameters"]["properties"].values()] == [
        "Where it is.",
        "Its own.",
    ]


@pytest.mark.parametrize("text", ["Note: it is slow.\n\nReturns:\n    A list.", "Args:\n  ???", ":param", "Use a:b."])
def test_a_docstring_with_no_parameters_stays_whole(text):
    def find(query: str): ...

    find.__doc__ = text
    assert offered(find)["description"].split() == text.split()


def search(root: "Undefined", query: "Path", limit: int = 5, **filters: str) -> "Undefined":  # noqa: F821
    """Search."""
    return [root, type(query).__name__[-4:], limit, filters]


@pytest.mark.parametrize(
    "tool",
    [
        functools.partial(search, "/srv", limit=1),
        functools.partial(functools.partial(search, root="/srv"), limit=1),
        functools.update_wrapper(functools.partial(search, "/srv", limit=1), search),
    ],
)
def test_what_a_partial_has_bound_is_out_of_the_models_reach(tool):
    function = offered(tool)
    assert (function["name"], function["description"]) == ("search", "Search.")
    assert list(function["parameters"]["properties"]) == ["query"]
    tools = Toolset([tool])
    assert told(tools, hermes("search", query="a", kind="b")) == ['["/srv","Path",1,{"kind":"b"}]']
    assert "'limit' cannot be set" in extract(hermes("search", query="a", limit="9"), tools).rejected[0].message


def test_callable_objects_and_methods():
    @dataclasses.dataclass
    class Adder:
        """Add up."""

        seen: list

        def __call__(self, n: int):
            self.seen.append(n)
            return sum(self.seen)

        def clear(self):
            self.seen.clear()

    adder = Adder([1])
    assert (offered(adder)["name"], offered(adder)["description"]) == ("Adder", "Add up.")
    assert [each.reason for each in extract(hermes("Adder", n="x"), [adder]).rejected] == ["invalid_arguments"]
    assert told(Toolset([adder, adder.clear]), hermes("Adder", n=2) + hermes("clear")) == ["3", "null"]


def test_names_are_such_as_servers_take():
    class Page(BaseModel, Generic[T]):
        items: list[T]

    tools = [Page[int], Page[dict[str, int]], lambda: None]
    assert [offered(tool)["name"] for tool in tools] == ["Page_int", "Page_dict_str_int", "lambda"]
    assert extract(hermes("Page_int", items=["1"]), tools).tool_calls[0].args == {"items": [1]}


def test_what_hides_its_schema_is_refused():
    class Foreign(BaseModel):
        name: str
        args_schema: type

    class Opaque:
        def __call__(self, *args, **kwargs): ...

    for tool in Foreign(name="f", args_schema=Span), Opaque(), object():
        with pytest.raises(TypeError, match=type(tool).__name__):
            Toolset([tool])


@pytest.mark.parametrize("make", [list, Toolset])
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (hermes("halve", n=3), "'n': must be even"),
        (hermes("halve", n="3"), "'n': must be even"),
        (hermes("Span", since="yesterday"), "'since': Input should be a valid date"),
        (hermes("Span", since="1999-01-01"), "KeyError"),
        (hermes("Span", since="2026-01-01"), None),
    ],
)
def test_pydantic_validates_too(make, text, problem):
    result = parse_both_ways(text, make([halve, Span]))
    assert len(result.tool_calls) == (problem is None)
    assert problem is None or problem in result.feedback()[0]["content"]


def test_validating_never_calls_the_function():
    def explode(n: int):
        pytest.fail("it was called")

    assert extract(hermes("explode", n=1), [explode]).tool_calls


def test_tools_with_one_schema_keep_their_own_validators():
    plain = offered(halve)
    assert [each.reason for each in extract(hermes("halve", n=3), [halve]).rejected] == ["invalid_arguments"]
    assert extract(hermes("halve", n=3), [plain]).tool_calls


class Both(BaseModel):
    of: list["Both | Either | int"]
    op: Literal["both"]


class Either(BaseModel):
    of: list["Both | Either | int"]
    op: Literal["either"]


def test_a_union_too_deep_for_pydantic_neither_hangs_nor_skips_a_validator():
    def query(where: Both):
        return "ran"

    def guarded(where: Annotated[Both, AfterValidator(lambda where: where)]): ...

    tools = Toolset([query, guarded])
    nodes = [1]
    for _ in range(40):
        nodes.append({"of": [nodes[-1]], "op": "both"})
    assert told(tools, hermes("query", where=nodes[8])) == ["ran"]
    assert "nest too deeply" in told(tools, hermes("query", where=nodes[40]))[0]
    assert "nest too deeply" in extract(hermes("guarded", where=nodes[40]), tools).rejected[0].message


def test_the_sdks_own_tool_still_parses(server):
    tools = Toolset([openai.pydantic_function_tool(Span)])
    assert [each.reason for each in extract(hermes("Span", since="yesterday"), tools).rejected] == ["invalid_arguments"]
    server.play(hermes("Span", since="2026-01-01"))
    with sdks.client_for("chat", server.url) as client:
        reply = wrap(client).chat.completions.parse(model="m", messages=[], tools=tools.to_openai())
    assert reply.choices[0].message.tool_calls[0].function.parsed_arguments == Span(since=datetime.date(2026, 1, 1))


def test_a_pickle_keeps_the_code_that_has_a_name_and_the_schema_of_the_rest(caplog):
    class Local(BaseModel):
        n: int

    def local(lock, n: int):
        return n

    lock = threading.Lock()
    original = Toolset([textwrap.dedent, functools.partial(local, lock), openai.pydantic_function_tool(Local)])
    tools = pickle.loads(pickle.dumps(original))
    assert tools.to_openai() == original.to_openai()
    assert told(tools, hermes("dedent", text=" a")) == ["a"]
    assert "'local' was unpickled without its code" in caplog.text
    assert [each.reason for each in extract(hermes("local", n="x"), tools).rejected] == ["invalid_arguments"]
    with pytest.raises(ValueError, match="no function"):
        told(tools, hermes("local", n=1))
    assert told(copy.deepcopy(original), hermes("local", n=1)) == ["1"]


def test_a_pickle_opens_where_its_functions_are_missing():
    stored = pickle.dumps(Toolset([textwrap.indent])).replace(b"textwrap", b"vanished")
    assert [each.reason for each in extract(hermes("indent", text="a"), pickle.loads(stored)).rejected] == [
        "invalid_arguments"
    ]
