"""One request, from the caller to the server and back, in any protocol.

An exchange is a generator of steps and does no I/O itself, so sync, async, the proxy and `check` all share it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from urllib.parse import urlsplit

from .._api import extract
from .._formats import select
from .._protocols import protocol_at
from .._protocols.base import Protocol, Request
from .._protocols.framing import DONE
from .._protocols.values import loads
from .._reply import Json, Reply
from .._results import Extraction, verdicts_of
from .._text import exact_json
from .._tools.toolset import index_of, lenient_toolset
from . import enforcement
from .delivery import deliver, has_failed, restrict
from .memory import Memory
from .pulse import Pulse
from .retries import add_usage, ask_again, best_of, is_worth_asking, tool_to_force
from .rewriter import Rewriter
from .sender import Sender
from .server_errors import generation_in
from .settings import Settings
from .steps import Answer, Head, ReadAll, ReadMore, Steps

_log = logging.getLogger("toolcall_parse")


def exchange_for(url: str, body: object, settings: Settings, memory: Memory) -> Exchange | None:
    """`None` if a POST of this body to this URL is not ours to act on."""
    parts = urlsplit(url)
    protocol = protocol_at(parts.path)
    request = protocol.request_of(parts.path, body) if protocol and isinstance(body, dict) else None
    if not (protocol and request and (request.tools or request.has_history_to_mend)):
        return None
    route = next(route for route in protocol.routes if parts.path.endswith(route))
    base_url = parts._replace(path=parts.path.removesuffix(route), query="").geturl()
    return Exchange(protocol, base_url, request, settings, memory)


class Exchange:
    pulse: Pulse | None = None
    """Set once the response has begun."""
    is_retrying = False
    is_emulating = False

    def __init__(self, protocol: Protocol, base_url: str, request: Request, settings: Settings, memory: Memory) -> None:
        self._protocol = protocol
        self._base_url = base_url
        self._request = request
        self._settings = settings
        self._added_calls = memory.added_calls
        self._facts = memory.of(base_url + protocol.routes[0], str(request.body.get("model")))

    def run(self) -> Steps[None]:
        original = self._request
        request = self._request = original.resumed(self._added_calls)
        self._toolset = lenient_toolset(request.tools)
        self._sender = Sender(original, index_of(self._toolset), self._settings.emulate, self._facts)
        if self._protocol.may_be_llama_server:
            yield from self._sender.ask_for_props(self._base_url)
        head = yield from self._send(request, () if request.choice.mode == "required" else None)
        if not (request.wants_reply and request.tools) or request.choice.mode == "none":
            yield Answer(None)
        elif self._is_stream(head):
            yield from self._stream(None)
        elif 200 <= head.status < 300:
            yield from self._whole(loads((yield ReadAll())), is_made_up=False)
        else:
            yield from self._error(loads((yield ReadAll())))

    def _send(self, request: Request, forced: list[str] | tuple[()] | None) -> Steps[Head]:
        head = yield from self._sender.send(request, forced, is_retry=self.is_retrying)
        self.is_emulating = self._sender.is_emulating
        if self.is_emulating:
            formats = [*select(self._settings.formats), *enforcement.FORMATS]
            self._settings = dataclasses.replace(self._settings, formats=formats)
        return head

    def _is_stream(self, head: Head) -> bool:
        expected = self._protocol.framing.content_type
        is_unlabelled = self._request.is_streamed and ("json" not in head.content_type or "json" in expected)
        return 200 <= head.status < 300 and (expected in head.content_type or is_unlabelled)

    def _rewriter(self) -> Rewriter:
        return Rewriter(self._protocol, self._request, self._toolset, self._settings)

    def _extract(self, reply: Reply, usage: Json | None = None) -> Extraction:
        if usage and self._request.is_used_up_by(usage):
            reply = reply._replace(finish_reason="length")
        if self._settings.on_reply:
            self._settings.on_reply(self._request, reply)
        return extract(reply, self._toolset, **self._settings.parsing)

    # The reply

    def _error(self, error: object) -> Steps[None]:
        text = self._attempt_in(error)
        if text is None:
            yield Answer(None)
        elif self._request.is_streamed:
            yield from self._stream(text)
        else:
            yield from self._whole(self._protocol.made_up(text, self._request), is_made_up=True)

    def _attempt_in(self, error: object) -> str | None:
        """The model's text in an error, if there is an attempt at a call in it."""
        text = generation_in(error)
        return text if text and verdicts_of(extract(text, self._toolset, **self._settings.parsing)) else None

    def _whole(self, whole: object, *, is_made_up: bool) -> Steps[None]:
        protocol = self._protocol
        replies = protocol.read(whole, self._request) if isinstance(whole, dict) else []
        if not (replies and isinstance(whole, dict)):
            yield Answer(None)
            return
        usage = protocol.usage_in(whole)
        deliveries = []
        for reply in replies:
            result, usage = yield from self._settle(self._extract(reply, protocol.usage_in(whole)), usage)
            deliveries.append(deliver(result, strict=self._settings.strict))
        patched = protocol.patch(whole, deliveries)
        if usage:
            patched = protocol.with_usage(patched, usage)
        self._request.record(patched, self._added_calls)
        if self.pulse:
            yield exact_json.dumps(patched).encode()
        else:
            yield Answer(exact_json.dumps(patched).encode() if is_made_up or patched != whole else None)

    def _stream(self, text: str | None) -> Steps[None]:
        """Pass on the server's stream, or else make one of the `text` from its error."""
        framing = self._protocol.framing
        rewriter = self._rewriter()
        pulse = self.pulse = Pulse(framing, rewriter.stream)
        yield Answer(b"", framing.content_type, continues=True)
        if text is None:
            error = yield from self._read_events(rewriter)
            if error:
                yield from pulse.send([error])
                return
        else:
            yield from pulse.send(rewriter.start_again(text))
        if rewriter.has_broken_off:
            raise ConnectionError("the stream ended with no finish reason")
        yield from pulse.send(rewriter.close())
        for index, result in rewriter.results.items():
            rewriter.results[index], rewriter.stream.usage = yield from self._settle(result, rewriter.stream.usage)
        last_events = list(rewriter.finish())
        self._request.record(rewriter.stream.whole or {}, self._added_calls)
        yield from pulse.send(last_events, framing.end)
        # A connection can be used again only once its response has been read to the end.
        with contextlib.suppress(Exception):
            while (yield ReadMore()) is not None:
                pass

    def _read_events(self, rewriter: Rewriter) -> Steps[Json | None]:
        """Read to the stream's last event, and return that if it is an error. One that cannot be read raises."""
        reader = self._protocol.framing.reader()
        received: bytes | None = b""
        while received is not None:
            received = yield ReadMore()
            events: list[Json] = []
            try:
                error = self._feed(rewriter, reader.feed(received), events)
            except Exception:
                yield from self._pass_on(events)
                raise
            yield from self._pass_on(events)
            if error or rewriter.is_whole:
                return error
        return None

    def _feed(self, rewriter: Rewriter, received: list[str], events: list[Json]) -> Json | None:
        for data in received:
            if data == DONE:
                rewriter.is_whole = True
                break
            event = exact_json.loads(data)
            if not isinstance(event, dict):
                raise ValueError("the server sent an event that is not a JSON object")
            if event.get("error"):
                text = self._attempt_in(event)
                if text is None:
                    return event
                events += rewriter.start_again(text)
            else:
                events += rewriter.feed(event)
            if rewriter.is_whole:
                break
        return None

    def _pass_on(self, events: list[Json]) -> Steps[None]:
        if self.pulse:
            yield from self.pulse.send(() if self.is_retrying else events)
            yield from self.pulse.beat_if_quiet()

    # Retries

    def _settle(self, result: Extraction, usage: Json | None) -> Steps[tuple[Extraction, Json | None]]:
        retries = self._settings.most_retries
        tools = index_of(self._toolset)
        result = self._report(result)
        tries = [result]
        # A server with tools would force a required call, so there is always one more try for it.
        while len(tries) <= max(retries, 1):
            lacks_call = self.is_emulating and self._request.choice.mode == "required" and not result.tool_calls
            if not (lacks_call or (len(tries) <= retries and is_worth_asking(tries, result))):
                break
            forced = tool_to_force(result, tools) or (() if lacks_call else None)
            yield from self._begin_retry(result)
            try:
                retry, more = yield from self._retry(ask_again(self._request, result), forced)
            except Exception as error:
                _log.warning("a retry failed with %s, so the first reply stands", type(error).__name__)
                break
            finally:
                self.is_retrying = False
            tries.append(self._report(retry))
            result = best_of(tries, tools)
            usage = add_usage(usage, more)
        return result, usage

    def _report(self, result: Extraction) -> Extraction:
        result = restrict(result, self._request.choice)
        if self._settings.on_result:
            self._settings.on_result(result)
        return result

    def _begin_retry(self, result: Extraction) -> Steps[None]:
        """Without a sign of life, two waits that each fit the caller's timeout would add up."""
        self.is_retrying = True
        status_is_known = not (self._settings.strict and has_failed(result))
        if self.pulse is None and self._settings.is_relayed and status_is_known:
            self.pulse = Pulse(self._protocol.framing, None)
            yield Answer(b"", continues=True)
        if self.pulse:
            yield self.pulse.beat()

    def _retry(self, request: Request, forced: list[str] | tuple[()] | None) -> Steps[tuple[Extraction, Json | None]]:
        head = yield from self._send(request, forced)
        if self._is_stream(head):
            rewriter = self._rewriter()
            error = yield from self._read_events(rewriter)
            list(rewriter.close())
            if error or rewriter.has_broken_off or not rewriter.results:
                raise ConnectionError("the server answered with an error")
            return rewriter.results[0], rewriter.stream.usage
        whole = loads((yield ReadAll()))
        replies = self._protocol.read(whole, request) if isinstance(whole, dict) else []
        if replies:
            usage = self._protocol.usage_in(whole)
            return self._extract(replies[0], usage), usage
        text = generation_in(whole)
        if text is None:
            raise ConnectionError("the server answered with an error")
        return self._extract(Reply(text)), None
