"""One chat request, from the caller to the server and back.

An exchange is a generator of steps and does no I/O itself, so sync, async and the proxy all share it.
"""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Iterable

from .._api import extract
from .._parser.judge import new_id
from .._results import Extraction, verdicts_of
from .._tools.toolset import Toolset, index_of, toolset_of
from . import sse
from .chunks import ChunkRewriter
from .delivery import choices_of, reply_of, rewrite_choice
from .emulation import Emulation
from .retries import add_usage, ask_again, merge
from .server_errors import Refusal, drops_tools, generation_in, loads, refusal_in
from .settings import Json, Settings
from .steps import Answer, AskProps, Head, ReadAll, ReadMore, Send, Steps

_log = logging.getLogger("toolcall_parse")
_MAX_REMEMBERED = 1024
_KEEP_ALIVE_SECONDS = 15
_EVENT_STREAM = "text/event-stream"
_ONLY_FOR_THE_FIRST_TRY = ("stream", "stream_options", "n")

Emulated = dict[tuple[str, ...], bool]
"""For each URL and model, and for a refused `tool_choice` with it: whether tools must be emulated."""


def offers_tools(request: object) -> bool:
    """Whether it is ours to act on. What is not a well-formed request is for the server to refuse."""
    if not isinstance(request, dict) or not request.get("tools"):
        return False
    lists = (request.get("tools"), request.get("messages"))
    if not all(isinstance(items, list) and all(isinstance(item, dict) for item in items) for items in lists):
        return False
    return all(tool.get("type") != "custom" for tool in request["tools"])  # their calls are free text


