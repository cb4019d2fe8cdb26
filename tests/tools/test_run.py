"""What an agent needs of `run` and `arun`: approval, a fallback, limits, safe errors, interruptions and edits."""

import asyncio
import contextlib
import contextvars
import json
import pickle
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from pydantic import BaseModel, field_validator

from tests import sdks
from tests.support import DEADLINE, hermes, tool
from tests.wire import APIS
from toolcall_parse import ToolError, Toolset, extract

SECRET_URL = "http://127.0.0.1/?key=secret"


@pytest.fixture(params=["run", "arun"])
def run(request):
    def texts(tools, result, **options):
        result = extract(result, tools) if isinstance(result, str) else result
        turns = tools.run(result, **options) if request.param == "run" else asyncio.run(tools.arun(result, **options))
        return [turn["content"] for turn in turns]

    return texts


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def step(name: str, tags: list[str] = ()):
        if name == "broken":
            raise OSError("the disk is full")
        if name == "ctrl-c":
            raise KeyboardInterrupt
        ran.append("+".join([name, *tags]))
        return name

    return Toolset([step, tool("remote", city="string")])


def steps(*names):
    return "".join(hermes("step", name=name) if name else hermes("step") for name in names)


def arun(tools, text, **options):
    return [turn["content"] for turn in asyncio.run(tools.arun(extract(text, tools), **options))]


# What holds a call back


def test_a_failure_holds_back_the_calls_after_it(run, tools, ran):
    texts = run(tools, steps("a", "broken", "b"))
    assert texts == ["a", "Error: OSError: the disk is full", "Not run, since a call before it failed."]
    assert ran == ["a"]


def test_feedback_never_says_not_to_repeat_a_call_that_failed(run, tools):
    assert "do not repeat" in run(tools, steps("a", None))[-1]
    assert "do not repeat" not in run(tools, steps("broken", "a", None))[-1]


def test_each_call_is_approved_just_before_it_runs(run, tools, ran):
    def approve(call):
        ran.append(f"{call.args['name']}?")
        return call.args["name"] != "b"

    texts = run(tools, steps("a", "b", "c"), approve=approve)
    assert texts == ["a", "Not run, since the user refused it.", "Not run, since a call before it was refused."]
    assert ran == ["a?", "a", "b?"]


@pytest.mark.parametrize("answer", ["n", 1, [False]])
def test_an_answer_that_is_only_truthy_approves_nothing(run, tools, ran, answer):
    with pytest.raises(TypeError, match="True or False"):
        run(tools, steps("a"), approve=lambda call: answer)
    assert ran == []


async def refuse(call):
    return False


@pytest.mark.parametrize("approve", [refuse, lambda call: refuse(call)])
def test_an_async_approval_needs_arun(tools, ran, approve):
    result = extract(steps("a"), tools)
    with pytest.raises(TypeError, match="arun"):
        tools.run(result, approve=approve)
    assert "refused" in asyncio.run(tools.arun(result, approve=approve))[0]["content"]
    assert ran == []


@pytest.mark.parametrize("api", APIS)
def test_every_call_gets_a_result_in_each_protocol(tools, server, api):
    result = extract(steps("a", "b", "c", None, "d"), tools)
    turns = result.to_history(api) + tools.run(result, api=api, approve=lambda call: call.args["name"] == "a")
    assert [json.dumps(turns).count(words) for words in ("user refused", "Not run")] == [1, 3]
    server.play("Fine.")
    request = sdks.request_for(api, [{"role": "user", "content": "Go."}, *turns])
    assert sdks.ask(api, sdks.client_for(api, server.url), request, is_streamed=False).text == "Fine."


# Errors


class OwnError(ValueError):
    pass


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (ToolError("no such city"), "Error: no such city"),
        (KeyError("city"), "Error: KeyError: 'city'"),
        (httpx.ConnectError(SECRET_URL), "Error: ConnectError"),
        (OwnError(SECRET_URL), "Error: OwnError"),
        (type("ValueError", (Exception,), {"__module__": "builtins"})(SECRET_URL), "Error: ValueError"),
    ],
)
def test_only_a_safe_message_reaches_the_model(run, error, told):
    def fetch():
        raise error

    assert run(Toolset([fetch]), hermes("fetch")) == [told]


def test_neither_does_that_of_a_validators_error():
    class Page(BaseModel):
        url: str

        @field_validator("url")
        @classmethod
        def look_up(cls, url):
            raise httpx.ConnectError(SECRET_URL)

    (feedback,) = extract(hermes("Page", url="a"), [Page]).feedback()
    assert ("ConnectError" in feedback["content"], "secret" in feedback["content"]) == (True, False)


# The fallback

