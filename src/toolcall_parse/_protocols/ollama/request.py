"""Ollama's request. Its messages and tools are chat's, but it has no `tool_choice`."""

from __future__ import annotations

from ..._reply import Json
from ..base import Choice, Request, reaches
from ..chat.request import ChatRequest


class OllamaRequest(ChatRequest):
    growing_fields = ("images", "thinking")

    @property
    def is_streamed(self) -> bool:
        return self.body.get("stream") is not False

    @property
    def choice(self) -> Choice:
        return Choice()

    def is_used_up_by(self, usage: Json) -> bool:
        return reaches(usage.get("eval_count"), (self.body.get("options") or {}).get("num_predict"))

    def constrained(self, schema: Json) -> Request:
        return self if self.body.get("format") else OllamaRequest({**self.body, "format": schema})

    def without_reasoning(self) -> Request:
        return self
