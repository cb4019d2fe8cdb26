"""Find, repair and validate the tool calls that language models write as text."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from ._api import StreamParser, extract
from ._core.formats.selection import Format
from ._core.results import (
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
from ._results import Extraction, ToolCallError, ToolError
from ._tools.toolset import Toolset

if TYPE_CHECKING:
    from ._agent.normalize import normalize, normalize_stream
    from ._agent.wrap import wrap
else:
    _LAZY = {"normalize": "._agent.normalize", "normalize_stream": "._agent.normalize", "wrap": "._agent.wrap"}

    def __getattr__(name: str) -> object:
        """A program that only parses need not wait for these."""
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]


# A `Format` that version 0.2 or 0.3 pickled names the module in which it was then.
sys.modules[f"{__name__}._formats"] = sys.modules[f"{__name__}._formats.custom"] = sys.modules[Format.__module__]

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
