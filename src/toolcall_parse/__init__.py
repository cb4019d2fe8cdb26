"""Find, repair and validate the tool calls that language models write as text."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._api import StreamParser, extract
from ._events import (
    ArgumentsDelta,
    CallDropped,
    CallReady,
    CallRejected,
    CallStarted,
    ReasoningDelta,
    RejectedCall,
    TextDelta,
    ToolCall,
)
from ._formats.custom import Format
from ._results import Extraction, ToolCallError, ToolError
from ._tools.toolset import Toolset

if TYPE_CHECKING:
    from ._turn.normalize import normalize, normalize_stream
    from ._wrap.client import wrap
else:
    _LAZY = {"normalize": "._turn.normalize", "normalize_stream": "._turn.normalize", "wrap": "._wrap.client"}

    def __getattr__(name: str) -> object:
        """A program that only parses need not wait for these."""
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]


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
