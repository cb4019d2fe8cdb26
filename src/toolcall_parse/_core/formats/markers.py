"""The markers that are not calls, as data: reasoning blocks, message channels, end tokens, and other people's turns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ..patterns import GAP, Pattern, either, hint_for
from ..templates import any_of, pattern_of


@dataclass(frozen=True, eq=False)
class Channel:
    opener: str
    closers: tuple[str, ...]
    is_reasoning: bool = True
    holds_calls: bool = True
    """If not, only a message with a recipient is a call there."""
    ends_at_header: bool = False
    """The model may leave out its closer, and begin the next message with `NEXT_HEADER`."""

    @cached_property
    def closer(self) -> Pattern:
        return any_of(self.closers)


def _tag(name: str) -> Channel:
    return Channel(f"<{name}>", (f"</{name}>",))


_HARMONY_ENDS = ("<|end|>", "<|return|>", "<|start|>assistant")
_MUSE_ENDS = ("<|eom|>", "<|eot|>", "<|start|>assistant")
NEXT_HEADER = Pattern(r"(?<!\w)" + pattern_of("to={word}<|message|>"), ["to="])
_MESSAGE = "(<|constrain|>{word} || {apart}json)?<|message|>"

CHANNELS = [
    _tag("think(:{suffix})?"),
    _tag("seed:think"),
    _tag("ernie:think"),
    _tag("mm:think"),
    _tag("ifm|think(_fast || _faster)?"),
    Channel("[THINK]", ("[/THINK]",)),
    Channel("◁think▷", ("◁/think▷",)),
    Channel("<|channel>(thought || )", ("<channel|>",)),
    Channel("<|open|>think<|sep|>", ("<|close|>think<|sep|>",)),
    Channel("<|open|>response<|sep|>", ("<|close|>response<|sep|>",), is_reasoning=False),
    Channel("<|START_THINKING|>", ("<|END_THINKING|>",)),
    Channel("<|thought_start|>", ("<|thought_end|>",)),
    Channel("<|inner_prefix|>", ("<|inner_suffix|>",)),
    Channel("<|content_thinking|>", ("<|end_message|>",)),
    Channel("<|plamo:begin_think:plamo|>", ("<|plamo:end_think:plamo|>",)),
    Channel("<|think|>", ("<|end|>",)),
    Channel("<|think:start|>", ("<|think:end|>",)),
    Channel("<ctrl1>", ("<ctrl2>",)),
    Channel("<|channel_start|>analysis<|content|>", ("<|channel_end|>",)),
    Channel("<|channel_start|>final<|content|>", ("<|channel_end|>",), is_reasoning=False),
    Channel(f"<|channel|>analysis{_MESSAGE}", _HARMONY_ENDS),
    Channel(f"<|channel|>final{_MESSAGE}", _HARMONY_ENDS, is_reasoning=False, holds_calls=False),
    Channel(f"<|channel|>(final || {{word}}) to=user{_MESSAGE}", _HARMONY_ENDS, is_reasoning=False, holds_calls=False),
    Channel(f"to=user<|channel|>(final || {{word}}){_MESSAGE}", _HARMONY_ENDS, is_reasoning=False, holds_calls=False),
    Channel(f"<|channel|>commentary{_MESSAGE}", _HARMONY_ENDS, is_reasoning=False),
    Channel("to=(self || developer)<|message|>", _MUSE_ENDS, holds_calls=False, ends_at_header=True),
    Channel(
        "to=(user || commentary)<|message|>", _MUSE_ENDS, is_reasoning=False, holds_calls=False, ends_at_header=True
    ),
    # Llama 4's content runs up to <|python_end|>, which opens its JSON calls.
    Channel("<|python_start|>{before_prose}", ("<|eot|>",), is_reasoning=False),
    Channel("<|recipient|>all\n<|content|>", ("<|from|>assistant", "<|stop|>"), is_reasoning=False, holds_calls=False),
    Channel("{chevrons}all\n{line_break}", ("<|eot_id|>",), is_reasoning=False),
]

NAMESPACES = ("functions.", "default_api.", "tools.")
BEFORE_NAME = ("<", "print(", *NAMESPACES)
"""What a format may write before the name that begins a call."""

END_TOKENS = """
    <|im_end|> <|endoftext|> <|eot_id|> <|eom_id|> <|end_of_text|> <|eot|> <|eom|> <|message_sep|>
    <｜end▁of▁sentence｜> <｜begin▁of▁sentence｜> <｜User｜> <｜Assistant｜> <|observation|> <|user|> <|assistant|>
    <|end|> <|call|> <|return|> <|start|>assistant <turn|> <|tool_response> <eos> <end_of_turn>
    <start_function_response> <|close|>response<|sep|> <|close|>message<|sep|> <|end_of_msg|>
    <|START_RESPONSE|> <|END_RESPONSE|> <|START_TEXT|> <|END_TEXT|> <|END_OF_TURN_TOKEN|> [e~[ <end_of_sentence>
    <|message_model|> <|content_text|> <|end_message|> <|content_model_end_sampling|> <|begin|>assistant <|content|>
    <|calls|> <seed:eos> <|ernie:im_end|> <|assistant_end|> <|plamo:tag|> <SPECIAL_12> <|ifm|im_end|> <|maxwell_end|>
    <|from|>assistant <|stop|> <|im:end|> <ctrl100> <|endofturn|>
""".split()  # noqa: SIM905
LAST_TOKENS = ["</s>"]
"""Also HTML, so these count only at the end of the reply."""

REASONING_CLOSERS = tuple(
    closer for channel in CHANNELS if channel.is_reasoning for closer in channel.closers if closer not in END_TOKENS
)
"""Each of these, with no opener before it, shows that the prompt had opened the reasoning."""

PLAIN = Channel("", (), is_reasoning=False)
PROMPTED = Channel("", (*REASONING_CLOSERS, *_HARMONY_ENDS, "<|end_message|>", "<|eom|>"))

# Harmony without its special tokens: "analysisHmm.assistantfinalHello". These are ordinary words, so they
# count only in a reply that starts with one, and then has a recipient, or a role glued to another.
STRIPPED_START = Pattern(r"(?:analysis|commentary)(?:[^\s.,:;!?]|( to=functions\.))")
STRIPPED_INITIALS = ("analysis"[0], "commentary"[0])
STRIPPED_ROLE = "assistant{before_channel}"
STRIPPED_CHANNELS = [
    Channel("analysis", (STRIPPED_ROLE,)),
    Channel("commentary", (STRIPPED_ROLE,), is_reasoning=False),
    Channel("final", (STRIPPED_ROLE,), is_reasoning=False, holds_calls=False),
]


# Signs that the model has stopped speaking for itself: a result or a turn that it invents, or a draft.

_ROLE = "(user || human || system || developer || tool || function || ipython || observation || environment)"
_ROLE_HEADERS = """
    <|im_start|> <|start_header_id|> <|header_start|> <start_of_turn> <|turn> <|start|> <|start_of_role|> <|begin|>
    <seed:bos> <|from|> <|ernie:im_start|> <|ifm|im_start|> <beginning_of_sentence> ]~b] <|im:start|>
