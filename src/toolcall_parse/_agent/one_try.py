"""Sends one request and reads what comes back into a `Try`: whole or streamed, the first or a later one.

Nothing is raised from here. A server's error or a lost connection is a try too, and the policy decides what follows.
"""

from __future__ import annotations

from .._core import exact_json
from .._core.formats.selection import select
from .._core.reply import SHAPE_ERRORS, Json, Reply, loads
from .._results import Extraction, has_other_output, verdicts_of
from .._wire import values
from .._wire.base import Request
from .._wire.framing import DONE
from . import LONG_WORK, READ_ALL, READ_MORE, Head, Send, Steps
from .faults import ServerError, generation_in, is_error, read_error, tail_in
from .guided import as_guided
from .plans import Plan, TurnSetup, is_emulated, is_guided, request_for
from .prompts import FORMATS
from .reading import ReplyReader, assembled
from .remedies import Remedy, plain_names
from .response import CallersResponse
from .rewriter import Rewriter
from .tries import Try


def one_try(task: TurnSetup, plan: Plan, output: CallersResponse, original: Request) -> Steps[Try]:
    """`original` is the request as the caller sent it. A connection that fails, or sends nonsense, is a try too."""
    sending = _Sending(task, plan, output)
    try:
        head: Head = yield Send(None if sending.sent.body is original.body else sending.sent.body)
        return (yield from sending.read(head))
    except Exception as exception:
        return Try(plan, exception=exception, has_shown=sending.has_shown)


