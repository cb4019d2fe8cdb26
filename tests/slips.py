"""Replies with one slip of a token, as a model makes them. No slip touches a string's own text."""

import re

from toolcall_parse.testing import render

_BEGIN, _END = "\ue000", "\ue001"
_TOKEN = re.compile(
    r"\]<\]minimax\[>\[|<\|\"\|>|<[|｜/]?[\w:|｜▁ /-]*>|</?[\w:|｜]+|\[[A-Z_]+\]|✿\w+✿|`{3}|\\\"|[^\w\s]"
)
_STRING_MARKS = ('"', '\\"', '<|"|>', "<escape>")


def _marked(value):
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return f"{_BEGIN}{value}{_END}" if isinstance(value, str) else value


def syntax_of(calls, format):
    """The rendered text, the spans of its markers and punctuation, and where each string ends."""
    marked = render([(name, _marked(arguments)) for name, arguments in calls], format)
    text, spans, string_ends = "", [], []
    for number, piece in enumerate(re.split(f"[{_BEGIN}{_END}]", marked)):
        if number % 2:
            string_ends.append(len(text) + len(piece))
        else:
            spans += [(len(text) + token.start(), len(text) + token.end()) for token in _TOKEN.finditer(piece)]
        text += piece
    if text != render(calls, format):
        raise ValueError("the marks around the strings changed how they are written")
    return text, spans, string_ends


def token_slips(calls, format):
    """A token dropped, doubled, or swapped with the next."""
    text, spans, _ = syntax_of(calls, format)
    for (start, end), (next_start, next_end) in zip(spans, [*spans[1:], (0, 0)], strict=True):
        token, following = text[start:end], text[next_start:next_end]
        has_own_line = text[start - 1 : end + 1] == f"\n{token}\n"
        yield text[:start] + text[end + has_own_line :]
        yield text[:end] + text[start:]
        if has_own_line:
            yield text[: end + 1] + text[start:]
        # A string's mark that has moved makes another string, as good as any.
        if following and not text[end:next_start].strip() and {token, following}.isdisjoint(_STRING_MARKS):
            yield text[:start] + following + text[end:next_start] + token + text[next_end:]


def restarts(call, format):
    """The call breaks off, and is written again from its start."""
    text, spans, string_ends = syntax_of([call], format)
    for end in [*(end for _, end in spans[:-1]), *string_ends]:
        yield text[:end] + text
        yield f"{text[:end]}\n{text}"


def is_another_rendering(text, calls, format):
    """Whether the slip happened to write these other calls correctly, so that nothing tells it from them."""

    def essence(rendered):
        return re.sub(r'\s|call\d+|index="\d+"|:\d+<', "", rendered)

    try:
        return essence(render(calls, format)) == essence(text)
    except ValueError:
        return False
