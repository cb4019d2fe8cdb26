"""Caches for what a caller sends, which may be of any size. A count of entries would not bound their memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sized
from typing import Generic, TypeVar

K = TypeVar("K", bound=Sized)
V = TypeVar("V")

_MAX_BYTES = 4 << 20
_BYTES_OF_AN_ENTRY = 4 << 10
"""What even the smallest is taken to hold, once it is compiled."""


class BoundedCache(Generic[K, V]):
    """Drops its oldest entries when they are too large together. The newest always stays."""

    def __init__(self) -> None:
        self._values: dict[K, V] = {}
        self._sizes: dict[K, int] = {}
        self._total = 0
        self._lock = threading.Lock()
        self.get = self._values.get

    def __len__(self) -> int:
        return len(self._values)

    def put(self, key: K, value: V, size: int = 0) -> None:
        """`size` is that of the value, unless the key stands for it."""
        with self._lock:
            self._drop(key)
            self._values[key] = value
            self._sizes[key] = max(len(key) + size, _BYTES_OF_AN_ENTRY)
            self._total += self._sizes[key]
            while self._total > _MAX_BYTES and len(self._sizes) > 1:
                self._drop(next(iter(self._sizes)))

    def drop(self, key: K) -> None:
        with self._lock:
            self._drop(key)

    def _drop(self, key: K) -> None:
        self._values.pop(key, None)
        self._total -= self._sizes.pop(key, 0)


def cached(build: Callable[[K], V]) -> Callable[[K], V]:
    """For a function that builds something from its text."""
    cache: BoundedCache[K, V] = BoundedCache()

    def look_up(key: K) -> V:
        value = cache.get(key)
        if value is None:
            value = build(key)
            cache.put(key, value)
        return value

    return look_up
