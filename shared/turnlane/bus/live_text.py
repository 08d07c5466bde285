"""The text of a reply while it is being written: a capped, expiring Redis stream for each attempt."""

import threading
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import orjson
import redis

from turnlane.bus.connection import Command
from turnlane.bus.outbox import Outbox
from turnlane.bus.signals import Signal, publish

LIFETIME = timedelta(minutes=10)
_SECONDS = int(LIFETIME.total_seconds())
_MAX_PIECES = 20_000


class Piece(NamedTuple):
    attempt: int
    # Counts the assistant messages within the attempt. Each starts again at offset 0.
    part: int
    offset: int
    text: str

    @classmethod
    def parse(cls, payload: str | bytes) -> "Piece":
        return cls(*orjson.loads(payload))


class TextWriter:
    """Gathers an attempt's text, which the outbox takes whenever it next sends."""

    def __init__(self, outbox: Outbox, channel: str, about: Signal, attempt: int) -> None:
        self._outbox = outbox
        self._channel = channel
        self._about = about
        self._attempt = attempt
        self._key = _key(about.turn_id, attempt)
        self._lock = threading.Lock()
        self._part = 0
        self._sent = ""
        self._unsent: list[str] = []
        # Commands for parts that have ended. If sent at once, a `_take` queued earlier could overtake them.
        self._ended_parts: list[Command] = []
        self._failures = outbox.failures
        self._closed = False

    def write(self, text: str) -> None:
        with self._lock:
            if self._closed:
                return
            self._unsent.append(text)
            if len(self._unsent) == 1:
                self._outbox.send_soon(self._take)

    def start_part(self) -> None:
        with self._lock:
            if not self._closed:
                self._ended_parts = self._commands()
                self._part, self._sent = self._part + 1, ""

    def close(self) -> None:
        """Delete the live text. A finished reply is in PostgreSQL, and an abandoned one must not be kept."""
        with self._lock:
            if not self._closed:
                self._closed = True
                last_signals = [command for command in self._commands() if command[0] == "PUBLISH"]
                self._outbox.send([*last_signals, ("DEL", self._key)])

    def _take(self) -> list[Command]:
        with self._lock:
            return self._commands()

    def _commands(self) -> list[Command]:
        earlier, self._ended_parts = self._ended_parts, []
        if not self._unsent:
            return earlier
        # After a failed send, start again from the top: readers skip what they have, but stop at a gap.
        offset = len(self._sent) if self._failures == self._outbox.failures else 0
        self._failures = self._outbox.failures
        self._sent += "".join(self._unsent)
        self._unsent.clear()
        payload = orjson.dumps((self._attempt, self._part, offset, self._sent[offset:])).decode()
        return [
            *earlier,
            ("XADD", self._key, "MAXLEN", "~", _MAX_PIECES, "*", "piece", payload),
            ("EXPIRE", self._key, _SECONDS),
            publish(self._channel, self._about._replace(kind="text", payload=payload)),
        ]


def read_pieces(client: redis.Redis, turn_id: str, attempt: int) -> list[Piece]:
    try:
        entries: Any = client.xrange(_key(turn_id, attempt))
    except (redis.RedisError, OSError):
        return []
    return [Piece.parse(fields[b"piece"]) for _, fields in entries]


def forget(attempts: Mapping[str, int], running: list[str]) -> list[Command]:
    """Drop these turns' text. A plain value in a running one's place makes its worker's next write fail."""
    keys = [_key(turn_id, number + 1) for turn_id, count in attempts.items() for number in range(count)]
    blocked = [_key(turn_id, attempts[turn_id]) for turn_id in running if turn_id in attempts]
    commands: list[Command] = [("SET", key, "", "EX", _SECONDS) for key in blocked]
    return commands + [("DEL", key) for key in keys if key not in blocked]


def _key(turn_id: str, attempt: int) -> str:
    return f"turnlane.text.{turn_id}.{attempt}"
