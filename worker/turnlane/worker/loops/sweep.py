"""The sweep: compares this worker with PostgreSQL several times a second.

It follows the live workers to find its shards, stops attempts whose fence has moved, frees leases that no
slot is working on, and wakes idle slots, jobs and periodic tasks when they have work.
"""

import logging
import time
from contextlib import suppress

from turnlane.core.ids import shard_owner
from turnlane.queue import workers
from turnlane.queue.claim import LeaseLost
from turnlane.queue.finish import requeue_turn
from turnlane.worker.consumer import Consumer
from turnlane.worker.context import OVERDUE_SECONDS, WorkerContext
from turnlane.worker.slots import Slots

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25

Lease = tuple[int, int]


class Sweep:
    def __init__(self, worker: WorkerContext, slots: Slots, consumer: Consumer) -> None:
        self._worker = worker
        self._slots = slots
        self._consumer = consumer
        self._peers: list[str] | None = None
        self._shards: set[int] = set()
        self._seen_at: dict[Lease, float] = {}

    def run(self) -> None:
        worker = self._worker
        # Listed first: an attempt that starts during the overview would look as if it had no lease.
        running = self._slots.attempts()
        started = time.monotonic()
        overview = workers.read_overview(worker.db, worker.info, OVERDUE_SECONDS)
        if time.monotonic() - started > worker.info.lease / 2:
            # PostgreSQL stalled, and other workers could not renew either.
            worker.db.failed_at = time.monotonic()

        for attempt in running:
            if (attempt.claim.session_pk, attempt.claim.fence) not in overview.leases:
                attempt.abandon()
        self._free_unused(overview.leases)
        self._follow(overview.workers)
        self._slots.overdue = overview.overdue
        if overview.overdue and not worker.draining:
            self._slots.wake()
        if overview.any_late:
            worker.peers_are_late.set()
        for name in overview.due:
            worker.due[name].set()
        if not (overview.leases or overview.overdue or overview.any_late or overview.due):
            # An idle worker sweeps half as often, since sweeping is most of its CPU time.
            time.sleep(SWEEP_SECONDS)

    def _follow(self, peers: list[str]) -> None:
        if peers != self._peers:
            me, shards = self._worker.info.worker, self._worker.backend.shards
            self._shards = {shard for shard in range(shards) if shard_owner(shard, peers) == me}
            self._peers = peers
            self._worker.backend.wake_ups.workers = tuple(peers)
        self._consumer.consume(self._shards)

    def _free_unused(self, leases: set[Lease]) -> None:
        """Release leases that no slot has, as when the answer to a claim was lost. They would be renewed for ever."""
        now = time.monotonic()
        self._seen_at = {lease: self._seen_at.get(lease, now) for lease in leases}
        unused = set(leases)
        # A slot that has been waiting for PostgreSQL since before a lease appeared may be about to get it.
        oldest_call = now
        for slot in self._slots.busy():
            attempt = slot.attempt
            if attempt is None:
                oldest_call = min(oldest_call, slot.since)
                continue
            if not attempt.settled:
                unused.discard((attempt.claim.session_pk, attempt.claim.fence))
            if attempt.settling_since is not None and attempt.deadline is None:
                oldest_call = min(oldest_call, attempt.settling_since)
        for lease in unused:
            if self._seen_at[lease] < oldest_call:
                with suppress(LeaseLost):
                    requeue_turn(self._worker.db, *lease)
                    log.warning("Freed a lease that no slot was using")
