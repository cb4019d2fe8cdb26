"""A coding agent that stays inside one folder, and shows each file while the model writes it.

python examples/coding_agent.py http://127.0.0.1:8080/v1 MODEL FOLDER "Read todo.txt, and do what it says."
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from openai import OpenAI
from pydantic_core import from_json

from toolcall_parse import ArgumentsDelta, Extraction, StreamParser, TextDelta, Toolset

MAX_TURNS = 10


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


def content_in(arguments: str) -> str:
    return str(from_json(arguments or "{}", allow_partial="trailing-strings").get("content", ""))


def watch(stream: Iterable[object], tools: Toolset) -> Extraction:
    parser = StreamParser(tools, previews="json")
    arguments: dict[int, str] = {}
    for chunk in chain(stream, [None]):
        for event in parser.feed(chunk) if chunk else parser.close():
            if isinstance(event, TextDelta):
                show(event.text)
            elif isinstance(event, ArgumentsDelta):
                before = arguments.get(event.index, "")
                arguments[event.index] = before + event.text
                with suppress(ValueError):  # a preview is not yet checked
                    show(content_in(before + event.text).removeprefix(content_in(before)))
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
    history += result.to_history() + tools.run(result)
sys.exit(f"Not done after {MAX_TURNS} turns.")
