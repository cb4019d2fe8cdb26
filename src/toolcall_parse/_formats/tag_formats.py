"""Formats whose arguments are tagged keys and values."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._grammars.tags import Tags
from .header_formats import JSON, RECIPIENT
from .record import VARIANT, Marking, Record

_PADDED = Tags('<parameter( name)?=(")?{key}(")?>', "</parameter>", "padding", broken_opener="<parameter={key}=")
_INLINE = replace(_PADDED, newlines="padding if both")
_SUFFIX = "(:{suffix})?"
_M3 = "]<]minimax[>["
_FUNCTION_HEAD = '<function=(")?{name}(")?(/)?>\n'


def _function(name: str, models: str, wrapper: str, body: Tags) -> Record:
    return Record(name, models, body, open=f"<{wrapper}>\n", head=_FUNCTION_HEAD, tail="</function>",
                  close=f"\n</{wrapper}>", between="\n", repeats=True)  # fmt: skip


def _pairs(prefix: str, suffix: str = "", after: str = "", extra: str = "") -> Tags:
    key, value = f"{prefix}key{suffix}>", f"{prefix}value{suffix}>"
    broken = f"(<{key} || <tool_call> || ){{tag}}</{key}(\\\\n<{value} || <{value} || )"
    return Tags(f"<{key}{{key}}</{key}{after}{extra}<{value}", f"</{value}", after=after, broken_opener=broken)


def _named(name: str, models: str, tag: str, body: Tags, wrapper: str = "", separator: str = "") -> Record:
    line = body.after
    return Record(name, models, body, open=wrapper and f"<{wrapper}>{line}", head=f"<{tag}>{{name}}{separator}{line}",
                  tail=f"</{tag}>", close=wrapper and f"{line}</{wrapper}>", between=line)  # fmt: skip


def _invoke(name: str, models: str | None, wrapper: str, prefix: str = "", *, typed: bool = False) -> Record:
    string = '( string="{type}" || )' if typed else '( string="{type}")?'
    body = Tags(f'<{prefix}parameter( name || )="{{key}}"{string}>', f"</{prefix}parameter>", types=("true", "false"))
    return Record(name, models, body, open=f"<{wrapper}>\n", head=f'<{prefix}invoke name="{{name}}"(> || )\n',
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


def foreign_bodies(record: Record) -> list[Tags]:
    """The parameters of other formats that models also write under its head."""
    # Any tag could be an element, so those are read only under a head that says that it names a function.
    return [*_COMMON_TAGS, _DECLARED_ELEMENTS] if record.head == _FUNCTION_HEAD else _COMMON_TAGS


_MUSE = _invoke("muse-atem", VARIANT, "atem:function_calls", "atem:")
_MUSE = replace(_MUSE, body=replace(_MUSE.body, escapes_keys=True))  # type: ignore[type-var]
_STEP = _invoke("step3", "Step-3", "", "steptml:")
_kimi = partial(Record, "kimi-k3", open="<|open|>tools<|sep|>", close="<|close|>tools<|sep|>")
_KIMI_HEAD = '<|open|>call tool="{name}"( index="{n}" || )<|sep|>'
_KIMI_TAIL = "<|close|>call<|sep|>"

# fmt: off
RECORDS = [
    _function("qwen-xml", "Qwen3-Coder, Qwen3.5 and later, Nemotron 3, Granite 4.2, Step 3.5 and later, LFM3",
              "tool_call", _PADDED),
    _function("mimo-xml", "MiMo", "tool_call", _INLINE),
    Record("qwen-xml", VARIANT, _PADDED, open="<tool_call>", head="(< || )function={name}(> || )", tail="</function>",
           close="</tool_call>", repair="broken_tag"),
    _function("seed-oss", "Seed-OSS", "seed:tool_call", replace(_PADDED, newlines="data")),
    _function("zaya", "ZAYA1", "zyphra_tool_call", _PADDED),
    _named("glm-45", "GLM-4.5, GLM-4.6, Laguna, Ling 3, Spark 2.5", "tool_call", _pairs("arg_", after="\n"),
           separator="{line_break}"),
    _named("glm-47", "GLM-4.7, GLM-5, Flint, Ling 3, Laguna", "tool_call", _pairs("arg_")),
    Record("glm-47", VARIANT, _pairs("arg_"), head="{name}", tail="</tool_call>", marking=Marking.NONE,
           repair="missing_marker"),
    _named("iquest", "IQuest Q1", "iquest_tool_call", _pairs("arg_")),
    _named("longcat-kv", "later LongCat models", "longcat_tool_call", _pairs("longcat_arg_", after="\n")),
    _named("xing", "Xing 4.0", "tool_call", _pairs("param_")),
    _named("hunyuan-v3", "Hunyuan HY3", f"tool_call{_SUFFIX}", _pairs("arg_", _SUFFIX, "\n"), f"tool_calls{_SUFFIX}",
           f"<tool_sep{_SUFFIX}>"),
    _named("hunyuan-v4", "Hunyuan HY4", f"tool_call{_SUFFIX}", _pairs("arg_", _SUFFIX), f"tool_calls{_SUFFIX}"),
    _named("k2-horizon", "K2 Horizon", "ifm|tool_call",
           _pairs("ifm|arg_", after="\n", extra="(<ifm|arg_type>{type}</ifm|arg_type>)?"), "ifm|tool_calls"),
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
    Record("grok", "Grok", Tags('<(xai:)?parameter name="{key}">', "</(xai:)?parameter>"),
           head='<xai:function_call name="{name}">\n', tail="</xai:function_call>", between="\n"),
    Record("minicpm5", "MiniCPM5", _MINICPM,
           head='<function name="{name}">', tail="</function>", between="\n", marking=Marking.WEAK),
    _kimi("Kimi K3", Tags('<|open|>argument key="{key}"( type="{type}" || )<|sep|>', "<|close|>argument<|sep|>",
                          after="", escapes_keys=True), head=_KIMI_HEAD, tail=_KIMI_TAIL),
    _kimi(VARIANT, JSON, head=f'{_KIMI_HEAD}<|open|>json( type="object" || )<|sep|>',
          tail=f"<|close|>json<|sep|>{{then}}{_KIMI_TAIL}"),
    Record("beam", "Beam", Tags('<rfl:parameter name="{key}">', "</rfl:parameter>", "padding"),
           head=f"{RECIPIENT}<|channel|>(analysis || {{word}}) (<|constrain|>xml || {{apart}}xml || )<|message|>",
           tail="(<|call|> || <|end|> || <|return|>)", between="<|start|>assistant",
           marking=Marking.ADDRESS, cue="to="),
    Record("minimax-m3", "MiniMax-M3", Tags(f"{_M3}<{{tag}}>", f"{_M3}</{{tag}}>", after="", nests=True),
           open=f"({_M3} || )<tool_call>\n", head=f'{_M3}<invoke name="{{name}}">', tail=f"{_M3}</invoke>",
           close=f"\n({_M3} || )</tool_call>", between="\n"),
    Record("cline", "Cline and Roo Code prompts", _ELEMENTS, head="<{name}>\n", tail="</{name}>",
           between="\n", marking=Marking.NONE),
]
# fmt: on
