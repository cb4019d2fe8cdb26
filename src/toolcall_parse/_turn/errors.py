"""Reads a server's error: its message, whatever the envelope, the fault that it names, and the model's text in it.

A message may quote the model or the history, and either can say "does not support tools". A server speaks before it
quotes. So only the words before a quote are searched, and of several faults in those, the first counts.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from .._protocols.values import loads
from .._reply import Json
from .faults import FAULTS, Fault

_MAX_WORDS = 4000
_MAX_ENVELOPES = 4
_NEVER_OURS = (401, 403, 408, 429)
_INNER_BODY = re.compile(r'\[?\s*\{\s*"(?:error|message|object|type|detail)"')
_TEMPLATE_SOURCE = re.compile(r"in source:\n.*\n.*\^")  # llama.cpp shows the line that raised
_QUOTE = re.compile(
    r"""raw=|last read:|["']input["']:|input_value=|tools = \[|\b(?:output|text|said|wrote|content):\s"""
    r"""|<tool_call|<function|\[TOOL_CALLS|\{\s*\\?"name\\?":"""
)
_WHOLE_TEXT = re.compile(r'Failed to parse generated text: .*? ("(?:[^"\\]|\\.)*")\Z', re.DOTALL)  # TGI
_TAIL = re.compile(r"Failed to parse input at pos \d+: (.*)", re.DOTALL)  # llama.cpp


class ServerError(NamedTuple):
    status: int
    """200 for one that came in a stream, or in a body that should have been a reply."""
    body: Any
    """JSON, or else the text."""
    fault: Fault | None

    @property
    def is_generation(self) -> bool:
        """Whether the model ran, so that the request itself was taken."""
        return self.fault is not None and not self.fault.remedies


def read_error(status: int, body: Any) -> ServerError:
    if status in _NEVER_OURS:
        return ServerError(status, body, None)
    error = _innermost(body)
    labels = [error[key] for key in ("param", "code", "type") if isinstance(error.get(key), str)]
    return ServerError(status, body, _fault_in("\n".join([_own_words(_message_of(error)), *labels])))


def is_error(data: object) -> bool:
    """Whether a body or an event that came under status 200 holds one."""
    return isinstance(data, dict) and (data.get("type") == "error" or bool(_holder_of(data).get("error")))


def message_in(body: Any) -> str:
    return _message_of(_innermost(body))


def generation_in(body: Any) -> str | None:
    """All that the model wrote, where the error holds that."""
    error = _innermost(body)
    if error.get("code") != "json_validate_failed" and isinstance(error.get("failed_generation"), str):  # Groq
        return str(error["failed_generation"])
    quoted = _WHOLE_TEXT.search(_message_of(error))
    text = quoted and loads(quoted[1])
    return text if isinstance(text, str) else None


def tail_in(body: Any) -> str | None:
    """What the model wrote from the place where the server's parser failed."""
    quoted = _TAIL.search(message_in(body))
    return quoted[1] if quoted else None


def _fault_in(words: str) -> Fault | None:
    """By where the match ends, so that a pattern that ends in `.*` counts only if no other does."""
    matches = [(re.search(fault.pattern, words, re.IGNORECASE | re.DOTALL), fault) for fault in FAULTS]
    ends = [(match.end(), fault) for match, fault in matches if match]
    return min(ends, key=lambda pair: pair[0])[1] if ends else None


def _own_words(message: str) -> str:
    words = _TEMPLATE_SOURCE.sub("", message[:_MAX_WORDS])
    quote = _QUOTE.search(words)
    return words[: quote.end()] if quote else words


def _innermost(body: Any) -> Json:
    """A router or a front end passes on the real server's body as a string inside its own."""
    error = _error_of(body)
    for _ in range(_MAX_ENVELOPES):
        inner = _error_of(_body_inside(error))
        if not _message_of(inner):
            break
        error = inner
    return error


def _body_inside(error: Json) -> Any:
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter
        return metadata["raw"]
    message = _message_of(error)
    start = _INNER_BODY.search(message, 0, _MAX_WORDS)
    if start is None:
        return None
    before = message[: start.start()]
    is_quote = _QUOTE.search(before) or _fault_in(before)
    return None if is_quote else loads(message[start.start() :])


def _error_of(body: Any) -> Json:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = _holder_of(body).get("error") or body if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _holder_of(data: Json) -> Json:
    """`response.failed` has its error in the response, and OpenRouter may put one in the choice."""
    choices = data.get("choices")
    holders = [data, data.get("response"), *(choices[:1] if isinstance(choices, list) else ())]
    return next((holder for holder in holders if isinstance(holder, dict) and holder.get("error")), data)


def _message_of(error: Json) -> str:
    """Mistral's is a validator's report, under `message` or `detail`."""
    message: Any = error
    while isinstance(message, dict):
        message = message.get("message") or message.get("detail")
    return json.dumps(message) if isinstance(message, list) else str(message or "")
