"""Frees the sessions of a killed worker without waiting for their leases.

That takes two signs, since either alone also happens to a live worker: its heartbeat is late, and its
connection to Redis has closed.
"""

import logging

from turnlane.bus.presence import Presence
from turnlane.queue import workers
from turnlane.worker.context import WorkerContext
from turnlane.worker.slots import Slots

log = logging.getLogger(__name__)

TAKEOVER_SECONDS = 0.1


def take_over(worker: WorkerContext, slots: Slots, presence: Presence) -> None:
    worker.peers_are_late.wait()
    worker.peers_are_late.clear()
    for peer in presence.absent(workers.late_workers(worker.db)):
        if worker.may_take_over and workers.retire_if_late(worker.db, peer):
            log.warning("A worker was killed, and its sessions are being taken over", extra={"worker": peer})
            slots.wake()
