"""Turnlane's Celery app. It shares its process with the agents' own apps, and must leave them alone."""
# mypy: disable-error-code="arg-type, assignment, attr-defined, no-untyped-call"

import time
from typing import Any

import hiredis
from celery import Celery
from celery.loaders.base import BaseLoader
from kombu import Connection
from kombu.transport import redis

from turnlane.bus.connection import parse

# Without timeouts a worker would wait for ever on a frozen Redis, or on a connection that has gone silent.
_TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 2, "health_check_interval": 25}


class Transport(redis.Transport):
    """Lets redis-py read the URL. kombu misreads many, and verifies no certificate."""

    can_parse_url = True

    class Channel(redis.Channel):
        # With ack emulation, a restart of Redis kills a busy worker. The sweep recovers lost wake-ups anyway.
        ack_emulation = False
        # Each priority step is one more list to poll for every shard.
        priority_steps = [0]  # noqa: RUF012

        def _brpop_start(self, timeout: Any = None) -> None:
            """Like kombu's method, but it encodes the 65 queue names in C. This runs before every message."""
            if queues := self._queue_cycle.consume(len(self._active_queues)):
                self._in_poll, self._brpop_sent_at = self.client.connection, time.monotonic()
                command = hiredis.pack_command(("BRPOP", *queues, timeout or self.brpop_timeout or 0))
                self.client.connection.send_packed_command([command])

        def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
            options = _TIMEOUTS | parse(self.connection.client.password)
            self.connection_class = options.get("connection_class", self.connection_class)
            # kombu subclasses the connection class, so that it is told of disconnections.
            return options | {"connection_class": super()._connparams(asynchronous)["connection_class"]}


class _Loader(BaseLoader):  # type: ignore[misc]
    def read_configuration(self) -> None:
        """CELERY_CONFIG_MODULE is meant for the agents' apps."""


class Broker(Celery):  # type: ignore[misc]
    """Celery prefers its environment variables to any setting, so these overrides use no settings."""

    backend_cls = "disabled"

    def __init__(self, redis_url: str) -> None:
        super().__init__("turnlane", loader=_Loader, set_as_current=False, fixups=[])
        self._redis_url = redis_url
        # Another app on the same Redis would otherwise list these workers, and send them its commands.
        self.conf.control_exchange = "turnlane"

    def connection_for_read(self, *_: Any, **__: Any) -> Connection:
        # The URL goes as the password, which is kept out of logs and of `celery inspect stats`.
        return Connection("Redis", password=self._redis_url, transport=f"{__name__}:Transport")

    connection_for_write = connection_for_read
