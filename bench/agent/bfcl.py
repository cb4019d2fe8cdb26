"""Single turns from the Berkeley Function Calling Leaderboard, read from its package, `bfcl-eval`."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Sequence
from importlib.metadata import distribution
from itertools import permutations
from typing import Any, NamedTuple

from toolcall_parse._apps.check.agent import Ask, Transcript
from toolcall_parse._core.reply import Json, loads

NO_CALL = "irrelevance"
CATEGORIES = ("live_simple", "parallel", NO_CALL)
_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_MAY_BE_LEFT_OUT = ""


class Question(NamedTuple):
    name: str
    messages: list[Json]
    tools: list[Json]
    wanted: list[Json]
    """For each call, its tool's name, and under that the values that each parameter may have."""

    def attempt(self, ask: Ask) -> Transcript:
        transcript = Transcript(self.messages, self.tools)
        calls = transcript.take_turn(ask)
        transcript.is_right = not transcript.failures and self._are_wanted([call["function"] for call in calls])
        return transcript

    def _are_wanted(self, functions: list[Json]) -> bool:
        made = [{function["name"]: loads(function["arguments"])} for function in functions]
        return len(made) == len(self.wanted) and any(
            all(map(_is_call, order, self.wanted)) for order in permutations(made)
        )


def questions(category: str, count: int) -> list[Question]:
    """A seeded sample. A larger one begins with the smaller."""
    entries = _read(f"BFCL_v4_{category}.json")
    random.Random(0).shuffle(entries)
    answers = [] if category == NO_CALL else _read(f"possible_answer/BFCL_v4_{category}.json")
    wanted = {answer["id"]: answer["ground_truth"] for answer in answers}
    return [
        Question(entry["id"], entry["question"][0], list(map(_tool, entry["function"])), wanted.get(entry["id"], []))
        for entry in entries[:count]
    ]


def _read(name: str) -> list[Json]:
    text = distribution("bfcl-eval").locate_file(f"bfcl_eval/data/{name}").read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]


def _tool(function: Json) -> Json:
    return {"type": "function", "function": {**function, "parameters": _schema(function["parameters"])}}


def _schema(schema: Json) -> Json:
    """BFCL gives types their Python names."""
    schema = dict(schema)
    if "type" in schema:
        schema["type"] = _TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        schema["items"] = _schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {key: _schema(value) for key, value in schema["properties"].items()}
    return schema


def _is_call(made: Json, wanted: Json) -> bool:
    return made.keys() == wanted.keys() and all(_is_allowed(made[name], wanted[name]) for name in wanted)


def _is_allowed(value: Any, allowed: Any) -> bool:
    if isinstance(allowed, dict):
        is_in_shape = isinstance(value, dict) and value.keys() <= allowed.keys()
        return is_in_shape and all(_is_one_of(value.get(key, _MAY_BE_LEFT_OUT), allowed[key]) for key in allowed)
    if isinstance(allowed, list):
        return isinstance(value, list) and len(value) == len(allowed) and all(map(_is_allowed, value, allowed))
    if isinstance(allowed, str):
        return isinstance(value, str) and _comparable(value) == _comparable(allowed)
    return bool(value == allowed)


def _is_one_of(value: Any, choices: Sequence[Any]) -> bool:
    return any(_is_allowed(value, choice) for choice in choices)


def _comparable(text: str) -> str:
    """As in BFCL's own judge, letter case, spaces and some punctuation do not count."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
