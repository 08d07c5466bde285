"""The Celery worker: a pool of threads that consumes this worker's own queue and those of its shards."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import current_app
from celery.concurrency.thread import TaskPool
from celery.worker import WorkController
from celery.worker.control import Panel, control_command

from turnlane.bus import wake_ups
from turnlane.bus.broker import Broker
from turnlane.queue.workers import WorkerInfo

log = logging.getLogger(__name__)


class _Pool(TaskPool):  # type: ignore[misc]
    # Celery would otherwise refuse an agent that waits for the result of a task of its own.
    task_join_will_block = False

    def on_apply(self, target: Any, args: Any, _kwargs: Any, **options: Any) -> Any:
        # Celery would otherwise look for the task in the current app, which is the agents'.
        return super().on_apply(target, args, {"app": self.app}, **options)


class Consumer:
    def __init__(self, redis_url: str, info: WorkerInfo, on_wake_up: Callable[[int | None], None]) -> None:
        app = _celery_app(redis_url, wake_ups.worker_queue(info.worker))

        def wake_up(task: Any, session_pk: int | None) -> None:
            for other in task.request.get(wake_ups.OTHERS, ()):
                self.run_in_slot(partial(on_wake_up, other))
            on_wake_up(session_pk)

        app.task(wake_up, name=wake_ups.TASK, bind=True, shared=False, trail=False)
        # An app that the agents made on import is current in this thread only, and slots would miss it.
        current_app.set_default()
        # `shutdown` would skip the drain, and `cancel_consumer` would leave a shard with no consumer.
        for name in [name for name, about in Panel.meta.items() if about.type == "control"]:
            control_command(name=name)(lambda *_, **__: {"error": "Refused. Stop a worker with SIGTERM."})
        self._ready = threading.Event()
        self._controller = WorkController(
            app=app,
            hostname=info.worker,
            pool_cls=_Pool,
            concurrency=info.slots,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            ready_callback=lambda _consumer: self._ready.set(),
        )
        self._shards: set[int] = set()
        self._thread = threading.Thread(target=self._controller.start, name="celery", daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def run_in_slot(self, work: Callable[[], None]) -> None:
        """On the pool's threads, with no message: the sweep must be able to start turns while Redis is down."""
        self._controller.pool.executor.submit(work)

    def consume(self, shards: set[int]) -> None:
        if shards == self._shards or not self._ready.is_set():
            return
        consumer: Any = self._controller.consumer
        for shard in shards - self._shards:
            consumer.call_soon(consumer.add_task_queue, wake_ups.shard_queue(shard))
        for shard in self._shards - shards:
            consumer.call_soon(consumer.cancel_task_queue, wake_ups.shard_queue(shard))
        self._shards = shards
        log.info("Shards changed", extra={"shards": len(shards)})


def _celery_app(redis_url: str, own_queue: str) -> Broker:
    app = Broker(redis_url)
    app.conf.update(
        task_default_queue=own_queue,
        task_ignore_result=True,
        worker_disable_rate_limits=True,
        # Without these two settings a worker would prefetch wake-ups that it has no slot for.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        # A read-only or full Redis would otherwise kill the worker.
        broker_channel_error_retry=True,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # After a reconnect the slots would come back one at a time.
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    # Replying through a pool would resize those of the agents' apps: kombu has one limit for all.
    app.control.mailbox.producer_pool = None
    return app
