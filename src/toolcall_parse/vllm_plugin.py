"""One tool parser for every model that vLLM serves.

Load it with `--tool-parser-plugin toolcall_parse.vllm_plugin --tool-call-parser toolcall_parse`.
"""

from __future__ import annotations

from typing import Any

from vllm.entrypoints.generate.base import protocol
from vllm.logger import init_logger
from vllm.tool_parsers import ToolParser, ToolParserManager
from vllm.tool_parsers.utils import get_function_tools

from ._api import StreamParser, extract, warm_up
from ._core.results import Event, ReasoningDelta, TextDelta, ToolCall
from ._core.schemas import ToolIndex, lenient_index
from ._results import Extraction, taken_from_content, up_to_first_rejection

__all__: list[str] = []

_log = init_logger("vllm.toolcall_parse")  # vLLM shows only the loggers under its own
_MAY_BE_CUT = "length"
"""vLLM does not tell a parser why generation ended, so every reply is read as strictly as one that was cut."""


class _Parser(ToolParser):  # type: ignore[misc]
    engine_based_streaming = True  # without it, vLLM never calls `finish_streaming`
    _stream: StreamParser | None = None
    _in_reasoning = False

    def adjust_request(self, request: Any) -> Any:
        if _offers_tools(request):
            request.skip_special_tokens = False  # many markers are special tokens
            if hasattr(request, "spaces_between_special_tokens"):
                request.spaces_between_special_tokens = False
        return super().adjust_request(request)

    def extract_tool_calls(self, model_output: str, request: Any) -> Any:
        if not _offers_tools(request):
            return protocol.ExtractedToolCallInformation(tools_called=False, tool_calls=[], content=model_output)
        result = extract(model_output, _shown_to_model(request), finish_reason=_MAY_BE_CUT)
        thought = f"<think>{result.reasoning}</think>" if result.reasoning else ""
        content = thought + (result.content or "") + _rejected_text(result)
        calls = [protocol.ToolCall(**call.model_dump()) for call in _calls_to_deliver(result)]
        return protocol.ExtractedToolCallInformation(
            tools_called=bool(calls), tool_calls=calls, content=content or None
        )

    def extract_tool_calls_streaming(
        self,
        previous_text: str,
        current_text: str,
        delta_text: str,
        previous_token_ids: Any,
        current_token_ids: Any,
        delta_token_ids: Any,
        request: Any,
    ) -> Any:
        if self._stream is None and _offers_tools(request):
            self._stream = StreamParser(_shown_to_model(request))
        text = self._text_of(self._stream.feed(delta_text)) if self._stream else delta_text
        return protocol.DeltaMessage(content=text) if text else None

    def finish_streaming(self) -> Any:
        """What was held back, and the calls, whole."""
        if self._stream is None:
            return None
        stream, self._stream = self._stream, None
        text = self._text_of([*stream.close(_MAY_BE_CUT), TextDelta(_rejected_text(stream.result))])
        calls = [
            protocol.DeltaToolCall(index=n, **call.model_dump())
            for n, call in enumerate(_calls_to_deliver(stream.result))
        ]
        return protocol.DeltaMessage(content=text or None, tool_calls=calls) if text or calls else None

    def _text_of(self, events: list[Event]) -> str:
        """Splitting reasoning off is the job of vLLM's reasoning parser. Without one, it stays in the content."""
        pieces = []
        for event in events:
            if isinstance(event, TextDelta | ReasoningDelta):
                if isinstance(event, ReasoningDelta) != self._in_reasoning:
                    self._in_reasoning = not self._in_reasoning
                    pieces.append("<think>" if self._in_reasoning else "</think>")
                pieces.append(event.text)
        return "".join(pieces)


def _offers_tools(request: Any) -> bool:
    return bool(request.tools) and request.tool_choice != "none"


def _shown_to_model(request: Any) -> ToolIndex:
    """vLLM makes functions of custom and namespaced tools, and turns the calls to those back."""
    shown = get_function_tools(request.tools)
    return lenient_index([tool.model_dump(by_alias=True, exclude_unset=True) for tool in shown])


def _calls_to_deliver(result: Extraction) -> list[ToolCall]:
    calls, _ = up_to_first_rejection(result)
    return calls


def _rejected_text(result: Extraction) -> str:
    for rejection in result.rejected:
        _log.debug("rejected a tool call as %s: %s", rejection.reason, rejection.message)
    return "".join(f"\n{rejection.raw}" for rejection in taken_from_content(result))[0 if result.content else 1 :]


warm_up()  # vLLM imports a plugin before it takes requests
ToolParserManager.register_module(name="toolcall_parse", module=_Parser)
