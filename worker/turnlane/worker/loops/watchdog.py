"""Keeps time for attempts. It never waits for a server, so an outage cannot delay a deadline."""

import threading
import time

from turnlane.worker.context import WorkerContext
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
        self.hung = 0

    @property
    def too_many_hung(self) -> bool:
        return self.hung > self._worker.info.slots / 2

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
