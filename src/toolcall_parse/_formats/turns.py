"""Signs that the model has stopped speaking for itself: a result or a turn that it invents, or a draft."""

from __future__ import annotations

from .._text.patterns import GAP, Pattern, either, hint_for

_ROLE = "(user || human || system || developer || tool || function || ipython || observation || environment)"
_ROLE_HEADERS = """
    <|im_start|> <|start_header_id|> <|header_start|> <start_of_turn> <|turn> <|start|> <|start_of_role|> <|begin|>
    <seed:bos> <|from|> <|ernie:im_start|> <|ifm|im_start|> <beginning_of_sentence> ]~b]
""".split()  # noqa: SIM905
_TOKENS = """
    <|user|> <｜User｜> <|USER_TOKEN|> <|SYSTEM_TOKEN|> <|im_user|> <|im_system|> <|user_start|> <|system|> <|tool|>
    <|message_user|> <|message_tool|> <|observation|> <|tool_response> <|tool_response|> <|tool_response_start|>
    <start_function_response> <｜tool▁output(s)?▁begin｜> <|START_TOOL_RESULT|> [INST] [TOOL_RESULTS] [TOOL_RESULT]
    ✿RESULT✿ ✿RETURN✿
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


SPEAKER = Pattern(f"(?P<user>{_label(_USERS)})|(?P<model>{_label(_MODELS)})|Observation:")
SPEAKER_STARTS = frozenset("*#O").union(*(word[0] + word[0].upper() for word in (*_USERS, *_MODELS)))
_LABEL_STARTS = [word + end for word in (*_USERS, *_MODELS) for end in ":*\r\n"]
SPEAKER_HINT = rf"[*#]{{1,4}} ?\Z|{_EMPHASIS}(?i:{hint_for(_LABEL_STARTS)})|{hint_for(['Observation:'])}"


def tags(names: list[str], template: str) -> list[str]:
    """The template for each of the names, in each usual letter case."""
    return [template.replace("{tag}", case) for name in names for case in (name, name.capitalize(), name.upper())]
