"""The markers that are not calls: reasoning blocks, message channels and end-of-turn tokens."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from .._text.patterns import Pattern
from .._text.templates import any_of


@dataclass(frozen=True, eq=False)
class Channel:
    opener: str
    closers: tuple[str, ...]
    is_reasoning: bool = True
    holds_calls: bool = True
    """If not, only a message with a recipient is a call there."""

    @cached_property
    def closer(self) -> Pattern:
        return any_of(self.closers)


def _tag(name: str) -> Channel:
    return Channel(f"<{name}>", (f"</{name}>",))


_HARMONY_ENDS = ("<|end|>", "<|return|>", "<|start|>assistant")
_MUSE_ENDS = ("<|eom|>", "<|eot|>", "<|start|>assistant")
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
    Channel("<|channel_start|>analysis<|content|>", ("<|channel_end|>",)),
    Channel("<|channel_start|>final<|content|>", ("<|channel_end|>",), is_reasoning=False),
    Channel(f"<|channel|>analysis{_MESSAGE}", _HARMONY_ENDS),
    Channel(f"<|channel|>final{_MESSAGE}", _HARMONY_ENDS, is_reasoning=False, holds_calls=False),
    Channel(f"<|channel|>(final || {{word}}) to=user{_MESSAGE}", _HARMONY_ENDS, is_reasoning=False, holds_calls=False),
    Channel(f"to=user<|channel|>(final || {{word}}){_MESSAGE}", _HARMONY_ENDS, is_reasoning=False, holds_calls=False),
    Channel(f"<|channel|>commentary{_MESSAGE}", _HARMONY_ENDS, is_reasoning=False),
    Channel("to=(self || developer)<|message|>", _MUSE_ENDS, holds_calls=False),
    Channel("to=(user || commentary)<|message|>", _MUSE_ENDS, is_reasoning=False, holds_calls=False),
    # Llama 4's content runs up to <|python_end|>, which opens its JSON calls.
    Channel("<|python_start|>{before_prose}", ("<|eot|>",), is_reasoning=False),
    Channel("<|recipient|>all\n<|content|>", ("<|from|>assistant", "<|stop|>"), is_reasoning=False, holds_calls=False),
    Channel("{chevrons}all\n{line_break}", ("<|eot_id|>",), is_reasoning=False),
]

END_TOKENS = """
    <|im_end|> <|endoftext|> <|eot_id|> <|eom_id|> <|end_of_text|> <|eot|> <|eom|> <|message_sep|>
    <｜end▁of▁sentence｜> <｜begin▁of▁sentence｜> <｜User｜> <｜Assistant｜> <|observation|> <|user|> <|assistant|>
    <|end|> <|call|> <|return|> <|start|>assistant <turn|> <|tool_response> <eos> <end_of_turn>
    <start_function_response> <|close|>response<|sep|> <|close|>message<|sep|> <|end_of_msg|>
    <|START_RESPONSE|> <|END_RESPONSE|> <|START_TEXT|> <|END_TEXT|> <|END_OF_TURN_TOKEN|> [e~[ <end_of_sentence>
    <|message_model|> <|content_text|> <|end_message|> <|content_model_end_sampling|> <|begin|>assistant <|content|>
    <|calls|> <seed:eos> <|ernie:im_end|> <|assistant_end|> <|plamo:tag|> <SPECIAL_12> <|ifm|im_end|> <|maxwell_end|>
    <|from|>assistant <|stop|>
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
STRIPPED_ROLE = "assistant{before_channel}"
STRIPPED_CHANNELS = [
    Channel("analysis", (STRIPPED_ROLE,)),
    Channel("commentary", (STRIPPED_ROLE,), is_reasoning=False),
    Channel("final", (STRIPPED_ROLE,), is_reasoning=False, holds_calls=False),
]
