"""Every built-in format, as data: its markers as templates, and the grammar of its body.

`_core/templates.py` explains the templates. The same ones read a format and render it.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from ..buffer import Reader
from ..grammars import CallMarkers, Context, NotACall
from ..grammars.braces import Braces
from ..grammars.builder import IMPROVISED
from ..grammars.objects import CALLS_START, ENVELOPE_START, KEYED_START, Header, Objects
from ..grammars.python import Python
from ..grammars.tags import Tags
from ..templates import THEN
from . import VARIANT, Form, FormatSpec, Marking

# Formats whose body is JSON objects that hold a name and arguments.

OBJECT = Objects(separator="\n")
_ARRAY = Objects()
_LLAMA = Objects(arguments_key="parameters", separator="; ")
_COHERE = partial(Objects, name_key="tool_name", arguments_key="parameters")
_INKLING = Objects(arguments_key="args", separator="\n")
_BARE = Objects(separator="\n", begins=CALLS_START)
_ENVELOPE = Objects(envelope=True, begins=ENVELOPE_START)
_IMPROVISED = "(tools || functions || function || tool-call(s)? || function-call(s)? || function_calls || TOOL_CALL)"
_FENCE = "```(json || JSON || )\n"

_each = partial(FormatSpec, repeats=True, between="\n")
_unmarked = partial(FormatSpec, marking=Marking.NONE)

# fmt: off
OBJECT_FORMATS = [
    _each("hermes", "Hermes 2 and 3, Qwen2.5, QwQ, Qwen3, Granite 4.0, ERNIE 4.5, Trinity", OBJECT,
          open="<tool_call>\n", close="\n</tool_call>"),
    FormatSpec("tool-call-array", "SmolLM2, xLAM, Granite 3.1", _ARRAY, open="<tool_call>", close="</tool_call>"),
    FormatSpec("granite-3", "Granite 3.x", _ARRAY, open="<|tool_call|>", close="(<|/tool_call|>)?"),
    _each("phi4-mini", "Phi-4-mini", OBJECT, open="<|tool_call|>", close="<|/tool_call|>", between=""),
    FormatSpec("functools", "FireFunction v2, Phi-4-mini", _ARRAY, open="{apart}functools{before_list}",
               marking=Marking.WEAK),
    _each("granite-20b", "Granite-20B-FunctionCalling", OBJECT, open="<function_call> ", close="(</function_call>)?"),
    FormatSpec("tool-calls-array", "Hunyuan-A13B, Apriel, Jamba", _ARRAY, open="<tool_calls>", close="</tool_calls>"),
    FormatSpec("minimax-m1", "MiniMax-M1", OBJECT, open="<tool_calls>\n", close="\n</tool_calls>"),
    FormatSpec("nemotron-toolcall", "Nemotron Nano v2", _ARRAY, open="<TOOLCALL>", close="</TOOLCALL>"),
    FormatSpec("mistral-array", "Mistral 7B v0.3, Mistral Nemo", _ARRAY, open="[TOOL_CALLS] "),
    FormatSpec("llama-json", "Llama 3.1 to 3.3, Llama 4", _LLAMA, open="<|python_tag|>", close="(<|eom_id|>)?"),
    FormatSpec("llama4-json", "Llama 4", Objects(arguments_key="parameters", separator="\n"),
               open="(<|python_start|> || )<|python_end|>"),
    _each("internlm", "InternLM2, Intern-S1", _LLAMA, open="<|action_start|><|plugin|>\n", close="<|action_end|>",
          between=""),
    _each("longcat-json", "LongCat-Flash", OBJECT, open="<longcat_tool_call>\n", close="\n</longcat_tool_call>"),
    FormatSpec("cohere-action", "Command R7B, Command A", _COHERE(id_key="tool_call_id"), open="<|START_ACTION|>",
               close="<|END_ACTION|>"),
    _unmarked("command-r", "Command R, Command R+", _COHERE(), open=f"Action:\n{_FENCE}", close="```", label="Plan:",
              no_call="directly-answer", form=Form.LABELLED),
    FormatSpec("apertus", "Apertus", Objects(name_key=None), open="<|tools_prefix|>", close="<|tools_suffix|>"),
    _each("gigachat3", "GigaChat 3, 3.1", OBJECT, open="(<|function_call|> || function call<|role_sep|>)"),
    _unmarked("gigachat3", VARIANT, _BARE, open="function call", form=Form.LABELLED),
    _each("inkling", "Inkling, Inkling 2", _INKLING, open="<|message_model|>({word} || )<|content_invoke_tool_json|>",
          close="<|end_message|>", between="", marking=Marking.ADDRESS),
    FormatSpec("inkling", VARIANT, _INKLING, open="({word} || )<|content_invoke_tool_json|>", close="<|end_message|>"),
    FormatSpec("lfm2-json", "LFM2, openPangu 2", _ARRAY, open="<|tool_call_start|>", close="<|tool_call_end|>"),
    _each("ergo", "Ergo", OBJECT, open="<ctrl3>", close="<ctrl4>", between=""),
    FormatSpec("hyperclovax", "HyperCLOVA X SEED Think", _ARRAY, open=" -> tool/function_call\n", marking=Marking.WEAK),
    FormatSpec("k2-horizon-json", "K2 Horizon", OBJECT, open="<ifm|tool_calls>\n", head="<ifm|tool_call>",
               tail="</ifm|tool_call>", close="\n</ifm|tool_calls>", between="\n"),
    _each("lmstudio", "any model under LM Studio's default prompt", OBJECT, open="[TOOL_REQUEST]",
          close="[END_TOOL_REQUEST]"),
    _each("improvised-tag", "Qwen2.5-Coder, and others that invent a wrapper", _BARE, open=f"<{_IMPROVISED}>\n",
          close=f"\n</{_IMPROVISED}>", marking=Marking.WEAK),
    _unmarked("bare-json", "Llama 3, xLAM, Gemma 3, and any JSON format without its special tokens", _BARE),
    _unmarked("fenced-json", "xLAM, many small models", Objects(begins=CALLS_START), open=_FENCE, close="\n```",
              form=Form.FENCED),
    _unmarked("openai-json", "models that imitate the API", _ENVELOPE),
    _unmarked("openai-json", VARIANT, _ENVELOPE, open=_FENCE, close="\n```", form=Form.FENCED),
    _unmarked("apertus", VARIANT, Objects(name_key=None, begins=KEYED_START)),
]
# fmt: on


# Formats that name the tool in a header, then give JSON arguments.

JSON = Header()
RECIPIENT = " to=(functions. || ){name}"
_CONTENT_TYPE = " (<|constrain|>json || <|constrain|>{word} || {apart}{suffix} || )<|message|>"

_deepseek = partial(FormatSpec, body=JSON, open="<｜tool▁calls▁begin｜>", close="<｜tool▁calls▁end｜>")
_DEEPSEEK_HEAD = "function<｜tool▁sep｜>{name}\n(```json || ``` || )\n"
_DEEPSEEK_TAIL = "\n```{then}<｜tool▁call▁end｜>"
_dsml_json = partial(FormatSpec, "dsml-json", body=JSON, head='<｜DSML｜invoke name="{name}">\n',
                     tail="\n</｜DSML｜invoke>", between="\n")  # fmt: skip
_kimi_k2 = partial(FormatSpec, "kimi-k2", body=JSON,
                   open="(<|tool_calls_section_begin|> || <|tool_call_section_begin|>)",
                   close="(<|tool_calls_section_end|> || <|tool_call_section_end|>)",
                   tail="<|tool_call_end|>")  # fmt: skip
_KIMI_HEAD = "<|tool_call_begin|>{id_start}(functions. || ){name}(:{n} || ){id_end}(<|tool_call_argument_begin|> || )"
_harmony = partial(FormatSpec, "harmony", body=JSON, tail="(<|call|> || <|end|> || <|return|>)",
                   between="<|start|>assistant", marking=Marking.ADDRESS, cue="to=")  # fmt: skip
_unmarked_header = partial(FormatSpec, body=JSON, marking=Marking.NONE)
_CHEVRON_HEAD = "{name}\n{line_break}"
_react = partial(_unmarked_header, "react", tail="(```)?", between="\n", label="Thought:", form=Form.LABELLED,
                 invented_result_opener="(Observation: || Thought:)")  # fmt: skip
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
HEADER_FORMATS = [
    FormatSpec("mistral-args", "Mistral Small 3.2 and 4, Devstral, Magistral, Ministral 3", JSON,
               head="[TOOL_CALLS]{name}([CALL_ID]{id})?([ARGS] || )"),
    _unmarked_header("name-json", "mistral-args without its special tokens", head="{name}([ARGS])?",
                     body=Header(begins=r'\{(?!\w{1,64}:<)|"\{')),
    _deepseek("deepseek-v3", "DeepSeek V3, R1 and its distills", head=f"<｜tool▁call▁begin｜>{_DEEPSEEK_HEAD}",
              tail=_DEEPSEEK_TAIL, between="\n"),
    _deepseek("deepseek-v3", VARIANT, head=_DEEPSEEK_HEAD, tail=_DEEPSEEK_TAIL, repair="broken_tag"),
    _deepseek("deepseek-v31", "DeepSeek V3.1", head="<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>",
              tail="<｜tool▁call▁end｜>"),
    _deepseek("deepseek-v31", VARIANT, head="(<｜tool▁call▁begin｜> || ){name}<｜tool▁sep｜>(```json || )",
              tail=_DEEPSEEK_TAIL, repair="broken_tag"),
    _dsml_json("DeepSeek V3.2 and later", open="<｜DSML｜function_calls>\n", close="\n</｜DSML｜function_calls>"),
    _dsml_json(VARIANT, open="<｜DSML｜tool_calls>\n", close="\n</｜DSML｜tool_calls>"),
    _kimi_k2("Kimi K2 to K2.6", head=_KIMI_HEAD),
    _kimi_k2(VARIANT, head=f"{{noise}}{_KIMI_HEAD}", repair="broken_tag"),
    _harmony("gpt-oss, LLM-jp 4.1",
             head=f"<|channel|>(commentary || {{word}}){RECIPIENT}(<|channel|>{{word}})?{_CONTENT_TYPE}"),
    _harmony(VARIANT, head=f"{RECIPIENT}(<|channel|>{{word}} || ){_CONTENT_TYPE}"),
    _harmony(VARIANT,
             head=f"<|channel|>{{word}}(<|constrain|>{{word}})?{RECIPIENT}({_CONTENT_TYPE} ||  {{apart}}json || )",
             repair="broken_tag"),
    _unmarked_header("harmony-stripped", "gpt-oss without its special tokens", between="assistant", form=Form.LABELLED,
                     head=f"(assistant)?(commentary || analysis || ){RECIPIENT}( {{apart}}json ||  {{apart}}code || )"),
    FormatSpec("function-tag", "Functionary v3.1, Llama 3.1", JSON, head="<function={name}>", tail="</function>"),
    FormatSpec("function-tag", VARIANT, JSON, head='<function={name}(= || , ||  || ")', tail="</function>",
               repair="broken_tag"),
    FormatSpec("function-tag", VARIANT, JSON, open="<tool_call>", head="<function>{name}</function>",
               close="</tool_call>", repair="broken_tag"),
    FormatSpec("plamo3", "PLaMo 3", JSON, open="<|plamo:begin_tool_requests:plamo|>",
               head="{}{}{{name}}{}{}(<|plamo:constrain|>json || )<|plamo:msg|>".format(
                   *_plamo("begin_tool_request", "begin_tool_name", "end_tool_name", "begin_tool_arguments")),
               tail=THEN.join(_plamo("end_tool_arguments", "end_tool_request")),
               close="<|plamo:end_tool_requests:plamo|>"),
    FormatSpec("solar-open", "Solar Open", JSON, open="<|tool_calls|>",
               head="<|tool_call:begin|>{id}<|tool_call:name|>{name}<|tool_call:args|>", tail="<|tool_call:end|>",
               close="<|calls|>"),
    FormatSpec("olala", "Olala", JSON, open="(<|channel_start|>tools<|content|> || )<toolcalls>",
               head='<call id="{id}"><name>{name}</name><arguments>', tail="</arguments>{then}</call>",
               close="</toolcalls>{then}<|channel_end|>", marking=Marking.ADDRESS, cue="tools"),
    FormatSpec("functionary-v2", "Functionary v2", JSON, head="<|recipient|>{name}\n<|content|>",
               between="\n<|from|>assistant\n"),
    # In v2 and v3.2, the prompt ends with what stands before the first name.
    _unmarked_header("functionary-v2", VARIANT, head="{name}\n<|content|>"),
    FormatSpec("functionary-v25", "Functionary v2.5", JSON, head="<|reserved_special_token_249|>{name}\n"),
    _unmarked_header("functionary-v32", "Functionary v3.2", head=f"({{chevrons}} || ){_CHEVRON_HEAD}"),
    FormatSpec("functionary-v32", VARIANT, JSON, head=f"{{chevrons}}{_CHEVRON_HEAD}", marking=Marking.WEAK,
               needs_offer=True, form=Form.LABELLED),
    _unmarked_header("mirothinker", "MiroThinker", body=_McpArguments(), open=f"<{_MCP_TOOL}>\n",
                     head="<server_name>(default || {noise})</server_name>\n"
                          "<tool_name>{name}</tool_name>\n<arguments>\n",
                     close=f"\n</arguments>{THEN}\n</{_MCP_TOOL}>", between="\n", repeats=True, needs_open=True,
                     form=Form.LABELLED),
    _react("ReAct prompts", head=f"Action: {{name}}{_ACTION_INPUT}"),
    _react(VARIANT, head=f"Action: {{spaced_name}}{_ACTION_INPUT}"),
    FormatSpec("qwen-agent", "Qwen-Agent prompts, Qwen2", JSON, head="✿FUNCTION✿: {name}\n✿ARGS✿: ", between="\n",
               invented_result_opener="(✿RESULT✿ || ✿RETURN✿)"),
]
# fmt: on


# Formats whose arguments are tagged keys and values.

_PADDED = Tags('<parameter( name)?=(")?{key}(")?>', "</parameter>", "padding", broken_opener="<parameter={key}=")
_INLINE = replace(_PADDED, newlines="padding if both")
_SUFFIX = "(:{suffix})?"
_M3 = "]<]minimax[>["
_FUNCTION_HEAD = '<function=(")?{name}(")?(/)?>\n'


def _function(name: str, models: str, wrapper: str, body: Tags) -> FormatSpec:
    return FormatSpec(name, models, body, open=f"<{wrapper}>\n", head=_FUNCTION_HEAD, tail="</function>",
                      close=f"\n</{wrapper}>", between="\n", repeats=True)  # fmt: skip


def _pairs(prefix: str, suffix: str = "", after: str = "", extra: str = "") -> Tags:
    key, value = f"{prefix}key{suffix}>", f"{prefix}value{suffix}>"
    broken = f"(<{key} || <tool_call> || ){{tag}}</{key}(\\\\n<{value} || <{value} || )"
    return Tags(f"<{key}{{key}}</{key}{after}{extra}<{value}", f"</{value}", after=after, broken_opener=broken)


def _named(name: str, models: str, tag: str, body: Tags, wrapper: str = "", separator: str = "") -> FormatSpec:
    line = body.after
    return FormatSpec(name, models, body, open=wrapper and f"<{wrapper}>{line}",
                      head=f"<{tag}>{{name}}{separator}{line}", tail=f"</{tag}>",
                      close=wrapper and f"{line}</{wrapper}>", between=line)  # fmt: skip


def _invoke(name: str, models: str | None, wrapper: str, prefix: str = "", *, typed: bool = False) -> FormatSpec:
    string = '( string="{type}" || )' if typed else '( string="{type}")?'
    body = Tags(f'<{prefix}parameter( name || )="{{key}}"{string}>', f"</{prefix}parameter>", types=("true", "false"))
    return FormatSpec(name, models, body, open=f"<{wrapper}>\n", head=f'<{prefix}invoke name="{{name}}"(> || )\n',
                      tail=f"(</{prefix}invoke> || />)", close=f"\n</{wrapper}>", between="\n")  # fmt: skip


_MINICPM = Tags('<param name="{key}">', "</param>", after="", cdata=True)
_TYPED = Tags('<parameter name="{key}" string="{type}">', "</parameter>", types=("true", "false"))
_COMMON_TAGS = [_PADDED, _INLINE, _pairs("arg_"), _MINICPM, _TYPED]
_ELEMENTS = Tags("<{tag}>", "</{tag}>", "padding if both")
_DECLARED_ELEMENTS = replace(_ELEMENTS, needs_declared=True)
IMPROVISED_BODIES = [
    *_COMMON_TAGS,
    Tags('<parameter name="{key}">', "</parameter>", "padding if both"),
    _ELEMENTS,
]


def foreign_bodies(spec: FormatSpec) -> list[Tags]:
    """The parameters of other formats that models also write under its head."""
    # Any tag could be an element, so those are read only under a head that says that it names a function.
    return [*_COMMON_TAGS, _DECLARED_ELEMENTS] if spec.head == _FUNCTION_HEAD else _COMMON_TAGS


_MUSE = _invoke("muse-atem", VARIANT, "atem:function_calls", "atem:")
_MUSE = replace(_MUSE, body=replace(_MUSE.body, escapes_keys=True))  # type: ignore[type-var]
_STEP = _invoke("step3", "Step-3", "", "steptml:")
_kimi_k3 = partial(FormatSpec, "kimi-k3", open="<|open|>tools<|sep|>", close="<|close|>tools<|sep|>")
_KIMI_K3_HEAD = '<|open|>call tool="{name}"( index="{n}" || )<|sep|>'
_KIMI_K3_TAIL = "<|close|>call<|sep|>"

# fmt: off
TAG_FORMATS = [
    _function("qwen-xml", "Qwen3-Coder, Qwen3.5 and later, Nemotron 3, Granite 4.2, Step 3.5 and later, LFM3",
              "tool_call", _PADDED),
    _function("mimo-xml", "MiMo", "tool_call", _INLINE),
    FormatSpec("qwen-xml", VARIANT, _PADDED, open="<tool_call>", head="(< || )function={name}(> || )",
               tail="</function>", close="</tool_call>", repair="broken_tag"),
    _function("seed-oss", "Seed-OSS", "seed:tool_call", replace(_PADDED, newlines="data")),
    _function("zaya", "ZAYA1", "zyphra_tool_call", _PADDED),
    _named("glm-45", "GLM-4.5, GLM-4.6, Laguna, Ling 3, Spark 2.5", "tool_call", _pairs("arg_", after="\n"),
           separator="{line_break}"),
    _named("glm-47", "GLM-4.7, GLM-5, Flint, Ling 3, Laguna", "tool_call", _pairs("arg_")),
    FormatSpec("glm-47", VARIANT, _pairs("arg_"), head="{name}", tail="</tool_call>", marking=Marking.NONE,
               repair="missing_marker"),
    _named("iquest", "IQuest Q1", "iquest_tool_call", _pairs("arg_")),
    _named("longcat-kv", "later LongCat models", "longcat_tool_call", _pairs("longcat_arg_", after="\n")),
    _named("xing", "Xing 4.0", "tool_call", _pairs("param_")),
    _named("hunyuan-v3", "Hunyuan HY3", f"tool_call{_SUFFIX}", _pairs("arg_", _SUFFIX, "\n"), f"tool_calls{_SUFFIX}",
           f"<tool_sep{_SUFFIX}>"),
    _named("hunyuan-v4", "Hunyuan HY4", f"tool_call{_SUFFIX}", _pairs("arg_", _SUFFIX), f"tool_calls{_SUFFIX}"),
    _named("k2-horizon", "K2 Horizon", "ifm|tool_call",
           _pairs("ifm|arg_", after="\n", extra="(<ifm|arg_type>{type}</ifm|arg_type>)?"), "ifm|tool_calls"),
    FormatSpec("solar-open2", "Solar Open 2", Tags("<|tool_arg:start|>{key}<|tool_arg:value|>", "<|tool_arg:end|>"),
               head="<|tool_call:start|>{name}\n", tail="<|tool_call:end|>", between="\n"),
    _invoke("anthropic-invoke", "Claude-style prompts", "({suffix}:)?function_calls", "({suffix}:)?"),
    _invoke("minimax-m2", "MiniMax-M2", "minimax:tool_call"),
    _invoke("ernie55", "ERNIE 5.5", "ernie:tool_call"),
    _invoke("dots", "dots", "dots_function_call"),
    replace(_MUSE, models="Muse Spark, Muse Glimmer", open=f" to={{word}}(<|message|> || ){_MUSE.open}",
            between="<|eom|><|start|>assistant", repeats=True, marking=Marking.ADDRESS, cue="to=", needs_open=True),
    _MUSE,
    replace(_STEP, open="<｜tool_calls_begin｜>\n",
            head=f"(<｜tool_call_begin｜>function<｜tool_sep｜> || ){_STEP.head}",
            tail=f"{_STEP.tail}{{then}}<｜tool_call_end｜>", close="\n<｜tool_calls_end｜>"),
    _invoke("dsml-v32", "DeepSeek V3.2", "｜DSML｜function_calls", "｜DSML｜", typed=True),
    _invoke("dsml-v4", "DeepSeek V4", "｜DSML｜(tool_calls || toolcalls || tool)", "｜DSML｜", typed=True),
    _invoke("dsml-v4", VARIANT, "tool_calls"),
    _invoke("dsml-v41", "DeepSeek V4.1", "｜DSML｜ (calls || tool_calls || function_calls)", "｜DSML｜ ", typed=True),
    _invoke("gcml", "GigaChat 3.5, 4", "｜GCML｜tool_calls", "｜GCML｜", typed=True),
    FormatSpec("grok", "Grok", Tags('<(xai:)?parameter name="{key}">', "</(xai:)?parameter>"),
               head='<xai:function_call name="{name}">\n', tail="</xai:function_call>", between="\n"),
    FormatSpec("minicpm5", "MiniCPM5", replace(_MINICPM, has_entities=True), head='<function name="{name}">',
               tail="</function>", between="\n", marking=Marking.WEAK),
    _kimi_k3("Kimi K3",
             Tags('<|open|>argument key="{key}"( type="{type}" || )<|sep|>', "<|close|>argument<|sep|>",
                          after="", escapes_keys=True),
             head=_KIMI_K3_HEAD, tail=_KIMI_K3_TAIL),
    _kimi_k3(VARIANT, JSON, head=f'{_KIMI_K3_HEAD}<|open|>json( type="object" || )<|sep|>',
             tail=f"<|close|>json<|sep|>{{then}}{_KIMI_K3_TAIL}"),
    FormatSpec("beam", "Beam", Tags('<rfl:parameter name="{key}">', "</rfl:parameter>", "padding"),
               head=f"{RECIPIENT}<|channel|>(analysis || {{word}}) (<|constrain|>xml || {{apart}}xml || )<|message|>",
               tail="(<|call|> || <|end|> || <|return|>)", between="<|start|>assistant", marking=Marking.ADDRESS,
               cue="to="),
    FormatSpec("minimax-m3", "MiniMax-M3", Tags(f"{_M3}<{{tag}}>", f"{_M3}</{{tag}}>", after="", nests=True),
               open=f"({_M3} || )<tool_call>\n", head=f'{_M3}<invoke name="{{name}}">', tail=f"{_M3}</invoke>",
               close=f"\n({_M3} || )</tool_call>", between="\n"),
    FormatSpec("cline", "Cline and Roo Code prompts", _ELEMENTS, head="<{name}>\n", tail="</{name}>", between="\n",
               marking=Marking.NONE),
]
# fmt: on


# Formats that look like code: Python calls, and Gemma's braces.

_LIST = Python()
_LINES = Python(separator="\n")
_GEMMA = Braces('<|"|>')

# fmt: off
CODE_FORMATS = [
    _unmarked("pythonic", "Llama 3.2, Llama 4, Gemma 3, ToolACE", _LIST),
    _unmarked("pythonic", VARIANT, _LINES, alone=True),
    FormatSpec("llama4-pythonic", "Llama 4", _LIST, open="<|python_start|>", close="<|python_end|>"),
    FormatSpec("lfm2", "LFM2, LFM2.5", _LIST, open="<|tool_call_start|>", close="<|tool_call_end|>"),
    FormatSpec("minicpm3", "MiniCPM3", _LINES, open="<|tool_call_start|>\n```(python || )\n",
               close="\n```{then}\n<|tool_call_end|>"),
    FormatSpec("olmo3", "OLMo 3", _LINES, open="<function_calls>", close="</function_calls>"),
    FormatSpec("llama-builtin", "Llama 3.1's built-in tools", Python(separator="\n", suffix=".call"),
               open="<|python_tag|>", close="<|eom_id|>", repeats=True),
    _unmarked("tool-code", "Gemma 3, Gemini", _LINES, open="```tool_code\n", close="\n```",
              invented_result_opener="```tool_output", form=Form.LABELLED),
    FormatSpec("gemma4", VARIANT, Header(begins=r'\{\{"'), head="<|tool_call>call:{name}",
               tail="(<tool_call|> || <turn|>)"),
    FormatSpec("gemma4", "Gemma 4", _GEMMA, head="<|tool_call>call:{name}", tail="(<tool_call|> || <turn|>)"),
    FormatSpec("gemma4", VARIANT, _GEMMA, head="<|tool_call>(: || ){name}", tail="(<tool_call|> || <turn|>)",
               repair="broken_tag"),
    FormatSpec("functiongemma", "FunctionGemma", Braces("<escape>"), head="<start_function_call>call(: ||  ){name}",
               tail="<end_function_call>"),
    _unmarked("gemma-stripped", "Gemma 4 and FunctionGemma without their special tokens", Braces(""),
              head="call:{name}"),
]
# fmt: on


SPECS = [*OBJECT_FORMATS, *HEADER_FORMATS, *TAG_FORMATS, *CODE_FORMATS]
"""Where two specs fit the same text, the earlier one reads it."""

# The specs that lend their grammars to improvised calls. They are in no catalog: a name leads to them.

PLAIN = FormatSpec(IMPROVISED, VARIANT, JSON, head="{name}", marking=Marking.NONE)
TAGGED = [
    FormatSpec(IMPROVISED, VARIANT, body, head="<{name}>", tail="</{word}>", marking=Marking.NONE)
    for body in IMPROVISED_BODIES
]
