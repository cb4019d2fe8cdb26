"""Formats that name the tool in a header, then give JSON arguments."""

from __future__ import annotations

import re
from functools import partial

from .._grammars.base import CallMarkers, Context, NotACall
from .._grammars.header import Header
from .._text.buffer import Reader
from .._text.templates import THEN
from .record import VARIANT, Marking, Record

JSON = Header()
RECIPIENT = " to=(functions. || ){name}"
_CONTENT_TYPE = " (<|constrain|>json || <|constrain|>{word} || {apart}{suffix} || )<|message|>"

_deepseek = partial(Record, body=JSON, open="<｜tool▁calls▁begin｜>", close="<｜tool▁calls▁end｜>")
_DEEPSEEK_HEAD = "function<｜tool▁sep｜>{name}\n(```json || ``` || )\n"
_DEEPSEEK_TAIL = "\n```{then}<｜tool▁call▁end｜>"
_kimi = partial(Record, "kimi-k2", body=JSON, open="(<|tool_calls_section_begin|> || <|tool_call_section_begin|>)",
                close="(<|tool_calls_section_end|> || <|tool_call_section_end|>)",
                tail="<|tool_call_end|>")  # fmt: skip
_KIMI_HEAD = "<|tool_call_begin|>{id_start}(functions. || ){name}(:{n} || ){id_end}(<|tool_call_argument_begin|> || )"
_harmony = partial(Record, "harmony", body=JSON, tail="(<|call|> || <|end|> || <|return|>)",
                   between="<|start|>assistant", marking=Marking.ADDRESS, cue="to=")  # fmt: skip
_unmarked = partial(Record, body=JSON, marking=Marking.NONE)
_CHEVRON_HEAD = "{name}\n{line_break}"
_react = partial(_unmarked, "react", tail="(```)?", between="\n", label="Thought:",
                 sequel="(Observation: || Thought:)")  # fmt: skip
_ACTION_INPUT = "\nAction Input: (```json || ```)?"
_MCP_TOOL = "use_mcp_tool"


class _McpArguments(Header):
    """Cline offers the wrapper as a tool. Then the same text is a call to that tool, not to the one that it names."""

    def read(self, context: Context) -> Reader[None]:
        if context.offers(_MCP_TOOL):
            raise NotACall
        return super().read(context)

    def read_well_formed(self, opening: re.Match[str], markers: CallMarkers) -> None:
        """Its meaning depends on the tools, which only `read` can see."""


def _plamo(*words: str) -> list[str]:
    return [f"<|plamo:{word}:plamo|>" for word in words]


