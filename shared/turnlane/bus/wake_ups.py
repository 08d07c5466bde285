"""Wake-ups: Celery tasks that say "look at this session". They carry ids, and may be lost or doubled."""
# mypy: disable-error-code="no-untyped-call"

import random
from collections import deque
from uuid import uuid4

from turnlane.bus.celery_internals import producer_to
from turnlane.bus.outbox import Outbox
from turnlane.core.ids import shard_owner
from turnlane.core.jsonio import dumps

TASK = "turnlane.wake_up"
# A queue that nobody consumes must not grow for ever. The sweep finds whatever is cut off.
_MAX_QUEUED = 1000
_TRIM_CHANCE = 0.05
_MAX_BURST = 32


def shard_queue(shard: int) -> str:
    return f"turnlane.shard.{shard}"


def worker_queue(worker: str) -> str:
    return f"turnlane.worker.{worker}"


class WakeUps:
    """Sessions that are woken at the same moment, and whose shards have one owner, share a task."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._producer = producer_to(lambda queue, message: outbox.send([("LPUSH", queue, dumps(message))]))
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
            bursts.setdefault(shard_owner(shard, self.workers) or shard, []).append(waiting)
        for burst in bursts.values():
            for first in range(0, len(burst), _MAX_BURST):
                self._publish(burst[first][0], [pk for _, pk in burst[first : first + _MAX_BURST]])

    def _publish(self, shard: int, session_pks: list[int]) -> None:
        queue = shard_queue(shard)
        # Celery's task protocol: the body is the arguments, the keyword arguments and the workflow.
        self._producer.publish((session_pks, {}, {}), queue, headers={"task": TASK, "id": str(uuid4())})
        if random.random() < _TRIM_CHANCE:
            self._outbox.send([("LTRIM", queue, 0, _MAX_QUEUED - 1)])