class _Sending:
    _live: Rewriter | None = None
    """The caller's own stream, if this try writes to it."""

    def __init__(self, task: TurnSetup, plan: Plan, output: CallersResponse) -> None:
        self.sent = request_for(task, plan)
        self._task = task
        self._plan = plan
        self._output = output
        self._reader = _reader_for(task, plan)

    @property
    def has_shown(self) -> bool:
        return self._live is not None and self._live.has_shown

    def read(self, head: Head) -> Steps[Try]:
        made = Try(self._plan, head)
        if head.is_success and not self._task.has_reply_to_read:
            return made
        if head.is_success and self._is_stream(head):
            return (yield from self._read_stream(made, head))
        data = yield READ_ALL
        body = loads(data)
        if head.is_success:
            return self._read_whole(made, body)
        error = read_error(head.status, data.decode(errors="replace") if body is None else body)
        return self._after_error(made, error, Reply())

    def _is_stream(self, head: Head) -> bool:
        expected = self._task.protocol.framing.content_type
        is_unlabelled = self.sent.is_streamed and ("json" not in head.content_type or "json" in expected)
        return expected in head.content_type or is_unlabelled

    def _restored(self, data: Json) -> Json:
        return data if self.sent is self._task.request else self._task.request.restore_in(data, self.sent)

    def _checked(self, result: Extraction) -> Extraction:
        return as_guided(result, self._task.request, self._task.tools) if self._reader.is_guided else result

    def _with_result(self, made: Try, result: Extraction | None, pieces: list[Reply], index: int) -> Try:
        has_other = result is not None and has_other_output(result)
        checked = result and self._checked(result)
        return made._replace(result=checked, pieces=pieces, choice_index=index, has_other_output=has_other)

    # A whole response

    def _replies_in(self, body: object) -> list[Reply]:
        """None in a body that we do not understand."""
        try:
            return self._task.protocol.read(body, self.sent) if isinstance(body, dict) else []
        except SHAPE_ERRORS:
            return []

    def _read_whole(self, made: Try, body: object) -> Try:
        protocol = self._task.protocol
        replies = self._replies_in(body)
        error = read_error(200, body) if is_error(body) else None
        if error and (error.fault or not replies):
            return self._after_error(made, error, Reply())
        if not (replies and isinstance(body, dict)):
            is_callers = self._plan.replaces and not self._output.has_begun
            return made if is_callers else made._replace(exception=ValueError("the server's response is not a reply"))
        usage = protocol.usage_in(body)
        if usage and self.sent.is_used_up_by(usage):
            replies = [reply._replace(finish_reason="length") for reply in replies]
        whole = self._restored(body)
        made = made._replace(whole=whole, is_as_sent=whole == body)
        first, *others = (
            self._with_result(made, self._reader.read(reply), [reply], index) for index, reply in enumerate(replies)
        )
        return first._replace(usage=usage, other_choices=others)

    # A stream

    def _read_stream(self, made: Try, head: Head) -> Steps[Try]:
        task = self._task
        if self._plan.replaces:
            rewriter = self._live = yield from self._output.stream(head, self._reader)
        else:
            rewriter = Rewriter(task.protocol, task.request, self._reader, task.settings)
        error = yield from self._read_events(rewriter)
        yield LONG_WORK
        if error:
            rewriter.end_run()
            pieces = [piece for reading in rewriter.readings.values() for piece in reading.pieces]
            made = made._replace(usage=rewriter.stream.usage, has_shown=self.has_shown)
            return self._after_error(made, error, assembled(pieces, is_whole=False))
        if rewriter.has_broken_off:
            raise ConnectionError("the stream ended with no finish reason")
        held_back = list(rewriter.close())
        yield from self._output.send(held_back if self._live else ())
        made = made._replace(has_shown=self.has_shown)
        choices = [
            self._with_result(made, reading.result, reading.pieces, index)
            for index, reading in sorted(rewriter.readings.items())
        ]
        first, *others = choices or [made._replace(result=self._reader.read(Reply()))]
        return first._replace(usage=rewriter.stream.usage, other_choices=others)

    def _read_events(self, rewriter: Rewriter) -> Steps[ServerError | None]:
        """Read to the stream's last event, and return that if it is an error. One that cannot be read raises."""
        reader = self._task.protocol.framing.reader()
        received: bytes | None = b""
        while received is not None:
            received = yield READ_MORE
            sent: list[bytes] = []
            try:
                error = self._feed(rewriter, reader.feed(received), sent)
            finally:
                if data := self._output.due(b"".join(sent) if self._live else b""):
                    yield data
            if error or rewriter.is_whole:
                return error
        return None

    def _feed(self, rewriter: Rewriter, received: list[str], sent: list[bytes]) -> ServerError | None:
        framing = self._task.protocol.framing
        for data in received:
            moulded = rewriter.feed_data(data)
            if moulded is not None:
                sent.append(moulded)
                continue
            if data == DONE:
                rewriter.is_whole = True
                break
            event = exact_json.loads(data)
            if not isinstance(event, dict):
                raise ValueError("the server sent an event that is not a JSON object")
            error = read_error(200, event) if "error" in data and is_error(event) else None
            if error and (error.fault or event.get("error")):  # any other is an event of its protocol's
                return error
            for each in rewriter.feed(self._restored(event)):
                is_unchanged = each is event and "\n" not in data
                sent.append(framing.frame(data, event) if is_unchanged else framing.encode(each))
            rewriter.take_mould(data)
            if rewriter.is_whole:
                break
        return None

    # An error

    def _after_error(self, made: Try, error: ServerError, before: Reply) -> Try:
        """`before` is what a stream had brought until then."""
        if error.fault and error.fault.remedies and (before.text or before.reasoning or before.calls):
            error = error._replace(fault=None)  # a request that the model has answered was not refused
        items = before.origin.items if before.origin else ()
        made = made._replace(error=error, has_other_output=values.has_other_output(before.extras, items))
        text = self._quoted_in(error, before) if self._task.has_reply_to_read else None
        if text is None:
            return made
        reply = Reply(text, finish_reason="stop")
        whole = self._task.protocol.response_from_text(text, self.sent)
        return made._replace(result=self._checked(self._reader.read(reply)), pieces=[reply], whole=whole)

    def _quoted_in(self, error: ServerError, before: Reply) -> str | None:
        """The model's text, if the error quotes enough of it to read a call."""
        text = generation_in(error.body)
        if text is not None:
            return text if verdicts_of(self._reader.read(Reply(text))) else None
        tail = tail_in(error.body)
        if tail is None or before.calls:
            return None
        # A tail may begin anywhere, even inside another call's string. So it must be whole calls and nothing else.
        alone = self._reader.read(Reply(tail, finish_reason="length"))
        in_place = self._reader.read(Reply(before.text + tail, finish_reason="length"))
        is_only_calls = alone.tool_calls and not (alone.content or alone.rejected)
        return tail if is_only_calls and _functions_in(in_place) == _functions_in(alone) else None


def _functions_in(result: Extraction) -> list[object]:
    return [*(call.function for call in result.tool_calls), *result.rejected]


def _reader_for(task: TurnSetup, plan: Plan) -> ReplyReader:
    tools = task.tools
    parsing = task.settings.parsing
    if is_emulated(task, plan) or is_guided(task, plan):
        parsing["formats"] = [*select(task.settings.formats), *FORMATS]
    if Remedy.PLAIN_NAMES in plan.remedies and not is_emulated(task, plan):
        renamed = plain_names(task.request).items()
        tools = tools.with_aliases({plain: name for name, plain in renamed if name in task.tools.by_name})
    return ReplyReader(tools, parsing, task.request.choice, task.request.answer_schema, is_guided(task, plan))
