"""Advances replays: collects finished conversations and queues the next. Any worker may, for any replay."""

import logging

from turnlane.core.errors import Unavailable
from turnlane.features.replays.running import active_replay_pks, advance_replay
from turnlane.worker.context import WorkerContext
from turnlane.worker.slots import Slots

log = logging.getLogger(__name__)

# The pause lets several conversations finish, to be collected in one transaction.
REPLAYS_SECONDS = 0.03


class Replays:
    def __init__(self, worker: WorkerContext, slots: Slots) -> None:
        self._worker = worker
        self._slots = slots
        self._failing: set[int] = set()

    def run(self) -> None:
        self._worker.replays_due.wait()
        self._worker.replays_due.clear()
        with self._worker.db.connect() as db:
            active = active_replay_pks(db)
        for replay_pk in active:
            try:
                self._advance(replay_pk)
                self._failing.discard(replay_pk)
            except Unavailable:
                raise
            except Exception:
                # One replay's fault must not hold up those after it.
                if replay_pk not in self._failing:
                    log.exception("A replay could not be moved on")
                self._failing.add(replay_pk)

    def _advance(self, replay_pk: int) -> None:
        queued, ended = advance_replay(self._worker.backend, replay_pk)
        if queued:
            # Slots that come free then take these without waiting for the sweep to see them.
            self._slots.overdue = True
            self._slots.wake_for_replay(queued)
        if ended:
            self._worker.deliveries_due.set()
