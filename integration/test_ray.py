"""The recipe for Ray Data, on a local Ray."""

import json
import time

import pyarrow.parquet
import ray

from integration.recipes import recipe
from tests.support import TOOLS
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse.testing import render

REPLIES = 120_000


def test_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    formats = list(FORMATS)
    with open("replies.jsonl", "w") as file:
        for n in range(REPLIES):
            arguments = {"cmd": f"job {n}"} if n % 7 else {"timeout": n}
            text = render([("run", arguments)], formats[n % len(formats)])
            print(json.dumps({"n": n, "text": text, "finish": "stop"}), file=file)
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    ray.init(num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1")
    start = time.monotonic()
    exec(recipe("Ray"), {"__name__": "__main__"})
    print(f"{REPLIES:,} replies in {time.monotonic() - start:.0f} s")
    ray.shutdown()
    rows = pyarrow.parquet.read_table("parsed").to_pylist()
    assert sorted(row["n"] for row in rows) == list(range(REPLIES))
    for row in rows:
        found = [json.loads(call["function"]["arguments"]) for call in json.loads(row["calls"])]
        assert (row["reward"], found) == ((1, [{"cmd": f"job {row['n']}"}]) if row["n"] % 7 else (0, []))
