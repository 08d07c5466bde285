"""A short-lived cache for look-ups that every request would otherwise repeat."""

import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_ENTRIES = 10_000


class Expiring(Generic[K, V]):
    def __init__(self, load: Callable[[K], V], seconds: float) -> None:
        self._load = load
        self._seconds = seconds
        self._entries: dict[K, tuple[float, V]] = {}

    def get(self, key: K) -> V:
        now = time.monotonic()
        entry = self._entries.get(key)
        if entry is None or entry[0] <= now:
            if len(self._entries) >= _MAX_ENTRIES:
                self._entries.clear()
            entry = self._entries[key] = (now + self._seconds, self._load(key))
        return entry[1]
