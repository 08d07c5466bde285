"""Queues the turns of schedules that are due and of approvals that have expired. Any worker may, for any."""

from turnlane.features.approvals.deciding import expire_due
from turnlane.features.schedules.firing import fire_due
from turnlane.worker.context import WorkerContext

TIMERS_SECONDS = 0.01
_BATCH = 200


def run_timers(worker: WorkerContext) -> None:
    worker.timers_due.wait()
    worker.timers_due.clear()
    if not worker.draining and fire_due(worker.backend, _BATCH) + expire_due(worker.backend, _BATCH):
        worker.timers_due.set()
