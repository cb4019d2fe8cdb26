"""Find, repair and validate the tool calls that language models write as text."""

from ._events import ArgumentsDelta, CallReady, CallRejected, CallStarted, ReasoningDelta, TextDelta
from ._parser.stream import StreamParser, extract
from ._results import Extraction, RejectedCall, ToolCall
from ._tools.toolset import Toolset

__all__ = [
    "ArgumentsDelta",
    "CallReady",
    "CallRejected",
    "CallStarted",
    "Extraction",
    "ReasoningDelta",
    "RejectedCall",
    "StreamParser",
    "TextDelta",
    "ToolCall",
    "Toolset",
    "extract",
]
