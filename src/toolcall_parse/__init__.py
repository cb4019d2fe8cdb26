"""Find, repair and validate the tool calls that language models write as text."""

from ._api import StreamParser, extract
from ._events import ArgumentsDelta, CallDropped, CallReady, CallRejected, CallStarted, ReasoningDelta, TextDelta
from ._formats.custom import Format
from ._results import Extraction, RejectedCall, ToolCall, ToolCallError, ToolError
from ._tools.toolset import Toolset
from ._turn.normalize import normalize, normalize_stream
from ._wrap.client import wrap

__all__ = [
    "ArgumentsDelta",
    "CallDropped",
    "CallReady",
    "CallRejected",
    "CallStarted",
    "Extraction",
    "Format",
    "ReasoningDelta",
    "RejectedCall",
    "StreamParser",
    "TextDelta",
    "ToolCall",
    "ToolCallError",
    "ToolError",
    "Toolset",
    "extract",
    "normalize",
    "normalize_stream",
    "wrap",
]
