"""Runs each periodic task on a thread of its own, so that it fails or hangs alone, and reports how it went."""

import time
from datetime import UTC, datetime

from turnlane.core.jsonio import Json
from turnlane.db.failures import reason_of
from turnlane.features.description import Periodic
from turnlane.features.installed import periodic_tasks
from turnlane.process.loops import start_loop
from turnlane.queue.periodic import report_tasks
from turnlane.worker.context import WorkerContext

# The least time between two rounds of a task, in which work for the next one can gather.
_REST_SECONDS = 0.03
# Tasks that ran at the same moment would take the connections that turns need.
_STAGGER_SECONDS = 0.05
_REPORT_SECONDS = 5


def start_periodic_tasks(worker: WorkerContext) -> None:
    runners = [_Runner(worker, task) for task in periodic_tasks()]
    for place, runner in enumerate(runners):
        start_loop(runner.report["name"], runner.run, _REST_SECONDS, delay=place * _STAGGER_SECONDS)

    def report() -> None:
        with worker.db.connect() as db:
            report_tasks(db, [runner.report for runner in runners])

    start_loop("reports", report, _REPORT_SECONDS, delay=1)


class _Runner:
    def __init__(self, worker: WorkerContext, task: Periodic) -> None:
        self._worker = worker
        self._task = task
        self._pause = 0.0
        self.report: Json = {"name": task.name, "succeeded_at": None, "failed_at": None, "error": None}

    def run(self) -> None:
        due = self._worker.due[self._task.name]
        due.wait(self._pause)
        due.clear()
        self._pause, started = self._task.seconds, time.monotonic()
        try:
            has_more = self._task.run(self._worker.backend)
        except Exception as error:
            self.report |= {"error": reason_of(error), "failed_at": datetime.now(UTC)}
            raise
        self.report["succeeded_at"] = datetime.now(UTC)
        if has_more:
            # A task with much to catch up on leaves two thirds of the time to turns.
            self._pause = min(2 * (time.monotonic() - started), self._pause)
