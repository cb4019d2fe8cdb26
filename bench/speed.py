"""Our speed beside vLLM's, SGLang's and transformers' parsers, as ratios from one run. Every output is checked."""

from __future__ import annotations

import gc
import json
import logging
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import json_repair
from chart import draw
from parsers import PEER_NAMES, PEERS, Found, Parser, ours, sglang
from workloads import MANY_TOOLS, PROSE, REASONING, SENTENCE, TOOLS, call, chunks

from toolcall_parse import StreamParser, Toolset, extract

ROUNDS = 7
PATIENCE = 10  # seconds for one parse, after which a peer is left out of the cell
SIZES = {"1 KB": 1_000, "10 KB": 10_000, "100 KB": 100_000, "1 MB": 1_000_000}
SMALL = 12
TOOLSET = Toolset(TOOLS)


class Row(NamedTuple):
    work: str
    cost: str
    baseline: str
    ratio: float
    """Our cost as a multiple of the baseline's."""
    target: float

    def __str__(self) -> str:
        verdict = "met" if self.ratio <= self.target else "**missed**"
        return f"| {self.work} | {self.cost} | {self.baseline} | {self.ratio:.3g} | {self.target:g} | {verdict} |"


def race(jobs: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Each job's best CPU time. They take turns, so that noise hits them alike."""
    best: dict[str, float] = {}
    for number in range(ROUNDS):
        for name, job in jobs.items():
            known = best.get(name, 1.0)
            if number > 1 and known > 0.5:
                continue
            repeats, start = max(int(0.02 / known), 1), time.process_time()
            for _ in range(repeats):
                job()
            best[name] = min(best.get(name, float("inf")), (time.process_time() - start) / repeats)
    return best


def is_right(name: str, job: Callable[[], Callable[[], Found]], expected: Found) -> bool:
    def give_up(*_: object) -> None:
        raise KeyboardInterrupt  # the peers catch every Exception

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        content, arguments = job()()
        problem = "" if (content.strip(), arguments) == expected else "gave a wrong result"
    except KeyboardInterrupt:
        problem = f"took over {PATIENCE} s"
    except ValueError:
        problem = "gave invalid JSON"
    signal.alarm(0)
    assert name in PEERS or not problem, problem
    if problem:
        print(f"  {name} {problem}", file=sys.stderr)
    return not problem


def contest(parsers: dict[str, Parser], text: str, expected: Found, *, streamed: bool) -> dict[str, float]:
    """Seconds for the text, or for each of its chunks, for every parser that gets it right."""
    pieces = chunks(text)
    jobs = {name: partial(p.streamed, pieces) if streamed else partial(p.whole, text) for name, p in parsers.items()}
    times = race({name: job for name, job in jobs.items() if is_right(name, job, expected)})
    return {name: seconds / (len(pieces) if streamed else 1) for name, seconds in times.items()}


def row(work: str, times: dict[str, float], target: float, *, own: str = "ours", against: Any = PEERS) -> Row:
    fastest = min((name for name in times if name in against), key=times.__getitem__)
    return Row(work, duration(times[own]), f"{fastest} {duration(times[fastest])}", times[own] / times[fastest], target)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.3g} ms"


def against_peers(format: str, curves: dict[str, dict[int, float]]) -> Iterator[Row]:
    parsers = {"ours": ours(TOOLSET), **{name: make(format, TOOLS) for name, make in PEERS.items()}}
    yield row(f"{format}: streamed prose, per chunk", contest(parsers, PROSE, (PROSE, []), streamed=True), 0.5)
    running = dict(parsers)
    for label, size in SIZES.items():
        text, arguments = call(size, format)
        times = contest(running, text, ("", [arguments]), streamed=True)
        for name, seconds in times.items():
            curves.setdefault(name, {})[size] = seconds
        if size < SIZES["1 MB"]:
            yield row(f"{format}: streamed {label} call, per chunk", times, 0.25 if label == "100 KB" else 0.5)
        running = {name: running[name] for name in times if times[name] * size * 10 / 4 < PATIENCE}
    flat = {"ours": curves["ours"][SIZES["1 MB"]], "ours at 10 KB": curves["ours"][SIZES["10 KB"]]}
    yield row(f"{format}: streamed 1 MB call, per chunk", flat, 1.3, against=["ours at 10 KB"])
    text, arguments = call(SIZES["100 KB"], format)
    yield row(f"{format}: whole 100 KB call", contest(parsers, text, ("", [arguments]), streamed=False), 1)
    text, arguments = call(SMALL, format)
    times = contest({**parsers, "unchecked": ours(None)}, text, ("", [arguments]), streamed=False)
    yield row(f"{format}: whole small call, `tools=None`", times, 1, own="unchecked")
    yield row(f"{format}: whole small call, validated", times, 3)
    for label, before, content in (("a sentence", f"{SENTENCE}\n\n", SENTENCE), ("reasoning", REASONING, "")):
        pair = {"ours": parsers["ours"], "SGLang": sglang(format, TOOLS, thinks=before is REASONING)}
        times = contest(pair, before + text, (content, [arguments]), streamed=False)
        yield row(f"{format}: whole small call after {label}, validated", times, 1)
    yield row(f"{format}: whole prose", contest(parsers, PROSE, (PROSE, []), streamed=False), 2)


