"""What every thread of a worker shares."""

import heapq
import threading
import time
from collections.abc import Callable

from turnlane.engines.run import AgentRunner
from turnlane.features.description import JobKind, Periodic
from turnlane.features.installed import job_kinds, periodic_tasks
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim, Claimant
from turnlane.queue.persisting import T, persist
from turnlane.queue.workers import WorkerInfo
from turnlane.worker.attempt_files import AttemptFiles
from turnlane.worker.history_cache import HistoryCache

# How long a ready session waits for its shard's owner before any worker may take it.
OVERDUE_SECONDS = 0.5
# Anything due later is left to the sweep, whose delay no longer matters by then.
_MAX_TIMER_SECONDS = 120


class WorkerContext:
    def __init__(self, backend: Backend, runner: AgentRunner, info: WorkerInfo) -> None:
        self.backend = backend
        self.db = backend.db
        self.runner = runner
        self.info = info
        self.claimant = Claimant(info.worker, info.agents, info.lease)
        self.histories = HistoryCache(backend.db, backend.signer)
        self.files = AttemptFiles(backend)
        self.draining = False
        # The calls that must not run twice and have not ended, each with the time at which it is given up.
        self.running_calls: dict[str, float] = {}
        self._background: list[JobKind | Periodic] = [*job_kinds(), *periodic_tasks()]
        # By the name of a kind of job or of a periodic task: set when it has work.
        self.due = {work.name: threading.Event() for work in self._background}
        self.peers_are_late = threading.Event()
        self._timers: list[tuple[float, int, int]] = []
        self._timers_lock = threading.Lock()

    @property
    def may_take_over(self) -> bool:
        """False for one lease after an outage of PostgreSQL, so that other workers have time to renew theirs."""
        return time.monotonic() - self.db.failed_at > self.info.lease

    def persist(self, write: Callable[[], T], *, may_give_up_on: Claim | None = None) -> T:
        return persist(self.db, write, may_give_up_on=may_give_up_on)

    def note_ended(self, claim: Claim) -> None:
        """Wake whatever the end of this turn has left work for, ahead of the next sweep."""
        for work in self._background:
            if work.after and work.after(claim):
                self.due[work.name].set()

    def wake_in(self, seconds: float | None, session_hash: int, session_pk: int) -> None:
        if seconds is None or seconds > _MAX_TIMER_SECONDS:
            return
        if seconds <= 0:
            self.backend.wake(session_hash, session_pk)
            return
        with self._timers_lock:
            heapq.heappush(self._timers, (time.monotonic() + seconds, session_hash, session_pk))

    def fire_timers(self) -> None:
        while self._timers and self._timers[0][0] <= time.monotonic():
            with self._timers_lock:
                _, session_hash, session_pk = heapq.heappop(self._timers)
            self.backend.wake(session_hash, session_pk)
