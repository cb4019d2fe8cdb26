"""The history that transformers' chat templates take. It is chat's, but a template would encode JSON text again."""

from __future__ import annotations

from ..._reply import Json
from ..base import Delivery, Outcome
from . import Chat


class Templates(Chat):
    name = "transformers"

    def history(self, delivery: Delivery) -> list[Json]:
        turn: Json = {"role": "assistant", "content": delivery.content}  # many add it to a string, even beside calls
        if delivery.calls:
            turn["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.address.flat, "arguments": call.args}}
                for call in delivery.calls
            ]
        return [turn]

    def result(self, outcome: Outcome) -> Json:
        return {**super().result(outcome), "name": outcome.call.address.flat}


TEMPLATES = Templates()
