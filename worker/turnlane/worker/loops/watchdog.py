"""Enforces the deadlines of attempts. It never waits for a server, so an outage cannot delay a deadline."""

import threading
import time

from turnlane.worker.context import WorkerContext
from turnlane.worker.loops.blocked_loops import CHECK_SECONDS, BlockedLoops
from turnlane.worker.loops.lease_keeper import LeaseKeeper
from turnlane.worker.slots import Slots

WATCHDOG_SECONDS = 0.1
# An engine that has not returned this long after its deadline has cost the worker a slot.
_HUNG_AFTER_SECONDS = 5


class Watchdog:
    def __init__(self, worker: WorkerContext, slots: Slots, keeper: LeaseKeeper) -> None:
        self._worker = worker
        self._slots = slots
        self._keeper = keeper
        self._loops = BlockedLoops(worker.backend.settings.blocked_loop_seconds)
        self._loops_checked_at = 0.0
        self.hung = 0
        # Nothing but a new process can free it, and the agents' clients are bound to it.
        self.loop_is_stuck = False

    @property
    def needs_restart(self) -> bool:
        return self.loop_is_stuck or self.hung > self._worker.info.slots / 2

    def run(self) -> None:
        self._keeper.show_life()
        self._worker.fire_timers()
        now, hung = time.monotonic(), 0
        for attempt in self._slots.attempts():
            deadline = attempt.deadline
            if deadline is None or deadline > now:
                continue
            if attempt.settling_since is None:
                threading.Thread(target=attempt.expire, name="deadline", daemon=True).start()
            hung += now - deadline > _HUNG_AFTER_SECONDS
        self.hung = hung
        if now - self._loops_checked_at >= CHECK_SECONDS:
            self._loops_checked_at = now
            self._leave_stuck_loops()

    def _leave_stuck_loops(self) -> None:
        for loop in self._loops.check():
            self.loop_is_stuck = self._worker.draining = True
            for attempt in self._slots.attempts():
                if attempt.loop is loop and attempt.settling_since is None:
                    # Any of these turns may have blocked the loop. After two such hand-backs a turn runs in its
                    # own process.
                    threading.Thread(target=attempt.hand_back, args=(True,), daemon=True).start()
