"""The cost of hostile input grows with its length and no faster. Work is counted, never timed."""

import json
import sys

import pytest

from bench.hostile import INPUTS, streamed, whole
from toolcall_parse._core import buffer

SMALL, LARGE = 5_000, 20_000
MAX_GROWTH = 1.6  # a quadratic cost would show as 4


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    """So that short texts get past what is free."""
    monkeypatch.setattr(buffer, "FREE_REREADS", min(buffer.FREE_REREADS, 1000))


def work_per_character(parse, text, monkeypatch):
    """Python's calls, the characters that the buffer copies, and those that a failed decode counts lines in."""
    work = {"calls": 1, "copied": len(text), "counted": len(text)}
    extend, make_error = buffer.Buffer.extend, json.JSONDecodeError.__init__

    def counting_extend(self, set_aside, chunk):
        extend(self, set_aside, chunk)
        work["copied"] += len(self._window)

    def counting_error(self, message, document, position):
        work["counted"] += position
        make_error(self, message, document, position)

    def count_call(frame, event, argument):
        work["calls"] += 1

    with monkeypatch.context() as patch:
        patch.setattr(buffer.Buffer, "extend", counting_extend)
        patch.setattr(json.JSONDecodeError, "__init__", counting_error)
        sys.setprofile(count_call)
        try:
            parse(text)
        finally:
            sys.setprofile(None)
    return {kind: count / len(text) for kind, count in work.items()}


@pytest.mark.parametrize("parse", [whole, streamed])
@pytest.mark.parametrize("name", INPUTS)
def test_work_for_each_character_does_not_grow(name, parse, monkeypatch):
    start, unit = INPUTS[name]
    parse(start + unit * 20)  # patterns compile on first use
    small, large = (
        work_per_character(parse, start + unit * (size // len(unit)), monkeypatch) for size in (SMALL, LARGE)
    )
    for kind in small:
        assert large[kind] <= MAX_GROWTH * small[kind], kind
