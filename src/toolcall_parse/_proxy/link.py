"""A turn among many: its work is done in a thread, and its caller hears from us while a retry runs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import httpx

from .._turn.steps import Step
from .._wrap.link import AsyncLink

T = TypeVar("T")

_BEAT_SECONDS = 0.9
# Threads start as they are needed. With only a few, that many slow requests would stall all the others.
_threads = ThreadPoolExecutor(max_workers=256, thread_name_prefix="turn")


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


class ProxyLink(AsyncLink, httpx.AsyncByteStream):
    _library = httpx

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

    async def _next(self, answer: object) -> Step | None:
        """Any step may compile schemas or patterns, or validate for seconds."""
        return await in_thread(lambda: self._advance(answer))
