"""`toolcall-parse check` on a real model: the smallest with a chat template."""

import json

import pytest

from toolcall_parse._apps.cli import main

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_it_runs_repeatably_and_saves_what_extract_reads(tmp_path, capsys):
    flags = [
        "check",
        "--model",
        MODEL,
        "--limit",
        "2",
        "--samples",
        "2",
        "--temperature",
        "0.7",
        "--seed",
        "1",
        "--save",
    ]
    assert main([*flags, str(tmp_path / "first")]) == main([*flags, str(tmp_path / "second")]) == 0
    assert "replies right, of 4" in capsys.readouterr().out
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()
    choices = [json.loads(line)["choices"][0] for line in (tmp_path / "first").read_text().splitlines()]
    assert any(choice["message"]["content"].endswith("<|im_end|>") for choice in choices)
    assert main(["extract", "--json", str(tmp_path / "first")]) in (0, 1)
    assert len(capsys.readouterr().out.splitlines()) == 4


@pytest.mark.parametrize("flags", [["--model", "./no/such/folder"], ["--model", MODEL, "--device", "cuda:99"]])
def test_what_cannot_run_gets_one_line(capsys, flags):
    assert main(["check", *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
