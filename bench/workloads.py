"""The texts and tools that are measured."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from toolcall_parse.testing import render

# An answer as models write them, with code spans, links, lists and fences.
PROSE = """\
## Reading the tide table

The `tides` package keeps one row for each [harbour](https://example.org/harbours), and `load()` returns them in order
of time. You don't need a function of your own for this:

```python
from tides import load

rows = [row for row in load("oban.csv") if row.height < 1.5]
for row in rows:
    print(f"{row.time:%H:%M} {row.height} m")
```

A few things to keep in mind:

1. **Heights** are in metres above chart datum, so a value < 0 is possible at a spring tide.
2. **Times** are in UTC. Use `row.time.astimezone()` if you want local time (see [the notes](docs/time.md)).
3. A missing reading is `None`, not `0`, so filter with `row.height is not None` first.

If you'd rather keep the settings in a file, this is all that it needs:

```json
{
  "harbour": "oban",
  "units": "metres",
  "window": [6, 18]
}
```

> The ferry leaves when the water is over 2 m, which is about three hours either side of high tide.

Then run it from a shell, and send the output to a file:

```sh
tides --config tides.json --days 7 > week.txt
```

| column | type | meaning |
| --- | --- | --- |
| `time` | `datetime` | when the reading was taken |
| `height` | `float` | metres above datum |

For a page, wrap each row in a `<tr>` element and each value in a `<td>`; the template in `examples/table.html` does
that already. If the file is large, pass `chunk_size=1000`, and the rows come as a generator instead of a list, which
keeps the memory flat. The tide turns at about four today, so the ferry will leave a little later than usual. If you
want to be on the island before dark, take the earlier train and wait in the café by the pier.

Let me know if you'd like a version that plots the week, or one that warns you when the crossing is closed."""
SENTENCE = "I'll put that in a file of its own, so that the tests can import it."
REASONING = """<think>
The user wants the helper in its own module. It has no imports, so one short file is enough. The path should be under
src, next to the others. I could append to the existing file instead, but then the tests would load all of it. A new
file is cleaner, and nothing else has to change.
</think>

"""
_CODE = Path(argparse.__file__).read_text(encoding="utf-8")[5000:]


def tool(name: str) -> dict[str, Any]:
    properties = {"path": {"type": "string"}, "content": {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "required": ["path", "content"]}
    return {"type": "function", "function": {"name": name, "description": "Write a file.", "parameters": parameters}}


TOOLS = [tool("write_file"), tool("append_file")]
MANY_TOOLS = [*TOOLS, *(tool(f"tool_{number}") for number in range(198))]


def call(size: int, format: str) -> tuple[str, dict[str, str]]:
    """A call that writes `size` characters of real Python source, and its arguments."""
    arguments = {"path": "src/main.py", "content": (_CODE * (size // len(_CODE) + 1))[:size].strip()}
    return render([("write_file", arguments)], format), arguments


def chunks(text: str) -> list[str]:
    return [text[start : start + 4] for start in range(0, len(text), 4)]
