"""A worker's slots. Each claims a session, runs its turns, then looks for overdue sessions before going idle."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from turnlane.core.errors import Unavailable
from turnlane.queue.claim import Claim, claim_overdue, claim_session
from turnlane.worker.attempt import Attempt
from turnlane.worker.context import OVERDUE_SECONDS, WorkerContext

log = logging.getLogger(__name__)

# On a full worker a session releases its slot after this long, so that others get a turn.
_SHARE_SECONDS = 0.25
# Even with slots to spare it goes back through its shard now and then, to follow the shard's owner.
_MAX_TURNS_IN_A_ROW = 100


@dataclass(slots=True)
class Slot:
    attempt: Attempt | None = None
    since: float = field(default_factory=time.monotonic)


class Slots:
    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._threads = ThreadPoolExecutor(worker.info.slots, thread_name_prefix="slot")
        self._vacancies = threading.Semaphore(worker.info.slots)
        self._busy: dict[int, Slot] = {}
        self._last_tenant = ""
        # Until then, a slot has been woken for each session that a replay queued. Waking more would add
        # two queries that find nothing to each of its conversations.
        self._counted_until = 0.0
        # What the sweep last saw. Without it every turn would end with one more query.
        self.overdue = False

    @property
    def free(self) -> int:
        return self._worker.info.slots - len(self._busy)

    def busy(self) -> list[Slot]:
        return list(self._busy.values())

    def attempts(self) -> list[Attempt]:
        return [attempt for slot in self.busy() if (attempt := slot.attempt)]

    def wake(self, count: int = 1) -> None:
        """Have idle slots look for overdue sessions."""
        for _ in range(count):
            if not self._start(None, patience=0):
                return

    def wake_for_replay(self, sessions: int) -> None:
        """Wake a slot for each of these sessions. Slots that come free take the rest, without the sweep."""
        self._counted_until = time.monotonic() + _SHARE_SECONDS
        self.overdue = True
        self.wake(sessions)

    def on_wake_up(self, session_pks: list[int]) -> None:
        """Hand each session to a slot once one is free. Meanwhile, further wake-ups stay in Redis."""
        deadline = time.monotonic() + OVERDUE_SECONDS
        for session_pk in session_pks:
            if not self._start(session_pk, patience=max(deadline - time.monotonic(), 0)):
                # The rest need no wake-up any more: the first free slot of any worker takes them.
                self.overdue = True
                return

    def _start(self, session_pk: int | None, patience: float) -> bool:
        """Start a slot on this session, or on overdue ones. False if no slot came free in time."""
        if has_slot := self._vacancies.acquire(timeout=patience):
            self._threads.submit(self._work, session_pk)
        return has_slot

    def _work(self, session_pk: int | None) -> None:
        slot = self._busy[threading.get_ident()] = Slot()
        try:
            if session_pk is not None:
                self._run_session(slot, self._claim(session_pk))
            elif claim := self._claim_overdue():
                # There may be many more. Each slot that finds one wakes two.
                if not claim.priority or time.monotonic() > self._counted_until:
                    self.wake(2)
                self._run_session(slot, claim)
            else:
                return
            while self.overdue and (claim := self._claim_overdue()):
                self._run_session(slot, claim)
        except Unavailable:
            pass  # The session is still ready in PostgreSQL, and the sweep will find it.
        except Exception:
            log.exception("A slot failed")
        finally:
            del self._busy[threading.get_ident()]
            self._vacancies.release()

    def _claim(self, session_pk: int) -> Claim | None:
        worker = self._worker
        if worker.draining:
            return None
        claim, ready_in, session_hash = claim_session(
            worker.db, worker.claimant, session_pk, take_over=worker.may_take_over
        )
        worker.wake_in(ready_in, session_hash, session_pk)
        return claim

    def _claim_overdue(self) -> Claim | None:
        worker = self._worker
        if worker.draining:
            return None
        claim = claim_overdue(
            worker.db,
            worker.claimant,
            grace=OVERDUE_SECONDS,
            after_tenant=self._last_tenant,
            take_over=worker.may_take_over,
        )
        if claim:
            self._last_tenant = claim.tenant
        return claim

    def _run_session(self, slot: Slot, claim: Claim | None) -> None:
        started, count = time.monotonic(), 0

        def may_continue() -> bool:
            if self._worker.draining or count >= _MAX_TURNS_IN_A_ROW:
                return False
            contended = self.free == 0 or self.overdue
            return not contended or time.monotonic() - started < _SHARE_SECONDS

        while claim:
            count += 1
            slot.attempt = Attempt(self._worker, claim, may_continue)
            claim = slot.attempt.run().claim
        slot.since = time.monotonic()
        slot.attempt = None