class Exchange:
    _emulation: Emulation | None = None

    def __init__(self, url: str, request: Json, settings: Settings, emulated: Emulated) -> None:
        self._request, self._settings, self._emulated = request, settings, emulated
        self._server = (url, str(request.get("model")))
        choice = request.get("tool_choice")
        self._choice = (*self._server, "named" if isinstance(choice, dict) else str(choice))

    def run(self) -> Steps[None]:
        toolset = toolset_of(self._request["tools"])
        assert toolset is not None
        head = yield from self._send_first()
        is_success = 200 <= head.status < 300
        is_stream = _EVENT_STREAM in head.content_type or (
            self._request.get("stream") and "json" not in head.content_type
        )
        if self._request.get("tool_choice") == "none":
            yield Answer(None)
        elif is_success and is_stream:
            yield Answer(b"", _EVENT_STREAM, continues=True)
            yield from self._stream(toolset)
        elif is_success:
            yield from self._whole(toolset, loads((yield ReadAll())), is_changed=False)
        elif (text := self._recovered(loads((yield ReadAll())), toolset)) is None:
            yield Answer(None)
        elif self._request.get("stream"):
            yield Answer(b"", _EVENT_STREAM, continues=True)
            rewriter = ChunkRewriter(toolset, self._settings)
            yield _encoded(rewriter.feed(self._made_up(text, "delta")))
            yield from self._end_stream(toolset, rewriter, is_whole=True)
        else:
            yield from self._whole(toolset, self._made_up(text, "message"), is_changed=True)

    # The request

    def _send_first(self) -> Steps[Head]:
        mode = self._settings.emulate
        if mode == "auto" and self._server not in self._emulated and (props := (yield AskProps())) is not None:
            self._remember(self._server, drops_tools(loads(props)))
        is_known = mode == "auto" and (self._emulated.get(self._server) or self._emulated.get(self._choice))
        if mode != "always" and not is_known:
            head: Head = yield Send(None)
            refusal = mode == "auto" and head.status >= 400 and refusal_in(loads((yield ReadAll())))
            if not refusal:
                return head
            self._remember(self._server if refusal is Refusal.TOOLS else self._choice, True)
        self._emulation = Emulation(self._request)
        emulated: Head = yield Send(self._emulation.body(self._request["messages"]))
        return emulated

    def _remember(self, key: tuple[str, ...], emulates: bool) -> None:
        if len(self._emulated) >= _MAX_REMEMBERED:
            self._emulated.clear()
        self._emulated[key] = emulates
        if emulates:
            _log.info("the server has no tool support for %r, so tools are described in the prompt", key[1])

    # The reply

    def _whole(self, toolset: Toolset, completion: Json, *, is_changed: bool) -> Steps[None]:
        sent, choices = choices_of(completion), []
        usage = completion.get("usage") if sent else None
        for choice in sent:
            result = self._settings.report(extract(reply_of(choice), toolset, **self._settings.parsing))
            result, usage = yield from self._settle(toolset, result, usage)
            choices.append(rewrite_choice(choice, result, strict=self._settings.strict))
        if not sent or (choices == sent and usage == completion.get("usage") and not is_changed):
            yield Answer(None)
        else:
            yield Answer(json.dumps({**completion, "choices": choices, **({"usage": usage} if usage else {})}).encode())

    def _stream(self, toolset: Toolset) -> Steps[None]:
        reader, rewriter = sse.EventReader(), ChunkRewriter(toolset, self._settings)
        received, last_sent = b"", time.monotonic()
        while received is not None:
            received = yield ReadMore()
            for data in reader.feed(b"\n\n" if received is None else received):
                chunk = loads(data)
                if data == sse.DONE:
                    return (yield from self._end_stream(toolset, rewriter, is_whole=True))
                if isinstance(chunk, dict) and chunk.get("error"):
                    if (text := self._recovered(chunk, toolset)) is None:
                        yield sse.encode(data)
                        return None
                    yield _encoded(rewriter.restart(self._made_up(text, "delta")))
                    return (yield from self._end_stream(toolset, rewriter, is_whole=True))
                if output := _encoded(rewriter.feed(chunk)) if isinstance(chunk, dict) else b"":
                    yield output
                    last_sent = time.monotonic()
            if time.monotonic() - last_sent > _KEEP_ALIVE_SECONDS:  # a long call is being held back
                yield b": keep-alive\n\n"
                last_sent = time.monotonic()
        if self._settings.reports_breaks and not rewriter.has_finished:
            raise ConnectionError("the stream ended with no finish reason")
        return (yield from self._end_stream(toolset, rewriter, is_whole=False))

    def _end_stream(self, toolset: Toolset, rewriter: ChunkRewriter, *, is_whole: bool) -> Steps[None]:
        yield _encoded(rewriter.close(is_whole=is_whole))
        for index, result in rewriter.results.items():
            rewriter.results[index], rewriter.usage = yield from self._settle(toolset, result, rewriter.usage)
        yield _encoded(rewriter.finish(is_whole=is_whole)) + sse.encode(sse.DONE)

    def _recovered(self, error: object, toolset: Toolset) -> str | None:
        """The model's text in an error, if there is an attempt at a call in it."""
        text = generation_in(error)
        return text if text and verdicts_of(extract(text, toolset, **self._settings.parsing)) else None

    def _made_up(self, text: str, field: str) -> Json:
        """The completion, or the chunk, that the server would have sent had it not tried to parse `text`."""
        choice = {"index": 0, field: {"role": "assistant", "content": text}, "finish_reason": "stop"}
        identity = {"id": f"chatcmpl-{new_id()}", "created": int(time.time()), "model": self._request.get("model")}
        return {**identity, "object": "chat.completion", "choices": [choice]}

    # Retries

    def _settle(
        self, toolset: Toolset, result: Extraction, usage: Json | None
    ) -> Steps[tuple[Extraction, Json | None]]:
        emulation, retries = self._emulation, self._settings.retries
        result = emulation.restrict(result) if emulation else result
        # A server with tools would force a required call, so there is always one more try for it.
        for tries in range(max(retries, 1)):
            lacks_call = emulation and emulation.requires_call and not result.tool_calls
            if not (lacks_call or (result.rejected and tries < retries)):
                break
            messages = ask_again(self._request["messages"], result)
            body = emulation.body(messages) if emulation else {**self._request, "messages": messages}
            yield Send({key: value for key, value in body.items() if key not in _ONLY_FOR_THE_FIRST_TRY}, is_retry=True)
            completion = loads((yield ReadAll()))
            source = completion if choices_of(completion) else generation_in(completion)
            if source is None:
                _log.warning("the server answered a retry with an error, so the first reply stands")
                break
            retry = self._settings.report(extract(source, toolset, **self._settings.parsing))
            result = merge(result, emulation.restrict(retry) if emulation else retry, index_of(toolset))
            usage = add_usage(usage, completion.get("usage"))
        return result, usage


def _encoded(chunks: Iterable[Json]) -> bytes:
    return b"".join(map(sse.encode, chunks))
