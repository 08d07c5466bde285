"""Claims the due jobs of one kind, runs them on threads of their own, and keeps their leases meanwhile."""

import logging
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from turnlane.core.errors import Unavailable
from turnlane.features.description import JobKind
from turnlane.queue.jobs import Job, claim_jobs, renew_jobs
from turnlane.worker.context import WorkerContext

log = logging.getLogger(__name__)

# Between rounds, so that a busy worker claims several jobs with each query.
JOBS_SECONDS = 0.002
MAX_HELD = 128
MAX_FOR_A_TARGET = 32
_RENEWALS_PER_LEASE = 5


class JobRunner:
    def __init__(self, worker: WorkerContext, kind: JobKind) -> None:
        self.name = kind.name
        self._worker = worker
        self._handle = kind.handler(worker.backend)
        self._due = worker.due[kind.name]
        self._threads = ThreadPoolExecutor(kind.threads, thread_name_prefix=kind.name)
        self._held: set[Job] = set()
        self._renewed_at = 0.0
        self._round = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._held)

    def run(self) -> None:
        """One round, after waiting for a reason to look."""
        self._due.wait(self._worker.info.lease / _RENEWALS_PER_LEASE if self._held else None)
        self._due.clear()
        with self._round:
            self._renew()
            if not self._worker.draining and self._claim():
                self._due.set()

    def hand_back(self) -> None:
        """Let other workers have what is unfinished, without waiting for its lease."""
        with self._round, suppress(Unavailable):
            held, self._held = self._held.copy(), set()
            for job in held:
                job.lease_until = 0
            if held:
                renew_jobs(self._worker.db, held, 0)

    def _renew(self) -> None:
        now, lease, held = time.monotonic(), self._worker.info.lease, self._held.copy()
        if held and now - self._renewed_at >= lease / _RENEWALS_PER_LEASE:
            renew_jobs(self._worker.db, held, lease)
            self._renewed_at = now

    def _claim(self) -> bool:
        """Returns whether more may be due."""
        held = self._held.copy()
        free = MAX_HELD - len(held)
        if not free:
            return False
        # One tenant may have at most three quarters of the places, however many slow targets it has.
        full = [tenant for tenant, count in Counter(job.tenant for job in held).items() if count >= 3 * free]
        # One target may have no more places than its tenant has left, so a few slow ones cannot take them all.
        room = max(free if full else free - MAX_HELD // 4, 1)
        limit = max(room // 4, 1)
        jobs = claim_jobs(
            self._worker.db,
            self.name,
            limit=limit,
            each=min(MAX_FOR_A_TARGET, room),
            busy=Counter(job.target for job in held),
            full_tenants=full,
            lease=self._worker.info.lease,
        )
        for job in jobs:
            self._held.add(job)
            self._threads.submit(self._do, job)
        return len(jobs) == limit

    def _do(self, job: Job) -> None:
        """Run one job. If it fails it is no longer renewed, so it is claimed again when its lease has run out."""
        try:
            self._handle(job)
        except Unavailable:
            pass
        except Exception:
            log.exception("A job failed", extra={"kind": self.name, "job": job.pk, "tenant": job.tenant})
        finally:
            self._held.discard(job)
            self._due.set()
