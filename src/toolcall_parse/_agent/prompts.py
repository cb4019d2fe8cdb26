"""The words in which tools, calls and results are put to a model whose server has no tools."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .._core.exact_json import dumps
from .._core.reply import Json, loads, without
from .._wire.base import ToolChoice

TAG = "tool_call"
OTHER_TAG = "function_call"
"""Ollama's parser for a model runs even with no tools, and would seize a call in the usual tag."""
FORMATS = ("hermes", "granite-20b", "openai-json", "bare-json")
"""Those that a reply is asked to be in, by the two tags and by a schema, and what is left of them with no tag."""
CALLS, AGAIN, ANSWER = "calls", "again", "answer"
"""The keys of a guided reply. The second is for calls that the model knows it has just made."""

_TOOLS = "You can call these tools:\n{tools}\n\n{form}"
_TAGGED_FORM = """{when} a line like this for each call:
<{tag}>{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}</{tag}>{how_many}"""
# The way out comes first. Told of it after the form, a small model calls a tool whatever it is asked.
_AS_NEEDED = """Reply in one of two ways.
1. If no tool does what is asked, answer in plain text.
2. If one does, write"""
_ONE_CALL = "\nMake only one call."
MUST_CALL = "You must call a tool now."
_GO_ON = "Unless you need more information, now answer my request in plain text."
_CALLS = '{"calls": [{"name": "tool_name", "arguments": {"parameter": "value"}}, ...]}'
_CALLS_OR_ANSWER = f"""Reply with one JSON object, in one of two forms.
1. To answer the user, or to ask for a value that you lack: {{"answer": "your words"}}
2. To call tools, with one entry for each call: {_CALLS}
You then get their results, and can call more. Never guess a value: look it up with a tool, or ask.
The tools may have nothing to do with the request. In that case call none, and give an answer."""
_CALLS_OR_QUESTION = f'Reply with one JSON object: {_CALLS}, or if you lack a value, {{"answer": "your words"}}'
_ONLY_CALLS = f"{MUST_CALL} Reply with one JSON object: {_CALLS}"
# What could be a tag or a template's special token. In JSON these occur only inside strings.
_MARKUP = re.compile(r"<(?![\s=\d])|\[(?=/|[A-Z]{2}|e~)|[✿◁\x85\u2028\u2029]")


class Prompt:
    """The model writes its calls between tags, and its answer as it likes."""

    def __init__(
        self, functions: Sequence[Json], choice: ToolChoice, hosted: Sequence[Json] = (), tag: str = TAG
    ) -> None:
        """`hosted` are the tools that the server runs itself, and that stay in the request."""
        self.hosted = list(hosted)
        self.functions = [function for function in functions if choice.allows(function["name"])]
        """Those that may be called."""
        if choice.names and not self.functions:
            raise ValueError(f"tool_choice names no tool that is offered: {list(choice.names)}")
        self._choice = choice
        self._tag = tag

    @property
    def instructions(self) -> str:
        """For the system prompt."""
        if not self.functions:
            return ""
        tools = "\n".join(_inert(without(function, "strict")) for function in self.functions)
        return _TOOLS.format(tools=tools, form=self.form)

    @property
    def form(self) -> str:
        """How to reply."""
        return _TAGGED_FORM.format(
            tag=self._tag,
            how_many=_ONE_CALL if self._choice.is_single else "",
            when=f"{MUST_CALL} Write" if self._choice.mode == "required" else _AS_NEEDED,
        )

    def calls(self, calls: Sequence[tuple[str, object]]) -> str:
        """Those of one turn, each as a name and arguments."""
        return "\n".join(f"<{self._tag}>{_call(*each)}</{self._tag}>" for each in calls)

    def result(self, name: str | None, text: str, *, is_last: bool) -> str:
        """`is_last` says that it ends the history."""
        told = f"The tool {_inert(name or 'tool')} returned: {_inert_text(text)}"
        if not (is_last and self.functions):
            return told
        return f"{told}\n\n{MUST_CALL if self._choice.mode == 'required' else _GO_ON}"


class GuidedPrompt(Prompt):
    """The whole reply is one JSON object, with calls or with an answer, so that a schema can hold the model to it."""

    @property
    def form(self) -> str:
        form = _ONLY_CALLS if self._choice.mode == "required" else _CALLS_OR_ANSWER
        return form + _ONE_CALL if self._choice.is_single else form

    @property
    def form_for_retry(self) -> str:
        """For a model that has its server's tools, and has just been told what was wrong with its call."""
        return _ONLY_CALLS if self._choice.mode == "required" else _CALLS_OR_QUESTION

    def calls(self, calls: Sequence[tuple[str, object]]) -> str:
        return f'{{"calls": [{", ".join(_call(*each) for each in calls)}]}}'

    def result(self, name: str | None, text: str, *, is_last: bool) -> str:
        """Whatever words follow a result, the model takes them as its cue to answer, though steps are left."""
        return super().result(name, text, is_last=False)


def _call(name: str, arguments: object) -> str:
    text = _inert_text(arguments or "{}") if isinstance(arguments, str) else _inert(arguments or {})
    return f'{{"name": {_inert(name)}, "arguments": {text}}}'


def _inert(value: Any) -> str:
    """One line of JSON that can neither close our framing nor pose as a turn."""
    return _defused(dumps(value, ensure_ascii=False))


def _inert_text(text: str) -> str:
    """The same for text. If it is JSON already, it is not encoded again."""
    return _inert(text) if loads(text) is None else _defused(re.sub(r"[\r\n]\s*", " ", text.strip()))


def _defused(json_text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)
