"""A turn among many. Its work is done in a thread, so that it stalls no other.

A trip to a thread costs more than a chunk's work. So each trip takes all that the server has sent, and brings back all
that there is to send on.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import httpx

from .._turn.steps import ReadMore, Step
from .._wrap.driver import AsyncDriver

T = TypeVar("T")

_BEAT_SECONDS = 0.9
_MAX_READ_AHEAD = 64
# Threads start as they are needed. With only a few, that many slow requests would stall all the others.
_threads = ThreadPoolExecutor(max_workers=256, thread_name_prefix="turn")


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


class _ReadAhead:
    """Reads a response's body while the turn works on its earlier pieces."""

    def __init__(self, body: AsyncIterator[bytes]) -> None:
        self._queue: asyncio.Queue[bytes | Exception | None] = asyncio.Queue(_MAX_READ_AHEAD)
        self._end: list[Exception | None] = []
        """How the body ended, once that has been taken from the queue."""
        self._task = asyncio.create_task(self._read(body))

    async def take(self) -> bytes | None:
        """All that has arrived, or `None` at the end. An error comes after the bytes before it."""
        pieces: list[bytes] = []
        while not self._end and not (pieces and self._queue.empty()):
            item = await self._queue.get()
            if isinstance(item, bytes):
                pieces.append(item)
            else:
                self._end.append(item)
        if pieces:
            return b"".join(pieces)
        if self._end[0]:
            raise self._end[0]
        return None

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _read(self, body: AsyncIterator[bytes]) -> None:
        try:
            async for piece in body:
                await self._queue.put(piece)
        except Exception as error:
            await self._queue.put(error)
        else:
            await self._queue.put(None)


class ProxyDriver(AsyncDriver, httpx.AsyncByteStream):
    _library = httpx
    _read_ahead: _ReadAhead | None = None
    _ready: deque[Step | Exception | None] | None = None
    """The steps that the last trip brought back."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        answer: object = None
        try:
            while (step := await self._next(answer)) is not None:
                if isinstance(step, bytes):
                    answer = yield step
                elif self._turn.is_retrying:
                    # This wait is of our making. In any other, the caller must be able to notice a silent server.
                    waiting = asyncio.ensure_future(self._try(step))
                    try:
                        while not (await asyncio.wait([waiting], timeout=_BEAT_SECONDS))[0]:
                            yield self._turn.output.beat()
                    finally:
                        waiting.cancel()
                    answer = waiting.result()
                else:
                    answer = await self._try(step)
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        read_ahead, self._read_ahead = self._read_ahead, None
        try:
            if read_ahead:
                await read_ahead.stop()
        finally:
            await super().aclose()

    async def _perform(self, step: Step | None) -> object:
        if not isinstance(step, ReadMore):
            return await super()._perform(step)
        self._read_ahead = self._read_ahead or _ReadAhead(self._response.aiter_bytes())
        return await self._read_ahead.take()

    async def _next(self, answer: object) -> Step | None:
        """Any step may compile schemas or patterns, or validate for seconds."""
        if not self._ready:
            self._ready = await in_thread(partial(self._advance_past_output, answer))
        step = self._ready.popleft()
        if isinstance(step, Exception):
            raise step
        return step

    def _advance_past_output(self, answer: object) -> deque[Step | Exception | None]:
        """Bytes for the caller need no answer, so the turn can go on at once."""
        steps: deque[Step | Exception | None] = deque([self._advance(answer)])
        try:
            while isinstance(steps[-1], bytes):
                steps.append(self._advance(None))
        except Exception as error:
            steps.append(error)
        return steps