""".split()  # noqa: SIM905
_TOKENS = """
    <|user|> <｜User｜> <|USER_TOKEN|> <|SYSTEM_TOKEN|> <|im_user|> <|im_system|> <|user_start|> <|system|> <|tool|>
    <|message_user|> <|message_tool|> <|observation|> <|tool_response> <|tool_response|> <|tool_response_start|>
    <start_function_response> <｜tool▁output(s)?▁begin｜> <|START_TOOL_RESULT|> [INST] [TOOL_RESULTS] [TOOL_RESULT]
    ✿RESULT✿ ✿RETURN✿ <|tool_response:start|>
""".split()  # noqa: SIM905

TURN_TOKENS = [*_TOKENS, *(header + _ROLE for header in _ROLE_HEADERS)]
"""Each begins someone else's turn."""

RESULT_TAGS = """
    tool_response tool_responses tool_result tool_results tool_output tool_outputs tool_call_result
    function_response function_result function_results function_output observation
""".split()  # noqa: SIM905
DRAFT_TAGS = ["thinking", "reasoning", "thought", "scratch_pad", "scratchpad"]

_TOOL = "(?:tool|function)[ _](?:call[ _])?"
RESULT_AFTER_CALL = Pattern(
    rf"(?i:[*#\[]{{0,4}}{GAP}(?:{_TOOL})?(?:observation|result|output|response)s?\*{{0,2}}[:\]]"
    r'|<(?:result|output|response)s?>|```tool_output|The tool "[^"\n]{1,128}" returned:)'
)
"""Ordinary words, which begin a result only right after a call. The last is how emulation writes results."""


_USERS = ("user", "human")
_MODELS = ("assistant", "ai", "model")
_EMPHASIS = "[*#]{0,4} ?"


def _label(words: tuple[str, ...]) -> str:
    """A speaker's name at the start of a line, also as it is left when a template's tokens are stripped."""
    return rf"{_EMPHASIS}(?i:{either(words)})(?:\*{{0,2}}:|\r?\n)"


USER_LABEL = _label(_USERS)
SPEAKER = Pattern(f"(?P<user>{USER_LABEL})|(?P<model>{_label(_MODELS)})|Observation:")
SPEAKER_STARTS = frozenset("*#O").union(*(word[0] + word[0].upper() for word in (*_USERS, *_MODELS)))
_LABEL_STARTS = [word + end for word in (*_USERS, *_MODELS) for end in ":*\r\n"]
SPEAKER_HINT = rf"[*#]{{1,4}} ?\Z|{_EMPHASIS}(?i:{hint_for(_LABEL_STARTS)})|{hint_for(['Observation:'])}"


def tags(names: list[str], template: str) -> list[str]:
    """The template for each of the names, in each usual letter case."""
    return [template.replace("{tag}", case) for name in names for case in (name, name.capitalize(), name.upper())]
