"""Formats that look like code: Python calls, and Gemma's braces."""

from __future__ import annotations

from functools import partial

from .._grammars.braces import Braces
from .._grammars.header import Header
from .._grammars.python import Python
from .record import VARIANT, Marking, Record

_LIST = Python()
_LINES = Python(separator="\n")
_GEMMA = Braces('<|"|>')
_unmarked = partial(Record, marking=Marking.NONE)

# fmt: off
RECORDS = [
    _unmarked("pythonic", "Llama 3.2, Llama 4, Gemma 3, ToolACE", _LIST),
    _unmarked("pythonic", VARIANT, _LINES, alone=True),
    Record("llama4-pythonic", "Llama 4", _LIST, open="<|python_start|>", close="<|python_end|>"),
    Record("lfm2", "LFM2, LFM2.5", _LIST, open="<|tool_call_start|>", close="<|tool_call_end|>"),
    Record("minicpm3", "MiniCPM3", _LINES, open="<|tool_call_start|>\n```(python || )\n",
           close="\n```{then}\n<|tool_call_end|>"),
    Record("olmo3", "OLMo 3", _LINES, open="<function_calls>", close="</function_calls>"),
    Record("llama-builtin", "Llama 3.1's built-in tools", Python(separator="\n", suffix=".call"),
           open="<|python_tag|>", close="<|eom_id|>", repeats=True),
    _unmarked("tool-code", "Gemma 3, Gemini", _LINES, open="```tool_code\n", close="\n```", sequel="```tool_output"),
    Record("gemma4", VARIANT, Header(begins=r'\{\{"'), head="<|tool_call>call:{name}",
           tail="(<tool_call|> || <turn|>)"),
    Record("gemma4", "Gemma 4", _GEMMA, head="<|tool_call>call:{name}", tail="(<tool_call|> || <turn|>)"),
    Record("gemma4", VARIANT, _GEMMA, head="<|tool_call>(: || ){name}", tail="(<tool_call|> || <turn|>)",
           repair="broken_tag"),
    Record("functiongemma", "FunctionGemma", Braces("<escape>"), head="<start_function_call>call(: ||  ){name}",
           tail="<end_function_call>"),
    _unmarked("gemma-stripped", "Gemma 4 and FunctionGemma without their special tokens", Braces(""),
              head="call:{name}"),
]
# fmt: on
