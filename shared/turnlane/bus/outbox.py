"""Sends commands to Redis from a thread of its own, many to a round trip.

No request or turn waits for Redis, and what cannot be sent is dropped: PostgreSQL has all that matters.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis

from turnlane.bus.connection import Command, connect

log = logging.getLogger(__name__)

_LINGER_SECONDS = 0.025


class Outbox:
    def __init__(self, url: str) -> None:
        self._connection: Any = connect(url, connections=1).connection_pool.make_connection()
        self._items: deque[list[Command] | Callable[[], list[Command]]] = deque()
        self._waiting = threading.Event()
        self._urgent = threading.Event()
        self._closed = False
        # How many batches have been dropped.
        self.failures = 0
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)
        self._thread.start()

    def send(self, commands: list[Command]) -> None:
        self._items.append(commands)
        if not self._urgent.is_set():
            self._urgent.set()
        self._wake()

    def send_soon(self, make_commands: Callable[[], list[Command]]) -> None:
        """For what gains by a short wait: `make_commands` is called at the moment of sending."""
        self._items.append(make_commands)
        self._wake()

    def close(self) -> None:
        """Send what is left."""
        self._closed = True
        self.send([])
        self._thread.join(timeout=3)
        self._connection.disconnect()

    def _wake(self) -> None:
        if not self._waiting.is_set():
            self._waiting.set()

    def _run(self) -> None:
        healthy = True
        while self._items or not self._closed:
            self._waiting.wait()
            self._urgent.wait(_LINGER_SECONDS)
            self._urgent.clear()
            self._waiting.clear()
            commands: list[Command] = []
            for _ in range(len(self._items)):
                item = self._items.popleft()
                commands += item() if callable(item) else item
            try:
                if commands:
                    self._send(commands)
                    healthy = True
            except (redis.RedisError, OSError) as error:
                self.failures += 1
                if healthy:
                    log.warning("Redis is not answering", extra={"error": type(error).__name__})
                healthy = False

    def _send(self, commands: list[Command]) -> None:
        """On the connection itself, since a pipeline costs more than the rest of a turn's use of Redis."""
        connection = self._connection
        was_open = connection.is_connected
        try:
            connection.send_packed_command(connection.pack_commands(commands), check_health=False)
            for _ in commands:
                with suppress(redis.ResponseError):
                    connection.read_response()
        except redis.ConnectionError:
            connection.disconnect()
            if not was_open:
                raise
            # A restart of Redis has closed it. Everything sent here is harmless twice.
            self._send(commands)
