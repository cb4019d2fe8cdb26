"""A coding agent that stays inside one folder, shows each file as the model writes it, and asks before saving it.

python examples/coding_agent.py http://127.0.0.1:8080/v1 MODEL FOLDER "Read todo.txt, and do what it says."
"""

import json
import re
import sys
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from openai import OpenAI

from toolcall_parse import ArgumentsDelta, Extraction, StreamParser, TextDelta, ToolCall, Toolset

MAX_TURNS = 10
MAX_RESULT_CHARS = 20_000
# As much of a file's text as can be decoded: an escape must be whole, and a surrogate must have its pair.
CONTENT = re.compile(r'"content"\s*:\s*"((?:[^"\\]|\\[^u]|(?:\\u[dD][89abAB]..)?\\u(?![dD][89abAB])....)*)')
TAIL = 32


def inside(folder: Path, path: Path) -> Path:
    target = (folder / path).resolve()
    if not target.is_relative_to(folder):
        raise PermissionError(f"{path} is outside the folder")
    return target


def list_files(folder: Path) -> list[Path]:
    """List the files."""
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def read_file(folder: Path, path: Path) -> str:
    """Read a text file."""
    return inside(folder, path).read_text(encoding="utf-8")


def write_file(folder: Path, path: Path, content: str) -> str:
    """Write a text file."""
    inside(folder, path).parent.mkdir(parents=True, exist_ok=True)
    inside(folder, path).write_text(content, encoding="utf-8")
    return f"Wrote {path}."


def show(text: str) -> None:
    print("".join(each for each in text if each.isprintable() or each in "\n\t"), end="", flush=True)


def show_content(arguments: str) -> str:
    """Returns the little that the next piece must follow, so that no text is read twice."""
    found = CONTENT.search(arguments)
    if not found:
        return arguments[-TAIL:]
    show(json.loads(f'"{found[1]}"'))
    return '"content": "' + arguments[found.end() :][:TAIL]


def approve(call: ToolCall) -> bool:
    if call.name != "write_file":
        return True
    show(f"Save {call.args['path']!r}? [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def watch(stream: Iterable[object], tools: Toolset) -> Extraction:
    parser = StreamParser(tools, previews="json")
    unshown: dict[int, str] = {}
    for chunk in chain(stream, [None]):
        for event in parser.feed(chunk) if chunk else parser.close():
            if isinstance(event, TextDelta):
                show(event.text)
            elif isinstance(event, ArgumentsDelta):
                unshown[event.index] = show_content(unshown.get(event.index, "") + event.text)
    show("".join(f"\n[{call.name} {call.args.get('path', '')}]" for call in parser.result.tool_calls) + "\n")
    return parser.result


if len(sys.argv) != 5:
    sys.exit(__doc__)
base_url, model, folder, task = sys.argv[1:]
client = OpenAI(base_url=base_url, api_key="none")
tools = Toolset(partial(tool, Path(folder).resolve()) for tool in (list_files, read_file, write_file))
history = [{"role": "user", "content": task}]
for _ in range(MAX_TURNS):
    stream = client.chat.completions.create(model=model, messages=history, tools=tools.to_openai(), stream=True)
    result = watch(stream, tools)
    if not (result.tool_calls or result.rejected):
        sys.exit()
    history += result.to_history() + tools.run(result, approve=approve, max_chars=MAX_RESULT_CHARS)
sys.exit(f"Not done after {MAX_TURNS} turns.")