def against_floors() -> Iterator[Row]:
    text, arguments = call(SIZES["100 KB"], "hermes")
    body = text.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")
    times = race({"ours": partial(extract, text, TOOLSET), "`json.loads`": partial(json.loads, body)})
    yield row("hermes: whole 100 KB call", times, 2, against=["`json.loads`"])

    damaged = f"<tool_call>{body[:-1]}</tool_call>"
    assert extract(damaged, TOOLSET).tool_calls[0].args == arguments
    times = race({"ours": partial(extract, damaged, TOOLSET), "json-repair": partial(json_repair.loads, body[:-1])})
    yield row("a 100 KB call with a brace missing", times, 0.05, against=["json-repair"])

    small = call(SMALL, "hermes")[0]
    offers = {"2 tools": TOOLSET, "200 tools": Toolset(MANY_TOOLS), "list": MANY_TOOLS}
    jobs = {name: partial(extract, small, tools) for name, tools in offers.items()}
    times = race({**jobs, "building a `Toolset`": lambda: extract(small, Toolset(MANY_TOOLS))})
    yield row("200 tools as a `Toolset`", times, 1.2, own="200 tools", against=["2 tools"])
    yield row("200 tools as a plain list", times, 0.25, own="list", against=["building a `Toolset`"])

    def importing(code: str) -> float:
        timed = f"import time; start = time.process_time()\n{code}\nprint(time.process_time() - start)"
        with_bytecode = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        return float(subprocess.check_output([sys.executable, "-c", timed], env=with_bytecode))

    scripts = {
        "ours": "import toolcall_parse",
        "pydantic and a model": "import pydantic\nclass M(pydantic.BaseModel): a: int",
    }
    rounds = [{name: importing(code) for name, code in scripts.items()} for _ in range(ROUNDS)]
    yield row(
        "import", {name: min(times[name] for times in rounds) for name in scripts}, 1.3, against=list(scripts)[1:]
    )


def memory() -> Iterator[Row]:
    for format in PEER_NAMES:
        text = call(10_000_000, format)[0]
        pieces = (text[start : start + 4] for start in range(0, len(text), 4))
        for how, job in (("whole", partial(extract, text, TOOLSET)), ("streamed", partial(drain, pieces))):
            tracemalloc.start()
            assert job().tool_calls
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield Row(
                f"{format}: peak memory, {how} 10 MB call", f"{peak / 1e6:.0f} MB", "the input", peak / len(text), 5
            )


def drain(pieces: Iterator[str]) -> Any:
    parser = StreamParser(TOOLSET)
    for piece in pieces:
        parser.feed(piece)
    parser.close()
    return parser.result


def main() -> None:
    logging.disable()
    gc.freeze()  # or each full collection would walk through torch
    print("| work | ours | baseline | ours ÷ baseline | target | |\n| --- | --- | --- | --- | --- | --- |")
    curves: dict[str, dict[str, dict[int, float]]] = {format: {} for format in PEER_NAMES}
    for rows in (*(against_peers(format, curves[format]) for format in PEER_NAMES), against_floors(), memory()):
        for result in rows:
            print(result, flush=True)
    draw(curves, sys.argv[1])


if __name__ == "__main__":
    main()
