"""Formats whose body is JSON objects that hold a name and arguments."""

from __future__ import annotations

from functools import partial

from .._grammars.objects import CALLS_START, ENVELOPE_START, KEYED_START, Objects
from .record import VARIANT, Marking, Record

OBJECT = Objects(separator="\n")
_ARRAY = Objects()
_LLAMA = Objects(arguments_key="parameters", separator="; ")
_COHERE = partial(Objects, name_key="tool_name", arguments_key="parameters")
_INKLING = Objects(arguments_key="args", separator="\n")
_BARE = Objects(separator="\n", begins=CALLS_START)
_ENVELOPE = Objects(envelope=True, begins=ENVELOPE_START)
_IMPROVISED = "(tools || functions || function || tool-call(s)? || function-call(s)? || function_calls || TOOL_CALL)"
_FENCE = "```(json || JSON || )\n"

_each = partial(Record, repeats=True, between="\n")
_unmarked = partial(Record, marking=Marking.NONE)

# fmt: off
RECORDS = [
    _each("hermes", "Hermes 2 and 3, Qwen2.5, QwQ, Qwen3, Granite 4.0, ERNIE 4.5, Trinity", OBJECT,
          open="<tool_call>\n", close="\n</tool_call>"),
    Record("tool-call-array", "SmolLM2, xLAM, Granite 3.1", _ARRAY, open="<tool_call>", close="</tool_call>"),
    Record("granite-3", "Granite 3.x", _ARRAY, open="<|tool_call|>", close="(<|/tool_call|>)?"),
    _each("phi4-mini", "Phi-4-mini", OBJECT, open="<|tool_call|>", close="<|/tool_call|>", between=""),
    Record("functools", "FireFunction v2, Phi-4-mini", _ARRAY, open="{apart}functools{before_list}",
           marking=Marking.WEAK),
    _each("granite-20b", "Granite-20B-FunctionCalling", OBJECT, open="<function_call> ",
          close="(</function_call>)?"),
    Record("tool-calls-array", "Hunyuan-A13B, Apriel, Jamba", _ARRAY, open="<tool_calls>", close="</tool_calls>"),
    Record("minimax-m1", "MiniMax-M1", OBJECT, open="<tool_calls>\n", close="\n</tool_calls>"),
    Record("nemotron-toolcall", "Nemotron Nano v2", _ARRAY, open="<TOOLCALL>", close="</TOOLCALL>"),
    Record("mistral-array", "Mistral 7B v0.3, Mistral Nemo", _ARRAY, open="[TOOL_CALLS] "),
    Record("llama-json", "Llama 3.1 to 3.3, Llama 4", _LLAMA, open="<|python_tag|>", close="(<|eom_id|>)?"),
    Record("llama4-json", "Llama 4", Objects(arguments_key="parameters", separator="\n"),
           open="(<|python_start|> || )<|python_end|>"),
    _each("internlm", "InternLM2, Intern-S1", _LLAMA, open="<|action_start|><|plugin|>\n", close="<|action_end|>",
          between=""),
    _each("longcat-json", "LongCat-Flash", OBJECT, open="<longcat_tool_call>\n", close="\n</longcat_tool_call>"),
    Record("cohere-action", "Command R7B, Command A", _COHERE(id_key="tool_call_id"), open="<|START_ACTION|>",
           close="<|END_ACTION|>"),
    _unmarked("command-r", "Command R, Command R+", _COHERE(), open=f"Action:\n{_FENCE}", close="```",
              label="Plan:", no_call="directly-answer"),
    Record("apertus", "Apertus", Objects(name_key=None), open="<|tools_prefix|>", close="<|tools_suffix|>"),
    _each("gigachat3", "GigaChat 3, 3.1", OBJECT, open="(<|function_call|> || function call<|role_sep|>)"),
    _unmarked("gigachat3", VARIANT, _BARE, open="function call"),
    _each("inkling", "Inkling, Inkling 2", _INKLING, open="<|message_model|>({word} || )<|content_invoke_tool_json|>",
          close="<|end_message|>", between="", marking=Marking.ADDRESS),
    Record("inkling", VARIANT, _INKLING, open="({word} || )<|content_invoke_tool_json|>", close="<|end_message|>"),
    Record("lfm2-json", "LFM2, openPangu 2", _ARRAY, open="<|tool_call_start|>", close="<|tool_call_end|>"),
    Record("k2-horizon-json", "K2 Horizon", OBJECT, open="<ifm|tool_calls>\n", head="<ifm|tool_call>",
           tail="</ifm|tool_call>", close="\n</ifm|tool_calls>", between="\n"),
    _each("lmstudio", "any model under LM Studio's default prompt", OBJECT, open="[TOOL_REQUEST]",
          close="[END_TOOL_REQUEST]"),
    _each("improvised-tag", "Qwen2.5-Coder, and others that invent a wrapper", _BARE, open=f"<{_IMPROVISED}>\n",
          close=f"\n</{_IMPROVISED}>", marking=Marking.WEAK),
    _unmarked("bare-json", "Llama 3, xLAM, Gemma 3, and any JSON format without its special tokens", _BARE),
    _unmarked("fenced-json", "xLAM, many small models", Objects(begins=CALLS_START), open=_FENCE, close="\n```"),
    _unmarked("openai-json", "models that imitate the API", _ENVELOPE),
    _unmarked("openai-json", VARIANT, _ENVELOPE, open=_FENCE, close="\n```"),
    _unmarked("apertus", VARIANT, Objects(name_key=None, begins=KEYED_START)),
]
# fmt: on