# fmt: off
RECORDS = [
    Record("mistral-args", "Mistral Small 3.2 and 4, Devstral, Magistral, Ministral 3", JSON,
           head="[TOOL_CALLS]{name}([CALL_ID]{id})?([ARGS] || )"),
    _unmarked("name-json", "mistral-args without its special tokens", head="{name}([ARGS])?",
              body=Header(begins=r'\{(?!\w{1,64}:<)|"\{')),
    _deepseek("deepseek-v3", "DeepSeek V3, R1 and its distills", head=f"<｜tool▁call▁begin｜>{_DEEPSEEK_HEAD}",
              tail=_DEEPSEEK_TAIL, between="\n"),
    _deepseek("deepseek-v3", VARIANT, head=_DEEPSEEK_HEAD, tail=_DEEPSEEK_TAIL, repair="broken_tag"),
    _deepseek("deepseek-v31", "DeepSeek V3.1", head="<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>",
              tail="<｜tool▁call▁end｜>"),
    _deepseek("deepseek-v31", VARIANT, head="(<｜tool▁call▁begin｜> || ){name}<｜tool▁sep｜>(```json || )",
              tail=_DEEPSEEK_TAIL, repair="broken_tag"),
    Record("dsml-json", "DeepSeek V3.2 and later", JSON, open="<｜DSML｜(function_calls || tool_calls)>\n",
           head='<｜DSML｜invoke name="{name}">\n', tail="\n</｜DSML｜invoke>",
           close="\n</｜DSML｜(function_calls || tool_calls)>", between="\n"),
    _kimi("Kimi K2 to K2.6", head=_KIMI_HEAD),
    _kimi(VARIANT, head=f"{{noise}}{_KIMI_HEAD}", repair="broken_tag"),
    _harmony("gpt-oss, LLM-jp 4.1",
             head=f"<|channel|>(commentary || {{word}}){RECIPIENT}(<|channel|>{{word}})?{_CONTENT_TYPE}"),
    _harmony(VARIANT, head=f"{RECIPIENT}(<|channel|>{{word}} || ){_CONTENT_TYPE}"),
    _harmony(VARIANT,
             head=f"<|channel|>{{word}}(<|constrain|>{{word}})?{RECIPIENT}({_CONTENT_TYPE} ||  {{apart}}json || )",
             repair="broken_tag"),
    _unmarked("harmony-stripped", "gpt-oss without its special tokens", between="assistant",
              head=f"(assistant)?(commentary || analysis || ){RECIPIENT}( {{apart}}json ||  {{apart}}code || )"),
    Record("function-tag", "Functionary v3.1, Llama 3.1", JSON, head="<function={name}>", tail="</function>"),
    Record("function-tag", VARIANT, JSON, head='<function={name}(= || , ||  || ")', tail="</function>",
           repair="broken_tag"),
    Record("function-tag", VARIANT, JSON, open="<tool_call>", head="<function>{name}</function>", close="</tool_call>",
           repair="broken_tag"),
    Record("plamo3", "PLaMo 3", JSON, open="<|plamo:begin_tool_requests:plamo|>",
           head="{}{}{{name}}{}{}(<|plamo:constrain|>json || )<|plamo:msg|>".format(
               *_plamo("begin_tool_request", "begin_tool_name", "end_tool_name", "begin_tool_arguments")),
           tail=THEN.join(_plamo("end_tool_arguments", "end_tool_request")),
           close="<|plamo:end_tool_requests:plamo|>"),
    Record("solar-open", "Solar Open", JSON, open="<|tool_calls|>",
           head="<|tool_call:begin|>{id}<|tool_call:name|>{name}<|tool_call:args|>", tail="<|tool_call:end|>",
           close="<|calls|>"),
    Record("olala", "Olala", JSON, open="(<|channel_start|>tools<|content|> || )<toolcalls>",
           head='<call id="{id}"><name>{name}</name><arguments>', tail="</arguments>{then}</call>",
           close="</toolcalls>{then}<|channel_end|>", marking=Marking.ADDRESS, cue="tools"),
    Record("functionary-v2", "Functionary v2", JSON, head="<|recipient|>{name}\n<|content|>",
           between="\n<|from|>assistant\n"),
    # In v2 and v3.2, the prompt ends with what stands before the first name.
    _unmarked("functionary-v2", VARIANT, head="{name}\n<|content|>"),
    Record("functionary-v25", "Functionary v2.5", JSON, head="<|reserved_special_token_249|>{name}\n"),
    _unmarked("functionary-v32", "Functionary v3.2", head=f"({{chevrons}} || ){_CHEVRON_HEAD}"),
    Record("functionary-v32", VARIANT, JSON, head=f"{{chevrons}}{_CHEVRON_HEAD}", marking=Marking.WEAK,
           needs_offer=True),
    _unmarked("mirothinker", "MiroThinker", body=_McpArguments(), open=f"<{_MCP_TOOL}>\n",
              head="<server_name>(default || {noise})</server_name>\n<tool_name>{name}</tool_name>\n<arguments>\n",
              close=f"\n</arguments>{THEN}\n</{_MCP_TOOL}>", between="\n", repeats=True, needs_open=True),
    _react("ReAct prompts", head=f"Action: {{name}}{_ACTION_INPUT}"),
    _react(VARIANT, head=f"Action: {{spaced_name}}{_ACTION_INPUT}"),
    Record("qwen-agent", "Qwen-Agent prompts, Qwen2", JSON, head="✿FUNCTION✿: {name}\n✿ARGS✿: ", between="\n",
           sequel="(✿RESULT✿ || ✿RETURN✿)"),
]
# fmt: on
