"""The recipe for transformers, with a real model."""

from integration.recipes import run_recipe


def test_round_trip(capsys):
    names = run_recipe("transformers", "")
    assert [turn["role"] for turn in names["messages"]] == ["user", "assistant", "tool"]
    assert '{"city": "Oslo"}' in names["tokenizer"].apply_chat_template(names["messages"], tokenize=False)
    assert "17" in capsys.readouterr().out
