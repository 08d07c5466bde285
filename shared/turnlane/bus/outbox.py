"""Sends commands to Redis from a thread of its own, many to a round trip.

No request or turn waits for Redis, and what cannot be sent is dropped: PostgreSQL has all that matters.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, cast

import hiredis
import redis

from turnlane.bus.connection import Command, connect

log = logging.getLogger(__name__)

_LINGER_SECONDS = 0.01
_WARN_SECONDS = 60
# redis-py looks at each argument in Python before it calls this, which was an eighth of a streaming worker's time.
_pack = cast(Callable[[Command], bytes], hiredis.pack_command)


class Outbox:
    def __init__(self, url: str) -> None:
        self._connection: Any = connect(url, connections=1).connection_pool.make_connection()
        self._urgent: deque[list[Command]] = deque()
        self._lingering: deque[Callable[[], list[Command]]] = deque()
        # When the commands given to `send_soon` will be sent.
        self._due: float | None = None
        self._work = threading.Event()
        self._closed = False
        self._warned_at = -math.inf
        # How many batches have been dropped.
        self.failures = 0
        # Called on the outbox's thread. What it sends goes out in the same round trip.
        self.before_sending: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)
        self._thread.start()

    def send(self, commands: list[Command]) -> None:
        self._urgent.append(commands)
        if threading.get_ident() != self._thread.ident:
            self._work.set()

    def send_soon(self, make_commands: Callable[[], list[Command]]) -> None:
        """Send after a short delay, so `send` may overtake it. `make_commands` is called at that time."""
        self._lingering.append(make_commands)
        if self._due is None:
            self._work.set()

    def close(self) -> None:
        """Send what is left."""
        self._closed = True
        self._work.set()
        self._thread.join(timeout=3)
        self._connection.disconnect()

    def _run(self) -> None:
        healthy, last_round = True, False
        while not last_round:
            self._work.wait(None if self._due is None else max(self._due - time.monotonic(), 0))
            self._work.clear()
            last_round = self._closed
            try:
                if commands := self._take(everything=last_round):
                    self._send(commands)
                    if not healthy:
                        log.info("Redis is answering again")
                    healthy = True
            except (redis.RedisError, OSError) as error:
                self.failures += 1
                if healthy:
                    log.warning("Redis is not answering", extra={"error": type(error).__name__})
                healthy = False

    def _take(self, everything: bool) -> list[Command]:
        commands: list[Command] = []
        now = time.monotonic()
        if everything or (self._due is not None and self._due <= now):
            self._due = None
            for _ in range(len(self._lingering)):
                commands += self._lingering.popleft()()
        if self._lingering and self._due is None:
            self._due = now + _LINGER_SECONDS
        self.before_sending()
        for _ in range(len(self._urgent)):
            commands += self._urgent.popleft()
        return commands

    def _send(self, commands: list[Command]) -> None:
        """Send on the connection itself, since a pipeline costs more than the rest of a turn's use of Redis."""
        connection = self._connection
        was_open = connection.is_connected
        try:
            # One write for all: each write releases the GIL, which is slow to get back among 100 busy threads.
            connection.send_packed_command([b"".join(map(_pack, commands))], check_health=False)
            for _ in commands:
                try:
                    connection.read_response()
                except redis.ResponseError as error:
                    self._note_refusal(error)
        except redis.ConnectionError:
            connection.disconnect()
            if not was_open:
                raise
            # A restart of Redis has closed it. Everything sent here is harmless twice.
            self._send(commands)

    def _note_refusal(self, error: redis.ResponseError) -> None:
        # An erasure blocks a key on purpose. Other error messages may quote the command, and so a reply.
        if "WRONGTYPE" not in str(error) and time.monotonic() - self._warned_at > _WARN_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("Redis refuses writes", extra={"error": type(error).__name__})
