"""A model run by transformers. Only this module imports torch."""

from __future__ import annotations

import json
import sys
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from .._formats.channels import CHANNELS
from .._protocols.base import Choice
from .._protocols.chat.request import ChatRequest
from .._protocols.prompt import Prompt
from .._reply import Json
from .._text.templates import fill
from .devices import choose_device, choose_dtype
from .tasks import TASKS, Task
from .trial import CheckError, Sampling, Trial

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
        self._sampling = sampling
        self._takes_tools = self._template_takes_tools()
        prompt = "its own template" if self._takes_tools else "the emulation prompt"
        self.description = f"{name} on {device} in {str(dtype).removeprefix('torch.')}, with {prompt}"

    def run(self, trials: list[Trial]) -> None:
        transformers.set_seed(self._sampling.seed or 0)
        for start in range(0, len(trials), _BATCH):
            try:
                self._generate(trials[start : start + _BATCH])
            except (TemplateError, torch.OutOfMemoryError) as error:
                raise CheckError(f"the model cannot run the tasks: {str(error).splitlines()[0]}") from None

    def _template_takes_tools(self) -> bool:
        task = TASKS[0]
        try:
            return task.tools[0]["function"]["name"] in self._render(task.messages, task.tools)
        except TemplateError:
            return False

    def _render(self, messages: list[Json], tools: list[Json] | None = None) -> str:
        return str(
            self._tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=True, tokenize=False)
        )

    def _prompt(self, task: Task) -> str:
        if self._takes_tools:
            return self._render([_with_parsed_arguments(message) for message in task.messages], task.tools)
        prompt = Prompt([tool["function"] for tool in task.tools], Choice())
        return self._render(ChatRequest({"messages": task.messages}).emulated(prompt).body["messages"])

    def _generate(self, trials: list[Trial]) -> None:
        prompts = [self._prompt(trial.task) for trial in trials]
        inputs = self._tokenizer(prompts, return_tensors="pt", padding=True, add_special_tokens=False)
        rows = [
            _Row(trial, prompt, self._tokenizer, self._end_ids) for trial, prompt in zip(trials, prompts, strict=True)
        ]

        def take_tokens(input_ids: Any, scores: Any, **others: Any) -> Any:
            ended = [row.take(token) for row, token in zip(rows, input_ids[:, -1].tolist(), strict=True)]
            return torch.tensor(ended, device=input_ids.device)

        temperature = self._sampling.temperature
        self._model.generate(
            input_ids=inputs["input_ids"].to(self._model.device),
            attention_mask=inputs["attention_mask"].to(self._model.device),
            max_new_tokens=max(trial.task.max_tokens for trial in trials) + _REASONING_TOKENS,
            stopping_criteria=transformers.StoppingCriteriaList([take_tokens]),
            pad_token_id=self._tokenizer.pad_token_id,
            **({"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}),
        )


class _Row:
    """One sequence of a batch: its tokens go to the parser as they come, special ones included."""

    def __init__(self, trial: Trial, prompt: str, tokenizer: Any, end_ids: set[int]) -> None:
        self._trial, self._tokenizer, self._end_ids = trial, tokenizer, end_ids
        self._ids: list[int] = []
        self._text = ""
        self._in_reasoning = prompt.rstrip().endswith(_REASONING_OPENERS)
        trial.begin(in_reasoning=self._in_reasoning or None)

    def take(self, token: int) -> bool:
        """True once the reply has ended."""
        trial = self._trial
        if trial.is_over:
            return True
        self._ids.append(token)
        text = self._tokenizer.decode(self._ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        reasons = self._in_reasoning or text.lstrip().startswith(_REASONING_OPENERS)
        is_spent = len(self._ids) >= trial.task.max_tokens + _REASONING_TOKENS * (reasons and not trial.task.is_cut)
        finish_reason = "stop" if token in self._end_ids else "length" if is_spent else None
        if finish_reason or not text.endswith("\ufffd"):  # half a character waits for its other half
            piece = text[len(self._text) :]
            self._text += piece
            trial.feed(piece)
        if finish_reason:
            trial.end({"role": "assistant", "content": self._text}, finish_reason)
        return trial.is_over


def _with_parsed_arguments(message: Json) -> Json:
    """Chat templates expect an object where the wire has a string."""
    calls = [
        {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"])}}
        for call in message.get("tool_calls", ())
    ]
    return {**message, "tool_calls": calls} if calls else message
