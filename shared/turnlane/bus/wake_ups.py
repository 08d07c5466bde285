"""Wake-ups: Celery tasks that say "look at this session". They carry ids, and may be lost or doubled."""
# mypy: disable-error-code="attr-defined, no-untyped-call"

import random
from collections import deque
from functools import lru_cache
from typing import Any

from kombu import Connection, Producer, uuid
from kombu.transport import virtual

from turnlane.bus.outbox import Outbox
from turnlane.core.ids import shard_owner
from turnlane.core.jsonio import dumps

TASK = "turnlane.wake_up"
# The header that lists the rest of a burst's sessions.
OTHERS = "other_sessions"
# A queue that nobody consumes must not grow for ever. The sweep finds whatever is cut off.
_MAX_QUEUED = 1000
_TRIM_CHANCE = 0.05
_MAX_BURST = 32

_owner = lru_cache(4096)(shard_owner)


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
    """Sessions that are woken at the same moment, and whose shards have one owner, share a task."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        connection = Connection(transport=_OutboxTransport, transport_options={"outbox": outbox})
        self._producer = Producer(connection.channel())
        self._waiting: deque[tuple[int, int]] = deque()
        # The live workers. If this is out of date, a session only runs on a worker with a cold cache.
        self.workers: tuple[str, ...] = ()
        outbox.before_sending = self._publish_waiting

    def wake_session(self, shard: int, session_pk: int) -> None:
        self._waiting.append((shard, session_pk))
        self._outbox.send([])

    def _publish_waiting(self) -> None:
        bursts: dict[object, list[tuple[int, int]]] = {}
        for _ in range(len(self._waiting)):
            shard, _ = waiting = self._waiting.popleft()
            bursts.setdefault(_owner(shard, self.workers) or shard, []).append(waiting)
        for burst in bursts.values():
            for first in range(0, len(burst), _MAX_BURST):
                self._publish(burst[first][0], *(pk for _, pk in burst[first : first + _MAX_BURST]))

    def _publish(self, shard: int, session_pk: int, *others: int) -> None:
        # Release 0.1.0 ignores a header that it does not know, and would fail on a second argument.
        headers = {"task": TASK, "id": uuid(), OTHERS: others}
        # Celery's task protocol: the body is the arguments, the keyword arguments and the workflow.
        self._producer.publish(([session_pk], {}, {}), queue := shard_queue(shard), headers=headers)
        if random.random() < _TRIM_CHANCE:
            self._outbox.send([("LTRIM", queue, 0, _MAX_QUEUED - 1)])
