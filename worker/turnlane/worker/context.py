"""What every thread of a worker shares."""

import heapq
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from turnlane.core.errors import EngineError, Unavailable
from turnlane.db.failures import may_be_refusal, reason_of
from turnlane.engines.run import AgentRunner
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim, Claimant
from turnlane.queue.workers import WorkerInfo
from turnlane.worker.history_cache import HistoryCache

T = TypeVar("T")

# How long a ready session waits for its shard's owner before any worker may take it.
OVERDUE_SECONDS = 0.5
# Anything due later is left to the sweep, whose delay no longer matters by then.
_MAX_TIMER_SECONDS = 120
_MAX_REFUSALS = 5


class Refused(EngineError):
    code = "not_stored"


class WorkerContext:
    def __init__(self, backend: Backend, runner: AgentRunner, info: WorkerInfo) -> None:
        self.backend = backend
        self.db = backend.db
        self.runner = runner
        self.info = info
        self.claimant = Claimant(info.worker, info.agents, info.lease)
        self.histories = HistoryCache(backend.db, backend.signer)
        self.draining = False
        # Set by a slot that has left work for these loops, and by the sweep while they have any.
        self.deliveries_due = threading.Event()
        self.replays_due = threading.Event()
        self.timers_due = threading.Event()
        self.peers_are_late = threading.Event()
        self._timers: list[tuple[float, int, int]] = []
        self._timers_lock = threading.Lock()

    @property
    def may_take_over(self) -> bool:
        """After an outage of PostgreSQL, other workers get one lease's time to renew theirs."""
        return time.monotonic() - self.db.failed_at > self.info.lease

    def persist(self, write: Callable[[], T], *, may_give_up_on: Claim | None = None) -> T:
        """Wait out an outage of PostgreSQL, so that a reply already paid for is not made again.

        With `may_give_up_on`, a statement that keeps failing with no outage or lock to blame raises Refused.
        """
        refusals = 0
        while True:
            try:
                return write()
            except Unavailable as error:
                refusals += may_be_refusal(error)
                if may_give_up_on and refusals >= _MAX_REFUSALS:
                    raise Refused(
                        f"PostgreSQL refused to store this turn or to read its history {refusals} times "
                        f"({reason_of(error)}). It may be too large for the server's statement_timeout or memory."
                    ) from None
                _let_go_of_arguments(error)
            self._wait_for_database(may_give_up_on)

    def _wait_for_database(self, claim: Claim | None) -> None:
        """So that one outage or one lock, however long, counts as one refusal."""
        while True:
            time.sleep(0.25)
            with suppress(Unavailable):
                self.db.check_writable()
                if claim is None or self.db.call("is_unlocked", session_pk=claim.session_pk):
                    return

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


def _let_go_of_arguments(error: BaseException | None) -> None:
    """Its frames hold a copy of the reply, in a cycle that only a rare garbage collection would free."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
