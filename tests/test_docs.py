"""The docs' examples run, their links lead somewhere, and what is generated is current."""

import json
import re
import shlex
import subprocess
import sys
import threading

import pytest

from integration.recipes import run_recipe
from scripts import fault_table, format_table, pictures
from tests.server import chunks
from tests.support import ROOT, TOOLS, hermes
from toolcall_parse import extract
from toolcall_parse._agent.faults import FAULTS, read_error

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_ELSEWHERE = ("recipes.md",)  # by `make frameworks` and `make ray`


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page.name not in RUN_ELSEWHERE], ids=lambda page: page.name
)
def test_examples_run(page, server):
    call = hermes("get_weather", city="Tokyo")
    server.play(lambda request: "It is foggy." if len(request["messages"]) > 1 else call)
    names = {"__name__": "example"}
    for example in examples(page):
        example = example.replace("http://127.0.0.1:8080/v1", server.url)
        exec(compile(example, f"<{page.name}>", "exec", dont_inherit=True), names)


def test_the_reward_recipe_runs():
    assert run_recipe("A format reward", "")["format_reward"]("It is foggy.") == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_what_is_generated_is_current():
    tables = {script.PAGE: script.page() for script in (format_table, fault_table)}
    for path, text in {**tables, **pictures.pages()}.items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


def test_each_message_on_the_troubleshooting_page_is_recognised():
    for fault in FAULTS:
        for message in fault_table.messages_of(fault):
            assert read_error(400, {"error": {"message": message}}).fault == fault, message


def test_each_repair_is_in_the_reference():
    page = (ROOT / "docs" / "reference" / "parsing.md").read_text(encoding="utf-8")
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    repairs = set(re.findall(r'repair\w*\((?:\w+, )?"(\w+)"', source))
    assert len(repairs) > 20
    assert [repair for repair in repairs if f"`{repair}`" not in page] == []


def test_the_table_of_improvised_calls_is_true():
    page = (ROOT / "docs" / "reference" / "parsing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*) \| `?(a call|\w+)", page.split("## Improvised calls")[1].split("\n## ")[0], re.M)
    examples = [(text, fate) for cell, fate in rows for text in re.findall("`(.*?)`", cell) if "ls" in text]
    assert len(examples) > 10
    for text, fate in examples:
        result = extract(text, TOOLS)
        fates = ["a call"] * len(result.tool_calls) + [rejection.reason for rejection in result.rejected]
        assert (fates or ["talk"]) == [fate], text


def test_the_example_agent_reaches_a_final_answer(server):
    server.play(hermes("multiply", a=6, b="7"), "It is 42.")
    command = [sys.executable, ROOT / "examples" / "agent.py", server.url, "m", "What is 6 times 7?"]
    turns = map(json.loads, subprocess.check_output(command).splitlines())
    assert [turn["content"] for turn in turns] == ["What is 6 times 7?", None, "42", "It is 42."]


def test_the_coding_agent_shows_a_file_while_it_arrives_and_asks_and_stays_in_its_folder(server, tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "todo.txt").write_text("Write a poem.")
    writing = chunks(hermes("write_file", path="poems/a.txt", content="Roses\nare \x1bred, violets are 🔵."))
    has_shown = threading.Event()
    server.play(
        hermes("list_files") + hermes("read_file", path="todo.txt") + hermes("read_file"),
        hermes("write_file", path="../escaped.txt", content=""),
        hermes("write_file", path="refused.txt", content=""),
        [*writing[:-10], has_shown, *writing[-10:]],
        "Done.",
    )
    command = [sys.executable, ROOT / "examples" / "coding_agent.py", server.url, "m", folder, "Go."]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as agent:
        agent.stdin.write("y\n\nYes\r\n")
        agent.stdin.close()
        assert any(line.endswith("Roses\n") for line in agent.stdout)
        has_shown.set()
        question = "[write_file poems/a.txt]\nSave 'poems/a.txt'? [y/N] "
        assert agent.stdout.read() == f"are red, violets are 🔵.\n{question}Done.\n"
    assert (folder / "poems" / "a.txt").read_text(encoding="utf-8") == "Roses\nare \x1bred, violets are 🔵."
    assert not (folder / "refused.txt").exists()
    assert list(tmp_path.iterdir()) == [folder]
    told = [turn["content"] for turn in server.requests[-1]["messages"][1:] if turn["role"] != "assistant"]
    assert told[:2] == ['["todo.txt"]', "Write a poem."]
    assert "'path' is a required property" in told[2]
    assert "outside the folder" in told[3]
    assert "refused" in told[4]


def test_the_commands_on_their_page_run():
    page = (ROOT / "docs" / "reference" / "cli.md").read_text(encoding="utf-8")
    for command in re.findall(r"^```sh\n(.*?)^```$", page, re.DOTALL | re.MULTILINE):
        command = command.replace("toolcall-parse ", f"{shlex.quote(sys.executable)} -m toolcall_parse ")
        assert re.search(r"[1-9] (accepted|attempts)", subprocess.check_output(command, shell=True, cwd=ROOT).decode())
