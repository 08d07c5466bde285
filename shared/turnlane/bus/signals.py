"""Signals: what workers tell web processes about turns, on one publish/subscribe channel."""

import logging
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import redis

from turnlane.bus.connection import Command, connect, parse

log = logging.getLogger(__name__)

# Redis drops a subscriber whose buffer fills, so a large turn is read from PostgreSQL instead.
_MAX_PAYLOAD = 100_000

Kind = Literal["status", "text", "done", "check"]


class Signal(NamedTuple):
    """`status`: it started or was queued again. `text`: the payload is a piece of the reply.
    `done`: the payload, unless empty, is the final turn. `check`: signals may have been missed."""

    kind: Kind
    # Sessions of different tenants can share a hash: it says whom to wake, and `session_pk` who may read.
    session_hash: int
    session_pk: int
    turn_id: str
    status: str = ""
    payload: str = ""


def channel_of(url: str) -> str:
    """Channels are shared by all the databases of a Redis server, and so by installations on them."""
    return f"turnlane.signals.{parse(url)['db']}"


def publish(channel: str, signal: Signal) -> Command:
    kind, session_hash, session_pk, turn_id, status, payload = signal
    payload = payload if len(payload) <= _MAX_PAYLOAD else ""
    return ("PUBLISH", channel, f"{kind} {session_hash} {session_pk} {turn_id} {status} {payload}")


class Subscriber:
    """One connection that hears every signal."""

    def __init__(self, url: str, on_signal: Callable[[Signal], None]) -> None:
        self._url = url
        self._on_signal = on_signal
        self.connected = False

    def run(self, stopped: Callable[[], bool]) -> None:
        while not stopped():
            try:
                self._listen(stopped)
            except (redis.RedisError, OSError):
                if self.connected:
                    log.warning("Lost Redis; waiting clients are served from PostgreSQL")
                self.connected = False
                time.sleep(0.5)

    def _listen(self, stopped: Callable[[], bool]) -> None:
        pool = connect(self._url, connections=1).connection_pool
        try:
            connection: Any = pool.get_connection()
            connection.send_command("SUBSCRIBE", channel_of(self._url))
            while not stopped():
                try:
                    reply = connection.read_response(disconnect_on_error=False)
                except redis.TimeoutError:
                    # A frozen server says nothing too. This read then times out as well.
                    connection.send_command("PING")
                    reply = connection.read_response()
                self.connected = True
                if reply[0] == b"message":
                    kind, session_hash, session_pk, *rest = reply[2].decode().split(" ", 5)
                    self._on_signal(Signal(kind, int(session_hash), int(session_pk), *rest))
        finally:
            pool.disconnect()
