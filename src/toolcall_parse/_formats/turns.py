"""Signs that the model has stopped speaking for itself: a result or a turn that it invents, or a draft."""

from __future__ import annotations

from .._text.patterns import GAP, Pattern, either

_ROLE = "«user¦human¦system¦developer¦tool¦function¦ipython¦observation¦environment»"
_ROLE_HEADERS = """
    <|im_start|> <|start_header_id|> <|header_start|> <start_of_turn> <|turn> <|start|> <|start_of_role|> <|begin|>
    <seed:bos> <|from|> <|ernie:im_start|> <|ifm|im_start|> <beginning_of_sentence> ]~b]
""".split()  # noqa: SIM905
_TOKENS = """
    <|user|> <｜User｜> <|USER_TOKEN|> <|SYSTEM_TOKEN|> <|im_user|> <|im_system|> <|user_start|> <|system|> <|tool|>
    <|message_user|> <|message_tool|> <|observation|> <|tool_response> <|tool_response|> <|tool_response_start|>
    <start_function_response> <｜tool▁output«s¦»▁begin｜> <|START_TOOL_RESULT|> [INST] [TOOL_RESULTS] [TOOL_RESULT]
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


def _label(*words: str) -> str:
    """A speaker's name at the start of a line, also as it is left when a template's tokens are stripped."""
    return rf"[*#]{{0,4}} ?(?i:{either(words)})(?:\*{{0,2}}:|\r?\n)"


SPEAKER = Pattern(f"(?P<user>{_label('user', 'human')})|(?P<model>{_label('assistant', 'ai', 'model')})|Observation:")
SPEAKER_STARTS = "*#uUhHaAmMO"


def spellings(tag: str) -> str:
    """A template for the tag's name in any usual letter case."""
    return f"«{tag}¦{tag.capitalize()}¦{tag.upper()}»"