TEXT = {"type": "text", "text": "17 degrees"}
IMAGE = {"type": "image", "data": "QUJD" * 100, "mimeType": "image/png"}


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ({"content": [TEXT, TEXT], "isError": False}, "17 degrees\n17 degrees"),
        (SimpleNamespace(content=[SimpleNamespace(**TEXT)], is_error=False), "17 degrees"),
        (SimpleNamespace(content=[SimpleNamespace(**TEXT)], isError=True), "Error: 17 degrees"),
        ({"content": [IMAGE, TEXT], "structuredContent": {"c": 17}}, "[image: image/png; not shown]\n17 degrees"),
        ({"content": [], "structuredContent": {"c": 17}}, '{"c":17}'),
        ({"content": [{"type": "resource", "resource": {"uri": "file:a", "text": "hi"}}]}, "hi"),
        ({"content": [{"type": "resource_link", "uri": "file:a"}]}, "[resource_link: file:a; not shown]"),
        ({"content": [TEXT], "id": 5}, '{"content":[{"type":"text","text":"17 degrees"}],"id":5}'),
        ({"content": ["a"]}, '{"content":["a"]}'),
        ("foggy", "foggy"),
    ],
)
def test_the_fallback_runs_what_has_no_function(run, tools, value, told):
    def fallback(name, arguments):
        assert (name, arguments) == ("remote", {"city": "Oslo"})
        return value

    texts = run(tools, hermes("remote", city="Oslo") + steps("a"), fallback=fallback)
    assert texts == [told, "Not run, since a call before it failed." if told.startswith("Error") else "a"]


def test_an_async_fallback_needs_arun(tools, ran):
    async def call_tool(name, arguments):
        return {"content": [TEXT], "isError": True}

    result = extract(steps("a") + hermes("remote"), tools)
    with pytest.raises(TypeError, match="arun"):
        tools.run(result, fallback=call_tool)
    assert ran == []
    for fallback in call_tool, lambda *arguments: call_tool(*arguments):
        (turn,) = asyncio.run(tools.arun(result, fallback=fallback, api="messages"))
        assert [block.get("is_error") for block in turn["content"]] == [None, True]


def test_the_fallback_gets_no_call_that_was_not_checked(run, tools):
    assert "invalid arguments" in run(tools, extract(hermes("remote", town="Oslo")), fallback=pytest.fail)[0]
    with pytest.raises(ValueError, match="'other'"):
        run(tools, extract(hermes("other")), fallback=pytest.fail)


# Limits


@pytest.mark.parametrize("limit", [80, 81, 1000])
def test_a_long_result_keeps_its_start_and_its_end(run, limit):
    def read(size: int, fails: bool = False):
        if fails:
            raise ToolError("x" * size)
        return "<" + "x" * (size - 2) + ">"

    calls = hermes("read", size=limit) + hermes("read", size=20_000_000) + hermes("read", size=5000, fails=True)
    whole, cut, error = run(Toolset([read]), calls, max_chars=limit)
    start, note, end = cut.split("\n")
    assert (len(whole), "left out" in whole, len(cut) <= limit, len(error) <= limit) == (limit, False, True, True)
    assert (start[:2], end[-2:], f"{20_000_000 - len(start + end):,} characters" in note) == ("<x", "x>", True)


@pytest.mark.parametrize("options", [{"max_chars": 0}, {"max_chars": 1.5}, {"timeout": 0}, {"timeout": float("nan")}])
def test_a_limit_that_makes_no_sense_is_refused(tools, ran, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        arun(tools, steps("a"), **options)
    assert ran == []


def test_a_timeout_ends_the_wait_for_any_function():
    release = threading.Event()

    async def hang():
        await asyncio.Event().wait()

    def block():
        release.wait(DEADLINE)

    async def give_up():
        raise TimeoutError("its own")

    tools = Toolset([hang, block, give_up])
    calls = hermes("hang") + hermes("block") + hermes("give_up")
    together = arun(tools, calls, timeout=0.05, concurrent=True)
    in_order = arun(tools, calls, timeout=0.05)
    release.set()
    assert ["timed out" in text for text in together] == [True, True, False]
    assert together[2] == "Error: TimeoutError: its own"
    assert in_order == [together[0], *["Not run, since a call before it failed."] * 2]


def test_a_timeout_does_not_wait_for_a_function_that_ignores_it():
    async def linger():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.sleep(DEADLINE)

    assert "timed out" in arun(Toolset([linger]), hermes("linger"), timeout=0.05)[0]


def test_a_hung_function_does_not_keep_the_program_from_ending():
    program = f"""
import asyncio, threading
from toolcall_parse import Toolset, extract
def block():
    threading.Event().wait()
print(asyncio.run(Toolset([block]).arun(extract({hermes("block")!r}), timeout=0.05)))
"""
    assert b"timed out" in subprocess.check_output([sys.executable, "-c", program], timeout=DEADLINE)


def test_concurrent_calls_all_run_at_once_with_the_callers_context():
    count = 40  # more than asyncio's own pool has threads
    barrier = threading.Barrier(count)
    variable = contextvars.ContextVar("variable")
    variable.set(100)

    def meet(number: int):
        barrier.wait(DEADLINE)
        return number + variable.get()

    calls = "".join(hermes("meet", number=number) for number in range(count))
    assert arun(Toolset([meet]), calls, concurrent=True) == [str(100 + number) for number in range(count)]


def test_no_concurrent_call_holds_back_another(tools, ran):
    async def approve(call):
        assert ran == []
        return call.args["name"] != "a"

    texts = arun(tools, steps("a", "broken", None, "b"), concurrent=True, approve=approve)
    assert ([text[:7] for text in texts[:3]], ran) == (["Not run", "Error: ", "b"], ["b"])
    assert "calls after it" not in texts[-1]


# Interruptions


def test_after_ctrl_c_the_same_result_runs_nothing_and_gives_the_results_so_far(run, tools, ran):
    result = extract(steps("a", "ctrl-c", "b"), tools)
    with pytest.raises(KeyboardInterrupt):
        run(tools, result)
    for again in result, result, pickle.loads(pickle.dumps(result)):
        done, interrupted, not_run = run(tools, again)
        assert (done, "may or may not" in interrupted, not_run[:7]) == ("a", True, "Not run")
    assert ran == ["a"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, EOFError])
