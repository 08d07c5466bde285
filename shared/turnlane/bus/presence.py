"""Telling a killed worker from a frozen or slow one: only a killed one's connections are closed.

Each worker subscribes to a channel of its own, on which nothing is sent. Redis counts the subscribers.
"""

import math
import time

import redis

from turnlane.bus.connection import connect
from turnlane.bus.subscription import Subscription


class Presence(Subscription):
    def __init__(self, url: str, worker: str, lease: float) -> None:
        super().__init__(url, _channel(worker))
        self._redis = connect(url, connections=1)
        self._lease = lease
        self._failed_at = -math.inf

    def on_failure(self) -> None:
        self._failed_at = time.monotonic()

    def absent(self, workers: list[str]) -> list[str]:
        """The workers whose Redis connection has closed. Empty if Redis cannot tell."""
        # After a restart of Redis, a frozen worker has not subscribed again.
        if time.monotonic() - self._failed_at < self._lease:
            return []
        try:
            (_, own), *others = self._redis.pubsub_numsub(self._channel, *map(_channel, workers))
        except (redis.RedisError, OSError):
            return []
        # A proxy that does not count this worker cannot be trusted about the others.
        return [worker for worker, (_, count) in zip(workers, others, strict=True) if own and not count]


def _channel(worker: str) -> str:
    return f"turnlane.present.{worker}"
