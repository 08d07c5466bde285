"""The Celery worker: a pool of threads that consumes this worker's own queue and those of its shards."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.app.trace import setup_worker_optimizations
from celery.worker import WorkController

from turnlane.bus import wake_ups
from turnlane.store.workers import WorkerInfo

log = logging.getLogger(__name__)


class Consumer:
    def __init__(self, redis_url: str, info: WorkerInfo, on_wake_up: Callable[[int | None], None]) -> None:
        app = _celery_app(redis_url, wake_ups.worker_queue(info.worker))

        def wake_up(session_pk: int | None) -> None:
            on_wake_up(session_pk)

        app.task(wake_up, name=wake_ups.TASK, shared=False)
        setup_worker_optimizations(app, info.worker)
        self._ready = threading.Event()
        self._controller = WorkController(
            app=app,
            hostname=info.worker,
            pool_cls="threads",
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


def _celery_app(redis_url: str, own_queue: str) -> Celery:
    app = Celery("turnlane", fixups=[])
    app.conf.update(
        broker_url=redis_url.replace("unix://", "redis+socket://").replace("?db=", "?virtual_host="),
        task_default_queue=own_queue,
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
        # Without this pair a worker hoards wake-ups that it has no slot for.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        # A read-only or full Redis would otherwise kill the worker.
        broker_channel_error_retry=True,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # After a reconnect the slots would come back one at a time.
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_transport_options={
            # With it, a restart of Redis kills a busy worker. The sweep recovers lost wake-ups anyway.
            "ack_emulation": False,
            # Each priority step is one more list to poll for every shard.
            "priority_steps": [0],
            # The defaults never time out on a frozen Redis.
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            **({} if redis_url.startswith("unix") else {"socket_keepalive": True}),
        },
    )
    return app
