"""Starts a worker, and drains it when it is told to stop."""

import logging
import os
import re
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from turnlane.bus.presence import Presence
from turnlane.core.errors import Unavailable
from turnlane.engines.run import AgentRunner
from turnlane.features.installed import job_kinds
from turnlane.process.garbage import settle_garbage_collector
from turnlane.process.loops import start_loop
from turnlane.queue import workers
from turnlane.queue.backend import Backend
from turnlane.queue.workers import WorkerInfo
from turnlane.worker.consumer import Consumer
from turnlane.worker.context import WorkerContext
from turnlane.worker.loops.jobs import JOBS_SECONDS, JobRunner
from turnlane.worker.loops.lease_keeper import LeaseKeeper
from turnlane.worker.loops.periodic import start_periodic_tasks
from turnlane.worker.loops.sweep import SWEEP_SECONDS, Sweep
from turnlane.worker.loops.takeover import TAKEOVER_SECONDS, take_over
from turnlane.worker.loops.watchdog import WATCHDOG_SECONDS, Watchdog
from turnlane.worker.slots import Slots

log = logging.getLogger(__name__)


def run_worker(backend: Backend, runner: AgentRunner, versions: dict[str, str], concurrency: int) -> int:
    """Returns the exit status. Threads may be left running, so the caller ends the process itself."""
    stop_signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _frame: stop_signals.append(received))

    info = _introduce(backend, versions, concurrency)
    worker = WorkerContext(backend, runner, info)
    slots = Slots(worker)
    consumer = Consumer(backend.redis_url, info.worker, slots.on_wake_up)
    presence = Presence(backend.redis_url, info.worker, info.lease)
    threading.Thread(target=presence.run, name="presence", daemon=True).start()
    keeper = LeaseKeeper(backend.settings, info, lambda: presence.connected)
    watchdog = Watchdog(worker, slots, keeper)
    backend.wake_slots = slots.wake_for_replay
    job_runners = [JobRunner(worker, kind) for kind in job_kinds()]
    settle_garbage_collector()
    # A lease taken before the keeper's first heartbeat might run out before its first renewal.
    while not stop_signals and not keeper.has_started():
        watchdog.run()
    consumer.start()
    start_loop("sweep", Sweep(worker, slots, consumer).run, SWEEP_SECONDS)
    start_loop("takeover", partial(take_over, worker, slots, presence), TAKEOVER_SECONDS)
    for jobs in job_runners:
        start_loop(jobs.name, jobs.run, JOBS_SECONDS)
    start_periodic_tasks(worker)
    log.info("Worker started", extra={"worker": info.worker, "slots": info.slots, "agents": info.agents})

    while not stop_signals and consumer.is_alive and not watchdog.needs_restart:
        watchdog.run()
        time.sleep(WATCHDOG_SECONDS)
    if not stop_signals:
        log.error(
            "Worker must be restarted",
            extra={
                "hung_slots": watchdog.hung,
                "consuming": consumer.is_alive,
                "blocked_loop": watchdog.loop_is_stuck,
            },
        )
    status = 0 if stop_signals else 1

    log.info("Worker is draining", extra={"worker": info.worker, "busy_slots": len(slots.busy())})
    worker.draining = True
    threading.Thread(target=_announce_draining, args=(worker,), daemon=True).start()
    deadline = time.monotonic() + backend.settings.drain_seconds
    while len(slots.busy()) > watchdog.hung or any(jobs.busy for jobs in job_runners):
        if time.monotonic() >= deadline or len(stop_signals) > 1:
            break
        watchdog.run()
        time.sleep(WATCHDOG_SECONDS / 2)
    _within(4, partial(_hand_back, slots, job_runners))
    if worker.running_calls:
        log.info("Worker waits for running tool calls", extra={"calls": len(worker.running_calls)})
    # A call on a blocked loop will never end.
    while time.time() < max(worker.running_calls.copy().values(), default=0):
        if len(stop_signals) > 1 or watchdog.loop_is_stuck:
            break
        watchdog.run()
        time.sleep(WATCHDOG_SECONDS / 2)
    _leave(worker, keeper)
    return status


def _introduce(backend: Backend, versions: dict[str, str], concurrency: int) -> WorkerInfo:
    host, pid = socket.gethostname(), os.getpid()
    # A restarted container has the same host and pid, and must not be mistaken for the earlier worker.
    name = f"{re.sub(r'[^A-Za-z0-9.-]', '', host)[:40]}-{pid}-{secrets.token_hex(3)}"
    return WorkerInfo(
        name, host, pid, list(versions), concurrency, backend.settings.lease_seconds, list(versions.values())
    )


def _announce_draining(worker: WorkerContext) -> None:
    def announce() -> None:
        with worker.db.connect() as db:
            workers.start_draining(db, worker.info.worker)

    worker.persist(announce)


def _within(seconds: float, work: Callable[[], None]) -> None:
    """Wait at most this long for `work`. If PostgreSQL is down it is given up, and leases run out instead."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)


def _hand_back(slots: Slots, job_runners: list[JobRunner]) -> None:
    for attempt in slots.attempts():
        attempt.hand_back()
    while any(not attempt.settled for attempt in slots.attempts()):
        time.sleep(0.01)
    for jobs in job_runners:
        jobs.hand_back()


def _leave(worker: WorkerContext, keeper: LeaseKeeper) -> None:
    def retire() -> None:
        with suppress(Unavailable):
            workers.retire_worker(worker.db, worker.info.worker)

    keeper.stop()
    _within(2, retire)
    worker.backend.outbox.close()
    log.info("Worker stopped", extra={"worker": worker.info.worker})
