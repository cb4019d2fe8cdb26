"""A model run by transformers. Only this module imports torch."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from ..._agent.plainest import emulated
from ..._agent.prompts import Prompt
from ..._core.formats.markers import CHANNELS
from ..._core.reply import Json
from ..._core.templates import fill
from ..._wire.base import ToolChoice
from ..._wire.chat import ChatRequest
from . import TASKS, CheckError, Response, Sampling, Task, Trial, Wrapper, choose_device, choose_dtype

_BATCH = 10
_REASONING_OPENERS = tuple(fill(channel.opener) for channel in CHANNELS if channel.is_reasoning)
_REASONING_TOKENS = 1024


class LocalModel:
    def __init__(self, name: str, device: str | None, sampling: Sampling) -> None:
        device = choose_device(torch, device)
        dtype = choose_dtype(torch, device)
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
            if not self._tokenizer.chat_template:
                raise CheckError(f"{name} has no chat template; use an instruction-tuned model")
            self._model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(device)
        except (OSError, ValueError, RuntimeError) as error:
            raise CheckError(f"cannot load the model {name!r}: {str(error).strip().splitlines()[0]}") from None
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        ends = self._model.generation_config.eos_token_id
        self._end_ids = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
        self._name = name
        self._sampling = sampling
        self.wrapper = Wrapper("/chat/completions", get=lambda _: Response(404, b""))
        self._takes_tools = self._template_takes_tools()
        prompt = "its own template" if self._takes_tools else "the emulation prompt"
        self.description = f"{name} on {device} in {str(dtype).removeprefix('torch.')}, with {prompt}"

    def run(self, trials: list[Trial]) -> None:
        transformers.set_seed(self._sampling.seed or 0)
        for start in range(0, len(trials), _BATCH):
            try:
                self._generate([self._row_for(trial) for trial in trials[start : start + _BATCH]])
            except TemplateError as error:
                raise _cannot_run(error) from None

    def fields_for(self, sample: int) -> Json:
        return {"model": self._name}

    def post(self, body: Json) -> Response:
        """Answer as a server would that has no parser."""
        if "tools" in body and not self._takes_tools:
            return _refusal("this model does not support tools")
        if "response_format" in body:
            return _refusal("this model cannot be held to a schema")
        try:
            row = _Generation(self._render(body["messages"], body.get("tools")), body["max_tokens"])
        except (TemplateError, TypeError, ValueError) as error:  # as for arguments that are no JSON object
            return _refusal(str(error))
        self._generate([row])
        text = "".join(row.pieces[:-1] if row.finish_reason == "stop" else row.pieces)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": row.finish_reason}
        return Response(200, json.dumps({"object": "chat.completion", "choices": [choice]}).encode())

    def _template_takes_tools(self) -> bool:
        task = TASKS[0]
        try:
            return task.tools[0]["function"]["name"] in self._render(task.messages, task.tools)
        except TemplateError:
            return False

    def _render(self, messages: list[Json], tools: list[Json] | None = None) -> str:
        messages = [_with_parsed_arguments(message) for message in messages]
        return str(
            self._tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=True, tokenize=False)
        )

    def _prompt(self, task: Task) -> str:
        if self._takes_tools:
            return self._render(task.messages, task.tools)
        prompt = Prompt([tool["function"] for tool in task.tools], ToolChoice())
        return self._render(emulated(ChatRequest({"messages": task.messages}), prompt).body["messages"])

    def _row_for(self, trial: Trial) -> _Generation:
        def read(row: _Generation) -> None:
            message = {"role": "assistant", "content": "".join(row.pieces)}
            trial.read(row.pieces, message, row.finish_reason, row.begins_in_reasoning or None)

        return _Generation(self._prompt(trial.task), trial.task.max_tokens, is_cut=trial.task.is_cut, on_end=read)

    def _generate(self, rows: list[_Generation]) -> None:
        prompts = [row.prompt for row in rows]
        inputs = self._tokenizer(prompts, return_tensors="pt", padding=True, add_special_tokens=False)

        def take_tokens(input_ids: Any, scores: Any, **others: Any) -> Any:
            for row, token in zip(rows, input_ids[:, -1].tolist(), strict=True):
                if not row.finish_reason:
                    row.take(token, self._tokenizer, is_end=token in self._end_ids)
            return torch.tensor([bool(row.finish_reason) for row in rows], device=input_ids.device)

        temperature = self._sampling.temperature
        try:
            self._model.generate(
                input_ids=inputs["input_ids"].to(self._model.device),
                attention_mask=inputs["attention_mask"].to(self._model.device),
                max_new_tokens=max(row.max_tokens for row in rows) + _REASONING_TOKENS,
                stopping_criteria=transformers.StoppingCriteriaList([take_tokens]),
                pad_token_id=self._tokenizer.pad_token_id,
                **({"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}),
            )
        except torch.OutOfMemoryError as error:
            raise _cannot_run(error) from None


@dataclass
class _Generation:
    """One sequence of a batch. Its text is kept token by token, special ones included."""

    prompt: str
    max_tokens: int
    is_cut: bool = False
    """It gets no more tokens to reason with."""
    on_end: Callable[[_Generation], None] | None = None
    pieces: list[str] = field(default_factory=list)
    finish_reason: str | None = None
    _ids: list[int] = field(default_factory=list)

    @property
    def begins_in_reasoning(self) -> bool:
        return self.prompt.rstrip().endswith(_REASONING_OPENERS)

    def take(self, token: int, tokenizer: Any, *, is_end: bool) -> None:
        self._ids.append(token)
        text = tokenizer.decode(self._ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        reasons = self.begins_in_reasoning or text.lstrip().startswith(_REASONING_OPENERS)
        is_spent = len(self._ids) >= self.max_tokens + _REASONING_TOKENS * (reasons and not self.is_cut)
        self.finish_reason = "stop" if is_end else "length" if is_spent else None
        if self.finish_reason or not text.endswith("\ufffd"):  # half a character waits for its other half
            self.pieces.append(text[sum(map(len, self.pieces)) :])
        if self.finish_reason and self.on_end:
            self.on_end(self)


def _cannot_run(error: Exception) -> CheckError:
    return CheckError(f"the model cannot run the tasks: {str(error).splitlines()[0]}")


def _refusal(message: str) -> Response:
    return Response(400, json.dumps({"error": {"message": message}}).encode())


def _with_parsed_arguments(message: Json) -> Json:
    """Chat templates expect an object where the wire has a string, and text where it may have null."""
    calls = [
        {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"])}}
        for call in message.get("tool_calls", ())
    ]
    return {**message, "content": message["content"] or "", "tool_calls": calls} if calls else message
