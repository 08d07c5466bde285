"""The Celery worker: one thread that consumes wake-ups from this worker's shards, and passes them on."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from celery import bootsteps, current_app
from celery.worker.control import control_command

from turnlane.bus import wake_ups
from turnlane.bus.broker import Broker
from turnlane.bus.celery_internals import InlinePool, reply_without_a_pool

log = logging.getLogger(__name__)

# All that `celery control` offers. `shutdown` would skip the drain, and `cancel_consumer` would orphan a shard.
REFUSED_COMMANDS = (
    "add_consumer",
    "autoscale",
    "cancel_consumer",
    "disable_events",
    "election",
    "enable_events",
    "heartbeat",
    "pool_grow",
    "pool_restart",
    "pool_shrink",
    "rate_limit",
    "revoke",
    "revoke_by_stamped_headers",
    "shutdown",
    "terminate",
    "time_limit",
)


class Consumer:
    def __init__(self, redis_url: str, worker: str, on_wake_up: Callable[[list[int]], None]) -> None:
        """Nothing is taken from Redis while `on_wake_up` runs, and `celery inspect` waits for it."""
        self._app = _celery_app(redis_url, wake_ups.worker_queue(worker))

        def wake_up(*session_pks: int) -> None:
            on_wake_up(list(session_pks))

        self._app.task(wake_up, name=wake_ups.TASK, shared=False, trail=False)
        # An app that the agents made on import is current in this thread only, and slots would miss it.
        current_app.set_default()
        for name in REFUSED_COMMANDS:
            control_command(name=name)(lambda *_, **__: {"error": "Refused. Stop a worker with SIGTERM."})
        # Celery's own consumer, once it has connected.
        self._consumer: Any = None
        self._app.steps["consumer"].add(_once_connected(self._set_consumer))
        self._controller = self._app.WorkController(
            hostname=worker,
            pool_cls=InlinePool,
            concurrency=1,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        self._shards: set[int] = set()
        self._thread = threading.Thread(target=self._run, name="celery", daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def consume(self, shards: set[int]) -> None:
        if shards == self._shards or not (consumer := self._consumer):
            return
        for shard in shards - self._shards:
            consumer.hub.call_soon(consumer.add_task_queue, wake_ups.shard_queue(shard))
        for shard in self._shards - shards:
            consumer.hub.call_soon(consumer.cancel_task_queue, wake_ups.shard_queue(shard))
        self._shards = shards
        log.info("Shards changed", extra={"shards": len(shards)})

    def _set_consumer(self, consumer: Any) -> None:
        self._consumer = consumer

    def _run(self) -> None:
        # Celery looks for a task in the thread's current app. No agent's code runs on this thread.
        self._app.set_current()
        self._controller.start()


def _once_connected(callback: Callable[[Any], None]) -> type:
    """A bootstep that passes Celery's consumer to the callback, when queues can be added to it."""

    class Connected(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, consumer: Any) -> None:
            callback(consumer)

    return Connected


def _celery_app(redis_url: str, own_queue: str) -> Broker:
    app = Broker(redis_url)
    app.conf.update(
        task_default_queue=own_queue,
        task_ignore_result=True,
        worker_disable_rate_limits=True,
        # No limit is needed, since a task runs on the thread that would fetch the next.
        worker_prefetch_multiplier=0,
        # A read-only or full Redis would otherwise kill the worker.
        broker_channel_error_retry=True,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    reply_without_a_pool(app)
    return app
