"""Wake-ups: Celery tasks that say "look at this session". They carry an id, and may be lost or doubled."""
# mypy: disable-error-code="attr-defined, no-untyped-call"

import random
from typing import Any

from kombu import Connection, Producer, uuid
from kombu.transport import virtual

from turnlane.bus.outbox import Outbox
from turnlane.core.jsonio import dumps

TASK = "turnlane.wake_up"
# A queue that nobody consumes must not grow for ever. The sweep finds whatever is cut off.
_MAX_QUEUED = 1000
_TRIM_CHANCE = 0.05


def shard_queue(shard: int) -> str:
    return f"turnlane.shard.{shard}"


def worker_queue(worker: str) -> str:
    return f"turnlane.worker.{worker}"


class _OutboxTransport(virtual.Transport):
    """Sends through the outbox. kombu's own Redis transport would make the caller wait for Redis."""

    class Channel(virtual.Channel):
        def _put(self, queue: str, message: Any, **_: Any) -> None:
            self.connection.client.transport_options["outbox"].send([("LPUSH", queue, dumps(message))])


class WakeUps:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        connection = Connection(transport=_OutboxTransport, transport_options={"outbox": outbox})
        self._producer = Producer(connection.channel())

    def wake_session(self, shard: int, session_pk: int) -> None:
        self._publish(queue := shard_queue(shard), session_pk)
        if random.random() < _TRIM_CHANCE:
            self._outbox.send([("LTRIM", queue, 0, _MAX_QUEUED - 1)])

    def _publish(self, queue: str, session_pk: int) -> None:
        # Celery's task protocol: the body is the arguments, the keyword arguments and the workflow.
        self._producer.publish(([session_pk], {}, {}), queue, headers={"task": TASK, "id": uuid()})
