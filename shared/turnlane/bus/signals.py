"""Signals: what workers tell web processes about turns, on one publish/subscribe channel."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple, cast

from turnlane.bus.connection import Command, parse
from turnlane.bus.subscription import Subscription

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


class Subscriber(Subscription):
    """One connection that hears every signal."""

    def __init__(self, url: str, on_signal: Callable[[Signal], None]) -> None:
        super().__init__(url, channel_of(url))
        self._on_signal = on_signal

    def on_message(self, message: bytes) -> None:
        kind, session_hash, session_pk, *rest = message.decode().split(" ", 5)
        self._on_signal(Signal(cast(Kind, kind), int(session_hash), int(session_pk), *rest))

    def on_failure(self) -> None:
        if self.connected:
            log.warning("Lost Redis; waiting clients are served from PostgreSQL")