def test_an_interrupted_question_is_no_approval(run, tools, ran, error):
    def approve(call):
        raise error

    result = extract(steps("a"), tools)
    with pytest.raises(error):
        run(tools, result, approve=approve)
    assert (run(tools, result)[0][:7], ran) == ("Not run", [])


@pytest.mark.parametrize("concurrent", [False, True])
def test_a_cancellation_loses_no_result_not_even_that_of_a_thread_that_ends_later(concurrent):
    has_begun, release = threading.Event(), threading.Event()
    threads = []

    async def quick():
        threads.append(None)
        return "quick"

    def slow():
        threads.append(threading.current_thread())
        has_begun.set()
        release.wait(DEADLINE)
        return "slow"

    tools = Toolset([quick, slow])
    result = extract(hermes("quick") + hermes("slow"), tools)

    async def cancel():
        task = asyncio.create_task(tools.arun(result, concurrent=concurrent))
        await asyncio.to_thread(has_begun.wait, DEADLINE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert [turn["content"][:5] for turn in tools.run(result)] == ["quick", "Error"]
    release.set()
    threads[1].join(DEADLINE)
    assert ([turn["content"] for turn in tools.run(result)], len(threads)) == (["quick", "slow"], 2)


# Edits


def test_an_edit_takes_effect_everywhere(run, tools, ran):
    def edited():
        result = extract(hermes("step", name="a", tags=["x"]), tools)
        result.tool_calls[0].args["name"] = Path("b")
        result.tool_calls[0].args["tags"].append("y")
        return result

    run(tools, edited())
    assert ran == ["b+x+y"]
    expected = '{"name": "b", "tags": ["x", "y"]}'
    assert edited().to_history()[0]["tool_calls"][0]["function"]["arguments"] == expected
    assert edited().to_message()["tool_calls"][0]["function"]["arguments"] == expected
    assert json.loads(edited().tool_calls[0].model_dump_json())["function"]["arguments"] == expected
    assert edited().tool_calls[0].model_dump(exclude={"function": {"arguments"}})["function"] == {"name": "step"}


def test_an_edit_during_approval_is_validated(run, tools, ran):
    def approve(call):
        call.args["name"] = {"a": "b", "c": 5}[call.args["name"]]
        return True

    texts = run(tools, steps("a", "c"), approve=approve)
    assert (ran, "invalid arguments" in texts[1]) == (["b"], True)


@pytest.mark.parametrize("value", [object(), float("nan")])
def test_an_edit_that_is_no_json_raises_before_any_call_runs(run, tools, ran, value):
    result = extract(steps("a", "b"), tools)
    result.tool_calls[1].args["name"] = value
    with pytest.raises(ValueError, match=r"serialize|JSON"):
        run(tools, result)
    assert ran == []


def test_an_edit_leaves_other_numbers_their_digits(run):
    def pay(amount: Decimal, is_urgent: bool | int):
        return f"{amount} {is_urgent}"

    tools = Toolset([pay])
    result = extract('<tool_call>{"name": "pay", "arguments": {"amount": 1.10, "is_urgent": 1}}</tool_call>', tools)
    result.tool_calls[0].args["is_urgent"] = True
    assert run(tools, result) == ["1.10 True"]


def test_a_tool_that_changes_its_arguments_edits_no_call(run, tools):
    result = extract(hermes("remote", city="Oslo"), tools)
    run(tools, result, fallback=lambda name, arguments: arguments.clear())
    assert result.tool_calls[0].args == {"city": "Oslo"}


def test_an_iterator_is_reported_by_what_it_yields_or_raises():
    def rows():
        return {"rows": iter(["first", b"\xff"])}

    def ratios():
        return map(lambda n: 1 // n, [1, 0])  # noqa: C417

    tools = Toolset([rows, ratios])
    first, second = (turn["content"] for turn in tools.run(extract(hermes("rows") + hermes("ratios"), tools)))
    assert (first, second[:24]) == ("{'rows': ['first', b'\\xff']}", "Error: ZeroDivisionError")
